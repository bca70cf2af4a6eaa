//! The final timing of a library, beside the earlier one and its own kernels.

use crate::Error;
use foresee_dataset::median;
use foresee_graph::Network;
use foresee_measure::{Library, LocalMeasurer, Measurer};
use foresee_program::{Schedule, Task, Tensor};
use foresee_queue::NetworkTiming;
use foresee_space::Space;
use std::time::Duration;

/// A library runs for about this long in each turn, or once if that takes longer.
const TURN: Duration = Duration::from_millis(160);
const MOST_TURNS: u32 = 5;
const MOST_RUNS: u32 = 400;
const MOST_SWAPS: u32 = 25;

/// How often everything runs.
struct RunCounts {
    turns: u32,
    /// Of each library in each turn, and how many more go before them.
    runs: u32,
    warm_up: u32,
    /// Of each kernel in each turn.
    kernel_runs: u32,
    /// Of each kernel that the library does not have, in turns with the one that it has.
    swaps: u32,
}

impl RunCounts {
    /// A network that runs for long averages out the noise by itself, and needs no warm caches.
    fn new(latency: Duration) -> Self {
        let runs_in_turn = TURN.div_duration_f64(latency);
        let runs = (runs_in_turn as u32).clamp(1, MOST_RUNS);
        Self {
            turns: ((runs_in_turn * f64::from(MOST_TURNS)) as u32).clamp(1, MOST_TURNS),
            runs,
            warm_up: u32::from(runs > 1),
            kernel_runs: if latency < TURN { 3 } else { 1 },
            swaps: (runs_in_turn as u32).clamp(1, MOST_SWAPS),
        }
    }
}

/// About how long [`race`] takes over a network of this latency, with no earlier library.
pub(crate) fn duration(latency: Duration) -> Duration {
    let RunCounts { turns, runs, warm_up, kernel_runs, swaps } = RunCounts::new(latency);
    // The default and the initial kernels each take turns with the best.
    latency.saturating_mul(turns * (warm_up + runs + kernel_runs) + 4 * swaps)
}

/// The median at each position of some passes over the same things.
pub(crate) fn medians(passes: &[Vec<Duration>]) -> Vec<Duration> {
    let at = |n: usize| median(&passes.iter().map(|pass| pass[n]).collect::<Vec<_>>()).unwrap_or_default();
    (0..passes.first().map_or(0, Vec::len)).map(at).collect()
}

/// The latency of a library whose kernels take `ratios` times as long as the `kernels` of one that takes `latency`. What
/// is no kernel, such as a GPU's copies, stays as it is.
fn with_other_kernels(network: &Network, latency: Duration, kernels: &[Duration], ratios: &[f64]) -> Duration {
    let sum = |ratio: &dyn Fn(usize) -> f64| network.total(|task| kernels[task].as_secs_f64() * ratio(task));
    let own = sum(&|_| 1.0);
    // Kernels that are timed alone may add up to more than their library.
    let factor = 1.0 + (sum(&|task| ratios[task]) - own) / own.max(latency.as_secs_f64());
    Duration::try_from_secs_f64(latency.as_secs_f64() * factor).unwrap_or(latency)
}

/// Times the new library, the old one and the kernels alone in turns, so that a change in the machine's speed touches
/// all alike. The times that chose the best kernels would make a poor estimate: they were the lucky ones among many.
///
/// `first_run` is the time of the run that checked the new library. The default kernels and the `initial` ones are
/// timed in turns with the best. Libraries of their own would each take as long to build as the new one.
pub(crate) fn race(
    network: &Network,
    measurer: &mut LocalMeasurer,
    (mut new, first_run): (Library, Option<Duration>),
    mut old: Option<Library>,
    initial: Option<&[Schedule]>,
    inputs: &[Tensor],
) -> Result<NetworkTiming, Error> {
    // The run that checked the library touched its memory for the first time, which only a long run does not notice.
    let once = match first_run.filter(|&time| time > 2 * TURN) {
        Some(time) => time,
        None => new.time(inputs, 1)?[0],
    };
    let RunCounts { turns, runs, warm_up, kernel_runs, swaps } = RunCounts::new(once);
    let turn = |library: &mut Library| {
        library.time(inputs, (warm_up + runs) as usize).map(|mut times| times.split_off(warm_up as usize))
    };
    let mut new_times = Vec::new();
    let mut old_times = Vec::new();
    let mut passes = Vec::new();
    let mut peak_flops = None;
    let on_gpu = measurer.machine().gpu.is_some();
    let mut time_kernels = || {
        peak_flops = measurer.peak_flops()?.into_iter().chain(peak_flops).reduce(f64::max);
        measurer.time_best(network, kernel_runs as usize).map(|pass| passes.push(pass))
    };
    for _ in 0..turns {
        if !on_gpu {
            time_kernels()?;
        }
        new_times.extend(turn(&mut new)?);
        if let Some(old) = &mut old {
            old_times.extend(turn(old)?);
        }
    }
    // A GPU may admit only one process, so its kernels wait until the libraries have left it.
    drop((new, old));
    if on_gpu {
        (0..turns).try_for_each(|_| time_kernels())?;
    }
    let latency = median(&new_times).unwrap_or(once);
    let kernels = medians(&passes);
    let default_schedule = |task: &Task| Space::new(task, measurer.machine()).default_schedule().clone();
    let defaults: Vec<Schedule> = network.tasks.iter().map(default_schedule).collect();
    let mut with = |schedules: &[Schedule]| {
        let ratios = measurer.versus_best(network, schedules, swaps as usize)?;
        Ok::<_, Error>(ratios.map(|ratios| with_other_kernels(network, latency, &kernels, &ratios)))
    };
    let with_defaults = with(&defaults)?;
    let with_initial = match initial {
        Some(initial) if initial == defaults => with_defaults,
        initial => initial.map(with).transpose()?.flatten(),
    };
    Ok(NetworkTiming {
        latency,
        earlier: median(&old_times),
        kernels,
        with_defaults,
        with_initial,
        peak_flops,
        ..NetworkTiming::default()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slow_network_is_run_six_times_and_no_race_of_a_faster_one_is_long() {
        assert_eq!(duration(Duration::from_secs(30)), Duration::from_secs(180));
        for microseconds in [0, 1, 100, 10_000, 150_000, 170_000, 400_000, 1_000_000] {
            assert!(duration(Duration::from_micros(microseconds)) <= Duration::from_millis(6000), "{microseconds}");
        }
    }
}
