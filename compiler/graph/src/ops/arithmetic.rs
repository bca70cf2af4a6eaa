//! Elementwise arithmetic and logic, with broadcasting.

use foresee_program::{BinaryOp, DType, UnaryOp};

use super::Op;
use super::element::{converted, in_floats};
use crate::error::Lowered;
use crate::ir::{Formula, Graph, Value, averages_exactly};
use crate::onnx::Format;

pub(super) fn unary(op: &mut Op, function: UnaryOp) -> Lowered<Value> {
    op.map(|[x]| x.unary(function))
}

pub(super) fn abs(op: &mut Op) -> Lowered<Value> {
    if op.format(0)?.is_wide_unsigned() { op.input(0) } else { unary(op, UnaryOp::Abs) }
}

/// Before opset 13 it takes integers too.
pub(super) fn erf(op: &mut Op) -> Lowered<Value> {
    let x = op.input(0)?;
    let format = op.format(0)?;
    in_floats(op.graph, (&x, format), |graph, x| graph.map("map", [x], |[x]| x.unary(UnaryOp::Erf)))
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
    let a = op.input(0)?;
    let b = op.input(1)?;
    combine(op.graph, function, &a, &b)
}

pub(super) fn add(op: &mut Op) -> Lowered<Value> {
    let a = op.input(0)?;
    let b = op.input(1)?;
    // What is added to data may be the bias of a single output. Arithmetic on sizes needs its numbers as they are.
    let beside = |own: &Value, other: &Value| {
        let is_bias = own.is_single_weight() && op.graph.reads_inputs(other.node);
        if is_bias { own.as_weight() } else { own.clone() }
    };
    let operands = [beside(&a, &b), beside(&b, &a)];
    combine(op.graph, BinaryOp::Add, &operands[0], &operands[1])
}

pub(super) fn variadic(op: &mut Op, function: BinaryOp) -> Lowered<Value> {
    let inputs = op.all_inputs()?;
    inputs[1..].iter().try_fold(inputs[0].clone(), |total, next| combine(op.graph, function, &total, next))
}

/// Min or Max.
pub(super) fn extreme(op: &mut Op, function: BinaryOp) -> Lowered<Value> {
    op.shift_unsigned()?;
    variadic(op, function)
}

/// Whether the input at `lesser` is below the other one, or with `Le` not above it.
pub(super) fn compare(op: &mut Op, function: BinaryOp, lesser: usize) -> Lowered<Value> {
    op.shift_unsigned()?;
    op.map(|[a, b]| if lesser == 0 { a.binary(function, b) } else { b.binary(function, a) })
}

pub(super) fn mean(op: &mut Op) -> Lowered<Value> {
    let inputs = op.all_inputs()?;
    let sum = variadic(op, BinaryOp::Add)?;
    let mean = op.graph.map("mean", [&sum], |[sum]| sum / inputs.len() as f64)?;
    if averages_exactly((inputs.len() as i64).into()) {
        return Ok(mean);
    }
    // The mean of equal values is that value, which their rounded sum may miss.
    let least = variadic(op, BinaryOp::Min)?;
    let greatest = variadic(op, BinaryOp::Max)?;
    let exact = op.graph.map("mean", [&mean, &least, &greatest], |[mean, least, greatest]| {
        least.equals(&greatest).select(greatest, mean)
    })?;
    Ok(op.graph.seamless(exact))
}

fn integer_quotient(a: &Formula, b: &Formula, format: Format) -> Formula {
    if format.is_wide_unsigned() { a.clone().binary(BinaryOp::UnsignedDiv, b) } else { a.truncated_quotient(b) }
}

pub(super) fn divide(op: &mut Op) -> Lowered<Value> {
    let format = op.format(0)?;
    if format.dtype == DType::I64 {
        op.map(|[a, b]| integer_quotient(&a, &b, format))
    } else {
        binary(op, BinaryOp::Div)
    }
}

pub(super) fn modulo(op: &mut Op) -> Lowered<Value> {
    let format = op.format(0)?;
    match (format.dtype, op.flag("fmod", false)? || format.is_wide_unsigned()) {
        (DType::I64, true) => op.map(|[a, b]| &a - integer_quotient(&a, &b, format) * b),
        (DType::F32 | DType::F64, false) => op.map(|[a, b]| {
            let rest = a % &b;
            let negative = (Formula::from(1.0) / &b).lt(0.0).or(b.clone().lt(0.0));
            let moved = rest.clone().lt(0.0).differs(&negative).select(&rest + b, &rest);
            rest.equals(0.0).select(negative.select(-0.0, 0.0), moved)
        }),
        _ => binary(op, BinaryOp::Mod),
    }
}

pub(super) fn pow(op: &mut Op) -> Lowered<Value> {
    let of_base = op.format(0)?;
    let of_power = op.format(1)?;
    let literal = op.input(1)?.literal.map(|exponent| exponent.to_f64());
    // Mixed types meet in float64, as they do in C.
    let common = if of_base.dtype == of_power.dtype { of_base } else { Format::plain(DType::F64) };
    op.map(|[base, power]| match literal {
        Some(1.0) => base,
        Some(2.0) => &base * &base,
        Some(3.0) => &base * &base * &base,
        _ => converted(converted(base, of_base, common).pow(converted(power, of_power, common)), common, of_base),
    })
}

pub(super) fn sign(op: &mut Op) -> Lowered<Value> {
    if op.format(0)?.is_wide_unsigned() {
        return op.map(|[x]| x.differs(0).cast(DType::I64));
    }
    let dtype = op.input(0)?.dtype;
    let [minus, zero, plus] = [-1.0, 0.0, 1.0].map(|value| Formula::number(dtype, value));
    op.map(|[x]| x.clone().lt(&zero).select(minus, zero.lt(&x).select(plus, x)))
}

pub(super) fn is_inf(op: &mut Op) -> Lowered<Value> {
    let negative = op.flag("detect_negative", true)?;
    let positive = op.flag("detect_positive", true)?;
    let equals = |x: &Formula, wanted: bool, end: f32| if wanted { x.clone().equals(end) } else { false.into() };
    op.map(|[x]| equals(&x, negative, f32::NEG_INFINITY).or(equals(&x, positive, f32::INFINITY)))
}
