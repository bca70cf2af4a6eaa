//! Products of two activations, most of which are one half of attention.

use super::extents::{scores, width};
use super::layer::{Cost, Layer};
use super::random::Random;
use super::shape::Shape;
use crate::builtin::builder::{Builder, Name};

/// What is added to attention's scores.
#[derive(Clone, Copy)]
pub(super) enum Mask {
    /// A number for each key.
    Padding,
    /// A number for each query and key.
    Square,
    /// A constant for each head, query and key, as in Swin and T5.
    Positions,
}

#[derive(Clone, Copy)]
pub(super) enum Product {
    /// Queries by keys, scaled.
    Scores(Option<Mask>),
    /// Weights by values, with the heads merged.
    Mix,
    /// Operands and a result that are in order already.
    Plain,
}

pub(super) struct Attention {
    /// `[batch, heads, queries, keys]`.
    pub scores: [i64; 4],
    /// The width of a head.
    pub depth: i64,
    pub product: Product,
}

pub(super) fn draw(random: &mut Random) -> Option<Box<dyn Layer>> {
    let scores = scores(random);
    let any = width(random, 16, 512);
    let depth = random.weighted(&[(64, 35), (32, 14), (128, 12), (40, 4), (80, 5), (any, 30)]);
    let product = random.weighted(&[
        (Product::Scores(None), 16),
        (Product::Scores(Some(Mask::Padding)), 11),
        (Product::Scores(Some(Mask::Square)), 13),
        (Product::Scores(Some(Mask::Positions)), 5),
        (Product::Mix, 38),
        (Product::Plain, 17),
    ]);
    Some(Box::new(Attention { scores, depth, product }))
}

impl Attention {
    /// A projection of so many tokens, split into heads, with its axes in `order`.
    fn projection(&self, b: &mut Builder, tokens: i64, order: [i64; 4]) -> Name {
        let [batch, heads, ..] = self.scores;
        let x = Shape::rows(&[batch, tokens, heads, self.depth]).input(b);
        b.transpose(&x, &order)
    }

    fn write_scores(&self, b: &mut Builder, mask: Option<Mask>) -> Name {
        let [batch, heads, queries, keys] = self.scores;
        let q = self.projection(b, queries, [0, 2, 1, 3]);
        let k = self.projection(b, keys, [0, 2, 3, 1]);
        let product = b.op("MatMul", &[&q, &k]);
        let scaled = b.by_scalar("Mul", &product, 1.0 / (self.depth as f32).sqrt());
        let mask = match mask {
            None => return scaled,
            Some(Mask::Padding) => Shape::rows(&[batch, 1, 1, keys]).input(b),
            Some(Mask::Square) => Shape::rows(&[batch, 1, queries, keys]).input(b),
            Some(Mask::Positions) => b.random(&[1, heads, queries, keys], 0.0, 0.05),
        };
        b.op("Add", &[&scaled, &mask])
    }
}

impl Layer for Attention {
    fn cost(&self) -> Cost {
        let [batch, heads, queries, keys] = self.scores;
        let scores = batch * heads * queries * keys;
        let token = batch * heads * self.depth;
        Cost { flops: 2 * scores * self.depth, tensors: vec![scores, queries * token, keys * token] }
    }

    fn write(&self, b: &mut Builder) {
        let [batch, heads, _, keys] = self.scores;
        let y = match self.product {
            Product::Scores(mask) => self.write_scores(b, mask),
            Product::Mix => {
                let weights = Shape::rows(&self.scores).input(b);
                let values = self.projection(b, keys, [0, 2, 1, 3]);
                let mixed = b.op("MatMul", &[&weights, &values]);
                b.transpose(&mixed, &[0, 2, 1, 3])
            }
            Product::Plain => {
                let left = Shape::rows(&self.scores).input(b);
                let right = Shape::rows(&[batch, heads, keys, self.depth]).input(b);
                b.op("MatMul", &[&left, &right])
            }
        };
        b.output(&y);
    }
}
