//! Operators that choose each element from one of several places: joining, padding and masking.

use foresee_program::{DType, MAX_ELEMENTS, Size, UnaryOp};

use super::Op;
use crate::Constant;
use crate::constant::Recipe;
use crate::error::{Lowered, refuse, require};
use crate::ir::{Formula, Graph, Index, MAX_LOADS, Value};
use crate::shapes::{all_fixed, axes_in, axis_in, fixed, replaced, volume};

/// Too many parts for one task are first joined in runs of this many, which leaves each room for what feeds it.
const RUN_PARTS: usize = 16;

pub(super) fn concat(op: &mut Op) -> Lowered<Value> {
    let parts = op.all_inputs()?;
    let axis = axis_in(op.required_int("axis")?, parts[0].rank())?;
    // ONNX Runtime looks at no extent of an empty part, and a cache that starts empty may have any.
    let filled: Vec<Value> = parts.iter().filter(|part| part.elements() != 0).cloned().collect();
    let is_empty_along = |part: &Value| part.elements() != 0 || part.shape.get(axis) == Some(&0.into());
    let can_drop =
        filled.first().is_some_and(|part| part.rank() == parts[0].rank()) && parts.iter().all(is_empty_along);
    join(op.graph, if can_drop { &filled } else { &parts }, axis)
}

/// One or more parts, end to end along `axis`.
pub(super) fn join(graph: &mut Graph, parts: &[Value], axis: usize) -> Lowered<Value> {
    let first = &parts[0];
    for part in parts {
        let fits = part.rank() == first.rank() && replaced(&part.shape, axis, 0) == replaced(&first.shape, axis, 0);
        require!(fits, "cannot join {:?} and {:?} along axis {axis}", first.shape, part.shape);
    }
    let filled: Vec<&Value> = parts.iter().filter(|part| part.shape[axis] != 0).collect();
    if filled.len() <= 1 {
        return Ok(filled.first().map_or(first, |part| part).clone());
    }
    let shape = replaced(&first.shape, axis, filled.iter().map(|part| part.shape[axis]).sum::<Size>());
    // Merged weights are large, and the interpreter would take seconds over them.
    if filled.iter().all(|part| part.dtype == DType::F32 && graph.is_constant(part)) && volume(&shape)? > 0 {
        let whole = filled.iter().map(|part| graph.operand("part", part)).collect::<Lowered<Vec<_>>>()?;
        let parts = whole.iter().filter_map(|part| graph[part.node].constant().cloned()).collect();
        let shape = all_fixed(&shape)?;
        let rows = shape[..axis].iter().product::<i64>() as usize;
        return graph.constant(Constant::new(&shape, Recipe::Joined(parts, rows)));
    }
    if filled.len() > MAX_LOADS {
        let runs = filled.chunks(RUN_PARTS).map(|run| run.iter().copied().cloned().collect::<Vec<Value>>());
        let joined = runs.map(|run| join(graph, &run, axis)).collect::<Lowered<Vec<_>>>()?;
        return join(graph, &joined, axis);
    }
    graph.compute("concat", &shape, &graph.layout(&filled, shape.len()), |axes| bisect(&filled, axis, 0.into(), axes))
}

/// A balanced tree of choices, so that the depth grows with the logarithm of the number of parts.
fn bisect(parts: &[&Value], axis: usize, start: Size, axes: &[Index]) -> Formula {
    if let [part] = parts {
        return part.at(&replaced(axes, axis, (axes[axis].clone() - start).guarded(part.shape[axis])));
    }
    let (low, high) = parts.split_at(parts.len() / 2);
    let middle = start + low.iter().map(|part| part.shape[axis]).sum::<Size>();
    Formula::from(&axes[axis]).lt(middle).select(bisect(low, axis, start, axes), bisect(high, axis, middle, axes))
}

/// Whether `indices` fall inside `x`, and the indices to use where they do.
pub(super) fn guard(x: &Value, indices: &[Index]) -> (Formula, Vec<Index>) {
    let inside = Formula::all(indices.iter().zip(&x.shape).map(|(index, &extent)| Formula::inside(index, extent)));
    (inside, indices.iter().zip(&x.shape).map(|(index, &extent)| index.guarded(extent)).collect())
}

/// The element of `x` at `indices`, or `fill` where they fall outside it.
pub(super) fn at_or(x: &Value, indices: &[Index], fill: Formula) -> Formula {
    let (inside, guarded) = guard(x, indices);
    inside.select(x.at(&guarded), fill)
}

/// What padding is filled with.
#[derive(Clone, Copy, PartialEq, Eq)]
enum PadMode {
    Constant,
    Reflect,
    Edge,
    Wrap,
}

const PAD_MODES: &[(&str, PadMode)] =
    &[("constant", PadMode::Constant), ("reflect", PadMode::Reflect), ("edge", PadMode::Edge), ("wrap", PadMode::Wrap)];

/// The position in `0..extent` that a position outside it copies.
fn folded(mode: PadMode, index: &Index, extent: Size) -> Index {
    match mode {
        _ if index.is_inside(extent) => index.clone(),
        PadMode::Wrap => index.div_mod(extent).1,
        PadMode::Reflect if extent != 1 => {
            let from_far_end = Formula::from(index.div_mod((extent * 2 - 2).max(1)).1 - (extent - 1));
            Index::within(Formula::from(extent - 1) - from_far_end.unary(UnaryOp::Abs), extent)
        }
        _ => Index::within(Formula::from(index).max(0).min(extent - 1), extent),
    }
}

/// `x` with `(before, after)` more elements on each axis; negative amounts crop.
fn padded(graph: &mut Graph, x: &Value, amounts: &[(Size, Size)], mode: PadMode, fill: Formula) -> Lowered<Value> {
    let mut x = x.clone();
    let mut amounts = amounts.to_vec();
    for (axis, (before, after)) in amounts.iter_mut().enumerate() {
        require!(before.abs().max(after.abs()) <= MAX_ELEMENTS, "the padding is too large");
        // Cropping comes first, since it moves the edges that the other modes copy from.
        let front = -(*before).min(0);
        let back = -(*after).min(0);
        if front + back < x.shape[axis] {
            x = x.slice(axis, front, x.shape[axis] - front - back, 1)?;
            *before = *before + front;
            *after = *after + back;
        }
    }
    if amounts.iter().all(|&(before, after)| before == 0 && after == 0) {
        return Ok(x);
    }
    let has_edges = x.elements() > 0 && amounts.iter().all(|&(before, after)| before.min(after) >= 0);
    require!(mode == PadMode::Constant || has_edges, "an empty tensor has no edge to pad from");
    let shape: Vec<Size> = x.shape.iter().zip(&amounts).map(|(&n, &(before, after))| before + n + after).collect();
    graph.compute("pad", &shape, &x.order(), |axes| {
        let indices: Vec<Index> = axes.iter().zip(&amounts).map(|(axis, amount)| axis.clone() - amount.0).collect();
        if mode == PadMode::Constant {
            return at_or(&x, &indices, fill);
        }
        x.at(&indices.iter().zip(&x.shape).map(|(index, &extent)| folded(mode, index, extent)).collect::<Vec<_>>())
    })
}

pub(super) fn pad(op: &mut Op) -> Lowered<Value> {
    let x = op.input(0)?;
    let mode = op.choice("mode", PAD_MODES)?;
    let Some(pads) = op.moved_sizes("pads", 1, 11)? else { refuse!("the pads are missing") };
    let axes = op.known_ints(3)?.map_or_else(|| Ok((0..x.rank()).collect()), |axes| axes_in(&axes, x.rank()))?;
    require!(pads.len() == 2 * axes.len(), "there are {} pads for {} axes", pads.len(), axes.len());
    let fill = match op.optional(2).filter(|value| value.elements() > 0) {
        Some(value) => value.reshape(&[])?.at(&[]),
        None => Formula::number(x.dtype, if op.opset < 11 { op.float("value", 0.0)? } else { 0.0 }),
    };
    let mut amounts = vec![Default::default(); x.rank()];
    axes.iter().enumerate().for_each(|(k, &axis)| amounts[axis] = (pads[k], pads[k + axes.len()]));
    padded(op.graph, &x, &amounts, mode, fill)
}

pub(super) fn center_crop_pad(op: &mut Op) -> Lowered<Value> {
    let x = op.input(0)?;
    let sizes = op.required_ints(1)?;
    let axes = op.ints("axes")?.map_or_else(|| Ok((0..x.rank()).collect()), |axes| axes_in(&axes, x.rank()))?;
    require!(sizes.len() == axes.len() && sizes.iter().all(|&size| size >= 0), "{sizes:?} is no shape for {axes:?}");
    let mut amounts = vec![Default::default(); x.rank()];
    for (axis, size) in axes.into_iter().zip(sizes) {
        let change = size - fixed(x.shape[axis])?;
        amounts[axis] = ((change / 2).into(), (change - change / 2).into());
    }
    padded(op.graph, &x, &amounts, PadMode::Constant, Formula::number(x.dtype, 0.0))
}

pub(super) fn trilu(op: &mut Op) -> Lowered<Value> {
    let x = op.ranked(0, 2)?;
    let upper = op.flag("upper", true)?;
    let diagonal = op.optional(1).map(|k| k.reshape(&[])).transpose()?.map_or(0.into(), |k| k.at(&[]));
    op.graph.compute("triangle", &x.shape, &x.order(), |axes| {
        let offset = Formula::from(&axes[x.rank() - 1]) - &axes[x.rank() - 2];
        let kept = if upper { diagonal.le(offset) } else { offset.le(diagonal) };
        kept.select(x.at(axes), Formula::number(x.dtype, 0.0))
    })
}
