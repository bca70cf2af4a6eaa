//! Running the kept kernels of a whole network one by one, for comparison with its library.

use super::{KernelChoice, LocalMeasurer, MAX_RING_BYTES, generous_limit};
use crate::MeasureError;
use crate::turns::Turns;
use crate::worker::Job;
use foresee_dataset::median;
use foresee_graph::Network;
use foresee_program::{Schedule, Task, Tensor};
use std::time::Duration;

impl LocalMeasurer {
    /// Times the kernel of each task that was last found best, or else its default, as if inside `network`. Each
    /// time is the median of `runs`.
    pub fn time_best(&mut self, network: &Network, runs: usize) -> Result<Vec<Duration>, MeasureError> {
        self.prepare(&network.tasks)?;
        self.pool.set_ring(network.weight_bytes().min(MAX_RING_BYTES));
        let time = |task: &Task| {
            let (_, built) = self.kernels[&task.key()].chosen(KernelChoice::Best);
            // The inputs are whatever the last task left, which changes no timing.
            let job = Job::new(task, built);
            let timings = self
                .pool
                .on_one(|worker| worker.time(&[&job], runs, generous_limit(task))?.map_err(MeasureError::Worker))?;
            Ok(median(&timings).unwrap_or_default())
        };
        network.tasks.iter().map(time).collect()
    }

    /// For each task, the time of its kernel under `schedules` over that of its best, from so many `turns` of the two.
    /// It is `None` if one of those kernels cannot be built or run.
    pub fn versus_best(
        &mut self,
        network: &Network,
        schedules: &[Schedule],
        turns: usize,
    ) -> Result<Option<Vec<f64>>, MeasureError> {
        self.prepare(&network.tasks)?;
        self.compile_ahead(&network.tasks.iter().zip(schedules).collect::<Vec<_>>())?;
        self.pool.set_ring(network.weight_bytes().min(MAX_RING_BYTES));
        let ratio = |(task, schedule): (&Task, &Schedule)| {
            let kernels = &self.kernels[&task.key()];
            let (best_schedule, best) = kernels.chosen(KernelChoice::Best);
            if best_schedule == schedule {
                return Ok(Some(1.0));
            }
            let Ok((_, other)) = kernels.build(&mut self.kernel_compiler, task, &[schedule])?.swap_remove(0) else {
                return Ok(None);
            };
            let jobs = [&Job::new(task, &other), &Job::new(task, best)];
            let times = self.pool.on_one(|worker| worker.time(&jobs, turns, generous_limit(task)))?;
            Ok(times.ok().map(|times| Turns::alternating(&times).ratio()))
        };
        network.tasks.iter().zip(schedules).map(ratio).collect()
    }

    /// Evaluates `network` step by step, without the library's arena, weights file, routines or guards.
    pub fn evaluate(
        &mut self,
        network: &Network,
        choice: KernelChoice,
        inputs: &[Tensor],
    ) -> Result<Vec<Tensor>, MeasureError> {
        self.prepare(&network.tasks)?;
        let run = |task: &Task, arguments: &[&Tensor]| self.run_kept(task, choice, arguments).map(|ran| ran.0);
        Ok(network.evaluate(inputs, run)?.outputs)
    }
}
