//! When the search must end for the final build to fit in the time budget.

use crate::backend::MeasureBackend;
use crate::ranges::{CURVE_TIME, argument_bytes, checks};
use crate::{Error, race};
use foresee_graph::{Call, Network, Repeat};
use foresee_program::{Schedule, Task};
use std::time::{Duration, Instant};

/// Folding, packing, writing and loading one byte of weights.
const SECONDS_PER_WEIGHT_BYTE: f64 = 7e-9;
/// Making, copying and comparing one byte of a task's inputs and outputs, to check its kernel.
const SECONDS_PER_CHECKED_BYTE: f64 = 2e-9;
/// Packing one byte of weights that are in the cache.
const SECONDS_PER_REPEATED_BYTE: f64 = 5e-10;
const SECONDS_PER_TASK: f64 = 0.04;
/// Sending one call to the process that runs kernels.
const SECONDS_PER_CALL: f64 = 1e-4;
/// What a network is taken to reach of the machine's peak rate, until its latency has been measured.
const SHARE_OF_PEAK: f64 = 0.6;
/// The final checks run every kernel about this often: the default and the best, alone and in the network.
const CHECKING_RUNS: u32 = 4;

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

    /// The default kernels of a backend that is here must have been compiled. For a fleet the library is built at both
    /// ends.
    pub fn leave_time_to_build(&mut self, networks: &[Network], backend: &mut MeasureBackend) -> Result<(), Error> {
        let builds = if matches!(backend, MeasureBackend::Fleet(_)) { 4 } else { 1 };
        let compiling = backend.measurer().spent().compiling;
        let peak = backend.measurer().peak_flops()?;
        let rate = peak.map_or(backend.measurer().machine().modest_flop_rate(), |peak| peak * SHARE_OF_PEAK);
        let total =
            |each: &dyn Fn(&Network) -> f64| Duration::from_secs_f64(networks.iter().map(each).sum::<f64>().min(1e6));
        let latency = total(&|network| network.total(|task| network.tasks[task].flops() / rate));
        let fixed = total(&|network| {
            let weights = network.weight_bytes() as f64 * SECONDS_PER_WEIGHT_BYTE;
            let of_task = |task: &Task| SECONDS_PER_TASK + argument_bytes(task) * SECONDS_PER_CHECKED_BYTE;
            weights
                + network.tasks.iter().map(of_task).sum::<f64>()
                + repeated_checks(network)
                + other_sizes(network, rate)
        });
        self.build = Some(Build { fixed: fixed * builds + compiling * 2, latency });
        Ok(())
    }

    /// The end of the search, given the network's latency if it has been measured.
    pub fn for_search(&self, latency: Option<Duration>) -> Option<Instant> {
        let limit = self.limit?;
        let reserved = self.build.as_ref().map_or(Duration::ZERO, |build| {
            let latency = latency.unwrap_or(build.latency);
            build.fixed + latency.saturating_mul(CHECKING_RUNS) + race::duration(latency)
        });
        self.started.checked_add(limit.saturating_sub(reserved))
    }
}

/// The seconds for checking and timing a network at other sizes than its typical one.
fn other_sizes(network: &Network, flop_rate: f64) -> f64 {
    let of_check = |(instance, _): &(Task, _)| {
        let bytes: f64 = instance.inputs().chain(instance.outputs()).map(|stage| stage.bytes() as f64).sum();
        SECONDS_PER_TASK / 2.0 + 2.0 * (bytes * SECONDS_PER_CHECKED_BYTE + instance.flops() / flop_rate)
    };
    // The borders are not known yet, and add about half.
    let one_region = Schedule::direct(Vec::new()).into();
    let of_task = |task: &Task| 1.5 * checks(network, task, &one_region).iter().map(of_check).sum::<f64>();
    network.ranges.as_ref().map_or(0.0, |_| CURVE_TIME.as_secs_f64() + network.tasks.iter().map(of_task).sum::<f64>())
}

/// The seconds for the reference to run the calls that repeat. It hands each step all its inputs anew.
fn repeated_checks(network: &Network) -> f64 {
    let of_call = |call: &Call| {
        let bytes: f64 = network.tasks[call.task].inputs().map(|stage| stage.bytes() as f64).sum();
        SECONDS_PER_CALL + bytes * SECONDS_PER_REPEATED_BYTE
    };
    let of_repeat = |it: &Repeat| network.calls[it.calls.clone()].iter().map(of_call).sum::<f64>() * it.times as f64;
    network.repeats.iter().map(of_repeat).sum()
}
