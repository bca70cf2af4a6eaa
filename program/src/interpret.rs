//! The oracle: evaluates an unscheduled computation in the plainest way.

use crate::{BinaryOp, DType, Dag, Data, Expr, ReduceOp, Scalar, Source, StageId, Tensor};
use smallvec::SmallVec;
use std::collections::HashMap;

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
        let data = match stage.dtype {
            DType::F32 => Data::F32(values.map(Scalar::to_f32).collect()),
            DType::I64 => Data::I64(values.map(Scalar::to_i64).collect()),
            DType::Bool => Data::Bool(values.map(Scalar::to_bool).collect()),
        };
        interpreter.whole[id.0] = Some(Tensor { shape: stage.shape.clone(), data });
    }
    Ok(dag.outputs().iter().filter_map(|id| interpreter.whole[id.0].take()).collect())
}

/// Evaluates single elements on demand, for computations too large to interpret whole.
pub struct Interpreter<'a> {
    dag: &'a Dag,
    inputs: Vec<Option<&'a Tensor>>,
    whole: Vec<Option<Tensor>>,
    reductions: HashMap<(StageId, usize), Scalar>,
}

impl<'a> Interpreter<'a> {
    /// Binds `inputs` to the input stages of `dag`.
    pub fn new(dag: &'a Dag, inputs: &[&'a Tensor]) -> Result<Self, InterpretError> {
        if dag.inputs().count() != inputs.len() {
            return Err(InterpretError(format!("{} inputs given, {} needed", inputs.len(), dag.inputs().count())));
        }
        let mut bound = vec![None; dag.stages().len()];
        for (id, &tensor) in dag.inputs().zip(inputs) {
            let (stage, dtype, elements) = (&dag[id], tensor.dtype(), tensor.elements());
            if stage.dtype != dtype || stage.elements() != elements as i64 {
                let (name, needed, shape) = (&stage.name, stage.dtype, &stage.shape);
                return Err(InterpretError(format!("{name:?} is {needed} {shape:?}, not {elements} of {dtype}")));
            }
            bound[id.0] = Some(tensor);
        }
        Ok(Self { dag, whole: vec![None; bound.len()], inputs: bound, reductions: HashMap::new() })
    }

    /// The element of `stage` at row-major `offset`, which must be in range.
    pub fn element(&mut self, stage: StageId, offset: usize) -> Scalar {
        if let Some(tensor) = self.inputs[stage.0].or(self.whole[stage.0].as_ref()) {
            return match &tensor.data {
                Data::F32(values) => Scalar::F32(values[offset]),
                Data::I64(values) => Scalar::I64(values[offset]),
                Data::Bool(values) => Scalar::Bool(values[offset]),
            };
        }
        match &self.dag[stage].source {
            Source::Table(values) => Scalar::F32(values[offset].get()),
            Source::Compute { reduction: Some(_), .. } => {
                let known = self.reductions.get(&(stage, offset)).copied();
                let value = known.unwrap_or_else(|| self.compute(stage, offset));
                self.reductions.insert((stage, offset), value);
                value
            }
            _ => self.compute(stage, offset),
        }
    }

    fn compute(&mut self, id: StageId, offset: usize) -> Scalar {
        let stage = &self.dag[id];
        let body = stage.body().expect("inputs are bound and tables are read directly");
        let rank = stage.shape.len();
        let mut axes: SmallVec<[i64; 12]> = SmallVec::from_elem(0, rank + stage.reduce_extents().len());
        let mut rest = offset as i64;
        for (axis, extent) in axes[..rank].iter_mut().zip(&stage.shape).rev() {
            (*axis, rest) = (rest % extent, rest / extent);
        }
        let Some(reduction) = stage.reduction() else { return self.evaluate(body, &axes) };
        // Float sums are kept in double precision, so that the oracle is more exact than what it judges.
        let in_double = reduction.op == ReduceOp::Sum && stage.dtype == DType::F32;
        let (mut sum, mut total) = (0.0f64, Scalar::identity(reduction.op, stage.dtype));
        for _ in 0..reduction.extents.iter().product::<i64>() {
            let term = self.evaluate(body, &axes);
            if in_double {
                sum += f64::from(term.to_f32());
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
        if in_double { Scalar::F32(sum as f32) } else { total }
    }

    fn evaluate(&mut self, expr: &Expr, axes: &[i64]) -> Scalar {
        match expr {
            Expr::Float(value) => Scalar::F32(value.get()),
            Expr::Int(value) => Scalar::I64(*value),
            Expr::Bool(value) => Scalar::Bool(*value),
            Expr::Axis(axis) => Scalar::I64(axes[*axis]),
            Expr::Load(stage, indices) => {
                let mut offset = 0;
                for (index, &extent) in indices.iter().zip(&self.dag[*stage].shape) {
                    offset = offset * extent + self.evaluate(index, axes).to_i64().clamp(0, extent - 1);
                }
                self.element(*stage, offset as usize)
            }
            Expr::Unary(op, a) => self.evaluate(a, axes).unary(*op),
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
