//! The least time that a task can take. One label below it would make every true label of its task look slow.
//!
//! A log says little of its machine, so these rates are above those of any that is sold.

use std::time::Duration;

use foresee_program::Task;

/// Two multiply-adds of 16 floats in each cycle, at 6 GHz.
const CORE_FLOP_RATE: f64 = 64.0 * 6e9;
/// A cache line stored in each cycle.
const CORE_BYTE_RATE: f64 = 64.0 * 6e9;
const MOST_CORES: usize = 256;
/// Ansor does not use tensor cores.
const GPU_FLOP_RATE: f64 = 2e14;
const GPU_BYTE_RATE: f64 = 2e13;
const GPU_LAUNCH_SECONDS: f64 = 5e-7;
const CPU_CALL_SECONDS: f64 = 1e-9;

/// The kind of machine that a time was measured on.
#[derive(Clone, Copy)]
pub(crate) enum Processor {
    Cpu { cores: Option<usize> },
    Gpu,
}

impl std::fmt::Display for Processor {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Cpu { cores: Some(1) } => f.write_str("one core"),
            Self::Cpu { cores: Some(cores) } => write!(f, "{cores} cores"),
            Self::Cpu { cores: None } => f.write_str("any CPU"),
            Self::Gpu => f.write_str("any GPU"),
        }
    }
}

/// What every program of a task must do.
pub(crate) struct Work {
    flops: f64,
    /// Only the outputs count, since a strided operator need not read all of its input.
    bytes: f64,
}

impl Work {
    pub fn of(task: &Task) -> Self {
        Self { flops: task.dag().least_flops(), bytes: task.outputs().map(|stage| stage.bytes() as f64).sum() }
    }

    pub fn least_time(&self, processor: Processor) -> Duration {
        let seconds = match processor {
            Processor::Gpu => (self.flops / GPU_FLOP_RATE).max(self.bytes / GPU_BYTE_RATE).max(GPU_LAUNCH_SECONDS),
            Processor::Cpu { cores } => {
                let alone = (self.flops / CORE_FLOP_RATE).max(self.bytes / CORE_BYTE_RATE);
                (alone / cores.unwrap_or(MOST_CORES) as f64).max(CPU_CALL_SECONDS)
            }
        };
        Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX)
    }
}
