//! The attributes of a sliding window, and the channels-last padding that convolutions and pools share.

use foresee_program::Size;

use super::Op;
use super::movement::at_or;
use super::slide::Slide;
use crate::error::{Lowered, require};
use crate::ir::{Formula, Graph, Index, Role, Value};

/// Far beyond any real stride, dilation or padding, and small enough that their products cannot overflow.
const MAX_SETTING: i64 = 1 << 24;

/// How the padding is chosen.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum AutoPad {
    /// By the attribute `pads`.
    NotSet,
    /// There is none.
    Valid,
    /// As much as keeps the size, with an odd element at the end.
    SameUpper,
    /// As much as keeps the size, with an odd element at the start.
    SameLower,
}

const AUTO_PADS: &[(&str, AutoPad)] = &[
    ("NOTSET", AutoPad::NotSet),
    ("VALID", AutoPad::Valid),
    ("SAME_UPPER", AutoPad::SameUpper),
    ("SAME_LOWER", AutoPad::SameLower),
];

impl AutoPad {
    pub fn keeps_size(self) -> bool {
        matches!(self, Self::SameUpper | Self::SameLower)
    }

    /// How much of `total` goes before the input.
    pub fn before(self, total: Size) -> Size {
        if self == Self::SameUpper { total / 2 } else { total - total / 2 }
    }
}

/// A list attribute with `count` entries, each of which is `least` by default.
pub(super) fn setting(op: &Op, name: &str, count: usize, least: i64) -> Lowered<Vec<i64>> {
    let values = op.ints(name)?.filter(|values| !values.is_empty()).unwrap_or_else(|| vec![least; count]);
    let fits = values.len() == count && values.iter().all(|value| (least..=MAX_SETTING).contains(value));
    require!(fits, "{name} is {values:?}, but must be {count} numbers from {least} to {MAX_SETTING}");
    Ok(values)
}

/// The window's attributes and the padding mode; the outputs are still to be worked out.
pub(super) fn declared(op: &Op, x: &Value, kernel: &[i64]) -> Lowered<(Vec<Slide>, AutoPad)> {
    let rank = x.rank() - 2;
    let fits = kernel.len() == rank && kernel.iter().all(|extent| (1..=MAX_SETTING).contains(extent));
    require!(fits && x.elements() > 0, "a kernel of {kernel:?} does not fit an input of {:?}", x.shape);
    require!(
        op.ints("kernel_shape")?.is_none_or(|stated| stated == kernel),
        "kernel_shape is not the weights' {kernel:?}"
    );
    let strides = setting(op, "strides", rank, 1)?;
    let dilations = setting(op, "dilations", rank, 1)?;
    let stated_pads = setting(op, "pads", 2 * rank, 0)?;
    let mode = op.choice("auto_pad", AUTO_PADS)?;
    // Where a node has both, ONNX Runtime follows the mode.
    let pads = if mode == AutoPad::NotSet { stated_pads } else { vec![0; 2 * rank] };
    let slide = |k: usize| {
        let input = x.shape[k + 2];
        let kernel = kernel[k];
        let stride = strides[k];
        let dilation = dilations[k];
        Slide {
            input,
            kernel,
            stride,
            dilation,
            before: pads[k].into(),
            after: pads[rank + k].into(),
            output: 0.into(),
        }
    };
    Ok(((0..rank).map(slide).collect(), mode))
}

/// The windows of a convolution or a pool over `x`, which has at least three axes.
pub(super) fn slides(op: &Op, x: &Value, kernel: &[i64], round_up: bool) -> Lowered<Vec<Slide>> {
    let (mut slides, mode) = declared(op, x, kernel)?;
    for slide in &mut slides {
        if mode.keeps_size() {
            slide.output = slide.input.div_ceil(slide.stride);
            let total = (slide.covered() - slide.input).max(0);
            slide.before = mode.before(total);
            slide.after = total - slide.before;
            continue;
        }
        let room = slide.before + slide.input + slide.after - slide.span();
        let round_up = round_up && mode == AutoPad::NotSet;
        slide.output = (room + if round_up { slide.stride - 1 } else { 0 }) / slide.stride + 1;
        // Rounding up adds no window that starts beyond the input.
        if round_up {
            slide.output = slide.output.min((slide.before + slide.input).div_ceil(slide.stride)).max(slide.output - 1);
        }
        require!(slide.output > 0, "a kernel of {kernel:?} does not fit an input of {:?}", x.shape);
    }
    Ok(slides)
}

/// `[n, c, spatial..]` seen as `[n, spatial.., c]`.
pub(super) fn channels_last(x: &Value) -> Lowered<Value> {
    x.permute(&[0].into_iter().chain(2..x.rank()).chain([1]).collect::<Vec<_>>())
}

/// `[n, spatial.., c]` seen as `[n, c, spatial..]`.
pub(super) fn channels_first(x: &Value) -> Lowered<Value> {
    x.permute(&[0, x.rank() - 1].into_iter().chain(1..x.rank() - 1).collect::<Vec<_>>())
}

/// `x` with channels last and, for each spatial axis, `(before, extent)`: where it starts, and how far it reaches.
/// This is a stage only if it has to be, and then also makes any change of layout.
pub(super) fn padded(graph: &mut Graph, x: &Value, frame: &[(Size, Size)], fill: Formula) -> Lowered<Value> {
    let x = channels_last(x)?;
    let is_bare = frame.iter().zip(&x.shape[1..]).all(|(&(before, extent), &input)| before == 0 && extent <= input);
    if is_bare && x.is_contiguous() && !graph.is_inlined(&x) {
        return Ok(x);
    }
    let last = x.rank() - 1;
    let shape: Vec<Size> =
        [x.shape[0]].into_iter().chain(frame.iter().map(|side| side.1)).chain([x.shape[last]]).collect();
    graph.stage("pad", Role::Operand, &shape, None, |axes, _| {
        let mut indices = axes.to_vec();
        frame.iter().enumerate().for_each(|(k, side)| indices[k + 1] = axes[k + 1].clone() - side.0);
        at_or(&x, &indices, fill)
    })
}

/// The input as far as these windows cover it.
pub(super) fn padded_for(graph: &mut Graph, x: &Value, slides: &[Slide], fill: Formula) -> Lowered<Value> {
    padded(graph, x, &slides.iter().map(|slide| (slide.before, slide.covered())).collect::<Vec<_>>(), fill)
}

/// The indices in the padded input for an output at `axes`, which start `[n, spatial..]`.
pub(super) fn tap_indices(slides: &[Slide], axes: &[Index], taps: &[Index], channel: Index) -> Vec<Index> {
    let spatial = slides.iter().enumerate().map(|(k, slide)| slide.tap(&axes[k + 1], &taps[k]));
    [axes[0].clone()].into_iter().chain(spatial).chain([channel]).collect()
}

/// `[batch, outputs.., channels..]`.
pub(super) fn output_shape(batch: Size, slides: &[Slide], channels: &[Size]) -> Vec<Size> {
    [batch].into_iter().chain(slides.iter().map(|slide| slide.output)).chain(channels.iter().copied()).collect()
}
