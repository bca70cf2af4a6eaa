//! What the vector IR makes of each kind of expression.

use foresee_program::{
    Annotation, BinaryOp, DType, DagBuilder, Expr, Isa, Machine, Plan, ReduceOp, Schedule, StageId, Step, Task,
    UnaryOp, VectorNest, lower,
};

const FLOATS: StageId = StageId(0);
const INTEGERS: StageId = StageId(1);

/// The listing of the stage that `define` adds, with its last loop vectorized for AVX2.
fn listing(last_loop: usize, define: impl FnOnce(&mut DagBuilder) -> StageId) -> String {
    let mut dag = DagBuilder::default();
    dag.input("x", &[128], DType::F32);
    dag.input("n", &[128], DType::I64);
    let y = define(&mut dag);
    let task = Task::new("test", Vec::new(), dag.finish(&[y]).unwrap());
    let vectorize = Step::Annotate { stage: y.0, iter: last_loop, annotation: Annotation::Vectorize };
    let nest = lower(&task, &Schedule::direct(vec![vectorize])).unwrap();
    VectorNest::on_cpu(&nest, Isa::Avx2, &Plan::all(&nest, &Machine::generic(Isa::Avx2, 1))).to_string()
}

fn elementwise(body: impl Fn(Expr) -> Expr) -> String {
    listing(0, |dag| dag.compute("y", &[64], |i| body(i[0].clone())))
}

#[test]
fn each_kind_of_expression_gets_its_instructions() {
    let x = |i: Expr| FLOATS.at([i]);
    let cases = [
        ("a sum of a product", elementwise(|i| x(i) * 2.0 + 1.0)),
        ("a fixed step", elementwise(|i| x(i * 2))),
        ("an index from data", elementwise(|i| x(INTEGERS.at([i])))),
        ("a cast", elementwise(|i| INTEGERS.at([i.clone()]).cast(DType::F32) + x(i))),
        ("a function without a vector form", elementwise(|i| x(i).unary(UnaryOp::Log).unary(UnaryOp::Exp))),
        ("a choice by value", elementwise(|i| x(i.clone()).binary(BinaryOp::Lt, 0.0).select(0.0, x(i)))),
        ("a join between vectors", elementwise(|i| i.clone().binary(BinaryOp::Lt, 16).select(x(i), 0.0))),
        ("a join inside a vector", elementwise(|i| i.clone().binary(BinaryOp::Lt, 13).select(x(i), 0.0))),
        ("integers", elementwise(|i| INTEGERS.at([i]) + 1)),
        (
            "a dot product",
            listing(1, |dag| dag.reduce("y", &[2], ReduceOp::Sum, &[64], |i, k| x(i[0].clone()) * x(k[0].clone()))),
        ),
    ];
    insta::assert_snapshot!(cases.map(|(name, listing)| format!("# {name}\n{listing}")).join("\n"));
}
