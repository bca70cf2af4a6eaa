//! Quantized convolutions and matrix products, and attention with quantized projections.

use foresee_program::{DType, Size};

use super::coding::{BY_COLUMN, BY_ROW, Coding, Sharing, decoded, encoded};
use super::dynamic::spanning;
use crate::error::{Lowered, require};
use crate::ir::Value;
use crate::onnx::Format;
use crate::ops::context::Lowering;
use crate::ops::element::convert;
use crate::ops::fused::{self, plus};
use crate::ops::words::MAX_TERMS;
use crate::ops::{self, Op};

const BY_OUTPUT: Sharing = Sharing::Along(0);
/// A float32 holds a sum of so many products of bytes exactly.
const MAX_FLOAT_TERMS: i64 = (1 << 24) / (255 * 255);

/// The optional int32 bias at `position` as floats. Its scale is the product of those at `scales`.
fn bias(op: &mut Op, position: usize, scales: [usize; 2], factor: f32) -> Lowered<Option<Value>> {
    let Some(bias) = op.optional(position) else { return Ok(None) };
    let [a, b] = [op.input(scales[0])?, op.input(scales[1])?];
    require!(a.elements() == 1, "a bias needs one scale for all of the data, not {:?}", a.shape);
    let operands = [&bias, &a.reshape(&[])?, &b];
    op.graph.map("bias", operands, |[bias, a, b]| bias.cast(DType::F32) * (a * b * factor)).map(Some)
}

pub(in crate::ops) fn conv(op: &mut Op) -> Lowered<Value> {
    let x = decoded(op, [0, 1, 2], BY_ROW)?;
    let weight = decoded(op, [3, 4, 5], BY_OUTPUT)?;
    let bias = bias(op, 8, [1, 4], 1.0)?;
    let y = op.with_inputs(vec![Some(x), Some(weight), bias], ops::conv::conv)?;
    encoded(op, &y, [6, 7], 0)
}

pub(in crate::ops) fn matmul(op: &mut Op) -> Lowered<Value> {
    let a = decoded(op, [0, 1, 2], BY_ROW)?;
    let b = decoded(op, [3, 4, 5], BY_COLUMN)?;
    let y = op.with_inputs(vec![Some(a), Some(b)], ops::matmul::matmul)?;
    encoded(op, &y, [6, 7], 0)
}

pub(in crate::ops) fn gemm(op: &mut Op) -> Lowered<Value> {
    let a = decoded(op, [0, 1, 2], BY_ROW)?;
    let b = decoded(op, [3, 4, 5], if op.flag("transB", false)? { BY_OUTPUT } else { BY_COLUMN })?;
    let c = bias(op, 6, [1, 4], op.float("alpha", 1.0)?)?;
    let y = op.with_inputs(vec![Some(a), Some(b), c], ops::matmul::gemm)?;
    if op.optional(7).is_some() { encoded(op, &y, [7, 8], 0) } else { Ok(y) }
}

/// Applies `lowering`, which sums so many `terms`, to two inputs less their zero points.
fn in_integers(op: &mut Op, sharings: [Sharing; 2], terms: Size, lowering: Lowering) -> Lowered<Value> {
    let dtype = if terms <= MAX_FLOAT_TERMS { DType::F32 } else { DType::F64 };
    let mut centred = Vec::new();
    for (position, sharing) in sharings.into_iter().enumerate() {
        let x = op.input(position)?;
        let coding = Coding::of(op, None, position + 2, op.format(position)?, sharing)?;
        centred.push(Some(coding.decode(op.graph, &x, dtype)?));
    }
    let sums = op.with_inputs(centred, lowering)?;
    op.gives(Format::int32());
    // What is only widened does not wrap.
    if terms <= MAX_TERMS { op.graph.widened(&sums, DType::I64) } else { convert(op.graph, &sums, DType::I64) }
}

pub(in crate::ops) fn conv_integer(op: &mut Op) -> Lowered<Value> {
    let terms = op.ranked(1, 3)?.shape[1..].iter().product();
    in_integers(op, [BY_ROW, BY_OUTPUT], terms, ops::conv::conv)
}

pub(in crate::ops) fn matmul_integer(op: &mut Op) -> Lowered<Value> {
    let a = op.ranked(0, 1)?;
    in_integers(op, [BY_ROW, BY_COLUMN], a.shape[a.rank() - 1], ops::matmul::matmul)
}

/// The product of `a` and `b`, plus the optional input at `bias`.
fn biased_product(op: &mut Op, a: Value, b: Value, bias: usize) -> Lowered<Value> {
    let y = op.with_inputs(vec![Some(a), Some(b)], ops::matmul::matmul)?;
    let bias = op.optional(bias);
    plus(op.graph, &y, bias)
}

pub(in crate::ops) fn matmul_to_float(op: &mut Op) -> Lowered<Value> {
    // ONNX Runtime's fusion may write the scales in either order, and its kernel tells them by their shapes.
    let (first, second) = (op.input(2)?, op.input(3)?);
    let is_swapped = match (&first.shape[..], &second.shape[..]) {
        ([.., columns], _) if first.elements() > 1 => *columns != 1,
        (_, [.., rows, _]) => *rows != 1,
        _ => false,
    };
    let (of_a, of_b) = if is_swapped { (3, 2) } else { (2, 3) };
    let a = decoded(op, [0, of_a, 4], BY_ROW)?;
    let b = decoded(op, [1, of_b, 5], BY_COLUMN)?;
    biased_product(op, a, b, 6)
}

pub(in crate::ops) fn dynamic_matmul(op: &mut Op) -> Lowered<Value> {
    let a = op.input(0)?;
    let coding = spanning(op.graph, &a)?;
    let integers = coding.encode(op.graph, &a)?;
    let a = coding.decode(op.graph, &integers, DType::F32)?;
    let b = decoded(op, [1, 2, 3], BY_COLUMN)?;
    biased_product(op, a, b, 4)
}

pub(in crate::ops) fn attention(op: &mut Op) -> Lowered<Value> {
    let x = decoded(op, [0, 3, 6], BY_ROW)?;
    let weights = decoded(op, [1, 4, 7], BY_COLUMN)?;
    op.with_inputs(vec![Some(x), Some(weights), op.optional(2), op.optional(5), op.optional(8)], fused::attention)
}
