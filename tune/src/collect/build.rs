//! Fills a dataset by measuring what a proposer suggests.

use std::collections::{HashSet, VecDeque};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use foresee_graph::Network;
use foresee_measure::{Batch, Measurer, Underway};
use foresee_program::{Schedule, Task};
use serde::Serialize;

use super::Shard;
use super::batch::{BATCH, Setup, add_probed_machine};
use super::leaders::Leaders;
use crate::TuneError;
use foresee_dataset::{DatasetWriter, Origin, Record, StoredNetwork};

/// The most batches in one turn of a task.
const MAX_TURN: usize = 32;
/// So many turns of other tasks pass between two sittings of a task's leaders.
const SITTING_GAP: usize = 4;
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
    /// In the first report, which stored records do not count and why; later, that a device or worker has stopped working.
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
    let plan = |(task, network): (_, &Network)| {
        let known = setup.records(writer.dataset(), Task::key(task));
        let missing = per_task.saturating_sub(known.len());
        Plan { task, weight_bytes: network.weight_bytes(), missing, batches: 0, leaders: Leaders::beside(&known) }
    };
    let plans: Vec<Plan> = tasks.into_iter().map(plan).collect();
    let mut turns: Vec<usize> = (0..plans.len()).filter(|&n| plans[n].missing > 0).collect();
    // On resuming, the tasks that missed their last turn go first.
    turns.sort_by_key(|&n| std::cmp::Reverse(plans[n].missing));
    let state = BuildProgress {
        done: plans.iter().map(|plan| per_task - plan.missing).sum(),
        total: plans.len().saturating_mul(per_task),
        ..BuildProgress::default()
    };
    let notice = writer.notice_of_change(measurer.machine(), measurer.toolchain())?;
    progress(BuildProgress { notice, ..state.clone() });

    let turns = turns.into();
    let underway = Underway::default();
    let mut builder = Builder { writer, measurer, setup, stop, per_task, plans, turns, underway, state, exhausted: 0 };
    let ran = builder.run(proposer, progress);
    let interrupted = builder.has_work() || builder.state.done + builder.waiting() < builder.state.total;
    // A first timing is a poor label, but a task without its fastest programs would be worse.
    let unconfirmed = builder.plans.iter_mut().flat_map(|plan| plan.leaders.give_up()).collect();
    ran.and(builder.append(unconfirmed))?;
    let Builder { writer, setup, plans, state, exhausted, .. } = builder;
    writer.compact()?;
    let measured = state.measured;
    let summary = BuildSummary { tasks: plans.len(), measured, exhausted, interrupted, ..BuildSummary::default() };
    Ok(setup.summarize(writer.dataset(), plans.iter().map(|plan| plan.task.key()).collect(), summary))
}

/// What is left to do for one task.
struct Plan<'a> {
    task: &'a Task,
    weight_bytes: u64,
    /// The records that are neither stored nor under way.
    missing: usize,
    /// The batches of its turn that are under way. Its next turn waits for them, so no program is proposed twice.
    batches: usize,
    /// While it has any, its turn is a sitting of these.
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
    plans: Vec<Plan<'a>>,
    turns: VecDeque<usize>,
    underway: Underway<(usize, Content)>,
    state: BuildProgress,
    exhausted: usize,
}

impl Builder<'_> {
    fn has_work(&self) -> bool {
        !self.turns.is_empty() || !self.underway.is_empty()
    }

    /// The records that are measured, and wait for a sitting.
    fn waiting(&self) -> usize {
        self.plans.iter().map(|plan| plan.leaders.len()).sum()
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
        while self.underway.has_room(2 * self.measurer.workers())
            && started.elapsed() < PROPOSING
            && let Some(plan) = self.turns.pop_front()
        {
            self.start_turn(plan, proposer)?;
        }
        if self.underway.is_empty() { Ok(()) } else { self.store() }
    }

    /// A turn is one batch, unless there are too few tasks to keep the workers busy, or so many workers that the
    /// proposer could not learn and search for each batch. Even then a task should have a few turns to learn from.
    fn turn_size(&self) -> usize {
        let workers = self.measurer.workers();
        let open = self.plans.iter().filter(|it| it.missing > 0).count();
        let to_fill = if workers > 1 { (2 * workers).div_ceil(open.max(1)) } else { 1 };
        BATCH * to_fill.max((workers / 8).min(self.per_task / (2 * BATCH))).min(MAX_TURN)
    }

    fn start_turn(&mut self, number: usize, proposer: &mut dyn Proposer) -> Result<(), TuneError> {
        let size = self.turn_size();
        let plan = &mut self.plans[number];
        if !plan.leaders.is_empty() {
            let candidates = plan.leaders.schedules();
            let batch = Batch { task: plan.task, candidates: &candidates, best: None, weight_bytes: plan.weight_bytes };
            self.underway.start(self.measurer, &batch, (number, Content::Leaders))?;
            plan.batches = 1;
            return Ok(());
        }
        let known = self.setup.records(self.writer.dataset(), plan.task.key());
        let count = plan.missing.div_ceil(plan.missing.div_ceil(size));
        let proposals = proposer.propose(plan.task, &known, count);
        let ran_out = proposals.len() < count;
        let proposals = without_repeats(proposals, &known, count);
        plan.missing -= proposals.len();
        if ran_out || proposals.is_empty() {
            self.exhausted += 1;
            self.state.total -= std::mem::take(&mut plan.missing);
        }
        plan.batches = proposals.len().div_ceil(BATCH);
        for first in 0..plan.batches {
            // Dealt in turn, so that each batch has searched programs and random ones.
            let own: Vec<_> = proposals.iter().skip(first).step_by(plan.batches).cloned().collect();
            let candidates: Vec<_> = own.iter().map(|proposal| proposal.0.clone()).collect();
            let batch = Batch { task: plan.task, candidates: &candidates, best: None, weight_bytes: plan.weight_bytes };
            self.underway.start(self.measurer, &batch, (number, Content::Proposals(own)))?;
        }
        Ok(())
    }

    /// All batches that have ended share one commit.
    fn store(&mut self) -> Result<(), TuneError> {
        let mut records = Vec::new();
        let mut checked = Ok(());
        for ((number, content), measurements) in self.underway.collect(self.measurer)? {
            let plan = &mut self.plans[number];
            match content {
                Content::Proposals(proposals) => {
                    let own = self.setup.record(plan.task.key(), proposals, measurements, self.stop)?;
                    match self.setup.check(self.writer.dataset(), &own) {
                        Ok(()) => records.extend(plan.leaders.nominate(own)),
                        broken => checked = broken,
                    }
                }
                // What interrupted us may have reached the kernels too.
                Content::Leaders if self.stop.load(Ordering::Relaxed) => {}
                Content::Leaders => records.extend(plan.leaders.sit(measurements)),
            }
            plan.batches -= 1;
            if plan.batches == 0 && !plan.leaders.is_empty() {
                self.turns.insert(self.turns.len().min(SITTING_GAP), number);
            } else if plan.batches == 0 && plan.missing > 0 {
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
