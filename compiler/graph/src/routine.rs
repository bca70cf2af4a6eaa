//! Steps of a network that are no tensor expressions.
//!
//! A tensor expression computes each element alone, so it would take quadratic time over a running sum, a sort or a
//! scatter. These are fixed loops instead, with nothing to tune. This file says what they mean; `foresee-codegen`
//! has them in C.

use std::cmp::Ordering;

use foresee_program::{DType, ReduceOp, Scalar, Size, Tensor, checked_elements};
use serde::{Deserialize, Serialize};

/// A fixed loop over flat buffers.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs, reason = "each variant says what its fields are")]
pub enum Routine<N = i64> {
    /// The running sums or products along the middle axis of `[outer, length, inner]`. Floats run in float64.
    Scan { op: ReduceOp, dtype: DType, outer: N, length: N, inner: N, exclusive: bool, reverse: bool },
    /// For each row of `[rows, length]`, the positions of its first `count` elements in sorted order. NaN is above
    /// infinity, and of equal elements the earlier comes first.
    TopK { dtype: DType, rows: N, length: N, count: N, largest: bool },
    /// Takes data `[places, width]`, targets `[groups, count]` and updates `[groups, count, width]`. Each update in
    /// turn replaces the row that is its target, or is combined with it by `op`. No two groups share a target, and
    /// one that is out of range is skipped.
    Scatter { op: Option<ReduceOp>, dtype: DType, places: N, groups: N, count: N, width: N },
    /// Whether any integer of `[count, ranges]` lies outside its range, both ends of which are allowed.
    OutOfRange { count: N, ranges: Vec<(N, N)> },
    /// Takes a cache `[outer, pitches[0], inner]` with `past` rows, and `[outer, new, inner]`. Gives `[outer, pitches[1],
    /// inner]` with the rows of both. If the two caches are one piece of memory, only the new rows are written.
    Append { dtype: DType, outer: N, past: N, new: N, inner: N, pitches: [N; 2] },
}

impl<N: Copy> Routine<N> {
    /// The same routine with each of its sizes changed.
    pub fn map<M>(&self, mut to: impl FnMut(N) -> M) -> Routine<M> {
        match *self {
            Self::Scan { op, dtype, outer, length, inner, exclusive, reverse } => {
                Routine::Scan { op, dtype, outer: to(outer), length: to(length), inner: to(inner), exclusive, reverse }
            }
            Self::TopK { dtype, rows, length, count, largest } => {
                Routine::TopK { dtype, rows: to(rows), length: to(length), count: to(count), largest }
            }
            Self::Scatter { op, dtype, places, groups, count, width } => Routine::Scatter {
                op,
                dtype,
                places: to(places),
                groups: to(groups),
                count: to(count),
                width: to(width),
            },
            Self::OutOfRange { count, ref ranges } => {
                Routine::OutOfRange { count: to(count), ranges: ranges.iter().map(|it| (to(it.0), to(it.1))).collect() }
            }
            Self::Append { dtype, outer, past, new, inner, pitches } => {
                let pitches = pitches.map(&mut to);
                Routine::Append { dtype, outer: to(outer), past: to(past), new: to(new), inner: to(inner), pitches }
            }
        }
    }
}

impl Routine<Size> {
    /// The routine when the dimensions have these `values`.
    pub fn at(&self, values: &[i64]) -> Routine {
        self.map(|size| size.at(values))
    }

    /// Whether any of its sizes varies.
    pub fn varies(&self) -> bool {
        let mut varies = false;
        self.map(|size| varies |= size.varies());
        varies
    }
}

impl<N: Copy + From<i64>> Routine<N> {
    /// The type and shape of each input.
    pub fn inputs(&self) -> Vec<(DType, Vec<N>)> {
        match *self {
            Self::Scan { dtype, outer, length, inner, .. } => vec![(dtype, vec![outer, length, inner])],
            Self::TopK { dtype, rows, length, .. } => vec![(dtype, vec![rows, length])],
            Self::Scatter { dtype, places, groups, count, width, .. } => {
                vec![
                    (dtype, vec![places, width]),
                    (DType::I64, vec![groups, count]),
                    (dtype, vec![groups, count, width]),
                ]
            }
            Self::OutOfRange { count, ref ranges } => vec![(DType::I64, vec![count, (ranges.len() as i64).into()])],
            Self::Append { dtype, outer, new, inner, pitches, .. } => {
                vec![(dtype, vec![outer, pitches[0], inner]), (dtype, vec![outer, new, inner])]
            }
        }
    }

    /// The type and shape of the output.
    pub fn output(&self) -> (DType, Vec<N>) {
        match *self {
            Self::Scan { .. } | Self::Scatter { .. } => self.inputs().swap_remove(0),
            Self::TopK { rows, count, .. } => (DType::I64, vec![rows, count]),
            Self::OutOfRange { .. } => (DType::Bool, Vec::new()),
            Self::Append { dtype, outer, inner, pitches, .. } => (dtype, vec![outer, pitches[1], inner]),
        }
    }
}

impl Routine {
    /// Whether its sizes are such that it stays inside its buffers.
    pub(crate) fn is_sound(&self) -> bool {
        let is_filled = |(_, shape): &(DType, Vec<i64>)| checked_elements(shape).is_some_and(|elements| elements > 0);
        let takes_too_many = match *self {
            Self::TopK { length, count, .. } => count > length,
            Self::Append { past, new, pitches, .. } => pitches != [past, past.saturating_add(new)],
            _ => false,
        };
        self.inputs().iter().all(is_filled) && is_filled(&self.output()) && !takes_too_many
    }

    /// The output for `inputs`, which must have the types and sizes of [`inputs`](Self::inputs).
    pub fn run(&self, inputs: &[&Tensor]) -> Tensor {
        let x = inputs[0];
        let values = match *self {
            Self::Scan { op, length, inner, exclusive, reverse, .. } => {
                scan(x, op, (length as usize, inner as usize), exclusive, reverse)
            }
            Self::TopK { length, count, largest, .. } => top_k(x, length as usize, count as usize, largest),
            Self::Scatter { op, width, .. } => scatter(x, inputs[1], inputs[2], op, width as usize),
            Self::OutOfRange { ref ranges, .. } => vec![Scalar::Bool(first_outside(x, ranges).is_some())],
            Self::Append { outer, .. } => {
                let part = |n: usize, tensor: &Tensor| {
                    let length = tensor.elements() / outer as usize;
                    Vec::from_iter((n * length..(n + 1) * length).map(|position| tensor.at(position)))
                };
                (0..outer as usize).flat_map(|n| [part(n, x), part(n, inputs[1])]).flatten().collect()
            }
        };
        let (dtype, shape) = self.output();
        Tensor::collect(&shape, dtype, values.into_iter())
    }
}

/// The first of `indices` that lies outside its range, and that range. The ranges repeat.
pub(crate) fn first_outside(indices: &Tensor, ranges: &[(i64, i64)]) -> Option<(i64, (i64, i64))> {
    let mut pairs = indices.scalars().map(Scalar::to_i64).zip(ranges.iter().copied().cycle());
    pairs.find(|(index, (low, high))| index < low || index > high)
}

fn scan(x: &Tensor, op: ReduceOp, (length, inner): (usize, usize), exclusive: bool, reverse: bool) -> Vec<Scalar> {
    let wide = if x.dtype().is_float() { DType::F64 } else { DType::I64 };
    let mut values: Vec<Scalar> = x.scalars().map(|value| value.cast(wide)).collect();
    for plane in values.chunks_mut(length * inner) {
        let mut totals = vec![Scalar::identity(op, wide); inner];
        for step in 0..length {
            let position = if reverse { length - 1 - step } else { step };
            for (value, total) in plane[position * inner..].iter_mut().zip(&mut totals) {
                let before = std::mem::replace(total, total.binary(op.combiner(), *value));
                *value = if exclusive { before } else { *total };
            }
        }
    }
    values
}

fn ascending(a: Scalar, b: Scalar) -> Ordering {
    if !a.dtype().is_float() {
        return a.to_i64().cmp(&b.to_i64());
    }
    let a = a.to_f64();
    let b = b.to_f64();
    a.partial_cmp(&b).unwrap_or(a.is_nan().cmp(&b.is_nan()))
}

fn top_k(x: &Tensor, length: usize, count: usize, largest: bool) -> Vec<Scalar> {
    let of_row = |start: usize| {
        let mut positions: Vec<usize> = (0..length).collect();
        // The sort is stable, which settles ties.
        positions.sort_by(|a, b| {
            let order = ascending(x.at(start + a), x.at(start + b));
            if largest { order.reverse() } else { order }
        });
        positions.into_iter().take(count).map(|position| Scalar::I64(position as i64))
    };
    (0..x.elements()).step_by(length).flat_map(of_row).collect()
}

fn scatter(x: &Tensor, targets: &Tensor, updates: &Tensor, op: Option<ReduceOp>, width: usize) -> Vec<Scalar> {
    let mut values: Vec<Scalar> = x.scalars().collect();
    for (number, target) in targets.scalars().enumerate() {
        let row = usize::try_from(target.to_i64()).ok().and_then(|target| values.chunks_mut(width).nth(target));
        for (column, value) in row.into_iter().flatten().enumerate() {
            let update = updates.at(number * width + column);
            *value = op.map_or(update, |op| value.binary(op.combiner(), update));
        }
    }
    values
}
