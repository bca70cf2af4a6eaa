//! Reductions over a value's axes, and what keeps sums and means accurate.

use foresee_program::{DType, ReduceOp, Scalar};

use super::{Compute, Formula, Graph, Index, MAX_RANK, Role, Value, permuted};
use crate::error::Lowered;

/// A running float32 sum of like terms rounds the same way at every step. Up to here it keeps four digits.
const MAX_RUNNING_TERMS: i64 = 5120;
/// The most terms in one block of a longer sum.
const BLOCK_TERMS: i64 = 2048;

/// Whether adding this many equal floats and dividing by their number gives the same float again.
pub(crate) fn averages_exactly(count: i64) -> bool {
    matches!(count, 0 | 1 | 2 | 4)
}

/// Whether a node of this type and shape is a sum that must be taken in blocks.
pub(super) fn is_long(compute: &Compute, dtype: DType, shape: &[i64]) -> bool {
    compute.reduction.as_ref().is_some_and(|sum| {
        (sum.op, dtype) == (ReduceOp::Sum, DType::F32)
            && sum.extents.iter().product::<i64>() > MAX_RUNNING_TERMS
            && shape.len() + Blocks::of(&sum.extents).counts.len() <= MAX_RANK
    })
}

/// The axes of a long sum, cut in one of them.
struct Blocks {
    /// The axes that count blocks. The last is the outer part of the axis that is cut.
    counts: Vec<i64>,
    /// The axes of one block. The first is the inner part.
    extents: Vec<i64>,
}

impl Blocks {
    fn of(extents: &[i64]) -> Blocks {
        let terms_from = |axis: usize| extents[axis..].iter().product::<i64>();
        let cut = (0..extents.len()).rfind(|&axis| terms_from(axis) > BLOCK_TERMS).unwrap_or(0);
        let longest = BLOCK_TERMS / terms_from(cut + 1);
        // A length that divides the axis spares the last block a guard.
        let length = (longest / 8 + 1..=longest).rfind(|length| extents[cut] % length == 0).unwrap_or(longest);
        let count = (extents[cut] + length - 1) / length;
        Blocks { counts: [&extents[..cut], &[count]].concat(), extents: [&[length], &extents[cut + 1..]].concat() }
    }
}

impl Graph {
    /// Adds a long sum as two nodes: the sum of each block, and the sum of those.
    pub(super) fn sum_in_blocks(&mut self, shape: &[i64], sum: &Compute) -> Lowered<Value> {
        let all_terms = sum.reduction.as_ref().map_or(&[][..], |reduction| &reduction.extents);
        let Blocks { counts, extents } = Blocks::of(all_terms);
        let cut = counts.len() - 1;

        // If the results run along memory, their last axis must stay last to be vectorized. Otherwise the terms do,
        // and a row's blocks are best kept together.
        let runs_along = |index: &Index| index.terms.last().is_some_and(|(atom, _)| atom.uses(shape.len().max(1) - 1));
        let blocks_at = if sum.body.loads().iter().any(|load| runs_along(load.1)) { 0 } else { shape.len() };
        let partial_shape = [&shape[..blocks_at], &counts, &shape[blocks_at..]].concat();

        let role = if matches!(sum.role, Role::Anchor(_)) { Role::Operand } else { sum.role };
        let partial = self.stage("blocks", role, &partial_shape, Some((ReduceOp::Sum, &extents)), |axes, terms| {
            let (before, rest) = axes.split_at(blocks_at);
            let (block, after) = rest.split_at(counts.len());
            let position = block[cut].clone() * extents[0] + terms[0].clone();
            let whole = [before, after, &block[..cut], &[position.guarded(all_terms[cut])], &terms[1..]].concat();
            Formula::inside(&position, all_terms[cut]).select(sum.body.substitute(&whole), 0.0)
        })?;
        self.stage(sum.name, sum.role, shape, Some((ReduceOp::Sum, &counts)), |axes, block| {
            partial.at(&[&axes[..blocks_at], block, &axes[blocks_at..]].concat())
        })
    }

    /// Reduces `term` of each position of `x` over distinct `axes`, which keep extent 1.
    fn sweep(
        &mut self,
        (name, core): (&'static str, &'static str),
        op: ReduceOp,
        (x, axes): (&Value, &[usize]),
        term: impl FnOnce(&[Index]) -> Formula,
    ) -> Lowered<Value> {
        let order = x.order();
        let reduced: Vec<usize> = order.iter().copied().filter(|k| axes.contains(k) && x.shape[*k] != 1).collect();
        let shape: Vec<i64> = (0..x.rank()).map(|k| if axes.contains(&k) { 1 } else { x.shape[k] }).collect();
        if x.elements() == 0 {
            return self.generate(name, &shape, |_| Formula::Literal(Scalar::identity(op, x.dtype)));
        }
        let extents = permuted(&x.shape, &reduced);
        self.laid_out(name, Role::Sweep(core), (&shape, &order), Some((op, &extents)), |kept, terms| {
            let mut indices = kept.to_vec();
            reduced.iter().zip(terms).for_each(|(&axis, term)| indices[axis] = term.clone());
            term(&indices)
        })
    }

    /// Reduces over distinct `axes`, which keep extent 1, in a task of the family `core`.
    pub fn reduce(&mut self, core: &'static str, op: ReduceOp, x: &Value, axes: &[usize]) -> Lowered<Value> {
        let name = match op {
            ReduceOp::Sum => "sum",
            ReduceOp::Product => "product",
            ReduceOp::Max => "max",
            ReduceOp::Min => "min",
        };
        self.sweep((name, core), op, (x, axes), |indices| x.at(indices))
    }

    /// The mean over distinct `axes`, which keep extent 1.
    pub fn mean(&mut self, core: &'static str, x: &Value, axes: &[usize]) -> Lowered<Value> {
        let count: i64 = axes.iter().map(|&axis| x.shape[axis]).product();
        let sum = self.reduce(core, ReduceOp::Sum, x, axes)?;
        if !x.dtype.is_float() {
            return self.map("mean", [&sum], |[sum]| sum.truncated_quotient(&count.into()));
        }
        if averages_exactly(count) || x.elements() == 0 {
            return self.map("mean", [&sum], |[sum]| sum / count as f64);
        }
        // A sum of equal values rounds. Their mean would miss them by a little, which a floor or a norm blows up.
        let first = x.first_along(axes.iter().copied())?;
        let unlike = |indices: &[Index]| x.at(indices).equals(first.at(indices)).select(0.0, 1.0);
        let unlike = self.sweep(("unlike", core), ReduceOp::Sum, (x, axes), unlike)?;
        let mean = self.compute("mean", &sum.shape, &sum.order(), |axes| {
            unlike.at(axes).equals(0.0).select(first.at(axes), sum.at(axes) / count as f64)
        })?;
        self.seamless(unlike);
        Ok(self.seamless(mean))
    }
}
