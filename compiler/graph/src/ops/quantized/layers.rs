//! ONNX Runtime's quantized forms of the operators between products.

use foresee_program::BinaryOp;

use super::coding::{BY_COLUMN, decoded, encoded};
use crate::error::{Lowered, require};
use crate::ir::Value;
use crate::ops::arithmetic::combine;
use crate::ops::context::Lowering;
use crate::ops::window::{channels_first, channels_last};
use crate::ops::{Op, fused, movement, norm};

/// The floats for the integers at `position`, which their scale and their zero point follow.
fn operand(op: &mut Op, position: usize) -> Lowered<Value> {
    decoded(op, [position, position + 1, position + 2], BY_COLUMN)
}

pub(in crate::ops) fn unary(op: &mut Op, lowering: Lowering) -> Lowered<Value> {
    let x = operand(op, 0)?;
    let y = op.with_inputs(vec![Some(x)], lowering)?;
    encoded(op, &y, [3, 4], 0)
}

pub(in crate::ops) fn binary(op: &mut Op, function: BinaryOp) -> Lowered<Value> {
    let a = operand(op, 0)?;
    let b = operand(op, 3)?;
    let y = combine(op.graph, function, &a, &b)?;
    encoded(op, &y, [6, 7], 0)
}

pub(in crate::ops) fn pool(op: &mut Op, lowering: Lowering) -> Lowered<Value> {
    if !op.flag("channels_last", false)? {
        return unary(op, lowering);
    }
    op.ranked(0, 3)?;
    let x = channels_first(&operand(op, 0)?)?;
    let y = op.with_inputs(vec![Some(x)], lowering)?;
    encoded(op, &channels_last(&y)?, [3, 4], 0)
}

pub(in crate::ops) fn softmax(op: &mut Op) -> Lowered<Value> {
    // It says which Softmax it stands for.
    op.opset = op.required_int("opset")?;
    unary(op, norm::softmax)
}

pub(in crate::ops) fn concat(op: &mut Op) -> Lowered<Value> {
    let count = op.node.input.len();
    require!(count >= 5 && count % 3 == 2, "it has {count} inputs, but takes two, and then three for each part");
    let parts = (2..count).step_by(3).map(|position| operand(op, position).map(Some)).collect::<Lowered<_>>()?;
    let y = op.with_inputs(parts, movement::concat)?;
    encoded(op, &y, [0, 1], 2)
}

pub(in crate::ops) fn choice(op: &mut Op) -> Lowered<Value> {
    let operands = [&op.input(0)?, &operand(op, 1)?, &operand(op, 4)?];
    let y = op.graph.map("map", operands, |[condition, a, b]| condition.select(a, b))?;
    encoded(op, &y, [7, 8], 1)
}

pub(in crate::ops) fn embed_layer_norm(op: &mut Op) -> Lowered<Value> {
    let mut inputs = vec![op.optional(0), op.optional(1)];
    // Three tables, a scale and a shift. Their scales follow the mask, and their zero points follow those.
    for position in 2..7 {
        let positions = [position, position + 6, position + 11];
        inputs.push(op.optional(position).map(|_| decoded(op, positions, BY_COLUMN)).transpose()?);
    }
    inputs.push(op.optional(7));
    op.with_inputs(inputs, fused::embed_layer_norm)
}
