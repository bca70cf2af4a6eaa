//! Elementwise arithmetic, logic and conversion, with broadcasting.

use foresee_program::{BinaryOp, DType, UnaryOp};

use super::Op;
use crate::error::Lowered;
use crate::ir::{Formula, Graph, Value};

pub(super) fn unary(op: &mut Op, function: UnaryOp) -> Lowered<Value> {
    op.map(|[x]| x.unary(function))
}

/// `a function b`. Operands that commute are put newest first and constants last, so that a layer's key does
/// not depend on the order that an exporter chose.
pub(super) fn combine(graph: &mut Graph, function: BinaryOp, a: &Value, b: &Value) -> Lowered<Value> {
    let age = |value: &Value| (!graph.is_constant(value), value.node);
    let swap = matches!(function, BinaryOp::Add | BinaryOp::Mul) && age(a) < age(b);
    let name = match function {
        BinaryOp::Add => "add",
        BinaryOp::Sub => "subtract",
        BinaryOp::Mul => "multiply",
        BinaryOp::Div => "divide",
        _ => "map",
    };
    graph.map(name, if swap { [b, a] } else { [a, b] }, |[a, b]| a.binary(function, b))
}

pub(super) fn binary(op: &mut Op, function: BinaryOp) -> Lowered<Value> {
    let (a, b) = (op.input(0)?, op.input(1)?);
    combine(op.graph, function, &a, &b)
}

pub(super) fn variadic(op: &mut Op, function: BinaryOp) -> Lowered<Value> {
    let inputs = op.all_inputs()?;
    inputs[1..].iter().try_fold(inputs[0].clone(), |total, next| combine(op.graph, function, &total, next))
}

pub(super) fn mean(op: &mut Op) -> Lowered<Value> {
    let (sum, count) = (variadic(op, BinaryOp::Add)?, op.all_inputs()?.len());
    op.graph.map("mean", [&sum], |[sum]| sum / count as f32)
}

/// ONNX rounds integer quotients towards zero, and tensor expressions round them down.
fn truncated_quotient(a: &Formula, b: &Formula) -> Formula {
    let magnitude = a.clone().unary(UnaryOp::Abs) / b.clone().unary(UnaryOp::Abs);
    a.clone().lt(0).differs(b.clone().lt(0)).select(magnitude.clone().unary(UnaryOp::Neg), magnitude)
}

pub(super) fn divide(op: &mut Op) -> Lowered<Value> {
    if op.input(0)?.dtype == DType::I64 {
        op.map(|[a, b]| truncated_quotient(&a, &b))
    } else {
        binary(op, BinaryOp::Div)
    }
}

pub(super) fn modulo(op: &mut Op) -> Lowered<Value> {
    match (op.input(0)?.dtype, op.flag("fmod", false)?) {
        (DType::I64, true) => op.map(|[a, b]| &a - truncated_quotient(&a, &b) * b),
        (DType::F32, false) => op.map(|[a, b]| {
            let rest = a % &b;
            let negative = (Formula::from(1.0) / &b).lt(0.0).or(b.clone().lt(0.0));
            let moved = rest.clone().lt(0.0).differs(&negative).select(&rest + b, &rest);
            rest.equals(0.0).select(negative.select(-0.0, 0.0), moved)
        }),
        _ => binary(op, BinaryOp::Mod),
    }
}

pub(super) fn pow(op: &mut Op) -> Lowered<Value> {
    let (x, exponent) = (op.input(0)?, op.input(1)?);
    let literal = exponent.literal.map(|exponent| exponent.to_f32());
    op.map(|[base, power]| match literal {
        Some(1.0) => base,
        Some(2.0) => &base * &base,
        Some(3.0) => &base * &base * &base,
        _ => {
            let result = converted(base, x.dtype, DType::F32).pow(converted(power, exponent.dtype, DType::F32));
            // An exact power must not be truncated to the integer below it.
            let exact = x.dtype == DType::I64 && exponent.dtype == DType::I64;
            converted(if exact { result.unary(UnaryOp::Round) } else { result }, DType::F32, x.dtype)
        }
    })
}

pub(super) fn sign(op: &mut Op) -> Lowered<Value> {
    let dtype = op.input(0)?.dtype;
    let [minus, zero, plus] = [-1.0, 0.0, 1.0].map(|value| Formula::number(dtype, value));
    op.map(|[x]| x.clone().lt(&zero).select(minus, zero.lt(&x).select(plus, x)))
}

pub(super) fn is_inf(op: &mut Op) -> Lowered<Value> {
    let (negative, positive) = (op.flag("detect_negative", true)?, op.flag("detect_positive", true)?);
    let equals = |x: &Formula, wanted: bool, end: f32| if wanted { x.clone().equals(end) } else { false.into() };
    op.map(|[x]| equals(&x, negative, f32::NEG_INFINITY).or(equals(&x, positive, f32::INFINITY)))
}

fn converted(x: Formula, from: DType, to: DType) -> Formula {
    if from == to { x } else { x.cast(to) }
}

pub(super) fn convert(graph: &mut Graph, x: &Value, to: DType) -> Lowered<Value> {
    if x.dtype == to { Ok(x.clone()) } else { graph.map("cast", [x], |[x]| x.cast(to)) }
}

fn cast_to(op: &mut Op, to: DType) -> Lowered<Value> {
    // Both concern only 8-bit floats, which are refused.
    op.irrelevant("saturate");
    op.irrelevant("round_mode");
    let x = op.input(0)?;
    convert(op.graph, &x, to)
}

pub(super) fn cast(op: &mut Op) -> Lowered<Value> {
    let to = op.dtype(op.required_int("to")?)?;
    cast_to(op, to)
}

pub(super) fn cast_like(op: &mut Op) -> Lowered<Value> {
    cast_to(op, op.input(1)?.dtype)
}
