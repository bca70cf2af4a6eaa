//! Loop nests as named feature vectors, and an analytic estimate of their time.
//!
//! A [`Definition`] turns a program into [`Features`]: a row for each statement, whose columns a [`Schema`] names. It
//! also estimates the program's seconds, and `terms` shows what of.
//!
//! A row has four blocks. `ansor` holds Ansor's 164 columns. `hardware` holds what the machine makes of the statement,
//! from the counts in `instructions`, the cache model in `traffic` and the times in `roofline`. `placement`
//! holds where its data lies, and `gpu` what a GPU makes of it. All rest on `statement` and `footprint`, and `columns`
//! turns their structs into floats.
//! `docs/reference/features.md` lists the columns.
//!
//! ```
//! use foresee_featurize::{Definition, Schema};
//! use foresee_program::{Annotation, DType, DagBuilder, Isa, Machine, Schedule, Step, Task};
//!
//! let mut dag = DagBuilder::default();
//! let x = dag.input("x", &[4096], DType::F32);
//! let y = dag.compute("y", &[4096], |i| x.at(i.to_vec()) * 2.0);
//! let task = Task::new("elementwise", vec!["Mul".into()], dag.finish(&[y])?);
//! let schedule = Schedule::direct(vec![Step::Annotate { stage: 1, iter: 0, annotation: Annotation::Vectorize }]);
//!
//! let features = Definition::default().featurize_schedule(&task, &schedule, &Machine::generic(Isa::Avx2, 1))?;
//! let lanes_used = Schema::current().position("lanes_used").unwrap();
//! assert_eq!(features.rows().map(|row| row[lanes_used]).collect::<Vec<_>>(), [1.0]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod ansor;
mod columns;
mod definition;
mod features;
mod footprint;
mod gpu;
mod hardware;
mod instructions;
mod placement;
mod roofline;
mod schema;
mod statement;
mod terms;
mod traffic;

pub use definition::Definition;
pub use features::Features;
pub use gpu::{GpuProgram, GpuRates};
pub use schema::{Schema, SchemaError};
pub use terms::{StatementEstimate, Term};
