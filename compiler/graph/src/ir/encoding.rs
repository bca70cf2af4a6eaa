//! Values that are known to come from narrow numbers, so that a reader can take those in their place.

use foresee_program::{DType, Scalar, Size};

use super::formula::{Formula, Index};
use super::graph::{Definition, Graph};
use super::value::Value;
use crate::constant::{Constant, Recipe};
use crate::error::Lowered;
use crate::narrowing::Narrowing;
use crate::network::Window;
use crate::shapes::{all_fixed, fixed, replaced};

/// Numbers as bytes: each is `(byte - zero) * scale`. The zero is a whole float32, and all three have one shape.
#[derive(Clone)]
pub(crate) struct Encoding {
    pub bytes: Value,
    pub zero: Value,
    /// Without one, the numbers are integers.
    pub scale: Option<Value>,
}

impl Encoding {
    fn map(&self, change: impl Fn(&Value) -> Value) -> Encoding {
        Encoding { bytes: change(&self.bytes), zero: change(&self.zero), scale: self.scale.as_ref().map(change) }
    }

    fn at(&self, axes: &[Index]) -> Formula {
        let byte = self.bytes.at(axes).cast(DType::F32);
        let centred = if self.zero.literal == Some(Scalar::F32(0.0)) { byte } else { byte - self.zero.at(axes) };
        match &self.scale {
            Some(scale) => centred * scale.at(axes),
            None => centred,
        }
    }
}

impl Graph {
    /// The numbers that `encoding` stands for. Only integers may be of another type than float32.
    pub fn decoded(&mut self, encoding: &Encoding, dtype: DType) -> Lowered<Value> {
        let mut by_stored_axes = None;
        let value = self.compute("decode", &encoding.bytes.shape, &encoding.bytes.order(), |axes| {
            by_stored_axes = Some(encoding.map(|part| Value { index: part.index.substitute(axes), ..part.clone() }));
            if dtype == DType::F32 { encoding.at(axes) } else { encoding.at(axes).cast(dtype) }
        })?;
        self.encodings.extend(by_stored_axes.map(|encoding| (value.node, encoding)));
        Ok(self.inline(value))
    }

    /// The bytes behind `value`, if it is a view of what was [decoded](Self::decoded).
    pub fn encoding(&self, value: &Value) -> Option<Encoding> {
        let encoding = self.encodings.get(&value.node).filter(|_| value.elements() > 0)?;
        let stored_axes = value.index.digits(&self[value.node].shape);
        let viewed = |part: &Value| Value {
            shape: value.shape.clone(),
            index: part.index.substitute(&stored_axes),
            ..part.clone()
        };
        Some(encoding.map(viewed))
    }

    /// A new constant of this shape, made from all of the constant `value` in row-major order.
    pub fn narrowed(&mut self, value: &Value, narrowing: Narrowing, shape: &[Size]) -> Lowered<Value> {
        let whole = self.whole(value)?;
        let source = self[whole.node].constant().expect("a copy of a constant is one").clone();
        self.constant(Constant::new(&all_fixed(shape)?, Recipe::Narrowed(narrowing, source)))
    }

    /// The same view of a constant as `value`, with each element changed alone.
    pub fn each_narrowed(&mut self, value: &Value, source: Constant, narrowing: Narrowing) -> Lowered<Value> {
        let narrow = self.constant(Constant::new(source.shape(), Recipe::Narrowed(narrowing, source.clone())))?;
        Ok(Value { shape: value.shape.clone(), index: value.index.clone(), ..narrow })
    }

    /// `weights`, read from 16-bit floats if the file has them so. The result does not count as a constant.
    pub fn kept_half(&mut self, weights: &Value) -> Lowered<Value> {
        let constant = self[weights.node].constant().filter(|_| weights.literal.is_none() && weights.elements() > 0);
        let Some((constant, half)) = constant.and_then(|it| Some((it.clone(), it.half_type()?))) else {
            return Ok(weights.clone());
        };
        let halves = self.each_narrowed(weights, constant, Narrowing::Halves(half))?;
        Ok(self.unfolded(&weights.shape, |axes| halves.at(axes).cast(DType::F32)))
    }

    /// A `table` of which few rows are read, kept in whatever narrow type it has.
    pub fn kept_narrow(&mut self, table: &Value) -> Lowered<Value> {
        match self.encoding(table).filter(|_| self.is_constant(table) && table.dtype == DType::F32) {
            Some(encoding) => Ok(self.unfolded(&table.shape, |axes| encoding.at(axes))),
            None => self.kept_half(table),
        }
    }

    /// Computed `bytes`, with every four along the last axis as a word. The last word is filled up with zeros.
    pub fn in_words(&mut self, bytes: &Value) -> Lowered<Value> {
        let last = bytes.rank() - 1;
        let count = fixed(bytes.shape[last])?;
        let shape = replaced(&bytes.shape, last, (count + 3) / 4);
        if count % 4 == 0 {
            // They lie in memory as words already.
            let whole = self.whole(bytes)?.node;
            let window = Definition::Window(Window { whole, offset: 0.into(), stride: 0.into() }, vec![whole]);
            return Ok(self.push(&shape, DType::I32, window));
        }
        self.generate("words", &shape, |axes| {
            let placed = |place: i64| {
                let position = axes[last].clone() * 4 + place;
                let byte = bytes.at(&replaced(axes, last, position.guarded(count))).cast(DType::I32);
                Formula::inside(&position, count).select(byte * Formula::word(1 << (8 * place)), Formula::word(0))
            };
            (1..count.min(4)).fold(placed(0), |word, place| word + placed(place))
        })
    }
}
