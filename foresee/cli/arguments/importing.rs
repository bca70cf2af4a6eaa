//! The arguments of `dataset import` and `dataset retime`.

use super::{Machine, threads};
use clap::{Args, Subcommand};
use std::path::PathBuf;

#[derive(Subcommand)]
pub enum ImportCommand {
    /// TenSet, or the logs of TVM's auto-scheduler, with or without a task file
    Tenset(Import),
}

#[derive(Args)]
pub struct Import {
    /// TenSet's folder or one inside it, a folder of logs, or one log; logs may end in .gz
    #[arg(value_name = "FOLDER")]
    pub source: PathBuf,
    /// The dataset to write, or to add to
    #[arg(short, long, value_name = "DATASET")]
    pub output: PathBuf,
    /// A pickle of tasks that lies elsewhere; repeatable
    #[arg(long, value_name = "FILE.pkl")]
    pub tasks: Vec<PathBuf>,
    /// Also store the programs that were never timed
    #[arg(long)]
    pub untimed: bool,
    /// The threads that the logs' CPUs ran on [default: as TenSet or the log says]
    #[arg(long, value_name = "N", value_parser = threads)]
    pub threads: Option<usize>,
    /// Write every rejected line's file, number and fault here
    #[arg(long, value_name = "FILE")]
    pub rejected: Option<PathBuf>,
    /// Start afresh, even in a folder that holds something else
    #[arg(long)]
    pub overwrite: bool,
}

#[derive(Args)]
pub struct Retime {
    /// A dataset folder
    pub dataset: PathBuf,
    /// The dataset to write the new records to [default: the same]
    #[arg(short, long, value_name = "DATASET")]
    pub output: Option<PathBuf>,
    /// Only this network's tasks; repeatable
    #[arg(long)]
    pub network: Vec<String>,
    /// So many programs of each task, drawn at random [default: all]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    pub per_task: Option<u32>,
    #[command(flatten)]
    pub machine: Machine,
    /// Seeds the draw and the programs' inputs
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub seed: u64,
}
