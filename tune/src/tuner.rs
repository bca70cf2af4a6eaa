//! The tuning loop: choose a task, search, measure, record, learn.

use crate::evolve::Picker;
use crate::history::{History, fine_tune};
use crate::scheduler::{Objective, Scheduler, Standing};
use crate::{Budget, Overhead, Round, StopReason, Strategy, TaskResult, TuneError};
use foresee_dataset::{DatasetWriter, Record};
use foresee_graph::{FamilyRule, Network};
use foresee_measure::{Batch, Measurer};
use foresee_models::CostModel;
use foresee_program::TaskKey;
use rand::SeedableRng;
use rand_pcg::Pcg64Mcg;
use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

/// The most trials in a task's first round, and the fewest in a later one.
const SMALLEST_ROUND: usize = 4;
const LARGEST_ROUND: usize = 64;
/// Rounds are sized so that the budget would give each task this many.
const ROUNDS_PER_TASK: usize = 8;
const RANDOM_SHARE: f64 = 0.05;
/// Programs scored for each that is measured, while searching and training stay under `MAX_OVERHEAD` of the time.
const EFFORT: usize = 192;
const MAX_OVERHEAD: f64 = 0.22;
/// So many failures, if they are also three quarters of all trials, are not the candidates' fault. Even then a few
/// candidates work: those that come to the same code as a default schedule.
const MAX_FAILURES: usize = 32;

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
    /// This tuner's own trials, their failures, and the time that their rounds took.
    measured: usize,
    failures: usize,
    busy: Duration,
    /// What a trial of each task took in its last round.
    trial_times: Vec<Option<Duration>>,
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
        let (mut histories, mut tasks): (Vec<History>, Vec<Standing>) = (Vec::new(), Vec::new());
        for (number, network) in networks.iter().enumerate() {
            writer.add_network(network)?;
            for (index, task) in network.tasks.iter().enumerate() {
                let position = histories.iter().position(|known| known.task.key() == task.key()).unwrap_or_else(|| {
                    histories.push(History::new(task, rule.family(task), measurer.machine()));
                    let (weights, kind) = (vec![0; networks.len()], (task.core().to_owned(), task.variants().len()));
                    tasks.push(Standing {
                        weights,
                        flops: task.flops(),
                        kind,
                        latencies: Vec::new(),
                        exhausted: false,
                    });
                    tasks.len() - 1
                });
                tasks[position].weights[number] = network.weight(index);
            }
        }
        let mut tuner = Self {
            rng: Pcg64Mcg::seed_from_u64(seed ^ (writer.dataset().records().len() as u64) << 32),
            trial_times: vec![None; histories.len()],
            measurer,
            model,
            writer,
            histories,
            scheduler: Scheduler { objective: Objective::default(), tasks },
            networks: networks.len(),
            weight_bytes: networks.iter().map(|network| network.weight_bytes()).max().unwrap_or(0),
            overhead: Overhead::default(),
            measured: 0,
            failures: 0,
            busy: Duration::ZERO,
        };
        tuner.resume();
        Ok(tuner)
    }

    fn resume(&mut self) {
        let (started, dataset, machine) = (Instant::now(), self.writer.dataset(), self.measurer.machine().key());
        let mut families = BTreeSet::new();
        for (history, standing) in self.histories.iter_mut().zip(&mut self.scheduler.tasks) {
            let mut batch = None;
            for record in dataset.records_of(history.task.key()) {
                families.insert(history.family.clone());
                if record.machine == machine && record.toolchain == *self.measurer.toolchain() {
                    history.learn(record);
                    // The records of one round share their reference time.
                    if batch.replace(record.measurement.reference) == Some(record.measurement.reference) {
                        standing.latencies.pop();
                    }
                    standing.latencies.extend(history.latency());
                } else if let Some(other) = dataset.machine(&record.machine) {
                    history.learn_from_elsewhere(record, other);
                }
            }
        }
        families.iter().for_each(|family| fine_tune(self.model, family, &self.histories));
        self.overhead.training += started.elapsed();
    }

    /// Tunes until the budget is spent, the objective is met, or `stop` is set. It may be called again.
    pub fn run(
        &mut self,
        strategy: Strategy,
        objective: Objective,
        budget: Budget,
        stop: &AtomicBool,
        report: &mut dyn FnMut(&Round),
    ) -> Result<StopReason, TuneError> {
        self.scheduler.objective = objective;
        // The task and size behind the sibling's round that the last round earned.
        let mut earned: Option<(usize, usize)> = None;
        loop {
            if let Some(reason) = self.reason_to_stop(budget, stop) {
                return Ok(reason);
            }
            let sibling = earned.take().and_then(|(first, size)| {
                let family = &self.histories[first].family;
                Some((self.scheduler.choose(|other| other != first && self.histories[other].family == *family)?, size))
            });
            let (task, size) = if let Some(opening) = sibling.or_else(|| self.opening_round(budget)) {
                opening
            } else if let Some(task) = self.scheduler.choose(|_| true) {
                let size = self.round_size(budget);
                if let Strategy::Foresee { p } = strategy {
                    earned = Some((task, ((size as f64 * p).round() as usize).max(1)));
                }
                (task, size)
            } else {
                return Ok(StopReason::Exhausted);
            };
            let size = size.min(self.trials_left(budget, self.trial_times[task]));
            if size == 0 {
                return Ok(StopReason::Time);
            }
            let measured = self.round(task, size)?;
            let (task, foreseen) = (self.histories[task].task.key(), sibling.is_some());
            report(&Round { task, measured, foreseen, trials: self.trials(), estimate: self.estimate() });
        }
    }

    fn reason_to_stop(&self, budget: Budget, stop: &AtomicBool) -> Option<StopReason> {
        let reasons = [
            (stop.load(Ordering::Relaxed), StopReason::Interrupted),
            ((0..self.networks).all(|network| self.scheduler.meets_target(network)), StopReason::Latency),
            (budget.trials.is_some_and(|most| self.trials() >= most), StopReason::Trials),
            (budget.deadline.is_some_and(|deadline| Instant::now() >= deadline), StopReason::Time),
        ];
        reasons.into_iter().find_map(|(holds, reason)| holds.then_some(reason))
    }

    /// How many more trials the budget allows if each takes `each`, or else the average so far.
    fn trials_left(&self, budget: Budget, each: Option<Duration>) -> usize {
        let average = (self.busy + Duration::from_millis(400)) / (self.measured + 4) as u32;
        let by_time = |deadline: Instant| {
            deadline.saturating_duration_since(Instant::now()).div_duration_f64(each.unwrap_or(average))
        };
        let by_trials = budget.trials.map_or(usize::MAX, |most| most.saturating_sub(self.trials()));
        budget.deadline.map_or(usize::MAX, |deadline| by_time(deadline) as usize).min(by_trials)
    }

    /// Every task is tuned once, the heaviest first, before the scheduler has anything to go by.
    fn opening_round(&self, budget: Budget) -> Option<(usize, usize)> {
        let waiting =
            || self.scheduler.tasks.iter().enumerate().filter(|(_, task)| task.latencies.is_empty() && !task.exhausted);
        let work = |task: &Standing| task.flops * f64::from(task.weights.iter().sum::<u32>());
        let (task, _) = waiting().max_by(|a, b| work(a.1).total_cmp(&work(b.1)))?;
        Some((task, self.trials_left(budget, None).div_ceil(waiting().count()).clamp(1, SMALLEST_ROUND)))
    }

    fn round_size(&self, budget: Budget) -> usize {
        let all = self.trials_left(budget, None).saturating_add(self.measured);
        (all / (self.histories.len() * ROUNDS_PER_TASK)).clamp(SMALLEST_ROUND, LARGEST_ROUND)
    }

    fn round(&mut self, task: usize, size: usize) -> Result<usize, TuneError> {
        let (started, history) = (Instant::now(), &self.histories[task]);
        let over =
            self.overhead.searching + self.overhead.training > self.busy.mul_f64(MAX_OVERHEAD) && self.measured > 0;
        let effort = (size * EFFORT).clamp(512, 8192) / if over { 4 } else { 1 };
        let picked = Picker::new(history, self.model, &mut self.rng).pick(size, RANDOM_SHARE, effort);
        self.overhead.searching += started.elapsed();
        self.scheduler.tasks[task].exhausted = picked.len() < size;
        if picked.is_empty() {
            return Ok(0);
        }

        let (candidates, origins): (Vec<_>, Vec<_>) = picked.into_iter().unzip();
        let batch = Batch {
            task: &history.task,
            candidates: &candidates,
            best: Some(&history.best),
            weight_bytes: self.weight_bytes,
        };
        let measurements = self.measurer.measure(&batch)?;
        let (key, machine, toolchain) = (history.task.key(), self.measurer.machine().key(), self.measurer.toolchain());
        let record = |((schedule, origin), measurement)| Record {
            task: key,
            schedule,
            machine: machine.clone(),
            toolchain: toolchain.clone(),
            origin,
            measurement,
        };
        let records: Vec<Record> = candidates.into_iter().zip(origins).zip(measurements).map(record).collect();
        self.measured += records.len();
        self.failures += records.iter().filter(|record| record.seconds().is_none()).count();
        if let Some(failure) = records.iter().find_map(|record| record.measurement.failure.clone())
            && self.failures >= MAX_FAILURES.max(self.measured * 3 / 4)
        {
            return Err(TuneError::EverythingFails { failures: self.failures, trials: self.measured, failure });
        }
        self.writer.append(records.clone())?;

        let learning = Instant::now();
        records.iter().for_each(|record| self.histories[task].learn(record));
        self.scheduler.tasks[task].latencies.extend(self.histories[task].latency());
        fine_tune(self.model, &self.histories[task].family, &self.histories);
        self.overhead.training += learning.elapsed();
        self.trial_times[task] = Some(started.elapsed() / records.len() as u32);
        self.busy += started.elapsed();
        Ok(records.len())
    }

    /// Records of this machine and toolchain for these networks.
    pub fn trials(&self) -> usize {
        self.histories.iter().map(|history| history.trials).sum()
    }

    /// The sum of the best kernels over all networks, once every task has been timed.
    pub fn estimate(&self) -> Option<Duration> {
        (0..self.networks).map(|network| Duration::try_from_secs_f64(self.scheduler.latency(network)?).ok()).sum()
    }

    /// Where `task` stands, if it is one of the networks'.
    pub fn result(&self, task: TaskKey) -> Option<TaskResult> {
        let History { family, trials, best, space, .. } =
            self.histories.iter().find(|history| history.task.key() == task)?;
        Some(TaskResult {
            family: family.clone(),
            trials: *trials,
            best: best.clone(),
            default: space.default_schedule().clone(),
        })
    }

    /// The time spent on searching and training.
    pub fn overhead(&self) -> Overhead {
        self.overhead
    }
}
