//! ONNX's element types in the four types of tensor expressions: wrapping, unsigned order, and conversion.
//!
//! Every integer is held in an int64: a narrow one by its value, and a uint64 by its bits.

use foresee_program::{BinaryOp, DType};

use crate::error::Lowered;
use crate::ir::{Formula, Graph, Value};
use crate::onnx::Format;

/// Where the upper half of uint64 starts.
const UPPER_HALF: f64 = (1u64 << 63) as f64;

/// `x` wrapped into the range of `format`, if that is a narrow integer.
pub(super) fn wrapped(graph: &mut Graph, x: &Value, format: Format) -> Lowered<Value> {
    let Some((low, high)) = format.narrow_range().map(|range| range.into_inner()) else { return Ok(x.clone()) };
    graph.map("wrap", [x], |[x]| if low == 0 { x % (high + 1) } else { (x - low) % (high - low + 1) + low })
}

/// `x` with its highest bit flipped, which turns the order of uint64 into that of int64, and back.
pub(super) fn shifted(graph: &mut Graph, x: &Value) -> Lowered<Value> {
    graph.map("shift", [x], |[x]| x + i64::MIN)
}

/// A value of the type `from` as one of `to`, not yet wrapped or rounded to a narrow type.
pub(super) fn converted(x: Formula, from: Format, to: Format) -> Formula {
    if from.is_wide_unsigned() && to.dtype.is_float() {
        // Half of it is a positive int64. Its last bit keeps the one that is lost, so that it rounds as the whole
        // would.
        let half = x.clone().binary(BinaryOp::UnsignedDiv, 2);
        let sticky = &half + (&x % 2) * (Formula::from(1) - &half % 2);
        let doubled = sticky.cast(to.dtype) * Formula::number(to.dtype, 2.0);
        x.clone().lt(0).select(doubled, x.cast(to.dtype))
    } else if from.dtype.is_float() && to.is_wide_unsigned() {
        let upper = (&x - UPPER_HALF).cast(DType::I64) + i64::MIN;
        x.clone().lt(UPPER_HALF).select(x.cast(DType::I64), upper)
    } else if from.dtype == to.dtype {
        x
    } else {
        x.cast(to.dtype)
    }
}

/// `x`, of the type `from`, as a tensor of `to`, not yet wrapped or rounded to a narrow type.
pub(super) fn convert_format(graph: &mut Graph, x: &Value, from: Format, to: Format) -> Lowered<Value> {
    if from.dtype == to.dtype { Ok(x.clone()) } else { graph.map("cast", [x], |[x]| converted(x, from, to)) }
}

/// `x` as another of the types of tensor expressions.
pub(super) fn convert(graph: &mut Graph, x: &Value, to: DType) -> Lowered<Value> {
    convert_format(graph, x, Format::plain(x.dtype), Format::plain(to))
}

/// Applies `lowering`, which needs floats, to `x` of this format. Integers go there and back as float64.
pub(super) fn in_floats(
    graph: &mut Graph,
    (x, format): (&Value, Format),
    lowering: impl FnOnce(&mut Graph, &Value) -> Lowered<Value>,
) -> Lowered<Value> {
    let float = if x.dtype.is_float() { format } else { Format::plain(DType::F64) };
    let floats = convert_format(graph, x, format, float)?;
    let y = lowering(graph, &floats)?;
    convert_format(graph, &y, float, format)
}
