//! The command line.

mod bindings;
mod collecting;
mod fleet;
mod importing;
mod learning;
mod rewriting;
mod tuning;

pub use bindings::{Dims, Fixed};
pub use collecting::{Build, Contribute, DatasetCommand, Repeat, Select};
pub use fleet::{Server, Worker, Workers};
pub use importing::{Import, ImportCommand, Retime};
pub use learning::{Adapt, Eval, Explain, Recipe, Selection, Study, StudyCommand, Train, Transfer};
pub use rewriting::{Prices, Rewrite, RulesCommand};
pub use tuning::{FamilySeerStudy, Report, StrategyKind, Tune, TuningStudy, WarmStartKind};

use clap::{Args, Parser, Subcommand, ValueEnum};
use foresee_jobs::Target;
use foresee_program::{Api, FamilyRule, Isa};
use std::path::PathBuf;

/// Tunes a neural network's kernels, starting from what was learnt on other networks.
#[derive(Parser)]
#[command(name = "foresee", version)]
pub struct Arguments {
    /// Print the result as one JSON object
    #[arg(long, global = true)]
    pub json: bool,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// List the tasks that a network is made of
    Tasks {
        /// An ONNX file or a built-in name
        network: String,
        #[command(flatten)]
        fixed: Fixed,
        /// core-op, op-sequence, op-count, single or per-task
        #[arg(long, value_name = "RULE", default_value_t)]
        families: FamilyRule,
    },
    /// Build, import or describe a dataset of measured programs
    #[command(subcommand)]
    Dataset(DatasetCommand),
    /// Export a dataset's feature rows to Parquet, with their tasks, families and labels
    Featurize {
        /// A dataset, or an output folder of `tune`
        dataset: PathBuf,
        /// The file to write
        #[arg(short, long, value_name = "FILE.parquet")]
        output: PathBuf,
    },
    /// Train a bundle of cost models on a dataset
    Train(Box<Train>),
    /// Measure this machine, and write a bundle that is adapted to it
    Adapt(Adapt),
    /// Score how well a bundle, or any model's scores, rank a dataset's programs
    Eval(Eval),
    /// Show a record's loop nest, its estimate, and its score in parts
    Explain(Explain),
    /// Measure what families and pretraining are worth
    #[command(subcommand)]
    Study(Box<StudyCommand>),
    /// Tune networks and build their libraries
    Tune(Box<Tune>),
    /// Rewrite a network's graph into a faster one that computes the same
    Rewrite(Rewrite),
    /// Generate or verify the rules of rewriting; both need Z3
    #[command(subcommand)]
    Rules(RulesCommand),
    /// Write an HTML page about a tuning, a bundle or a dataset
    Report(Report),
    /// Run a tuned network on .npy files
    Run(Run),
    /// Time a tuned network
    Bench {
        #[command(flatten)]
        tuned: Tuned,
        /// Timed runs [default: about two seconds' worth]
        #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
        runs: Option<u32>,
        #[command(flatten)]
        dims: Dims,
    },
    /// Pack retrained weights for a library that has been built
    Repack {
        /// An output folder of `foresee tune`
        out: PathBuf,
        /// The ONNX file with the new weights
        network: String,
        /// The weights file to write
        #[arg(short, long, value_name = "FILE")]
        output: PathBuf,
        #[command(flatten)]
        fixed: Fixed,
    },
    /// Offer this machine's CPU, or each of its GPUs, to a queue until stopped
    Worker(Worker),
    /// Check that this machine can compile and time kernels, or list the workers of a queue
    Doctor {
        /// Write this machine's description, with which `tune --for` builds for it elsewhere
        #[arg(long, value_name = "MACHINE.json", conflicts_with = "queue")]
        save: Option<PathBuf>,
        #[command(flatten)]
        machine: Machine,
        #[command(flatten)]
        server: Server,
    },
}

#[derive(Clone, Copy, ValueEnum)]
pub enum TargetKind {
    Cpu,
    Cuda,
    Opencl,
}

impl TargetKind {
    pub fn api(self) -> Option<Api> {
        match self {
            Self::Cpu => None,
            Self::Cuda => Some(Api::Cuda),
            Self::Opencl => Some(Api::OpenCl),
        }
    }
}

#[derive(Clone, Copy, ValueEnum)]
enum Vectors {
    Baseline,
    Avx2,
    Avx512,
    Neon,
}

#[derive(Args)]
pub struct Machine {
    /// Threads that kernels run on, on a CPU [default: the physical cores that this process may use]
    #[arg(long, value_name = "N", value_parser = threads)]
    threads: Option<usize>,
    /// The kind of device
    #[arg(long, default_value = "cpu")]
    target: TargetKind,
    /// The vector instructions to use [default: the widest that this CPU has]
    #[arg(long)]
    isa: Option<Vectors>,
    /// GPUs by their number in the driver's order, such as 0,2 [default: all of the first one's model]
    #[arg(long, value_name = "N", value_delimiter = ',', value_parser = clap::value_parser!(u8).range(..64))]
    gpu: Vec<u8>,
}

impl From<&Machine> for Target {
    fn from(Machine { threads, target: kind, isa, gpu }: &Machine) -> Self {
        let mut target = Self::default();
        target.threads = *threads;
        target.api = kind.api();
        target.gpus = gpu.iter().fold(0, |chosen, number| chosen | 1 << number);
        target.isa = isa.map(|isa| match isa {
            Vectors::Baseline => Isa::Baseline,
            Vectors::Avx2 => Isa::Avx2,
            Vectors::Avx512 => Isa::Avx512,
            Vectors::Neon => Isa::Neon,
        });
        target
    }
}

/// What the commands that measure have in common.
#[derive(Args)]
pub struct Measuring {
    /// The folder to write, or to resume
    #[arg(short, long, value_name = "FOLDER")]
    pub output: PathBuf,
    #[command(flatten)]
    pub fixed: Fixed,
    #[command(flatten)]
    pub machine: Machine,
    #[command(flatten)]
    pub workers: Workers,
    /// Seeds the choice of candidates and their inputs
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub seed: u64,
    /// Start afresh, even in a folder that holds something else
    #[arg(long)]
    pub overwrite: bool,
}

#[derive(Args)]
pub struct Tuned {
    /// An output folder of `foresee tune`
    pub out: PathBuf,
    /// Threads to run on [default: as tuned]
    #[arg(long, value_name = "N", value_parser = threads)]
    pub threads: Option<usize>,
    /// Use this file of `foresee repack` in place of the folder's weights
    #[arg(long, value_name = "FILE")]
    pub weights: Option<PathBuf>,
    /// Refuse a folder that was tuned for another kind of device
    #[arg(long)]
    pub target: Option<TargetKind>,
    /// The GPU to run on [default: the first of the model that it was tuned for]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(..64))]
    pub gpu: Option<u8>,
}

#[derive(Args)]
pub struct Run {
    #[command(flatten)]
    pub tuned: Tuned,
    /// One for each input; with a single input the name may be left out
    #[arg(long, value_name = "NAME=FILE.npy", num_args = 1..)]
    pub input: Vec<String>,
    /// Files for the outputs in the network's order, or NAME=FILE.npy
    #[arg(long, value_name = "FILE.npy", num_args = 1.., required = true)]
    pub output: Vec<String>,
}

fn threads(text: &str) -> Result<usize, String> {
    text.parse().ok().filter(|count| (1..=1024).contains(count)).ok_or("expected a number from 1 to 1024".into())
}
