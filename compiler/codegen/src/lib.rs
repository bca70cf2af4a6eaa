//! Loop nests as explicit vector C, CUDA C or OpenCL C, and networks as C libraries.
//!
//! [`Kernel::emit`] follows the second-level plan of each block: `loops` writes bounds and vectors, `tile` the
//! register tiles, `values` the statements, and `gpu` the loops of a GPU. `routines` has the kernels that are no loop
//! nests. [`write_library`] puts kernels in `sequence`, and adds the thread pool and the public functions from the `c`
//! folder, one planned arena, and the weights.
//!
//! ```
//! use foresee_codegen::Kernel;
//! use foresee_program::{Annotation, DType, DagBuilder, Isa, Machine, Schedule, Step, Task, lower};
//!
//! let mut dag = DagBuilder::default();
//! let x = dag.input("x", &[8], DType::F32);
//! let y = dag.compute("y", &[8], |i| x.at(i.to_vec()) * 2.0);
//! let task = Task::new("elementwise", vec![], dag.finish(&[y])?);
//! let vectorize = Step::Annotate { stage: 1, iter: 0, annotation: Annotation::Vectorize };
//! let nest = lower(&task, &Schedule::direct(vec![vectorize]))?;
//! assert!(Kernel::emit(&nest, &Machine::generic(Isa::Avx2, 1)).phases[0].body.contains("*(v8 *)"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod arena;
mod emitter;
mod gpu;
mod kernel;
mod library;
mod loops;
mod names;
mod ports;
mod routines;
mod scheduled;
mod select;
mod sequence;
mod tables;
mod tile;
mod unit;
mod values;
mod weights;
mod writer;

pub use gpu::{gpu_prelude, gpu_runtime_source, gpu_source};
pub use kernel::{Argument, Kernel, Phase};
pub use library::{gpu_files, write_library};
pub use names::{identifier, symbol_prefix};
pub use ports::{PortInfo, Ports};
pub use scheduled::Scheduled;
pub use unit::{COMPILER_FLAGS, GCC_FLAGS, isa_flags, phases_source, runtime_source};

/// Goes up whenever a schedule's code changes enough to outdate its timings.
pub const VERSION: u32 = 1;

/// Why a library could not be written.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum CodegenError {
    /// A schedule does not fit its task.
    #[error("the schedule of task {task} is invalid: {source}")]
    Lower {
        /// The task.
        task: foresee_program::TaskKey,
        /// The broken rule.
        source: foresee_program::LowerError,
    },
    /// A weight could not be read.
    #[error(transparent)]
    Weights(#[from] foresee_graph::GraphError),
    /// A file could not be written.
    #[error("cannot write {}: {source}", path.display())]
    Write {
        /// The file.
        path: std::path::PathBuf,
        /// The system's answer.
        source: std::io::Error,
    },
}
