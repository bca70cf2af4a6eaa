//! Fills a dataset by measuring what a proposer suggests.

use std::collections::{HashSet, VecDeque};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use foresee_graph::Network;
use foresee_measure::{Batch, Measurer, PendingBatches};
use foresee_program::{Schedule, Task};
use serde::Serialize;

use super::Shard;
use super::batch::{BATCH, Setup, add_probed_machine};
use super::leaders::Leaders;
use crate::TuneError;
use foresee_dataset::{DatasetWriter, Origin, Record, StoredNetwork};

/// The most batches in one turn of a task.
const MAX_TURN: usize = 32;
/// So many turns of other tasks pass between two confirmations of a task's leaders.
const CONFIRMATION_GAP: usize = 4;
/// After proposing for so long, what has been measured meanwhile is stored.
const PROPOSING: Duration = Duration::from_secs(1);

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
    /// In the first report, which stored records do not count and why; later, that a device or worker has stopped
    /// working.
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

/// How much [`build`] measures.
#[derive(Clone, Copy, Debug)]
pub struct Quota {
    /// Records for each task, counting those that the dataset already holds.
    pub per_task: usize,
    /// Which of the tasks.
    pub shard: Shard,
}

/// Measures until the tasks of `networks` have their quota of records from the measurer's machine and toolchain.
///
/// Tasks take turns, a batch at a time, so a run that ends early has covered them evenly. The same call resumes it.
pub fn build(
    writer: &mut DatasetWriter,
    networks: &[Network],
    Quota { per_task, shard }: Quota,
    measurer: &mut dyn Measurer,
    proposer: &mut dyn Proposer,
    stop: &AtomicBool,
    progress: &mut dyn FnMut(BuildProgress),
) -> Result<BuildSummary, TuneError> {
    add_probed_machine(writer, measurer)?;
    let stored: Vec<StoredNetwork> = networks.iter().map(crate::stored_network).collect();
    writer.add_catalog(&stored, &networks.iter().flat_map(|it| it.tasks.iter().cloned()).collect::<Vec<_>>())?;
    let setup = Setup::of(measurer);

    let mut keys = HashSet::new();
    let tasks = networks.iter().flat_map(|network| network.tasks.iter().map(move |task| (task, network)));
    let tasks = shard.of(tasks.filter(|(task, _)| keys.insert(task.key())).collect(), |(task, _)| task);
    let backlog = |(task, network): (_, &Network)| {
        let known = setup.records(writer.dataset(), Task::key(task));
        let missing = per_task.saturating_sub(known.len());
        TaskBacklog {
            task,
            weight_bytes: network.weight_bytes(),
            missing,
            batches: 0,
            leaders: Leaders::beside(&known),
        }
    };
    let backlogs: Vec<TaskBacklog> = tasks.into_iter().map(backlog).collect();
    let mut turns: Vec<usize> = (0..backlogs.len()).filter(|&n| backlogs[n].missing > 0).collect();
    // On resuming, the tasks that missed their last turn go first.
    turns.sort_by_key(|&n| std::cmp::Reverse(backlogs[n].missing));
    let state = BuildProgress {
        done: backlogs.iter().map(|backlog| per_task - backlog.missing).sum(),
        total: backlogs.len().saturating_mul(per_task),
        ..BuildProgress::default()
    };
    let notice = writer.notice_of_change(measurer.machine(), measurer.toolchain())?;
    progress(BuildProgress { notice, ..state.clone() });

    let turns = turns.into();
    let pending = PendingBatches::default();
    let mut builder =
        Builder { writer, measurer, setup, stop, per_task, backlogs, turns, pending, state, exhausted: 0 };
    let ran = builder.run(proposer, progress);
    let interrupted = builder.has_work() || builder.state.done + builder.waiting() < builder.state.total;
    // A first timing is a poor label, but a task without its fastest programs would be worse.
    let unconfirmed = builder.backlogs.iter_mut().flat_map(|backlog| backlog.leaders.give_up()).collect();
    ran.and(builder.append(unconfirmed))?;
    let Builder { writer, setup, backlogs, state, exhausted, .. } = builder;
    writer.compact()?;
    let measured = state.measured;
    let summary = BuildSummary { tasks: backlogs.len(), measured, exhausted, interrupted, ..BuildSummary::default() };
    Ok(setup.summarize(writer.dataset(), backlogs.iter().map(|backlog| backlog.task.key()).collect(), summary))
}

/// What is left to do for one task.
struct TaskBacklog<'a> {
    task: &'a Task,
    weight_bytes: u64,
    /// The records that are neither stored nor under way.
    missing: usize,
    /// The batches of its turn that are under way. Its next turn waits for them, so no program is proposed twice.
    batches: usize,
    /// While it has any, its turn confirms these.
    leaders: Leaders,
}

/// What a batch that is under way holds.
enum Content {
    Proposals(Vec<(Schedule, Origin)>),
    Leaders,
}

struct Builder<'a> {
    writer: &'a mut DatasetWriter,
    measurer: &'a mut dyn Measurer,
    setup: Setup,
    stop: &'a AtomicBool,
    per_task: usize,
    backlogs: Vec<TaskBacklog<'a>>,
    turns: VecDeque<usize>,
    pending: PendingBatches<(usize, Content)>,
    state: BuildProgress,
    exhausted: usize,
}

impl Builder<'_> {
    fn has_work(&self) -> bool {
        !self.turns.is_empty() || !self.pending.is_empty()
    }

    /// The records that are measured, and wait for a confirmation.
    fn waiting(&self) -> usize {
        self.backlogs.iter().map(|backlog| backlog.leaders.len()).sum()
    }

    fn run(&mut self, proposer: &mut dyn Proposer, progress: &mut dyn FnMut(BuildProgress)) -> Result<(), TuneError> {
        while self.has_work() && !self.stop.load(Ordering::Relaxed) {
            match self.step(proposer) {
                Err(TuneError::Measure(_)) if self.stop.load(Ordering::Relaxed) => {}
                stepped => stepped?,
            }
            let notice = Some(self.measurer.take_losses().join("; ")).filter(|losses| !losses.is_empty());
            progress(BuildProgress { notice, ..self.state.clone() });
        }
        Ok(())
    }

    /// Starts turns until every worker has a batch and another waiting, and stores what has ended.
    fn step(&mut self, proposer: &mut dyn Proposer) -> Result<(), TuneError> {
        let started = Instant::now();
        while self.pending.has_room(2 * self.measurer.workers())
            && started.elapsed() < PROPOSING
            && let Some(number) = self.turns.pop_front()
        {
            self.start_turn(number, proposer)?;
        }
        if self.pending.is_empty() { Ok(()) } else { self.store() }
    }

    /// A turn is one batch, unless there are too few tasks to keep the workers busy, or so many workers that the
    /// proposer could not learn and search for each batch. Even then a task should have a few turns to learn from.
    fn turn_size(&self) -> usize {
        let workers = self.measurer.workers();
        let open = self.backlogs.iter().filter(|it| it.missing > 0).count();
        let to_fill = if workers > 1 { (2 * workers).div_ceil(open.max(1)) } else { 1 };
        BATCH * to_fill.max((workers / 8).min(self.per_task / (2 * BATCH))).min(MAX_TURN)
    }

    fn start_turn(&mut self, number: usize, proposer: &mut dyn Proposer) -> Result<(), TuneError> {
        let size = self.turn_size();
        let backlog = &mut self.backlogs[number];
        if !backlog.leaders.is_empty() {
            let candidates = backlog.leaders.schedules();
            let batch =
                Batch { task: backlog.task, candidates: &candidates, best: None, weight_bytes: backlog.weight_bytes };
            self.pending.start(self.measurer, &batch, (number, Content::Leaders))?;
            backlog.batches = 1;
            return Ok(());
        }
        let known = self.setup.records(self.writer.dataset(), backlog.task.key());
        let count = backlog.missing.div_ceil(backlog.missing.div_ceil(size));
        let proposals = proposer.propose(backlog.task, &known, count);
        let ran_out = proposals.len() < count;
        let proposals = without_repeats(proposals, &known, count);
        backlog.missing -= proposals.len();
        if ran_out || proposals.is_empty() {
            self.exhausted += 1;
            self.state.total -= std::mem::take(&mut backlog.missing);
        }
        backlog.batches = proposals.len().div_ceil(BATCH);
        for first in 0..backlog.batches {
            // Dealt in turn, so that each batch has searched programs and random ones.
            let own: Vec<_> = proposals.iter().skip(first).step_by(backlog.batches).cloned().collect();
            let candidates: Vec<_> = own.iter().map(|proposal| proposal.0.clone()).collect();
            let batch =
                Batch { task: backlog.task, candidates: &candidates, best: None, weight_bytes: backlog.weight_bytes };
            self.pending.start(self.measurer, &batch, (number, Content::Proposals(own)))?;
        }
        Ok(())
    }

    /// All batches that have ended share one commit.
    fn store(&mut self) -> Result<(), TuneError> {
        let mut records = Vec::new();
        let mut checked = Ok(());
        for ((number, content), measurements) in self.pending.collect(self.measurer)? {
            let backlog = &mut self.backlogs[number];
            match content {
                Content::Proposals(proposals) => {
                    let own = self.setup.record(backlog.task.key(), proposals, measurements, self.stop)?;
                    match self.setup.check(self.writer.dataset(), &own) {
                        Ok(()) => records.extend(backlog.leaders.nominate(own)),
                        broken => checked = broken,
                    }
                }
                // What interrupted us may have reached the kernels too.
                Content::Leaders if self.stop.load(Ordering::Relaxed) => {}
                Content::Leaders => records.extend(backlog.leaders.confirm(measurements)),
            }
            backlog.batches -= 1;
            if backlog.batches == 0 && !backlog.leaders.is_empty() {
                self.turns.insert(self.turns.len().min(CONFIRMATION_GAP), number);
            } else if backlog.batches == 0 && backlog.missing > 0 {
                self.turns.push_back(number);
            }
        }
        self.append(records)?;
        checked
    }

    fn append(&mut self, records: Vec<Record>) -> Result<(), TuneError> {
        let added = records.len();
        let failed = records.iter().filter(|record| record.seconds().is_none()).count();
        self.writer.append(records)?;
        self.state.done += added;
        self.state.measured += added;
        self.state.failed += failed;
        Ok(())
    }
}

fn without_repeats(proposals: Vec<(Schedule, Origin)>, known: &[&Record], count: usize) -> Vec<(Schedule, Origin)> {
    let mut seen: HashSet<&Schedule> = known.iter().map(|record| &record.schedule).collect();
    proposals.iter().filter(|(schedule, _)| seen.insert(schedule)).take(count).cloned().collect()
}
