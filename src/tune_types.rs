//! What [`tune`](crate::tune) takes, and what it reports.

use crate::Target;
use foresee_graph::FamilyRule;
use foresee_models::Bundle;
use foresee_program::TaskKey;
use foresee_tune::{Round, StopReason, Strategy};
use serde::Serialize;
use std::time::Duration;

/// The cost models that tuning starts from.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub enum Start {
    /// The bundle [inside Foresee](crate::pretrained).
    #[default]
    Pretrained,
    /// None: the analytic estimate ranks programs until some have been measured.
    Scratch,
    /// This one.
    Bundle(Box<Bundle>),
}

impl From<Bundle> for Start {
    fn from(bundle: Bundle) -> Self {
        Self::Bundle(Box::new(bundle))
    }
}

/// How to tune. Whichever of the three budgets is reached first ends the search.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct TuneOptions {
    /// Time for the whole call, the final build included. See [`time_limit`](Self::time_limit).
    pub time: Option<Duration>,
    /// Trials, counting those that the folder already holds.
    pub trials: Option<usize>,
    /// The latency that is good enough.
    pub latency: Option<Duration>,
    /// The models to start from.
    pub cost_model: Start,
    /// How rounds are shared among tasks.
    pub strategy: Strategy,
    /// Which tasks share a model; by default the bundle's rule, or one family for each core operator.
    pub families: Option<FamilyRule>,
    /// Where to measure.
    pub target: Target,
    /// Seeds the search and the inputs of candidates.
    pub seed: u64,
    /// Starts afresh, even in a folder that holds another network or other files.
    pub overwrite: bool,
    /// The prefix of the library's files and symbols; by default the network's name.
    pub name: Option<String>,
}

impl TuneOptions {
    /// `time`; or without `time` and `trials`, a minute, or ten to reach a `latency`.
    pub fn time_limit(&self) -> Option<Duration> {
        let minutes = if self.latency.is_some() { 10 } else { 1 };
        self.time.or(self.trials.is_none().then_some(Duration::from_secs(60 * minutes)))
    }
}

/// Something that a person watching would want to know.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Event {
    /// A fact that changes what the results mean.
    Notice(String),
    /// A round has ended.
    Round(Round),
    /// The search has ended, and the library is being built.
    Building,
}

/// One task after tuning.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct TaskReport {
    /// The task.
    pub key: TaskKey,
    /// Its family.
    pub family: String,
    /// The variant of its best schedule.
    pub variant: String,
    /// How often the network calls it.
    pub weight: u32,
    /// Float operations in one call of its plain form.
    pub flops: f64,
    /// Its records.
    pub trials: usize,
    /// One call of its best kernel.
    pub latency_ms: f64,
}

/// Where the seconds of a call went.
#[derive(Clone, Copy, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct TimeSplit {
    /// Compiling candidates.
    pub compile: f64,
    /// Checking and timing them.
    pub run: f64,
    /// Evolving and scoring them.
    pub search: f64,
    /// Fine-tuning the models.
    pub train: f64,
    /// Building, checking and timing the library.
    pub build: f64,
    /// Storing records, and all else.
    pub other: f64,
}

/// What tuning achieved.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct TuneReport {
    /// The median time of the whole library.
    pub latency_ms: f64,
    /// The sum of its kernels, each timed alone.
    pub estimated_ms: f64,
    /// Trials in the folder for this machine and toolchain.
    pub trials: usize,
    /// Trials made by this call.
    pub new_trials: usize,
    /// The time that this call took.
    pub seconds: f64,
    /// Why the search ended.
    pub stop_reason: StopReason,
    /// Where the time went.
    pub time: TimeSplit,
    /// Each task, in the network's order.
    pub tasks: Vec<TaskReport>,
}
