//! The shapes of activations, and ports that are laid out as activations are inside a network.

use foresee_program::DType;

use crate::builtin::builder::{Builder, Name};
use crate::model::Input;

#[derive(Clone)]
pub(super) struct Shape {
    /// In ONNX's order.
    pub extents: Vec<i64>,
    /// Whether this is `[batch, channels, spatial..]`, which is stored with channels last.
    is_map: bool,
}

impl Shape {
    /// A feature map.
    pub fn map(batch: i64, channels: i64, spatial: &[i64]) -> Shape {
        Shape { extents: [&[batch, channels], spatial].concat(), is_map: true }
    }

    /// A row-major tensor, whose last axis counts as its channels.
    pub fn rows(extents: &[i64]) -> Shape {
        Shape { extents: extents.to_vec(), is_map: false }
    }

    pub fn rank(&self) -> usize {
        self.extents.len()
    }

    pub fn elements(&self) -> i64 {
        self.extents.iter().product()
    }

    pub fn batch(&self) -> i64 {
        self.extents[0]
    }

    pub fn channel_axis(&self) -> usize {
        if self.is_map { 1 } else { self.rank() - 1 }
    }

    pub fn channels(&self) -> i64 {
        self.extents[self.channel_axis()]
    }

    /// A feature map's extents after its channels.
    pub fn spatial(&self) -> &[i64] {
        &self.extents[2..]
    }

    pub fn with_channels(&self, channels: i64) -> Shape {
        let mut shape = self.clone();
        shape.extents[self.channel_axis()] = channels;
        shape
    }

    /// A new input of floats. A feature map is a transposed view of its port, and so costs no copy.
    pub fn input(&self, b: &mut Builder) -> Name {
        if !self.is_map {
            return port(b, DType::F32, &self.extents);
        }
        let stored = port(b, DType::F32, &[&[self.batch()], self.spatial(), &[self.channels()]].concat());
        let last = self.rank() as i64 - 1;
        b.transpose(&stored, &[0, last].into_iter().chain(1..last).collect::<Vec<_>>())
    }

    /// Makes `value`, which has this rank and layout, the output.
    pub fn output(&self, b: &mut Builder, value: &str) {
        if !self.is_map {
            return b.output(value);
        }
        let order: Vec<i64> = [0].into_iter().chain(2..self.rank() as i64).chain([1]).collect();
        let stored = b.transpose(value, &order);
        b.output(&stored);
    }
}

/// A new row-major input.
pub(super) fn port(b: &mut Builder, dtype: DType, shape: &[i64]) -> Name {
    let name = format!("input_{}", b.model.inputs.len());
    b.model.inputs.push(Input { name: name.clone(), dtype, shape: shape.to_vec() });
    name
}
