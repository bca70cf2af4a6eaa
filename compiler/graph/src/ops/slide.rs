//! The geometry of a sliding window, and a convolution as its operands and such windows.

use std::ops::Range;

use foresee_program::Size;

use crate::ir::{Index, Value};

/// How a window moves along one spatial axis.
#[derive(Clone, Copy, Debug)]
pub(super) struct Slide {
    pub input: Size,
    pub kernel: i64,
    pub stride: i64,
    pub dilation: i64,
    /// The padding before the input. It is negative if the first window starts inside the input.
    pub before: Size,
    pub after: Size,
    pub output: Size,
}

impl Slide {
    /// The distance from the window's first tap to just past its last.
    pub fn span(&self) -> i64 {
        (self.kernel - 1) * self.dilation + 1
    }

    /// How much of the padded input the windows cover.
    pub fn covered(&self) -> Size {
        (self.output - 1) * self.stride + self.span()
    }

    /// The taps of this output's window that fall in `low..high`, which is counted from the input's start.
    pub fn taps_within(&self, output: Size, low: Size, high: Size) -> Range<Size> {
        let start = output * self.stride - self.before;
        let first_from = |position: Size| (position - start).div_ceil(self.dilation).clamp(0, self.kernel);
        first_from(low)..first_from(high)
    }

    /// Drops the outer taps that meet nothing but padding in every window, and returns the first that is left. A
    /// window far larger than its input then costs no more than the input does.
    pub fn drop_dead_taps(&mut self) -> i64 {
        let first = self.taps_within(self.output - 1, 0.into(), self.input).start.least().min(self.kernel - 1);
        let end = self.taps_within(0.into(), 0.into(), self.input).end.most().max(first + 1);
        self.kernel = end - first;
        self.before = self.before - first * self.dilation;
        first
    }

    /// The position in the padded input of a tap for an output.
    pub fn tap(&self, output: &Index, tap: &Index) -> Index {
        output.clone() * self.stride + tap.clone() * self.dilation
    }
}

/// A convolution, kept until the next node has had the chance to fold itself into the weights.
#[derive(Clone)]
pub(super) struct Convolution {
    pub x: Value,
    /// `[groups, outputs of a group, inputs of a group, kernel..]`.
    pub weight: Value,
    pub bias: Option<Value>,
    pub slides: Vec<Slide>,
    pub transposed: bool,
}
