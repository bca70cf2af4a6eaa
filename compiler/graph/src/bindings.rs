//! What a user fixes in a network: the sizes of dimensions, the values of inputs, and the precision.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use foresee_program::{DType, MAX_ELEMENTS, Scalar, Tensor};

use crate::constant::{Constant, Recipe};
use crate::error::{Fault, GraphError, Lowered, require};
use crate::model::{Input, Model};
use crate::onnx::Format;
use crate::onnx::proto::{NodeProto, int};
use crate::ranges::MAX_RANGES;

/// The least precision that products of float32 may take.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Precision {
    /// What the file states.
    #[default]
    Float32,
    /// Data and weights may be rounded to bfloat16, where that measures faster. The sums stay float32.
    Bfloat16,
}

impl std::str::FromStr for Precision {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        match name {
            "f32" => Ok(Self::Float32),
            "bf16" => Ok(Self::Bfloat16),
            _ => Err(format!("the precision is {name:?}, but must be f32 or bf16")),
        }
    }
}

/// What `--dim`, `--const` and `--precision` say.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Bindings {
    /// Sizes, by a dimension's name or as `INPUT:AXIS`.
    pub dims: BTreeMap<String, i64>,
    /// The dimensions that each run chooses, with their least and greatest sizes.
    pub ranges: BTreeMap<String, RangeInclusive<i64>>,
    /// Inputs that become constants, by name. A tensor without axes fills the whole input.
    pub constants: BTreeMap<String, Tensor>,
    /// How far products may round.
    pub precision: Precision,
}

impl From<BTreeMap<String, i64>> for Bindings {
    fn from(dims: BTreeMap<String, i64>) -> Self {
        Self { dims, ..Self::default() }
    }
}

impl Bindings {
    /// Reads `NAME=SIZE` or `NAME=LEAST..MOST`. A name is any text, so the size is what follows the last `=`.
    pub fn parse_dimension(text: &str) -> Result<(String, RangeInclusive<i64>), &'static str> {
        let (name, sizes) = text.rsplit_once('=').ok_or("expected NAME=SIZE or NAME=LEAST..MOST")?;
        let size = |text: &str| {
            text.trim().parse().ok().filter(|&size| size >= 0).ok_or("the size must be a whole number, 0 or more")
        };
        let (least, most) = sizes.split_once("..").unwrap_or((sizes, sizes));
        let range = size(least)?..=size(most)?;
        if range.is_empty() { Err("the least size comes first") } else { Ok((name.into(), range)) }
    }

    /// Gives a dimension a range, or a size if the range holds only one.
    pub fn set_range(&mut self, name: String, range: RangeInclusive<i64>) {
        if range.start() == range.end() {
            self.dims.insert(name, *range.start());
        } else {
            self.ranges.insert(name, range);
        }
    }

    /// The least size of each dimension that has a size or a range.
    pub(crate) fn least_sizes(&self) -> BTreeMap<String, i64> {
        self.dims.clone().into_iter().chain(self.ranges.iter().map(|(name, it)| (name.clone(), *it.start()))).collect()
    }

    /// The size that `name` was given, if it is a single one.
    pub(crate) fn single(&self, name: &str) -> Option<i64> {
        let of_range = || self.ranges.get(name).filter(|it| it.start() == it.end()).map(|it| *it.start());
        self.dims.get(name).copied().or_else(of_range)
    }

    /// Refuses ranges that are empty, too long or too many, or that have a single size too.
    pub(crate) fn check_ranges(&self, network: &str) -> Result<(), GraphError> {
        let refused = |cause: String| Err(GraphError::Dimension { network: network.into(), cause });
        for (name, range) in &self.ranges {
            if range.is_empty() || *range.end() > MAX_ELEMENTS {
                return refused(format!(
                    "--dim {name}={}..{}: the range must rise, to at most {MAX_ELEMENTS}",
                    range.start(),
                    range.end()
                ));
            }
            if self.dims.contains_key(name) {
                return refused(format!("--dim gives {name} both a size and a range"));
            }
        }
        if self.ranges.len() > MAX_RANGES {
            refused(format!("at most {MAX_RANGES} dimensions may have ranges"))
        } else {
            Ok(())
        }
    }
}

/// Refuses sizes below `least`, and names that are not among `known`. `listed` are the names that a message offers.
pub(crate) fn check_dims(
    network: &str,
    dims: &BTreeMap<String, i64>,
    is_known: impl Fn(&str) -> bool,
    listed: &[&str],
    least: i64,
) -> Result<(), GraphError> {
    for (name, size) in dims {
        let network = network.to_owned();
        if !is_known(name) {
            let cause = format!("it has no dimension {name:?}; --dim takes {}", listed.join(", "));
            return Err(GraphError::UnknownDimension { network, name: name.clone(), cause });
        }
        if *size < least {
            let cause = format!("--dim {name}={size}: the size must be at least {least}");
            return Err(GraphError::Dimension { network, cause });
        }
    }
    Ok(())
}

/// `value` in the type and the shape of `input`, which has this `format` in its file.
fn fitted(value: &Tensor, input: &Input, format: Format) -> Lowered<Constant> {
    let Input { shape, dtype, .. } = input;
    require!(
        value.shape.is_empty() || value.shape == *shape,
        "the input is {shape:?}, and the value {:?}",
        value.shape
    );
    let is_exact = |given: Scalar| given.cast(*dtype).to_f64() == given.to_f64();
    let is_in_range = |given: Scalar| format.narrow_range().is_none_or(|range| range.contains(&given.to_i64()));
    let fits = |given: Scalar| dtype.is_float() || (is_exact(given) && is_in_range(given));
    let misfit = value.scalars().find(|&given| !fits(given));
    require!(misfit.is_none(), "{} is no {}", misfit.map_or(0.0, Scalar::to_f64), format.name);
    Ok(match value.shape[..] {
        [] => Constant::new(shape, Recipe::Fill(value.at(0).cast(*dtype))),
        _ => Constant::known(Tensor::collect(shape, *dtype, value.scalars())),
    })
}

impl Model {
    /// The model with these inputs as constants.
    pub(crate) fn with_constants(mut self, constants: &BTreeMap<String, Tensor>) -> Result<Self, GraphError> {
        for (name, value) in constants {
            let Some(input) = self.take_input(name) else {
                let inputs: Vec<&str> = self.inputs.iter().map(|input| input.name.as_str()).collect();
                let cause = format!("it has no input {name:?}; --const takes {}", inputs.join(", "));
                return Err(GraphError::UnknownInput { network: self.source, name: name.clone(), cause });
            };
            if self.varying.contains_key(name) {
                return Err(self.invalid(Fault(format!("--const {name}: the input has an axis with a range"))));
            }
            let format = self.envelope.format(name).unwrap_or(Format::plain(input.dtype));
            let constant = fitted(value, &input, format);
            let constant = constant.map_err(|Fault(cause)| self.invalid(Fault(format!("--const {name}: {cause}"))))?;
            self.add_constant(name, constant, format, input.dtype);
        }
        Ok(self)
    }

    /// Removes an input. An initializer that the file lists as an input too is only that input's default.
    fn take_input(&mut self, name: &str) -> Option<Input> {
        if let Some(position) = self.inputs.iter().position(|input| input.name == name) {
            return Some(self.inputs.remove(position));
        }
        self.envelope.format(name)?;
        let (name, default) = self.constants.remove(self.constants.iter().position(|(known, _)| known == name)?);
        Some(Input { name, dtype: default.dtype(), shape: default.shape().to_vec() })
    }

    fn add_constant(&mut self, name: &str, constant: Constant, format: Format, held_as: DType) {
        if format.code() == Format::code_of(held_as) {
            return self.constants.push((name.into(), constant));
        }
        // A cast gives the value its narrow type back.
        let wide = format!("--const {name}");
        self.constants.push((wide.clone(), constant));
        self.nodes.push(NodeProto {
            op_type: "Cast".into(),
            input: vec![wide],
            output: vec![name.into()],
            attribute: vec![int("to", format.code().into())],
            ..NodeProto::default()
        });
    }
}
