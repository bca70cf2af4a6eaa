//! Operators that index by data. An index that is out of range at run time is clamped, never followed.

use foresee_program::{DType, ReduceOp, Scalar};

use super::Op;
use super::arithmetic::convert;
use super::context::axis_in;
use crate::error::{Lowered, require};
use crate::ir::{Formula, Index, MAX_RANK, Role, Value, replaced};

/// An index that may count from the end, as one that counts from the start.
fn from_start(index: Formula, extent: i64) -> Formula {
    match index {
        Formula::Literal(Scalar::I64(index)) => (if index < 0 { index + extent } else { index }).into(),
        index => index.clone().lt(0).select(&index + extent, index),
    }
}

fn position(index: Formula, extent: i64) -> Index {
    match from_start(index, extent) {
        Formula::Literal(Scalar::I64(index)) => index.min(extent - 1).max(0).into(),
        index => Index::within(index, extent),
    }
}

/// The data and the indices.
fn operands(op: &Op) -> Lowered<(Value, Value)> {
    let (x, indices) = (op.ranked(0, 1)?, op.input(1)?);
    require!(indices.dtype == DType::I64, "the indices are {}, but must be integers", indices.dtype);
    require!(x.elements() > 0 || indices.elements() == 0, "cannot index the empty tensor {:?}", x.shape);
    Ok((x, indices))
}

pub(super) fn gather(op: &mut Op) -> Lowered<Value> {
    let (x, indices) = operands(op)?;
    let axis = op.axis(0, x.rank())?;
    let (extent, end) = (x.shape[axis], axis + indices.rank());
    let shape = [&x.shape[..axis], &indices.shape, &x.shape[axis + 1..]].concat();
    let source =
        |axes: &[Index]| [&axes[..axis], &[position(indices.at(&axes[axis..end]), extent)], &axes[end..]].concat();
    if let Some(Scalar::I64(index)) = indices.literal {
        require!((-extent..extent).contains(&index), "the index {index} is out of range for {extent} elements");
        return x.view(&shape, source);
    }
    op.graph.generate("gather", &shape, |axes| x.at(&source(axes)))
}

/// The axis along which `indices` point into `x`, whose other axes they do not exceed.
fn element_axis(op: &Op, x: &Value, indices: &Value) -> Lowered<usize> {
    let axis = op.axis(0, x.rank())?;
    let fits = indices.rank() == x.rank() && (0..x.rank()).all(|k| k == axis || indices.shape[k] <= x.shape[k]);
    require!(fits, "indices of shape {:?} do not fit data of shape {:?}", indices.shape, x.shape);
    Ok(axis)
}

pub(super) fn gather_elements(op: &mut Op) -> Lowered<Value> {
    let (x, indices) = operands(op)?;
    let axis = element_axis(op, &x, &indices)?;
    let element = |axes: &[Index]| x.at(&replaced(axes, axis, position(indices.at(axes), x.shape[axis])));
    op.graph.generate("gather", &indices.shape, element)
}

/// How many axes of `x` each tuple of `indices` covers, after `batch` shared axes.
fn tuple_length(x: &Value, indices: &Value, batch: usize) -> Lowered<usize> {
    let length = indices.shape.last().map_or(0, |&length| length as usize);
    let fits = batch < indices.rank() && batch + length <= x.rank() && x.shape[..batch] == indices.shape[..batch];
    require!(fits, "indices of shape {:?} do not fit data of shape {:?}", indices.shape, x.shape);
    Ok(length)
}

pub(super) fn gather_nd(op: &mut Op) -> Lowered<Value> {
    let (x, indices) = operands(op)?;
    let batch = usize::try_from(op.int("batch_dims", 0)?)?;
    let length = tuple_length(&x, &indices, batch)?;
    let outer = indices.rank() - 1;
    op.graph.generate("gather", &[&indices.shape[..outer], &x.shape[batch + length..]].concat(), |axes| {
        let part =
            |k: usize| position(indices.at(&[&axes[..outer], &[(k as i64).into()]].concat()), x.shape[batch + k]);
        x.at(&[&axes[..batch], &(0..length).map(part).collect::<Vec<_>>(), &axes[outer..]].concat())
    })
}

/// Scatters by gathering, as tensor expressions must: each element of `x` searches `count` updates for its own.
/// `hits` says whether update number `u` lands on the element, and `update` is what it brings.
fn scatter(
    op: &mut Op,
    x: &Value,
    (searched, count): (&[i64], i64),
    hits: impl Fn(&[Index], &Index) -> Formula,
    update: impl Fn(&[Index], &Index) -> Formula,
) -> Lowered<Value> {
    let (role, order) = (Role::Sweep("reduce"), (0..x.rank()).collect::<Vec<_>>());
    let reduction = match op.choice("reduction", &["none", "add", "mul", "max", "min"])? {
        _ if count == 0 => return Ok(x.clone()),
        "add" => ReduceOp::Sum,
        "mul" => ReduceOp::Product,
        "max" => ReduceOp::Max,
        "min" => ReduceOp::Min,
        _ => {
            let search = |axes: &[Index], u: &[Index]| hits(axes, &u[0]).select(&u[0], -1);
            let last = op.graph.laid_out("last", role, (searched, &order), Some((ReduceOp::Max, &[count])), search)?;
            return op.graph.generate("scatter", &x.shape, |axes| {
                let chosen = Index::within(last.at(axes).max(0), count);
                last.at(axes).lt(0).select(x.at(axes), update(axes, &chosen))
            });
        }
    };
    let neutral = Formula::Literal(Scalar::identity(reduction, x.dtype));
    let term = |axes: &[Index], u: &[Index]| hits(axes, &u[0]).select(update(axes, &u[0]), neutral);
    let total = op.graph.laid_out("updates", role, (&x.shape, &order), Some((reduction, &[count])), term)?;
    op.graph.map("scatter", [x, &total], |[x, total]| x.binary(reduction.combiner(), total))
}

pub(super) fn scatter_elements(op: &mut Op) -> Lowered<Value> {
    let ((x, indices), updates) = (operands(op)?, op.input(2)?);
    let axis = element_axis(op, &x, &indices)?;
    require!(
        updates.shape == indices.shape,
        "the updates are {:?}, but the indices {:?}",
        updates.shape,
        indices.shape
    );
    let source = |axes: &[Index], u: &Index| -> Vec<Index> {
        (0..x.rank()).map(|k| if k == axis { u.clone() } else { axes[k].guarded(indices.shape[k]) }).collect()
    };
    let hits = |axes: &[Index], u: &Index| {
        let covered = (0..x.rank()).filter(|&k| k != axis).map(|k| Formula::inside(&axes[k], indices.shape[k]));
        let target = Formula::all(covered).select(from_start(indices.at(&source(axes, u)), x.shape[axis]), -1);
        target.equals(&axes[axis])
    };
    scatter(op, &x, (&x.shape, indices.shape[axis]), hits, |axes, u| updates.at(&source(axes, u)))
}

pub(super) fn scatter_nd(op: &mut Op) -> Lowered<Value> {
    let ((x, indices), updates) = (operands(op)?, op.input(2)?);
    let length = tuple_length(&x, &indices, 0)?;
    let (outer, inner) = (&indices.shape[..indices.rank() - 1], &x.shape[length..]);
    require!(updates.shape == [outer, inner].concat(), "the updates {:?} do not fit the indices", updates.shape);
    let count = outer.iter().product();
    let (indices, updates) = (indices.reshape(&[count, length as i64])?, updates.reshape(&[&[count], inner].concat())?);
    let hits = |axes: &[Index], u: &Index| {
        let part = |k: usize| from_start(indices.at(&[u.clone(), (k as i64).into()]), x.shape[k]).equals(&axes[k]);
        Formula::all((0..length).map(part))
    };
    let searched = [&x.shape[..length], &vec![1; inner.len()]].concat();
    scatter(op, &x, (&searched, count), hits, |axes, u| {
        updates.at(&[std::slice::from_ref(u), &axes[length..]].concat())
    })
}

pub(super) fn one_hot(op: &mut Op) -> Lowered<Value> {
    let (indices, values) = (op.input(0)?, op.input(2)?.reshape(&[2])?);
    let (indices, depth) = (convert(op.graph, &indices, DType::I64)?, op.known_numbers(1)?);
    require!(depth.len() == 1 && indices.rank() < MAX_RANK, "the depth must be one number");
    let (axis, depth) = (op.axis(-1, indices.rank() + 1)?, depth[0] as i64);
    let shape = [&indices.shape[..axis], &[depth], &indices.shape[axis..]].concat();
    op.graph.generate("one_hot", &shape, |axes| {
        let index = from_start(indices.at(&[&axes[..axis], &axes[axis + 1..]].concat()), depth);
        index.equals(&axes[axis]).select(values.at(&[1.into()]), values.at(&[0.into()]))
    })
}

pub(super) fn reverse_sequence(op: &mut Op) -> Lowered<Value> {
    let x = op.ranked(0, 2)?;
    let (batch, time) = (axis_in(op.int("batch_axis", 1)?, 2)?, axis_in(op.int("time_axis", 0)?, 2)?);
    let lengths = op.input(1)?.reshape(&[x.shape[batch]])?;
    op.graph.compute("reverse", &x.shape, &x.order(), |axes| {
        let mirrored = lengths.at(&axes[batch..=batch]) - 1 - &axes[time];
        let source = mirrored.clone().lt(0).select(&axes[time], mirrored);
        x.at(&replaced(axes, time, Index::within(source, x.shape[time])))
    })
}
