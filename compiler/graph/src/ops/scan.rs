//! Running sums and products, and the largest elements: routines that pass along one axis.

use foresee_program::{DType, ReduceOp, Size};

use super::Op;
use crate::Routine;
use crate::error::{Lowered, require};
use crate::ir::{Index, Value};
use crate::shapes::{axis_in, inverse, replaced};

pub(super) fn cumulative(op: &mut Op, reduction: ReduceOp) -> Lowered<Value> {
    let x = op.input(0)?;
    require!(x.dtype != DType::Bool, "the input must hold numbers");
    let axis = axis_in(op.known_int(1)?, x.rank())?;
    // Taken in the order in which it lies in memory, the input needs no copy.
    let order = x.order();
    let stored = x.permute(&order)?;
    let place = inverse(&order)[axis];
    let scan = Routine::Scan {
        op: reduction,
        dtype: x.dtype,
        outer: stored.shape[..place].iter().product(),
        length: x.shape[axis],
        inner: stored.shape[place + 1..].iter().product(),
        exclusive: op.flag("exclusive", false)?,
        reverse: op.flag("reverse", false)?,
    };
    op.graph.routine(scan, &[&stored], &stored.shape)?.permute(&inverse(&order))
}

pub(super) fn top_k(op: &mut Op) -> Lowered<Value> {
    op.shift_unsigned()?;
    let x = op.input(0)?;
    let axis = op.axis(-1, x.rank())?;
    let largest = op.flag("largest", true)?;
    let length = x.shape[axis];
    let count = if op.opset < 10 { Size::from(op.required_int("k")?) } else { op.known_size(1)? };
    require!(count >= 0 && count <= length, "cannot take {count} of {length} elements");
    // The result is always sorted, which either setting allows.
    op.irrelevant("sorted");

    let order: Vec<usize> = x.order().into_iter().filter(|&other| other != axis).chain([axis]).collect();
    let rows = x.permute(&order)?;
    let last = x.rank() - 1;
    let top = Routine::TopK { dtype: x.dtype, rows: rows.shape[..last].iter().product(), length, count, largest };
    let positions = op.graph.routine(top, &[&rows], &replaced(&rows.shape, last, count))?.permute(&inverse(&order))?;
    op.extra_outputs.push(positions.clone());
    op.gives_positions(1);
    op.graph.compute("top", &positions.shape, &x.order(), |axes| {
        x.at(&replaced(axes, axis, Index::within(positions.at(axes), length)))
    })
}
