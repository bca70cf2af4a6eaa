//! Fills a dataset by measuring what a proposer suggests.

use std::collections::{HashSet, VecDeque};
use std::sync::atomic::{AtomicBool, Ordering};

use foresee_graph::Network;
use foresee_measure::Measurer;
use foresee_program::{Schedule, Task};
use serde::Serialize;

use crate::batch::{BATCH, Setup};
use crate::error::Result;
use crate::{DatasetWriter, Origin, Record};

/// A source of schedules to measure.
pub trait Proposer {
    /// Up to `count` schedules that are not among `known`, the task's records on the current machine and toolchain.
    /// Fewer than `count` means that there are no more.
    fn propose(&mut self, task: &Task, known: &[&Record], count: usize) -> Vec<(Schedule, Origin)>;
}

/// How far [`build`] has come. It is reported at the start and after each batch.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct BuildProgress {
    /// Records that count towards the goal, those of earlier calls included.
    pub done: usize,
    /// The goal. It falls when a task turns out to have too few schedules.
    pub total: usize,
    /// Records that this call has added.
    pub measured: usize,
    /// The failures among them.
    pub failed: usize,
    /// In the first report, which stored records do not count and why; later, that a device has stopped working.
    pub notice: Option<String>,
}

/// What [`build`] left in the dataset for its networks, machine and toolchain.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct BuildSummary {
    /// Distinct tasks of the networks.
    pub tasks: usize,
    /// Their records, those of earlier calls included.
    pub records: usize,
    /// The failures among them.
    pub failed: usize,
    /// Records that this call added.
    pub measured: usize,
    /// Tasks that ran out of schedules.
    pub exhausted: usize,
    /// Whether it was told to stop before it had finished.
    pub interrupted: bool,
}

/// Measures until each task of `networks` has `per_task` records from the measurer's machine and toolchain.
///
/// Tasks take turns, a batch at a time, so a run that ends early has covered them evenly. The same call resumes it.
pub fn build(
    writer: &mut DatasetWriter,
    networks: &[Network],
    per_task: usize,
    measurer: &mut dyn Measurer,
    proposer: &mut dyn Proposer,
    stop: &AtomicBool,
    progress: &mut dyn FnMut(BuildProgress),
) -> Result<BuildSummary> {
    writer.add_machine(measurer.machine())?;
    networks.iter().try_for_each(|network| writer.add_network(network))?;
    let setup = Setup::of(measurer);

    let mut keys = HashSet::new();
    let tasks = networks.iter().flat_map(|network| network.tasks.iter().map(move |task| (task, network)));
    let mut tasks: Vec<(&Task, &Network)> = tasks.filter(|(task, _)| keys.insert(task.key())).collect();
    let held = |task: &Task| setup.records(writer.dataset(), task.key()).len().min(per_task);
    let mut state = BuildProgress {
        done: tasks.iter().map(|(task, _)| held(task)).sum(),
        total: tasks.len().saturating_mul(per_task),
        ..BuildProgress::default()
    };
    let notice = writer.notice_of_change(measurer.machine(), measurer.toolchain())?;
    progress(BuildProgress { notice, ..state.clone() });

    tasks.retain(|(task, _)| held(task) < per_task);
    // On resuming, the tasks that missed their last turn go first.
    tasks.sort_by_cached_key(|(task, _)| held(task));
    let mut turns = VecDeque::from(tasks);
    let mut summary = BuildSummary { tasks: keys.len(), ..BuildSummary::default() };
    while let Some((task, network)) = turns.pop_front() {
        if stop.load(Ordering::Relaxed) {
            summary.interrupted = true;
            break;
        }
        let known = setup.records(writer.dataset(), task.key());
        let missing = per_task - known.len();
        let count = missing.div_ceil(missing.div_ceil(BATCH));
        let proposals = proposer.propose(task, &known, count);
        let ran_out = proposals.len() < count;
        let proposals = without_repeats(proposals, &known, count);
        let exhausted = ran_out || proposals.is_empty();

        let records = setup.measure(measurer, task, network.weight_bytes(), proposals, stop)?;
        let interrupted = stop.load(Ordering::Relaxed);
        setup.check(writer.dataset(), &records)?;
        let added = records.len();
        state.failed += records.iter().filter(|record| record.seconds().is_none()).count();
        writer.append(records)?;
        state.done += added;
        state.measured += added;
        if exhausted && !interrupted {
            summary.exhausted += 1;
            state.total -= missing - added;
        } else if added < missing {
            turns.push_back((task, network));
        }
        let notice = Some(measurer.take_losses().join("; ")).filter(|losses| !losses.is_empty());
        progress(BuildProgress { notice, ..state.clone() });
    }
    writer.compact()?;
    Ok(setup.summarize(writer.dataset(), keys, BuildSummary { measured: state.measured, ..summary }))
}

fn without_repeats(proposals: Vec<(Schedule, Origin)>, known: &[&Record], count: usize) -> Vec<(Schedule, Origin)> {
    let mut seen: HashSet<&Schedule> = known.iter().map(|record| &record.schedule).collect();
    proposals.iter().filter(|(schedule, _)| seen.insert(schedule)).take(count).cloned().collect()
}
