//! Between floats and the integers that stand for them. All 8-bit integers are held as bytes: signed ones gain 128.

use std::collections::HashSet;

use foresee_program::{BinaryOp, DType, ReduceOp, Scalar, Size, Tensor, UnaryOp};

use crate::Constant;
use crate::error::{Lowered, refuse, require};
use crate::ir::{Encoding, Formula, Graph, Value};
use crate::narrowing::{Narrowing, SIGN_BIT};
use crate::onnx::Format;
use crate::ops::Op;
use crate::shapes::{axis_in, replaced};

/// Which elements of a tensor share a scale or a zero point, if there are several.
#[derive(Clone, Copy)]
pub(super) enum Sharing {
    /// A vector has one for each position along this axis. Anything else broadcasts.
    Along(i64),
    /// They have the tensor's shape, but for an axis that is cut into blocks of this length.
    Blocks(i64, i64),
}

pub(super) const BY_ROW: Sharing = Sharing::Along(-2);
pub(super) const BY_COLUMN: Sharing = Sharing::Along(-1);

impl Sharing {
    fn of(op: &Op) -> Lowered<Sharing> {
        let axis = op.int("axis", 1)?;
        Ok(match op.int("block_size", 0)? {
            0 => Sharing::Along(axis),
            length => Sharing::Blocks(axis, length),
        })
    }

    /// `part` under the `shape` of its tensor.
    fn spread(self, part: &Value, shape: &[Size]) -> Lowered<Value> {
        match self {
            _ if part.elements() == 1 => part.reshape(&[])?.broadcast(shape),
            Self::Along(axis) if part.rank() == 1 => {
                part.along(axis_in(axis, shape.len())?, shape.len())?.broadcast(shape)
            }
            Self::Along(_) => part.broadcast(shape),
            Self::Blocks(axis, length) => {
                let axis = axis_in(axis, shape.len())?;
                let fits = length > 0 && part.shape == replaced(shape, axis, (shape[axis] - 1) / length + 1);
                require!(fits, "parameters of {:?} do not fit {shape:?} in blocks of {length}", part.shape);
                part.view(shape, |axes| replaced(axes, axis, axes[axis].div_mod(length).0))
            }
        }
    }
}

/// What an integer of `format` gains as a byte.
fn gain(format: Format) -> f32 {
    if format.is_byte() && format.is_signed() { SIGN_BIT.into() } else { 0.0 }
}

fn number(graph: &mut Graph, value: f32) -> Lowered<Value> {
    graph.known(Tensor::f32(&[], vec![value]))
}

/// The number in `value`, if that is a single constant.
fn known_number(graph: &Graph, value: &Value) -> Option<Scalar> {
    graph[value.node].constant().and_then(Constant::scalar)
}

/// The bytes of `x`, which holds integers of an 8-bit `format`.
pub(super) fn bytes_of(graph: &mut Graph, x: &Value, format: Format) -> Lowered<Value> {
    let is_its_own = |it: &Encoding| it.zero.literal == Some(Scalar::F32(gain(format)));
    if let Some(encoding) = graph.encoding(x).filter(is_its_own) {
        return Ok(encoding.bytes);
    }
    match graph[x.node].constant().cloned() {
        Some(constant) => graph.each_narrowed(x, constant, Narrowing::Bytes { is_signed: format.is_signed() }),
        None => graph.map("narrow", [x], |[x]| (x.cast(DType::F32) + gain(format)).cast(DType::U8)),
    }
}

/// The integers of `format` that `bytes` hold.
pub(super) fn integers_of(graph: &mut Graph, bytes: Value, format: Format) -> Lowered<Value> {
    let zero = number(graph, gain(format))?.broadcast(&bytes.shape)?;
    graph.decoded(&Encoding { bytes, zero, scale: None }, DType::I64)
}

/// Applies `lowering`, which only chooses among the elements of `x`, to float32s if those are of 8 bits. They then stay
/// bytes in memory.
pub(in crate::ops) fn through_bytes(
    graph: &mut Graph,
    (x, format): (&Value, Format),
    lowering: impl FnOnce(&mut Graph, &Value) -> Lowered<Value>,
) -> Lowered<Value> {
    if !format.is_byte() || x.elements() == 0 {
        return lowering(graph, x);
    }
    let bytes = bytes_of(graph, x, format)?;
    let zero = number(graph, 0.0)?.broadcast(&bytes.shape)?;
    let floats = graph.decoded(&Encoding { bytes, zero, scale: None }, DType::F32)?;
    let chosen = lowering(graph, &floats)?;
    let bytes = graph.map("narrow", [&chosen], |[chosen]| chosen.cast(DType::U8))?;
    integers_of(graph, bytes, format)
}

/// A scale and a zero point. They are read from memory even as single numbers, so that layers share their tasks.
pub(super) struct Coding {
    pub scale: Option<Value>,
    /// As a float32, and with the gain of a byte.
    pub zero: Value,
    pub format: Format,
    pub sharing: Sharing,
}

impl Coding {
    /// The coding of integers of `format`, from the inputs at these positions.
    pub fn of(op: &mut Op, scale: Option<usize>, zero: usize, format: Format, sharing: Sharing) -> Lowered<Coding> {
        require!(format.narrow_range().is_some(), "{} is no type of quantized values", format.name);
        let scale = scale.map(|position| op.input(position)).transpose()?;
        require!(scale.as_ref().is_none_or(|scale| scale.dtype == DType::F32), "a scale must be float32 or narrower");
        let zero = match op.optional(zero).map(|given| (given, op.format(zero))) {
            Some((given, own)) => {
                let own = own?;
                require!(own.code() == format.code(), "a zero point is {}, and its values {}", own.name, format.name);
                let zero = op.graph.map("zero", [&given], |[zero]| zero.cast(DType::F32) + gain(format))?;
                op.graph.inline(zero)
            }
            None => number(op.graph, gain(format))?,
        };
        Ok(Coding { scale: scale.map(Value::into_parameter), zero: zero.into_parameter(), format, sharing })
    }

    /// The coding of an output, whose type is that of its zero point, or else `default`.
    pub fn of_output(op: &mut Op, [scale, zero]: [usize; 2], default: Format, sharing: Sharing) -> Lowered<Coding> {
        let format = if op.optional(zero).is_some() { op.format(zero)? } else { default };
        op.gives(format);
        Coding::of(op, Some(scale), zero, format, sharing)
    }

    fn spread(&self, shape: &[Size]) -> Lowered<(Option<Value>, Value)> {
        let scale = self.scale.as_ref().map(|scale| self.sharing.spread(scale, shape)).transpose()?;
        Ok((scale, self.sharing.spread(&self.zero, shape)?))
    }

    /// The numbers that the integers `x` stand for. Those without a scale may be of any `dtype`.
    pub fn decode(&self, graph: &mut Graph, x: &Value, dtype: DType) -> Lowered<Value> {
        match self.spread(&x.shape)? {
            (scale, zero) if self.format.is_byte() => {
                let bytes = bytes_of(graph, x, self.format)?;
                graph.decoded(&Encoding { bytes, zero, scale }, dtype)
            }
            (Some(scale), zero) => graph.compute("decode", &x.shape, &x.order(), |axes| {
                (x.at(axes).cast(DType::F32) - zero.at(axes)) * scale.at(axes)
            }),
            (None, _) => refuse!("the integers are {}, but must have 8 bits", self.format.name),
        }
    }

    /// The integers that stand for the floats `x`.
    pub fn encode(&self, graph: &mut Graph, x: &Value) -> Lowered<Value> {
        require!(x.dtype == DType::F32, "the input is {}, but must be float32 or narrower", x.dtype);
        let (Some(scale), Some(range)) = (&self.scale, self.format.narrow_range()) else { refuse!("it has no scale") };
        if let Some(encoding) = graph.encoding(x).filter(|encoding| self.is_that_of(graph, encoding)) {
            return integers_of(graph, encoding.bytes, self.format);
        }
        // A reciprocal is quicker, but may tip a tie. That matters only to values that nothing has rounded yet.
        let is_rounded = is_rounded(graph, x);
        let inverse = graph.map("inverse", [scale], |[scale]| Formula::from(1.0) / scale)?.into_parameter();
        let factor = self.sharing.spread(if is_rounded { &inverse } else { scale }, &x.shape)?;
        let zero = self.sharing.spread(&self.zero, &x.shape)?;
        let y = graph.compute("quantize", &x.shape, &x.order(), |axes| {
            let steps = if is_rounded { x.at(axes) * factor.at(axes) } else { x.at(axes) / factor.at(axes) };
            let level = steps.unary(UnaryOp::Round) + zero.at(axes);
            match self.format.is_byte() {
                true => level.cast(DType::U8),
                false => level.cast(DType::I64).max(*range.start()).min(*range.end()),
            }
        })?;
        if self.format.is_byte() { integers_of(graph, y, self.format) } else { Ok(y) }
    }

    /// Whether encoding would only give back the bytes of `encoding`, as it does around a reshape in a QDQ file.
    fn is_that_of(&self, graph: &Graph, encoding: &Encoding) -> bool {
        let agree = |a: &Value, b: &Value| known_number(graph, a).is_some_and(|a| Some(a) == known_number(graph, b));
        let is_sound = |scale: &Value| known_number(graph, scale).is_some_and(|it| it.to_f32().is_normal());
        let scales = self.scale.as_ref().zip(encoding.scale.as_ref());
        self.format.is_byte()
            && agree(&self.zero, &encoding.zero)
            && scales.is_some_and(|(a, b)| is_sound(a) && agree(a, b))
    }
}

/// Whether a sum has gone into `x` since it was last bytes. The last digits of one differ between runtimes anyway.
fn is_rounded(graph: &Graph, x: &Value) -> bool {
    let mut pending = vec![x.node];
    let mut seen = HashSet::new();
    while let Some(id) = pending.pop() {
        let Some(compute) = graph[id].compute() else { continue };
        let (bytes, others): (Vec<_>, Vec<_>) =
            compute.body.loads().into_iter().map(|load| load.0).partition(|&source| graph[source].dtype == DType::U8);
        let is_residual = bytes.len() > 1 && matches!(compute.body, Formula::Binary(BinaryOp::Add, ..));
        if is_residual || compute.reduction.as_ref().is_some_and(|reduction| reduction.op == ReduceOp::Sum) {
            return true;
        }
        pending.extend(others.into_iter().filter(|&source| seen.insert(source)));
    }
    false
}

/// The floats for the integers, the scale and the zero point at these positions.
pub(super) fn decoded(op: &mut Op, [x, scale, zero]: [usize; 3], sharing: Sharing) -> Lowered<Value> {
    let coding = Coding::of(op, Some(scale), zero, op.format(x)?, sharing)?;
    let x = op.input(x)?;
    coding.decode(op.graph, &x, DType::F32)
}

/// `y` as the output, by the scale and the zero point at `positions`. By default it has the type of the input `like`.
pub(super) fn encoded(op: &mut Op, y: &Value, positions: [usize; 2], like: usize) -> Lowered<Value> {
    Coding::of_output(op, positions, op.format(like)?, BY_ROW)?.encode(op.graph, y)
}

pub(in crate::ops) fn dequantize_linear(op: &mut Op) -> Lowered<Value> {
    if let code @ 1.. = op.int("output_dtype", 0)? {
        op.gives(Format::of(code)?);
    }
    decoded(op, [0, 1, 2], Sharing::of(op)?)
}

pub(in crate::ops) fn quantize_linear(op: &mut Op) -> Lowered<Value> {
    // This concerns only 8-bit floats, which are refused.
    op.irrelevant("saturate");
    // No precision that it can ask for is above float32.
    op.irrelevant("precision");
    let default = match op.int("output_dtype", 0)? {
        0 => Format::uint8(),
        code => Format::of(code)?,
    };
    let x = op.input(0)?;
    Coding::of_output(op, [1, 2], default, Sharing::of(op)?)?.encode(op.graph, &x)
}
