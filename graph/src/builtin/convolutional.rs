//! The convolutional networks, as they are once batch norms have been folded into the convolutions before them.

use std::f32::consts::SQRT_2;

use foresee_program::DType;

use super::builder::{Builder, Name, int, ints};

/// Makes up for the half that a rectifier drops.
const RECTIFIED: f32 = SQRT_2;
/// Small enough that fifty residual branches do not blow up the trunk.
const BRANCH: f32 = 0.25;
const CLASSES: i64 = 1000;

/// A feature map.
#[derive(Clone)]
struct Map {
    name: Name,
    channels: i64,
    /// The number of spatial axes.
    rank: usize,
}

/// A convolution that pads by half its kernel.
#[derive(Clone, Copy)]
struct Conv {
    outputs: i64,
    kernel: i64,
    stride: i64,
    groups: i64,
    gain: f32,
    bias: bool,
}

fn conv(outputs: i64, kernel: i64, stride: i64) -> Conv {
    Conv { outputs, kernel, stride, groups: 1, gain: RECTIFIED, bias: true }
}

impl Map {
    fn image(b: &mut Builder, extents: &[i64]) -> Map {
        Map { name: b.input("input", DType::F32, &[&[3], extents].concat()), channels: 3, rank: extents.len() }
    }

    fn then(&self, name: Name) -> Map {
        Map { name, ..*self }
    }

    fn conv(&self, b: &mut Builder, conv: Conv) -> Map {
        self.uneven_conv(b, conv, &vec![conv.kernel; self.rank], &vec![conv.stride; self.rank])
    }

    fn uneven_conv(&self, b: &mut Builder, conv: Conv, kernel: &[i64], strides: &[i64]) -> Map {
        let shape = [&[conv.outputs, self.channels / conv.groups], kernel].concat();
        let weights = b.weights(&shape, shape[1..].iter().product(), conv.gain);
        let bias = if conv.bias { b.bias(conv.outputs) } else { Name::new() };
        let pads: Vec<i64> = kernel.iter().chain(kernel).map(|extent| extent / 2).collect();
        let attributes = vec![ints("strides", strides), ints("pads", &pads), int("group", conv.groups)];
        Map { name: b.with("Conv", &[&self.name, &weights, &bias], attributes), channels: conv.outputs, ..*self }
    }

    fn depthwise(&self, b: &mut Builder, stride: i64) -> Map {
        self.conv(b, Conv { groups: self.channels, ..conv(self.channels, 3, stride) })
    }

    fn relu(&self, b: &mut Builder) -> Map {
        self.then(b.op("Relu", &[&self.name]))
    }

    fn relu6(&self, b: &mut Builder) -> Map {
        let (low, high) = (b.scalar(0.0), b.scalar(6.0));
        self.then(b.op("Clip", &[&self.name, &low, &high]))
    }

    fn add(&self, b: &mut Builder, other: &Map) -> Map {
        self.then(b.op("Add", &[&self.name, &other.name]))
    }

    fn batch_norm(&self, b: &mut Builder) -> Map {
        let [scale, bias, mean, variance] = [1.0, 0.0, 0.0, 1.0].map(|mean| b.random(&[self.channels], mean, 0.05));
        self.then(b.op("BatchNormalization", &[&self.name, &scale, &bias, &mean, &variance]))
    }

    fn max_pool(&self, b: &mut Builder) -> Map {
        let attributes = vec![ints("kernel_shape", &[3, 3]), ints("strides", &[2, 2]), ints("pads", &[1; 4])];
        self.then(b.with("MaxPool", &[&self.name], attributes))
    }

    fn classify(&self, b: &mut Builder, classes: i64) {
        let pooled = b.op("GlobalAveragePool", &[&self.name]);
        let features = b.op("Flatten", &[&pooled]);
        let (weights, bias) = (b.weights(&[self.channels, classes], self.channels, 1.0), b.bias(classes));
        let logits = b.op("Gemm", &[&features, &weights, &bias]);
        b.output(&logits);
    }
}

#[derive(Clone, Copy)]
pub(super) enum Block {
    Basic,
    Bottleneck,
    /// ResNeXt's bottleneck: twice as wide, in 32 groups.
    Grouped,
}

/// The width and the stride of each block of a ResNet's four stages.
fn blocks(depths: [i64; 4]) -> impl Iterator<Item = (i64, i64)> {
    let stage =
        |(stage, depth)| (0..depth).map(move |block| (64i64 << stage, if stage > 0 && block == 0 { 2 } else { 1 }));
    depths.into_iter().enumerate().flat_map(stage)
}

fn residual(b: &mut Builder, x: &Map, block: Block, width: i64, stride: i64) -> Map {
    let mut bottleneck = |inner: i64, groups: i64| {
        let y = x.conv(b, conv(inner, 1, 1)).relu(b).conv(b, Conv { groups, ..conv(inner, 3, stride) }).relu(b);
        (y, conv(4 * width, 1, 1))
    };
    let (y, last) = match block {
        Block::Bottleneck => bottleneck(width, 1),
        Block::Grouped => bottleneck(2 * width, 32),
        Block::Basic => (x.conv(b, conv(width, 3, stride)).relu(b), conv(width, 3, 1)),
    };
    let y = y.conv(b, Conv { gain: BRANCH, ..last });
    let projects = stride > 1 || x.channels != y.channels;
    let shortcut = if projects { x.conv(b, Conv { gain: 1.0, ..conv(y.channels, 1, stride) }) } else { x.clone() };
    y.add(b, &shortcut).relu(b)
}

pub(super) fn resnet(b: &mut Builder, size: i64, block: Block, depths: [i64; 4]) {
    let stem = Map::image(b, &[size, size]).conv(b, conv(64, 7, 2)).relu(b).max_pool(b);
    blocks(depths).fold(stem, |x, (width, stride)| residual(b, &x, block, width, stride)).classify(b, CLASSES);
}

/// ResNet-18 over clips of 16 frames.
pub(super) fn resnet3d(b: &mut Builder, size: i64) {
    let stem = Map::image(b, &[16, size, size]).uneven_conv(b, conv(64, 7, 2), &[3, 7, 7], &[1, 2, 2]).relu(b);
    blocks([2; 4]).fold(stem, |x, (width, stride)| residual(b, &x, Block::Basic, width, stride)).classify(b, 400);
}

/// The pre-activation ResNet, whose batch norms follow a sum and so cannot be folded away.
pub(super) fn resnet_v2(b: &mut Builder, size: i64, depths: [i64; 4]) {
    let bare = |gain: f32, conv: Conv| Conv { gain, bias: false, ..conv };
    let mut x = Map::image(b, &[size, size]).conv(b, bare(1.0, conv(64, 7, 2))).max_pool(b);
    for (width, stride) in blocks(depths) {
        let active = x.batch_norm(b).relu(b);
        let shortcut = if x.channels == 4 * width { x } else { active.conv(b, bare(1.0, conv(4 * width, 1, stride))) };
        let y = active.conv(b, conv(width, 1, 1)).relu(b).conv(b, conv(width, 3, stride)).relu(b);
        x = y.conv(b, bare(BRANCH, conv(4 * width, 1, 1))).add(b, &shortcut);
    }
    let x = x.batch_norm(b).relu(b);
    let logits = x.then(b.op("GlobalAveragePool", &[&x.name])).conv(b, conv(CLASSES, 1, 1));
    let logits = b.op("Flatten", &[&logits.name]);
    b.output(&logits);
}

pub(super) fn mobilenet_v1(b: &mut Builder, size: i64) {
    let mut x = Map::image(b, &[size, size]).conv(b, conv(32, 3, 2)).relu6(b);
    for (outputs, repeats, stride) in [(64, 1, 1), (128, 2, 2), (256, 2, 2), (512, 6, 2), (1024, 2, 2)] {
        for repeat in 0..repeats {
            x = x.depthwise(b, if repeat == 0 { stride } else { 1 }).relu6(b).conv(b, conv(outputs, 1, 1)).relu6(b);
        }
    }
    x.classify(b, CLASSES);
}

pub(super) fn mobilenet_v2(b: &mut Builder, size: i64) {
    let stages =
        [(1, 16, 1, 1), (6, 24, 2, 2), (6, 32, 3, 2), (6, 64, 4, 2), (6, 96, 3, 1), (6, 160, 3, 2), (6, 320, 1, 1)];
    let mut x = Map::image(b, &[size, size]).conv(b, conv(32, 3, 2)).relu6(b);
    for (expansion, outputs, repeats, stride) in stages {
        for repeat in 0..repeats {
            let wide = if expansion > 1 { x.conv(b, conv(expansion * x.channels, 1, 1)).relu6(b) } else { x.clone() };
            let (stride, gain) = if repeat == 0 { (stride, 1.0) } else { (1, BRANCH) };
            let y = wide.depthwise(b, stride).relu6(b).conv(b, Conv { gain, ..conv(outputs, 1, 1) });
            x = if repeat == 0 { y } else { y.add(b, &x) };
        }
    }
    x.conv(b, conv(1280, 1, 1)).relu6(b).classify(b, CLASSES);
}

/// The generator. Four doublings follow its first layer, so the size is rounded up to a multiple of 16.
pub(super) fn dcgan(b: &mut Builder, size: i64) {
    let mut x = Map { name: b.input("input", DType::F32, &[100, 1, 1]), channels: 100, rank: 2 };
    for (layer, outputs) in [512, 256, 128, 64, 3].into_iter().enumerate() {
        let (kernel, stride, pad, taps) = if layer == 0 { ((size + 15) / 16, 1, 0, 1) } else { (4, 2, 1, 4) };
        let weights = b.weights(&[x.channels, outputs, kernel, kernel], x.channels * taps, RECTIFIED);
        let attributes = vec![ints("strides", &[stride; 2]), ints("pads", &[pad; 4])];
        let y = Map { name: b.with("ConvTranspose", &[&x.name, &weights], attributes), channels: outputs, ..x };
        x = if outputs == 3 { y } else { y.batch_norm(b).relu(b) };
    }
    let image = b.op("Tanh", &[&x.name]);
    b.output(&image);
}
