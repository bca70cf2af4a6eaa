//! Scatters. A task works out the row that each update goes to, and a routine puts them there in order.

use foresee_program::{DType, ReduceOp, Size};

use super::Op;
use super::indexing::{check_positions, element_axis, from_start, operands, tuple_length};
use crate::Routine;
use crate::error::{Lowered, require};
use crate::ir::{Formula, Index, Value};
use crate::shapes::replaced;

const REDUCTIONS: &[(&str, Option<ReduceOp>)] = &[
    ("none", None),
    ("add", Some(ReduceOp::Sum)),
    ("mul", Some(ReduceOp::Product)),
    ("max", Some(ReduceOp::Max)),
    ("min", Some(ReduceOp::Min)),
];

/// How an update is combined with what is there, unless it replaces that.
fn reduction(op: &mut Op) -> Lowered<Option<ReduceOp>> {
    let reduction = op.choice("reduction", REDUCTIONS)?;
    if matches!(reduction, Some(ReduceOp::Max | ReduceOp::Min)) {
        op.shift_unsigned()?;
    }
    Ok(reduction)
}

/// Puts the updates into `x` at `targets`, which count rows of `width` elements and fall into `groups` that share none.
fn scatter(
    op: &mut Op,
    reduction: Option<ReduceOp>,
    x: &Value,
    targets: &Value,
    groups: Size,
    width: Size,
) -> Lowered<Value> {
    let updates = op.input(2)?;
    require!(updates.dtype == x.dtype, "the updates are {}, but the data is {}", updates.dtype, x.dtype);
    if updates.elements() == 0 {
        return Ok(x.clone());
    }
    let places = x.elements() / width;
    let count = targets.elements() / groups;
    let routine = Routine::Scatter { op: reduction, dtype: x.dtype, places, groups, count, width };
    op.graph.routine(routine, &[x, targets, &updates], &x.shape)
}

pub(super) fn elements(op: &mut Op) -> Lowered<Value> {
    let reduction = reduction(op)?;
    let (x, indices) = operands(op)?;
    let axis = element_axis(op, &x, &indices)?;
    let updates = op.input(2)?.shape;
    require!(updates == indices.shape, "the updates are {updates:?}, but the indices {:?}", indices.shape);
    let extent = x.shape[axis];
    check_positions(op, &indices, &[extent])?;
    let targets = op.graph.generate("targets", &indices.shape, |axes| {
        // Clamped, a bad index stays among the rows of its own group.
        let position = from_start(indices.at(axes), extent).max(0).min(extent - 1);
        let line = Index::flat(&replaced(axes, axis, 0), &x.shape);
        position * x.shape[axis + 1..].iter().product::<Size>() + line
    })?;
    scatter(op, reduction, &x, &targets, indices.shape[..axis].iter().product(), 1.into())
}

pub(super) fn nd(op: &mut Op) -> Lowered<Value> {
    let reduction = reduction(op)?;
    let (x, indices) = operands(op)?;
    let (indexed, inner) = x.shape.split_at(tuple_length(&x, &indices, 0)?);
    let outer = &indices.shape[..indices.rank() - 1];
    let updates = op.input(2)?.shape;
    require!(updates == [outer, inner].concat(), "the updates {updates:?} do not fit the indices");
    check_positions(op, &indices, indexed)?;
    let targets = op.graph.generate("targets", outer, |axes| {
        indexed.iter().zip(0..).fold(Formula::number(DType::I64, 0.0), |row, (&extent, part)| {
            row * extent + from_start(indices.at(&[axes, &[Index::from(part)]].concat()), extent)
        })
    })?;
    scatter(op, reduction, &x, &targets, 1.into(), inner.iter().product())
}
