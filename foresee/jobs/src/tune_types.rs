//! What [`tune`](crate::tune) takes, and what it reports.

use crate::{Queue, Target};
use foresee_models::{Bundle, CostModel, Device};
use foresee_program::{FamilyRule, TaskKey, TaskSizes};
use foresee_tune::{Round, StopReason, Strategy};
use serde::Serialize;
use std::path::PathBuf;
use std::sync::{Arc, RwLock};
use std::time::Duration;

/// The cost models that tuning starts from.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub enum Start {
    /// The bundle that an earlier call left in the output folder, or else the pretrained one.
    #[default]
    Resume,
    /// The bundle [inside Foresee](crate::pretrained).
    Pretrained,
    /// None: the analytic estimate ranks programs until some have been measured.
    Scratch,
    /// This one.
    Bundle(Box<Bundle>),
    /// One that [`Start::load`] has read.
    Folder {
        /// Where it was.
        path: PathBuf,
        /// The bundle.
        bundle: Box<Bundle>,
    },
    /// A model of your own, which `Arc::new(RwLock::new(model)).into()` makes. Keep a clone of the `Arc` to read the
    /// model, between rounds or afterwards. The output folder's bundle gets only the best schedules.
    Own(Arc<RwLock<dyn CostModel>>),
}

impl<M: CostModel + 'static> From<Arc<RwLock<M>>> for Start {
    fn from(model: Arc<RwLock<M>>) -> Self {
        Self::Own(model)
    }
}

impl From<Bundle> for Start {
    fn from(bundle: Bundle) -> Self {
        Self::Bundle(Box::new(bundle))
    }
}

/// Which parts of a bundle, and of further experience, tuning uses.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum WarmStart {
    /// Its models and its stored schedules.
    #[default]
    Both,
    /// Its models alone.
    Model,
    /// Its stored schedules alone.
    Schedules,
}

/// How to tune. Whichever of the three budgets is reached first ends the search; with none, it ends when gains dry up.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct TuneOptions {
    /// Time for the whole call, the final build included. See [`time_limit`](Self::time_limit).
    pub time: Option<Duration>,
    /// Trials, counting those that the folder already holds.
    pub trials: Option<usize>,
    /// The latency that is good enough, for each network.
    pub latency: Option<Duration>,
    /// The models to start from.
    pub cost_model: Start,
    /// Earlier output folders or datasets, whose best schedules and records add to what `cost_model` knows.
    pub experience: Vec<PathBuf>,
    /// Which parts of those two are used.
    pub warm_start: WarmStart,
    /// How rounds are shared among tasks.
    pub strategy: Strategy,
    /// Which tasks share a model; by default the bundle's rule, or one family for each core operator.
    pub families: Option<FamilyRule>,
    /// Where to measure.
    pub target: Target,
    /// The workers to measure on, of the one kind that fits `target`. The library is for their machine.
    pub queue: Option<Queue>,
    /// What fits the trees of online updates. They are fitted between rounds, when nothing is being timed.
    pub device: Device,
    /// Seeds the search and the inputs of candidates.
    pub seed: u64,
    /// Starts afresh, even in a folder that holds another network or other files. Those other files are never replaced.
    pub overwrite: bool,
    /// The prefix of the library's files and symbols; by default the network's name.
    pub name: Option<String>,
}

impl TuneOptions {
    /// `time`; or ten minutes if a `latency` is the only budget.
    pub fn time_limit(&self) -> Option<Duration> {
        self.time.or((self.trials.is_none() && self.latency.is_some()).then_some(Duration::from_secs(600)))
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
    /// A study or an adaptation has come to the step that this describes.
    Stage(String),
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
    /// How often the networks call it.
    pub weight: u32,
    /// Float operations in one call of its plain form.
    pub flops: f64,
    /// The operators that were fused into it.
    pub ops: Vec<String>,
    /// Its shapes.
    #[serde(flatten)]
    pub sizes: TaskSizes,
    /// The ONNX nodes that its calls compute.
    pub nodes: Vec<String>,
    /// Its records.
    pub trials: usize,
    /// One call of its best kernel.
    pub latency_ms: f64,
}

/// One network after tuning.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct NetworkReport {
    /// Its name.
    pub name: String,
    /// The folder that has its library.
    pub folder: String,
    /// The median time of that library.
    pub latency_ms: f64,
    /// The sum of its kernels, each timed alone.
    pub estimated_ms: f64,
    /// As in [`TuneReport`].
    pub default_ms: Option<f64>,
    /// As in [`TuneReport`].
    pub no_trials_ms: Option<f64>,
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
    /// The median time of the whole library; for several networks, the sum.
    pub latency_ms: f64,
    /// The sum of its kernels, each timed alone.
    pub estimated_ms: f64,
    /// The latency with the default kernels, which were timed in turns with the library's.
    pub default_ms: Option<f64>,
    /// The latency with the kernels that were chosen before the folder's first trial, timed in the same way. It is not
    /// known if the call that chose them built no library.
    pub no_trials_ms: Option<f64>,
    /// What it started from: `pretrained`, `scratch`, a bundle's folder, `bundle` and the [id](Bundle::id) of one in
    /// memory, or `own`.
    pub cost_model: String,
    /// The one that chose the kernels of `no_trials_ms`. It is another if an earlier call made the folder's first trial.
    pub no_trials_cost_model: Option<String>,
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
    /// Each network.
    pub networks: Vec<NetworkReport>,
    /// Each task, in the networks' order.
    pub tasks: Vec<TaskReport>,
}
