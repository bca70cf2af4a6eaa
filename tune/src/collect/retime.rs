//! Times here the programs that a dataset has from elsewhere, such as imported ones.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicBool, Ordering};

use foresee_measure::Measurer;
use foresee_program::{MachineKey, Schedule, TaskKey};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::batch::{BATCH, Setup, add_probed_machine};
use super::repeat::weight_bytes;
use super::{BuildProgress, BuildSummary};
use crate::{TuneError, WithCompiler};
use foresee_dataset::{Dataset, DatasetWriter, Origin, RecordIndex, RecordSource, Tally};

/// The most records of one task on one machine that programs are drawn from.
const MAX_RECORDS: usize = 20_000;

/// Which programs to time here.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Retiming {
    /// Only the tasks of these networks; with none, all tasks.
    pub networks: Vec<String>,
    /// So many programs of each task, drawn by `seed`; by default all.
    pub per_task: Option<usize>,
    /// Draws the programs.
    pub seed: u64,
}

impl Retiming {
    /// The task's programs that are drawn and not `done`. Those that failed elsewhere are left out.
    fn due(&self, dataset: &Dataset, task: TaskKey, done: &HashSet<&Schedule>) -> Vec<(Schedule, Origin)> {
        let mut seen = HashSet::new();
        let mut programs: Vec<_> = dataset
            .records_of(task)
            .filter(|it| it.measurement.failure.is_none() && seen.insert(&it.schedule))
            .collect();
        programs.sort_by_cached_key(|it| xxh3_64_with_seed(format!("{:?}", it.schedule).as_bytes(), self.seed));
        let drawn = programs.into_iter().take(self.per_task.unwrap_or(usize::MAX));
        drawn.filter(|it| !done.contains(&it.schedule)).map(|it| (it.schedule.clone(), it.origin)).collect()
    }
}

/// Adds a record of the measurer's machine for programs that `source` has from other machines of its kind. The writer
/// may be that of `source` itself, and the same call resumes.
pub fn retime(
    source: &dyn RecordSource,
    writer: &mut DatasetWriter,
    retiming: &Retiming,
    measurer: &mut dyn Measurer,
    stop: &AtomicBool,
    progress: &mut dyn FnMut(BuildProgress),
) -> Result<BuildSummary, TuneError> {
    let catalog = source.catalog();
    let machine = measurer.machine().clone();
    let setup = Setup::of(measurer);
    let networks = catalog.networks_among(&retiming.networks, &WithCompiler)?;
    let mut weights: HashMap<TaskKey, u64> = HashMap::new();
    for network in networks.iter().rev() {
        let bytes = weight_bytes(catalog, network);
        weights.extend(network.tasks.iter().map(|&(key, _)| (key, bytes)));
    }
    let alike = catalog.machines().iter().filter(|other| other.is_same_kind(&machine) && **other != machine);
    let alike: HashSet<MachineKey> = alike.map(|other| other.key()).collect();
    let wanted =
        |it: &Tally| alike.contains(&it.machine) && (retiming.networks.is_empty() || weights.contains_key(&it.task));
    let index = RecordIndex::of(source)?;
    let mut sizes: HashMap<TaskKey, usize> = HashMap::new();
    for tally in index.tallies().iter().filter(|it| wanted(it)) {
        let size = tally.records.min(MAX_RECORDS).min(retiming.per_task.unwrap_or(usize::MAX));
        sizes.entry(tally.task).and_modify(|own| *own = size.max(*own)).or_insert(size);
    }
    if sizes.is_empty() {
        return Err(TuneError::NothingToRetime(machine.to_string()));
    }
    add_probed_machine(writer, measurer)?;
    writer.add_catalog(catalog.networks(), catalog.tasks())?;
    let before = writer.reader()?;
    let here = RecordIndex::of(&before)?;
    let key = machine.key();

    let mut summary = BuildSummary { tasks: sizes.len(), ..BuildSummary::default() };
    let mut state = BuildProgress { total: sizes.values().sum(), ..BuildProgress::default() };
    'all: for excerpt in index.batches(wanted, MAX_RECORDS, retiming.seed) {
        let elsewhere = excerpt?.dataset;
        let own = here.tallies().iter().filter(|it| it.machine == key && elsewhere.task(it.task).is_some());
        let own = here.gather(&own.map(|it| (it, it.records)).collect::<Vec<_>>(), 0)?.dataset;
        for task in elsewhere.tasks() {
            let done = setup.records(&own, task.key());
            let due = retiming.due(&elsewhere, task.key(), &done.iter().map(|it| &it.schedule).collect());
            summary.records += done.len();
            summary.failed += done.iter().filter(|it| it.seconds().is_none()).count();
            state.done += sizes[&task.key()].saturating_sub(due.len());
            for batch in due.chunks(BATCH) {
                let weight_bytes = weights.get(&task.key()).copied().unwrap_or(0);
                let records = setup.measure(measurer, task, weight_bytes, batch.to_vec(), stop)?;
                Setup::check_alone(&records)?;
                state.failed += records.iter().filter(|record| record.seconds().is_none()).count();
                state.measured += records.len();
                state.done += records.len();
                writer.append(records)?;
                progress(state.clone());
                summary.interrupted = stop.load(Ordering::Relaxed);
                if summary.interrupted {
                    break 'all;
                }
            }
        }
    }
    writer.compact()?;
    let records = summary.records + state.measured;
    let failed = summary.failed + state.failed;
    Ok(BuildSummary { records, failed, measured: state.measured, ..summary })
}
