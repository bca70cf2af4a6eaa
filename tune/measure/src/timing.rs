//! How often each kernel of a batch runs.

use crate::MeasureError;
use crate::clock::Clock;
use crate::turns::{RUNNING_TIME, Turns};
use foresee_dataset::{Failure, Measurement, median};
use std::time::{Duration, Instant, UNIX_EPOCH};

/// A run this many times slower than the pace is all that a candidate gets, unless it was very short.
const CLEARLY_SLOW: f64 = 2.5;
/// When collecting records, it must also be this many times slower than the default.
const NEAR_DEFAULT: f64 = 2.2;
/// The system may take a core away for this long, so a first run that is late by less must be slow again to count.
const STALL: Duration = Duration::from_millis(10);
/// When collecting records, a candidate within this factor of its batch's fastest is timed in `PASSES` new passes.
const CONTENDER: f64 = 1.35;
const PASSES: usize = 2;
/// The reference kernel may change by this factor over a batch before the batch is timed again.
const MAX_DRIFT: f64 = 1.3;

/// A batch waits for the cores to move for at most this share of the time that it has taken, in such steps.
const WAITING_SHARE: f64 = 0.5;
const WAITING_STEP: Duration = Duration::from_millis(3);

/// A task's default kernel, which every candidate is compared with.
pub(crate) struct Baseline<'a, J> {
    pub job: &'a J,
    /// What it took when it was checked.
    pub time: Duration,
    /// The longest that one run of any kernel of the task may take.
    pub deadline: Duration,
}

/// A candidate that has been timed.
#[derive(Clone)]
pub(crate) struct Timed<J> {
    pub measurement: Measurement,
    /// Only one that is worth running again has its job.
    pub job: Option<J>,
}

/// The timing of one batch. Every kernel runs in turns with the task's default, and is judged by that ratio.
pub(crate) struct BatchTimer<'a, C: Clock> {
    pub clock: &'a mut C,
    started: Instant,
    deadline: Duration,
    /// Whether the records are only collected, and meet no best.
    collecting: bool,
    reference: Duration,
    default: &'a C::Job,
    /// The default's latest time.
    default_time: Duration,
    /// The fastest time seen for this task.
    pace: Duration,
    candidates: Vec<Candidate<C::Job>>,
}

struct Candidate<J> {
    /// The turns that count towards its label.
    turns: Turns,
    failure: Option<Failure>,
    /// Only one that is worth running again has its job.
    job: Option<J>,
    /// About how long a run takes.
    each: Duration,
}

// Deriving this would ask for a default job.
impl<J> Default for Candidate<J> {
    fn default() -> Self {
        Self { turns: Turns::default(), failure: None, job: None, each: Duration::ZERO }
    }
}

impl<'a, C: Clock> BatchTimer<'a, C> {
    pub fn start(clock: &'a mut C, baseline: &Baseline<'a, C::Job>, collecting: bool) -> Result<Self, MeasureError> {
        Ok(Self {
            started: Instant::now(),
            deadline: baseline.deadline,
            collecting,
            reference: clock.reference()?,
            default: baseline.job,
            default_time: baseline.time,
            pace: baseline.time,
            candidates: Vec::new(),
            clock,
        })
    }

    /// Times a candidate that has just been checked, with the time that the check's run took.
    pub fn add(&mut self, mut checked: Result<(C::Job, Duration), Failure>) -> Result<(), MeasureError> {
        let mut slow = self.pace.mul_f64(CLEARLY_SLOW).max(RUNNING_TIME / 2);
        if self.collecting {
            // A label near the default's decides whether a model prefers that, however far ahead the fastest is.
            slow = slow.max(self.default_time.mul_f64(NEAR_DEFAULT));
        }
        if let Ok((job, first)) = &mut checked
            && (slow..slow + STALL).contains(first)
        {
            match self.clock.time(&[job], 1, self.deadline)? {
                Ok(again) => *first = again.into_iter().fold(*first, Duration::min),
                Err(failure) => checked = Err(failure),
            }
        }
        self.candidates.push(match checked {
            Err(failure) => Candidate { failure: Some(failure), ..Candidate::default() },
            Ok((_, first)) if first > slow => {
                Candidate { turns: Turns::single(first, self.default_time), ..Candidate::default() }
            }
            Ok((job, each)) => Candidate { job: Some(job), each, ..Candidate::default() },
        });
        self.pass(self.candidates.len() - 1)
    }

    /// Gives candidate `number` more turns, if it is worth running.
    fn pass(&mut self, number: usize) -> Result<(), MeasureError> {
        let candidate = &mut self.candidates[number];
        let Some(job) = &candidate.job else { return Ok(()) };
        if let Err(failure) = candidate.turns.extend(self.clock, [job, self.default], candidate.each, self.deadline)? {
            *candidate = Candidate { failure: Some(failure), ..Candidate::default() };
            return Ok(());
        }
        if self.collecting {
            candidate.turns.mark(self.clock.distance()?);
        }
        candidate.each = median(&candidate.turns.first).unwrap_or(candidate.each);
        self.pace = self.pace.min(candidate.each);
        self.default_time = median(&candidate.turns.second).unwrap_or(self.default_time);
        Ok(())
    }

    /// The numbers of the candidates that are worth running again and pass `test`.
    fn runnable(&self, test: impl Fn(&Turns) -> bool) -> Vec<usize> {
        let passes = |candidate: &Candidate<C::Job>| candidate.job.is_some() && test(&candidate.turns);
        (0..self.candidates.len()).filter(|&number| passes(&self.candidates[number])).collect()
    }

    /// Forgets the turns of these candidates, and gives each so many new passes.
    fn time_afresh(&mut self, numbers: &[usize], passes: usize) -> Result<(), MeasureError> {
        numbers.iter().for_each(|&number| self.candidates[number].turns = Turns::default());
        numbers.repeat(passes).into_iter().try_for_each(|number| self.pass(number))
    }

    /// The candidates, in the order in which they were added.
    pub fn finish(mut self) -> Result<Vec<Timed<C::Job>>, MeasureError> {
        let mut after = self.clock.reference()?;
        if after.max(self.reference) > after.min(self.reference).mul_f64(MAX_DRIFT) {
            self.time_afresh(&self.runnable(|_| true), 1)?;
            self.reference = std::mem::replace(&mut after, self.clock.reference()?);
        }
        if self.collecting {
            self.time_contenders_again()?;
            self.time_at_other_distance()?;
        }
        let boundary = self.clock.distance_boundary();
        let reference = Some((self.reference + after) / 2);
        let measured_at = UNIX_EPOCH.elapsed().ok().map(|time| time.as_secs() as i64);
        let timed = |Candidate { turns, failure, job, .. }| {
            let measurement = failure.map_or_else(|| turns.measurement(boundary), Measurement::from);
            Timed { measurement: Measurement { reference, measured_at, ..measurement }, job }
        };
        Ok(self.candidates.into_iter().map(timed).collect())
    }

    /// Records that are only collected meet no best that would expose a lucky timing, and a model must learn the order
    /// of the fastest. The pass that chose those would favour the lucky ones, and does not count.
    fn time_contenders_again(&mut self) -> Result<(), MeasureError> {
        let ratios = self.runnable(|_| true).into_iter().map(|number| self.candidates[number].turns.ratio());
        let fastest = ratios.fold(f64::INFINITY, f64::min);
        let contenders = self.runnable(|turns| turns.ratio() <= fastest * CONTENDER);
        if contenders.len() == self.candidates.len() {
            // A pass that left nobody out has favoured nobody.
            return contenders.repeat(PASSES).into_iter().try_for_each(|number| self.pass(number));
        }
        self.time_afresh(&contenders, PASSES)
    }

    /// Where the cores keep [moving](crate::distance), gives each candidate a pass at the distance that it has not met.
    fn time_at_other_distance(&mut self) -> Result<(), MeasureError> {
        let Some(boundary) = self.clock.distance_boundary() else { return Ok(()) };
        let patience = self.started.elapsed().mul_f64(WAITING_SHARE);
        let mut waited = Duration::ZERO;
        let mut due =
            self.runnable(|turns| !turns.has_met(Duration::ZERO, boundary) || !turns.has_met(Duration::MAX, boundary));
        while !due.is_empty() && waited < patience {
            let distance = self.clock.distance()?;
            match due.iter().position(|&number| !self.candidates[number].turns.has_met(distance, boundary)) {
                Some(place) => self.pass(due.swap_remove(place))?,
                None => {
                    let started = Instant::now();
                    std::thread::sleep(WAITING_STEP);
                    waited += started.elapsed();
                }
            }
        }
        Ok(())
    }
}
