//! Operators that index by data. An index that is out of range is an error, and is never followed: the kernel clamps
//! it, and a check beside the kernel makes the run fail.

use foresee_program::{DType, Scalar, Size};

use super::Op;
use super::element::convert;
use super::quantized::through_bytes;
use crate::error::{Lowered, refuse, require};
use crate::ir::{Formula, Index, Value};
use crate::routine::first_outside;
use crate::shapes::{MAX_RANK, axis_in, fixed, replaced};
use crate::{Constant, Routine};

/// An index that may count from the end, as one that counts from the start.
pub(super) fn from_start(index: Formula, extent: Size) -> Formula {
    match index {
        Formula::Literal(Scalar::I64(index)) => (if index < 0 { extent + index } else { index.into() }).into(),
        index => index.clone().lt(0).select(&index + extent, index),
    }
}

fn position(index: Formula, extent: Size) -> Index {
    match from_start(index, extent) {
        Formula::Literal(Scalar::I64(index)) => Size::from(index).clamp(0, extent - 1).into(),
        Formula::Index(index) if index.terms.is_empty() => index.offset.clamp(0, extent - 1).into(),
        index => Index::within(index, extent),
    }
}

/// Makes it an error if any of `indices` lies outside its range, both ends of which are allowed. Several ranges are
/// those of the last axis. Constants are checked now, and the rest on every run.
pub(super) fn check_ranges(op: &mut Op, indices: &Value, ranges: Vec<(Size, Size)>) -> Lowered<()> {
    if indices.elements() == 0 {
        return Ok(());
    }
    // Neither their order nor their repeats matter, so most indices can be checked where they lie.
    let free = indices.rank() - usize::from(ranges.len() > 1);
    let distinct = indices.first_along((0..free).filter(|&axis| !indices.index.uses(axis)))?;
    let order: Vec<usize> =
        distinct.order().into_iter().filter(|&axis| axis < free).chain(free..indices.rank()).collect();
    let indices = op.graph.whole(&distinct.permute(&order)?)?;

    if let Some(constant) = op.graph[indices.node].constant() {
        // Without its weights a network can still be tuned, though not built.
        if Constant::check_files([constant].into_iter()).is_err() {
            return Ok(());
        }
        let values = constant.load()?;
        let widest: Vec<_> = ranges.iter().map(|(low, high)| (low.least(), high.most())).collect();
        if let Some((index, (low, high))) = first_outside(&values, &widest) {
            refuse!("the index {index} is out of range; it must be from {low} to {high}");
        }
        let narrowest: Vec<_> = ranges.iter().map(|(low, high)| (low.most(), high.least())).collect();
        if first_outside(&values, &narrowest).is_none() {
            return Ok(());
        }
    }
    let allowed: Vec<String> = ranges.iter().map(|(low, high)| format!("from {low} to {high}")).collect();
    let cause = format!("an index is out of range; it must be {}", allowed.join(", then "));
    let routine = Routine::OutOfRange { count: indices.elements() / ranges.len() as i64, ranges };
    let flag = op.graph.routine(routine, &[&indices], &[])?;
    op.fail_if(&flag, &cause);
    Ok(())
}

/// [`check_ranges`] for indices into axes of these extents, which may count from the end.
pub(super) fn check_positions(op: &mut Op, indices: &Value, extents: &[Size]) -> Lowered<()> {
    check_ranges(op, indices, extents.iter().map(|&extent| (-extent, extent - 1)).collect())
}

/// The data and the indices.
pub(super) fn operands(op: &Op) -> Lowered<(Value, Value)> {
    let x = op.ranked(0, 1)?;
    let indices = op.input(1)?;
    require!(indices.dtype == DType::I64, "the indices are {}, but must be integers", indices.dtype);
    require!(x.elements() > 0 || indices.elements() == 0, "cannot index the empty tensor {:?}", x.shape);
    Ok((x, indices))
}

pub(super) fn gather(op: &mut Op) -> Lowered<Value> {
    let (x, indices) = operands(op)?;
    let axis = op.axis(0, x.rank())?;
    let extent = x.shape[axis];
    let end = axis + indices.rank();
    let shape = [&x.shape[..axis], &indices.shape, &x.shape[axis + 1..]].concat();
    let source =
        |axes: &[Index]| [&axes[..axis], &[position(indices.at(&axes[axis..end]), extent)], &axes[end..]].concat();
    check_positions(op, &indices, &[extent])?;
    if indices.literal.is_some() {
        return x.view(&shape, source);
    }
    if op.graph.is_constant(&indices) {
        return op.graph.generate("gather", &shape, |axes| x.at(&source(axes)));
    }
    let format = op.format(0)?;
    through_bytes(op.graph, (&x, format), |graph, x| {
        let table = graph.kept_narrow(x)?;
        graph.generate("gather", &shape, |axes| table.at(&source(axes)))
    })
}

/// The axis along which `indices` point into `x`, whose other axes they do not exceed.
pub(super) fn element_axis(op: &Op, x: &Value, indices: &Value) -> Lowered<usize> {
    let axis = op.axis(0, x.rank())?;
    let fits = indices.rank() == x.rank() && (0..x.rank()).all(|k| k == axis || indices.shape[k] <= x.shape[k]);
    require!(fits, "indices of shape {:?} do not fit data of shape {:?}", indices.shape, x.shape);
    Ok(axis)
}

pub(super) fn gather_elements(op: &mut Op) -> Lowered<Value> {
    let (x, indices) = operands(op)?;
    let axis = element_axis(op, &x, &indices)?;
    check_positions(op, &indices, &[x.shape[axis]])?;
    let element = |axes: &[Index]| x.at(&replaced(axes, axis, position(indices.at(axes), x.shape[axis])));
    op.graph.generate("gather", &indices.shape, element)
}

/// How many axes of `x` each tuple of `indices` covers, after `batch` shared axes.
pub(super) fn tuple_length(x: &Value, indices: &Value, batch: usize) -> Lowered<usize> {
    let length = indices.shape.last().map_or(Ok(0), |&length| fixed(length))? as usize;
    let fits = batch < indices.rank() && batch + length <= x.rank() && x.shape[..batch] == indices.shape[..batch];
    require!(fits, "indices of shape {:?} do not fit data of shape {:?}", indices.shape, x.shape);
    Ok(length)
}

pub(super) fn gather_nd(op: &mut Op) -> Lowered<Value> {
    let (x, indices) = operands(op)?;
    let batch = usize::try_from(op.int("batch_dims", 0)?)?;
    let length = tuple_length(&x, &indices, batch)?;
    check_positions(op, &indices, &x.shape[batch..batch + length])?;
    let outer = indices.rank() - 1;
    op.graph.generate("gather", &[&indices.shape[..outer], &x.shape[batch + length..]].concat(), |axes| {
        let part =
            |k: usize| position(indices.at(&[&axes[..outer], &[(k as i64).into()]].concat()), x.shape[batch + k]);
        x.at(&[&axes[..batch], &(0..length).map(part).collect::<Vec<_>>(), &axes[outer..]].concat())
    })
}

pub(super) fn one_hot(op: &mut Op) -> Lowered<Value> {
    let indices = op.input(0)?;
    let values = op.input(2)?.reshape(&[2.into()])?;
    op.gives(op.format(2)?);
    let indices = convert(op.graph, &indices, DType::I64)?;
    let depth = op.known_numbers(1)?;
    require!(depth.len() == 1 && indices.rank() < MAX_RANK, "the depth must be one number");
    let axis = op.axis(-1, indices.rank() + 1)?;
    let depth = Size::from(depth[0] as i64);
    let shape = [&indices.shape[..axis], &[depth], &indices.shape[axis..]].concat();
    op.graph.generate("one_hot", &shape, |axes| {
        let index = from_start(indices.at(&[&axes[..axis], &axes[axis + 1..]].concat()), depth);
        index.equals(&axes[axis]).select(values.at(&[1.into()]), values.at(&[0.into()]))
    })
}

pub(super) fn reverse_sequence(op: &mut Op) -> Lowered<Value> {
    let x = op.ranked(0, 2)?;
    let batch = axis_in(op.int("batch_axis", 1)?, 2)?;
    let time = axis_in(op.int("time_axis", 0)?, 2)?;
    let lengths = op.input(1)?.reshape(&[x.shape[batch]])?;
    require!(lengths.dtype == DType::I64, "the lengths are {}, but must be integers", lengths.dtype);
    check_ranges(op, &lengths, vec![(0.into(), x.shape[time])])?;
    op.graph.compute("reverse", &x.shape, &x.order(), |axes| {
        let mirrored = lengths.at(&axes[batch..=batch]) - 1 - &axes[time];
        let source = mirrored.clone().lt(0).select(&axes[time], mirrored);
        x.at(&replaced(axes, time, Index::within(source, x.shape[time])))
    })
}
