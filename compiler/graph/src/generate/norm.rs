//! Normalizations whose statistics are taken at run time.

use super::epilogue::Activation;
use super::extents::{feature_map, tokens};
use super::layer::{Cost, Layer};
use super::random::Random;
use super::shape::Shape;
use crate::builtin::builder::{Builder, Name, float, int};

#[derive(Clone, Copy)]
pub(super) enum Statistic {
    Layer { epsilon: f32 },
    RootMeanSquare,
    UnitLength,
    Instance,
    Groups(i64),
}

pub(super) struct Norm {
    pub input: Shape,
    pub statistic: Statistic,
    pub activation: Activation,
}

pub(super) fn draw(random: &mut Random) -> Option<Box<dyn Layer>> {
    // Transformers have most of them.
    if random.percent(68) {
        let layer = Statistic::Layer { epsilon: random.pick(&[1e-5, 1e-6, 1e-12]) };
        let statistic = random.weighted(&[(layer, 65), (Statistic::RootMeanSquare, 27), (Statistic::UnitLength, 8)]);
        return Some(Box::new(Norm { input: tokens(random), statistic, activation: Activation::Identity }));
    }
    let mut input = feature_map(random);
    let groups = random.pick(&[8, 16, 32, 32]);
    let mut statistic = Statistic::Instance;
    // Diffusion models use groups, and style transfer and medical U-Nets use instances.
    if random.percent(60) {
        input = input.with_channels((input.channels() / groups).max(2) * groups);
        statistic = Statistic::Groups(groups);
    }
    let activation = random.pick(&[Activation::Identity, Activation::Relu, Activation::LeakyRelu, Activation::Silu]);
    Some(Box::new(Norm { input, statistic, activation }))
}

/// A scale and a bias of this shape.
fn affine(b: &mut Builder, shape: &[i64]) -> [Name; 2] {
    [1.0, 0.0].map(|mean| b.random(shape, mean, 0.05))
}

impl Norm {
    /// A group norm as PyTorch exports it.
    fn write_groups(&self, b: &mut Builder, x: &str, groups: i64) -> Name {
        let grouped = b.reshape(x, &[0, groups, -1]);
        let [scale, bias] = affine(b, &[groups]);
        let standard = b.op("InstanceNormalization", &[&grouped, &scale, &bias]);
        let standard = b.reshape(&standard, &self.input.extents);
        let [scale, bias] = affine(b, &[vec![self.input.channels()], vec![1; self.input.spatial().len()]].concat());
        let scaled = b.op("Mul", &[&standard, &scale]);
        b.op("Add", &[&scaled, &bias])
    }
}

impl Layer for Norm {
    fn cost(&self) -> Cost {
        Cost::of_traffic(vec![self.input.elements(); 2])
    }

    fn write(&self, b: &mut Builder) {
        let x = self.input.input(b);
        let [scale, bias] = affine(b, &[self.input.channels()]);
        let y = match self.statistic {
            Statistic::Layer { epsilon } => {
                b.with("LayerNormalization", &[&x, &scale, &bias], vec![float("epsilon", epsilon)])
            }
            Statistic::RootMeanSquare => b.op("RMSNormalization", &[&x, &scale]),
            Statistic::UnitLength => b.with("LpNormalization", &[&x], vec![int("p", 2)]),
            Statistic::Instance => b.op("InstanceNormalization", &[&x, &scale, &bias]),
            Statistic::Groups(groups) => self.write_groups(b, &x, groups),
        };
        let y = self.activation.write(b, &y);
        self.input.output(b, &y);
    }
}
