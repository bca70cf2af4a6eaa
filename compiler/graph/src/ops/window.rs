//! The geometry of a sliding window, and the channels-last padding that convolutions and pools share.

use std::ops::Range;

use super::Op;
use super::movement::at_or;
use crate::error::{Lowered, require};
use crate::ir::{Formula, Graph, Index, Role, Value};

/// Far beyond any real stride, dilation or padding, and small enough that their products cannot overflow.
const MAX_SETTING: i64 = 1 << 24;

/// How a window moves along one spatial axis.
#[derive(Clone, Copy, Debug)]
pub(super) struct Slide {
    pub input: i64,
    pub kernel: i64,
    pub stride: i64,
    pub dilation: i64,
    /// The padding before the input. It is negative if the first window starts inside the input.
    pub before: i64,
    pub after: i64,
    pub output: i64,
}

impl Slide {
    /// The distance from the window's first tap to just past its last.
    pub fn span(&self) -> i64 {
        (self.kernel - 1) * self.dilation + 1
    }

    /// How much of the padded input the windows cover.
    pub fn covered(&self) -> i64 {
        (self.output - 1) * self.stride + self.span()
    }

    /// The taps of this output's window that fall in `low..high`, which is counted from the input's start.
    pub fn taps_within(&self, output: i64, low: i64, high: i64) -> Range<i64> {
        let start = output * self.stride - self.before;
        let first_from =
            |position: i64| (position - start + self.dilation - 1).div_euclid(self.dilation).clamp(0, self.kernel);
        first_from(low)..first_from(high)
    }

    /// Drops the outer taps that meet nothing but padding in every window, and returns the first that is left. A
    /// window far larger than its input then costs no more than the input does.
    pub fn drop_dead_taps(&mut self) -> i64 {
        let first = self.taps_within(self.output - 1, 0, self.input).start.min(self.kernel - 1);
        let end = self.taps_within(0, 0, self.input).end.max(first + 1);
        self.kernel = end - first;
        self.before -= first * self.dilation;
        first
    }

    /// The position in the padded input of a tap for an output.
    pub fn tap(&self, output: &Index, tap: &Index) -> Index {
        output.clone() * self.stride + tap.clone() * self.dilation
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
pub(super) fn declared(op: &Op, x: &Value, kernel: &[i64]) -> Lowered<(Vec<Slide>, &'static str)> {
    let rank = x.rank() - 2;
    let fits = kernel.len() == rank && kernel.iter().all(|extent| (1..=MAX_SETTING).contains(extent));
    require!(fits && x.elements() > 0, "a kernel of {kernel:?} does not fit an input of {:?}", x.shape);
    require!(
        op.ints("kernel_shape")?.is_none_or(|stated| stated == kernel),
        "kernel_shape is not the weights' {kernel:?}"
    );
    let strides = setting(op, "strides", rank, 1)?;
    let dilations = setting(op, "dilations", rank, 1)?;
    let pads = setting(op, "pads", 2 * rank, 0)?;
    let mode = op.choice("auto_pad", &["NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"])?;
    require!(mode == "NOTSET" || pads.iter().all(|&pad| pad == 0), "both auto_pad and pads are given");
    let slide = |k: usize| {
        let input = x.shape[k + 2];
        let kernel = kernel[k];
        let stride = strides[k];
        let dilation = dilations[k];
        Slide { input, kernel, stride, dilation, before: pads[k], after: pads[rank + k], output: 0 }
    };
    Ok(((0..rank).map(slide).collect(), mode))
}

/// The windows of a convolution or a pool over `x`, which has at least three axes.
pub(super) fn slides(op: &Op, x: &Value, kernel: &[i64], round_up: bool) -> Lowered<Vec<Slide>> {
    let (mut slides, mode) = declared(op, x, kernel)?;
    for slide in &mut slides {
        if mode.starts_with("SAME") {
            slide.output = (slide.input + slide.stride - 1) / slide.stride;
            let total = (slide.covered() - slide.input).max(0);
            slide.before = if mode == "SAME_UPPER" { total / 2 } else { total - total / 2 };
            slide.after = total - slide.before;
            continue;
        }
        let room = slide.before + slide.input + slide.after - slide.span();
        let round_up = round_up && mode == "NOTSET";
        slide.output = (room + if round_up { slide.stride - 1 } else { 0 }).div_euclid(slide.stride) + 1;
        // Rounding up adds no window that starts beyond the input.
        if round_up && (slide.output - 1) * slide.stride >= slide.before + slide.input {
            slide.output -= 1;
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
pub(super) fn padded(graph: &mut Graph, x: &Value, frame: &[(i64, i64)], fill: Formula) -> Lowered<Value> {
    let x = channels_last(x)?;
    let is_bare = frame.iter().zip(&x.shape[1..]).all(|(&(before, extent), &input)| before == 0 && extent <= input);
    if is_bare && x.is_contiguous() {
        return Ok(x);
    }
    let last = x.rank() - 1;
    let shape: Vec<i64> =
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
pub(super) fn output_shape(batch: i64, slides: &[Slide], channels: &[i64]) -> Vec<i64> {
    [batch].into_iter().chain(slides.iter().map(|slide| slide.output)).chain(channels.iter().copied()).collect()
}
