//! `MatMulNBits`: floats times 4-bit weights, with a scale for each block of a column.
//!
//! Eight weights of a column share a word. A kernel unpacks them as it goes, once for all the rows of its tile.

use foresee_program::{BinaryOp, DType, ReduceOp};

use super::coding::bytes_of;
use crate::error::{Lowered, require};
use crate::ir::{Core, Formula, Graph, Index, Role, Value};
use crate::narrowing::Narrowing;
use crate::onnx::Format;
use crate::ops::Op;
use crate::ops::fused::plus;
use crate::ops::movement::at_or;
use crate::shapes::{replaced, shape, volume};

const PER_WORD: i64 = 8;
/// The zero point that [`BinaryOp::Nibble`] takes away.
const MIDDLE: f32 = 8.0;

/// Numbers that come as `[columns, blocks]`, laid out as `[blocks, columns]`.
fn by_block(graph: &mut Graph, numbers: &Value, [columns, blocks]: [i64; 2]) -> Lowered<Value> {
    graph.whole(&numbers.reshape(&shape![columns, blocks])?.permute(&[1, 0])?)
}

/// How far the zero point of each block lies above the middle, if the node has them.
fn zeros(op: &mut Op, [columns, blocks]: [i64; 2]) -> Lowered<Option<Value>> {
    let Some(given) = op.optional(3) else { return Ok(None) };
    let zeros = if given.dtype.is_float() {
        op.graph.map("zeros", [&given], |[zero]| zero - MIDDLE)?
    } else {
        let pairs = given.reshape(&shape![columns, (blocks + 1) / 2])?;
        op.graph.generate("zeros", &shape![columns, blocks], |axes| {
            let (pair, half) = axes[1].div_mod(2);
            let byte = pairs.at(&[axes[0].clone(), pair]);
            Formula::from(half).equals(0).select(&byte % 16, &byte / 16).cast(DType::F32) - MIDDLE
        })?
    };
    by_block(op.graph, &zeros, [columns, blocks]).map(Some)
}

/// The weights as `[blocks, words of a block, columns]`.
fn words(op: &mut Op, [columns, blocks]: [i64; 2], length: i64) -> Lowered<Value> {
    let given = op.input(1)?;
    let is_bytes = op.format(1)?.code() == Format::uint8().code();
    require!(is_bytes && op.graph.is_constant(&given), "the weights must be a constant of uint8");
    let shape = shape![columns, blocks, length / PER_WORD];
    require!(given.elements() == volume(&shape)? * 4, "weights of {:?} do not fit K, N and block_size", given.shape);
    let bytes = bytes_of(op.graph, &given, Format::uint8())?;
    let words = op.graph.narrowed(&bytes, Narrowing::Joined, &shape)?;
    op.graph.whole(&words.permute(&[1, 2, 0])?)
}

/// `[rows, depth]` in row-major order, with zeros up to the `padded` depth.
fn padded_rows(graph: &mut Graph, rows: &Value, padded: i64) -> Lowered<Value> {
    if rows.shape[1] == padded {
        return graph.operand("left", rows);
    }
    graph.stage("pad", Role::Operand, &shape![rows.shape[0], padded], None, |axes, _| at_or(rows, axes, 0.0.into()))
}

pub(in crate::ops) fn matmul_nbits(op: &mut Op) -> Lowered<Value> {
    // It is the least precision that the file allows, and float32 is the most.
    op.irrelevant("accuracy_level");
    op.only_default("weight_prepacked", 0)?;
    let bits = op.int("bits", 4)?;
    require!(bits == 4, "weights of {bits} bits are not supported, only those of 4");
    require!(op.optional(4).is_none(), "weights in reordered groups (g_idx) are not supported");
    let [depth, columns, length] = [op.required_int("K")?, op.required_int("N")?, op.required_int("block_size")?];
    require!(length > 0 && length % PER_WORD == 0, "block_size is {length}, but must be a multiple of {PER_WORD}");
    let x = op.ranked(0, 1)?;
    let last = x.rank() - 1;
    let fits = x.dtype == DType::F32 && x.shape[last] == depth && depth > 0 && columns > 0;
    require!(fits, "cannot multiply {} {:?} by [{depth}, {columns}]", x.dtype, x.shape);

    let grid = [columns, (depth - 1) / length + 1];
    let words = words(op, grid, length)?;
    let zeros = zeros(op, grid)?;
    let scales = op.input(2)?;
    let scales = by_block(op.graph, &scales, grid)?;
    let scales = op.graph.kept_half(&scales)?;
    let rows = padded_rows(op.graph, &x.reshape(&shape![x.elements() / depth, depth])?, grid[1] * length)?;
    let extents = shape![grid[1], length / PER_WORD, PER_WORD];
    let shape = shape![rows.shape[0], columns];
    let sums = op.graph.stage(
        "matmul",
        Role::Anchor(Core::Dense),
        &shape,
        Some((ReduceOp::Sum, &extents)),
        |axes, terms| {
            let of_block = [terms[0].clone(), axes[1].clone()];
            let word = words.at(&[&terms[..2], &axes[1..]].concat());
            let level = word.binary(BinaryOp::Nibble, Formula::from(&terms[2]).cast(DType::I32));
            let level = zeros.iter().fold(level, |level, zeros| level - zeros.at(&of_block));
            rows.at(&[axes[0].clone(), Index::flat(terms, &extents)]) * (level * scales.at(&of_block))
        },
    )?;
    let bias = op.optional(5);
    plus(op.graph, &sums.reshape(&replaced(&x.shape, last, columns))?, bias)
}
