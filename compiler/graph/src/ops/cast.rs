//! Cast and CastLike.

use super::Op;
use super::element::convert_format;
use crate::error::Lowered;
use crate::ir::Value;
use crate::onnx::Format;

fn cast_to(op: &mut Op, to: Format) -> Lowered<Value> {
    // Both concern only 8-bit floats, which are refused.
    op.irrelevant("saturate");
    op.irrelevant("round_mode");
    op.gives(to);
    let x = op.input(0)?;
    let y = convert_format(op.graph, &x, op.format(0)?, to)?;
    match to.rounding() {
        Some(rounding) => op.graph.map("round", [&y], |[y]| y.unary(rounding)),
        // A new node is wrapped like any other.
        None if y.node == x.node && !to.holds(op.format(0)?) => op.graph.map("cast", [&y], |[y]| y),
        None => Ok(y),
    }
}

pub(super) fn cast(op: &mut Op) -> Lowered<Value> {
    cast_to(op, Format::of(op.required_int("to")?)?)
}

pub(super) fn cast_like(op: &mut Op) -> Lowered<Value> {
    cast_to(op, op.format(1)?)
}
