//! Quantizing by the range that a tensor has in each run.

use foresee_program::{DType, ReduceOp, UnaryOp};

use super::coding::{BY_ROW, Coding};
use crate::error::{Lowered, require};
use crate::ir::{Core, Formula, Graph, Value};
use crate::onnx::Format;
use crate::ops::Op;
use crate::shapes::shape;

const LARGEST_BYTE: f32 = 255.0;
const MAX_WIDTH: i64 = 128;
const MAX_PARTS: i64 = 8;

/// The least or the greatest element. Threads take a part each, and keep a row of extremes, since a single one would
/// wait for its last comparison at every step.
fn extreme(graph: &mut Graph, x: &Value, op: ReduceOp) -> Lowered<Value> {
    let count = x.elements();
    let divides = |divisor: i64| count.exact_quotient(divisor).is_some();
    let width = (0..=MAX_WIDTH.ilog2()).map(|power| 1 << power).rfind(|&width| divides(width)).unwrap_or(1);
    let parts = (1..=MAX_PARTS).rfind(|parts| divides(width * parts)).unwrap_or(1);
    let rows = x.permute(&x.order())?.reshape(&shape![parts, count / width / parts, width])?;
    let of_parts = graph.reduce(Core::Reduce, op, &rows, &[1])?;
    graph.reduce(Core::Reduce, op, &of_parts, &[0, 2])?.reshape(&[])
}

/// The coding whose bytes span `x` and zero.
pub(super) fn spanning(graph: &mut Graph, x: &Value) -> Lowered<Coding> {
    require!(x.dtype == DType::F32, "the input is {}, but must be float32", x.dtype);
    let least = extreme(graph, x, ReduceOp::Min)?;
    let greatest = extreme(graph, x, ReduceOp::Max)?;
    // A task has one result, so this one holds both numbers.
    let both = graph.generate("coding", &shape![2], |axes| {
        let low = least.at(&[]).min(0.0);
        let span = greatest.at(&[]).max(0.0) - &low;
        let scale = span.clone().equals(0.0).select(1.0, span / LARGEST_BYTE);
        let zero = (Formula::from(0.0) - low / &scale).max(0.0).min(LARGEST_BYTE).unary(UnaryOp::Round);
        Formula::from(&axes[0]).lt(1).select(scale, zero)
    })?;
    let part = |position: i64| both.slice(0, position, 1, 1)?.reshape(&[]);
    Ok(Coding { scale: Some(part(0)?), zero: part(1)?, format: Format::uint8(), sharing: BY_ROW })
}

pub(in crate::ops) fn dynamic_quantize_linear(op: &mut Op) -> Lowered<Value> {
    let x = op.input(0)?;
    let coding = spanning(op.graph, &x)?;
    let zero = op.graph.widened(&coding.zero, DType::I64)?;
    op.extra_outputs = coding.scale.iter().cloned().chain([zero]).collect();
    op.gives(coding.format);
    op.output_formats.insert(2, coding.format);
    coding.encode(op.graph, &x)
}
