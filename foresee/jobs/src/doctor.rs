//! Checks that this machine can tune.

use crate::{Error, Target};
use foresee_dataset::Toolchain;
use foresee_measure::{Batch, MeasureError, Measurer};
use foresee_program::{DType, DagBuilder, Machine, ReduceOp, Task};
use foresee_space::Space;
use serde::Serialize;

const SIZE: i64 = 256;

/// What a working machine looks like.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Diagnosis {
    /// The machine, with its probes.
    pub machine: Machine,
    /// The compiler and code generator.
    pub toolchain: Toolchain,
    /// The speed of an untuned 256 by 256 matrix product.
    pub matmul_gflops: f64,
}

/// Compiles a kernel, checks it against the interpreter and times it, just as tuning would.
pub fn diagnose(target: Target) -> Result<Diagnosis, Error> {
    let mut measurer = target.measurer(0)?;
    let mut dag = DagBuilder::default();
    let a = dag.input("a", &[SIZE, SIZE], DType::F32);
    let b = dag.constant("b", &[SIZE, SIZE], DType::F32);
    let product = dag.reduce("product", &[SIZE, SIZE], ReduceOp::Sum, &[SIZE], |i, k| {
        a.at([i[0].clone(), k[0].clone()]) * b.at([k[0].clone(), i[1].clone()])
    });
    let task = Task::new("dense", Vec::new(), dag.finish(&[product]).expect("a matrix product is well-typed"));
    let candidates = [Space::new(&task, measurer.machine()).default_schedule().clone()];
    let measured =
        measurer.measure(&Batch { task: &task, candidates: &candidates, best: None, weight_bytes: 0 })?.swap_remove(0);
    let seconds = measured.latency().unwrap_or_default().as_secs_f64();
    if let Some(failure) = measured.failure {
        return Err(MeasureError::DefaultKernel { task: task.key(), failure }.into());
    }
    let mut machine = measurer.machine().clone();
    machine.probes = measurer.probe()?;
    let toolchain = measurer.toolchain().clone();
    Ok(Diagnosis { machine, toolchain, matmul_gflops: task.flops() / seconds / 1e9 })
}
