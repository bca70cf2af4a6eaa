//! Random products of narrow numbers. All their values are exact in float32, so no order of adding changes a result.

use crate::tasks::{at, size};
use foresee_program::{BinaryOp, DType, DagBuilder, Expr, ReduceOp, StageId, Task, UnaryOp};
use rand::Rng;

/// Rows, terms and columns.
type Sizes = [i64; 3];

/// Integer sums, a residual of bytes, and bytes again, some of which saturate or tie.
fn bytes(dag: &mut DagBuilder, [rows, terms, columns]: Sizes) -> Vec<StageId> {
    let x = dag.input("x", &[rows, terms], DType::I32);
    let weight = dag.constant("w", &[terms, columns], DType::I32);
    let skip = dag.input("skip", &[rows, columns], DType::U8);
    let sums = dag.reduce("sums", &[rows, columns], ReduceOp::Sum, &[terms], |i, r| {
        at(x, [&i[0], &r[0]]).binary(BinaryOp::ByteDot, at(weight, [&r[0], &i[1]]))
    });
    let level =
        |i: &[Expr]| sums.at(i.to_vec()).cast(DType::F32) * (1.0 / 512.0) + skip.at(i.to_vec()).cast(DType::F32);
    vec![dag.compute("y", &[rows, columns], |i| level(i).unary(UnaryOp::Round).cast(DType::U8))]
}

fn pairs(dag: &mut DagBuilder, [rows, terms, columns]: Sizes) -> Vec<StageId> {
    let x = dag.input("x", &[2, rows, terms], DType::F32);
    let weight = dag.constant("w", &[2, terms, columns], DType::F32);
    let paired = |halves: StageId, i: &[Expr]| {
        let half = |n: i64| at(halves, [&Expr::Int(n), &i[0], &i[1]]);
        half(0).binary(BinaryOp::Pair, half(1))
    };
    let x = dag.compute("left", &[rows, terms], |i| paired(x, i));
    let weight = dag.compute("right", &[terms, columns], |i| paired(weight, i));
    vec![dag.reduce("sums", &[rows, columns], ReduceOp::Sum, &[terms], |i, r| {
        at(x, [&i[0], &r[0]]).binary(BinaryOp::PairDot, at(weight, [&r[0], &i[1]]))
    })]
}

/// Nibbles with a scale of the type `half` for each word.
fn nibbles(dag: &mut DagBuilder, [rows, terms, columns]: Sizes, half: DType) -> Vec<StageId> {
    let x = dag.input("x", &[rows, terms, 8], DType::F32);
    let words = dag.constant("w", &[terms, columns], DType::I32);
    let scales = dag.constant("s", &[terms, columns], half);
    vec![dag.reduce("sums", &[rows, columns], ReduceOp::Sum, &[terms, 8], |i, r| {
        let level = at(words, [&r[0], &i[1]]).binary(BinaryOp::Nibble, r[1].clone().cast(DType::I32));
        at(x, [&i[0], &r[0], &r[1]]) * (level * at(scales, [&r[0], &i[1]]).cast(DType::F32))
    })]
}

/// The kind of task follows from `number`, and its sizes from `rng`.
pub fn random_task(number: u64, rng: &mut impl Rng) -> Task {
    let mut dag = DagBuilder::default();
    let sizes = [size(rng, 17), size(rng, 23), 7 + size(rng, 53)];
    let outputs = match number % 5 {
        0 | 1 => bytes(&mut dag, sizes),
        2 => pairs(&mut dag, sizes),
        3 => nibbles(&mut dag, sizes, DType::F16),
        _ => nibbles(&mut dag, sizes, DType::BF16),
    };
    Task::new("test", Vec::new(), dag.finish(&outputs).unwrap())
}
