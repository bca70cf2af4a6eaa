//! The tuning loop: choose a task, search, measure, record, learn.

use crate::history::{History, fine_tune};
use crate::pace::{Pace, SMALLEST_ROUND};
use crate::pick::Picker;
use crate::scheduler::{Objective, Scheduler, TaskStats};
use crate::{Budget, Overhead, Round, StopReason, Strategy, TaskResult, TuneError};
use foresee_dataset::{DatasetWriter, Measurement, Origin, Record};
use foresee_graph::Network;
use foresee_measure::{Batch, Measurer, PendingBatches};
use foresee_models::CostModel;
use foresee_program::{FamilyRule, Schedule, Task, TaskKey};
use rand::SeedableRng;
use rand_pcg::Pcg64Mcg;
use rayon::prelude::*;
use std::collections::{BTreeSet, HashMap};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

/// From scratch, and with a model that already knows what most random programs show.
const RANDOM_SHARE: [f64; 2] = [0.05, 0.01];
/// Programs scored for each that is measured, while searching and training stay under `MAX_OVERHEAD` of the time.
const EFFORT: usize = 192;
const MAX_OVERHEAD: f64 = 0.22;
/// So many failures, if they are also three quarters of all trials, are not the candidates' fault. Even then a few
/// candidates work: those that come to the same code as a default schedule.
const MAX_FAILURES: usize = 32;
/// A trial runs a kernel of its task about this often: for its check, in turns with the default, and against the best.
const RUNS_PER_TRIAL: f64 = 12.0;

/// A round whose candidates have been chosen.
struct PendingRound {
    task: usize,
    foreseen: bool,
    picked: Vec<(Schedule, Origin)>,
    started: Instant,
    searching: Duration,
}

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
        let families: Vec<String> = distinct.iter().map(|task| rule.family(task)).collect();
        let history = |(task, family): (&&Task, &String)| {
            let siblings = families.iter().filter(|other| *other == family).count();
            let mut history = History::new(task, family.clone(), siblings, machine);
            history.consult(known);
            history
        };
        let histories: Vec<History> = distinct.par_iter().zip(&families).map(history).collect();
        let mut tuner = Self {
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
        };
        tuner.resume()?;
        Ok(tuner)
    }

    /// Has `notify` told, as it happens, of each device or worker that the measurer loses.
    pub fn send_notices_to(&mut self, notify: &'a dyn Fn(String)) {
        self.notify = Some(notify);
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
                Some(Ok(choice)) => {
                    let round = self.search(choice);
                    if round.picked.is_empty() {
                        report(&self.describe(&round, 0, round.searching));
                        continue;
                    }
                    let history = &self.histories[round.task];
                    let candidates: Vec<_> = round.picked.iter().map(|picked| picked.0.clone()).collect();
                    let task = &history.task;
                    let best = Some(&history.best);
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

    /// The task and size of the next round among the tasks that are free, and whether it is a sibling's. `earned` has the
    /// task and size behind the sibling's round that the last round earned.
    fn next_round(
        &self,
        strategy: Strategy,
        budget: Budget,
        earned: &mut Option<(usize, usize)>,
        is_free: &dyn Fn(usize) -> bool,
    ) -> Result<(usize, usize, bool), StopReason> {
        let sibling = earned.take().and_then(|(first, size)| {
            let is_kin = |other: usize| other != first && self.histories[other].family == self.histories[first].family;
            Some((self.scheduler.choose(|other| is_kin(other) && is_free(other))?, size))
        });
        let (task, size) = if let Some(opening) = sibling.or_else(|| self.opening_round(budget, is_free)) {
            opening
        } else {
            let task = self.scheduler.choose(is_free).ok_or(StopReason::Exhausted)?;
            let size = self.pace.round_size(budget);
            if let Strategy::Foresee { p } = strategy {
                *earned = Some((task, ((size as f64 * p).round() as usize).max(2)));
            }
            (task, size)
        };
        let size = size.min(self.pace.trials_left(budget, Some(self.trial_time(task))));
        if size == 0 { Err(StopReason::Time) } else { Ok((task, size, sibling.is_some())) }
    }

    /// What a trial of `task` took in its last round. Before its first, a large task is judged by its size.
    fn trial_time(&self, task: usize) -> Duration {
        self.trial_times[task].unwrap_or_else(|| {
            let seconds =
                RUNS_PER_TRIAL * self.scheduler.tasks[task].flops / self.measurer.machine().modest_flop_rate();
            self.pace.average_trial().max(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX))
        })
    }

    fn describe(&self, round: &PendingRound, measured: usize, overhead: Duration) -> Round {
        let history = &self.histories[round.task];
        Round {
            task: history.task.key(),
            measured,
            foreseen: round.foreseen,
            trials: self.trials(),
            estimate: self.estimate(),
            latency: history.latency().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()),
            versus_default: history.versus_default(),
            records: self.writer.stored(),
            overhead,
        }
    }

    fn reason_to_stop(&self, budget: Budget, stop: &AtomicBool) -> Option<StopReason> {
        let open = budget.is_open() && self.scheduler.objective == Objective::TotalLatency;
        let reasons = [
            (stop.load(Ordering::Relaxed), StopReason::Interrupted),
            ((0..self.networks).all(|network| self.scheduler.meets_target(network)), StopReason::Latency),
            (budget.trials.is_some_and(|most| self.trials() >= most), StopReason::Trials),
            (budget.deadline.is_some_and(|deadline| Instant::now() >= deadline), StopReason::Time),
            (open && self.estimate().is_some_and(|latency| self.pace.has_dried_up(latency)), StopReason::Converged),
        ];
        reasons.into_iter().find_map(|(holds, reason)| holds.then_some(reason))
    }

    /// Every task is tuned once, the heaviest first, before the scheduler has anything to go by.
    fn opening_round(&self, budget: Budget, is_free: &dyn Fn(usize) -> bool) -> Option<(usize, usize)> {
        let is_new = |&(n, task): &(usize, &TaskStats)| task.latencies.is_empty() && !task.exhausted && is_free(n);
        let waiting = || self.scheduler.tasks.iter().enumerate().filter(is_new);
        let work = |task: &TaskStats| task.flops * task.weight();
        let (task, _) = waiting().max_by(|a, b| work(a.1).total_cmp(&work(b.1)))?;
        Some((task, self.pace.trials_left(budget, None).div_ceil(waiting().count()).clamp(1, SMALLEST_ROUND)))
    }

    fn search(&mut self, (task, size, foreseen): (usize, usize, bool)) -> PendingRound {
        let started = Instant::now();
        let history = &self.histories[task];
        let allowed = self.pace.busy.mul_f64(MAX_OVERHEAD / self.pace.workers as f64);
        let over = self.overhead.searching + self.overhead.training > allowed && self.pace.measured > 0;
        let effort = (size * EFFORT).clamp(512, 8192) / if over { 4 } else { 1 };
        // This run's bests join the stored schedules. Without any of those, tasks share nothing but their models.
        let borrowed = if history.suggested.is_empty() { Vec::new() } else { history.borrow_from(&self.histories) };
        let picker = Picker::new(history, self.model, &mut self.rng).borrowing(&borrowed);
        let picked = picker.pick(size, RANDOM_SHARE[usize::from(history.warm)], effort);
        let searching = started.elapsed();
        self.overhead.searching += searching;
        self.scheduler.tasks[task].exhausted = picked.len() < size;
        PendingRound { task, foreseen, picked, started, searching }
    }

    /// Stores a round's records, fine-tunes its family's model, and gives the number of records.
    fn learn(&mut self, round: &mut PendingRound, measurements: Vec<Measurement>) -> Result<usize, TuneError> {
        let task = round.task;
        let started = round.started;
        let history = &self.histories[round.task];
        let key = history.task.key();
        let machine = self.measurer.machine().key();
        let toolchain = self.measurer.toolchain();
        let record = |((schedule, origin), measurement)| Record {
            task: key,
            schedule,
            machine: machine.clone(),
            toolchain: toolchain.clone(),
            origin,
            measurement,
        };
        let mut records: Vec<Record> = round.picked.drain(..).zip(measurements).map(record).collect();
        let timed = records.len();
        self.pace.measured += timed;
        self.failures += records.iter().filter(|record| record.seconds().is_none()).count();
        if let Some(failure) = records.iter().find_map(|record| record.measurement.failure.clone())
            && self.failures >= MAX_FAILURES.max(self.pace.measured * 3 / 4)
        {
            return Err(TuneError::EverythingFails { failures: self.failures, trials: self.pace.measured, failure });
        }
        self.histories[task].postpone_doubtful(&mut records);
        self.scheduler.tasks[task].exhausted &= records.len() == timed;
        self.writer.append(records.clone())?;

        let learning = Instant::now();
        let weight = self.scheduler.tasks[task].weight();
        records.iter().for_each(|record| self.pace.count(self.histories[task].learn(record) * weight));
        self.scheduler.tasks[task].latencies.extend(self.histories[task].latency());
        fine_tune(self.model, &self.histories[task].family, &self.histories);
        self.model.take_error().map_or(Ok(()), Err)?;
        self.overhead.training += learning.elapsed();
        self.trial_times[task] = Some(started.elapsed() / timed as u32);
        self.scheduler.tasks[task].spend(started.elapsed(), timed);
        self.pace.busy += started.elapsed();
        Ok(records.len())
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
            (key, TaskResult { family, trials, best, versus_default: history.versus_default() })
        };
        self.histories.par_iter().map(result).collect()
    }

    /// The time spent on searching and training.
    pub fn overhead(&self) -> Overhead {
        self.overhead
    }
}
