//! Reductions over a value's axes, and what keeps means accurate.

use foresee_program::{ReduceOp, Scalar, Size};

use super::formula::{Formula, Index};
use super::graph::{Core, Graph, Role};
use super::value::Value;
use crate::error::Lowered;
use crate::shapes::permuted;

/// Whether adding this many equal floats and dividing by their number gives the same float again.
pub(crate) fn averages_exactly(count: Size) -> bool {
    matches!(count.fixed(), Some(0 | 1 | 2 | 4))
}

impl Graph {
    /// Reduces `term` of each position of `x` over distinct `axes`, which keep extent 1.
    fn sweep(
        &mut self,
        name: &'static str,
        core: Core,
        op: ReduceOp,
        x: &Value,
        axes: &[usize],
        term: impl FnOnce(&[Index]) -> Formula,
    ) -> Lowered<Value> {
        let order = x.order();
        let reduced: Vec<usize> = order.iter().copied().filter(|k| axes.contains(k) && x.shape[*k] != 1).collect();
        let shape: Vec<Size> = (0..x.rank()).map(|k| if axes.contains(&k) { 1.into() } else { x.shape[k] }).collect();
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
    pub fn reduce(&mut self, core: Core, op: ReduceOp, x: &Value, axes: &[usize]) -> Lowered<Value> {
        let name = match op {
            ReduceOp::Sum => "sum",
            ReduceOp::Product => "product",
            ReduceOp::Max => "max",
            ReduceOp::Min => "min",
        };
        self.sweep(name, core, op, x, axes, |indices| x.at(indices))
    }

    /// The mean over distinct `axes`, which keep extent 1.
    pub fn mean(&mut self, core: Core, x: &Value, axes: &[usize]) -> Lowered<Value> {
        let count: Size = axes.iter().map(|&axis| x.shape[axis]).product();
        let sum = self.reduce(core, ReduceOp::Sum, x, axes)?;
        if !x.dtype.is_float() {
            return self.map("mean", [&sum], |[sum]| sum.truncated_quotient(&count.into()));
        }
        if averages_exactly(count) || x.elements() == 0 {
            return self.map("mean", [&sum], |[sum]| sum / Formula::count(x.dtype, count));
        }
        // A sum of equal values rounds. Their mean would miss them by a little, which a floor or a norm blows up.
        let first = x.first_along(axes.iter().copied())?;
        let unlike = |indices: &[Index]| x.at(indices).equals(first.at(indices)).select(0.0, 1.0);
        let unlike = self.sweep("unlike", core, ReduceOp::Sum, x, axes, unlike)?;
        let mean = self.compute("mean", &sum.shape, &sum.order(), |axes| {
            unlike.at(axes).equals(0.0).select(first.at(axes), sum.at(axes) / Formula::count(x.dtype, count))
        })?;
        self.seamless(unlike);
        Ok(self.seamless(mean))
    }
}
