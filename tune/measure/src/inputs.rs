//! Seeded inputs on which a wrong kernel shows.

use foresee_program::{BinaryOp, DType, Dag, Data, Expr, Scalar, Source, StageId, Task, Tensor};
use rand::Rng;

/// The root mean square of floats that lie evenly between -1 and 1.
const FLOAT_SIZE: f32 = 0.58;
/// That of random unsigned bytes, and that of a dot product of four of them with signed ones.
const BYTE_SIZE: f32 = 147.0;
const DOT_SIZE: f32 = 2.0 * BYTE_SIZE * 74.0;
/// What a quantized task's scales bring its values to, so that few of its bytes saturate.
const SCALED_SIZE: f32 = 50.0;
/// The most that a word is, if it takes part in arithmetic and holds no group of numbers.
const ADDEND: i32 = 1000;

/// Floats between `-scale` and `scale`, small integers, booleans, or any bytes and words.
pub fn random_tensor(shape: &[i64], dtype: DType, scale: f32, rng: &mut impl Rng) -> Tensor {
    let elements = 0..shape.iter().product::<i64>();
    // Random bits, read as a signed integer, lie evenly within 2^31 of zero.
    let mut float = || rng.next_u32() as i32 as f32 * (scale / 2f32.powi(31));
    let data = match dtype {
        DType::F32 => Data::F32(elements.map(|_| float()).collect()),
        DType::F64 | DType::F16 | DType::BF16 => {
            return Tensor::collect(shape, dtype, elements.map(|_| Scalar::F32(float())));
        }
        DType::I64 => Data::I64(elements.map(|_| rng.random_range(0..6)).collect()),
        // Mostly true, so that a mask leaves most of the work to be checked.
        DType::Bool => Data::Bool(elements.map(|_| rng.random_bool(0.8)).collect()),
        DType::U8 => Data::U8(elements.map(|_| rng.random()).collect()),
        DType::I32 => Data::I32(elements.map(|_| rng.random()).collect()),
    };
    Tensor { shape: shape.to_vec(), data }
}

/// Chooses how large a quantized task's parameters are, by following the size of its values from stage to stage.
struct Calibration<'a> {
    dag: &'a Dag,
    /// The typical size of each stage's elements.
    sizes: Vec<f32>,
    /// How far each input reaches from zero, once that has been chosen.
    reaches: Vec<Option<f32>>,
}

impl<'a> Calibration<'a> {
    fn of(dag: &'a Dag) -> Self {
        let mut this = Self { dag, sizes: Vec::new(), reaches: vec![None; dag.stages().len()] };
        for stage in dag.stages() {
            let terms = stage.reduce_extents().iter().product::<i64>() as f32;
            let size = match stage.body() {
                Some(body) => this.size(body, stage.reduction().is_some()) * terms.sqrt(),
                None if stage.dtype == DType::U8 => BYTE_SIZE,
                None => FLOAT_SIZE,
            };
            this.sizes.push(size);
        }
        this
    }

    /// The input that `expr` loads, if it is one of this type whose reach is still open.
    fn open_input(&self, expr: &Expr, dtype: DType) -> Option<usize> {
        let Expr::Load(id, _) = expr else { return None };
        let is_input = matches!(self.dag[*id].source, Source::Input { .. }) && self.dag[*id].dtype == dtype;
        (is_input && self.reaches[id.0].is_none()).then_some(id.0)
    }

    fn choose(&mut self, input: usize, size: f32) {
        self.sizes[input] = size;
        self.reaches[input] = Some(size / FLOAT_SIZE);
    }

    fn size(&mut self, expr: &Expr, is_term: bool) -> f32 {
        match expr {
            Expr::Load(id, _) => self.sizes[id.0],
            Expr::Binary(BinaryOp::ByteDot, ..) => DOT_SIZE,
            Expr::Binary(op, a, b) => {
                for operand in [a, b] {
                    self.open_input(operand, DType::I32).into_iter().for_each(|word| self.choose(word, ADDEND as f32));
                }
                let first = self.size(a, is_term).clamp(1e-6, 1e12);
                match (op, self.open_input(b, DType::F32)) {
                    (BinaryOp::Mul, Some(scale)) if !is_term => self.choose(scale, SCALED_SIZE / first),
                    (BinaryOp::Div, Some(scale)) => self.choose(scale, first / SCALED_SIZE),
                    _ => {}
                }
                let second = self.size(b, is_term).clamp(1e-6, 1e12);
                match op {
                    BinaryOp::Mul => first * second,
                    BinaryOp::Div => first / second,
                    _ => first.max(second),
                }
            }
            Expr::Select(_, a, b) => self.size(a, is_term).max(self.size(b, is_term)),
            Expr::Unary(_, a) | Expr::Cast(_, a) => self.size(a, is_term),
            _ => 1.0,
        }
    }
}

/// Weights shrink with the length of their sum, or activations such as ReLU6 would saturate and hide errors. The scales
/// of a quantized task are chosen to the same end.
pub(crate) fn random_inputs(task: &Task, rng: &mut impl Rng) -> Vec<Tensor> {
    let dag = task.dag();
    let is_quantized = dag.applies(BinaryOp::ByteDot) || dag.stages().iter().any(|stage| stage.dtype == DType::U8);
    let reaches = if is_quantized { Calibration::of(dag).reaches } else { vec![None; dag.stages().len()] };
    let input = |id: StageId| {
        let stage = &dag[id];
        if let (DType::I32, Some(_)) = (stage.dtype, reaches[id.0]) {
            let words = (0..stage.elements()).map(|_| rng.random_range(-ADDEND..=ADDEND));
            return Tensor { shape: stage.shape.clone(), data: Data::I32(words.collect()) };
        }
        let readers = dag.stages().iter().filter(|reader| stage.is_constant() && reader.reads(id));
        let terms = readers.map(|reader| reader.reduce_extents().iter().product::<i64>()).max().unwrap_or(1);
        random_tensor(&stage.shape, stage.dtype, reaches[id.0].unwrap_or((3.0 / terms as f32).sqrt().min(1.0)), rng)
    };
    dag.inputs().map(input).collect()
}

/// `tensor` without the signs of its floats.
pub(crate) fn made_positive(mut tensor: Tensor) -> Tensor {
    match &mut tensor.data {
        Data::F32(values) => values.iter_mut().for_each(|value| *value = value.abs()),
        Data::F64(values) => values.iter_mut().for_each(|value| *value = value.abs()),
        _ => {}
    }
    tensor
}
