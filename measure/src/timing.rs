//! How often each kernel of a batch runs, and when one replaces the best.

use crate::worker::{Job, Worker};
use crate::{Failure, MeasureError, Measurement, median};
use std::time::Duration;

/// A candidate's runs add up to about this.
const RUNNING_TIME: Duration = Duration::from_millis(3);
/// A first run this many times slower than the pace is all that a candidate gets, unless it was very short.
const CLEARLY_SLOW: f64 = 2.5;
/// A candidate within this of the best is timed against it.
const CLOSE: f64 = 1.08;
/// The reference kernel may change by this factor over a batch before the batch is timed again.
const MAX_DRIFT: f64 = 1.3;

/// The timing of one batch.
pub(crate) struct Session<'a> {
    pub worker: &'a mut Worker,
    deadline: Duration,
    reference: Duration,
    /// The fastest time seen for this task.
    pace: Duration,
    best: Option<Job>,
    /// Each candidate, with its job if it is worth running again.
    entries: Vec<(Measurement, Option<Job>)>,
}

fn rounds(each: Duration, least: usize) -> usize {
    ((RUNNING_TIME.as_secs_f64() / each.as_secs_f64()) as usize).clamp(least, 25) | 1
}

fn failed(failure: Failure) -> Measurement {
    Measurement { failure: Some(failure), ..Measurement::default() }
}

impl<'a> Session<'a> {
    pub fn start(worker: &'a mut Worker, deadline: Duration, pace: Duration) -> Result<Self, MeasureError> {
        Ok(Self { reference: worker.reference()?, worker, deadline, pace, best: None, entries: Vec::new() })
    }

    /// Sets the kernel that candidates must beat.
    pub fn defend(&mut self, best: Job) {
        self.best = Some(best);
    }

    /// Times a candidate that has just been checked, with the time that the check's run took.
    pub fn add(&mut self, checked: Result<(Job, Duration), Failure>) -> Result<(), MeasureError> {
        let entry = match checked {
            Err(failure) => (failed(failure), None),
            Ok((_, first)) if first > self.pace.mul_f64(CLEARLY_SLOW) && first > RUNNING_TIME / 2 => {
                (Measurement { timings: vec![first], ..Measurement::default() }, None)
            }
            Ok((job, first)) => self.time(job, first)?,
        };
        self.pace = entry.0.latency().map_or(self.pace, |latency| latency.min(self.pace));
        self.entries.push(entry);
        Ok(())
    }

    fn time(&mut self, job: Job, each: Duration) -> Result<(Measurement, Option<Job>), MeasureError> {
        Ok(match self.worker.time(&[&job], rounds(each, 3), self.deadline)? {
            Ok(timings) => (Measurement { timings, ..Measurement::default() }, Some(job)),
            Err(failure) => (failed(failure), None),
        })
    }

    pub fn finish(mut self) -> Result<Vec<Measurement>, MeasureError> {
        let mut after = self.worker.reference()?;
        if after.max(self.reference) > after.min(self.reference).mul_f64(MAX_DRIFT) {
            for n in 0..self.entries.len() {
                if let (Some(each), Some(job)) = (self.entries[n].0.latency(), self.entries[n].1.take()) {
                    self.entries[n] = self.time(job, each)?;
                }
            }
            self.reference = std::mem::replace(&mut after, self.worker.reference()?);
        }
        if let Some(best) = self.best.take() {
            self.hold_duels(best)?;
        }
        let reference = Some((self.reference + after) / 2);
        Ok(self.entries.into_iter().map(|(measurement, _)| Measurement { reference, ..measurement }).collect())
    }

    /// The batch's fastest candidates meet the best in order, so the last with a ratio under 1 is the new best.
    fn hold_duels(&mut self, mut best: Job) -> Result<(), MeasureError> {
        let Some(fastest) =
            self.entries.iter().filter(|entry| entry.1.is_some()).filter_map(|entry| entry.0.latency()).min()
        else {
            return Ok(());
        };
        let held = self.worker.time(&[&best], rounds(fastest, 3), self.deadline)?;
        let held = held.ok().and_then(|timings| median(&timings)).unwrap_or(fastest);
        for (measurement, job) in &mut self.entries {
            let close = measurement.latency().is_some_and(|own| own <= fastest.mul_f64(1.03).min(held.mul_f64(CLOSE)));
            let Some(job) = job.take().filter(|_| close) else { continue };
            let mut ratios = Vec::new();
            // A narrow win must repeat, or noise alone would keep changing the best.
            for needed in [0.9, 0.96, 1.0] {
                match self.worker.time(&[&job, &best], rounds(fastest * 2, 3), self.deadline)? {
                    Ok(turns) => {
                        ratios.extend(
                            turns.chunks(2).map(|pair| pair[0].as_secs_f64() / pair[1].as_secs_f64().max(1e-9)),
                        );
                        measurement.timings.extend(turns.iter().step_by(2));
                    }
                    Err(failure) => {
                        *measurement = failed(failure);
                        break;
                    }
                }
                ratios.sort_by(f64::total_cmp);
                let ratio = ratios[ratios.len() / 2];
                measurement.versus_best = Some(ratio);
                if !(needed..1.0).contains(&ratio) {
                    break;
                }
            }
            if measurement.versus_best.is_some_and(|ratio| ratio < 1.0) {
                best = job;
            }
        }
        Ok(())
    }
}
