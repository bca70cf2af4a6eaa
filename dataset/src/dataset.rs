//! A dataset in memory, and reading one from a folder.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use foresee_program::{Machine, MachineKey, Task, TaskKey};
use rayon::prelude::*;

use crate::error::{Error, Result};
use crate::manifest::{Manifest, Part, Table};
use crate::tables::Row;
use crate::{Record, StoredNetwork, columns};

/// Records, with the tasks, networks and machines that they refer to.
#[derive(Clone, Debug, Default)]
pub struct Dataset {
    tasks: Vec<Task>,
    /// A task's position in `tasks`.
    task_positions: HashMap<TaskKey, usize>,
    pub(crate) networks: Vec<StoredNetwork>,
    pub(crate) machines: Vec<Machine>,
    records: Vec<Record>,
    /// The positions in `records` of each task's records.
    record_positions: HashMap<TaskKey, Vec<usize>>,
    hash: Option<String>,
}

impl Dataset {
    /// The `format` in a dataset's manifest.
    pub const FORMAT: &str = crate::manifest::FORMAT;

    /// Reads the dataset in the folder `path`. It takes no lock, and may be called while a writer is at work.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Manifest::with_current(path.as_ref(), |manifest| Ok(Self::read(path.as_ref(), manifest)?.hashed(manifest)))
    }

    /// A dataset that has no folder. It must hold the tasks and machines of its records.
    pub fn new(
        tasks: Vec<Task>,
        networks: Vec<StoredNetwork>,
        machines: Vec<Machine>,
        records: Vec<Record>,
    ) -> Result<Self> {
        let mut dataset = Self { networks, machines, ..Self::default() };
        dataset.set_tasks(tasks);
        dataset.check(&records)?;
        dataset.extend(records);
        Ok(dataset)
    }

    pub(crate) fn read(root: &Path, manifest: &Manifest) -> Result<Self> {
        let mut dataset = Self::read_without_records(root, manifest)?;
        dataset.extend(dataset.read_records(root, &manifest.parts_of(Table::Records).collect::<Vec<_>>())?);
        Ok(dataset)
    }

    /// The dataset with the hash of the files that it was read from.
    pub(crate) fn hashed(self, manifest: &Manifest) -> Self {
        Self { hash: Some(manifest.hash()), ..self }
    }

    pub(crate) fn read_without_records(root: &Path, manifest: &Manifest) -> Result<Self> {
        Self::new(read_table(root, manifest)?, read_table(root, manifest)?, read_table(root, manifest)?, Vec::new())
    }

    pub(crate) fn read_records(&self, root: &Path, parts: &[&Part]) -> Result<Vec<Record>> {
        let records = read_parts(root, parts)?;
        self.check(&records).map_err(|error| Error::corrupt(&Table::Records.folder(root), error))?;
        Ok(records)
    }

    pub(crate) fn set_tasks(&mut self, tasks: Vec<Task>) {
        self.task_positions = tasks.iter().enumerate().map(|(position, task)| (task.key(), position)).collect();
        self.tasks = tasks;
    }

    /// Checks that the records' tasks and machines are here, so that the dataset needs nothing else to be read.
    pub(crate) fn check(&self, records: &[Record]) -> Result<()> {
        let machines: Vec<MachineKey> = self.machines.iter().map(Machine::key).collect();
        for record in records {
            self.task(record.task).ok_or(Error::UnknownTask(record.task))?;
            if !machines.contains(&record.machine) {
                return Err(Error::UnknownMachine(record.machine.clone()));
            }
        }
        Ok(())
    }

    pub(crate) fn extend(&mut self, records: Vec<Record>) {
        for (position, record) in (self.records.len()..).zip(&records) {
            self.record_positions.entry(record.task).or_default().push(position);
        }
        self.records.extend(records);
    }

    /// A hash of its files, which a copy shares and any addition changes. Only a dataset that was opened has one.
    pub fn hash(&self) -> Option<&str> {
        self.hash.as_deref()
    }

    /// Every record, in the order of writing.
    pub fn records(&self) -> &[Record] {
        &self.records
    }

    /// One task's records on all machines, in the order of writing.
    pub fn records_of(&self, task: TaskKey) -> impl Iterator<Item = &Record> {
        self.positions_of(task).iter().map(|&position| &self.records[position])
    }

    /// Where those are in [`records`](Self::records).
    pub fn positions_of(&self, task: TaskKey) -> &[usize] {
        self.record_positions.get(&task).map_or(&[], Vec::as_slice)
    }

    /// Every task, with or without records.
    pub fn tasks(&self) -> &[Task] {
        &self.tasks
    }

    /// The task with this key.
    pub fn task(&self, key: TaskKey) -> Option<&Task> {
        self.task_position(key).map(|position| &self.tasks[position])
    }

    pub(crate) fn task_position(&self, key: TaskKey) -> Option<usize> {
        self.task_positions.get(&key).copied()
    }

    /// Every network, once for each size.
    pub fn networks(&self) -> &[StoredNetwork] {
        &self.networks
    }

    /// The ONNX nodes of each call of a task, in all networks that name theirs. Sizes of one network count once.
    pub fn nodes_of(&self, task: TaskKey) -> Vec<Vec<String>> {
        let calls = self.networks.iter().filter_map(|network| network.nodes.get(&task)).flatten();
        let mut seen = HashSet::new();
        calls.filter(|call| seen.insert(*call)).cloned().collect()
    }

    /// Every machine.
    pub fn machines(&self) -> &[Machine] {
        &self.machines
    }

    /// The machine with this key.
    pub fn machine(&self, key: &MachineKey) -> Option<&Machine> {
        self.machines.iter().find(|machine| machine.key() == *key)
    }
}

fn read_table<T: Row>(root: &Path, manifest: &Manifest) -> Result<Vec<T>> {
    read_parts(root, &manifest.parts_of(T::TABLE).collect::<Vec<_>>())
}

fn read_parts<T: Row>(root: &Path, parts: &[&Part]) -> Result<Vec<T>> {
    let read_part = |part: &&Part| {
        let corrupt = |fault| Error::corrupt(&part.path(root), fault);
        let rows = columns::decode(part.read(root)?, T::from_columns).map_err(corrupt)?;
        part.check_rows(root, rows.len()).map(|()| rows)
    };
    let parts: Vec<Vec<T>> = parts.par_iter().map(read_part).collect::<Result<_>>()?;
    Ok(parts.into_iter().flatten().collect())
}
