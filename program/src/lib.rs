//! Tensor expressions, schedules, and their lowering to loop nests.

mod dag;
mod expr;
mod interpret;
mod machine;
mod scalar;
mod step;
mod task;
mod tensor;

pub use dag::{Dag, DagBuilder, DagError, MAX_DEPTH, MAX_ELEMENTS, ReduceOp, Reduction, Source, Stage};
pub use expr::{BinaryOp, DType, Expr, Float, StageId, UnaryOp};
pub use interpret::{InterpretError, Interpreter, interpret};
pub use machine::{Isa, Machine, MachineKey};
pub use scalar::Scalar;
pub use step::{Annotation, Schedule, Step};
pub use task::{Task, TaskKey, Variant, WeightTransform};
pub use tensor::{Data, Tensor};
