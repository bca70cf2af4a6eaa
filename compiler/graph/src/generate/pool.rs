//! Pools over windows and over whole maps.

use super::extents::feature_map;
use super::layer::{Cost, Layer};
use super::random::Random;
use super::shape::Shape;
use super::window::Window;
use crate::builtin::builder::Builder;

pub(super) struct Pool {
    pub input: Shape,
    pub operator: &'static str,
    /// A global pool has none.
    pub window: Option<Window>,
}

pub(super) fn draw(random: &mut Random) -> Option<Box<dyn Layer>> {
    let input = feature_map(random);
    // Besides a classifier's, there is a global pool in every squeeze-and-excite block.
    if random.percent(30) {
        let operator = random.weighted(&[("GlobalAveragePool", 85), ("GlobalMaxPool", 15)]);
        return Some(Box::new(Pool { input, operator, window: None }));
    }
    let operator = random.weighted(&[("MaxPool", 65), ("AveragePool", 35)]);
    // Those of VGG, ResNet, AlexNet, Inception and YOLO, and a coarser one for pyramids.
    let (kernel, stride, is_padded) = random.weighted(&[
        ((2, 2, false), 32),
        ((3, 2, true), 26),
        ((3, 2, false), 12),
        ((3, 1, true), 16),
        ((5, 1, true), 8),
        ((4, 4, false), 6),
    ]);
    let window = Window { is_padded, ..Window::even(input.spatial().len(), kernel, stride) };
    if window.fits(&input) { Some(Box::new(Pool { input, operator, window: Some(window) })) } else { None }
}

impl Layer for Pool {
    fn cost(&self) -> Cost {
        let Some(window) = &self.window else { return Cost::of_traffic(vec![self.input.elements()]) };
        let output = window.output(&self.input, self.input.channels()).elements();
        // A tap needs a load of its own, and so takes about as long as two multiply-adds.
        Cost { flops: 4 * output * window.taps(), tensors: vec![window.padded(&self.input).elements(), output] }
    }

    fn write(&self, b: &mut Builder) {
        let x = self.input.input(b);
        let y = b.with(self.operator, &[&x], self.window.as_ref().map_or_else(Vec::new, Window::attributes));
        self.input.output(b, &y);
    }
}
