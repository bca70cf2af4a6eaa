//! Reductions, and the searches that can be written as reductions.

use foresee_program::{BinaryOp, DType, ReduceOp, Size, UnaryOp};

use super::Op;
use super::element::{self, convert};
use super::pool::{lp_norm, lp_term};
use super::shape::without_axes;
use crate::error::{Lowered, require};
use crate::ir::{Core, Formula, Graph, Value};
use crate::shapes::axis_set;

/// Reads the axes, applies `reduce`, which keeps them, and drops them unless asked not to.
fn over_axes(op: &mut Op, reduce: impl FnOnce(&mut Graph, &Value, &[usize]) -> Lowered<Value>) -> Lowered<Value> {
    let x = op.input(0)?;
    let keep = op.flag("keepdims", true)?;
    // The axes became an input at opset 13 for ReduceSum, and at 18 for the others.
    let axes = op.ints("axes")?.map_or_else(|| op.known_ints(1), |axes| Ok(Some(axes)))?.unwrap_or_default();
    let all = !op.flag("noop_with_empty_axes", false)? && axes.is_empty();
    let axes = if all { (0..x.rank()).collect() } else { axis_set(&axes, x.rank())? };
    let y = reduce(op.graph, &x, &axes)?;
    if keep { Ok(y) } else { without_axes(&y, &axes) }
}

/// As [`over_axes`], for a reduction that is computed in floats whatever its input's type.
fn in_floats(op: &mut Op, reduce: impl FnOnce(&mut Graph, &Value, &[usize]) -> Lowered<Value>) -> Lowered<Value> {
    let format = op.format(0)?;
    over_axes(op, |graph, x, axes| element::in_floats(graph, (x, format), |graph, floats| reduce(graph, floats, axes)))
}

/// ReduceMin or ReduceMax.
pub(super) fn extreme(op: &mut Op, reduction: ReduceOp) -> Lowered<Value> {
    op.shift_unsigned()?;
    let y = plain(op, reduction)?;
    // With no elements the result is the far end of the type.
    match op.format(0)?.narrow_range() {
        Some(range) if op.input(0)?.elements() == 0 => {
            op.graph.map("end", [&y], |[y]| y.max(*range.start()).min(*range.end()))
        }
        _ => Ok(y),
    }
}

pub(super) fn plain(op: &mut Op, reduction: ReduceOp) -> Lowered<Value> {
    over_axes(op, |graph, x, axes| {
        if x.dtype != DType::Bool {
            return graph.reduce(Core::Reduce, reduction, x, axes);
        }
        let numbers = convert(graph, x, DType::I64)?;
        let y = graph.reduce(Core::Reduce, reduction, &numbers, axes)?;
        graph.map("truth", [&y], |[y]| Formula::from(0).lt(y))
    })
}

pub(super) fn mean(op: &mut Op) -> Lowered<Value> {
    let is_unsigned = op.format(0)?.is_wide_unsigned();
    over_axes(op, |graph, x, axes| {
        if is_unsigned {
            let count: Size = axes.iter().map(|&axis| x.shape[axis]).product();
            let sum = graph.reduce(Core::Reduce, ReduceOp::Sum, x, axes)?;
            return graph.map("mean", [&sum], |[sum]| sum.binary(BinaryOp::UnsignedDiv, count));
        }
        let is_pool = x.rank() >= 4 && axes.len() == x.rank() - 2 && axes.iter().all(|&axis| axis >= 2);
        graph.mean(if is_pool { Core::Pool } else { Core::Reduce }, x, axes)
    })
}

fn sum_of_powers(op: &mut Op, p: i64) -> Lowered<Value> {
    over_axes(op, |graph, x, axes| {
        let terms = graph.map("power", [x], |[x]| lp_term(x, p))?;
        graph.reduce(Core::Reduce, ReduceOp::Sum, &terms, axes)
    })
}

pub(super) fn l1(op: &mut Op) -> Lowered<Value> {
    if op.format(0)?.is_wide_unsigned() { plain(op, ReduceOp::Sum) } else { sum_of_powers(op, 1) }
}

pub(super) fn sum_square(op: &mut Op) -> Lowered<Value> {
    sum_of_powers(op, 2)
}

pub(super) fn l2(op: &mut Op) -> Lowered<Value> {
    in_floats(op, |graph, x, axes| lp_norm(graph, Core::Reduce, x, axes, 2))
}

pub(super) fn log_sum(op: &mut Op) -> Lowered<Value> {
    in_floats(op, |graph, x, axes| {
        let sum = graph.reduce(Core::Reduce, ReduceOp::Sum, x, axes)?;
        graph.map("log", [&sum], |[sum]| sum.unary(UnaryOp::Log))
    })
}

pub(super) fn log_sum_exp(op: &mut Op) -> Lowered<Value> {
    in_floats(op, |graph, x, axes| {
        let max = graph.reduce(Core::Reduce, ReduceOp::Max, x, axes)?;
        // Subtracting an infinite maximum would turn the right answer into NaN.
        let shift =
            graph.map("shift", [&max], |[max]| max.clone().unary(UnaryOp::Abs).lt(f32::INFINITY).select(max, 0.0))?;
        let terms = graph.map("exp", [x, &shift], |[x, shift]| (x - shift).unary(UnaryOp::Exp))?;
        let sum = graph.reduce(Core::Reduce, ReduceOp::Sum, &terms, axes)?;
        graph.map("log", [&sum, &shift], |[sum, shift]| sum.unary(UnaryOp::Log) + shift)
    })
}

/// The first or last position along `axis` of the greatest or least element; the axis keeps extent 1.
pub(super) fn position_of(graph: &mut Graph, extreme: ReduceOp, x: &Value, axis: usize, last: bool) -> Lowered<Value> {
    require!(x.shape[axis] > 0, "axis {axis} is empty");
    let best = graph.reduce(Core::Reduce, extreme, x, &[axis])?;
    let candidates = graph.compute("candidates", &x.shape, &x.order(), |axes| {
        let is_best = x.at(axes).equals(best.at(axes)).or(x.at(axes).differs(x.at(axes)));
        is_best.select(&axes[axis], if last { 0.into() } else { x.shape[axis] - 1 })
    })?;
    graph.reduce(Core::Reduce, if last { ReduceOp::Max } else { ReduceOp::Min }, &candidates, &[axis])
}

pub(super) fn arg_extreme(op: &mut Op, extreme: ReduceOp) -> Lowered<Value> {
    op.shift_unsigned()?;
    op.gives_positions(0);
    let x = op.input(0)?;
    let axis = op.axis(0, x.rank())?;
    let last = op.flag("select_last_index", false)?;
    let y = position_of(op.graph, extreme, &x, axis, last)?;
    if op.flag("keepdims", true)? { Ok(y) } else { without_axes(&y, &[axis]) }
}
