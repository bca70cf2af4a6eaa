//! Small tasks and records. The tests of collecting, in `tune`, use them too.

use std::time::Duration;

use foresee_dataset::{Measurement, Toolchain};
use foresee_program::{DType, DagBuilder, Isa, Machine, Schedule, Step, Task};

/// Tasks of one length share their core key, whatever the factor.
pub fn scale(length: i64, factor: f32) -> Task {
    let mut dag = DagBuilder::default();
    let x = dag.input("x", &[length], DType::F32);
    let y = dag.compute("y", &[length], |i| x.at(i.to_vec()) * factor);
    Task::new("scale", vec!["Mul".into()], dag.finish(&[y]).unwrap())
}

pub fn machine() -> Machine {
    Machine::generic(Isa::Avx2, 2)
}

pub fn toolchain() -> Toolchain {
    Toolchain { compiler: "cc 1.0".into(), codegen: 1 }
}

/// Distinct for each number.
pub fn schedule(number: usize) -> Schedule {
    Schedule::direct(vec![Step::Split { stage: 1, iter: 0, lengths: vec![number as i64 + 1], inner_first: true }])
}

pub fn timed(microseconds: u64) -> Measurement {
    Measurement { timings: vec![Duration::from_micros(microseconds)], ..Measurement::default() }
}
