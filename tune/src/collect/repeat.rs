//! Measures stored programs again: the fastest to take the luck out of their times, and others to show the noise.

use std::collections::{HashSet, VecDeque};
use std::sync::atomic::{AtomicBool, Ordering};

use foresee_measure::Measurer;
use foresee_program::{Schedule, Task, TaskKey};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::batch::{BATCH, Setup};
use super::{BuildProgress, BuildSummary};
use crate::{TuneError, WithCompiler};
use foresee_dataset::{Dataset, DatasetWriter, Origin, Record, StoredNetwork, programs};

/// The median of this many records withstands one that was disturbed.
const CONFIRMED: usize = 3;
/// A record with fewer timings than this looked slow at once and got no further passes.
const THOROUGH: usize = 9;

/// Which programs to measure again, besides those that a search proposed and that were then timed only briefly.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Repeats {
    /// Only the tasks of these networks; with none, those of all.
    pub networks: Vec<String>,
    /// This many of each task's fastest programs end up with three records.
    pub fastest: usize,
    /// This many of its programs, drawn by `seed`, end up with at least two.
    pub sample: usize,
    /// Draws the sample.
    pub seed: u64,
}

impl Default for Repeats {
    fn default() -> Self {
        Self { networks: Vec::new(), fastest: 8, sample: 4, seed: 0 }
    }
}

impl Repeats {
    /// The programs among one task's records that need another.
    fn due(&self, records: &[&Record]) -> Vec<(Schedule, Origin)> {
        let mut programs: Vec<_> = programs(records).into_iter().filter(|it| it.seconds.is_some()).collect();
        let draw = |first: usize| xxh3_64_with_seed(&(first as u64).to_le_bytes(), self.seed ^ records[0].task.bits());
        programs.sort_by_key(|program| draw(program.records[0]));
        let sample: HashSet<usize> = programs.iter().take(self.sample).map(|program| program.records[0]).collect();
        programs.sort_by(|a, b| a.seconds.unwrap_or_default().total_cmp(&b.seconds.unwrap_or_default()));
        let due = programs.iter().enumerate().filter(|(rank, program)| match program.records[..] {
            [only] if sample.contains(&only) || is_doubtful(records[only]) => true,
            _ => *rank < self.fastest && program.records.len() < CONFIRMED,
        });
        due.map(|(_, program)| records[program.records[0]]).map(|it| (it.schedule.clone(), it.origin)).collect()
    }
}

/// A search expected this program to be fast, so its few slow timings may be those of a stalled machine.
fn is_doubtful(record: &Record) -> bool {
    record.origin == Origin::Search && record.measurement.timings.len() < THOROUGH
}

/// The bytes of the constants that one run of `network` reads.
pub(crate) fn weight_bytes(dataset: &Dataset, network: &StoredNetwork) -> u64 {
    let constants = |task: &Task| task.inputs().filter(|it| it.is_constant()).map(|it| it.bytes() as u64).sum::<u64>();
    let of_calls =
        network.tasks.iter().filter_map(|&(key, runs)| Some(constants(dataset.task(key)?) * u64::from(runs)));
    network.weight_bytes.unwrap_or_else(|| of_calls.sum())
}

/// Adds records until the programs that `repeats` names have theirs. Only programs that the measurer's machine and
/// toolchain have timed before are considered, and the same call resumes.
///
/// A program that turns out slower leaves the fastest, and the one that takes its place is then measured too.
pub fn repeat(
    writer: &mut DatasetWriter,
    repeats: &Repeats,
    measurer: &mut dyn Measurer,
    stop: &AtomicBool,
    progress: &mut dyn FnMut(BuildProgress),
) -> Result<BuildSummary, TuneError> {
    let setup = Setup::of(measurer);
    let dataset = writer.dataset();
    let mut keys: HashSet<TaskKey> = HashSet::new();
    let mut turns = VecDeque::new();
    for network in dataset.networks_among(&repeats.networks, &WithCompiler)? {
        let tasks = network.tasks.iter().map(|&(key, _)| key);
        let tasks = tasks.filter(|&key| keys.insert(key) && !setup.records(dataset, key).is_empty());
        turns.extend(tasks.filter_map(|key| Some((dataset.task(key)?.clone(), weight_bytes(dataset, network)))));
    }
    if turns.is_empty() {
        let changes = writer.notice_of_change(measurer.machine(), measurer.toolchain())?;
        return Err(TuneError::NothingToRepeat(changes.unwrap_or("those networks have no records".into())));
    }

    let mut summary = BuildSummary { tasks: turns.len(), ..BuildSummary::default() };
    let mut state = BuildProgress::default();
    while let Some((task, weight_bytes)) = turns.pop_front() {
        let mut due = repeats.due(&setup.records(writer.dataset(), task.key()));
        if due.is_empty() {
            continue;
        }
        due.truncate(BATCH);
        let count = due.len();
        let records = setup.measure(measurer, &task, weight_bytes, due, stop)?;
        setup.check(writer.dataset(), &records)?;
        state.failed += records.iter().filter(|record| record.seconds().is_none()).count();
        state.measured += records.len();
        writer.append(records)?;
        if stop.load(Ordering::Relaxed) {
            summary.interrupted = true;
            break;
        }
        turns.push_back((task, weight_bytes));
        state.done = state.measured;
        state.total = state.measured + turns.len() * count;
        progress(state.clone());
    }
    writer.compact()?;
    Ok(setup.summarize(writer.dataset(), keys, BuildSummary { measured: state.measured, ..summary }))
}
