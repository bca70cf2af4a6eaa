//! The `foresee` command as its users run it, on small ONNX files, with real kernels and real timings.

mod adapting;
mod bad_files;
mod collecting;
#[path = "../cuda_on_cpu/mod.rs"]
mod cuda_on_cpu;
mod elsewhere;
mod embedding;
mod experience;
mod exported;
mod faults;
mod fleet;
mod gpus;
mod holding_out;
mod importing;
mod learning;
mod logins;
mod low_precision;
mod nats;
mod numbers;
#[path = "../../compiler/graph/tests/common/mod.rs"]
mod onnx;
mod outages;
mod outputs;
mod own_model;
mod ownership;
mod pipeline;
mod ports;
mod ranges;
mod reports;
mod resuming;
mod rewriting;
mod selecting;
mod support;
mod workbench;
