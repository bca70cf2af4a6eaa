//! The sliding windows of convolutions and pools.

use super::random::Random;
use super::shape::Shape;
use crate::builtin::builder::ints;
use crate::onnx::proto::Attribute;

#[derive(Clone)]
pub(super) struct Window {
    pub kernel: Vec<i64>,
    pub strides: Vec<i64>,
    pub dilation: i64,
    /// Whether each side is padded by half of the kernel.
    pub is_padded: bool,
}

impl Window {
    /// A padded window that is the same along each of `rank` axes.
    pub fn even(rank: usize, kernel: i64, stride: i64) -> Window {
        Window { kernel: vec![kernel; rank], strides: vec![stride; rank], dilation: 1, is_padded: true }
    }

    /// A convolution's window, with the usual variations on this kernel.
    pub fn draw(random: &mut Random, rank: usize, kernel: i64) -> Window {
        // A stage of a network has one strided layer among about five, and few of those are pointwise.
        let is_strided = random.percent(if kernel == 1 { 8 } else { 20 });
        let mut window = Window::even(rank, kernel, if is_strided { 2 } else { 1 });
        if kernel == 1 {
            return window;
        }
        // Vocoders and segmenters widen their view without a stride.
        if !is_strided && random.percent(if rank == 1 { 30 } else { 8 }) {
            window.dilation = random.pick(&[2, 2, 3, 4, 5, 6, 8, 12]);
        }
        // Video networks, and Inception, factor a kernel into one for the first axis and one for the others.
        if rank > 1 && random.percent(if rank == 3 { 40 } else { 6 }) {
            let flat = random.pick(&[(0, 1), (1, rank)]);
            window.kernel[flat.0..flat.1].fill(1);
            window.strides[flat.0..flat.1].fill(1);
        }
        // Few networks let their maps shrink.
        window.is_padded = random.percent(92);
        window
    }

    pub fn taps(&self) -> i64 {
        self.kernel.iter().product()
    }

    fn span(&self, axis: usize) -> i64 {
        (self.kernel[axis] - 1) * self.dilation + 1
    }

    fn pad(&self, axis: usize) -> i64 {
        if self.is_padded { (self.span(axis) - 1) / 2 } else { 0 }
    }

    /// Whether it lies within `input`, so that no tap meets only padding.
    pub fn fits(&self, input: &Shape) -> bool {
        input.spatial().iter().enumerate().all(|(axis, &extent)| self.span(axis) <= extent)
    }

    pub fn padded(&self, input: &Shape) -> Shape {
        let spatial = input.spatial().iter().enumerate().map(|(axis, extent)| extent + 2 * self.pad(axis));
        Shape::map(input.batch(), input.channels(), &spatial.collect::<Vec<_>>())
    }

    pub fn output(&self, input: &Shape, channels: i64) -> Shape {
        let padded = self.padded(input);
        let steps = |(axis, extent): (usize, &i64)| (extent - self.span(axis)) / self.strides[axis] + 1;
        Shape::map(input.batch(), channels, &padded.spatial().iter().enumerate().map(steps).collect::<Vec<_>>())
    }

    pub fn attributes(&self) -> Vec<Attribute> {
        let rank = self.kernel.len();
        let pads: Vec<i64> = (0..rank).chain(0..rank).map(|axis| self.pad(axis)).collect();
        vec![
            ints("kernel_shape", &self.kernel),
            ints("strides", &self.strides),
            ints("dilations", &vec![self.dilation; rank]),
            ints("pads", &pads),
        ]
    }
}
