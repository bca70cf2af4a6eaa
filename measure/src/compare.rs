//! Seeded inputs, and what counts as the same output.

use crate::worker::POISON;
use foresee_program::{DType, Data, Interpreter, Scalar, Task, Tensor};
use rand::Rng;

/// Kernels add in different orders, and Winograd's forms round differently. An element may be off by this share
/// of its own size plus that of a typical element.
const TOLERANCE: f32 = 3e-4;
/// Elements of each output that the interpreter computes, beside the corners.
const SAMPLES: usize = 24;

/// Floats between `-scale` and `scale`, small integers, or booleans.
pub fn random_tensor(shape: &[i64], dtype: DType, scale: f32, rng: &mut impl Rng) -> Tensor {
    let elements = 0..shape.iter().product::<i64>();
    match dtype {
        DType::F32 => {
            Tensor::f32(shape, elements.map(|_| rng.next_u32() as i32 as f32 * (scale / 2f32.powi(31))).collect())
        }
        DType::I64 => Tensor::i64(shape, elements.map(|_| rng.random_range(0..6)).collect()),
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

/// An output that others are compared with.
pub(crate) struct Expected {
    pub tensor: Tensor,
    typical: f32,
}

impl Expected {
    pub fn new(tensor: Tensor) -> Self {
        // Masks put huge numbers among ordinary ones, which must not widen the tolerance for the rest.
        let ordinary = || tensor.as_f32().unwrap_or(&[]).iter().filter(|value| value.abs() < 1e18);
        let squares: f64 = ordinary().map(|&value| f64::from(value).powi(2)).sum();
        Self { typical: (squares / ordinary().count().max(1) as f64).sqrt() as f32, tensor }
    }

    fn close(&self, expected: f32, actual: f32, tolerance: f32) -> bool {
        let is_poison = actual.to_bits() == u32::from_ne_bytes([POISON; 4]);
        // A result that cancels to nearly nothing still carries the rounding of terms near 1.
        let allowed = tolerance * (expected.abs().min(f32::MAX) + self.typical) + 1e-6;
        ((expected - actual).abs() <= allowed)
            | (expected == actual)
            | (expected.is_nan() & actual.is_nan() & !is_poison)
    }

    /// How many elements of `actual` differ, and a description of the first.
    pub fn mismatches(&self, actual: &[u8], slack: f32) -> Option<(usize, String)> {
        let (count, first) = if let Data::F32(expected) = &self.tensor.data {
            let pairs = || expected.iter().zip(actual.as_chunks().0).map(|(&e, &a)| (e, f32::from_ne_bytes(a)));
            let wrong = |&(expected, actual): &(f32, f32)| !self.close(expected, actual, TOLERANCE * slack);
            let count = pairs().filter(wrong).count();
            let (at, (expected, actual)) =
                pairs().enumerate().take_while(|_| count > 0).find(|(_, pair)| wrong(pair))?;
            (count, format!("element {at} is {actual}, not {expected}"))
        } else {
            let width = self.tensor.dtype().bytes();
            let differing = self.tensor.bytes().chunks(width).zip(actual.chunks(width)).enumerate();
            let mut differing = differing.filter(|(_, (expected, actual))| expected != actual);
            let first = differing.next()?.0;
            (1 + differing.count(), format!("element {first} differs"))
        };
        Some((count, format!("{first}; {count} of {} elements are wrong", self.tensor.elements())))
    }
}

/// Checks outputs against the interpreter at their corners, along their edges and at random points.
pub(crate) fn spot_check(
    task: &Task,
    inputs: &[Tensor],
    outputs: &[Expected],
    rng: &mut impl Rng,
) -> Result<(), String> {
    let dag = task.dag();
    let mut interpreter =
        Interpreter::new(dag, &inputs.iter().collect::<Vec<_>>()).map_err(|error| error.to_string())?;
    for (&stage, output) in dag.outputs().iter().zip(outputs) {
        let poison = [POISON; 4];
        if let Some(at) = output.tensor.as_f32().and_then(|all| all.iter().position(|v| v.to_ne_bytes() == poison)) {
            return Err(format!("element {at} of {:?} was never written", dag[stage].name));
        }
        for sample in 0..SAMPLES + 2 {
            let coordinate = |offset: i64, &extent: &i64| {
                let pick = if sample < 2 { sample } else { rng.random_range(0..4) };
                offset * extent + [0, extent - 1].get(pick).copied().unwrap_or_else(|| rng.random_range(0..extent))
            };
            let at = dag[stage].shape.iter().fold(0, coordinate) as usize;
            let exact = interpreter.element(stage, at);
            let (agrees, actual) = match &output.tensor.data {
                Data::F32(values) => {
                    (output.close(exact.to_f32(), values[at], 3.0 * TOLERANCE), Scalar::F32(values[at]))
                }
                Data::I64(values) => (exact.to_i64() == values[at], Scalar::I64(values[at])),
                Data::Bool(values) => (exact.to_bool() == values[at], Scalar::Bool(values[at])),
            };
            if !agrees {
                return Err(format!(
                    "element {at} of {:?} is {actual:?}, but the interpreter gives {exact:?}",
                    dag[stage].name
                ));
            }
        }
    }
    Ok(())
}

/// Compares a network's outputs with those of its default kernels. Rounding grows with depth, and may tip a few
/// elements over a threshold, so this is looser than the check of one kernel; a fault in wiring spoils nearly all.
pub fn check_network_outputs(expected: Vec<Tensor>, actual: &[Tensor]) -> Result<(), String> {
    for (position, (expected, actual)) in expected.into_iter().zip(actual).enumerate() {
        match Expected::new(expected).mismatches(actual.bytes(), 10.0) {
            Some((count, first)) if count * 100 > actual.elements() => {
                return Err(format!("output {position}: {first}"));
            }
            _ => {}
        }
    }
    Ok(())
}
