//! Tasks, and reading rows by column name.

use foresee_featurize::{Features, Schema};
use foresee_program::{DType, DagBuilder, ReduceOp, Task};

/// Stages: 0 data, 1 weights, 2 product, 3 bias, 4 sum.
pub fn dense(rows: i64, columns: i64, terms: i64) -> Task {
    let mut dag = DagBuilder::default();
    let x = dag.input("x", &[rows, terms], DType::F32);
    let w = dag.constant("w", &[columns, terms], DType::F32);
    let product = dag.reduce("product", &[rows, columns], ReduceOp::Sum, &[terms], |i, k| {
        x.at([i[0].clone(), k[0].clone()]) * w.at([i[1].clone(), k[0].clone()])
    });
    let bias = dag.constant("bias", &[columns], DType::F32);
    let y = dag.compute("y", &[rows, columns], |i| product.at(i.to_vec()) + bias.at([i[1].clone()]));
    Task::new("dense", Vec::new(), dag.finish(&[y]).unwrap())
}

pub fn column(name: &str) -> usize {
    Schema::current().columns.iter().position(|column| column == name).unwrap_or_else(|| panic!("no column {name}"))
}

/// The stored value of one column in each row.
pub fn values(features: &Features, name: &str) -> Vec<f32> {
    let column = column(name);
    features.rows().map(|row| row[column]).collect()
}
