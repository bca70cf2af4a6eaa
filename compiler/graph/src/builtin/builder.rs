//! Writes ONNX nodes and seeded weights into a model.

use foresee_program::{DType, Size, Tensor};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::Constant;
use crate::constant::Recipe;
use crate::model::Model;
use crate::onnx::proto::{Attribute, NodeProto, attribute_kind as kind};
pub(crate) use crate::onnx::proto::{int, ints};
use crate::shapes::all_fixed;

const OPSET: i64 = 20;

pub(crate) fn float(name: &str, f: f32) -> Attribute {
    Attribute { name: name.to_owned(), kind: kind::FLOAT, f, ..Attribute::default() }
}

/// The name of a value.
pub(crate) type Name = String;

pub(crate) struct Builder {
    pub model: Model,
    pub batch: Size,
    /// The dimension besides the batch, if it has a range. A definition is then given its greatest size.
    pub range: Option<Size>,
}

impl Builder {
    pub fn new(name: &str, batch: impl Into<Size>) -> Builder {
        Builder {
            model: Model { name: name.to_owned(), source: name.to_owned(), opset: OPSET, ..Model::default() },
            batch: batch.into(),
            range: None,
        }
    }

    /// An input whose axes after the batch are `shape`.
    pub fn input(&mut self, name: &str, dtype: DType, shape: &[impl Into<Size> + Copy]) -> Name {
        let shape = [self.batch].into_iter().chain(shape.iter().copied().map(Into::into)).collect();
        self.model.add_input(name.to_owned(), dtype, shape);
        name.to_owned()
    }

    /// The size of an input's axis that is `length` long, or follows the range.
    pub fn length(&self, length: i64) -> Size {
        self.range.unwrap_or(length.into())
    }

    /// A list of `sizes`. Those that vary must be extents of the first input.
    pub fn sizes(&mut self, sizes: &[Size]) -> Name {
        if let Ok(numbers) = all_fixed(sizes) {
            return self.list(&numbers);
        }
        let input = self.model.inputs[0].name.clone();
        let extents = self.model.varying[&input].clone();
        let mut part = |size: &Size| match extents.iter().position(|extent| extent == size).filter(|_| size.varies()) {
            Some(axis) => self.with("Shape", &[&input], vec![int("start", axis as i64), int("end", axis as i64 + 1)]),
            None => self.list(&[size.most()]),
        };
        let parts: Vec<Name> = sizes.iter().map(&mut part).collect();
        self.with("Concat", &Vec::from_iter(parts.iter().map(String::as_str)), vec![int("axis", 0)])
    }

    pub fn output(&mut self, value: &str) {
        self.add("Identity", &[value], Vec::new(), "output".to_owned());
        self.model.outputs.push("output".to_owned());
    }

    fn add(&mut self, op: &str, inputs: &[&str], attribute: Vec<Attribute>, output: Name) -> Name {
        let input = inputs.iter().map(|&name| name.to_owned()).collect();
        let node = NodeProto {
            op_type: op.to_owned(),
            input,
            output: vec![output.clone()],
            attribute,
            ..NodeProto::default()
        };
        self.model.nodes.push(node);
        output
    }

    pub fn with(&mut self, op: &str, inputs: &[&str], attributes: Vec<Attribute>) -> Name {
        self.add(op, inputs, attributes, format!("{op}_{}", self.model.nodes.len()))
    }

    pub fn op(&mut self, op: &str, inputs: &[&str]) -> Name {
        self.with(op, inputs, Vec::new())
    }

    fn constant(&mut self, constant: Constant) -> Name {
        let name = format!("constant_{}", self.model.constants.len());
        self.model.constants.push((name.clone(), constant));
        name
    }

    pub fn scalar(&mut self, value: f32) -> Name {
        self.constant(Constant::known(Tensor::f32(&[], vec![value])))
    }

    pub fn list(&mut self, values: &[i64]) -> Name {
        self.constant(Constant::known(Tensor::i64(&[values.len() as i64], values.to_vec())))
    }

    /// Seeded values with this mean and standard deviation.
    pub fn random(&mut self, shape: &[i64], mean: f32, deviation: f32) -> Name {
        let seed = xxh3_64_with_seed(self.model.name.as_bytes(), self.model.constants.len() as u64);
        self.constant(Constant::new(shape, Recipe::Seeded { seed, mean, reach: deviation * 3f32.sqrt() }))
    }

    /// Weights that multiply the root mean square of what they sum by `gain`.
    pub fn weights(&mut self, shape: &[i64], terms: i64, gain: f32) -> Name {
        self.random(shape, 0.0, gain / (terms as f32).sqrt())
    }

    pub fn bias(&mut self, channels: i64) -> Name {
        self.random(&[channels], 0.0, 0.05)
    }

    /// `x op number`.
    pub fn by_scalar(&mut self, op: &str, x: &str, number: f32) -> Name {
        let number = self.scalar(number);
        self.op(op, &[x, &number])
    }

    pub fn reshape(&mut self, x: &str, shape: &[impl Into<Size> + Copy]) -> Name {
        let shape = self.sizes(&Vec::from_iter(shape.iter().copied().map(Into::into)));
        self.op("Reshape", &[x, &shape])
    }

    pub fn transpose(&mut self, x: &str, order: &[i64]) -> Name {
        self.with("Transpose", &[x], vec![ints("perm", order)])
    }

    /// Elements `start..end` along `axis`.
    pub fn slice(&mut self, x: &str, axis: i64, start: i64, end: i64) -> Name {
        let [start, end, axis] = [start, end, axis].map(|value| self.list(&[value]));
        self.op("Slice", &[x, &start, &end, &axis])
    }

    /// A fully connected layer over the last axis.
    pub fn linear(&mut self, x: &str, inputs: i64, outputs: i64, gain: f32) -> Name {
        let weights = self.weights(&[inputs, outputs], inputs, gain);
        let bias = self.bias(outputs);
        let product = self.op("MatMul", &[x, &weights]);
        self.op("Add", &[&product, &bias])
    }
}
