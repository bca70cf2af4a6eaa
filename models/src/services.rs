//! What training borrows from the compiler, which this crate does not link.

use foresee_dataset::{NetworkOpener, NoCompiler};
use foresee_program::{Machine, Schedule, Task};

/// Why a compiler could not serve.
pub type ServiceError = Box<dyn std::error::Error + Send + Sync>;

/// Gives a number that is equal for schedules which differ only in their details, or nothing if it cannot tell.
pub type Outliner<'a> = Box<dyn Fn(&Schedule) -> Option<u64> + 'a>;

/// The parts of training that need the search space or a GPU's compiler. `foresee_tune::WithCompiler` has them all.
pub trait CompilerServices: NetworkOpener {
    /// What tells the schedules of `task` apart, so that a bundle stores several that really differ.
    fn outliner<'a>(&self, task: &'a Task, machine: &'a Machine) -> Outliner<'a>;

    /// The cubin of `source` for the NVIDIA GPU with this number. It must fail if there is no driver.
    fn compile_cuda(&self, gpu: usize, source: &str) -> Result<Vec<u8>, ServiceError>;
}

impl CompilerServices for NoCompiler {
    fn outliner<'a>(&self, _task: &'a Task, _machine: &'a Machine) -> Outliner<'a> {
        Box::new(|_| None)
    }

    fn compile_cuda(&self, _gpu: usize, _source: &str) -> Result<Vec<u8>, ServiceError> {
        Err("there is no compiler for its kernels".into())
    }
}
