//! Activation functions that have attributes, or are shared.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use foresee_program::{BinaryOp, UnaryOp};

use super::arithmetic::combine;
use super::element::in_floats;
use super::{Lowering, Op};
use crate::error::Lowered;
use crate::ir::{Formula, Value};

pub(super) fn sigmoid(x: Formula) -> Formula {
    Formula::from(1.0) / (x.unary(UnaryOp::Neg).unary(UnaryOp::Exp) + 1.0)
}

/// `log(1 + exp(x))`, in a form that does not overflow.
pub(super) fn softplus(x: &Formula) -> Formula {
    x.clone().max(0.0) + x.clone().unary(UnaryOp::Abs).unary(UnaryOp::Neg).unary(UnaryOp::Exp).unary(UnaryOp::Log1p)
}

fn below_zero(x: Formula, then: Formula) -> Formula {
    x.clone().lt(0.0).select(then, x)
}

/// [`Op::map`] for pieces that meet where they change over.
fn piecewise<const N: usize>(op: &mut Op, body: impl FnOnce([Formula; N]) -> Formula) -> Lowered<Value> {
    let y = op.map(body)?;
    Ok(op.graph.seamless(y))
}

pub(super) fn relu(op: &mut Op) -> Lowered<Value> {
    let x = op.input(0)?;
    op.graph.map("relu", [&x], |[value]| value.max(Formula::number(x.dtype, 0.0)))
}

pub(super) fn leaky_relu(op: &mut Op) -> Lowered<Value> {
    let alpha = op.float("alpha", 0.01)?;
    piecewise(op, |[x]| below_zero(x.clone(), x * alpha))
}

pub(super) fn prelu(op: &mut Op) -> Lowered<Value> {
    let zero = Formula::number(op.input(0)?.dtype, 0.0);
    piecewise(op, |[x, slope]| x.clone().lt(zero).select(&x * slope, x))
}

pub(super) fn thresholded_relu(op: &mut Op) -> Lowered<Value> {
    let alpha = op.float("alpha", 1.0)?;
    op.map(|[x]| Formula::from(alpha).lt(&x).select(x, 0.0))
}

pub(super) fn elu(op: &mut Op) -> Lowered<Value> {
    let alpha = op.float("alpha", 1.0)?;
    piecewise(op, |[x]| below_zero(x.clone(), x.unary(UnaryOp::Expm1) * alpha))
}

pub(super) fn celu(op: &mut Op) -> Lowered<Value> {
    let alpha = op.float("alpha", 1.0)?;
    op.map(|[x]| x.clone().max(0.0) + ((x / alpha).unary(UnaryOp::Expm1) * alpha).min(0.0))
}

pub(super) fn selu(op: &mut Op) -> Lowered<Value> {
    let alpha = op.float("alpha", 1.673_263_2)?;
    let gamma = op.float("gamma", 1.050_701)?;
    piecewise(op, |[x]| below_zero(x.clone(), x.unary(UnaryOp::Expm1) * alpha) * gamma)
}

pub(super) fn hard_sigmoid(op: &mut Op) -> Lowered<Value> {
    let alpha = op.float("alpha", 0.2)?;
    let beta = op.float("beta", 0.5)?;
    op.map(|[x]| (x * alpha + beta).max(0.0).min(1.0))
}

pub(super) fn swish(op: &mut Op) -> Lowered<Value> {
    let alpha = op.float("alpha", 1.0)?;
    op.map(|[x]| &x * sigmoid(&x * alpha))
}

/// An activation of the first input, times the second.
pub(super) fn gated(op: &mut Op, activation: Lowering) -> Lowered<Value> {
    let gate = activation(op)?;
    let value = op.input(1)?;
    combine(op.graph, BinaryOp::Mul, &gate, &value)
}

pub(super) fn shrink(op: &mut Op) -> Lowered<Value> {
    let bias = op.float("bias", 0.0)?;
    let limit = op.float("lambd", 0.5)?;
    let shrunk =
        |[x]: [Formula; 1]| x.clone().lt(-limit).select(&x + bias, Formula::from(limit).lt(&x).select(&x - bias, 0.0));
    let x = op.input(0)?;
    let format = op.format(0)?;
    in_floats(op.graph, (&x, format), |graph, x| graph.map("map", [x], shrunk))
}

pub(super) fn gelu(op: &mut Op) -> Lowered<Value> {
    let exact = op.choice("approximate", &[("none", true), ("tanh", false)])?;
    op.map(|[x]| {
        let step = if exact {
            (&x * FRAC_1_SQRT_2).unary(UnaryOp::Erf)
        } else {
            ((&x * &x * &x * 0.044_715 + &x) * (FRAC_2_SQRT_PI * FRAC_1_SQRT_2)).unary(UnaryOp::Tanh)
        };
        x * (step + 1.0) * 0.5
    })
}

pub(super) fn clip(op: &mut Op) -> Lowered<Value> {
    op.shift_unsigned()?;
    let mut x = op.input(0)?;
    for (position, name, limit) in [(1, "min", BinaryOp::Max), (2, "max", BinaryOp::Min)] {
        if op.opset < 11 {
            if let Some(bound) = op.optional_float(name)? {
                x = op.graph.map("clip", [&x], |[x]| x.binary(limit, bound))?;
            }
        } else if let Some(bound) = op.optional(position) {
            x = op.graph.map("clip", [&x, &bound.reshape(&[])?], |[x, bound]| x.binary(limit, bound))?;
        }
    }
    Ok(x)
}
