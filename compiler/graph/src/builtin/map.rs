//! Feature maps, and the layers that convolutional networks are written in.

use std::f32::consts::SQRT_2;

use foresee_program::{DType, Size};

use super::builder::{Builder, Name, int, ints};

/// Makes up for the half that a rectifier drops.
pub(super) const RECTIFIED: f32 = SQRT_2;
/// Small enough that fifty residual branches do not blow up the trunk.
pub(super) const BRANCH: f32 = 0.25;
pub(super) const CLASSES: i64 = 1000;

/// A feature map.
#[derive(Clone)]
pub(super) struct Map {
    pub name: Name,
    pub channels: i64,
    /// The number of spatial axes.
    pub rank: usize,
}

/// A convolution that pads by half its kernel.
#[derive(Clone, Copy)]
pub(super) struct Conv {
    pub outputs: i64,
    pub kernel: i64,
    pub stride: i64,
    pub groups: i64,
    pub gain: f32,
    pub bias: bool,
}

pub(super) fn conv(outputs: i64, kernel: i64, stride: i64) -> Conv {
    Conv { outputs, kernel, stride, groups: 1, gain: RECTIFIED, bias: true }
}

impl Map {
    pub fn image(b: &mut Builder, extents: &[Size]) -> Map {
        Map { name: b.input("input", DType::F32, &[&[3.into()], extents].concat()), channels: 3, rank: extents.len() }
    }

    pub fn then(&self, name: Name) -> Map {
        Map { name, ..*self }
    }

    pub fn conv(&self, b: &mut Builder, conv: Conv) -> Map {
        self.uneven_conv(b, conv, &vec![conv.kernel; self.rank], &vec![conv.stride; self.rank])
    }

    pub fn uneven_conv(&self, b: &mut Builder, conv: Conv, kernel: &[i64], strides: &[i64]) -> Map {
        let shape = [&[conv.outputs, self.channels / conv.groups], kernel].concat();
        let weights = b.weights(&shape, shape[1..].iter().product(), conv.gain);
        let bias = if conv.bias { b.bias(conv.outputs) } else { Name::new() };
        let pads: Vec<i64> = kernel.iter().chain(kernel).map(|extent| extent / 2).collect();
        let attributes = vec![ints("strides", strides), ints("pads", &pads), int("group", conv.groups)];
        Map { name: b.with("Conv", &[&self.name, &weights, &bias], attributes), channels: conv.outputs, ..*self }
    }

    pub fn depthwise(&self, b: &mut Builder, stride: i64) -> Map {
        self.conv(b, Conv { groups: self.channels, ..conv(self.channels, 3, stride) })
    }

    pub fn relu(&self, b: &mut Builder) -> Map {
        self.then(b.op("Relu", &[&self.name]))
    }

    pub fn relu6(&self, b: &mut Builder) -> Map {
        let low = b.scalar(0.0);
        let high = b.scalar(6.0);
        self.then(b.op("Clip", &[&self.name, &low, &high]))
    }

    pub fn swish(&self, b: &mut Builder) -> Map {
        let gate = b.op("Sigmoid", &[&self.name]);
        self.then(b.op("Mul", &[&self.name, &gate]))
    }

    pub fn concat(&self, b: &mut Builder, other: &Map) -> Map {
        let name = b.with("Concat", &[&self.name, &other.name], vec![int("axis", 1)]);
        Map { name, channels: self.channels + other.channels, ..*self }
    }

    pub fn add(&self, b: &mut Builder, other: &Map) -> Map {
        self.then(b.op("Add", &[&self.name, &other.name]))
    }

    pub fn batch_norm(&self, b: &mut Builder) -> Map {
        let [scale, bias, mean, variance] = [1.0, 0.0, 0.0, 1.0].map(|mean| b.random(&[self.channels], mean, 0.05));
        self.then(b.op("BatchNormalization", &[&self.name, &scale, &bias, &mean, &variance]))
    }

    pub fn max_pool(&self, b: &mut Builder) -> Map {
        let attributes = vec![ints("kernel_shape", &[3, 3]), ints("strides", &[2, 2]), ints("pads", &[1; 4])];
        self.then(b.with("MaxPool", &[&self.name], attributes))
    }

    pub fn classify(&self, b: &mut Builder, classes: i64) {
        let pooled = b.op("GlobalAveragePool", &[&self.name]);
        let features = b.op("Flatten", &[&pooled]);
        let weights = b.weights(&[self.channels, classes], self.channels, 1.0);
        let bias = b.bias(classes);
        let logits = b.op("Gemm", &[&features, &weights, &bias]);
        b.output(&logits);
    }
}
