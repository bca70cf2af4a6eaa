//! The workers of one machine, one for each of its devices, and how they share a batch.

use crate::MeasureError;
use crate::fixture::Fixture;
use crate::timing::{Entry, Session};
use crate::worker::{Job, Worker};
use crate::workshop::Built;
use foresee_codegen::Scheduled;
use foresee_dataset::Failure;
use std::sync::mpsc::Receiver;
use std::sync::{Arc, Mutex, PoisonError};

/// A schedule lowered and compiled, or why it could not be.
pub(crate) type Program<'a> = Result<(Scheduled<'a>, Built), Failure>;

/// A candidate, with its position in its batch.
pub(crate) type Numbered<'a> = (usize, Arc<Program<'a>>);

/// What every worker needs to know of a batch.
#[derive(Clone, Copy)]
pub(crate) struct Trial<'a> {
    pub fixture: &'a Fixture,
    pub default: &'a Job,
    /// Whether the records are only collected, and meet no best.
    pub collecting: bool,
}

pub(crate) struct Crew {
    /// Never empty: the last worker's failure is an error, and it stays.
    workers: Vec<Worker>,
    /// What became of each that left.
    pub losses: Vec<String>,
}

impl Crew {
    pub fn new(first: Worker, others: impl IntoIterator<Item = Worker>) -> Self {
        Self { workers: [first].into_iter().chain(others).collect(), losses: Vec::new() }
    }

    pub fn set_ring(&mut self, bytes: u64) {
        self.workers.iter_mut().for_each(|worker| worker.set_ring(bytes));
    }

    /// Lets worker `n` go if its device does not answer and others are left.
    fn dismiss(&mut self, n: usize, error: MeasureError) -> Result<(), MeasureError> {
        if self.workers.len() == 1 || self.workers[n].reference().is_ok() {
            return Err(error);
        }
        self.losses
            .push(format!("GPU {} stopped working, and the others took over: {error}", self.workers.remove(n).role));
        Ok(())
    }

    /// Does `work` on one device, and again on another if that dies.
    pub fn on_one<T>(
        &mut self,
        mut work: impl FnMut(&mut Worker) -> Result<T, MeasureError>,
    ) -> Result<T, MeasureError> {
        loop {
            match work(&mut self.workers[0]) {
                Err(error) => self.dismiss(0, error)?,
                done => return done,
            }
        }
    }

    /// Each worker checks and times the next candidate that arrives, until none is left. The candidates of a device that
    /// dies go to the others, since even their failures may have been its fault. Gives them all in order.
    pub fn share<'a>(
        &mut self,
        trial: Trial<'_>,
        mut arriving: Receiver<Numbered<'a>>,
    ) -> Result<Vec<(Numbered<'a>, Entry)>, MeasureError> {
        let mut done = Vec::new();
        loop {
            let queue = Mutex::new(arriving);
            let next = || queue.lock().unwrap_or_else(PoisonError::into_inner).recv().ok();
            let shifts: Vec<_> = std::thread::scope(|scope| {
                let running: Vec<_> =
                    self.workers.iter_mut().map(|it| scope.spawn(|| shift(it, trial, &next))).collect();
                running
                    .into_iter()
                    .map(|it| it.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
                    .collect()
            });
            let (again, left) = std::sync::mpsc::channel();
            let mut orphans = Vec::new();
            for (n, (taken, entries)) in shifts.into_iter().enumerate().rev() {
                match entries {
                    Ok(entries) => done.extend(taken.into_iter().zip(entries)),
                    Err(error) => self.dismiss(n, error).map(|()| orphans.extend(taken))?,
                }
            }
            if orphans.is_empty() {
                done.sort_by_key(|((n, _), _)| *n);
                return Ok(done);
            }
            orphans.into_iter().for_each(|orphan| drop(again.send(orphan)));
            arriving = left;
        }
    }
}

/// One worker's part of a batch: the candidates that it took, and what it found.
fn shift<'a>(
    worker: &mut Worker,
    trial: Trial<'_>,
    next: &(dyn Fn() -> Option<Numbered<'a>> + Sync),
) -> (Vec<Numbered<'a>>, Result<Vec<Entry>, MeasureError>) {
    let mut taken = Vec::from_iter(next());
    let mut work = || {
        let mut candidate = taken.first().cloned();
        let mut session = Session::start(worker, trial)?;
        while let Some((_, program)) = candidate {
            let checked = match &*program {
                Ok((program, built)) => {
                    let job = Job::new(program.task, built);
                    trial.fixture.check(session.worker, program, &job)?.map(|first_run| (job, first_run))
                }
                Err(failure) => Err(failure.clone()),
            };
            session.add(checked)?;
            candidate = next();
            taken.extend(candidate.clone());
        }
        session.finish()
    };
    let entries = work();
    (taken, entries)
}
