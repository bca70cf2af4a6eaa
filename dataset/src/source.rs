//! Working on a dataset's records a piece at a time, so that they need not fit in memory.

use std::collections::{BTreeMap, HashMap};

use foresee_program::{MachineKey, TaskKey};
use rand::SeedableRng;
use rand_pcg::Pcg64Mcg;
use rayon::prelude::*;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::error::{Error, Result};
use crate::writer::FULL_PART;
use crate::{Dataset, Record};

/// The records that [`RecordIndex::batches`] puts together, unless one task has more.
const BATCH_RECORDS: usize = 100_000;

/// Decides from a record's task and machine, and from whether it has a timing, if the rest of it is read.
pub type RecordFilter<'a> = &'a mut dyn FnMut(TaskKey, &str, bool) -> bool;

/// Records in pieces of a few thousand: a [`Dataset`] in memory, or a [`DatasetReader`](crate::DatasetReader).
pub trait RecordSource: Sync {
    /// The tasks, networks and machines. It need not hold the records.
    fn catalog(&self) -> &Dataset;

    /// The number of pieces.
    fn pieces(&self) -> usize;

    /// The records of one piece that pass `filter`, each with its position in the whole dataset. The filter is asked
    /// once about every record, in order.
    fn piece(&self, number: usize, filter: RecordFilter<'_>) -> Result<Vec<(usize, Record)>>;
}

impl RecordSource for Dataset {
    fn catalog(&self) -> &Dataset {
        self
    }

    fn pieces(&self) -> usize {
        self.records().len().div_ceil(FULL_PART)
    }

    fn piece(&self, number: usize, filter: RecordFilter<'_>) -> Result<Vec<(usize, Record)>> {
        let records = self.records().iter().enumerate().skip(number * FULL_PART).take(FULL_PART);
        let kept = records.filter(|(_, it)| filter(it.task, &it.machine.0, it.seconds().is_some()));
        Ok(kept.map(|(position, record)| (position, record.clone())).collect())
    }
}

/// The records of one task on one machine.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Tally {
    /// The task.
    pub task: TaskKey,
    /// The machine.
    pub machine: MachineKey,
    /// How many there are.
    pub records: usize,
    /// How many of them have a timing.
    pub timed: usize,
    /// Each piece that holds some, and how many come before it.
    pieces: Vec<(usize, usize)>,
}

impl Tally {
    pub(crate) fn pieces(&self) -> Vec<usize> {
        self.pieces.iter().map(|&(number, _)| number).collect()
    }
}

/// Some of a dataset's records, in memory.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Excerpt {
    /// The records in their order, with their tasks and all machines, but no networks.
    pub dataset: Dataset,
    /// Where each of them is in the whole dataset.
    pub positions: Vec<usize>,
}

/// Where the records of each task and machine are.
pub struct RecordIndex<'a> {
    source: &'a dyn RecordSource,
    tallies: Vec<Tally>,
}

impl<'a> RecordIndex<'a> {
    /// Counts the records of `source`, without parsing their schedules.
    pub fn of(source: &'a dyn RecordSource) -> Result<Self> {
        let count = |number: usize| {
            let mut counts: HashMap<TaskKey, Vec<(MachineKey, usize, usize)>> = HashMap::new();
            source.piece(number, &mut |task, machine, timed| {
                let machines = counts.entry(task).or_default();
                match machines.iter_mut().find(|own| own.0.0 == machine) {
                    Some(own) => (own.1, own.2) = (own.1 + 1, own.2 + usize::from(timed)),
                    None => machines.push((MachineKey(machine.into()), 1, usize::from(timed))),
                }
                false
            })?;
            Ok(counts)
        };
        let counts: Vec<_> = (0..source.pieces()).into_par_iter().map(count).collect::<Result<_>>()?;
        let mut tallies: BTreeMap<(Option<usize>, TaskKey, MachineKey), Tally> = BTreeMap::new();
        for (number, counts) in counts.into_iter().enumerate() {
            for (task, (machine, records, timed)) in
                counts.into_iter().flat_map(|(task, machines)| machines.into_iter().map(move |it| (task, it)))
            {
                let place = (source.catalog().task_position(task), task, machine.clone());
                let tally =
                    tallies.entry(place).or_insert(Tally { task, machine, records: 0, timed: 0, pieces: vec![] });
                tally.pieces.push((number, tally.records));
                tally.records += records;
                tally.timed += timed;
            }
        }
        Ok(Self { source, tallies: tallies.into_values().collect() })
    }

    /// The tasks, networks and machines.
    pub fn catalog(&self) -> &'a Dataset {
        self.source.catalog()
    }

    /// The records that it is the index of.
    pub fn source(&self) -> &'a dyn RecordSource {
        self.source
    }

    /// One for each task and machine that have records, in the order of the dataset's tasks.
    pub fn tallies(&self) -> &[Tally] {
        &self.tallies
    }

    /// The record at `position`.
    pub fn record(&self, position: usize) -> Result<Record> {
        let mut next = 0;
        for piece in 0..self.source.pieces() {
            let is_wanted = &mut |_, _: &str, _| {
                next += 1;
                next - 1 == position
            };
            if let Some((_, record)) = self.source.piece(piece, is_wanted)?.pop() {
                return Ok(record);
            }
        }
        Err(Error::UnknownRecord { position, stored: next })
    }

    /// Reads up to so many records of each tally, drawn by `seed` where there are more.
    pub fn gather(&self, wanted: &[(&Tally, usize)], seed: u64) -> Result<Excerpt> {
        let draw = |&(tally, most): &(&Tally, usize)| {
            let mut rng =
                Pcg64Mcg::seed_from_u64(xxh3_64_with_seed(tally.machine.0.as_bytes(), seed ^ tally.task.bits()));
            (most < tally.records).then(|| {
                let mut ranks = rand::seq::index::sample(&mut rng, tally.records, most).into_vec();
                ranks.sort_unstable();
                ranks
            })
        };
        let drawn: Vec<Option<Vec<usize>>> = wanted.iter().map(draw).collect();
        let mut pieces: BTreeMap<usize, HashMap<TaskKey, Vec<Cursor<'_>>>> = BTreeMap::new();
        for ((tally, _), ranks) in wanted.iter().zip(&drawn) {
            for &(number, rank) in &tally.pieces {
                let cursor = Cursor { machine: &tally.machine.0, rank, drawn: ranks.as_deref() };
                pieces.entry(number).or_default().entry(tally.task).or_default().push(cursor);
            }
        }
        let read = |(number, mut cursors): (usize, HashMap<TaskKey, Vec<Cursor<'_>>>)| {
            self.source.piece(number, &mut |task, machine, _| {
                let cursor = cursors.get_mut(&task).and_then(|all| all.iter_mut().find(|it| it.machine == machine));
                cursor.is_some_and(Cursor::advance)
            })
        };
        let read: Vec<_> = pieces.into_par_iter().map(read).collect::<Result<_>>()?;
        let (positions, records) = read.into_iter().flatten().unzip();
        let catalog = self.catalog();
        let tasks: BTreeMap<_, _> = wanted.iter().map(|(it, _)| (catalog.task_position(it.task), it.task)).collect();
        let tasks = tasks.into_values().filter_map(|key| catalog.task(key).cloned()).collect();
        Ok(Excerpt { dataset: Dataset::new(tasks, Vec::new(), catalog.machines().to_vec(), records)?, positions })
    }

    /// Reads a few tasks at a time, for the tallies that pass `keep`. A task is never parted.
    pub fn batches(
        &self,
        keep: impl Fn(&Tally) -> bool,
        most: usize,
        seed: u64,
    ) -> impl Iterator<Item = Result<Excerpt>> {
        let wanted: Vec<_> = self.tallies.iter().filter(|it| keep(it)).map(|it| (it, it.records.min(most))).collect();
        let mut batches: Vec<Vec<_>> = Vec::new();
        let mut room: usize = 0;
        for task in wanted.chunk_by(|a, b| a.0.task == b.0.task) {
            let records = task.iter().map(|it| it.1).sum();
            match batches.last_mut().filter(|_| records <= room) {
                Some(batch) => batch.extend_from_slice(task),
                None => {
                    batches.push(task.to_vec());
                    room = BATCH_RECORDS;
                }
            }
            room = room.saturating_sub(records);
        }
        batches.into_iter().map(move |batch| self.gather(&batch, seed))
    }
}

/// A place among the records of one tally.
struct Cursor<'a> {
    machine: &'a str,
    rank: usize,
    drawn: Option<&'a [usize]>,
}

impl Cursor<'_> {
    /// Passes one record, and says whether it is wanted.
    fn advance(&mut self) -> bool {
        self.rank += 1;
        self.drawn.is_none_or(|drawn| drawn.binary_search(&(self.rank - 1)).is_ok())
    }
}
