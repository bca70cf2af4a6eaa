//! The arguments of `dataset`.

use super::{ImportCommand, Machine, Measuring, Retime};
use clap::{Args, Subcommand, ValueEnum};
use foresee_jobs::Contribution;
use foresee_tune::{Repeats, Sampling, Shard};
use std::path::PathBuf;
use std::time::Duration;

#[derive(Subcommand)]
pub enum DatasetCommand {
    /// Measure programs for every task of some networks; the same command resumes
    Build(Box<Build>),
    /// Add this processor to a dataset of many: a common panel of programs, and new tasks; the same command resumes
    Contribute(Contribute),
    /// Measure stored programs again, to confirm the fastest and to show the noise; the same command resumes
    Repeat(Repeat),
    /// Time here the programs that a dataset has from other machines, such as imported ones; the same command resumes
    Retime(Retime),
    /// Read another tool's records into a dataset; the same command resumes
    #[command(subcommand)]
    Import(ImportCommand),
    /// Add datasets, or the records of tunings, to one dataset; records that it has already are skipped
    Merge {
        /// Dataset folders, or output folders of `foresee tune`
        #[arg(required = true, value_name = "DATASET|OUT")]
        sources: Vec<PathBuf>,
        /// The dataset to write, or to add to
        #[arg(short, long, value_name = "DATASET")]
        output: PathBuf,
    },
    /// Write some of a dataset's records as a new dataset, and the others as a second one
    Select(Select),
    /// Count a dataset's tasks and records, and give their noise
    Info {
        /// A dataset folder
        dataset: PathBuf,
    },
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Programs {
    /// Random and searched ones
    Mixed,
    /// Drawn blindly
    Random,
    /// Those that the search expects to be fast
    Searched,
    /// Those that the cost model is least sure of
    Unsure,
}

impl From<Programs> for Sampling {
    fn from(programs: Programs) -> Self {
        match programs {
            Programs::Mixed => Self::Mixed,
            Programs::Random => Self::Random,
            Programs::Searched => Self::Searched,
            Programs::Unsure => Self::Unsure,
        }
    }
}

#[derive(Args)]
pub struct Build {
    /// ONNX files or built-in names; NAME=FILE names one
    #[arg(required_unless_present = "generate", value_name = "NETWORK")]
    pub networks: Vec<String>,
    /// Also measure the first N generated tasks, whose shapes and fusions span those of real networks
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..=100_000))]
    pub generate: Option<u64>,
    /// Records for each task, counting those that the folder holds
    #[arg(long, value_name = "N", default_value_t = 100, value_parser = clap::value_parser!(u32).range(1..))]
    pub per_task: u32,
    /// Which programs of each task to measure
    #[arg(long, default_value = "mixed")]
    pub programs: Programs,
    /// What guides the searched programs: `scratch`, `pretrained` or a bundle folder
    #[arg(long, value_name = "BUNDLE", default_value = "scratch")]
    pub cost_model: PathBuf,
    /// Measure only part I of N of the tasks, numbered from 0 or from 1; `dataset merge` joins the parts
    #[arg(long, value_name = "I/N")]
    pub shard: Option<Shard>,
    #[command(flatten)]
    pub measuring: Measuring,
}

#[derive(Args)]
pub struct Contribute {
    /// The dataset to write, or to add to
    #[arg(short, long, value_name = "DATASET")]
    pub output: PathBuf,
    /// The tasks of the panel, which every processor times
    #[arg(long, value_name = "N", default_value_t = Contribution::default().panel as u16)]
    pub panel: u16,
    /// The new tasks, over all thread counts and vector widths
    #[arg(long, value_name = "N", default_value_t = Contribution::default().tasks as u16)]
    pub tasks: u16,
    /// When to stop, finished or not
    #[arg(long, default_value = "20m", value_parser = humantime::parse_duration)]
    pub time: Duration,
    /// What guides the searched programs: `scratch`, `pretrained` or a bundle folder
    #[arg(long, value_name = "BUNDLE", default_value = "pretrained")]
    pub cost_model: PathBuf,
    #[command(flatten)]
    pub machine: Machine,
}

#[derive(Args)]
pub struct Repeat {
    /// A dataset folder
    pub dataset: PathBuf,
    /// Only this network's tasks; repeatable
    #[arg(long)]
    pub network: Vec<String>,
    /// So many of each task's fastest programs end up with three records
    #[arg(long, value_name = "N", default_value_t = Repeats::default().fastest)]
    pub fastest: usize,
    /// So many of each task's programs, drawn at random, end up with two
    #[arg(long, value_name = "N", default_value_t = Repeats::default().sample)]
    pub sample: usize,
    #[command(flatten)]
    pub machine: Machine,
    /// Seeds the sample and the programs' inputs
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub seed: u64,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum RecordOrigin {
    Default,
    Random,
    Search,
}

impl From<RecordOrigin> for foresee_dataset::Origin {
    fn from(origin: RecordOrigin) -> Self {
        match origin {
            RecordOrigin::Default => Self::Default,
            RecordOrigin::Random => Self::Random,
            RecordOrigin::Search => Self::Search,
        }
    }
}

#[derive(Args)]
pub struct Select {
    /// A dataset folder, or an output folder of `foresee tune`
    #[arg(value_name = "DATASET|OUT")]
    pub dataset: PathBuf,
    /// Only the tasks of this network (repeatable)
    #[arg(long)]
    pub network: Vec<String>,
    /// Leave out this network and its tasks' twins, as `train` does; repeatable
    #[arg(long, value_name = "NETWORK")]
    pub hold_out: Vec<String>,
    /// Only the tasks with this core operator, such as conv (repeatable)
    #[arg(long)]
    pub family: Vec<String>,
    /// Only the machines that this matches: the start of a key, or part of a description (repeatable)
    #[arg(long)]
    pub machine: Vec<String>,
    /// Only the records that came from here (repeatable)
    #[arg(long)]
    pub origin: Vec<RecordOrigin>,
    /// Only this share of each task's programs, such as 0.8
    #[arg(long)]
    pub share: Option<f64>,
    /// Draws the share
    #[arg(long, default_value_t = 0)]
    pub seed: u64,
    /// A second dataset, for all other records
    #[arg(long, value_name = "DATASET")]
    pub rest: Option<PathBuf>,
    /// The dataset to write
    #[arg(short, long, value_name = "DATASET")]
    pub output: PathBuf,
    /// Replace datasets that are in those places
    #[arg(long)]
    pub overwrite: bool,
}
