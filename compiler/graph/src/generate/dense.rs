//! Products with a constant matrix.

use super::epilogue::{Activation, Epilogue};
use super::extents::{batch, sequence, width};
use super::layer::{Cost, Layer};
use super::random::Random;
use super::shape::Shape;
use crate::builtin::builder::Builder;

/// The outputs of well-known classifiers and language models.
const CLASSES: &[i64] = &[2, 10, 100, 1000, 1001, 21843, 30522, 32000, 50257, 51865];

pub(super) struct Dense {
    pub input: Shape,
    pub outputs: i64,
    pub has_bias: bool,
    pub epilogue: Epilogue,
}

pub(super) fn draw(random: &mut Random) -> Option<Box<dyn Layer>> {
    let tokens = sequence(random);
    // The early stages of a vision transformer have a row for each of a great many positions.
    let positions = width(random, 1024, 16384);
    // Classifiers, recurrent cells and decoders multiply by a vector.
    let rows = random.weighted(&[(tokens, 78), (positions, 8), (1, 14)]);
    let hidden = width(random, 32, 8192);
    let wide = hidden * random.pick(&[2, 3, 4, 4]);
    let any = width(random, 16, 16384);
    let classes = random.pick(CLASSES);
    // A projection, the two halves of a perceptron, any other layer, and a head.
    let (inputs, outputs) = random.weighted(&[
        ((hidden, hidden), 18),
        ((hidden, wide), 26),
        ((wide, hidden), 20),
        ((hidden, any), 30),
        ((hidden, classes), 6),
    ]);
    let input = Shape::rows(&[batch(random), rows, inputs]);
    // Recent language models have no biases.
    let has_bias = random.percent(78);
    let bare = Epilogue { activation: Activation::Identity, join: None };
    let epilogue = if outputs == classes { bare } else { Epilogue::of_rows(random) };
    Some(Box::new(Dense { input, outputs, has_bias, epilogue }))
}

impl Layer for Dense {
    fn cost(&self) -> Cost {
        let output = self.input.with_channels(self.outputs);
        let weights = self.input.channels() * self.outputs;
        let tensors = vec![self.input.elements(), weights, output.elements(), self.epilogue.reads(&output)];
        Cost { flops: 2 * self.input.elements() * self.outputs, tensors }
    }

    fn write(&self, b: &mut Builder) {
        let inputs = self.input.channels();
        let x = self.input.input(b);
        let y = if self.has_bias {
            b.linear(&x, inputs, self.outputs, 1.0)
        } else {
            let weights = b.weights(&[inputs, self.outputs], inputs, 1.0);
            b.op("MatMul", &[&x, &weights])
        };
        self.epilogue.finish(b, &y, &self.input.with_channels(self.outputs));
    }
}
