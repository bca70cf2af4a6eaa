//! How a library states its inputs and outputs: as macros in its header, and as JSON from a function.

use crate::names::quoted;
use crate::text::size_text;
use foresee_graph::{Limit, Network, Port, Signature};
use foresee_program::{DType, Dimension, Size, View};
use serde::{Deserialize, Serialize};

/// An input or output of a tuned network.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PortInfo {
    /// The name in the network.
    pub name: String,
    /// The element type.
    pub dtype: DType,
    /// The shape. Where an extent varies, it is the most that that can be.
    pub shape: Vec<i64>,
}

/// All the inputs and outputs of a library.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ports {
    /// In the order that the library takes them.
    pub inputs: Vec<PortInfo>,
    /// In the order that the library gives them.
    pub outputs: Vec<PortInfo>,
    /// How their shapes follow the dimensions, if any has a range.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ranges: Option<Signature>,
}

/// Sizes that a library was not built for.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{name} is {value}, but the library was built for {min} to {max}")]
pub struct WrongSize {
    name: String,
    value: i64,
    min: i64,
    max: i64,
}

/// A tensor that does not fit its input.
#[derive(Clone, Debug, thiserror::Error)]
#[error("input {:?} must be {} of shape {:?}, not {dtype} of shape {shape:?}", port.name, port.dtype, port.shape)]
pub struct WrongInput {
    port: PortInfo,
    dtype: DType,
    shape: Vec<i64>,
}

impl PortInfo {
    /// The number of elements.
    pub fn elements(&self) -> usize {
        self.shape.iter().product::<i64>() as usize
    }

    /// The size of its buffer.
    pub fn bytes(&self) -> usize {
        self.elements() * self.dtype.bytes()
    }

    /// Checks that `tensor` has this input's shape, and its type or, if that is a float, another float.
    pub fn accepts<'a>(&self, tensor: impl Into<View<'a>>) -> Result<(), WrongInput> {
        let View { shape, dtype, .. } = tensor.into();
        if (dtype == self.dtype || dtype.is_float() && self.dtype.is_float()) && shape == self.shape {
            return Ok(());
        }
        Err(WrongInput { port: self.clone(), dtype, shape: shape.to_vec() })
    }
}

impl Ports {
    /// Those of `network`.
    pub fn of(network: &Network) -> Self {
        let formulas = network.formulas().signature;
        let info = |(port, shape): (&Port, &Vec<Size>)| PortInfo {
            name: port.name.clone(),
            dtype: port.dtype,
            shape: shape.iter().map(|extent| extent.most()).collect(),
        };
        Self {
            inputs: network.inputs.iter().zip(&formulas.inputs).map(info).collect(),
            outputs: network.outputs.iter().zip(&formulas.outputs).map(info).collect(),
            ranges: network.ranges.as_ref().map(|ranges| ranges.signature.clone()),
        }
    }

    /// Those of `network` at the one size that it has just now.
    pub fn as_it_stands(network: &Network) -> Self {
        let info = |port: &Port| PortInfo { name: port.name.clone(), dtype: port.dtype, shape: port.shape.clone() };
        Self {
            inputs: network.inputs.iter().map(info).collect(),
            outputs: network.outputs.iter().map(info).collect(),
            ranges: None,
        }
    }

    /// The value of each dimension, from the first input that has it as an axis. An input whose shape is `None` is not
    /// asked, and a dimension that no other has takes its least.
    pub fn values_of(&self, shapes: &[Option<&[i64]>]) -> Vec<i64> {
        let Some(signature) = &self.ranges else { return Vec::new() };
        let known = signature.inputs.iter().zip(shapes).filter_map(|(sizes, shape)| Some((sizes, (*shape)?)));
        let axes = known
            .filter(|(sizes, shape)| sizes.len() == shape.len())
            .flat_map(|(sizes, shape)| sizes.iter().zip(shape));
        let axes: Vec<(&Size, &i64)> = axes.collect();
        let value = |dimension: &Dimension| {
            let size = Size::from(dimension.clone());
            axes.iter().find(|axis| *axis.0 == size).map_or(dimension.min, |axis| *axis.1)
        };
        signature.dimensions.iter().map(value).collect()
    }

    /// The ports with their shapes when the dimensions have these `values`, of which there is one for each.
    pub fn at(&self, values: &[i64]) -> Result<Self, WrongSize> {
        let Some(signature) = &self.ranges else { return Ok(self.clone()) };
        if let Some(Limit { size, min, max }) = signature.conditions().find(|it| !it.holds_at(values)) {
            return Err(WrongSize { name: size.to_string(), value: size.at(values), min, max });
        }
        let at = |ports: &[PortInfo], shapes: &[Vec<Size>]| {
            let shapes = shapes.iter().map(|shape| shape.iter().map(|extent| extent.at(values)).collect());
            ports.iter().zip(shapes).map(|(port, shape)| PortInfo { shape, ..port.clone() }).collect()
        };
        Ok(Self {
            inputs: at(&self.inputs, &signature.inputs),
            outputs: at(&self.outputs, &signature.outputs),
            ranges: None,
        })
    }

    /// The ports at the sizes of `inputs`, if the library takes those.
    pub fn fitted(&self, inputs: &[View<'_>]) -> Option<Self> {
        let ports = self.at(&self.values_of(&Vec::from_iter(inputs.iter().map(|input| Some(input.shape))))).ok()?;
        let expected = ports.inputs.iter().map(|port| (port.dtype, &port.shape[..]));
        expected.eq(inputs.iter().map(|input| (input.dtype, input.shape))).then_some(ports)
    }

    /// Whether the input at this position is a decoder's cache.
    pub fn is_cache(&self, input: usize) -> bool {
        self.ranges.as_ref().is_some_and(|it| it.caches.iter().any(|cache| cache.input == input))
    }

    /// The macros that state them in the header of the library `prefix`.
    pub fn macros(&self, prefix: &str) -> String {
        let mut lines = Vec::new();
        for (kind, ports) in [("INPUT", &self.inputs), ("OUTPUT", &self.outputs)] {
            lines.push(format!("{kind}_COUNT {}", ports.len()));
            for (n, port @ PortInfo { name, dtype, shape }) in ports.iter().enumerate() {
                lines.push(format!("{kind}_{n}_NAME {}", quoted(name)));
                let Some(signature) = &self.ranges else {
                    lines.push(format!("{kind}_{n}_ELEMENTS {} /* {dtype} {shape:?} */", port.elements()));
                    continue;
                };
                let sizes = &if kind == "INPUT" { &signature.inputs } else { &signature.outputs }[n];
                let sizes = Vec::from_iter(sizes.iter().map(|&size| size_text(size))).join(", ");
                lines.push(format!("{kind}_{n}_RANK {} /* {dtype} [{sizes}] */", shape.len()));
                lines.push(format!("{kind}_{n}_MAX_ELEMENTS {}", port.elements()));
            }
        }
        if let Some(Signature { dimensions, caches, .. }) = &self.ranges {
            lines.push(format!("SIZE_COUNT {}", dimensions.len()));
            for (n, Dimension { name, min, max, .. }) in dimensions.iter().enumerate() {
                lines.extend([
                    format!("SIZE_{n}_NAME {}", quoted(name)),
                    format!("SIZE_{n}_MIN {min}"),
                    format!("SIZE_{n}_MAX {max}"),
                ]);
            }
            lines.push(format!("CACHE_COUNT {}", caches.len()));
            if !caches.is_empty() {
                let listed =
                    Vec::from_iter(caches.iter().map(|it| format!("{{{}, {}, {}}}", it.input, it.output, it.axis)));
                lines
                    .push(format!("CACHES /* each as its input, its output and its axis */ {{{}}}", listed.join(", ")));
            }
        }
        lines.iter().map(|line| format!("#define {}_{line}\n", prefix.to_ascii_uppercase())).collect()
    }

    /// The string literal that the library's `ports` function returns.
    pub(crate) fn literal(&self) -> String {
        quoted(&serde_json::to_string(self).expect("ports hold only JSON-safe types"))
    }
}
