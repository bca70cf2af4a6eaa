//! Evolutionary search, task scheduling and foresee tuning.
//!
//! A [`Tuner`] runs [`Round`]s until its [`Budget`] is spent, and says why it stopped. In each, `scheduler` chooses
//! a task, `pace` sizes the round, `pick` fills it with stored schedules and with what `evolve` finds that the cost
//! model likes, and `history` takes in what was measured. For a network with ranges, `regions` then chooses
//! the schedules for other sizes than the typical one.
//!
//! `collect` has the loops that fill a dataset, where a [`DatasetProposer`] uses the same search. [`WithCompiler`]
//! lends the compiler to datasets and models, which do not link it.
//!
//! ```no_run
//! use foresee_dataset::DatasetWriter;
//! use foresee_graph::Network;
//! use foresee_program::FamilyRule;
//! use foresee_measure::{Compiler, LocalMeasurer, host_machine};
//! use foresee_models::Bundle;
//! use foresee_tune::{Budget, Objective, Strategy, Tuner};
//!
//! let network = Network::open("resnet18", &Default::default())?;
//! let (machine, rule) = (host_machine(None), FamilyRule::CoreOp);
//! let mut model = Bundle::scratch(rule, &machine);
//! let mut measurer = LocalMeasurer::new(machine, Compiler::find()?, 0)?;
//! let mut records = DatasetWriter::open("records", false)?;
//! let mut tuner = Tuner::new(&[&network], rule, &mut measurer, &mut model, &mut records, 0)?;
//! let budget = Budget { trials: Some(200), deadline: None };
//! let reason = tuner.run(Strategy::default(), Objective::TotalLatency, budget, &false.into(), &mut |_| {})?;
//! println!("{reason:?} at {:?}", tuner.estimate());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod collect;
mod evolve;
mod history;
mod pace;
mod pick;
mod regions;
mod samples;
mod scheduler;
mod services;
mod settings;
mod suggestions;
mod tuner;

pub use collect::{
    BadShard, BuildProgress, BuildSummary, DatasetProposer, Proposer, Quota, Repeats, Retiming, Sampling, Shard, build,
    repeat, retime,
};
pub use regions::SizedResult;
pub use scheduler::Objective;
pub use services::{WithCompiler, stored_network};
pub use settings::{Budget, Forecast, Overhead, Round, Source, StopReason, Strategy, TaskResult};
pub use suggestions::{FittedSchedule, fitted_suggestions};
pub use tuner::Tuner;

/// Why tuning or collecting could not go on. What was measured until then is in the dataset.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum TuneError {
    /// Nothing can be measured.
    #[error(transparent)]
    Measure(#[from] foresee_measure::MeasureError),
    /// Records cannot be stored.
    #[error(transparent)]
    Dataset(#[from] foresee_dataset::DatasetError),
    /// The cost model cannot go on.
    #[error(transparent)]
    Model(#[from] foresee_models::ModelError),
    /// The dataset has nothing to measure again.
    #[error("nothing can be measured again, since no record is from this machine and toolchain: {0}")]
    NothingToRepeat(String),
    /// The dataset has nothing from another machine.
    #[error("there is nothing to time here: those tasks have no records from another machine of this kind ({0})")]
    NothingToRetime(String),
    /// A measurer broke its contract.
    #[error("the measurer gave {found} results for {expected} candidates")]
    Miscount {
        /// The results.
        found: usize,
        /// The candidates.
        expected: usize,
    },
    /// A whole batch failed in a way that points to the setup.
    #[error("all {count} candidates of task {task} failed, the first with {first}")]
    BatchFailed {
        /// The task.
        task: foresee_program::TaskKey,
        /// The candidates.
        count: usize,
        /// The first one's failure.
        first: foresee_dataset::Failure,
    },
    /// Hardly any candidate works.
    #[error("{failures} of {trials} candidates failed, lately with {failure}")]
    EverythingFails {
        /// How many failed.
        failures: usize,
        /// How many were tried.
        trials: usize,
        /// A recent failure.
        failure: foresee_dataset::Failure,
    },
}
