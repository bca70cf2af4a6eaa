//! Building a dataset, on this machine or from others.

use crate::backend::MeasureBackend;
use crate::locate::records_in;
use crate::sampling::guided_proposer;
use crate::start::bundle_of;
use crate::{CommandFiles, Error, Queue, Start, Target};
use foresee_dataset::{DatasetError, DatasetReader, DatasetWriter};
use foresee_graph::Network;
use foresee_tune::{BuildProgress, BuildSummary, Quota, Repeats, Retiming, Sampling, Shard};
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;

/// How to build a dataset.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DatasetOptions {
    /// Records for each task, counting those that the dataset already holds.
    pub per_task: usize,
    /// Which programs to measure.
    pub sampling: Sampling,
    /// What guides the searched programs; by default nothing but the new records.
    pub cost_model: Start,
    /// Where to measure.
    pub target: Target,
    /// The workers to measure on, of the one kind that fits `target`.
    pub queue: Option<Queue>,
    /// Which of the tasks to measure; by default all.
    pub shard: Shard,
    /// Seeds the candidates and their inputs.
    pub seed: u64,
    /// Starts afresh, even in a folder that holds other files.
    pub overwrite: bool,
}

impl Default for DatasetOptions {
    fn default() -> Self {
        Self {
            per_task: 100,
            sampling: Sampling::default(),
            cost_model: Start::Scratch,
            target: Target::default(),
            queue: None,
            shard: Shard::default(),
            seed: 0,
            overwrite: false,
        }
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
    let mut backend = MeasureBackend::open(options.target, options.queue.as_ref(), options.seed)?;
    let measurer = backend.measurer();
    let guide = bundle_of(&options.cost_model)?;
    let mut proposer = guided_proposer(guide, options.sampling, measurer.machine(), options.seed)?;
    let mut writer = DatasetWriter::open(path, options.overwrite)?;
    let quota = Quota { per_task: options.per_task, shard: options.shard };
    Ok(foresee_tune::build(&mut writer, networks, quota, measurer, &mut proposer, stop, progress)?)
}

/// Measures some programs of the dataset at `path` again, until done or until `stop` is set.
pub fn repeat_records(
    path: &Path,
    repeats: &Repeats,
    target: Target,
    stop: &AtomicBool,
    progress: &mut dyn FnMut(BuildProgress),
) -> Result<BuildSummary, Error> {
    let path = records_in(path)?;
    // A writer would make a new dataset where there is none.
    DatasetReader::open(&path)?;
    let mut measurer = target.measurer(repeats.seed)?;
    Ok(foresee_tune::repeat(&mut DatasetWriter::open(path, false)?, repeats, &mut measurer, stop, progress)?)
}

/// Times here the programs that the dataset at `path` has from other machines, into the dataset at `output`, which may
/// be the same. It goes on until done or until `stop` is set.
pub fn retime_records(
    path: &Path,
    output: &Path,
    retiming: &Retiming,
    target: Target,
    stop: &AtomicBool,
    progress: &mut dyn FnMut(BuildProgress),
) -> Result<BuildSummary, Error> {
    let dataset = records_in(path)?;
    let output = if output == path { &dataset } else { output };
    check_apart(path, &dataset, output)?;
    let source = DatasetReader::open(&dataset)?;
    let mut measurer = target.measurer(retiming.seed)?;
    let mut writer = open_to_add(output)?;
    Ok(foresee_tune::retime(&source, &mut writer, retiming, &mut measurer, stop, progress)?)
}

/// Adds to the dataset at `path` what it lacks of `sources`, which are datasets or output folders of tuning. Gives the
/// number of records that it added.
pub fn merge_datasets(sources: &[PathBuf], path: &Path) -> Result<usize, Error> {
    let dataset_of = |source: &PathBuf| {
        let dataset = records_in(source)?;
        check_apart(source, &dataset, path).map(|()| dataset)
    };
    let sources: Vec<PathBuf> = sources.iter().map(dataset_of).collect::<Result<_, _>>()?;
    // The first is read before anything is written, so that a wrong name leaves no empty dataset behind.
    let mut writer = None;
    let mut added = 0;
    for source in sources {
        let source = DatasetReader::open(source)?;
        let writer = match &mut writer {
            Some(writer) => writer,
            None => writer.insert(open_to_add(path)?),
        };
        added += writer.merge(&source)?;
    }
    Ok(added)
}

/// Fails if `output` overlaps the folder `source`, unless it is that folder's own `dataset`, which only gains records.
fn check_apart(source: &Path, dataset: &Path, output: &Path) -> Result<(), Error> {
    if dataset.canonicalize().ok() == output.canonicalize().ok() {
        return Ok(());
    }
    CommandFiles::default().reads(source).writes_folder(output).check()
}

/// The writer of a command that cannot overwrite, and so must not advise it.
fn open_to_add(path: &Path) -> Result<DatasetWriter, Error> {
    DatasetWriter::open_to_append(path, false).map_err(without_overwrite_advice)
}

pub(crate) fn without_overwrite_advice(error: DatasetError) -> Error {
    match error {
        DatasetError::Foreign { path, name } => Error::file(
            &path,
            format!("is not a dataset and holds other files, such as `{name}`; choose another folder"),
        ),
        other => other.into(),
    }
}
