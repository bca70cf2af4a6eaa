//! When the search must end for the final build to fit in the time budget.

use crate::assemble::{TIMING, TURNS};
use foresee_graph::Network;
use foresee_program::Machine;
use std::time::{Duration, Instant};

/// Folding, packing, writing and loading one byte of weights.
const SECONDS_PER_WEIGHT_BYTE: f64 = 7e-9;
const SECONDS_PER_TASK: f64 = 0.04;
/// The final checks and timings run the network, or all its kernels, about this often.
const RUNS: u32 = 4 * TURNS as u32;

pub(crate) struct Deadline {
    started: Instant,
    limit: Option<Duration>,
    /// The part of the final build that does not depend on the network's latency.
    building: Duration,
    /// A cautious guess at that latency.
    latency: Duration,
}

impl Deadline {
    /// `compiling` is how long the default kernels took to compile.
    pub fn new(
        started: Instant,
        limit: Option<Duration>,
        network: &Network,
        machine: &Machine,
        compiling: Duration,
    ) -> Self {
        let seconds = |seconds: f64| Duration::from_secs_f64(seconds.min(1e6));
        let flops: f64 = network.calls.iter().map(|call| network.tasks[call.task].flops()).sum();
        let latency = seconds(flops / (3e9 * machine.isa.lanes() as f64 * machine.threads as f64));
        let weights = network.weight_bytes() as f64 * SECONDS_PER_WEIGHT_BYTE;
        let building = TIMING + compiling * 2 + seconds(weights + network.tasks.len() as f64 * SECONDS_PER_TASK);
        Self { started, limit, building, latency }
    }

    /// The end of the search, given the network's latency if it has been measured.
    pub fn for_search(&self, latency: Option<Duration>) -> Option<Instant> {
        let limit = self.limit?;
        // A guess must leave time to measure the latency.
        let running = latency.map_or((self.latency * RUNS).min(limit / 4), |latency| latency * RUNS);
        self.started.checked_add(limit.saturating_sub(self.building + running))
    }
}
