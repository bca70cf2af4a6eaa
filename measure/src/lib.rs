//! Compiles, checks and times candidates in child processes.

mod error;
mod measurer;

pub use error::MeasureError;
pub use measurer::{Batch, Failure, FailureKind, Measurement, Measurer, Spent, Toolchain, median};
