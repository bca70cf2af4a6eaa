//! The transposed convolutions of generators, U-Nets and vocoders.

use super::epilogue::{Activation, Epilogue};
use super::extents::{feature_map, width};
use super::layer::{Cost, Layer};
use super::random::Random;
use super::shape::Shape;
use crate::builtin::builder::{Builder, Name, ints};

/// What happens along each spatial axis.
#[derive(Clone, Copy)]
struct Stretch {
    kernel: i64,
    stride: i64,
    pad: i64,
    output_padding: i64,
}

const fn stretch(kernel: i64, stride: i64, pad: i64, output_padding: i64) -> Stretch {
    Stretch { kernel, stride, pad, output_padding }
}

const OF_SIGNALS: &[Stretch] =
    &[stretch(4, 2, 1, 0), stretch(8, 4, 2, 0), stretch(16, 8, 4, 0), stretch(11, 5, 3, 0), stretch(16, 8, 0, 0)];

const OF_IMAGES: &[(Stretch, i64)] = &[
    (stretch(2, 2, 0, 0), 30),
    (stretch(4, 2, 1, 0), 35),
    (stretch(3, 2, 1, 1), 18),
    (stretch(3, 2, 1, 0), 4),
    (stretch(5, 2, 2, 1), 6),
    (stretch(4, 4, 0, 0), 4),
    (stretch(8, 4, 2, 0), 3),
];

struct Transposed {
    input: Shape,
    outputs: i64,
    stretch: Stretch,
    has_bias: bool,
    epilogue: Epilogue,
}

pub(super) fn draw(random: &mut Random) -> Option<Box<dyn Layer>> {
    let input = feature_map(random);
    let stretch = if input.spatial().len() == 1 { random.pick(OF_SIGNALS) } else { random.weighted(OF_IMAGES) };
    let channels = input.channels();
    let narrower = width(random, (channels / 8).max(4), channels);
    // A decoder halves its width as it grows, and ends in a mask or an image.
    let outputs = random.weighted(&[(channels / 2, 45), (channels, 20), (narrower, 27), (1, 3), (3, 5)]);
    // A batch norm that is folded in leaves a bias.
    let has_bias = random.percent(85);
    let epilogue = Epilogue { activation: Activation::of_map(random), join: None };
    Some(Box::new(Transposed { input, outputs, stretch, has_bias, epilogue }))
}

impl Transposed {
    /// A map with the input's batch, whose spatial extents are `extent` of the input's.
    fn resized(&self, channels: i64, extent: impl Fn(i64) -> i64) -> Shape {
        let spatial: Vec<i64> = self.input.spatial().iter().copied().map(extent).collect();
        Shape::map(self.input.batch(), channels, &spatial)
    }

    fn output(&self) -> Shape {
        let Stretch { kernel, stride, pad, output_padding } = self.stretch;
        self.resized(self.outputs, |extent| (extent - 1) * stride + kernel + output_padding - 2 * pad)
    }
}

impl Layer for Transposed {
    fn cost(&self) -> Cost {
        let Stretch { kernel, stride, .. } = self.stretch;
        let rank = self.input.spatial().len() as u32;
        let channels = self.input.channels();
        let output = self.output().elements();
        if kernel % stride != 0 {
            // The task is then only the sum over patches.
            let patches = self.resized(self.outputs, |extent| extent * kernel).elements();
            return Cost { flops: patches, tensors: vec![patches, output] };
        }
        let taps = kernel / stride;
        let padded = self.resized(channels, |extent| extent + 2 * (taps - 1)).elements();
        let weights = channels * self.outputs * kernel.pow(rank);
        Cost { flops: 2 * output * channels * taps.pow(rank), tensors: vec![padded, weights, output] }
    }

    fn write(&self, b: &mut Builder) {
        let Stretch { kernel, stride, pad, output_padding } = self.stretch;
        let rank = self.input.spatial().len();
        let channels = self.input.channels();
        let x = self.input.input(b);
        let weights = b.weights(&[vec![channels, self.outputs], vec![kernel; rank]].concat(), channels, 1.0);
        let bias = if self.has_bias { b.bias(self.outputs) } else { Name::new() };
        let attributes = vec![
            ints("strides", &vec![stride; rank]),
            ints("pads", &vec![pad; 2 * rank]),
            ints("output_padding", &vec![output_padding; rank]),
        ];
        let y = b.with("ConvTranspose", &[&x, &weights, &bias], attributes);
        self.epilogue.finish(b, &y, &self.output());
    }
}
