//! The oracle: evaluates an unscheduled computation in the plainest way.

use crate::{BinaryOp, Dag, Expr, ReduceOp, Scalar, Source, StageId, Tensor, UnaryOp};
use smallvec::SmallVec;
use std::collections::HashMap;
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// How far a kernel's functions and sums may be from exact, as a share of what they add up: a few roundings.
const ROUNDING: f64 = 8.0 * f32::EPSILON as f64;

/// Inputs that do not fit a computation.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("cannot interpret: {0}")]
pub struct InterpretError(String);

/// Evaluates every output of `dag`. Only the type and number of each input's elements matter, not its shape.
pub fn interpret(dag: &Dag, inputs: &[&Tensor]) -> Result<Vec<Tensor>, InterpretError> {
    let mut interpreter = Interpreter::new(dag, inputs)?;
    for id in dag.ids().filter(|&id| dag[id].body().is_some()) {
        let stage = &dag[id];
        let values = (0..stage.elements() as usize).map(|offset| interpreter.compute(id, offset));
        interpreter.whole[id.0] = Some(Tensor::collect(&stage.shape, stage.dtype, values));
    }
    Ok(dag.outputs().iter().filter_map(|id| interpreter.whole[id.0].take()).collect())
}

/// Evaluates single elements on demand, for computations too large to interpret whole.
pub struct Interpreter<'a> {
    dag: &'a Dag,
    inputs: Vec<Option<&'a Tensor>>,
    whole: Vec<Option<Tensor>>,
    reductions: HashMap<(StageId, usize), Scalar>,
    /// Each stage's latest element. Without it, a chain of stages that each read the last twice takes exponential time.
    latest: Vec<Option<(usize, Scalar)>>,
    /// The seed of the rounding errors that are added on purpose.
    noise: Option<u64>,
}

impl<'a> Interpreter<'a> {
    /// Binds `inputs` to the input stages of `dag`.
    pub fn new(dag: &'a Dag, inputs: &[&'a Tensor]) -> Result<Self, InterpretError> {
        if dag.inputs().count() != inputs.len() {
            return Err(InterpretError(format!("{} inputs given, {} needed", inputs.len(), dag.inputs().count())));
        }
        if dag.is_open() {
            return Err(InterpretError("its sizes have no values yet".into()));
        }
        let mut bound = vec![None; dag.stages().len()];
        for (id, &tensor) in dag.inputs().zip(inputs) {
            let stage = &dag[id];
            let dtype = tensor.dtype();
            let elements = tensor.elements();
            if stage.dtype != dtype || stage.elements() != elements as i64 {
                let name = &stage.name;
                let needed = stage.dtype;
                let shape = &stage.shape;
                return Err(InterpretError(format!("{name:?} is {needed} {shape:?}, not {elements} of {dtype}")));
            }
            bound[id.0] = Some(tensor);
        }
        let whole = vec![None; bound.len()];
        let latest = vec![None; bound.len()];
        Ok(Self { dag, whole, latest, inputs: bound, reductions: HashMap::new(), noise: None })
    }

    /// Has it round functions and sums as badly as a sound kernel might, in a way that `seed` picks. An element
    /// that then moves far is ill-conditioned, and can show no fault in a kernel.
    pub fn with_noise(self, seed: u64) -> Self {
        Self { noise: Some(seed), ..self }
    }

    /// `value` with the rounding error of adding up terms of this total `size`, if noise is asked for.
    fn rounded(&self, value: Scalar, size: f64) -> Scalar {
        let Some(seed) = self.noise.filter(|_| value.dtype().is_float() && size.is_finite()) else { return value };
        // Equal values stay equal, as they do in a kernel.
        let share = xxh3_64_with_seed(&value.to_f64().to_le_bytes(), seed) as i64 as f64 / i64::MAX as f64;
        Scalar::F64(value.to_f64() + share * ROUNDING * size).cast(value.dtype())
    }

    /// The element of `stage` at row-major `offset`, which must be in range.
    pub fn element(&mut self, stage: StageId, offset: usize) -> Scalar {
        if let Some(tensor) = self.inputs[stage.0].or(self.whole[stage.0].as_ref()) {
            return tensor.at(offset);
        }
        match &self.dag[stage].source {
            Source::Table(values) => Scalar::F32(values[offset].get()),
            Source::Compute { reduction: Some(_), .. } => {
                let known = self.reductions.get(&(stage, offset)).copied();
                let value = known.unwrap_or_else(|| self.compute(stage, offset));
                self.reductions.insert((stage, offset), value);
                value
            }
            _ => {
                let known = self.latest[stage.0].filter(|&(at, _)| at == offset);
                let value = known.map_or_else(|| self.compute(stage, offset), |(_, value)| value);
                self.latest[stage.0] = Some((offset, value));
                value
            }
        }
    }

    fn compute(&mut self, id: StageId, offset: usize) -> Scalar {
        let stage = &self.dag[id];
        let body = stage.body().expect("inputs are bound and tables are read directly");
        let rank = stage.shape.len();
        let mut axes: SmallVec<[i64; 12]> = SmallVec::from_elem(0, rank + stage.reduce_extents().len());
        let mut rest = offset as i64;
        for (axis, extent) in axes[..rank].iter_mut().zip(&stage.shape).rev() {
            *axis = rest % extent;
            rest /= extent;
        }
        let Some(reduction) = stage.reduction() else { return self.evaluate(body, &axes) };
        // Float sums are kept in double precision, so that the oracle is more exact than what it judges.
        let in_double = reduction.op == ReduceOp::Sum && stage.dtype.is_float();
        let mut sum = 0.0f64;
        let mut size = 0.0f64;
        let mut total = Scalar::identity(reduction.op, stage.dtype);
        for _ in 0..reduction.extents.iter().product::<i64>() {
            let term = self.evaluate(body, &axes);
            if in_double {
                sum += term.to_f64();
                size += term.to_f64().abs();
            } else {
                total = total.binary(reduction.op.combiner(), term);
            }
            for (axis, &extent) in axes[rank..].iter_mut().zip(&reduction.extents).rev() {
                *axis += 1;
                if *axis < extent {
                    break;
                }
                *axis = 0;
            }
        }
        if in_double { self.rounded(Scalar::F64(sum).cast(stage.dtype), size) } else { total }
    }

    fn evaluate(&mut self, expr: &Expr, axes: &[i64]) -> Scalar {
        match expr {
            Expr::Float(value) => Scalar::F32(value.get()),
            Expr::Double(value) => Scalar::F64(value.get()),
            Expr::Int(value) => Scalar::I64(*value),
            Expr::Size(_) => unreachable!("an open computation has been refused"),
            Expr::Bool(value) => Scalar::Bool(*value),
            Expr::Axis(axis) => Scalar::I64(axes[*axis]),
            Expr::Load(stage, indices) => {
                let mut offset = 0;
                for (index, &extent) in indices.iter().zip(&self.dag[*stage].shape) {
                    offset = offset * extent + self.evaluate(index, axes).to_i64().clamp(0, extent - 1);
                }
                self.element(*stage, offset as usize)
            }
            Expr::Unary(op, a) => {
                use UnaryOp::{Abs, Ceil, Floor, Neg, Not, Round, Sqrt, ToBfloat, ToHalf};
                let value = self.evaluate(a, axes).unary(*op);
                let is_exact = matches!(op, Neg | Abs | Not | Sqrt | Floor | Ceil | Round | ToHalf | ToBfloat);
                if is_exact { value } else { self.rounded(value, value.to_f64().abs()) }
            }
            Expr::Binary(BinaryOp::And, a, b) => {
                Scalar::Bool(self.evaluate(a, axes).to_bool() && self.evaluate(b, axes).to_bool())
            }
            Expr::Binary(op, a, b) => self.evaluate(a, axes).binary(*op, self.evaluate(b, axes)),
            Expr::Select(c, a, b) => {
                let taken = if self.evaluate(c, axes).to_bool() { a } else { b };
                self.evaluate(taken, axes)
            }
            Expr::Cast(dtype, a) => self.evaluate(a, axes).cast(*dtype),
        }
    }
}
