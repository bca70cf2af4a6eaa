//! Plain, depthwise and grouped convolutions.

use super::epilogue::{Activation, Epilogue};
use super::extents::{batch, feature_map, grid, width};
use super::layer::{Cost, Layer};
use super::random::Random;
use super::shape::Shape;
use super::window::Window;
use crate::builtin::builder::{Builder, Name, int};

pub(super) struct Convolution {
    /// What the window slides over, which is the result of the expansion if there is one.
    pub input: Shape,
    pub outputs: i64,
    pub groups: i64,
    pub window: Window,
    pub has_bias: bool,
    pub epilogue: Epilogue,
    pub expansion: Option<Expansion>,
}

/// The 1×1 convolution that feeds a depthwise one.
#[derive(Clone, Copy)]
pub(super) struct Expansion {
    pub inputs: i64,
    pub activation: Activation,
}

pub(super) fn plain(random: &mut Random) -> Option<Box<dyn Layer>> {
    // A network has one first layer, but it is unlike all the others.
    if random.percent(6) {
        return stem(random).boxed();
    }
    let input = feature_map(random);
    let rank = input.spatial().len();
    let kernel = match rank {
        1 => random.weighted(&[(1, 25), (3, 35), (5, 15), (7, 13), (9, 5), (11, 7)]),
        2 => random.weighted(&[(1, 38), (3, 53), (5, 5), (7, 4)]),
        _ => random.weighted(&[(1, 25), (3, 72), (5, 3)]),
    };
    let window = Window::draw(random, rank, kernel);
    let channels = input.channels();
    let related = width(random, (channels / 6).max(8), (channels * 6).min(4096));
    // Heads predict a few numbers for each position, such as YOLO's 255.
    let head = random.log_uniform(1, 255);
    let outputs = random.weighted(&[(channels, 30), (related, 64), (head, 6)]);
    Convolution::draw(random, input, outputs, 1, window).boxed()
}

/// A first layer, over a waveform or an image.
fn stem(random: &mut Random) -> Convolution {
    let input = Shape::map(batch(random), random.pick(&[1, 3, 3, 3, 4]), &grid(random));
    let rank = input.spatial().len();
    let (kernel, stride) = match rank {
        1 => random.pick(&[(7, 1), (10, 5), (15, 1), (16, 8)]),
        _ => random.pick(&[(3, 1), (3, 2), (3, 2), (5, 2), (7, 2), (11, 4), (4, 4), (16, 16)]),
    };
    // Even kernels cut their input into patches.
    let window = Window { is_padded: kernel % 2 == 1, ..Window::even(rank, kernel, stride) };
    let outputs = width(random, 16, if window.is_padded { 128 } else { 1024 });
    let mut stem = Convolution::draw(random, input, outputs, 1, window);
    stem.epilogue.join = None;
    stem
}

pub(super) fn depthwise(random: &mut Random) -> Option<Box<dyn Layer>> {
    let mut input = feature_map(random);
    let rank = input.spatial().len();
    let kernel = match rank {
        1 => random.pick(&[3, 5, 7, 9, 15, 31, 33]),
        2 => random.weighted(&[(3, 60), (5, 25), (7, 13), (13, 2)]),
        _ => random.weighted(&[(3, 85), (5, 15)]),
    };
    let window = Window::draw(random, rank, kernel);
    let mut expansion = None;
    // Inverted residuals are about half of the depthwise layers. Only a padded window is fused with its expansion.
    if window.is_padded && random.percent(55) {
        let inputs = width(random, 8, 384);
        input = input.with_channels(inputs * random.pick(&[1, 2, 3, 4, 6, 6]));
        expansion = Some(Expansion { inputs, activation: Activation::of_map(random) });
    }
    let channels = input.channels();
    let mut layer = Convolution { expansion, ..Convolution::draw(random, input, channels, channels, window) };
    if let Some(Expansion { activation, .. }) = expansion {
        // A block has one activation throughout, and meets the trunk only after its projection.
        layer.epilogue = Epilogue { activation, join: None };
    }
    layer.boxed()
}

pub(super) fn grouped(random: &mut Random) -> Option<Box<dyn Layer>> {
    let groups = random.pick(&[2, 2, 3, 4, 4, 7, 8, 10, 16, 21, 32, 32, 64]);
    let inputs = width(random, 2, (2048 / groups).min(128));
    // ResNeXt and RegNet keep their width, and ShuffleNet changes it.
    let outputs = if random.percent(75) { inputs } else { width(random, 2, (2048 / groups).min(128)) };
    let input = Shape::map(batch(random), groups * inputs, &grid(random));
    let rank = input.spatial().len();
    let kernel = match rank {
        1 => random.pick(&[1, 3, 5, 31, 41]),
        _ => random.weighted(&[(1, 20), (3, 74), (5, 6)]),
    };
    let window = Window::draw(random, rank, kernel);
    Convolution::draw(random, input, groups * outputs, groups, window).boxed()
}

impl Convolution {
    fn draw(random: &mut Random, input: Shape, outputs: i64, groups: i64, window: Window) -> Convolution {
        // A batch norm that is folded in leaves a bias.
        let has_bias = random.percent(90);
        Convolution { input, outputs, groups, window, has_bias, epilogue: Epilogue::of_map(random), expansion: None }
    }

    fn boxed(self) -> Option<Box<dyn Layer>> {
        if self.window.fits(&self.input) { Some(Box::new(self)) } else { None }
    }

    fn output(&self) -> Shape {
        self.window.output(&self.input, self.outputs)
    }

    /// The terms of one output.
    fn terms(&self) -> i64 {
        self.window.taps() * self.input.channels() / self.groups
    }

    fn write_input(&self, b: &mut Builder) -> Name {
        let Some(Expansion { inputs, activation }) = self.expansion else { return self.input.input(b) };
        let narrow = self.input.with_channels(inputs).input(b);
        let kernel = vec![1; self.input.spatial().len()];
        let weights = b.weights(&[&[self.input.channels(), inputs], &kernel[..]].concat(), inputs, 1.0);
        let bias = b.bias(self.input.channels());
        let wide = b.op("Conv", &[&narrow, &weights, &bias]);
        activation.write(b, &wide)
    }
}

impl Layer for Convolution {
    fn cost(&self) -> Cost {
        let output = self.output();
        let padded = self.window.padded(&self.input).elements();
        let weights = self.outputs * self.terms();
        let mut flops = 2 * output.elements() * self.terms();
        let mut tensors = vec![padded, weights, output.elements(), self.epilogue.reads(&output)];
        if let Some(Expansion { inputs, .. }) = self.expansion {
            flops += 2 * self.input.elements() * inputs;
            tensors.push(self.input.channels() * inputs);
        }
        Cost { flops, tensors }
    }

    fn write(&self, b: &mut Builder) {
        let x = self.write_input(b);
        let shape = [&[self.outputs, self.input.channels() / self.groups], &self.window.kernel[..]].concat();
        let weights = b.weights(&shape, self.terms(), 1.0);
        let bias = if self.has_bias { b.bias(self.outputs) } else { Name::new() };
        let mut attributes = self.window.attributes();
        attributes.push(int("group", self.groups));
        let y = b.with("Conv", &[&x, &weights, &bias], attributes);
        self.epilogue.finish(b, &y, &self.output());
    }
}
