//! Tensor expressions, schedules, and their lowering to loop nests.
//!
//! A [`Task`] states what to compute, as a [`Dag`] of stages of [`Expr`]; [`interpret`] evaluates it and is
//! the oracle for everything else. A [`Schedule`] of [`Step`]s says how. [`lower`] turns the two into a
//! [`Nest`] of loops with inferred bounds, and a [`Plan`] fits each of its blocks to a [`Machine`]. On a [`Gpu`], a
//! [`GpuPlan`] does that, and each top-level block is one [`Launch`]. Last, a [`VectorNest`] spells each
//! statement out as typed instructions, which the code generator prints and the featurizer counts.
//!
//! An extent may be a [`Size`] that each run chooses. Such a task is *open*, and is tuned as an [`Instance`] at one size.
//!
//! ```
//! use foresee_program::{DType, DagBuilder, Schedule, Step, Task, lower};
//!
//! let mut dag = DagBuilder::default();
//! let x = dag.input("x", &[10], DType::F32);
//! let y = dag.compute("y", &[10], |i| x.at(i.to_vec()) * 2.0);
//! let task = Task::new("elementwise", vec!["Mul".into()], dag.finish(&[y])?);
//!
//! let split = Step::Split { stage: 1, iter: 0, lengths: vec![4], inner_first: true };
//! let text = lower(&task, &Schedule::direct(vec![split]))?.to_string();
//! assert!(text.starts_with("for i0 < 3\n  for i1 < 4\n"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod affine;
mod dag;
mod error;
mod expr;
mod family;
mod gpu;
mod gpu_plan;
mod instance;
mod interpret;
mod launch;
mod lower;
mod machine;
mod nest;
mod new_stages;
mod packing;
mod plan;
mod print;
mod probes;
mod scalar;
mod size;
mod sizes;
mod state;
mod statement;
mod step;
mod task;
mod tensor;
mod transform;
mod vector;
mod walk;

pub use affine::{Affine, Atom, AtomId, AtomKind, Atoms, Depths};
pub use dag::{
    Dag, DagBuilder, DagError, MAX_DEPTH, MAX_ELEMENTS, ReduceOp, Reduction, Source, Stage, checked_elements,
};
pub use error::{DagRule, LowerError, ScheduleRule};
pub use expr::{BinaryOp, DType, Double, Expr, Float, StageId, UnaryOp};
pub use family::{FamilyRule, UnknownRule};
pub use gpu::{Api, Gpu};
pub use gpu_plan::GpuPlan;
pub use instance::Instance;
pub use interpret::{InterpretError, Interpreter, interpret};
pub use launch::{Launch, lower_for};
pub use lower::lower;
pub use machine::{Extension, Isa, Machine, MachineKey};
pub use nest::{
    Access, Binding, Block, BlockId, Buffer, BufferId, Guard, LoadId, Loop, Nest, Op, Place, Storage, Value, ValueId,
};
pub use packing::Packing;
pub use plan::{Ladder, Plan, RegisterTile, Tail, vector_pieces};
pub use probes::Probes;
pub use scalar::Scalar;
pub use size::{Dimension, Size, Varying};
pub use sizes::TaskSizes;
pub use step::{Annotation, Schedule, Step};
pub use task::{Task, TaskKey, Variant};
pub use tensor::{Data, Tensor, View};
pub use transform::WeightTransform;
pub use vector::{Boundary, Effect, Instruction, InstructionId, Operation, Type, VectorNest, VectorStatement};
