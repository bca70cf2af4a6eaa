//! Steps of a network that are no tensor expressions.
//!
//! A tensor expression computes each element alone, so it would take quadratic time over a running sum, a sort or a
//! scatter. These are fixed loops instead, with nothing to tune. This file says what they mean; `foresee-codegen`
//! has them in C.

use std::cmp::Ordering;

use foresee_program::{DType, ReduceOp, Scalar, Tensor, checked_elements};
use serde::{Deserialize, Serialize};

/// A fixed loop over flat buffers.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs, reason = "each variant says what its fields are")]
pub enum Routine {
    /// The running sums or products along the middle axis of `[outer, length, inner]`. Floats run in float64.
    Scan { op: ReduceOp, dtype: DType, outer: i64, length: i64, inner: i64, exclusive: bool, reverse: bool },
    /// For each row of `[rows, length]`, the positions of its first `count` elements in sorted order. NaN is above
    /// infinity, and of equal elements the earlier comes first.
    TopK { dtype: DType, rows: i64, length: i64, count: i64, largest: bool },
    /// Takes data `[places, width]`, targets `[groups, count]` and updates `[groups, count, width]`. Each update in
    /// turn replaces the row that is its target, or is combined with it by `op`. No two groups share a target, and
    /// one that is out of range is skipped.
    Scatter { op: Option<ReduceOp>, dtype: DType, places: i64, groups: i64, count: i64, width: i64 },
    /// Whether any integer of `[count, ranges]` lies outside its range, both ends of which are allowed.
    OutOfRange { count: i64, ranges: Vec<(i64, i64)> },
}

impl Routine {
    /// The type and shape of each input.
    pub fn inputs(&self) -> Vec<(DType, Vec<i64>)> {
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
            Self::OutOfRange { count, ref ranges } => vec![(DType::I64, vec![count, ranges.len() as i64])],
        }
    }

    /// The type and shape of the output.
    pub fn output(&self) -> (DType, Vec<i64>) {
        match *self {
            Self::Scan { .. } | Self::Scatter { .. } => self.inputs().swap_remove(0),
            Self::TopK { rows, count, .. } => (DType::I64, vec![rows, count]),
            Self::OutOfRange { .. } => (DType::Bool, Vec::new()),
        }
    }

    /// Whether its sizes are such that it stays inside its buffers.
    pub(crate) fn is_sound(&self) -> bool {
        let is_filled = |(_, shape): &(DType, Vec<i64>)| checked_elements(shape).is_some_and(|elements| elements > 0);
        let takes_too_many = matches!(self, Self::TopK { length, count, .. } if count > length);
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
