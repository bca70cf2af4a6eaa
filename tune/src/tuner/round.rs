//! The two ends of a round: searching for its candidates, and learning from their measurements.

use super::Tuner;
use super::planning::RoundPlan;
use crate::history::fine_tune;
use crate::pick::Picker;
use crate::{Forecast, Round, Source, TuneError};
use foresee_dataset::{Measurement, Origin, Record};
use foresee_program::Schedule;
use std::time::{Duration, Instant};

/// The share of a round that is drawn blindly, so that a model also meets what it would never choose.
const RANDOM_SHARE: f64 = 0.05;
/// The share for a model that already knows what most random programs show.
const WARM_RANDOM_SHARE: f64 = 0.01;
/// Programs scored for each that is measured, while searching and training stay under `MAX_OVERHEAD` of the time.
const EFFORT: usize = 192;
const MAX_OVERHEAD: f64 = 0.22;
/// So many failures, if they are also three quarters of all trials, are not the candidates' fault. Even then a few
/// candidates work: those that come to the same code as a default schedule.
const MAX_FAILURES: usize = 32;

/// A round whose candidates have been chosen.
pub(super) struct PendingRound {
    pub task: usize,
    foreseen: bool,
    pub picked: Vec<(Schedule, Origin)>,
    started: Instant,
    pub searching: Duration,
    forecast: Option<Forecast>,
}

impl Tuner<'_> {
    pub(super) fn search(&mut self, RoundPlan { task, size, foreseen }: RoundPlan) -> PendingRound {
        let started = Instant::now();
        let history = &self.histories[task];
        let allowed = self.pace.busy.mul_f64(MAX_OVERHEAD / self.pace.workers as f64);
        let over = self.overhead.searching + self.overhead.training > allowed && self.pace.measured > 0;
        let over = over && self.plain_round.is_none();
        // Even a small round needs a population to evolve, and a large one must not keep the workers waiting.
        let effort = (size * EFFORT).clamp(512, 8192) / if over { 4 } else { 1 };
        // This run's bests join the stored schedules. Without any of those, tasks share nothing but their models.
        let borrowed = if history.suggested.is_empty() { Vec::new() } else { history.borrow_from(&self.histories) };
        let picker = Picker::new(history, self.model, &mut self.rng).borrowing(&borrowed);
        let random_share = if history.warm { WARM_RANDOM_SHARE } else { RANDOM_SHARE };
        let picked = match self.plain_round {
            Some(_) => picker.pick_plainly(size, RANDOM_SHARE, effort),
            None => picker.pick(size, random_share, effort),
        };
        let searching = started.elapsed();
        self.overhead.searching += searching;
        self.scheduler.tasks[task].exhausted = picked.len() < size;
        PendingRound { task, foreseen, picked, started, searching, forecast: None }
    }

    /// Stores a round's records, fine-tunes its family's model, and gives the number of records.
    pub(super) fn learn(
        &mut self,
        round: &mut PendingRound,
        measurements: Vec<Measurement>,
    ) -> Result<usize, TuneError> {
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
        // A task with a postponed winner still has something to measure.
        self.scheduler.tasks[task].exhausted &= records.len() == timed;
        self.writer.append(records.clone())?;

        let learning = Instant::now();
        let history = &mut self.histories[task];
        round.forecast = history.forecast(self.model, &records);
        let weight = self.scheduler.tasks[task].weight();
        records.iter().for_each(|record| self.pace.count(history.learn(record) * weight));
        if self.plain_round.is_some() {
            history.adopt_fastest();
        }
        if let Some(winner) = records.iter().find(|record| record.schedule == history.best) {
            let is_random = winner.origin == Origin::Random;
            history.source = Some(if is_random { Source::Random } else { history.source_of(&winner.schedule) });
        }
        self.scheduler.tasks[task].latencies.extend(self.histories[task].latency());
        fine_tune(self.model, &self.histories[task].family, &self.histories);
        self.model.take_error().map_or(Ok(()), Err)?;
        self.overhead.training += learning.elapsed();
        self.trial_times[task] = Some(started.elapsed() / timed as u32);
        self.scheduler.tasks[task].spend(started.elapsed(), timed);
        self.pace.busy += started.elapsed();
        Ok(records.len())
    }

    pub(super) fn describe(&self, round: &PendingRound, measured: usize, overhead: Duration) -> Round {
        let history = &self.histories[round.task];
        Round {
            task: history.task.key(),
            measured,
            foreseen: round.foreseen,
            trials: self.trials(),
            estimate: self.estimate(),
            latency: history.latency().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()),
            versus_default: history.versus_default(),
            source: history.source,
            forecast: round.forecast,
            records: self.writer.stored(),
            overhead,
        }
    }
}
