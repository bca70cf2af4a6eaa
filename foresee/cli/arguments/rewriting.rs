//! The arguments of `rewrite`, `rules` and `study prices`.

use super::tuning::duration;
use super::{Fixed, Machine};
use clap::{Args, Subcommand};
use std::path::PathBuf;
use std::time::Duration;

#[derive(Args)]
pub struct Rewrite {
    /// An ONNX file or a built-in name
    pub network: String,
    /// The file to write
    #[arg(short, long, value_name = "FILE.onnx")]
    pub output: PathBuf,
    /// The search goes on from any graph that costs less than this many times the best; from 1 to 2
    #[arg(long, default_value_t = 1.05)]
    pub alpha: f64,
    /// Time for searching
    #[arg(long, default_value = "40s", value_parser = duration)]
    pub time: Duration,
    /// Time for tuning the tasks that would change, to confirm the gain
    #[arg(long, value_name = "TIME", default_value = "40s", value_parser = duration)]
    pub confirm_time: Duration,
    /// Price tasks by the records of this earlier output folder or dataset where it has them; repeatable
    #[arg(long, value_name = "OUT|DATASET")]
    pub experience: Vec<PathBuf>,
    /// Write what the search chose even if it measures no faster
    #[arg(long)]
    pub force: bool,
    /// Seeds the tuning
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub seed: u64,
    #[command(flatten)]
    pub fixed: Fixed,
    #[command(flatten)]
    pub machine: Machine,
}

#[derive(Subcommand)]
pub enum RulesCommand {
    /// Enumerate small graphs, and write the rules between them that Z3 proves
    Generate {
        /// The most operators in a graph
        #[arg(long, value_name = "N", default_value_t = 4, value_parser = clap::value_parser!(u8).range(1..=4))]
        operators: u8,
        /// The file to write
        #[arg(short, long, value_name = "FILE")]
        output: PathBuf,
    },
    /// Validate the operators' properties on symbolic tensors, and prove rules from them
    Verify {
        /// A file of rules [default: the shipped ones]
        rules: Option<PathBuf>,
        /// A file of properties [default: the shipped ones]
        #[arg(long, value_name = "FILE")]
        properties: Option<PathBuf>,
    },
}

#[derive(Args)]
pub struct Prices {
    /// A dataset folder
    pub dataset: PathBuf,
    /// The bundle that picks and scores each task's program: `pretrained` or a folder
    #[arg(long, default_value = "pretrained")]
    pub bundle: PathBuf,
    /// Fit without this network, and give the errors on it; repeatable. The bundle should have held it out too
    #[arg(long, value_name = "NETWORK")]
    pub hold_out: Vec<String>,
    /// Write the fitted weights
    #[arg(short, long, value_name = "FILE.json")]
    pub output: Option<PathBuf>,
}
