//! The one writer of a dataset.

use std::collections::HashMap;
use std::path::Path;

use foresee_program::{Machine, Task, TaskKey};
use rayon::prelude::*;

use crate::error::{Error, Result};
use crate::folder::{Folder, NewPart};
use crate::manifest::{Part, Table};
use crate::tables::Row;
use crate::{Dataset, DatasetReader, Record, StoredNetwork, columns};

/// A part with this many records is never rewritten, so a dataset under version control grows by whole files.
pub(crate) const FULL_PART: usize = 4096;
/// Every commit rewrites the list of parts, so appending merges the small ones once there are this many.
const MAX_SMALL_PARTS: usize = 128;

/// Adds to a dataset. A call that returns `Ok` has reached the disk, and one that fails has changed nothing.
#[derive(Debug)]
pub struct DatasetWriter {
    folder: Folder,
    dataset: Dataset,
    /// Whether `dataset` holds the records too.
    keeps_records: bool,
}

impl DatasetWriter {
    /// Creates or resumes the dataset in the folder `path`, and locks it until the writer is dropped.
    ///
    /// A folder that is neither empty nor a dataset is refused. With `overwrite` the dataset starts empty whatever
    /// the folder holds: an older dataset's files are removed, and other files are left alone. A file that has the
    /// name of the manifest or of a table, and is not a dataset's, is always refused.
    pub fn open(path: impl AsRef<Path>, overwrite: bool) -> Result<Self> {
        let folder = Folder::open(path.as_ref(), overwrite)?;
        let dataset = Dataset::read(folder.root(), folder.manifest())?;
        folder.sweep()?;
        Ok(Self { folder, dataset, keeps_records: true })
    }

    /// Opens a writer whose memory does not grow: its [`dataset`](Self::dataset) has no records, and
    /// [`replay`](Self::replay) reads them from the disk.
    pub fn open_to_append(path: impl AsRef<Path>, overwrite: bool) -> Result<Self> {
        let folder = Folder::open(path.as_ref(), overwrite)?;
        let dataset = Dataset::read_without_records(folder.root(), folder.manifest())?;
        folder.sweep()?;
        Ok(Self { folder, dataset, keeps_records: false })
    }

    /// Opens an empty dataset to append to, which takes the place of the one at `path` only when it is
    /// [published](Self::publish). `overwrite` allows a folder that holds other files.
    pub fn draft(path: impl AsRef<Path>, overwrite: bool) -> Result<Self> {
        let folder = Folder::draft(path.as_ref(), overwrite)?;
        let dataset = Dataset::read_without_records(folder.root(), folder.manifest())?;
        Ok(Self { folder, dataset, keeps_records: false })
    }

    /// Puts a [draft](Self::draft) in use.
    pub fn publish(&mut self) -> Result<()> {
        self.folder.publish()
    }

    /// Fails if [`open`](Self::open) would refuse the files at `path`. It changes nothing.
    pub fn check_folder(path: impl AsRef<Path>, overwrite: bool) -> Result<()> {
        Folder::check(path.as_ref(), overwrite)
    }

    /// Everything written so far.
    pub fn dataset(&self) -> &Dataset {
        &self.dataset
    }

    /// What is stored now, to read while more is written.
    pub fn reader(&self) -> Result<DatasetReader> {
        DatasetReader::open(self.folder.root())
    }

    /// How many records are stored.
    pub fn stored(&self) -> usize {
        self.folder.manifest().parts_of(Table::Records).map(|part| part.rows).sum()
    }

    /// Hands every stored record to `visit` in the order of writing, one file's worth at a time.
    pub fn replay(&self, visit: &mut dyn FnMut(&[Record])) -> Result<()> {
        if self.keeps_records {
            self.dataset.records().chunks(FULL_PART).for_each(visit);
            return Ok(());
        }
        for part in self.folder.manifest().parts_of(Table::Records) {
            visit(&self.dataset.read_records(self.folder.root(), &[part])?);
        }
        Ok(())
    }

    /// Stores a network and its tasks, unless they are there already.
    pub fn add_tasks(&mut self, network: StoredNetwork, tasks: &[Task]) -> Result<()> {
        self.add_catalog(&[network], tasks)
    }

    /// Stores networks and tasks, unless they are there already. A task may belong to no network.
    pub fn add_catalog(&mut self, added: &[StoredNetwork], tasks: &[Task]) -> Result<()> {
        let mut all_tasks = self.dataset.tasks().to_vec();
        let mut positions: HashMap<TaskKey, usize> = all_tasks.iter().map(Task::key).zip(0..).collect();
        for task in tasks {
            let position = *positions.entry(task.key()).or_insert(all_tasks.len());
            match all_tasks.get_mut(position) {
                Some(stored) => add_variants(stored, task),
                None => all_tasks.push(task.clone()),
            }
        }
        if let Some(&(key, _)) = added.iter().flat_map(|it| &it.tasks).find(|(key, _)| !positions.contains_key(key)) {
            return Err(Error::UnknownTask(key));
        }
        let mut networks = self.dataset.networks.clone();
        let stored = self.dataset.networks.iter().enumerate();
        let mut rows: HashMap<_, _> = stored.map(|(row, it)| ((&it.name, &it.tasks), row)).collect();
        let mut has_new_nodes = false;
        for network in added {
            let row = *rows.entry((&network.name, &network.tasks)).or_insert(networks.len());
            match networks.get_mut(row) {
                None => networks.push(network.clone()),
                // A new export of one network may have renamed its nodes.
                Some(stored) if !network.nodes.is_empty() && stored.nodes != network.nodes => {
                    stored.nodes = network.nodes.clone();
                    has_new_nodes = true;
                }
                Some(_) => {}
            }
        }
        if !has_new_nodes && networks == self.dataset.networks && all_tasks == self.dataset.tasks() {
            return Ok(());
        }
        self.replace_tables(vec![self.encode(&all_tasks)?, self.encode(&networks)?])?;
        self.dataset.set_tasks(all_tasks);
        self.dataset.networks = networks;
        Ok(())
    }

    /// Stores a machine, unless it is there already with all that is known of it.
    pub fn add_machine(&mut self, machine: &Machine) -> Result<()> {
        let mut machines = self.dataset.machines().to_vec();
        match machines.iter_mut().find(|stored| *stored == machine) {
            Some(stored) if stored.probes.is_none() && machine.probes.is_some() => *stored = machine.clone(),
            Some(stored) if stored.extensions.len() < machine.extensions.len() => {
                stored.extensions.clone_from(&machine.extensions);
            }
            Some(_) => return Ok(()),
            None => machines.push(machine.clone()),
        }
        self.replace_tables(vec![self.encode(&machines)?])?;
        self.dataset.machines = machines;
        Ok(())
    }

    /// Stores all of the records or none. Their tasks and machines must have been added.
    pub fn append(&mut self, records: Vec<Record>) -> Result<()> {
        if records.is_empty() {
            return Ok(());
        }
        self.dataset.check(&records)?;
        if self.small_parts().len() >= MAX_SMALL_PARTS {
            self.compact()?;
        }
        // The last part takes in what is left over, so that a large batch leaves no small part.
        let count = (records.len() / FULL_PART).max(1);
        let part = |n: usize| {
            self.encode(&records[n * FULL_PART..if n + 1 < count { (n + 1) * FULL_PART } else { records.len() }])
        };
        let parts = (0..count).into_par_iter().map(part).collect::<Result<_>>()?;
        self.folder.commit(parts, &[])?;
        if self.keeps_records {
            self.dataset.extend(records);
        }
        Ok(())
    }

    /// Merges the small files that appending leaves. The records and their order do not change.
    pub fn compact(&mut self) -> Result<()> {
        let small = self.small_parts();
        if small.len() > 1 {
            let merged = self.dataset.read_records(self.folder.root(), &small.iter().rev().collect::<Vec<_>>())?;
            let parts = merged.chunks(FULL_PART).map(|records| self.encode(records)).collect::<Result<_>>()?;
            self.folder.commit(parts, &small)?;
        }
        Ok(())
    }

    /// The parts of the records table that follow its last full one.
    fn small_parts(&self) -> Vec<Part> {
        let parts = self.folder.manifest().parts_of(Table::Records);
        parts.rev().take_while(|part| part.rows < FULL_PART).cloned().collect()
    }

    fn encode<T: Row>(&self, rows: &[T]) -> Result<NewPart> {
        let content = T::to_columns(rows).and_then(columns::encode);
        let content = content.map_err(|fault| Error::encode(&T::TABLE.folder(self.folder.root()), fault))?;
        Ok(NewPart { table: T::TABLE, rows: rows.len(), content })
    }

    fn replace_tables(&mut self, parts: Vec<NewPart>) -> Result<()> {
        let old: Vec<Part> = parts.iter().flat_map(|new| self.folder.manifest().parts_of(new.table)).cloned().collect();
        self.folder.commit(parts, &old)
    }
}

/// A task's key ignores its variants, and a later Foresee may know more of them. Old records still need the old ones.
fn add_variants(stored: &mut Task, task: &Task) {
    for variant in task.variants() {
        if stored.variant(&variant.name).is_none()
            && let Ok(extended) = stored.clone().with_variant(variant.clone())
        {
            *stored = extended;
        }
    }
}
