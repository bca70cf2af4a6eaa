//! The workers of one machine, one for each of its devices, and how they share a batch.

use crate::MeasureError;
use crate::check_data::CheckData;
use crate::kernel_compiler::Built;
use crate::threads::map_on_threads;
use crate::timing::{Baseline, BatchTimer, Timed};
use crate::worker::{Job, Worker};
use foresee_codegen::Scheduled;
use foresee_dataset::Failure;
use std::sync::mpsc::Receiver;
use std::sync::{Arc, Mutex, PoisonError};

/// A schedule lowered and compiled, or why it could not be.
pub(crate) type BuiltProgram<'a> = Result<(Scheduled<'a>, Built), Failure>;

/// A candidate, with its position in its batch.
pub(crate) type Numbered<'a> = (usize, Arc<BuiltProgram<'a>>);

/// What every worker needs to know of a batch.
#[derive(Clone, Copy)]
pub(crate) struct BatchContext<'a> {
    pub check_data: &'a CheckData,
    pub default: &'a Job,
    /// Whether the records are only collected, and meet no best.
    pub collecting: bool,
}

impl<'a> BatchContext<'a> {
    pub fn baseline(self) -> Baseline<'a, Job> {
        Baseline { job: self.default, time: self.check_data.default_time, deadline: self.check_data.deadline() }
    }
}

/// A worker for each device that still works.
pub(crate) struct WorkerPool {
    /// Never empty: the last worker's failure is an error, and it stays.
    workers: Vec<Worker>,
    /// What became of each that left.
    pub losses: Vec<String>,
}

impl WorkerPool {
    pub fn new(first: Worker, others: impl IntoIterator<Item = Worker>) -> Self {
        Self { workers: [first].into_iter().chain(others).collect(), losses: Vec::new() }
    }

    pub fn set_ring(&mut self, bytes: u64) {
        self.workers.iter_mut().for_each(|worker| worker.set_ring(bytes));
    }

    /// Lets worker `n` go if its device does not answer and others are left.
    fn remove_if_dead(&mut self, n: usize, error: MeasureError) -> Result<(), MeasureError> {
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
                Err(error) => self.remove_if_dead(0, error)?,
                done => return done,
            }
        }
    }

    /// Each worker checks and times the next candidate that arrives, until none is left. The candidates of a device
    /// that dies go to the others, since even their failures may have been its fault. Gives them all in order.
    pub fn share<'a>(
        &mut self,
        context: BatchContext<'_>,
        mut arriving: Receiver<Numbered<'a>>,
    ) -> Result<Vec<(Numbered<'a>, Timed<Job>)>, MeasureError> {
        let mut done = Vec::new();
        loop {
            let queue = Mutex::new(arriving);
            let next = || queue.lock().unwrap_or_else(PoisonError::into_inner).recv().ok();
            let parts = map_on_threads(&mut self.workers, |worker| measure_part(worker, context, &next));
            let (again, left) = std::sync::mpsc::channel();
            let mut unmeasured = Vec::new();
            // From the last, so that removing a worker does not move those that are still to come.
            for (n, (taken, timed)) in parts.into_iter().enumerate().rev() {
                match timed {
                    Ok(timed) => done.extend(taken.into_iter().zip(timed)),
                    Err(error) => self.remove_if_dead(n, error).map(|()| unmeasured.extend(taken))?,
                }
            }
            if unmeasured.is_empty() {
                done.sort_by_key(|((n, _), _)| *n);
                return Ok(done);
            }
            unmeasured.into_iter().for_each(|candidate| drop(again.send(candidate)));
            arriving = left;
        }
    }
}

/// One worker's part of a batch: the candidates that it took, and what it found.
fn measure_part<'a>(
    worker: &mut Worker,
    context: BatchContext<'_>,
    next: &(dyn Fn() -> Option<Numbered<'a>> + Sync),
) -> (Vec<Numbered<'a>>, Result<Vec<Timed<Job>>, MeasureError>) {
    let mut taken = Vec::from_iter(next());
    let mut work = || {
        let mut candidate = taken.first().cloned();
        let mut timer = BatchTimer::start(worker, &context.baseline(), context.collecting)?;
        while let Some((_, program)) = candidate {
            let checked = match &*program {
                Ok((program, built)) => {
                    let job = Job::new(program.task, built);
                    context.check_data.check(timer.clock, program, &job)?.map(|first_run| (job, first_run))
                }
                Err(failure) => Err(failure.clone()),
            };
            timer.add(checked)?;
            candidate = next();
            taken.extend(candidate.clone());
        }
        timer.finish()
    };
    let timed = work();
    (taken, timed)
}
