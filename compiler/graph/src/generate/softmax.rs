//! Softmaxes over keys, classes and channels.

use super::extents::{batch, grid, scores, sequence};
use super::layer::{Cost, Layer};
use super::random::Random;
use super::shape::Shape;
use crate::builtin::builder::{Builder, int};

pub(super) struct Softmax {
    pub input: Shape,
    pub operator: &'static str,
}

pub(super) fn draw(random: &mut Random) -> Option<Box<dyn Layer>> {
    // Most are attention's.
    if random.percent(60) {
        return Some(Box::new(Softmax { input: Shape::rows(&scores(random)), operator: "Softmax" }));
    }
    // The others give a class to each example, token or pixel.
    let input = match random.uniform(1, 3) {
        1 => Shape::rows(&[batch(random), random.log_uniform(10, 131_072)]),
        2 => Shape::rows(&[batch(random), sequence(random), random.log_uniform(8, 65536)]),
        _ => Shape::map(batch(random), random.log_uniform(2, 256), &grid(random)),
    };
    let operator = random.weighted(&[("Softmax", 65), ("LogSoftmax", 35)]);
    Some(Box::new(Softmax { input, operator }))
}

impl Layer for Softmax {
    fn cost(&self) -> Cost {
        Cost::of_traffic(vec![self.input.elements(); 2])
    }

    fn write(&self, b: &mut Builder) {
        let x = self.input.input(b);
        let y = b.with(self.operator, &[&x], vec![int("axis", self.input.channel_axis() as i64)]);
        self.input.output(b, &y);
    }
}
