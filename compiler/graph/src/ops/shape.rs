//! Operators that only change how a buffer is viewed. They cost nothing until something reads the view.

use foresee_program::{MAX_ELEMENTS, Size, Tensor};

use super::Op;
use crate::error::{Lowered, refuse, require};
use crate::ir::Value;
use crate::shapes::{axes_in, axis_in, axis_set, broadcast_shape, shape, volume};

pub(super) fn reshape(op: &mut Op) -> Lowered<Value> {
    let x = op.input(0)?;
    let asked = op.required_sizes(1)?;
    let allow_zero = op.flag("allowzero", false)?;
    let mut shape = asked.clone();
    for (axis, extent) in shape.iter_mut().enumerate().filter(|(_, extent)| **extent == 0 && !allow_zero) {
        require!(axis < x.rank(), "cannot reshape {:?} to {asked:?}", x.shape);
        *extent = x.shape[axis];
    }
    require!(asked.iter().all(|&it| !it.varies() || it > 0), "the shape {asked:?} has an extent that may be 0 or less");
    if let Some(free) = shape.iter().position(|&extent| extent == -1) {
        shape[free] = 1.into();
        let rest = volume(&shape)?;
        let Some(extent) = x.elements().exact_quotient(rest) else {
            refuse!("cannot reshape {:?} to {asked:?}", x.shape)
        };
        shape[free] = extent;
    }
    x.reshape(&shape)
}

/// `x` as a matrix whose rows are its axes before `axis`.
pub(super) fn as_matrix(x: &Value, axis: usize) -> Lowered<Value> {
    x.reshape(&[x.shape[..axis].iter().product(), x.shape[axis..].iter().product()])
}

pub(super) fn flatten(op: &mut Op) -> Lowered<Value> {
    let x = op.input(0)?;
    let axis = op.int("axis", 1)?;
    as_matrix(&x, if axis == x.rank() as i64 { x.rank() } else { axis_in(axis, x.rank())? })
}

/// `x` without `axes`, which have extent 1.
pub(super) fn without_axes(x: &Value, axes: &[usize]) -> Lowered<Value> {
    x.reshape(&(0..x.rank()).filter(|axis| !axes.contains(axis)).map(|axis| x.shape[axis]).collect::<Vec<_>>())
}

pub(super) fn squeeze(op: &mut Op) -> Lowered<Value> {
    let x = op.input(0)?;
    let axes = match op.moved_ints("axes", 1, 13)?.filter(|axes| !axes.is_empty()) {
        Some(axes) => axis_set(&axes, x.rank())?,
        None => {
            let is_sure = x.shape.iter().all(|&extent| !extent.varies() || extent > 1);
            require!(is_sure, "which axes of {:?} it drops changes with the sizes", x.shape);
            (0..x.rank()).filter(|&axis| x.shape[axis] == 1).collect()
        }
    };
    require!(axes.iter().all(|&axis| x.shape[axis] == 1), "cannot squeeze axes {axes:?} of {:?}", x.shape);
    without_axes(&x, &axes)
}

pub(super) fn unsqueeze(op: &mut Op) -> Lowered<Value> {
    let x = op.input(0)?;
    let Some(axes) = op.moved_ints("axes", 1, 13)? else { refuse!("the axes are missing") };
    let mut axes = axes_in(&axes, x.rank() + axes.len())?;
    axes.sort_unstable();
    let mut shape = x.shape.clone();
    axes.into_iter().for_each(|axis| shape.insert(axis, 1.into()));
    x.reshape(&shape)
}

pub(super) fn transpose(op: &mut Op) -> Lowered<Value> {
    let x = op.input(0)?;
    let order = op.ints("perm")?.unwrap_or_else(|| (0..x.rank() as i64).rev().collect());
    require!(order.len() == x.rank(), "perm is {order:?}, but the input is {:?}", x.shape);
    x.permute(&axes_in(&order, x.rank())?)
}

pub(super) fn expand(op: &mut Op) -> Lowered<Value> {
    let x = op.input(0)?;
    let shape = op.required_sizes(1)?;
    x.broadcast(&broadcast_shape(&[&x.shape, &shape])?)
}

pub(super) fn tile(op: &mut Op) -> Lowered<Value> {
    let x = op.input(0)?;
    let repeats = op.required_sizes(1)?;
    require!(repeats.len() == x.rank(), "the repeats are {repeats:?}, but the input is {:?}", x.shape);
    let shape: Vec<Size> = x.shape.iter().zip(&repeats).map(|(&extent, &times)| extent * times).collect();
    x.view(&shape, |axes| axes.iter().zip(&x.shape).map(|(axis, &extent)| axis.div_mod(extent).1).collect())
}

pub(super) fn slice(op: &mut Op) -> Lowered<Value> {
    let mut x = op.input(0)?;
    let (Some(starts), Some(ends)) = (op.moved_sizes("starts", 1, 10)?, op.moved_sizes("ends", 2, 10)?) else {
        refuse!("the starts or the ends are missing");
    };
    let axes = op.moved_ints("axes", 3, 10)?.unwrap_or_else(|| (0..starts.len() as i64).collect());
    let steps = op.known_ints(4)?.unwrap_or_else(|| vec![1; starts.len()]);
    require!(
        [ends.len(), axes.len(), steps.len()] == [starts.len(); 3],
        "starts, ends, axes and steps differ in length"
    );
    for (k, axis) in axes_in(&axes, x.rank())?.into_iter().enumerate() {
        let extent = x.shape[axis];
        let step = steps[k].clamp(-MAX_ELEMENTS, MAX_ELEMENTS);
        require!(step != 0, "a step is 0");
        let from_start = |position: Size| {
            require!(position < 0 || position >= 0, "the position {position} counts from either end, by the sizes");
            Ok(if position < 0 { position + extent } else { position })
        };
        let start = from_start(starts[k])?;
        let end = from_start(ends[k])?;
        let (start, distance) = if step > 0 {
            (start.clamp(0, extent), end.clamp(0, extent) - start.clamp(0, extent))
        } else {
            let start = start.max(0).min(extent - 1);
            // Exporters write the largest integer for "to the end", and ONNX Runtime takes it so in either direction.
            let end = if shape![i64::MAX, i64::from(i32::MAX)].contains(&end) { (-1).into() } else { end };
            (start, start - end.clamp(-1, extent))
        };
        x = x.slice(axis, start, distance.max(0).div_ceil(step.abs()), step)?;
    }
    Ok(x)
}

pub(super) fn split(op: &mut Op) -> Lowered<Value> {
    let x = op.input(0)?;
    let axis = op.axis(0, x.rank())?;
    let extent = x.shape[axis];
    let count = op.output_count() as i64;
    require!(op.int("num_outputs", count)? == count, "num_outputs differs from the number of outputs, {count}");
    let each = extent.div_ceil(count);
    let even = || (0..count).map(|part| (extent - each * part).clamp(0, each)).collect();
    let sizes = op.moved_sizes("split", 1, 13)?.unwrap_or_else(even);
    let fits = sizes.iter().all(|&size| size >= 0 && size <= extent) && sizes.iter().sum::<Size>() == extent;
    require!(fits && sizes.len() as i64 == count, "cannot split {extent} into {sizes:?} for {count} outputs");
    let mut start = Size::from(0);
    for size in sizes {
        op.extra_outputs.push(x.slice(axis, start, size, 1)?);
        start = start + size;
    }
    Ok(op.extra_outputs.remove(0))
}

/// An image's extents, the block size, and whether channels are the outer part of the depth.
fn blocks(op: &Op, x: &Value) -> Lowered<([Size; 4], i64, bool)> {
    let block = op.required_int("blocksize")?;
    let channels_first = op.choice("mode", &[("DCR", false), ("CRD", true)])?;
    let [n, c, h, w] = x.shape[..] else { refuse!("the input is {:?}, but must have 4 axes", x.shape) };
    require!((1..=1 << 12).contains(&block), "the block size {block} is out of range");
    Ok(([n, c, h, w], block, channels_first))
}

pub(super) fn depth_to_space(op: &mut Op) -> Lowered<Value> {
    let x = op.input(0)?;
    let ([n, depth, h, w], b, channels_first) = blocks(op, &x)?;
    let c = depth / (b * b);
    let parts = if channels_first {
        x.reshape(&shape![n, c, b, b, h, w])?.permute(&[0, 1, 4, 2, 5, 3])?
    } else {
        x.reshape(&shape![n, b, b, c, h, w])?.permute(&[0, 3, 4, 1, 5, 2])?
    };
    parts.reshape(&[n, c, h * b, w * b])
}

pub(super) fn space_to_depth(op: &mut Op) -> Lowered<Value> {
    let x = op.input(0)?;
    let ([n, c, h, w], b, channels_first) = blocks(op, &x)?;
    let order = if channels_first { [0, 1, 3, 5, 2, 4] } else { [0, 3, 5, 1, 2, 4] };
    x.reshape(&shape![n, c, h / b, b, w / b, b])?.permute(&order)?.reshape(&[n, c * b * b, h / b, w / b])
}

pub(super) fn dropout(op: &mut Op) -> Lowered<Value> {
    // Inference drops nothing, whatever the ratio and the seed.
    op.irrelevant("ratio");
    op.irrelevant("seed");
    op.optional(1);
    let training = op.known_numbers(2)?.iter().any(|&mode| mode != 0.0);
    require!(!training || op.known_numbers(1)? == [0.0], "training mode is not supported");
    let x = op.input(0)?;
    let kept = op.graph.known(Tensor::bool(&[], vec![true]))?;
    op.extra_outputs.push(kept.broadcast(&x.shape)?);
    Ok(x)
}
