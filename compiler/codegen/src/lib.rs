//! Loop nests as explicit vector C, CUDA C or OpenCL C, and networks as C libraries.
//!
//! [`Kernel::emit`] prints a nest's vector IR, and [`write_library`] joins the kernels of a network with the thread
//! pool and the public functions from the `c` folder. A module uses only those above it:
//!
//! | modules | their job |
//! |---|---|
//! | `text`, `writer`, `names`, `phase` | pieces of C, and one top-level block as a function |
//! | `emitter`, `arithmetic`, `memory`, `select`, `values` | the instructions of a statement |
//! | `unit` | functions as a C file |
//! | `cpu`, `gpu` | the loops around statements |
//! | `kernel`, `routines` | whole kernels: of loop nests, and of scans, sorts and scatters |
//! | `regions`, `sequence`, `weights`, `arena`, `sized`, `tables`, `ports`, `library`, `portable` | a network's calls, weights, memory and interface |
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
mod arithmetic;
mod cpu;
mod emitter;
mod error;
mod gpu;
mod kernel;
mod library;
mod memory;
mod names;
mod narrow;
mod phase;
mod portable;
mod ports;
mod regions;
mod routines;
mod scheduled;
mod select;
mod sequence;
mod sized;
mod tables;
mod text;
mod unit;
mod values;
mod weights;
mod writer;

pub use error::CodegenError;
pub use gpu::{gpu_prelude, gpu_runtime_source, gpu_source};
pub use kernel::Kernel;
pub use library::{context_bytes, gpu_files, write_library, write_weights};
pub use names::{identifier, symbol_prefix};
pub use phase::{Argument, Phase};
pub use portable::{checker_data, checker_source, chooser_sources, member_prefix};
pub use ports::{PortInfo, Ports, WrongInput, WrongSize};
pub use regions::Regions;
pub use scheduled::Scheduled;
pub use unit::{COMPILER_FLAGS, GCC_FLAGS, isa_flags, phases_source, runtime_source};
pub use weights::{WEIGHTS_HEADER_BYTES, have_one_layout};

/// Goes up whenever a schedule's code changes enough to outdate its timings.
pub const VERSION: u32 = 1;
