//! The arguments of `train`, `adapt`, `eval`, `explain` and `study`.

use super::tuning::duration;
use super::{Dims, FamilySeerStudy, Fixed, Machine, TuningStudy};
use clap::{Args, Subcommand, ValueEnum};
use foresee_dataset::Origin;
use foresee_models::{Device, Loss, Model};
use foresee_program::FamilyRule;
use std::path::PathBuf;
use std::time::Duration;

#[derive(Clone, Copy, ValueEnum)]
#[value(rename_all = "snake_case")]
pub enum ModelKind {
    /// The mean of trunk and gbdt
    Blend,
    /// A neural trunk with a head for each family
    Trunk,
    /// Gradient-boosted trees
    Gbdt,
    /// TenSet's perceptron on Ansor's columns, as a baseline
    Mlp,
}

impl From<ModelKind> for Model {
    fn from(kind: ModelKind) -> Self {
        match kind {
            ModelKind::Blend => Self::Blend,
            ModelKind::Trunk => Self::Trunk,
            ModelKind::Gbdt => Self::Gbdt,
            ModelKind::Mlp => Self::Mlp,
        }
    }
}

#[derive(Clone, Copy, ValueEnum)]
pub enum LossKind {
    /// Pairs in the wrong order, above all near the top
    Ranking,
    /// The squared error of the logarithm of speed
    Regression,
}

impl From<LossKind> for Loss {
    fn from(kind: LossKind) -> Self {
        match kind {
            LossKind::Ranking => Self::Ranking,
            LossKind::Regression => Self::Regression,
        }
    }
}

#[derive(Clone, Copy, ValueEnum)]
pub enum OriginKind {
    Random,
    Search,
}

impl From<OriginKind> for Origin {
    fn from(kind: OriginKind) -> Self {
        match kind {
            OriginKind::Random => Self::Random,
            OriginKind::Search => Self::Search,
        }
    }
}

/// Which of a dataset's records to use.
#[derive(Args)]
pub struct Selection {
    /// The machine's key or part of its name, if the dataset has several; `train` also takes `all`
    #[arg(long)]
    pub machine: Option<String>,
    /// Seeds every random choice
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub seed: u64,
}

/// What to train.
#[derive(Args)]
pub struct Recipe {
    /// The kind of model [default: that of --init, or blend]
    #[arg(long)]
    pub model: Option<ModelKind>,
    /// What training minimizes [default: regression, or ranking for mlp]
    #[arg(long)]
    pub loss: Option<LossKind>,
    /// core-op, op-sequence, op-count, single or per-task [default: that of --init, or core-op]
    #[arg(long, value_name = "RULE")]
    pub families: Option<FamilyRule>,
    /// Leave out this network, ONNX file or built-in name, and its tasks' twins at every size; repeatable
    #[arg(long, value_name = "NETWORK")]
    pub hold_out: Vec<String>,
    /// The most epochs of a network, or trees of a layer; training may stop earlier
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=100_000))]
    pub rounds: Option<u32>,
    /// The depth of trees, from 1 to 12 [default: 6, and 5 for a family's own]
    #[arg(long, value_name = "N")]
    pub depth: Option<usize>,
    /// The learning rate of trees [default: 0.08]
    #[arg(long, value_name = "RATE")]
    pub tree_rate: Option<f64>,
    /// The learning rate of a network [default: 0.002, for mlp 0.0007, and 30% of that with --init]
    #[arg(long, value_name = "RATE")]
    pub network_rate: Option<f64>,
    /// The width of a network's first layer, up to 4096 [default: 96, for mlp 256]
    #[arg(long, value_name = "N")]
    pub width: Option<usize>,
    /// What decides when training stops: a share of the tasks (0 for none), or a dataset or networks, which are then never
    /// learnt from; repeatable for networks [default: 0.125]
    #[arg(long, value_name = "SHARE|DATASET|NETWORK")]
    pub validation: Vec<String>,
    /// What trains it: cpu, cuda[:N], vulkan[:N], or xgboost on the CPU [default: cpu]
    #[arg(long)]
    pub device: Option<Device>,
}

#[derive(Args)]
pub struct Train {
    /// A dataset, or an output folder of `tune`
    pub dataset: PathBuf,
    /// The bundle folder to write
    #[arg(short, long, value_name = "BUNDLE")]
    pub output: PathBuf,
    #[command(flatten)]
    pub recipe: Recipe,
    /// Leave out this machine's processor, at every vector width and thread count; repeatable
    #[arg(long, value_name = "MACHINE")]
    pub hold_out_machine: Vec<String>,
    #[command(flatten)]
    pub dims: Dims,
    /// Continue training this bundle, or `pretrained`, as when adapting it to another machine
    #[arg(long, value_name = "BUNDLE")]
    pub init: Option<PathBuf>,
    /// Train on only this share of each task's programs, such as 0.1
    #[arg(long, value_name = "SHARE", value_parser = share)]
    pub sample: Option<f64>,
    /// The most records to read, drawn evenly from the tasks; each takes about 10 kB [default: 500000]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(2..))]
    pub max_records: Option<u32>,
    #[command(flatten)]
    pub selection: Selection,
}

#[derive(Args)]
pub struct Adapt {
    /// ONNX files or built-in names whose tasks to measure [default: generated tasks of every kind]
    #[arg(value_name = "NETWORK")]
    pub networks: Vec<String>,
    /// The bundle folder to write
    #[arg(short, long, value_name = "BUNDLE")]
    pub output: PathBuf,
    /// Nine tenths of this go to measuring, and training usually fits in the rest
    #[arg(long, default_value = "2m", value_parser = duration)]
    pub time: Duration,
    /// The bundle to adapt: `pretrained`, a bundle folder, or an output folder of `tune`
    #[arg(long, value_name = "BUNDLE", default_value = "pretrained")]
    pub init: PathBuf,
    /// Keep the measurements in this dataset, and use what it already has of this machine
    #[arg(long, value_name = "DATASET")]
    pub records: Option<PathBuf>,
    /// Seeds the tasks, the programs and the training
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub seed: u64,
    #[command(flatten)]
    pub fixed: Fixed,
    #[command(flatten)]
    pub machine: Machine,
}

#[derive(Args)]
pub struct Eval {
    /// A bundle, an output folder of `tune`, `pretrained`, or a Parquet file with the columns `record` and `score`
    /// (higher for faster)
    #[arg(value_name = "BUNDLE|SCORES.parquet")]
    pub model: PathBuf,
    /// A dataset, or an output folder of `tune`
    pub dataset: PathBuf,
    /// Score this one on the same programs too, and give the differences with their intervals
    #[arg(long, value_name = "BUNDLE|SCORES.parquet")]
    pub against: Option<PathBuf>,
    /// Score only the tasks of this network or ONNX file; repeatable
    #[arg(long)]
    pub network: Vec<String>,
    /// Score only the programs that came from here
    #[arg(long)]
    pub origin: Option<OriginKind>,
    /// Write each scored record's prediction to this file
    #[arg(short = 'o', long, value_name = "FILE.parquet")]
    pub predictions: Option<PathBuf>,
    #[command(flatten)]
    pub selection: Selection,
}

#[derive(Args)]
pub struct Explain {
    /// A bundle, an output folder of `tune`, or `pretrained`
    pub bundle: PathBuf,
    /// A dataset, or an output folder of `tune`
    pub dataset: PathBuf,
    /// The record's position in the dataset, from 0, as `eval -o` and `featurize` give it
    #[arg(long, value_name = "N")]
    pub record: usize,
    /// Show what sets it apart from this record of the same task
    #[arg(long, value_name = "N")]
    pub against: Option<usize>,
}

#[derive(Subcommand)]
pub enum StudyCommand {
    /// Accuracy under each family rule, from one model for all to one for each task, on balanced and skewed data
    Rules(Study),
    /// The accuracy of each task's model on each task
    Matrix(Study),
    /// Pretrained families against one pretrained model on held-out networks, frozen and fine-tuned
    Transfer(Transfer),
    /// The tuning time that a bundle, families and foresee tuning save on a network; the same command resumes
    Tuning(TuningStudy),
    /// What families and foresee tuning save in FamilySeer's own setting; the same command resumes
    Familyseer(FamilySeerStudy),
    /// The error of the predicted latencies that rewriting goes by
    Prices(super::Prices),
}

#[derive(Args)]
pub struct Study {
    /// A dataset, or an output folder of `tune`
    pub dataset: PathBuf,
    /// Only this network's tasks; repeatable
    #[arg(long)]
    pub network: Vec<String>,
    /// The programs of a task to learn from [default: 256, or 64 for transfer]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(2..))]
    pub samples: Option<u32>,
    #[command(flatten)]
    pub selection: Selection,
}

#[derive(Args)]
pub struct Transfer {
    #[command(flatten)]
    pub study: Study,
    #[command(flatten)]
    pub recipe: Recipe,
    /// Study this bundle in place of training any; repeatable
    #[arg(long, value_name = "BUNDLE", conflicts_with = "Recipe", required_unless_present = "hold_out")]
    pub bundle: Vec<PathBuf>,
}

fn share(text: &str) -> Result<f64, String> {
    text.parse().ok().filter(|&share| share > 0.0 && share <= 1.0).ok_or("expected a number above 0 and up to 1".into())
}
