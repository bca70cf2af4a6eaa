//! Writing some of a dataset's records as a new dataset, and the others as a second one.

use crate::locate::open_reader;
use crate::new_dataset::{NewDataset, Selected, check_outputs, tasks_of};
use crate::{Error, SelectError};
use foresee_dataset::{Dataset, DatasetReader, HoldOut, Origin, Record, RecordSource, StoredNetwork};
use foresee_models::machines_named;
use foresee_program::{MachineKey, Task, TaskKey};
use foresee_tune::WithCompiler;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// Which records to select. A record must fit one entry of each list that is not empty.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct SelectOptions {
    /// The tasks of these networks, at every size.
    pub networks: Vec<String>,
    /// No task of these networks, nor a twin of one, as `train` holds them out.
    pub hold_out: Vec<String>,
    /// The tasks with these core operators.
    pub families: Vec<String>,
    /// The machines that these match, by the start of the key or by part of the description.
    pub machines: Vec<String>,
    /// The records that came from here.
    pub origins: Vec<Origin>,
    /// This share of each task's fitting programs. All records of one program stay together.
    pub share: Option<f64>,
    /// Draws the share.
    pub seed: u64,
    /// The dataset for all other records.
    pub rest: Option<PathBuf>,
    /// Replaces datasets that are in the outputs' places.
    pub overwrite: bool,
}

/// The lists of [`SelectOptions`], as keys.
struct Filter<'a> {
    tasks: HashSet<TaskKey>,
    machines: HashSet<MachineKey>,
    origins: &'a [Origin],
}

impl<'a> Filter<'a> {
    fn new(catalog: &Dataset, networks: &[&StoredNetwork], options: &'a SelectOptions) -> Result<Self, Error> {
        let known: BTreeSet<&str> = catalog.tasks().iter().map(Task::core).collect();
        if let Some(name) = options.families.iter().find(|name| !known.contains(name.as_str())) {
            let known = known.into_iter().map(String::from).collect();
            return Err(SelectError::UnknownFamily { name: name.clone(), known }.into());
        }
        let of_networks = tasks_of(networks.iter().copied());
        let held = HoldOut::new(catalog, &options.hold_out, &WithCompiler)?;
        let fits = |task: &&Task| {
            !held.contains(task)
                && (options.networks.is_empty() || of_networks.contains(&task.key()))
                && (options.families.is_empty() || options.families.iter().any(|family| family == task.core()))
        };
        Ok(Self {
            tasks: catalog.tasks().iter().filter(fits).map(Task::key).collect(),
            machines: machines_named(catalog, &options.machines)?.into_iter().map(|it| it.key()).collect(),
            origins: &options.origins,
        })
    }

    fn passes(&self, record: &Record) -> bool {
        self.tasks.contains(&record.task)
            && (self.machines.is_empty() || self.machines.contains(&record.machine))
            && (self.origins.is_empty() || self.origins.contains(&record.origin))
    }
}

/// A random number that is the same for all records of one program, so that no program lands on both sides of a split.
fn lot(record: &Record, seed: u64) -> u64 {
    xxh3_64_with_seed(format!("{:?}", record.schedule).as_bytes(), seed ^ record.task.bits())
}

/// What the first reading of the records finds.
#[derive(Default)]
struct Draw {
    /// For each task with selected records, the highest [`lot`] among them.
    last_lots: HashMap<TaskKey, u64>,
    /// The tasks with records that are not selected.
    left: HashSet<TaskKey>,
}

impl Draw {
    fn new(source: &DatasetReader, filter: &Filter<'_>, share: f64, seed: u64) -> Result<Self, Error> {
        let mut draw = Self::default();
        let mut lots: HashMap<TaskKey, BTreeSet<u64>> = HashMap::new();
        for piece in 0..source.pieces() {
            for (_, record) in source.piece(piece, &mut |_, _, _| true)? {
                if filter.passes(&record) {
                    lots.entry(record.task).or_default().insert(lot(&record, seed));
                } else {
                    draw.left.insert(record.task);
                }
            }
        }
        for (task, lots) in lots {
            let count = ((lots.len() as f64 * share).round() as usize).max(1);
            draw.last_lots.extend(lots.iter().nth(count - 1).map(|&last| (task, last)));
            draw.left.extend((count < lots.len()).then_some(task));
        }
        Ok(draw)
    }
}

/// Writes the records that `options` select, from the dataset or the output folder `source`, as the new dataset `output`.
/// It gives what that holds, and what the rest does if it was asked for. The records need not fit in memory.
pub fn select_records(
    source: &Path,
    output: &Path,
    options: &SelectOptions,
) -> Result<(Selected, Option<Selected>), Error> {
    let share = options.share.unwrap_or(1.0);
    if !(share > 0.0 && share <= 1.0) {
        return Err(SelectError::BadShare(share).into());
    }
    let outputs: Vec<&Path> = [output].into_iter().chain(options.rest.as_deref()).collect();
    check_outputs(source, &outputs, options.overwrite)?;
    let source = open_reader(source)?;
    let catalog = source.catalog();
    let networks = catalog.networks_among(&options.networks, &WithCompiler)?;
    let filter = Filter::new(catalog, &networks, options)?;
    let Draw { last_lots, left } = Draw::new(&source, &filter, share, options.seed)?;
    if last_lots.is_empty() {
        return Err(SelectError::Nothing.into());
    }

    let create = |path: &Path, networks: &[&StoredNetwork], tasks: &HashSet<TaskKey>| {
        NewDataset::create(path, options.overwrite, catalog, networks, tasks)
    };
    let mut selected = create(output, &networks, &last_lots.keys().copied().collect())?;
    let all_networks: Vec<&StoredNetwork> = catalog.networks().iter().collect();
    let mut rest = options.rest.as_deref().map(|path| create(path, &all_networks, &left)).transpose()?;
    let is_selected = |record: &Record| {
        filter.passes(record) && last_lots.get(&record.task).is_some_and(|&last| lot(record, options.seed) <= last)
    };
    for piece in 0..source.pieces() {
        let records = source.piece(piece, &mut |_, _, _| true)?.into_iter().map(|(_, record)| record);
        let (chosen, others) = records.partition(is_selected);
        selected.append(catalog, chosen)?;
        if let Some(rest) = &mut rest {
            rest.append(catalog, others)?;
        }
    }
    Ok((selected.finish()?, rest.map(NewDataset::finish).transpose()?))
}
