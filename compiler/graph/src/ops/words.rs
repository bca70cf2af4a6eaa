//! Products of quantized data and weights, as exact integer sums of four channels at a time.
//!
//! The instructions multiply an unsigned byte `x` by a signed one, which is the weight's byte `w` less 128. With the
//! zeros `a` and `b`, the sum of `(x - a) (w - b)` is that of `x (w - 128)`, plus `a` times that of `b - w`, plus
//! `128 - b` times that of `x`. The second sum is a constant, and the third is needed only by asymmetric weights.

use foresee_program::{BinaryOp, DType, Scalar};

use super::contraction::Contraction;
use super::window::{self, channels_first, channels_last};
use crate::constant::{Constant, Recipe};
use crate::error::Lowered;
use crate::ir::{Encoding, Formula, Graph, Index, Role, Value};
use crate::narrowing::{Narrowing, SIGN_BIT};
use crate::shapes::{all_fixed, fixed, replaced};

/// With more terms a sum could leave the range of a word.
pub(super) const MAX_TERMS: i64 = i32::MAX as i64 / (255 * 255);
/// The sums of the data are a product with so many columns of ones, which vectorizes as any other does.
const COLUMNS_OF_ONES: i64 = 16;

/// Whether `encoding` has one zero and one scale along its first `axes`.
fn is_uniform(encoding: &Encoding, axes: usize) -> bool {
    encoding.scale.iter().chain([&encoding.zero]).all(|part| (0..axes).all(|axis| !part.index.uses(axis)))
}

/// The element of a zero or a scale for an output.
fn for_output(part: &Value, output: &Index) -> Formula {
    part.at(&replaced(&vec![Index::from(0); part.rank()], part.rank() - 1, output.clone()))
}

/// The one element of a uniform zero or scale.
fn only(part: &Value) -> Formula {
    for_output(part, &Index::from(0))
}

impl Contraction<'_> {
    /// The bytes of the data and of the weights, if words can stand for both.
    pub fn encodings(&self, graph: &Graph) -> Option<[Encoding; 2]> {
        let x = graph.encoding(self.x)?;
        let weight = graph.encoding(self.weight)?;
        let fits = !graph.is_constant(&x.bytes)
            && graph.is_constant(&weight.bytes)
            && graph.is_constant(&weight.zero)
            && x.scale.is_some() == weight.scale.is_some()
            && is_uniform(&x, self.x.rank())
            && is_uniform(&weight, self.weight.rank() - 1)
            && self.weight.elements() / self.outputs() <= MAX_TERMS;
        fits.then_some([x, weight])
    }

    /// The result, with channels last, for the operands' [`encodings`](Self::encodings).
    pub fn in_words(&self, graph: &mut Graph, [x, weight]: &[Encoding; 2]) -> Lowered<Value> {
        let sums = self.centred_sums(graph, x, weight)?;
        let (Some(of_x), Some(of_weight)) = (&x.scale, &weight.scale) else {
            return graph.widened(&sums, self.x.dtype);
        };
        let scale = self.for_each_output(graph, |output| only(of_x) * for_output(of_weight, output))?;
        graph.map("scale", [&sums, &scale], |[sum, scale]| sum.cast(DType::F32) * scale)
    }

    /// A vector even if its elements are equal, so that layers share a task however they were quantized.
    fn for_each_output(&self, graph: &mut Graph, element: impl FnOnce(&Index) -> Formula) -> Lowered<Value> {
        let vector = graph.generate("parameter", &[self.outputs()], |axes| element(&axes[0]))?;
        Ok(graph.inline(vector))
    }

    fn centred_sums(&self, graph: &mut Graph, x: &Encoding, weight: &Encoding) -> Lowered<Value> {
        let outputs = self.outputs();
        let terms = Formula::word(fixed(self.weight.elements() / outputs)? as i32);
        let weight_zero = |output: &Index| for_output(&weight.zero, output).cast(DType::I32);
        let words = channels_first(&graph.in_words(&channels_last(&x.bytes)?)?)?;
        let bytes = graph.whole(&weight.bytes)?;

        let totals = graph.narrowed(&bytes, Narrowing::ColumnSums { columns: fixed(outputs)? as usize }, &[outputs])?;
        let deficits = self.for_each_output(graph, |it| weight_zero(it) * terms - for_output(&totals, it))?;
        let offsets = self.for_each_output(graph, |it| only(&x.zero).cast(DType::I32) * for_output(&deficits, it))?;
        let skews = self.for_each_output(graph, |it| Formula::word(SIGN_BIT.into()) - weight_zero(it))?;
        // Without its weights a network can still be tuned, in the form that suits any zeros.
        let is_symmetric = graph.read(&skews).is_ok_and(|skews| skews.scalars().all(|skew| skew.to_i64() == 0));
        let of_data = if is_symmetric { None } else { Some(self.data_sums(graph, &words, &x.zero)?) };

        let sums = self.dot_products(graph, &words, &x.zero, &bytes)?;
        let sums = graph.map("offset", [&sums, &offsets], |[sum, offset]| sum + offset)?;
        let Some(of_data) = of_data else { return Ok(sums) };
        graph.map("skew", [&sums, &of_data, &skews], |[sum, of_data, skew]| sum + of_data * skew)
    }

    /// The sum of the data's bytes under each window, with a last axis of extent 1.
    fn data_sums(&self, graph: &mut Graph, words: &Value, zero: &Value) -> Lowered<Value> {
        let last = self.weight.rank() - 1;
        let shape = replaced(&self.weight.shape, last, COLUMNS_OF_ONES);
        let ones = graph.constant(Constant::new(&all_fixed(&shape)?, Recipe::Fill(Scalar::U8(SIGN_BIT + 1))))?;
        self.dot_products(graph, words, zero, &ones)?.first_along([last])
    }

    /// The sums of `x (w - 128)` for constant `bytes` of weights. Padding is filled with the data's `zero`.
    fn dot_products(&self, graph: &mut Graph, words: &Value, zero: &Value, bytes: &Value) -> Lowered<Value> {
        let depth = bytes.rank() - 2;
        let layout = Narrowing::Words {
            rows: fixed(self.channels())? as usize,
            columns: fixed(bytes.shape[depth + 1])? as usize,
        };
        let weight = graph.narrowed(bytes, layout, &replaced(&bytes.shape, depth, words.shape[1]))?;
        let fill = graph.generate("fill", &[], |_| only(zero).cast(DType::I32) * Formula::word(0x0101_0101))?;
        let padded = window::padded_for(graph, words, self.slides, fill.into_parameter().at(&[]))?;
        let dot = |x: Formula, weight| x.binary(BinaryOp::ByteDot, weight);
        self.sums(graph, Role::Anchor(self.core), [&padded, &weight], dot)
    }
}
