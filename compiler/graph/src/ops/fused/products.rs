//! Products with a scale or an activation, and the activations that follow a product.

use super::plus;
use crate::error::{Lowered, require};
use crate::ir::Value;
use crate::ops::activation::{Activation, GeluForm, sigmoid};
use crate::ops::{Op, conv, matmul};

pub(in crate::ops) fn gelu(op: &mut Op, form: GeluForm) -> Lowered<Value> {
    let x = op.input(0)?;
    let bias = op.optional(1);
    let x = plus(op.graph, &x, bias)?;
    op.graph.map("map", [&x], |[x]| form.of(x))
}

pub(in crate::ops) fn quick_gelu(op: &mut Op) -> Lowered<Value> {
    let alpha = op.float("alpha", 1.702)?;
    op.map(|[x]| &x * sigmoid(if alpha == 1.0 { x.clone() } else { &x * alpha }))
}

/// Applies the function that the attribute `activation` names, if it names one.
fn activated(op: &mut Op, x: Value, alpha: Option<f32>, beta: Option<f32>) -> Lowered<Value> {
    let Some(name) = op.text("activation")?.filter(|name| !name.is_empty()) else { return Ok(x) };
    Activation::named(&name, &mut || Ok(alpha), &mut || Ok(beta))?.apply(op.graph, &x)
}

pub(in crate::ops) fn conv(op: &mut Op) -> Lowered<Value> {
    let sums = conv::conv(op)?;
    // No batch norm can move into the weights past an activation.
    op.convolution = None;
    let residual = op.optional(3);
    let sums = plus(op.graph, &sums, residual)?;
    let parameters = op.floats("activation_params")?.unwrap_or_default();
    activated(op, sums, parameters.first().copied(), parameters.get(1).copied())
}

pub(in crate::ops) fn gemm(op: &mut Op) -> Lowered<Value> {
    let sums = matmul::gemm(op)?;
    let alpha = op.optional_float("activation_alpha")?;
    let beta = op.optional_float("activation_beta")?.or(op.optional_float("activation_gamma")?);
    activated(op, sums, alpha, beta)
}

/// An operand of `FusedMatMul` with its batch first, and then its rows and columns.
fn oriented(op: &Op, position: usize, letter: char) -> Lowered<Value> {
    let x = op.ranked(position, 1)?;
    let rank = x.rank();
    let mut order: Vec<usize> = (0..rank).collect();
    if op.flag(&format!("transBatch{letter}"), false)? {
        require!(rank >= 3, "input {position} is {:?}, which has no batch to transpose", x.shape);
        // Its rows stand ahead of the batch.
        order[..rank - 1].rotate_left(1);
    }
    if op.flag(&format!("trans{letter}"), false)? && rank > 1 {
        order.swap(rank - 2, rank - 1);
    }
    x.permute(&order)
}

pub(in crate::ops) fn matmul(op: &mut Op) -> Lowered<Value> {
    let a = oriented(op, 0, 'A')?;
    let b = oriented(op, 1, 'B')?;
    let alpha = op.float("alpha", 1.0)?;
    let y = matmul::multiply(op, &a, &b)?;
    matmul::scaled(op.graph, &y, alpha.into())
}
