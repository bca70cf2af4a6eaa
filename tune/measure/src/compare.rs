//! Seeded inputs, and what counts as the same output.

use crate::worker::POISON;
use foresee_program::{DType, Data, InterpretError, Interpreter, Scalar, Task, Tensor};
use rand::Rng;
use std::fmt::Display;

/// Kernels add in different orders, and Winograd's forms round differently. An element may be off by this share
/// of its own size plus that of a typical element.
const TOLERANCE: f64 = 3e-4;
/// Elements of each output that the interpreter computes, beside the corners.
const SAMPLES: usize = 24;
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

/// Floats between `-scale` and `scale`, small integers, or booleans.
pub fn random_tensor(shape: &[i64], dtype: DType, scale: f32, rng: &mut impl Rng) -> Tensor {
    let elements = 0..shape.iter().product::<i64>();
    // Random bits, read as a signed integer, lie evenly within 2^31 of zero.
    let mut float = || rng.next_u32() as i32 as f32 * (scale / 2f32.powi(31));
    match dtype {
        DType::F32 => Tensor::f32(shape, elements.map(|_| float()).collect()),
        DType::F64 => Tensor::f64(shape, elements.map(|_| float().into()).collect()),
        DType::I64 => Tensor::i64(shape, elements.map(|_| rng.random_range(0..6)).collect()),
        // Mostly true, so that a mask leaves most of the work to be checked.
        DType::Bool => Tensor::bool(shape, elements.map(|_| rng.random_bool(0.8)).collect()),
    }
}

/// Weights shrink with the length of their sum, or activations such as ReLU6 would saturate and hide errors.
pub(crate) fn random_inputs(task: &Task, rng: &mut impl Rng) -> Vec<Tensor> {
    let dag = task.dag();
    let input = |id| {
        let readers = dag.stages().iter().filter(|reader| dag[id].is_constant() && reader.reads(id));
        let terms = readers.map(|reader| reader.reduce_extents().iter().product::<i64>()).max().unwrap_or(1);
        random_tensor(&dag[id].shape, dag[id].dtype, (3.0 / terms as f32).sqrt().min(1.0), rng)
    };
    dag.inputs().map(input).collect()
}

/// `tensor` without the signs of its floats.
pub(crate) fn made_positive(mut tensor: Tensor) -> Tensor {
    match &mut tensor.data {
        Data::F32(values) => values.iter_mut().for_each(|value| *value = value.abs()),
        Data::F64(values) => values.iter_mut().for_each(|value| *value = value.abs()),
        Data::I64(_) | Data::Bool(_) => {}
    }
    tensor
}

/// Whether `value` is what the worker fills an output with before a kernel runs.
fn is_poison(value: Scalar) -> bool {
    match value {
        Scalar::F32(value) => value.to_ne_bytes() == [POISON; 4],
        Scalar::F64(value) => value.to_ne_bytes() == [POISON; 8],
        Scalar::I64(_) | Scalar::Bool(_) => false,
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
}

impl Expected {
    pub fn new(tensor: Tensor) -> Self {
        let typical = match &tensor.data {
            Data::F32(values) => typical_size(values),
            Data::F64(values) => typical_size(values),
            Data::I64(_) | Data::Bool(_) => 0.0,
        };
        Self { tensor, typical }
    }

    #[inline]
    fn close(&self, expected: Scalar, actual: Scalar, tolerance: f64) -> bool {
        let (wanted, got) = match (expected, actual) {
            (Scalar::F32(wanted), Scalar::F32(got)) => (f64::from(wanted), f64::from(got)),
            (Scalar::F64(wanted), Scalar::F64(got)) => (wanted, got),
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
            // As bytes, so that poison is not taken for true.
            Data::Bool(_) => {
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
        let (first, (wanted, got)) = pairs().enumerate().take_while(|_| count > 0).find(|(_, pair)| is_wrong(pair))?;
        Some(Mismatch { first, got: got.to_string(), wanted: wanted.to_string(), count, elements: expected.len() })
    }

    fn first_unwritten(&self) -> Option<usize> {
        match &self.tensor.data {
            Data::F32(values) => values.iter().position(|&value| is_poison(Scalar::F32(value))),
            Data::F64(values) => values.iter().position(|&value| is_poison(Scalar::F64(value))),
            Data::I64(_) | Data::Bool(_) => None,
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
