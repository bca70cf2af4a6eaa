//! Layer norms of a residual sum, and of a sum of embeddings.

use foresee_program::{BinaryOp, DType, ReduceOp, Size};

use super::plus;
use crate::error::{Lowered, refuse, require};
use crate::ir::{Core, Formula, Index, Value};
use crate::onnx::Format;
use crate::ops::Op;
use crate::ops::arithmetic::combine;
use crate::ops::indexing::check_ranges;
use crate::ops::norm::{affine, give_statistics, inverse, spread, standardize};

const DEFAULT_EPSILON: f32 = 1e-12;

/// The input with its bias, plus the residual. The bias comes first, so that it joins the product before it.
fn residual_sum(op: &mut Op, bias: usize) -> Lowered<Value> {
    let x = op.ranked(0, 1)?;
    let bias = op.optional(bias);
    let residual = op.input(1)?;
    let biased = plus(op.graph, &x, bias)?;
    plus(op.graph, &biased, Some(residual))
}

pub(in crate::ops) fn skip_layer_norm(op: &mut Op) -> Lowered<Value> {
    let sum = residual_sum(op, 4)?;
    let epsilon = op.float("epsilon", DEFAULT_EPSILON)?;
    let scale = op.input(2)?;
    let shift = op.optional(3);
    let [standard, mean, deviation] = standardize(op.graph, &sum, &[sum.rank() - 1], epsilon)?;
    let inverse = inverse(op.graph, &deviation)?;
    give_statistics(op, &[mean, inverse])?;
    op.extra_outputs.push(sum);
    affine(op.graph, &standard, &scale, shift.as_ref())
}

pub(in crate::ops) fn skip_root_mean_square(op: &mut Op) -> Lowered<Value> {
    let sum = residual_sum(op, 3)?;
    let epsilon = op.float("epsilon", DEFAULT_EPSILON)?;
    let scale = op.input(2)?;
    let spread = spread(op.graph, &sum, &[sum.rank() - 1], epsilon)?;
    let standard = combine(op.graph, BinaryOp::Div, &sum, &spread)?;
    // It takes no mean away.
    let mean = op.graph.generate("mean", &spread.shape, |_| Formula::from(0.0))?;
    let inverse = inverse(op.graph, &spread)?;
    give_statistics(op, &[mean, inverse])?;
    op.extra_outputs.push(sum);
    affine(op.graph, &standard, &scale, None)
}

/// For each of `ids`, that row of the table at `position`.
fn rows(op: &mut Op, position: usize, ids: &Value) -> Lowered<Value> {
    let table = op.input(position)?;
    let [count @ Size::Fixed(1..), width] = table.shape[..] else {
        refuse!("input {position} is {:?}, and no table", table.shape)
    };
    require!(ids.dtype == DType::I64 && ids.rank() == 2, "ids must be integers of shape [batch, sequence]");
    check_ranges(op, ids, vec![(0.into(), count - 1)])?;
    let table = op.graph.kept_narrow(&table)?;
    op.graph.generate("gather", &[ids.shape[0], ids.shape[1], width], |axes| {
        table.at(&[Index::within(ids.at(&axes[..2]), count), axes[2].clone()])
    })
}

pub(in crate::ops) fn embed_layer_norm(op: &mut Op) -> Lowered<Value> {
    // Its CPU kernel counts the tokens whatever this says.
    op.irrelevant("mask_index_type");
    let epsilon = op.float("epsilon", DEFAULT_EPSILON)?;
    let ids = op.input(0)?;
    let words = rows(op, 2, &ids)?;
    let places = match op.optional(8) {
        Some(positions) => rows(op, 3, &positions)?,
        None => {
            let table = op.ranked(3, 2)?;
            require!(ids.shape[1] <= table.shape[0], "{} tokens exceed {} positions", ids.shape[1], table.shape[0]);
            table.slice(0, 0, ids.shape[1], 1)?
        }
    };
    let segments = op.optional(1).map(|segments| rows(op, 4, &segments)).transpose()?;
    let sum = plus(op.graph, &words, Some(places))?;
    let sum = plus(op.graph, &sum, segments)?;

    let counts = match op.shaped(7, &ids.shape)? {
        Some(mask) => {
            let ones = op.graph.map("ones", [&mask], |[mask]| mask.equals(1).cast(DType::I64))?;
            op.graph.reduce(Core::Reduce, ReduceOp::Sum, &ones, &[1])?.reshape(&ids.shape[..1])?
        }
        None => op.graph.generate("zeros", &ids.shape[..1], |_| 0.into())?,
    };
    op.output_formats.insert(1, Format::int32());
    op.extra_outputs = vec![counts, sum.clone()];
    let scale = op.input(5)?;
    let shift = op.input(6)?;
    let [standard, ..] = standardize(op.graph, &sum, &[2], epsilon)?;
    affine(op.graph, &standard, &scale, Some(&shift))
}
