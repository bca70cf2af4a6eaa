//! The batches, widths, lengths and grids that real networks have.

use super::random::Random;
use super::shape::Shape;

/// The sides of ImageNet's classifiers, of generators and U-Nets, of detectors, and of Inception and SSD.
const SIDES: &[&[i64]] = &[
    &[7, 14, 28, 56, 112, 224],
    &[4, 8, 16, 32, 64, 128, 256, 512],
    &[10, 13, 20, 26, 40, 52, 80, 160, 320],
    &[5, 17, 19, 35, 38, 73, 75, 149],
];

/// The tokens of CLIP, of ViTs with their class token, of Swin's windows and of Whisper.
const ODD_LENGTHS: &[i64] = &[49, 50, 77, 144, 196, 197, 257, 577, 1500];

/// Inference on a CPU mostly takes one example at a time.
pub(super) fn batch(random: &mut Random) -> i64 {
    random.weighted(&[(1, 76), (2, 6), (3, 2), (4, 6), (8, 5), (16, 3), (32, 2)])
}

/// A number of channels or features, from about `low` to `high`.
pub(super) fn width(random: &mut Random, low: i64, high: i64) -> i64 {
    let any = random.log_uniform(low, high);
    // Designers choose round widths, searches choose multiples of 8, and pruning leaves any.
    let step = random.weighted(&[(round_step(any), 55), (8, 33), (1, 12)]);
    if any < step { any } else { ((any + step / 2) / step * step).min(high) }
}

/// The step between the powers of two, and one and a half times those, that lie around `value`.
fn round_step(value: i64) -> i64 {
    ((1 << value.ilog2()) / 2).max(1)
}

/// A number of tokens or frames.
pub(super) fn sequence(random: &mut Random) -> i64 {
    // Half of the models pad to a power of two, and the rest take what they are given.
    match random.uniform(1, 10) {
        1..=5 => 1 << random.uniform(3, 11),
        6 => random.pick(ODD_LENGTHS),
        _ => random.log_uniform(4, 2048),
    }
}

/// The spatial extents of a signal, an image, or a clip or volume.
pub(super) fn grid(random: &mut Random) -> Vec<i64> {
    // Signals are small, and so are kept more often than this when a layer is matched to its work.
    match random.weighted(&[(1, 12), (2, 77), (3, 11)]) {
        1 => vec![width(random, 32, 32768)],
        2 => image(random),
        _ => {
            let side = width(random, 4, 112);
            vec![width(random, 2, 64), side, side]
        }
    }
}

fn image(random: &mut Random) -> Vec<i64> {
    let sides = random.pick(SIDES);
    // Fully convolutional networks take images of any size.
    let height = if random.percent(75) { random.pick(sides) } else { random.log_uniform(4, 320) };
    // The others are photographs, video, lines of text and spectrograms.
    let (across, down) = random.weighted(&[((1, 1), 76), ((4, 3), 8), ((16, 9), 8), ((4, 1), 4), ((1, 2), 4)]);
    vec![height, height * across / down]
}

pub(super) fn feature_map(random: &mut Random) -> Shape {
    Shape::map(batch(random), width(random, 8, 2048), &grid(random))
}

/// A transformer's `[batch, sequence, hidden]`.
pub(super) fn tokens(random: &mut Random) -> Shape {
    Shape::rows(&[batch(random), sequence(random), width(random, 64, 8192)])
}

pub(super) fn heads(random: &mut Random) -> i64 {
    random.pick(&[2, 3, 4, 6, 8, 8, 12, 12, 16, 16, 20, 24, 32])
}

/// Attention's `[batch, heads, queries, keys]`.
pub(super) fn scores(random: &mut Random) -> [i64; 4] {
    let keys = sequence(random);
    let other = sequence(random);
    // Self-attention, cross-attention, and one step of a decoder.
    let queries = random.weighted(&[(keys, 70), (other, 18), (1, 12)]);
    [batch(random), heads(random), queries, keys]
}
