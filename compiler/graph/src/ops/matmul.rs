//! Matrix products. The right operand is always laid out `[batch.., k, n]`, so that `n` is the vector axis.

use foresee_program::{BinaryOp, ReduceOp, Scalar};

use super::Op;
use super::arithmetic::combine;
use super::contraction::Contraction;
use super::shape::{as_matrix, without_axes};
use crate::error::{Lowered, require};
use crate::ir::{Core, Formula, Graph, Role, Value};
use crate::shapes::{axes_in, broadcast_shape, replaced};

/// `x` without the literal factors that were last applied to it, and their product.
fn unscaled(graph: &Graph, x: &Value) -> (Value, f32) {
    let node = &graph[x.node];
    if let Some(compute) = node.compute().filter(|compute| compute.role == Role::Light)
        && let Formula::Binary(op @ (BinaryOp::Mul | BinaryOp::Div), source, factor) = &compute.body
        && let (Formula::Load(source, index), Formula::Literal(Scalar::F32(factor))) = (&**source, &**factor)
        && factor.is_normal()
    {
        let index = index.substitute(&x.index.digits(&node.shape));
        return (
            Value { node: *source, index, ..x.clone() },
            if *op == BinaryOp::Mul { *factor } else { 1.0 / factor },
        );
    }
    (x.clone(), 1.0)
}

pub(super) fn scaled(graph: &mut Graph, x: &Value, factor: f64) -> Lowered<Value> {
    if factor == 1.0 { Ok(x.clone()) } else { graph.map("scale", [x], |[x]| x * factor) }
}

/// The product of `[batch.., m, k]` and `[batch.., k, n]`, with the result's axes in memory in `order` if given.
pub(super) fn product(graph: &mut Graph, a: &Value, b: &Value, order: Option<Vec<usize>>) -> Lowered<Value> {
    let (a_batch, a_matrix) = a.shape.split_at(a.rank() - 2);
    let (b_batch, b_matrix) = b.shape.split_at(b.rank() - 2);
    let m = a_matrix[0];
    let k = a_matrix[1];
    let n = b_matrix[1];
    require!(k == b_matrix[0], "cannot multiply {:?} by {:?}", a.shape, b.shape);
    let shape = [&broadcast_shape(&[a_batch, b_batch])?[..], &[m, n]].concat();
    if a.elements() == 0 || b.elements() == 0 {
        return graph.generate("zeros", &shape, |_| Formula::number(a.dtype, 0.0));
    }
    // Attention scales its queries and keys. That would be a task for each; on the result it is an epilogue.
    let split = |x: &Value| if graph.is_constant(b) { (x.clone(), 1.0) } else { unscaled(graph, x) };
    let (a, a_scale) = split(a);
    let (b, b_scale) = split(b);
    let sums = if b.elements() == k * n {
        with_one_matrix(graph, &a, &b)?.reshape(&shape)?
    } else {
        let a = graph.operand("left", &a)?;
        let b = graph.operand("right", &b)?;
        let reduction = Some((ReduceOp::Sum, &[k][..]));
        let row = shape.len() - 2;
        let column = shape.len() - 1;
        let order = order.unwrap_or_else(|| (0..shape.len()).collect());
        graph.laid_out("matmul", Role::Anchor(Core::BatchMatmul), (&shape, &order), reduction, |axes, k| {
            a.broadcast_at(&[&axes[..column], k].concat())
                * b.broadcast_at(&[&axes[..row], k, &axes[column..]].concat())
        })?
    };
    scaled(graph, &sums, (a_scale * b_scale).into())
}

/// The product of all the rows of `a` with the one matrix in `b`.
fn with_one_matrix(graph: &mut Graph, a: &Value, b: &Value) -> Lowered<Value> {
    let matrix = &b.shape[b.rank() - 2..];
    let rows = [a.elements() / matrix[0], matrix[0]];
    let core = if graph.is_constant(b) { Core::Dense } else { Core::BatchMatmul };
    let (x, weight) = (a.reshape(&rows)?, b.reshape(matrix)?);
    let given = Contraction { name: "matmul", core, x: &x, weight: &weight, slides: &[] };
    if let Some(encodings) = given.encodings(graph) {
        return given.in_words(graph, &encodings);
    }
    let left = graph.operand("left", a)?.reshape(&rows)?;
    let right = graph.operand("right", b)?.reshape(matrix)?;
    Contraction { weight: &right, ..given }.in_floats(graph, &left, false)
}

/// The order of a transpose that follows, if it keeps the last axis last. Writing the product in that order
/// is as fast, and makes the transpose free: this is how attention heads are merged.
pub(super) fn order_wanted(op: &Op, rank: usize) -> Option<Vec<usize>> {
    let transpose = op.follower.filter(|node| node.op_type == "Transpose")?;
    let order = axes_in(&transpose.attribute.iter().find(|attribute| attribute.name == "perm")?.ints, rank).ok()?;
    (order.len() == rank && order[rank - 1] == rank - 1).then_some(order)
}

pub(super) fn matmul(op: &mut Op) -> Lowered<Value> {
    let a = op.ranked(0, 1)?;
    let b = op.ranked(1, 1)?;
    multiply(op, &a, &b)
}

/// The product as NumPy has it, in which an operand may be a vector.
pub(super) fn multiply(op: &mut Op, a: &Value, b: &Value) -> Lowered<Value> {
    let left = if a.rank() == 1 { a.along(1, 2)? } else { a.clone() };
    let right = if b.rank() == 1 { b.along(0, 2)? } else { b.clone() };
    let rank = left.rank().max(right.rank());
    let order = order_wanted(op, rank);
    let y = product(op.graph, &left, &right, order)?;
    let vector_axes = [(a.rank() == 1).then_some(rank - 2), (b.rank() == 1).then_some(rank - 1)];
    without_axes(&y, &vector_axes.into_iter().flatten().collect::<Vec<_>>())
}

pub(super) fn gemm(op: &mut Op) -> Lowered<Value> {
    let oriented = |position: usize, flag: &str| {
        let x = op.ranked(position, 1)?;
        let mut order: Vec<usize> = (0..x.rank()).collect();
        if op.flag(flag, false)? && x.rank() > 1 {
            order.swap(x.rank() - 2, x.rank() - 1);
        }
        x.permute(&order)
    };
    let a = oriented(0, "transA")?;
    let b = oriented(1, "transB")?;
    let alpha = op.float("alpha", 1.0)?;
    let beta = op.float("beta", 1.0)?;
    require!(b.rank() == 2, "input 1 is {:?}, but must be a matrix", b.shape);
    require!(a.dtype.is_float() || (alpha, beta) == (1.0, 1.0), "alpha and beta must be 1 for integers");
    let y = product(op.graph, &as_matrix(&a, a.rank() - 1)?, &b, None)?;
    let y = scaled(op.graph, &y.reshape(&replaced(&a.shape, a.rank() - 1, b.shape[1]))?, alpha.into())?;
    let Some(c) = op.optional(2).filter(|_| beta != 0.0) else { return Ok(y) };
    let c = scaled(op.graph, &c, beta.into())?.as_weight().broadcast(&y.shape)?;
    combine(op.graph, BinaryOp::Add, &y, &c)
}
