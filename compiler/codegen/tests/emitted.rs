//! The C of a typical kernel, for review.

use foresee_codegen::{Kernel, symbol_prefix};
use foresee_program::{BinaryOp, DType, DagBuilder, Isa, Machine, ReduceOp, Task, lower};
use foresee_space::Space;

#[test]
fn a_dense_layer_with_a_tail() {
    let mut dag = DagBuilder::default();
    let x = dag.input("x", &[7, 128], DType::F32);
    let w = dag.constant("w", &[128, 16], DType::F32);
    let product = dag.reduce("product", &[7, 16], ReduceOp::Sum, &[128], |i, k| {
        x.at([i[0].clone(), k[0].clone()]) * w.at([k[0].clone(), i[1].clone()])
    });
    let y = dag.compute("y", &[7, 16], |i| product.at(i.to_vec()).binary(BinaryOp::Max, 0.0));
    let task = Task::new("dense", Vec::new(), dag.finish(&[y]).unwrap());
    let machine = Machine::generic(Isa::Avx2, 2);
    let nest = lower(&task, Space::new(&task, &machine).default_schedule()).unwrap();
    insta::assert_snapshot!(Kernel::emit(&nest, &machine).phases[0].body);
}

#[test]
fn any_name_makes_a_safe_prefix() {
    let prefixes = ["resnet18", "my model.v2", "3d", "", "fs", "../é"].map(symbol_prefix);
    assert_eq!(prefixes, ["resnet18", "my_model_v2", "net_3d", "net_", "net_fs", "net_____"]);
    let taken = ["r", "X", "features", "Math", "m", "pthread", "rr"].map(symbol_prefix);
    assert_eq!(taken, ["net_r", "net_X", "net_features", "net_Math", "net_m", "net_pthread", "rr"]);
}
