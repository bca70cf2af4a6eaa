//! Fills a dataset by measuring what a proposer suggests.

use std::collections::{BTreeSet, HashSet, VecDeque};
use std::sync::atomic::{AtomicBool, Ordering};

use foresee_graph::Network;
use foresee_measure::{Batch, FailureKind, Measurer, Toolchain};
use foresee_program::{Machine, MachineKey, Schedule, Task, TaskKey};
use serde::Serialize;

use crate::error::{Error, Result};
use crate::{Dataset, DatasetWriter, Origin, Record};

/// The most candidates that are measured together, and so the most that a crash can lose.
const BATCH: usize = 32;
/// This many kernels in a row do not all fail to compile, crash or miscompute by chance.
const TOO_MANY_FAILURES: usize = 8;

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
    /// In the first report only: which stored records do not count, and why.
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

impl Dataset {
    /// Says which records come from another machine or toolchain than these, if any do.
    pub fn notice_of_change(&self, machine: &Machine, toolchain: &Toolchain) -> Option<String> {
        let key = machine.key();
        let others = || self.records().iter().filter(|record| record.machine != key || record.toolchain != *toolchain);
        let machines: BTreeSet<_> = others().map(|record| &record.machine).filter(|other| **other != key).collect();
        let toolchains: BTreeSet<_> = others().map(|record| &record.toolchain).filter(|it| *it != toolchain).collect();
        let machines = machines.into_iter().filter_map(|other| self.machine(other));
        let changes: Vec<String> = machines
            .map(|other| format!("the machine was {} ({other}) and is {key} ({machine})", other.key()))
            .chain(toolchains.into_iter().map(|other| format!("the toolchain was ({other}) and is ({toolchain})")))
            .collect();
        let count = others().count();
        (count > 0).then(|| format!("{count} stored records do not count towards the budget: {}", changes.join("; ")))
    }
}

/// The conditions under which timings compare.
struct Setup {
    machine: MachineKey,
    toolchain: Toolchain,
}

impl Setup {
    fn made(&self, record: &Record) -> bool {
        record.machine == self.machine && record.toolchain == self.toolchain
    }

    fn records<'a>(&self, dataset: &'a Dataset, task: TaskKey) -> Vec<&'a Record> {
        dataset.records_of(task).filter(|record| self.made(record)).collect()
    }

    /// Fails if a batch shows that the setup is broken. Its records are then not stored, since they would use up the
    /// budget of the run that follows the repair.
    fn check(&self, dataset: &Dataset, batch: &[Record]) -> Result<()> {
        let failures: Option<Vec<_>> = batch.iter().map(|record| record.measurement.failure.as_ref()).collect();
        let Some(failures @ [first, ..]) = failures.as_deref() else { return Ok(()) };
        let broken = failures.iter().filter(|it| !matches!(it.kind, FailureKind::Invalid | FailureKind::Timeout));
        let has_worked = || dataset.records().iter().any(|record| self.made(record) && record.seconds().is_some());
        if broken.count() >= TOO_MANY_FAILURES || !has_worked() {
            return Err(Error::EverythingFailed { task: batch[0].task, count: batch.len(), first: (*first).clone() });
        }
        Ok(())
    }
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
    let setup = Setup { machine: measurer.machine().key(), toolchain: measurer.toolchain().clone() };

    let mut keys = HashSet::new();
    let tasks = networks.iter().flat_map(|network| network.tasks.iter().map(move |task| (task, network)));
    let mut tasks: Vec<(&Task, &Network)> = tasks.filter(|(task, _)| keys.insert(task.key())).collect();
    let held = |task: &Task| setup.records(writer.dataset(), task.key()).len().min(per_task);
    let mut state = BuildProgress {
        done: tasks.iter().map(|(task, _)| held(task)).sum(),
        total: tasks.len().saturating_mul(per_task),
        ..BuildProgress::default()
    };
    let notice = writer.dataset().notice_of_change(measurer.machine(), measurer.toolchain());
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

        let mut records = measure(measurer, &setup, task, network, proposals);
        let interrupted = stop.load(Ordering::Relaxed);
        if interrupted {
            // What interrupted us may have reached compilers and kernels too, and then failures mean nothing.
            records = Ok(records.into_iter().flatten().filter(|record| record.seconds().is_some()).collect());
        }
        let records = records?;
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
        progress(state.clone());
    }
    writer.compact()?;

    for record in keys.into_iter().flat_map(|key| setup.records(writer.dataset(), key)) {
        summary.records += 1;
        summary.failed += usize::from(record.seconds().is_none());
    }
    Ok(BuildSummary { measured: state.measured, ..summary })
}

fn without_repeats(proposals: Vec<(Schedule, Origin)>, known: &[&Record], count: usize) -> Vec<(Schedule, Origin)> {
    let mut seen: HashSet<&Schedule> = known.iter().map(|record| &record.schedule).collect();
    proposals.iter().filter(|(schedule, _)| seen.insert(schedule)).take(count).cloned().collect()
}

fn measure(
    measurer: &mut dyn Measurer,
    setup: &Setup,
    task: &Task,
    network: &Network,
    proposals: Vec<(Schedule, Origin)>,
) -> Result<Vec<Record>> {
    if proposals.is_empty() {
        return Ok(Vec::new());
    }
    let (candidates, origins): (Vec<_>, Vec<_>) = proposals.into_iter().unzip();
    let batch = Batch { task, candidates: &candidates, best: None, weight_bytes: network.weight_bytes() };
    let measurements = measurer.measure(&batch)?;
    if measurements.len() != candidates.len() {
        return Err(Error::Miscount { found: measurements.len(), expected: candidates.len() });
    }
    let record = |((schedule, origin), measurement)| {
        let (machine, toolchain) = (setup.machine.clone(), setup.toolchain.clone());
        Record { task: task.key(), schedule, machine, toolchain, origin, measurement }
    };
    Ok(candidates.into_iter().zip(origins).zip(measurements).map(record).collect())
}
