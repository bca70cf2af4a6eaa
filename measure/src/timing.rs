//! How often each kernel of a batch runs, and when one replaces the best.

use crate::crew::Trial;
use crate::worker::{Attempt, Job, Worker};
use crate::{Failure, MeasureError, Measurement, median};
use std::time::Duration;

/// A candidate's runs add up to about this.
const RUNNING_TIME: Duration = Duration::from_millis(3);
/// A run this many times slower than the pace is all that a candidate gets, unless it was very short.
const CLEARLY_SLOW: f64 = 2.5;
/// The system may take a core away for this long, so a first run that is late by less must be slow again to count.
const STALL: Duration = Duration::from_millis(10);
/// A candidate within this of the best is timed against it.
const CLOSE: f64 = 1.04;
/// When collecting records, a candidate within this factor of its batch's fastest is timed in `PASSES` more passes.
const CONTENDER: f64 = 1.35;
const PASSES: usize = 3;
/// The reference kernel may change by this factor over a batch before the batch is timed again.
const MAX_DRIFT: f64 = 1.3;

/// The timing of one batch. Every kernel runs in turns with the task's default, and is judged by that ratio.
pub(crate) struct Session<'a> {
    pub worker: &'a mut Worker,
    deadline: Duration,
    reference: Duration,
    default: &'a Job,
    /// The default's latest time.
    default_time: Duration,
    /// The fastest time seen for this task.
    pace: Duration,
    entries: Vec<Entry>,
}

/// A candidate's measurement, with its job if it is worth running again.
pub(crate) type Entry = (Measurement, Option<Job>);

/// Two kernels timed in turns.
#[derive(Default)]
struct Turns {
    first: Vec<Duration>,
    second: Vec<Duration>,
}

impl Turns {
    /// The median of the first kernel's time over the second's.
    fn ratio(&self) -> f64 {
        let ratio = |(a, b): (&Duration, &Duration)| a.as_secs_f64().max(1e-9) / b.as_secs_f64().max(1e-9);
        let mut ratios: Vec<f64> = self.first.iter().zip(&self.second).map(ratio).collect();
        ratios.sort_by(f64::total_cmp);
        ratios.get(ratios.len() / 2).copied().unwrap_or(1.0)
    }

    /// Adds an odd number of turns, given that the first kernel takes about `each`.
    fn extend(&mut self, worker: &mut Worker, jobs: [&Job; 2], each: Duration, deadline: Duration) -> Attempt<()> {
        let rounds = (RUNNING_TIME.div_duration_f64(each) as usize).clamp(3, 25) | 1;
        Ok(worker.time(&jobs, rounds, deadline)?.map(|times| {
            self.first.extend(times.iter().step_by(2));
            self.second.extend(times.iter().skip(1).step_by(2));
        }))
    }
}

fn failed(failure: Failure) -> Measurement {
    Measurement { failure: Some(failure), ..Measurement::default() }
}

impl<'a> Session<'a> {
    pub fn start(
        worker: &'a mut Worker,
        deadline: Duration,
        default: &'a Job,
        default_time: Duration,
    ) -> Result<Self, MeasureError> {
        let reference = worker.reference()?;
        Ok(Self { worker, deadline, reference, default, default_time, pace: default_time, entries: Vec::new() })
    }

    /// Times a candidate that has just been checked, with the time that the check's run took.
    pub fn add(&mut self, mut checked: Result<(Job, Duration), Failure>) -> Result<(), MeasureError> {
        let slow = self.pace.mul_f64(CLEARLY_SLOW).max(RUNNING_TIME / 2);
        if let Ok((job, first)) = &mut checked
            && (slow..slow + STALL).contains(first)
        {
            match self.worker.time(&[job], 1, self.deadline)? {
                Ok(again) => *first = again.into_iter().fold(*first, Duration::min),
                Err(failure) => checked = Err(failure),
            }
        }
        let entry = match checked {
            Err(failure) => (failed(failure), None),
            Ok((_, first)) if first > slow => {
                let turns = Turns { first: vec![first], second: vec![self.default_time] };
                (
                    Measurement { versus_default: Some(turns.ratio()), timings: turns.first, ..Measurement::default() },
                    None,
                )
            }
            Ok((job, first)) => (self.time(&job, first)?, Some(job)),
        };
        self.pace = entry.0.latency().map_or(self.pace, |latency| latency.min(self.pace));
        self.entries.push(entry);
        Ok(())
    }

    fn time(&mut self, job: &Job, each: Duration) -> Result<Measurement, MeasureError> {
        let mut turns = Turns::default();
        let timed = turns.extend(self.worker, [job, self.default], each, self.deadline)?;
        self.default_time = median(&turns.second).unwrap_or(self.default_time);
        Ok(timed.map_or_else(failed, |()| Measurement {
            versus_default: Some(turns.ratio()),
            timings: turns.first,
            ..Measurement::default()
        }))
    }

    /// The candidates, in the order in which they were added.
    pub fn finish(mut self, collecting: bool) -> Result<Vec<Entry>, MeasureError> {
        let mut after = self.worker.reference()?;
        if after.max(self.reference) > after.min(self.reference).mul_f64(MAX_DRIFT) {
            for n in 0..self.entries.len() {
                if let (Some(each), Some(job)) = (self.entries[n].0.latency(), self.entries[n].1.take()) {
                    self.entries[n] = (self.time(&job, each)?, Some(job));
                }
            }
            self.reference = std::mem::replace(&mut after, self.worker.reference()?);
        }
        if collecting {
            self.time_contenders_again()?;
        }
        let reference = Some((self.reference + after) / 2);
        Ok(self.entries.into_iter().map(|(measurement, job)| (Measurement { reference, ..measurement }, job)).collect())
    }

    /// Records that are only collected meet no best that would expose a lucky timing, and a model must learn the order of
    /// the fastest. Those are therefore timed in further passes, which meet the machine in different moods.
    fn time_contenders_again(&mut self) -> Result<(), MeasureError> {
        let fastest = self.entries.iter().filter_map(|entry| entry.0.versus_default).fold(f64::INFINITY, f64::min);
        let mut contenders: Vec<_> = (self.entries.iter_mut())
            .filter(|entry| entry.0.versus_default.is_some_and(|own| own <= fastest * CONTENDER))
            .filter_map(|(measurement, job)| Some((measurement, job.as_ref()?, Turns::default())))
            .collect();
        for _ in 0..PASSES {
            for (measurement, job, turns) in &mut contenders {
                let Some(each) = measurement.latency() else { continue };
                if let Err(failure) = turns.extend(self.worker, [job, self.default], each, self.deadline)? {
                    **measurement = failed(failure);
                }
            }
        }
        // The first pass chose the contenders, so it would favour the lucky ones and does not count.
        for (measurement, _, turns) in contenders.into_iter().filter(|entry| entry.0.failure.is_none()) {
            (measurement.versus_default, measurement.timings) = (Some(turns.ratio()), turns.first);
        }
        Ok(())
    }

    /// The fastest of a whole batch's `entries` meet the best in order, so the last with a ratio under 1 is the new best.
    pub fn duels(
        worker: &'a mut Worker,
        Trial { fixture, default, .. }: Trial<'a>,
        entries: Vec<Entry>,
        best: Job,
    ) -> Result<Vec<Entry>, MeasureError> {
        let (deadline, default_time) = (fixture.deadline(), fixture.default_time);
        let pace = entries.iter().filter_map(|entry| entry.0.latency()).fold(default_time, Duration::min);
        let mut session = Self { worker, deadline, reference: Duration::ZERO, default, default_time, pace, entries };
        session.hold_duels(best).map(|()| session.entries)
    }

    fn hold_duels(&mut self, mut best: Job) -> Result<(), MeasureError> {
        let contenders = self.entries.iter().filter(|entry| entry.1.is_some());
        let Some(fastest) = contenders.filter_map(|entry| entry.0.versus_default).reduce(f64::min) else {
            return Ok(());
        };
        let held = self.time(&best, self.pace)?.versus_default.unwrap_or(fastest);
        for (measurement, job) in &mut self.entries {
            let close = measurement.versus_default.is_some_and(|own| own <= (fastest * 1.02).min(held * CLOSE));
            let Some(job) = job.take().filter(|_| close) else { continue };
            let mut turns = Turns::default();
            // A narrow win must repeat, or noise alone would keep changing the best. The two take turns at going first,
            // since each place meets its own stretches of memory.
            for (needed, swapped) in [(0.75, false), (0.94, true), (0.98, false), (1.0, true)] {
                let (mut more, jobs) = (Turns::default(), if swapped { [&best, &job] } else { [&job, &best] });
                if let Err(failure) = more.extend(self.worker, jobs, self.pace, self.deadline)? {
                    *measurement = failed(failure);
                }
                let (own, other) = if swapped { (more.second, more.first) } else { (more.first, more.second) };
                turns.first.extend(own);
                turns.second.extend(other);
                if measurement.failure.is_some() || !(needed..1.0).contains(&turns.ratio()) {
                    break;
                }
            }
            if measurement.failure.is_none() {
                measurement.versus_best = Some(turns.ratio());
                measurement.timings.extend(&turns.first);
                if turns.ratio() < 1.0 {
                    best = job;
                }
            }
        }
        Ok(())
    }
}
