//! What every drawn layer can do: estimate its cost, and write its operators.

use crate::builtin::builder::Builder;

/// Work is counted in float operations, at 200 GFLOP/s.
pub(super) const MICROSECOND: i64 = 200_000;
pub(super) const MILLISECOND: i64 = 1000 * MICROSECOND;

/// The work that takes as long as moving one float at 20 GB/s.
const WORK_PER_ELEMENT: i64 = 40;
/// The floats in 256 MB.
const MAX_ELEMENTS: i64 = 64_000_000;

pub(super) trait Layer {
    /// Comes from the shapes alone, so that a change to the lowering does not change which layer a number draws.
    fn cost(&self) -> Cost;

    /// Writes the inputs, the operators and the output.
    fn write(&self, b: &mut Builder);
}

pub(super) struct Cost {
    pub flops: i64,
    /// The elements of each large tensor that is read or written.
    pub tensors: Vec<i64>,
}

impl Cost {
    /// The cost of a layer whose arithmetic is light beside its traffic.
    pub fn of_traffic(tensors: Vec<i64>) -> Cost {
        Cost { flops: 0, tensors }
    }

    /// The greater of the arithmetic and the traffic, or nothing if a tensor is too large.
    pub fn work(&self) -> Option<i64> {
        let fits = self.tensors.iter().all(|&elements| elements <= MAX_ELEMENTS);
        fits.then(|| self.flops.max(WORK_PER_ELEMENT * self.tensors.iter().sum::<i64>()))
    }
}
