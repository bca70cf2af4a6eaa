//! When the search must end for the final build to fit in the time budget.

use crate::proving::{TIMING, TURNS};
use crate::site::Site;
use foresee_graph::Network;
use std::time::{Duration, Instant};

/// Folding, packing, writing and loading one byte of weights.
const SECONDS_PER_WEIGHT_BYTE: f64 = 7e-9;
const SECONDS_PER_TASK: f64 = 0.04;
/// The final checks and timings run the network, or all its kernels, about this often.
const RUNS: u32 = 4 * TURNS as u32;

pub(crate) struct Deadline {
    started: Instant,
    limit: Option<Duration>,
    build: Option<Build>,
}

struct Build {
    /// The part that does not depend on the networks' latency.
    fixed: Duration,
    /// A cautious guess at that latency.
    latency: Duration,
}

impl Deadline {
    /// One that leaves the whole of `limit` to the search.
    pub fn new(started: Instant, limit: Option<Duration>) -> Self {
        Self { started, limit, build: None }
    }

    /// The default kernels of a site that is here must have been compiled. For a fleet the library is built at both ends.
    pub fn leave_time_to_build(&mut self, networks: &[Network], site: &mut Site) {
        let builds = if matches!(site, Site::Fleet(_)) { 4 } else { 1 };
        let (compiling, machine) = (site.measurer().spent().compiling, site.measurer().machine());
        let total =
            |each: &dyn Fn(&Network) -> f64| Duration::from_secs_f64(networks.iter().map(each).sum::<f64>().min(1e6));
        let rate = match &machine.gpu {
            Some(gpu) => f64::from(gpu.units.max(1)) * if gpu.on_host { 2e9 } else { 3e10 },
            None => 3e9 * machine.isa.lanes() as f64 * machine.threads as f64,
        };
        let latency = total(&|network| network.calls.iter().map(|call| network.tasks[call.task].flops() / rate).sum());
        let fixed = total(&|network| {
            let weights = network.weight_bytes() as f64 * SECONDS_PER_WEIGHT_BYTE;
            TIMING.as_secs_f64() + weights + network.tasks.len() as f64 * SECONDS_PER_TASK
        });
        self.build = Some(Build { fixed: fixed * builds + compiling * 2, latency });
    }

    /// The end of the search, given the network's latency if it has been measured.
    pub fn for_search(&self, latency: Option<Duration>) -> Option<Instant> {
        let limit = self.limit?;
        let reserved = self.build.as_ref().map_or(Duration::ZERO, |build| {
            // A guess must leave time to measure the latency.
            build.fixed + latency.map_or((build.latency * RUNS).min(limit / 4), |latency| latency * RUNS)
        });
        self.started.checked_add(limit.saturating_sub(reserved))
    }
}
