//! Reductions along one axis.

use super::extents::{feature_map, tokens};
use super::layer::{Cost, Layer};
use super::random::Random;
use super::shape::Shape;
use crate::builtin::builder::{Builder, int};

const OPERATORS: &[(&str, i64)] = &[
    ("ReduceMean", 30),
    ("ReduceSum", 25),
    ("ReduceMax", 20),
    ("ReduceL2", 10),
    ("ReduceLogSumExp", 5),
    ("ArgMax", 10),
];

struct Reduce {
    input: Shape,
    operator: &'static str,
    axis: usize,
    /// Whether each position is first multiplied by a weight or a mask.
    is_weighted: bool,
}

pub(super) fn draw(random: &mut Random) -> Option<Box<dyn Layer>> {
    let input = if random.percent(55) { tokens(random) } else { feature_map(random) };
    let operator = random.weighted(OPERATORS);
    let axis = random.uniform(1, input.rank() as i64 - 1) as usize;
    // Sentence embeddings and attentive pooling sum under a mask or weights.
    let is_weighted = operator == "ReduceSum" && axis != input.channel_axis() && random.percent(60);
    Some(Box::new(Reduce { input, operator, axis, is_weighted }))
}

impl Layer for Reduce {
    fn cost(&self) -> Cost {
        let elements = self.input.elements();
        Cost::of_traffic(vec![elements, elements / self.input.extents[self.axis]])
    }

    fn write(&self, b: &mut Builder) {
        let mut x = self.input.input(b);
        if self.is_weighted {
            let weights = self.input.with_channels(1).input(b);
            x = b.op("Mul", &[&x, &weights]);
        }
        let y = if self.operator == "ArgMax" {
            b.with(self.operator, &[&x], vec![int("axis", self.axis as i64)])
        } else {
            let axes = b.list(&[self.axis as i64]);
            b.op(self.operator, &[&x, &axes])
        };
        self.input.output(b, &y);
    }
}
