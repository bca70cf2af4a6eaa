//! What counts as the same output.

use crate::worker::POISON;
use foresee_program::{DType, Data, Expr, InterpretError, Interpreter, ReduceOp, Scalar, Stage, Task, Tensor, UnaryOp};
use rand::Rng;
use std::fmt::Display;

/// Kernels add in different orders, and Winograd's forms round differently. An element may be off by this share
/// of its own size plus that of a typical element.
const TOLERANCE: f64 = 3e-4;
/// Elements of each output that the interpreter computes, beside the corners.
const SAMPLES: usize = 24;
/// A byte tips far less often than once in so many.
const ELEMENTS_PER_STRAY: usize = 1000;
/// How many ways of rounding are tried on an element before it counts as well-conditioned.
const NOISY_RUNS: u64 = 6;

/// The elements of an output that are not as expected.
#[derive(Debug, thiserror::Error)]
#[error("element {first} is {got}, not {wanted}; {count} of {elements} elements are wrong")]
pub(crate) struct Mismatch {
    first: usize,
    /// The first one's two values, as their own type prints them.
    got: String,
    wanted: String,
    count: usize,
    elements: usize,
}

/// An output of a network that differs from the expected one by more than rounding.
#[derive(Debug, thiserror::Error)]
#[error("output {position}: {mismatch}")]
pub struct WrongOutput {
    position: usize,
    mismatch: Mismatch,
}

/// Why a kernel's outputs were not confirmed by the interpreter.
#[derive(Debug, thiserror::Error)]
pub(crate) enum SpotCheckError {
    #[error(transparent)]
    Interpreter(#[from] InterpretError),
    #[error("element {at} of {output:?} was never written")]
    Unwritten { output: String, at: usize },
    #[error("element {at} of {output:?} is {actual:?}, but the interpreter gives {exact:?}")]
    Differs { output: String, at: usize, actual: Scalar, exact: Scalar },
}

/// Whether `value` is what the worker fills an output with before a kernel runs.
fn is_poison(value: Scalar) -> bool {
    match value {
        Scalar::F32(value) => value.to_ne_bytes() == [POISON; 4],
        Scalar::F64(value) => value.to_ne_bytes() == [POISON; 8],
        _ => false,
    }
}

/// The root mean square. Masks put huge numbers among ordinary ones, which must not widen the tolerance for the rest.
fn typical_size<T: Copy + Into<f64>>(values: &[T]) -> f64 {
    let mut squares = 0.0;
    let mut count = 0usize;
    for &value in values {
        let value: f64 = value.into();
        if value.abs() < 1e18 {
            squares += value * value;
            count += 1;
        }
    }
    (squares / count.max(1) as f64).sqrt()
}

/// An output that others are compared with.
pub(crate) struct Expected {
    pub tensor: Tensor,
    typical: f64,
    /// Whether a byte may be off by one, since the float that it is rounded from may be off by a little.
    may_tip: bool,
    /// How many elements may be further off, since a byte that tipped on the way to them moves them by a whole step.
    strays: usize,
}

impl Expected {
    pub fn new(tensor: Tensor) -> Self {
        let typical = match &tensor.data {
            Data::F32(values) => typical_size(values),
            Data::F64(values) => typical_size(values),
            _ => 0.0,
        };
        Self { tensor, typical, may_tip: false, strays: 0 }
    }

    /// An output of `task`. Bytes must be equal, unless a sum of floats or a function goes into them.
    pub fn of_task(task: &Task, tensor: Tensor) -> Self {
        let is_function = |part: &Expr| matches!(part, Expr::Unary(op, _) if *op != UnaryOp::Round);
        let is_inexact = |stage: &Stage| {
            let sums_floats = stage.dtype.is_float() && stage.reduction().is_some_and(|it| it.op == ReduceOp::Sum);
            sums_floats || stage.body().is_some_and(|body| body.any(&is_function))
        };
        let stages = task.dag().stages();
        let may_tip = stages.iter().any(is_inexact);
        let mut narrowings = 0;
        for body in stages.iter().filter_map(Stage::body) {
            body.walk(&mut |part| narrowings += usize::from(matches!(part, Expr::Cast(DType::U8, _))));
        }
        let has_inner_bytes = narrowings > usize::from(tensor.dtype() == DType::U8);
        let strays = if may_tip && has_inner_bytes { tensor.elements().div_ceil(ELEMENTS_PER_STRAY) } else { 0 };
        Self { may_tip, strays, ..Self::new(tensor) }
    }

    #[inline]
    fn close(&self, expected: Scalar, actual: Scalar, tolerance: f64) -> bool {
        let (wanted, got) = match (expected, actual) {
            (Scalar::F32(wanted), Scalar::F32(got)) => (f64::from(wanted), f64::from(got)),
            (Scalar::F64(wanted), Scalar::F64(got)) => (wanted, got),
            (Scalar::U8(wanted), Scalar::U8(got)) => {
                let steps = if self.may_tip { 1 + (tolerance * 255.0) as u8 } else { 0 };
                return wanted.abs_diff(got) <= steps;
            }
            _ => return expected == actual,
        };
        // A result that cancels to nearly nothing still carries the rounding of terms near 1.
        let allowed = tolerance * (wanted.abs().min(f64::MAX) + self.typical) + 1e-6;
        ((wanted - got).abs() <= allowed) | (wanted == got) | (wanted.is_nan() & got.is_nan() & !is_poison(actual))
    }

    /// The elements of `actual` that differ, if any do. `slack` multiplies the tolerance.
    pub fn mismatches(&self, actual: &[u8], slack: f64) -> Option<Mismatch> {
        match &self.tensor.data {
            Data::F32(values) => self.compare(values, actual, f32::from_ne_bytes, Scalar::F32, slack),
            Data::F64(values) => self.compare(values, actual, f64::from_ne_bytes, Scalar::F64, slack),
            Data::I64(values) => self.compare(values, actual, i64::from_ne_bytes, Scalar::I64, slack),
            Data::I32(values) => self.compare(values, actual, i32::from_ne_bytes, Scalar::I32, slack),
            Data::U8(values) => self.compare(values, actual, u8::from_ne_bytes, Scalar::U8, slack),
            // As bytes, so that poison is not taken for true.
            Data::Bool(_) | Data::F16(_) | Data::BF16(_) => {
                self.compare(self.tensor.bytes(), actual, u8::from_ne_bytes, |it| Scalar::I64(it.into()), slack)
            }
        }
    }

    /// One copy for each type, so that the loop over millions of elements has no branches.
    fn compare<T: Copy + Display, const BYTES: usize>(
        &self,
        expected: &[T],
        actual: &[u8],
        decode: impl Fn([u8; BYTES]) -> T,
        scalar: impl Fn(T) -> Scalar,
        slack: f64,
    ) -> Option<Mismatch> {
        let pairs = || expected.iter().zip(actual.as_chunks().0).map(|(&wanted, &got)| (wanted, decode(got)));
        let is_wrong = |&(wanted, got): &(T, T)| !self.close(scalar(wanted), scalar(got), TOLERANCE * slack);
        let count = pairs().filter(is_wrong).count();
        let (first, (wanted, got)) =
            pairs().enumerate().take_while(|_| count > self.strays).find(|(_, pair)| is_wrong(pair))?;
        Some(Mismatch { first, got: got.to_string(), wanted: wanted.to_string(), count, elements: expected.len() })
    }

    fn first_unwritten(&self) -> Option<usize> {
        match &self.tensor.data {
            Data::F32(values) => values.iter().position(|&value| is_poison(Scalar::F32(value))),
            Data::F64(values) => values.iter().position(|&value| is_poison(Scalar::F64(value))),
            _ => None,
        }
    }
}

/// How well a computation's results on some inputs stand up to rounding.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Conditioning {
    Good,
    /// Some elements differed from the interpreter's, but so would those of any sound kernel.
    Poor,
}

/// Checks outputs against the interpreter at their corners, along their edges and at random points.
pub(crate) fn spot_check(
    task: &Task,
    inputs: &[Tensor],
    outputs: &[Expected],
    rng: &mut impl Rng,
) -> Result<Conditioning, SpotCheckError> {
    let dag = task.dag();
    let inputs: Vec<_> = inputs.iter().collect();
    let new_interpreter = || Interpreter::new(dag, &inputs);
    let mut interpreter = new_interpreter()?;
    let noisy = (0..NOISY_RUNS).map(|seed| new_interpreter().map(|it| it.with_noise(seed)));
    let mut noisy = noisy.collect::<Result<Vec<_>, _>>()?;
    let mut conditioning = Conditioning::Good;
    for (&stage, output) in dag.outputs().iter().zip(outputs) {
        let name = &dag[stage].name;
        if let Some(at) = output.first_unwritten() {
            return Err(SpotCheckError::Unwritten { output: name.clone(), at });
        }
        for sample in 0..SAMPLES + 2 {
            // The first two samples are the corners. In the others, each index is at an end of its axis half of the
            // time.
            let coordinate = |offset: i64, &extent: &i64| {
                let pick = if sample < 2 { sample } else { rng.random_range(0..4) };
                offset * extent + [0, extent - 1].get(pick).copied().unwrap_or_else(|| rng.random_range(0..extent))
            };
            let at = dag[stage].shape.iter().fold(0, coordinate) as usize;
            let exact = interpreter.element(stage, at);
            let actual = output.tensor.at(at);
            if output.close(exact, actual, 3.0 * TOLERANCE) {
                continue;
            }
            if noisy.iter_mut().all(|rounding| output.close(exact, rounding.element(stage, at), TOLERANCE)) {
                return Err(SpotCheckError::Differs { output: name.clone(), at, actual, exact });
            }
            conditioning = Conditioning::Poor;
        }
    }
    Ok(conditioning)
}

/// Compares a network's outputs with those of its default kernels. Rounding grows with depth, and may tip a few
/// elements over a threshold, so this is looser than the check of one kernel; a fault in wiring spoils nearly all.
pub fn check_network_outputs(expected: Vec<Tensor>, actual: &[Tensor]) -> Result<(), WrongOutput> {
    for (position, (expected, actual)) in expected.into_iter().zip(actual).enumerate() {
        match Expected::new(expected).mismatches(actual.bytes(), 10.0) {
            Some(mismatch) if mismatch.count * 100 > actual.elements() => {
                return Err(WrongOutput { position, mismatch });
            }
            _ => {}
        }
    }
    Ok(())
}
