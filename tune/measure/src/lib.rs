//! Compiles, checks and times candidates in child processes.
//!
//! A [`Measurer`] turns a [`Batch`] of schedules into [`Measurement`]s. [`LocalMeasurer`] does so on this machine:
//! `kernel_compiler` compiles, `worker` runs, and `check_data` and `compare` decide what is right. `timing` decides how
//! often each kernel runs, and `winners` which one replaces the best, both by a `clock`. `gpu` finds GPUs and compiles
//! for them, and `pool` shares a batch among them. [`Library`] loads and runs a whole network.
//!
//! ```
//! use foresee_measure::{Batch, Compiler, LocalMeasurer, Measurer, host_machine};
//! use foresee_program::{DType, DagBuilder, Schedule, Task};
//!
//! let mut dag = DagBuilder::default();
//! let x = dag.input("x", &[1000], DType::F32);
//! let y = dag.compute("y", &[1000], |i| x.at(i.to_vec()) * 2.0);
//! let task = Task::new("elementwise", vec![], dag.finish(&[y])?);
//!
//! let mut measurer = LocalMeasurer::new(host_machine(Some(1)), Compiler::find()?, 0)?;
//! let candidates = [Schedule::direct(vec![])];
//! let measured = measurer.measure(&Batch { task: &task, candidates: &candidates, best: None, weight_bytes: 0 })?;
//! assert!(measured[0].latency().is_some());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod cgroup;
mod check_data;
mod clock;
mod compare;
mod compiler;
mod distance;
mod emulation;
mod error;
mod gpu;
mod host;
mod inputs;
mod kernel_compiler;
mod library;
mod local;
mod measurer;
mod pending;
mod pool;
mod probing;
mod process;
mod scratch;
#[cfg(test)]
mod scripted;
mod system;
mod threads;
mod timing;
mod turns;
mod winners;
mod worker;

pub use compare::{WrongOutput, check_network_outputs};
pub use compiler::Compiler;
pub use emulation::{Emulated, emulate};
pub use error::MeasureError;
pub use gpu::{GpuDevice, Nvrtc, find_gpus};
pub use host::{host_isas, host_machine, usable_memory};
pub use inputs::random_tensor;
pub use library::{Caches, Library, compile_library, library_file, link_library};
pub use local::{KernelChoice, LocalMeasurer};
pub use measurer::{Batch, Measurer, Spent, Started, middle_ratio};
pub use pending::PendingBatches;
pub use process::ToolError;
pub use scratch::Scratch;
pub use system::host_name;
pub use threads::map_on_threads;
