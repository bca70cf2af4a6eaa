//! One batch from its schedules to its measurements: compiling, timing, and the choice of a new best.

use super::kernels::Kernels;
use super::{LocalMeasurer, MAX_RING_BYTES};
use crate::host::usable_cpus;
use crate::kernel_compiler::{Built, KernelCompiler};
use crate::pool::{BatchContext, Numbered};
use crate::threads::join;
use crate::winners::{compare_with_best, winner};
use crate::worker::{Job, Worker};
use crate::{Batch, MeasureError};
use foresee_codegen::Scheduled;
use foresee_dataset::Measurement;
use foresee_program::Schedule;
use std::sync::Arc;
use std::sync::mpsc::{Sender, channel};
use std::time::{Duration, Instant};

/// What compiling a batch gives, besides its candidates.
struct Compiled<'a> {
    /// How long the workers waited for the first candidate.
    waited: Duration,
    /// The task's best, if the batch names one and it compiles.
    best: Option<(Scheduled<'a>, Built)>,
}

/// Compiles the batch's candidates and its best, and sends each candidate on as soon as it is ready.
fn compile<'a>(
    compiler: &mut KernelCompiler,
    kernels: &Kernels,
    batch: &Batch<'a>,
    ready: Sender<Numbered<'a>>,
) -> Result<Compiled<'a>, MeasureError> {
    let started = Instant::now();
    let schedules: Vec<&Schedule> = batch.candidates.iter().chain(batch.best).collect();
    // A GPU is timed while later candidates compile. Whatever runs on the host's cores must have them to itself.
    let overlaps = compiler.machine.gpu.as_ref().is_some_and(|gpu| !gpu.on_host);
    let at_once = if overlaps { usable_cpus() } else { schedules.len().max(1) };
    let mut first_ready = None;
    let mut best = None;
    for (first, schedules) in (0..).step_by(at_once).zip(schedules.chunks(at_once)) {
        let programs = kernels.build(compiler, batch.task, schedules)?;
        first_ready.get_or_insert(started.elapsed());
        for (n, program) in (first..).zip(programs) {
            if n < batch.candidates.len() {
                // Nobody listens once the workers have failed, and their error is the one to report.
                let _ = ready.send((n, Arc::new(program)));
            } else {
                best = program.ok();
            }
        }
    }
    Ok(Compiled { waited: first_ready.unwrap_or_default(), best })
}

impl LocalMeasurer {
    pub(super) fn measure_batch(&mut self, batch: &Batch<'_>) -> Result<Vec<Measurement>, MeasureError> {
        let task = batch.task;
        self.prepare(std::slice::from_ref(task))?;
        let started = Instant::now();
        let check_data = self.check_data(task)?;
        self.pool.set_ring(batch.weight_bytes.min(MAX_RING_BYTES));
        let kernels = &self.kernels[&task.key()];
        let default = Job::new(task, &kernels.default.1);
        let context = BatchContext { check_data: &check_data, default: &default, collecting: batch.best.is_none() };

        let (ready, arriving) = channel();
        let (compiled, shared) = std::thread::scope(|scope| {
            let compiling = scope.spawn(|| compile(&mut self.kernel_compiler, kernels, batch, ready));
            let shared = self.pool.share(context, arriving);
            (join(compiling), shared)
        });
        let Compiled { waited, best } = compiled?;
        let (programs, mut timed): (Vec<_>, Vec<_>) = shared?.into_iter().unzip();

        let mut sound_best = None;
        if let (Some(schedule), Some((program, built))) = (batch.best, &best) {
            // A kept kernel has passed its check. One that fails it now leaves the default to be beaten.
            let check = |worker: &mut Worker| check_data.check(worker, program, &Job::new(task, built));
            let is_sound = kernels.kept(schedule).is_some() || self.pool.on_one(check)?.is_ok();
            sound_best = is_sound.then_some((schedule, built));
        }
        if batch.best.is_some() {
            let best = sound_best.map_or(default.clone(), |(_, built)| Job::new(task, built));
            let baseline = context.baseline();
            timed = self.pool.on_one(|worker| compare_with_best(worker, &baseline, timed.clone(), best.clone()))?;
        }
        let new_best = winner(&timed).and_then(|n| {
            let (_, built) = (*programs[n].1).as_ref().ok()?;
            Some((&batch.candidates[n], built))
        });
        if let Some((schedule, built)) = new_best.or(sound_best) {
            self.keep_best(task, schedule, built);
        }
        self.recent_checks.put(check_data);
        self.spent.compiling += waited;
        self.spent.running += started.elapsed().saturating_sub(waited);
        Ok(timed.into_iter().map(|timed| timed.measurement).collect())
    }
}
