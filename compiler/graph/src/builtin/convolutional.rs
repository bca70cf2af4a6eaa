//! The convolutional networks, as they are once batch norms have been folded into the convolutions before them.

use foresee_program::DType;

use super::builder::{Builder, ints};
use super::map::{BRANCH, CLASSES, Conv, Map, RECTIFIED, conv};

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
    let stem = Map::image(b, &[b.length(size); 2]).conv(b, conv(64, 7, 2)).relu(b).max_pool(b);
    blocks(depths).fold(stem, |x, (width, stride)| residual(b, &x, block, width, stride)).classify(b, CLASSES);
}

/// ResNet-18 over clips of 16 frames.
pub(super) fn resnet3d(b: &mut Builder, size: i64) {
    let stem = Map::image(b, &[16.into(), b.length(size), b.length(size)])
        .uneven_conv(b, conv(64, 7, 2), &[3, 7, 7], &[1, 2, 2])
        .relu(b);
    blocks([2; 4]).fold(stem, |x, (width, stride)| residual(b, &x, Block::Basic, width, stride)).classify(b, 400);
}

/// The pre-activation ResNet, whose batch norms follow a sum and so cannot be folded away.
pub(super) fn resnet_v2(b: &mut Builder, size: i64, depths: [i64; 4]) {
    let bare = |gain: f32, conv: Conv| Conv { gain, bias: false, ..conv };
    let mut x = Map::image(b, &[b.length(size); 2]).conv(b, bare(1.0, conv(64, 7, 2))).max_pool(b);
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
    let mut x = Map::image(b, &[b.length(size); 2]).conv(b, conv(32, 3, 2)).relu6(b);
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
    let mut x = Map::image(b, &[b.length(size); 2]).conv(b, conv(32, 3, 2)).relu6(b);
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

pub(super) fn efficientnet_b0(b: &mut Builder, size: i64) {
    let stages = [
        (1, 16, 3, 1, 1),
        (6, 24, 3, 2, 2),
        (6, 40, 5, 2, 2),
        (6, 80, 3, 3, 2),
        (6, 112, 5, 3, 1),
        (6, 192, 5, 4, 2),
        (6, 320, 3, 1, 1),
    ];
    let mut x = Map::image(b, &[b.length(size); 2]).conv(b, conv(32, 3, 2)).swish(b);
    for (expansion, outputs, kernel, repeats, stride) in stages {
        for repeat in 0..repeats {
            let wide = if expansion > 1 { x.conv(b, conv(expansion * x.channels, 1, 1)).swish(b) } else { x.clone() };
            let (stride, gain) = if repeat == 0 { (stride, 2.0) } else { (1, BRANCH) };
            let y = wide.conv(b, Conv { groups: wide.channels, ..conv(wide.channels, kernel, stride) }).swish(b);
            let squeezed = y.then(b.op("GlobalAveragePool", &[&y.name])).conv(b, conv(x.channels / 4, 1, 1)).swish(b);
            let excited = squeezed.conv(b, conv(y.channels, 1, 1));
            let gate = b.op("Sigmoid", &[&excited.name]);
            let y = y.then(b.op("Mul", &[&gate, &y.name])).conv(b, Conv { gain, ..conv(outputs, 1, 1) });
            x = if repeat == 0 { y } else { y.add(b, &x) };
        }
    }
    x.conv(b, conv(1280, 1, 1)).swish(b).classify(b, CLASSES);
}

/// RegNetX-400MF, whose groups are 16 channels wide.
pub(super) fn regnet_x(b: &mut Builder, size: i64) {
    let mut x = Map::image(b, &[b.length(size); 2]).conv(b, conv(32, 3, 2)).relu(b);
    for (width, depth) in [(32, 1), (64, 2), (160, 7), (400, 12)] {
        for block in 0..depth {
            let grouped = Conv { groups: width / 16, ..conv(width, 3, if block == 0 { 2 } else { 1 }) };
            let y = x.conv(b, conv(width, 1, 1)).relu(b).conv(b, grouped).relu(b);
            let y = y.conv(b, Conv { gain: BRANCH, ..conv(width, 1, 1) });
            let shortcut = if block == 0 { x.conv(b, Conv { gain: 1.0, ..conv(width, 1, 2) }) } else { x };
            x = y.add(b, &shortcut).relu(b);
        }
    }
    x.classify(b, CLASSES);
}

/// SqueezeNet 1.1, with padded windows.
pub(super) fn squeezenet(b: &mut Builder, size: i64) {
    let mut x = Map::image(b, &[b.length(size); 2]).conv(b, conv(64, 3, 2)).relu(b);
    for widths in [&[16, 16][..], &[32, 32], &[48, 48, 64, 64]] {
        x = widths.iter().fold(x.max_pool(b), |x, &width| {
            let squeezed = x.conv(b, conv(width, 1, 1)).relu(b);
            let [narrow, wide] = [1, 3].map(|kernel| squeezed.conv(b, conv(4 * width, kernel, 1)).relu(b));
            narrow.concat(b, &wide)
        });
    }
    let votes = x.conv(b, conv(CLASSES, 1, 1)).relu(b);
    let pooled = b.op("GlobalAveragePool", &[&votes.name]);
    let logits = b.op("Flatten", &[&pooled]);
    b.output(&logits);
}

/// A U-Net of 32 to 256 channels. Three halvings are undone, so the size is rounded up to a multiple of 8.
pub(super) fn unet(b: &mut Builder, size: i64) {
    let twice =
        |b: &mut Builder, x: &Map, width| x.conv(b, conv(width, 3, 1)).relu(b).conv(b, conv(width, 3, 1)).relu(b);
    let window = || vec![ints("kernel_shape", &[2, 2]), ints("strides", &[2, 2])];
    let mut x = Map::image(b, &[((size + 7) / 8 * 8).into(); 2]);
    let mut skips = Vec::new();
    for width in [32, 64, 128] {
        let skip = twice(b, &x, width);
        x = skip.then(b.with("MaxPool", &[&skip.name], window()));
        skips.push(skip);
    }
    x = twice(b, &x, 256);
    for skip in skips.iter().rev() {
        let weights = b.weights(&[x.channels, skip.channels, 2, 2], x.channels, 1.0);
        let doubled = skip.then(b.with("ConvTranspose", &[&x.name, &weights], window()));
        let joined = skip.concat(b, &doubled);
        x = twice(b, &joined, skip.channels);
    }
    let classes = x.conv(b, conv(2, 1, 1));
    b.output(&classes.name);
}

/// PointNet's classifier, without the networks that align the points.
pub(super) fn pointnet(b: &mut Builder, points: i64) {
    let cloud = Map::image(b, &[b.length(points)]);
    let x = [64, 64, 64, 128, 1024].into_iter().fold(cloud, |x, width| x.conv(b, conv(width, 1, 1)).relu(b));
    let axes = b.list(&[2]);
    let strongest = b.op("ReduceMax", &[&x.name, &axes]);
    let mut features = b.op("Flatten", &[&strongest]);
    for (inputs, outputs) in [(1024, 512), (512, 256)] {
        let sums = b.linear(&features, inputs, outputs, 1.0);
        features = b.op("Relu", &[&sums]);
    }
    let logits = b.linear(&features, 256, 40, 1.0);
    b.output(&logits);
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
