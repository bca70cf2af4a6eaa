//! The tuning loop: choose a task, search, measure, record, learn.
//!
//! `planning` decides which round comes next and when to stop, and `round` fills one and learns from it.
//! `sizes` has the rounds at other sizes than the typical one.

mod planning;
mod round;
mod sizes;

use crate::history::{History, fine_tune};
use crate::pace::Pace;
use crate::pick::Picker;
use crate::scheduler::{Objective, Scheduler, TaskStats};
use crate::{Budget, Overhead, Round, StopReason, Strategy, TaskResult, TuneError};
use foresee_dataset::DatasetWriter;
use foresee_graph::Network;
use foresee_measure::{Batch, Measurer, PendingBatches};
use foresee_models::CostModel;
use foresee_program::{FamilyRule, Task, TaskKey};
use rand::SeedableRng;
use rand_pcg::Pcg64Mcg;
use rayon::prelude::*;
use round::PendingRound;
use std::collections::{BTreeSet, HashMap};
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

/// Tunes one or more networks. Every measurement goes into a dataset, from which a later tuner resumes.
pub struct Tuner<'a> {
    measurer: &'a mut dyn Measurer,
    model: &'a mut dyn CostModel,
    writer: &'a mut DatasetWriter,
    histories: Vec<History>,
    scheduler: Scheduler,
    networks: usize,
    weight_bytes: u64,
    rng: Pcg64Mcg,
    overhead: Overhead,
    pace: Pace,
    /// The failures among this tuner's own trials.
    failures: usize,
    /// What a trial of each task took in its last round.
    trial_times: Vec<Option<Duration>>,
    notify: Option<&'a dyn Fn(String)>,
    /// The size of every round but a sibling's, if it searches as Ansor does.
    plain_round: Option<usize>,
}

impl<'a> Tuner<'a> {
    /// Learns from what `writer` already holds. `rule` must be the one by which `model` keeps its families.
    pub fn new(
        networks: &[&Network],
        rule: FamilyRule,
        measurer: &'a mut dyn Measurer,
        model: &'a mut dyn CostModel,
        writer: &'a mut DatasetWriter,
        seed: u64,
    ) -> Result<Self, TuneError> {
        writer.add_machine(measurer.machine())?;
        let mut distinct: Vec<&Task> = Vec::new();
        let mut tasks: Vec<TaskStats> = Vec::new();
        for (number, network) in networks.iter().enumerate() {
            writer.add_tasks(crate::stored_network(network), &network.tasks)?;
            for (index, task) in network.tasks.iter().enumerate() {
                let position = distinct.iter().position(|known| known.key() == task.key()).unwrap_or_else(|| {
                    distinct.push(task);
                    tasks.push(TaskStats::new(task, networks.len()));
                    tasks.len() - 1
                });
                tasks[position].weights[number] = network.weight(index);
            }
        }
        let started = Instant::now();
        let machine = measurer.machine();
        let known = &*model;
        known.note_machine(machine);
        let families: Vec<String> = distinct.iter().map(|task| rule.family(task)).collect();
        let history = |(task, family): (&&Task, &String)| {
            let siblings = families.iter().filter(|other| *other == family).count();
            let mut history = History::new(task, family.clone(), siblings, machine);
            history.consult(known);
            history
        };
        let histories: Vec<History> = distinct.par_iter().zip(&families).map(history).collect();
        let mut tuner = Self {
            // A resumed run with the same seed must not draw the same programs again.
            rng: Pcg64Mcg::seed_from_u64(seed ^ (writer.stored() as u64) << 32),
            trial_times: vec![None; histories.len()],
            pace: Pace::new(histories.len()),
            measurer,
            model,
            writer,
            histories,
            scheduler: Scheduler { objective: Objective::default(), by_time: false, tasks },
            networks: networks.len(),
            weight_bytes: networks.iter().map(|network| network.weight_bytes()).max().unwrap_or(0),
            overhead: Overhead { searching: started.elapsed(), training: Duration::ZERO },
            failures: 0,
            notify: None,
            plain_round: None,
        };
        tuner.resume()?;
        Ok(tuner)
    }

    /// Has `notify` told, as it happens, of each device or worker that the measurer loses.
    pub fn send_notices_to(&mut self, notify: &'a dyn Fn(String)) {
        self.notify = Some(notify);
    }

    /// Has it search as Ansor and FamilySeer do, for studies: in rounds of `round` trials, from random programs, and with
    /// none of the default or stored schedules. A task's best is then its fastest trial.
    pub fn search_plainly(&mut self, round: usize) {
        self.plain_round = Some(round);
        self.histories.iter_mut().for_each(History::make_plain);
    }

    fn resume(&mut self) -> Result<(), TuneError> {
        let started = Instant::now();
        let dataset = self.writer.dataset();
        let machine = self.measurer.machine().key();
        let positions: HashMap<_, _> = self.histories.iter().enumerate().map(|(n, it)| (it.task.key(), n)).collect();
        let mut families = BTreeSet::new();
        let mut batch = None;
        self.writer.replay(&mut |records| {
            for (record, &task) in records.iter().filter_map(|record| Some((record, positions.get(&record.task)?))) {
                let history = &mut self.histories[task];
                let stats = &mut self.scheduler.tasks[task];
                families.insert(history.family.clone());
                if record.machine == machine && record.toolchain == *self.measurer.toolchain() {
                    self.pace.count(history.learn(record) * stats.weight());
                    // The records of one round share their reference time.
                    let round = (task, record.measurement.reference);
                    if batch.replace(round) == Some(round) {
                        stats.latencies.pop();
                    }
                    stats.latencies.extend(history.latency());
                } else if let Some(other) =
                    dataset.machine(&record.machine).filter(|it| it.is_same_kind(&history.machine))
                {
                    history.learn_from_elsewhere(record, other);
                }
            }
        })?;
        families.iter().for_each(|family| fine_tune(self.model, family, &self.histories));
        self.overhead.training += started.elapsed();
        Ok(())
    }

    /// Tunes until the budget is spent, the objective is met, or `stop` is set. It may be called again.
    ///
    /// A measurer with several workers gets a round for each. Those that are under way at the end are not waited for.
    pub fn run(
        &mut self,
        strategy: Strategy,
        objective: Objective,
        budget: Budget,
        stop: &AtomicBool,
        report: &mut dyn FnMut(&Round),
    ) -> Result<StopReason, TuneError> {
        self.scheduler.objective = objective;
        self.scheduler.by_time = budget.trials.is_none();
        let mut pending = PendingBatches::<PendingRound>::default();
        let mut earned = None;
        loop {
            self.pace.workers = self.measurer.workers().max(1);
            self.pace.pending_trials = pending.iter().map(|round| round.picked.len()).sum();
            if let Some(reason) = self.reason_to_stop(budget, stop) {
                return Ok(reason);
            }
            // A task has one round at a time, since its candidates meet the best that the round before it found.
            let is_free = |task: usize| pending.iter().all(|round| round.task != task);
            let room = pending.has_room(self.pace.workers);
            match room.then(|| self.next_round(strategy, budget, &mut earned, &is_free)) {
                Some(Ok(plan)) => {
                    let round = self.search(plan);
                    if round.picked.is_empty() {
                        report(&self.describe(&round, 0, round.searching));
                        continue;
                    }
                    let history = &self.histories[round.task];
                    let candidates: Vec<_> = round.picked.iter().map(|picked| picked.0.clone()).collect();
                    let task = &history.task;
                    let best = Some(&history.best).filter(|_| self.plain_round.is_none());
                    let weight_bytes = self.weight_bytes;
                    let batch = Batch { task, candidates: &candidates, best, weight_bytes };
                    pending.start(self.measurer, &batch, round)?;
                    if pending.has_room(self.pace.workers) {
                        continue;
                    }
                }
                Some(Err(reason)) if pending.is_empty() => return Ok(reason),
                _ => {}
            }
            for (mut round, measurements) in pending.collect(self.measurer)? {
                let learning = Instant::now();
                let measured = self.learn(&mut round, measurements)?;
                report(&self.describe(&round, measured, round.searching + learning.elapsed()));
            }
            if let Some(notify) = self.notify {
                self.measurer.take_losses().into_iter().for_each(notify);
            }
        }
    }

    /// Records of this machine and toolchain for these networks.
    pub fn trials(&self) -> usize {
        self.pace.trials
    }

    /// The sum of the best kernels over all networks, once every task has been timed.
    pub fn estimate(&self) -> Option<Duration> {
        (0..self.networks).map(|network| self.estimate_of(network)).sum()
    }

    /// The sum of the best kernels of the network at this position, once each of its tasks has been timed.
    pub fn estimate_of(&self, network: usize) -> Option<Duration> {
        Duration::try_from_secs_f64(self.scheduler.latency(Some(network).filter(|&n| n < self.networks)?)?).ok()
    }

    /// Where each task stands.
    pub fn results(&self) -> HashMap<TaskKey, TaskResult> {
        let model = &*self.model;
        let result = |history: &History| {
            let key = history.task.key();
            let trials = history.trials;
            let family = history.family.clone();
            let guess = || Picker::new(history, model, &mut Pcg64Mcg::seed_from_u64(key.bits())).guess();
            let best = if trials == 0 { guess() } else { history.best.clone() };
            let source = if trials == 0 { Some(history.source_of(&best)) } else { history.source };
            (key, TaskResult { family, trials, best, source, versus_default: history.versus_default() })
        };
        self.histories.par_iter().map(result).collect()
    }

    /// The time spent on searching and training.
    pub fn overhead(&self) -> Overhead {
        self.overhead
    }
}
