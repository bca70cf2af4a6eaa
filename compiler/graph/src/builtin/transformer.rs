//! The transformers, in the operators that PyTorch exports for them.

use std::f32::consts::SQRT_2;
use std::f64::consts::FRAC_2_PI;

use foresee_program::DType;

use super::builder::{Builder, Name, float, int, ints};
use crate::shapes::shape;

/// Small enough that the residual branches do not blow up a trunk that is never normalized.
const BRANCH: f32 = 0.3;
/// ONNX's code for the type bool.
const BOOL: i64 = 9;

#[derive(Clone, Copy)]
pub(super) struct Scale {
    layers: usize,
    hidden: i64,
    heads: i64,
}

pub(super) const MINI: Scale = Scale { layers: 6, hidden: 384, heads: 12 };
pub(super) const BASE: Scale = Scale { layers: 12, hidden: 768, heads: 12 };
pub(super) const LARGE: Scale = Scale { layers: 24, hidden: 1024, heads: 16 };
pub(super) const HUGE: Scale = Scale { layers: 32, hidden: 1280, heads: 16 };

type Activation = fn(&mut Builder, &str) -> Name;

/// What the layers of one network share.
struct Layers {
    scale: Scale,
    epsilon: f32,
    /// Added to the attention scores.
    mask: Option<Name>,
    gelu: Activation,
}

pub(crate) fn erf_gelu(b: &mut Builder, x: &str) -> Name {
    let scaled = b.by_scalar("Div", x, SQRT_2);
    let erf = b.op("Erf", &[&scaled]);
    let step = b.by_scalar("Add", &erf, 1.0);
    let twice = b.op("Mul", &[x, &step]);
    b.by_scalar("Mul", &twice, 0.5)
}

pub(crate) fn tanh_gelu(b: &mut Builder, x: &str) -> Name {
    let half = b.by_scalar("Mul", x, 0.5);
    let cube = b.by_scalar("Pow", x, 3.0);
    let bend = b.by_scalar("Mul", &cube, 0.044_715);
    let bent = b.op("Add", &[x, &bend]);
    let scaled = b.by_scalar("Mul", &bent, FRAC_2_PI.sqrt() as f32);
    let tanh = b.op("Tanh", &[&scaled]);
    let step = b.by_scalar("Add", &tanh, 1.0);
    b.op("Mul", &[&half, &step])
}

impl Layers {
    fn norm(&self, b: &mut Builder, x: &str) -> Name {
        let scale = b.random(&[self.scale.hidden], 1.0, 0.05);
        let bias = b.bias(self.scale.hidden);
        b.with("LayerNormalization", &[x, &scale, &bias], vec![float("epsilon", self.epsilon)])
    }

    /// `trunk` plus the attention of these queries, keys and values.
    fn attend(&self, b: &mut Builder, trunk: &str, projections: [Name; 3]) -> Name {
        let Scale { hidden, heads, .. } = self.scale;
        let [q, k, v] = projections.map(|x| b.reshape(&x, &[0, 0, heads, hidden / heads]));
        let q = b.transpose(&q, &[0, 2, 1, 3]);
        let k = b.transpose(&k, &[0, 2, 3, 1]);
        let v = b.transpose(&v, &[0, 2, 1, 3]);
        let scores = b.op("MatMul", &[&q, &k]);
        let scores = b.by_scalar("Mul", &scores, 1.0 / ((hidden / heads) as f32).sqrt());
        let scores = self.mask.as_ref().map_or(scores.clone(), |mask| b.op("Add", &[&scores, mask]));
        let weights = b.op("Softmax", &[&scores]);
        let mixed = b.op("MatMul", &[&weights, &v]);
        let mixed = b.transpose(&mixed, &[0, 2, 1, 3]);
        let merged = b.reshape(&mixed, &[0, 0, hidden]);
        let branch = b.linear(&merged, hidden, hidden, BRANCH);
        b.op("Add", &[&branch, trunk])
    }

    /// `trunk` plus a two-layer perceptron of `x`.
    fn feed_forward(&self, b: &mut Builder, trunk: &str, x: &str) -> Name {
        let hidden = self.scale.hidden;
        let wide = b.linear(x, hidden, 4 * hidden, 1.0);
        let active = (self.gelu)(b, &wide);
        let branch = b.linear(&active, 4 * hidden, hidden, BRANCH);
        b.op("Add", &[&branch, trunk])
    }

    /// BERT's layers: three projections, and a norm after each sum.
    fn post_norm(&self, b: &mut Builder, x: &str) -> Name {
        let hidden = self.scale.hidden;
        (0..self.scale.layers).fold(self.norm(b, x), |x, _| {
            let projections = [(); 3].map(|()| b.linear(&x, hidden, hidden, 1.0));
            let x = self.attend(b, &x, projections);
            let x = self.norm(b, &x);
            let x = self.feed_forward(b, &x, &x);
            self.norm(b, &x)
        })
    }

    /// The layers of GPT-2 and ViT: one projection for all three, and a norm at the start of each branch.
    fn pre_norm(&self, b: &mut Builder, x: Name) -> Name {
        let hidden = self.scale.hidden;
        let x = (0..self.scale.layers).fold(x, |x, _| {
            let normed = self.norm(b, &x);
            let all = b.linear(&normed, hidden, 3 * hidden, 1.0);
            let projections = [0, 1, 2].map(|part| b.slice(&all, 2, part * hidden, (part + 1) * hidden));
            let x = self.attend(b, &x, projections);
            let normed = self.norm(b, &x);
            self.feed_forward(b, &x, &normed)
        });
        self.norm(b, &x)
    }
}

/// The embedded tokens, and the mask to add to the scores.
fn text_inputs(b: &mut Builder, sequence: i64, table: &str, hidden: i64, causal: bool) -> (Name, Name) {
    let length = b.length(sequence);
    let ids = b.input("input_ids", DType::I64, &[length]);
    let mask = b.input("attention_mask", DType::I64, &[length]);
    let tokens = b.op("Gather", &[table, &ids]);
    let mut positions = b.random(&[sequence, hidden], 0.0, 0.05);
    if length.varies() {
        let [start, end] = [0.into(), length].map(|bound| b.sizes(&[bound]));
        positions = b.op("Slice", &[&positions, &start, &end]);
    }
    let embedded = b.op("Add", &[&tokens, &positions]);
    let mask = b.with("Cast", &[&mask], vec![int("to", BOOL)]);
    let mask = b.reshape(&mask, &shape![0, 1, 1, length]);
    let square = b.sizes(&shape![1, 1, length, length]);
    let mut seen = b.op("Expand", &[&mask, &square]);
    if causal {
        seen = b.with("Trilu", &[&seen], vec![int("upper", 0)]);
    }
    let open = b.scalar(0.0);
    let closed = b.scalar(f32::MIN);
    (embedded, b.op("Where", &[&seen, &open, &closed]))
}

pub(super) fn bert(b: &mut Builder, sequence: i64, scale: Scale, vocabulary: i64) {
    let table = b.random(&[vocabulary, scale.hidden], 0.0, 0.05);
    let (x, mask) = text_inputs(b, sequence, &table, scale.hidden, false);
    let y = Layers { scale, epsilon: 1e-12, mask: Some(mask), gelu: erf_gelu }.post_norm(b, &x);
    b.output(&y);
}

pub(super) fn gpt2(b: &mut Builder, sequence: i64) {
    let table = b.weights(&[50257, BASE.hidden], BASE.hidden, 1.0);
    let (x, mask) = text_inputs(b, sequence, &table, BASE.hidden, true);
    let y = Layers { scale: BASE, epsilon: 1e-5, mask: Some(mask), gelu: tanh_gelu }.pre_norm(b, x);
    let head = b.transpose(&table, &[1, 0]);
    let logits = b.op("MatMul", &[&y, &head]);
    b.output(&logits);
}

pub(super) fn vit(b: &mut Builder, size: i64, scale: Scale, patch: i64, gelu: Activation) {
    let hidden = scale.hidden;
    let image = b.input("input", DType::F32, &[3, size, size]);
    let weights = b.weights(&[hidden, 3, patch, patch], 3 * patch * patch, 1.0);
    let bias = b.bias(hidden);
    let patches = b.with("Conv", &[&image, &weights, &bias], vec![ints("strides", &[patch; 2])]);
    let patches = b.reshape(&patches, &[0, hidden, -1]);
    let patches = b.transpose(&patches, &[0, 2, 1]);
    let class = b.random(&[1, 1, hidden], 0.0, 1.0);
    let shape = b.sizes(&shape![b.batch, 1, hidden]);
    let class = b.op("Expand", &[&class, &shape]);
    let tokens = b.with("Concat", &[&class, &patches], vec![int("axis", 1)]);
    let positions = b.random(&[1, (size / patch).pow(2) + 1, hidden], 0.0, 0.05);
    let x = b.op("Add", &[&tokens, &positions]);
    let y = Layers { scale, epsilon: 1e-6, mask: None, gelu }.pre_norm(b, x);
    let class = b.slice(&y, 1, 0, 1);
    let features = b.op("Flatten", &[&class]);
    let logits = b.linear(&features, hidden, 1000, 1.0);
    b.output(&logits);
}
