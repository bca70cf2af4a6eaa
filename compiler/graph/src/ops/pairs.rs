//! Products of floats, and their form that rounds to bfloat16 and multiplies two channels at a time.
//!
//! A channel of the first half is paired with its like in the second. Both are then read as whole vectors.

use foresee_program::{BinaryOp, DType, Scalar, Size};

use super::contraction::Contraction;
use super::movement::guard;
use super::slide::Slide;
use super::window::channels_last;
use crate::constant::{Constant, Recipe};
use crate::error::Lowered;
use crate::ir::{Alternative, Formula, Graph, Index, Rewrite, Role, Value};
use crate::shapes::{all_fixed, replaced};

/// With fewer channels or outputs, pairing the data costs more than it saves.
const MIN_CHANNELS: i64 = 16;

impl Contraction<'_> {
    /// The plain sums over `padded` data, with this form beside them. The weights must be in row-major order. 16-bit
    /// ones stay so, unless some form `is_transformed` from them.
    pub fn in_floats(&self, graph: &mut Graph, padded: &Value, is_transformed: bool) -> Lowered<Value> {
        let has_pairs = self.has_pairs(graph);
        let stays_wide = is_transformed || has_pairs || graph.is_constant(self.x);
        let weight = if stays_wide { self.weight.clone() } else { graph.kept_half(self.weight)? };
        let sums = self.sums(graph, Role::Anchor(self.core), [padded, &weight], |x, weight| x * weight)?;
        if has_pairs {
            self.offer_pairs(graph, &sums)?;
        }
        Ok(sums)
    }

    fn has_pairs(&self, graph: &Graph) -> bool {
        graph.allows_bfloat
            && self.x.dtype == DType::F32
            && self.channels() % 2 == 0
            && self.channels().min(self.outputs()) >= MIN_CHANNELS
            && graph.is_constant(self.weight)
            && !graph.is_constant(self.x)
    }

    fn offer_pairs(&self, graph: &mut Graph, sums: &Value) -> Lowered<()> {
        let shape = replaced(&self.weight.shape, self.slides.len(), self.channels() / 2);
        let stand_in = graph.constant(Constant::new(&all_fixed(&shape)?, Recipe::Fill(Scalar::I32(0))))?;
        let pairs = self.paired_data(graph)?;
        let result = self.sums(graph, Role::Operand, [&pairs, &stand_in], |x, it| x.binary(BinaryOp::PairDot, it))?;
        let rewrite = Rewrite::Pairs { stand_in: stand_in.node };
        let weight = self.weight.node;
        graph.alternatives.push(Alternative { name: "bf16", anchor: sums.node, result: result.node, weight, rewrite });
        Ok(())
    }

    /// The padded data in words, with channels last.
    fn paired_data(&self, graph: &mut Graph) -> Lowered<Value> {
        let x = channels_last(self.x)?;
        let half = self.channels() / 2;
        let last = x.rank() - 1;
        let frame = self.slides.iter().map(Slide::covered);
        let shape: Vec<Size> = [x.shape[0]].into_iter().chain(frame).chain([half]).collect();
        graph.stage("pairs", Role::Operand, &shape, None, |axes, _| {
            let mut indices: Vec<Index> = axes.to_vec();
            self.slides.iter().enumerate().for_each(|(k, slide)| indices[k + 1] = axes[k + 1].clone() - slide.before);
            let (inside, low) = guard(&x, &indices);
            let high = replaced(&low, last, low[last].clone() + half);
            inside.select(x.at(&low).binary(BinaryOp::Pair, x.at(&high)), Formula::word(0))
        })
    }
}
