//! What a matrix product with weights and a convolution in one group have in common.

use foresee_program::{ReduceOp, Size};

use super::slide::Slide;
use super::window::{output_shape, tap_indices};
use crate::error::Lowered;
use crate::ir::{Core, Formula, Graph, Role, Value};

/// For each position and each output, a sum over taps and channels. A matrix product has no taps.
pub(super) struct Contraction<'a> {
    pub name: &'static str,
    pub core: Core,
    /// `[batch, channels, spatial..]`.
    pub x: &'a Value,
    /// `[taps.., channels, outputs]`.
    pub weight: &'a Value,
    pub slides: &'a [Slide],
}

impl Contraction<'_> {
    pub fn channels(&self) -> Size {
        self.x.shape[1]
    }

    pub fn outputs(&self) -> Size {
        self.weight.shape[self.weight.rank() - 1]
    }

    /// Adds the sums of `term` over `padded` data, which has its channels last, and `weight`. Those two may hold
    /// several channels in each element.
    pub fn sums(
        &self,
        graph: &mut Graph,
        role: Role,
        [padded, weight]: [&Value; 2],
        term: impl FnOnce(Formula, Formula) -> Formula,
    ) -> Lowered<Value> {
        let rank = self.slides.len();
        let (extents, outputs) = weight.shape.split_at(rank + 1);
        let shape = output_shape(padded.shape[0], self.slides, outputs);
        graph.stage(self.name, role, &shape, Some((ReduceOp::Sum, extents)), |axes, taps| {
            let element = padded.at(&tap_indices(self.slides, axes, taps, taps[rank].clone()));
            term(element, weight.at(&[taps, &axes[rank + 1..]].concat()))
        })
    }
}
