//! Activation functions that have attributes, or are shared.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use foresee_program::{BinaryOp, UnaryOp};

use super::arithmetic::combine;
use super::element::in_floats;
use super::{Lowering, Op};
use crate::error::{Lowered, refuse};
use crate::ir::{Formula, Graph, Value};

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

/// A function that recurrent and fused operators call by name.
#[derive(Clone, Copy)]
pub(super) enum Activation {
    Affine(f32, f32),
    Clip(f32, f32),
    Elu(f32),
    HardSigmoid(f32, f32),
    HardSwish,
    LeakyRelu(f32),
    Relu,
    ScaledTanh(f32, f32),
    Selu(f32, f32),
    Sigmoid,
    Softplus,
    Softsign,
    Tanh,
    ThresholdedRelu(f32),
}

/// Gives a function's first or second parameter, if the node has it. It is asked only by a function that takes one.
type Parameter<'a> = &'a mut dyn FnMut() -> Lowered<Option<f32>>;

impl Activation {
    pub fn named(name: &str, alpha: Parameter, beta: Parameter) -> Lowered<Self> {
        let mut alpha = |default: f32| alpha().map(|given| given.unwrap_or(default));
        let mut beta = |default: f32| beta().map(|given| given.unwrap_or(default));
        Ok(match name.to_ascii_lowercase().as_str() {
            "affine" => Self::Affine(alpha(1.0)?, beta(0.0)?),
            "clip" => Self::Clip(alpha(f32::NEG_INFINITY)?, beta(f32::INFINITY)?),
            "elu" => Self::Elu(alpha(1.0)?),
            "hardsigmoid" => Self::HardSigmoid(alpha(0.2)?, beta(0.5)?),
            "hardswish" => Self::HardSwish,
            "leakyrelu" => Self::LeakyRelu(alpha(0.01)?),
            "relu" => Self::Relu,
            "scaledtanh" => Self::ScaledTanh(alpha(1.0)?, beta(1.0)?),
            "selu" => Self::Selu(alpha(1.673_263_2)?, beta(1.050_701)?),
            "sigmoid" => Self::Sigmoid,
            "softplus" => Self::Softplus,
            "softsign" => Self::Softsign,
            "tanh" => Self::Tanh,
            "thresholdedrelu" => Self::ThresholdedRelu(alpha(1.0)?),
            _ => refuse!("the activation {name:?} is not supported"),
        })
    }

    pub fn of(self, x: Formula) -> Formula {
        match self {
            Self::Affine(alpha, beta) => x * alpha + beta,
            Self::Clip(low, high) => x.max(low).min(high),
            Self::Elu(alpha) => below_zero(x.clone(), x.unary(UnaryOp::Expm1) * alpha),
            Self::HardSigmoid(alpha, beta) => (x * alpha + beta).max(0.0).min(1.0),
            Self::HardSwish => &x * (&x * (1.0 / 6.0) + 0.5).max(0.0).min(1.0),
            Self::LeakyRelu(alpha) => below_zero(x.clone(), x * alpha),
            Self::Relu => x.max(0.0),
            Self::ScaledTanh(alpha, beta) => (x * beta).unary(UnaryOp::Tanh) * alpha,
            Self::Selu(alpha, gamma) => Self::Elu(alpha).of(x) * gamma,
            Self::Sigmoid => sigmoid(x),
            Self::Softplus => softplus(&x),
            Self::Softsign => &x / (x.clone().unary(UnaryOp::Abs) + 1.0),
            Self::Tanh => x.unary(UnaryOp::Tanh),
            Self::ThresholdedRelu(alpha) => Formula::from(alpha).lt(&x).select(x, 0.0),
        }
    }

    pub fn apply(self, graph: &mut Graph, x: &Value) -> Lowered<Value> {
        let y = graph.map("map", [x], |[x]| self.of(x))?;
        // These have pieces that meet where they change over.
        Ok(if matches!(self, Self::Elu(_) | Self::LeakyRelu(_) | Self::Selu(..)) { graph.seamless(y) } else { y })
    }
}

/// An operator that is the [`Activation`] of its name.
pub(super) fn by_name(op: &mut Op) -> Lowered<Value> {
    named(op, &op.node.op_type)
}

pub(super) fn named(op: &mut Op, name: &str) -> Lowered<Value> {
    let second = if name == "Selu" { "gamma" } else { "beta" };
    let activation = Activation::named(name, &mut || op.optional_float("alpha"), &mut || op.optional_float(second))?;
    let x = op.input(0)?;
    activation.apply(op.graph, &x)
}

pub(super) fn relu(op: &mut Op) -> Lowered<Value> {
    let x = op.input(0)?;
    op.graph.map("relu", [&x], |[value]| value.max(Formula::number(x.dtype, 0.0)))
}

pub(super) fn prelu(op: &mut Op) -> Lowered<Value> {
    let x = op.input(0)?;
    let slope = op.input(1)?.as_weight();
    let zero = Formula::number(x.dtype, 0.0);
    let y = op.graph.map("map", [&x, &slope], |[x, slope]| x.clone().lt(zero).select(&x * slope, x))?;
    Ok(op.graph.seamless(y))
}

pub(super) fn celu(op: &mut Op) -> Lowered<Value> {
    let alpha = op.float("alpha", 1.0)?;
    op.map(|[x]| x.clone().max(0.0) + ((x / alpha).unary(UnaryOp::Expm1) * alpha).min(0.0))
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

#[derive(Clone, Copy)]
pub(super) enum GeluForm {
    Exact,
    Tanh,
}

impl GeluForm {
    pub fn of(self, x: Formula) -> Formula {
        let step = match self {
            Self::Exact => (&x * FRAC_1_SQRT_2).unary(UnaryOp::Erf),
            Self::Tanh => ((&x * &x * &x * 0.044_715 + &x) * (FRAC_2_SQRT_PI * FRAC_1_SQRT_2)).unary(UnaryOp::Tanh),
        };
        x * (step + 1.0) * 0.5
    }
}

pub(super) fn gelu(op: &mut Op) -> Lowered<Value> {
    let form = op.choice("approximate", &[("none", GeluForm::Exact), ("tanh", GeluForm::Tanh)])?;
    op.map(|[x]| form.of(x))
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
