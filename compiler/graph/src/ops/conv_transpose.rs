//! Transposed convolution, without the zeros that its textbook form inserts between inputs.
//!
//! Input `i` reaches output `o` through tap `k` when `i * stride + k == o + before`. Writing `o` as
//! `q * stride + phase`, each phase uses every `stride`-th tap, and is an ordinary convolution over `q`. Where the
//! phases would be uneven or mostly padding, `overlap_add` has another form.

use foresee_program::{ReduceOp, Size};

use super::slide::{Convolution, Slide};
use super::{overlap_add, window};
use crate::error::Lowered;
use crate::ir::{Core, Formula, Graph, Index, Role, Value};
use crate::shapes::fixed;

/// The phased form may do this many times the products that are needed.
const MAX_WASTE: f64 = 4.0;

/// One spatial axis in phases.
struct Phased {
    slide: Slide,
    before: i64,
    steps: Size,
    phases: i64,
    taps: i64,
}

impl Phased {
    fn new(slide: Slide) -> Lowered<Phased> {
        Ok(Phased {
            slide,
            before: fixed(slide.before)?,
            steps: slide.output.div_ceil(slide.stride),
            phases: slide.stride.min(slide.output.most()),
            taps: (slide.span() + slide.stride - 1) / slide.stride,
        })
    }

    /// Whether some phase has no weight for one of its taps.
    fn has_gaps(&self) -> bool {
        self.slide.kernel != self.taps * self.slide.stride || self.slide.span() != self.slide.kernel
    }

    /// How far a phase is ahead in the input, and its first tap.
    fn start(&self, phase: &Index) -> (Index, Index) {
        (phase.clone() + self.before).div_mod(self.slide.stride)
    }

    /// The padding before the input, and the padded extent.
    fn frame(&self) -> (Size, Size) {
        let ahead = |phase: i64| (phase + self.before) / self.slide.stride;
        ((self.taps - 1 - ahead(0)).into(), self.steps + self.taps - 1 + ahead(self.phases - 1) - ahead(0))
    }

    /// The position in the padded input. Taps count backwards through the kernel, so that this counts forwards.
    fn position(&self, step: &Index, phase: &Index, tap: &Index) -> Index {
        step.clone() + self.start(phase).0 + tap.clone() - self.before / self.slide.stride
    }

    /// How many times the needed products it does, the rest being with padding.
    fn waste(&self) -> f64 {
        self.steps.most() as f64 / self.slide.input.most() as f64
    }

    /// The position in the kernel for a phase and a tap.
    fn kernel_position(&self, phase: &Index, tap: &Index) -> Index {
        self.start(phase).1 + (Index::from(self.taps - 1) - tap.clone()) * self.slide.stride
    }
}

/// The sums as `[n, spatial.., groups, outputs]`.
pub(super) fn sums(graph: &mut Graph, conv: &Convolution) -> Lowered<Value> {
    let groups = conv.weight.shape[0];
    let outputs = conv.weight.shape[1];
    let inputs = conv.weight.shape[2];
    let axes: Vec<Phased> = conv.slides.iter().copied().map(Phased::new).collect::<Lowered<_>>()?;
    // A zero weight in a gap would still pass on a NaN from outside the window.
    if axes.iter().any(Phased::has_gaps) || axes.iter().map(Phased::waste).product::<f64>() > MAX_WASTE {
        return overlap_add::sums(graph, conv);
    }
    let rank = axes.len();
    let batch = conv.x.shape[0];
    let each = |field: fn(&Phased) -> Size| axes.iter().map(field).collect::<Vec<_>>();
    let zero = Formula::number(conv.x.dtype, 0.0);
    let x = window::padded(graph, &conv.x, &axes.iter().map(Phased::frame).collect::<Vec<_>>(), zero)?;

    let weight_shape =
        [each(|axis| axis.phases.into()), each(|axis| axis.taps.into()), vec![groups, inputs, outputs]].concat();
    let weight = graph.stage("weights", Role::Operand, &weight_shape, None, |at, _| {
        let kernel: Vec<Index> = (0..rank).map(|k| axes[k].kernel_position(&at[k], &at[rank + k])).collect();
        let channels = [0, 2, 1].map(|k| at[2 * rank + k].clone());
        conv.weight.at(&[&channels, &kernel[..]].concat())
    })?;

    let channels = if groups == 1 { vec![outputs] } else { vec![groups, outputs] };
    let shape =
        [vec![batch], axes.iter().flat_map(|axis| [axis.steps, axis.phases.into()]).collect(), channels].concat();
    let extents = [each(|axis| axis.taps.into()), vec![inputs]].concat();
    let sums = graph.stage(
        "conv",
        Role::Anchor(Core::ConvTranspose),
        &shape,
        Some((ReduceOp::Sum, &extents)),
        |at, taps| {
            let group = if groups == 1 { Index::from(0) } else { at[2 * rank + 1].clone() };
            let phases: Vec<Index> = (0..rank).map(|k| at[2 * k + 2].clone()).collect();
            let spatial: Vec<Index> =
                (0..rank).map(|k| axes[k].position(&at[2 * k + 1], &phases[k], &taps[k])).collect();
            let channel = group.clone() * inputs + taps[rank].clone();
            let element = x.at(&[&at[..1], &spatial, &[channel]].concat());
            element
                * weight.at(&[&phases, &taps[..rank], &[group, taps[rank].clone(), at[at.len() - 1].clone()]].concat())
        },
    )?;

    // The last step's phases may run past the output's end.
    let whole = sums.reshape(&[vec![batch], each(|axis| axis.steps * axis.phases), vec![groups * outputs]].concat())?;
    axes.iter().enumerate().try_fold(whole, |y, (k, axis)| y.slice(k + 1, 0, axis.slide.output, 1))
}
