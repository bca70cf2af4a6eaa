//! Building a dataset on this machine.

use crate::{Error, Target};
use foresee_dataset::{BuildProgress, BuildSummary, Dataset, DatasetWriter, Repeats};
use foresee_graph::Network;
use foresee_measure::Measurer;
use foresee_tune::MixedProposer;
use std::path::Path;
use std::sync::atomic::AtomicBool;

/// How to build a dataset.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DatasetOptions {
    /// Records for each task, counting those that the dataset already holds.
    pub per_task: usize,
    /// Where to measure.
    pub target: Target,
    /// Seeds the candidates and their inputs.
    pub seed: u64,
    /// Starts afresh, even in a folder that holds other files.
    pub overwrite: bool,
}

impl Default for DatasetOptions {
    fn default() -> Self {
        Self { per_task: 100, target: Target::default(), seed: 0, overwrite: false }
    }
}

/// Measures programs of every task of `networks` into the dataset at `path`, until done or until `stop` is set.
pub fn build_dataset(
    networks: &[Network],
    path: &Path,
    options: &DatasetOptions,
    stop: &AtomicBool,
    progress: &mut dyn FnMut(BuildProgress),
) -> Result<BuildSummary, Error> {
    let mut measurer = options.target.measurer(options.seed)?;
    let mut writer = DatasetWriter::open(path, options.overwrite)?;
    let mut proposer = MixedProposer::new(measurer.machine(), options.seed);
    Ok(foresee_dataset::build(&mut writer, networks, options.per_task, &mut measurer, &mut proposer, stop, progress)?)
}

/// Measures some programs of the dataset at `path` again, until done or until `stop` is set.
pub fn repeat_records(
    path: &Path,
    repeats: &Repeats,
    target: Target,
    stop: &AtomicBool,
    progress: &mut dyn FnMut(BuildProgress),
) -> Result<BuildSummary, Error> {
    // A writer would make a new dataset where there is none.
    Dataset::open(path)?;
    let mut measurer = target.measurer(repeats.seed)?;
    Ok(foresee_dataset::repeat(&mut DatasetWriter::open(path, false)?, repeats, &mut measurer, stop, progress)?)
}
