//! The arguments of `tune`, `study tuning` and `report`.

use super::{Fixed, Machine, Measuring};
use clap::{Args, ValueEnum};
use foresee_models::Device;
use foresee_program::FamilyRule;
use foresee_research::tuning_study::Arm;
use std::path::PathBuf;
use std::time::Duration;

#[derive(Clone, Copy, ValueEnum)]
pub enum WarmStartKind {
    /// The models and the stored schedules
    Both,
    /// The models alone
    Model,
    /// The stored schedules alone
    Schedules,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum StrategyKind {
    /// After each round, a smaller one for a sibling in the same family
    Foresee,
    /// Ansor's task scheduler alone
    Ansor,
}

#[derive(Args)]
pub struct Tune {
    /// ONNX files or built-in names. Several share the budget, and each gets a folder inside the output
    #[arg(required = true, value_name = "NETWORK")]
    pub networks: Vec<String>,
    /// Time for this call with the final build, such as 90s or 3m [with no budget: until gains dry up]
    #[arg(long, value_parser = duration)]
    pub time: Option<Duration>,
    /// Trials, counting those that the folder holds; 0 builds from the best schedules known
    #[arg(long, value_name = "N")]
    pub trials: Option<usize>,
    /// Stop once each network is this fast, such as 20ms [alone: within 10m]
    #[arg(long, value_parser = duration)]
    pub latency: Option<Duration>,
    /// What to start from: `pretrained`, `scratch` or a bundle folder [default: the output folder's model, or
    /// pretrained]
    #[arg(long, value_name = "BUNDLE")]
    pub cost_model: Option<PathBuf>,
    /// Also learn from this earlier output folder or dataset; repeatable
    #[arg(long, value_name = "OUT|DATASET")]
    pub experience: Vec<PathBuf>,
    /// What to use of the bundle and the experience
    #[arg(long, default_value = "both")]
    pub warm_start: WarmStartKind,
    /// How rounds are shared among tasks
    #[arg(long, default_value = "foresee")]
    pub strategy: StrategyKind,
    /// The size of a sibling's round in foresee tuning, as a share of the round before it
    #[arg(long, value_name = "P", default_value_t = 0.25, value_parser = share)]
    pub foresee_p: f64,
    /// core-op, op-sequence, op-count, single or per-task [default: the bundle's, or core-op]
    #[arg(long, value_name = "RULE")]
    pub families: Option<FamilyRule>,
    /// What fits the online updates: cpu, cuda[:N], or xgboost for libxgboost on the CPU
    #[arg(long, default_value_t)]
    pub device: Device,
    /// Rewrite the graph first, as `foresee rewrite` does, within the same time
    #[arg(long)]
    pub rewrite: bool,
    /// Build for the machine that `doctor --save` described, and measure nothing. Repeated, it gives one library that
    /// picks its kernels when it loads
    #[arg(long = "for", value_name = "MACHINE.json")]
    #[arg(conflicts_with_all = ["time", "latency", "experience", "rewrite", "queue", "isa", "target"])]
    pub machines: Vec<PathBuf>,
    /// The prefix of the library's files and symbols [default: the network's name]
    #[arg(long)]
    pub name: Option<String>,
    #[command(flatten)]
    pub measuring: Measuring,
}

#[derive(Args)]
pub struct TuningStudy {
    /// An ONNX file or a built-in name
    pub network: String,
    /// The folder to write, or to resume
    #[arg(short, long, value_name = "FOLDER")]
    pub output: PathBuf,
    /// What the warm arms start from: `pretrained`, or a bundle folder. It should have held the network out
    #[arg(long, value_name = "BUNDLE", default_value = "pretrained")]
    pub cost_model: PathBuf,
    /// The search time of each run
    #[arg(long, default_value = "3m", value_parser = duration)]
    pub time: Duration,
    /// How many seeds each arm runs with
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..=1000))]
    pub seeds: u32,
    /// The first seed
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub seed: u64,
    /// Beside the baseline, run only this: families, foresee, defaults, schedules, model or both; repeatable
    #[arg(long)]
    pub arm: Vec<Arm>,
    #[command(flatten)]
    pub fixed: Fixed,
    #[command(flatten)]
    pub machine: Machine,
}

#[derive(Args)]
pub struct FamilySeerStudy {
    /// An ONNX file or a built-in name
    pub network: String,
    /// The folder to write, or to resume
    #[arg(short, long, value_name = "FOLDER")]
    pub output: PathBuf,
    /// The budget of each run, as trials for each task
    #[arg(long, value_name = "N", default_value_t = 800, value_parser = clap::value_parser!(u32).range(1..))]
    pub per_task: u32,
    /// How many seeds each method runs with
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..=1000))]
    pub seeds: u32,
    /// The first seed
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub seed: u64,
    #[command(flatten)]
    pub fixed: Fixed,
    #[command(flatten)]
    pub machine: Machine,
}

#[derive(Args)]
pub struct Report {
    /// An output folder of `foresee tune`, a bundle folder or `pretrained`, or a dataset folder
    #[arg(value_name = "OUT|BUNDLE|DATASET")]
    pub subject: PathBuf,
    /// More output folders, to lay over the first
    #[arg(value_name = "OUT")]
    pub other_runs: Vec<PathBuf>,
    /// The page to write
    #[arg(short, long, value_name = "FILE.html")]
    pub output: PathBuf,
    /// For a dataset: show this bundle's predictions [default: pretrained]
    #[arg(long, value_name = "BUNDLE")]
    pub bundle: Option<PathBuf>,
    /// For a bundle: score it on this dataset [default: a sample of its validation tasks]
    #[arg(long, value_name = "DATASET")]
    pub dataset: Option<PathBuf>,
    /// The machine's key or part of its name [default: the one with most records]
    #[arg(long)]
    pub machine: Option<String>,
}

pub(super) fn duration(text: &str) -> Result<Duration, String> {
    humantime::parse_duration(text)
        .map_err(|error| format!("{error}; write a number and a unit, such as 20ms, 90s or 3m"))
}

fn share(text: &str) -> Result<f64, String> {
    text.parse().ok().filter(|&p| p > 0.0 && p < 1.0).ok_or("expected a number between 0 and 1".into())
}
