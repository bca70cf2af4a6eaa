//! The elementwise chains that no convolution or product takes as its epilogue.

use foresee_program::DType;

use super::epilogue::{Activation, Epilogue, Join};
use super::extents::{feature_map, tokens, width};
use super::layer::{Cost, Layer};
use super::random::Random;
use super::shape::{Shape, port};
use crate::builtin::builder::{Builder, Name, int};

/// What comes before the epilogue.
#[derive(Clone, Copy)]
enum Start {
    Plain,
    /// A batch norm that follows a sum or a join, and so is not folded.
    BatchNorm,
    /// Squeeze-and-excite's factor for each channel.
    ChannelGate,
    /// A join with a map of so many channels.
    Concat(i64),
    /// Each pixel is repeated twice along each axis.
    Upsample,
    /// Rows of a table of so many tokens, plus those of their positions.
    Embedding(i64),
}

struct Elementwise {
    input: Shape,
    start: Start,
    epilogue: Epilogue,
}

pub(super) fn draw(random: &mut Random) -> Option<Box<dyn Layer>> {
    let joined = width(random, 8, 1024);
    let vocabulary = random.log_uniform(256, 65536);
    let start = random.weighted(&[
        (Start::Plain, 30),
        (Start::BatchNorm, 15),
        (Start::ChannelGate, 15),
        (Start::Concat(joined), 20),
        (Start::Upsample, 12),
        (Start::Embedding(vocabulary), 8),
    ]);
    let input = match start {
        Start::Embedding(_) => tokens(random),
        // Sums, gates and masks are as common among tokens as among maps.
        Start::Plain if random.percent(50) => tokens(random),
        _ => feature_map(random),
    };
    let (activation, join) = match start {
        Start::Plain => (Activation::of_map(random), Some(random.pick(&[Join::AddBefore, Join::Gate, Join::Mask]))),
        Start::BatchNorm => (Activation::of_map(random), None),
        // Alone it is only a view. Feature pyramids add a lateral map to it.
        Start::Upsample => (Activation::Identity, Some(Join::AddBefore)),
        // SE-ResNets add their trunk.
        Start::ChannelGate => (Activation::Identity, random.pick(&[None, Some(Join::AddBefore)])),
        Start::Concat(_) | Start::Embedding(_) => (Activation::Identity, None),
    };
    Some(Box::new(Elementwise { input, start, epilogue: Epilogue { activation, join } }))
}

impl Elementwise {
    fn output(&self) -> Shape {
        let input = &self.input;
        match self.start {
            Start::Concat(channels) => input.with_channels(input.channels() + channels),
            Start::Upsample => {
                let doubled: Vec<i64> = input.spatial().iter().map(|extent| 2 * extent).collect();
                Shape::map(input.batch(), input.channels(), &doubled)
            }
            _ => input.clone(),
        }
    }

    fn write_start(&self, b: &mut Builder) -> Name {
        let input = &self.input;
        let channels = input.channels();
        match self.start {
            Start::Plain => input.input(b),
            Start::BatchNorm => {
                let x = input.input(b);
                let [scale, bias, mean, variance] = [1.0, 0.0, 0.0, 1.0].map(|mean| b.random(&[channels], mean, 0.05));
                b.op("BatchNormalization", &[&x, &scale, &bias, &mean, &variance])
            }
            Start::ChannelGate => {
                let x = input.input(b);
                let gate = Shape::map(input.batch(), channels, &vec![1; input.spatial().len()]).input(b);
                b.op("Mul", &[&gate, &x])
            }
            Start::Concat(joined) => {
                let [first, second] = [channels, joined].map(|channels| input.with_channels(channels).input(b));
                b.with("Concat", &[&first, &second], vec![int("axis", 1)])
            }
            Start::Upsample => {
                let x = input.input(b);
                let sizes = b.list(&self.output().extents);
                b.op("Resize", &[&x, "", "", &sizes])
            }
            Start::Embedding(vocabulary) => {
                let ids = port(b, DType::I64, &input.extents[..2]);
                let table = b.random(&[vocabulary, channels], 0.0, 0.05);
                let positions = b.random(&input.extents[1..], 0.0, 0.05);
                let rows = b.op("Gather", &[&table, &ids]);
                b.op("Add", &[&rows, &positions])
            }
        }
    }
}

impl Layer for Elementwise {
    fn cost(&self) -> Cost {
        let output = self.output();
        let read = match self.start {
            Start::Concat(_) => output.elements(),
            // Only a few rows are read, but measuring has to make the whole table.
            Start::Embedding(vocabulary) => output.elements().max(vocabulary * output.channels()),
            _ => self.input.elements(),
        };
        Cost::of_traffic(vec![read, output.elements(), self.epilogue.reads(&output)])
    }

    fn write(&self, b: &mut Builder) {
        let x = self.write_start(b);
        self.epilogue.finish(b, &x, &self.output());
    }
}
