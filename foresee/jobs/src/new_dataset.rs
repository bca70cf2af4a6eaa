//! Writing records as a new dataset, with the tasks, networks and machines that they have in another.

use crate::folder::MANIFEST;
use crate::locate::records_in;
use crate::marker::{MARKER, RECORDS};
use crate::{CommandFiles, Error, SelectError};
use foresee_dataset::{Dataset, DatasetWriter, Record, StoredNetwork, is_taken};
use foresee_program::{MachineKey, Task, TaskKey};
use serde::Serialize;
use std::collections::{BTreeSet, HashSet};
use std::path::Path;

/// What a new dataset holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Selected {
    /// The tasks that have records.
    pub tasks: usize,
    /// The records.
    pub records: usize,
}

pub(crate) fn tasks_of<'a>(networks: impl IntoIterator<Item = &'a StoredNetwork>) -> HashSet<TaskKey> {
    networks.into_iter().flat_map(|network| &network.tasks).map(|&(key, _)| key).collect()
}

/// A new dataset, while it is written. One that was in its place stays until it is finished.
pub(crate) struct NewDataset {
    writer: DatasetWriter,
    tasks: usize,
}

impl NewDataset {
    /// A dataset for records of `tasks`. Those of `networks` that have such a task are kept whole, so that they are still
    /// the same networks when datasets are merged or held out.
    pub fn create(
        path: &Path,
        overwrite: bool,
        catalog: &Dataset,
        networks: &[&StoredNetwork],
        tasks: &HashSet<TaskKey>,
    ) -> Result<Self, Error> {
        let is_used = |network: &&&StoredNetwork| network.tasks.iter().any(|(key, _)| tasks.contains(key));
        let networks: Vec<StoredNetwork> = networks.iter().filter(is_used).map(|&network| network.clone()).collect();
        let of_networks = tasks_of(&networks);
        let is_listed = |task: &&Task| tasks.contains(&task.key()) || of_networks.contains(&task.key());
        let mut writer = DatasetWriter::draft(path, overwrite)?;
        writer.add_catalog(&networks, &catalog.tasks().iter().filter(is_listed).cloned().collect::<Vec<_>>())?;
        Ok(Self { writer, tasks: tasks.len() })
    }

    pub fn append(&mut self, catalog: &Dataset, records: Vec<Record>) -> Result<(), Error> {
        let keys: BTreeSet<&MachineKey> = records.iter().map(|record| &record.machine).collect();
        for machine in keys.into_iter().filter_map(|key| catalog.machine(key)) {
            self.writer.add_machine(machine)?;
        }
        Ok(self.writer.append(records)?)
    }

    pub fn finish(mut self) -> Result<Selected, Error> {
        self.writer.compact()?;
        self.writer.publish()?;
        Ok(Selected { tasks: self.tasks, records: self.writer.stored() })
    }
}

/// Fails if new datasets at `outputs` would be written over `source`, over each other, over a tuning's records, or
/// without `overwrite` over anything.
pub(crate) fn check_outputs(source: &Path, outputs: &[&Path], overwrite: bool) -> Result<(), Error> {
    let files = CommandFiles::default().reads(source).reads(records_in(source)?);
    outputs.iter().fold(files, |files, path| files.writes_folder(path)).check()?;
    for &path in outputs {
        if path.file_name().is_some_and(|name| name == RECORDS) && path.with_file_name(MARKER).exists() {
            return Err(Error::file(path, "it holds the records of a tuning; choose another place"));
        }
        DatasetWriter::check_folder(path, overwrite)?;
        if !overwrite && is_taken(&path.join(MANIFEST)) {
            return Err(SelectError::Taken(path.into()).into());
        }
    }
    Ok(())
}

/// Writes `records` as the new dataset `output`. Their tasks, networks and machines come from `catalog`, which is that of
/// the dataset at `source`.
pub fn write_records(
    records: Vec<Record>,
    (source, catalog): (&Path, &Dataset),
    output: &Path,
    overwrite: bool,
) -> Result<Selected, Error> {
    check_outputs(source, &[output], overwrite)?;
    if records.is_empty() {
        return Err(SelectError::Nothing.into());
    }
    let tasks = records.iter().map(|record| record.task).collect();
    let mut dataset = NewDataset::create(output, overwrite, catalog, &Vec::from_iter(catalog.networks()), &tasks)?;
    dataset.append(catalog, records)?;
    dataset.finish()
}
