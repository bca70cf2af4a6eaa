//! What measuring a program found, and what built it.

use serde::{Deserialize, Serialize};
use std::time::Duration;

/// What turns a schedule into machine code. Timings from two toolchains do not compare.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Toolchain {
    /// The first line of the C compiler's `--version`, or the name and version of a GPU's compiler.
    pub compiler: String,
    /// The version of the code generator.
    pub codegen: u32,
}

impl std::fmt::Display for Toolchain {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}, code generator {}", self.compiler, self.codegen)
    }
}

/// Why a candidate has no timing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FailureKind {
    /// The schedule does not lower.
    Invalid,
    /// The compiler refused the kernel or ran too long.
    Compile,
    /// The kernel killed its process.
    Crash,
    /// The kernel ran past its deadline.
    Timeout,
    /// The kernel's output differs from the default kernel's.
    Wrong,
    /// Every worker that took its batch from a queue died, or fell silent.
    Lost,
}

impl FailureKind {
    /// Every kind.
    pub const ALL: [Self; 6] = [Self::Invalid, Self::Compile, Self::Crash, Self::Timeout, Self::Wrong, Self::Lost];

    /// The name under which datasets store the kind.
    pub fn name(self) -> &'static str {
        match self {
            Self::Invalid => "invalid",
            Self::Compile => "compile",
            Self::Crash => "crash",
            Self::Timeout => "timeout",
            Self::Wrong => "wrong",
            Self::Lost => "lost",
        }
    }
}

/// A failed candidate.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{}: {detail}", kind.name())]
pub struct Failure {
    /// The kind of failure.
    pub kind: FailureKind,
    /// What the compiler, the system or the comparison said.
    pub detail: String,
}

/// What measuring one candidate found.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Measurement {
    /// The time of every run; empty for a failure.
    pub timings: Vec<Duration>,
    /// Why there are no timings.
    pub failure: Option<Failure>,
    /// The time of a fixed reference kernel around this batch, which shows how fast the machine was then.
    pub reference: Option<Duration>,
    /// This candidate's time over that of the task's default kernel, timed in turns with it. On a shared machine this
    /// is several times steadier than the timings themselves.
    pub versus_default: Option<f64>,
    /// This candidate's time over the task's best, if it came close enough for the two to be timed in turns.
    /// Below 1, it became the best.
    pub versus_best: Option<f64>,
    /// The standard error of `versus_default`, as a share of it. A single run has none.
    pub uncertainty: Option<f32>,
    /// When it was measured, in seconds since 1970.
    pub measured_at: Option<i64>,
}

impl Measurement {
    /// A measurement that failed.
    pub fn failed(kind: FailureKind, detail: impl Into<String>) -> Self {
        Failure { kind, detail: detail.into() }.into()
    }

    /// The median timing, or `None` for a failure.
    pub fn latency(&self) -> Option<Duration> {
        median(&self.timings).filter(|_| self.failure.is_none())
    }
}

impl From<Failure> for Measurement {
    fn from(failure: Failure) -> Self {
        Self { failure: Some(failure), ..Self::default() }
    }
}

/// The middle value; of two, the lower, since noise only ever adds time.
pub fn median(timings: &[Duration]) -> Option<Duration> {
    let mut sorted = timings.to_vec();
    sorted.sort_unstable();
    sorted.get(sorted.len().saturating_sub(1) / 2).copied()
}
