//! What a tuner is asked to do, and what it reports.

use foresee_program::{Schedule, TaskKey};
use serde::{Deserialize, Serialize};
use std::time::{Duration, Instant};

/// How rounds are shared among tasks.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Strategy {
    /// Each round goes to the task with the most potential.
    Ansor,
    /// After each such round, the best sibling in that task's family gets a smaller one with the fresh model.
    Foresee {
        /// The size of the sibling's round as a share of the first, between 0 and 1.
        p: f64,
    },
}

impl Default for Strategy {
    fn default() -> Self {
        Self::Foresee { p: 0.25 }
    }
}

/// When to stop, whichever comes first. With neither, tuning stops when its gains dry up.
#[derive(Clone, Copy, Debug, Default)]
pub struct Budget {
    /// The time by which the last round should have ended.
    pub deadline: Option<Instant>,
    /// The most records of this machine and toolchain, counting those that the dataset already holds.
    pub trials: Option<usize>,
}

impl Budget {
    pub(crate) fn is_open(self) -> bool {
        self.deadline.is_none() && self.trials.is_none()
    }
}

/// Why tuning ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum StopReason {
    /// The time ran out.
    Time,
    /// The trials ran out.
    Trials,
    /// Every target latency was met.
    Latency,
    /// There was no budget, and gains dried up.
    Converged,
    /// No task has a program left to try.
    Exhausted,
    /// The caller asked.
    Interrupted,
}

/// Where a task's best schedule came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Source {
    /// It is the task's default.
    Default,
    /// It is one of the bundle's stored schedules, fitted to the task.
    Stored,
    /// The search found it, perhaps as a change to a stored one.
    Search,
    /// It was drawn blindly.
    Random,
}

/// How well a round's candidates were ranked, before anything had learnt from them.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Forecast {
    /// The share of their pairs that the cost model put in the right order.
    pub pairwise: f64,
    /// The share that the analytic estimate did.
    pub roofline: f64,
}

/// One batch of measurements.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Round {
    /// The task.
    pub task: TaskKey,
    /// The candidates measured.
    pub measured: usize,
    /// Whether this was the sibling's round of foresee tuning.
    pub foreseen: bool,
    /// All trials so far.
    pub trials: usize,
    /// The sum of the best kernels over all networks, once every task has been timed.
    pub estimate: Option<Duration>,
    /// The task's best kernel at the machine's usual speed.
    pub latency: Option<Duration>,
    /// The best kernel's time over the default one's.
    pub versus_default: Option<f64>,
    /// Where the task's best came from, if this tuner found it.
    pub source: Option<Source>,
    /// How the round's candidates were ranked, if two of them differed.
    pub forecast: Option<Forecast>,
    /// The records that the dataset holds now.
    pub records: usize,
    /// The part of the round that went into searching, storing and training.
    pub overhead: Duration,
}

/// Where one task stands.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TaskResult {
    /// The family.
    pub family: String,
    /// Its records of this machine and toolchain.
    pub trials: usize,
    /// The best schedule, which is the default if nothing has beaten it. For a task with no trials it is a guess.
    pub best: Schedule,
    /// Where that came from, unless an earlier tuner found it.
    pub source: Option<Source>,
    /// Its time over the default kernel's, if that was measured.
    pub versus_default: Option<f64>,
}

/// The tuner's own time, beside what the measurer accounts for.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Overhead {
    /// Evolving and scoring candidates.
    pub searching: Duration,
    /// Fine-tuning models.
    pub training: Duration,
}
