//! From the best schedules to a checked library in the output folder.

use crate::folder::{Folder, MANIFEST};
use crate::manifest::{self, Function, Manifest};
use crate::tuned::seeded_inputs;
use crate::{Error, Event, TunedNetwork};
use foresee_codegen::{symbol_prefix, write_library};
use foresee_graph::Network;
use foresee_measure::{Batch, Library, LocalMeasurer, Measurer, check_network_outputs, compile_library, median};
use foresee_program::{Schedule, Tensor};
use foresee_tune::TaskResult;
use std::path::Path;
use std::time::Duration;

/// How long the whole network is timed for, in at least `MIN_RUNS` runs.
pub(crate) const TIMING: Duration = Duration::from_millis(800);
pub(crate) const MIN_RUNS: usize = 4;

/// A kernel this much slower than during the search is timed again.
const DISTURBED: f64 = 1.25;

/// A kernel that has passed its check, and its time just now.
pub(crate) struct Verified {
    pub schedule: Schedule,
    pub latency: Duration,
}

/// Checks and times each task's best again. The times that chose the best were the lucky ones among many, and are
/// minutes old, so they would make a poor estimate.
pub(crate) fn verify(
    network: &Network,
    results: &[TaskResult],
    measurer: &mut LocalMeasurer,
    report: &mut dyn FnMut(Event),
) -> Result<Vec<Verified>, Error> {
    let mut verified = Vec::new();
    for (task, TaskResult { best, default, latency, .. }) in network.tasks.iter().zip(results) {
        let mut measure = |schedule: &Schedule| {
            let batch = Batch {
                task,
                candidates: std::slice::from_ref(schedule),
                best: None,
                weight_bytes: network.weight_bytes(),
            };
            let measurement = measurer.measure(&batch)?.swap_remove(0);
            let passed = Verified { schedule: schedule.clone(), latency: measurement.latency().unwrap_or_default() };
            Ok::<_, Error>(measurement.failure.map_or(Ok(passed), Err))
        };
        let mut outcome = measure(best)?;
        // Another process can spoil a few milliseconds of timing many times over; a slower machine stays slower.
        for _ in 0..2 {
            if matches!((&outcome, latency), (Ok(kernel), Some(known)) if kernel.latency > known.mul_f64(DISTURBED)) {
                outcome = measure(best)?;
            }
        }
        verified.push(match outcome {
            Ok(kernel) => kernel,
            Err(failure) => {
                report(Event::Notice(format!(
                    "task {} falls back on its default schedule; its best failed: {failure}",
                    task.key()
                )));
                measure(default)?
                    .map_err(|failure| foresee_measure::MeasureError::DefaultKernel { task: task.key(), failure })?
            }
        });
    }
    Ok(verified)
}

pub(crate) fn estimate(network: &Network, kernels: &[Verified]) -> Duration {
    kernels.iter().enumerate().map(|(task, kernel)| kernel.latency * network.weight(task)).sum()
}

/// Builds the library, and puts it in use unless the one in use is faster. Returns the latency of the one in use.
pub(crate) fn assemble(
    network: &Network,
    name: &str,
    kernels: &[Verified],
    folder: &Folder,
    measurer: &mut LocalMeasurer,
    report: &mut dyn FnMut(Event),
) -> Result<Duration, Error> {
    let build = folder.new_build()?;
    let result = build_in(&build, network, name, kernels, measurer).and_then(|(mut new, inputs)| {
        let old = TunedNetwork::open(folder.root(), Some(measurer.machine().threads)).ok();
        let mut old = old.filter(|old| old.manifest.function == new.manifest.function);
        let (latency, old_latency) = race(&mut new.library, old.as_mut().map(|old| &mut old.library), &inputs)?;
        if let Some(old_latency) = old_latency.filter(|&old_latency| old_latency < latency) {
            report(Event::Notice(format!(
                "keeping the earlier build, which takes {old_latency:.2?} against {latency:.2?}"
            )));
            return Ok(old_latency);
        }
        new.manifest.latency_ms = latency.as_secs_f64() * 1e3;
        manifest::write(&build.join(MANIFEST), &new.manifest)?;
        folder.publish(&build)?;
        Ok(latency)
    });
    let swept = folder.sweep();
    result.and_then(|latency| swept.map(|()| latency))
}

/// The checked library, and the inputs that it was checked on.
fn build_in(
    build: &Path,
    network: &Network,
    name: &str,
    kernels: &[Verified],
    measurer: &mut LocalMeasurer,
) -> Result<(TunedNetwork, Vec<Tensor>), Error> {
    let (prefix, machine) = (symbol_prefix(name), measurer.machine().clone());
    let schedules: Vec<Schedule> = kernels.iter().map(|kernel| kernel.schedule.clone()).collect();
    let weights_hash = format!("{:016x}", write_library(network, &schedules, &machine, &prefix, build)?);
    let ports = |ports: &[foresee_graph::Port]| ports.iter().map(Into::into).collect();
    let function =
        Function { prefix, inputs: ports(&network.inputs), outputs: ports(&network.outputs), weights_hash, machine };
    let inputs = seeded_inputs(&function.inputs);

    // Nothing is timed here, so the compiler may have one core while the reference is computed.
    let compiler = measurer.compiler().clone();
    let (compiled, expected) =
        rayon::join(|| compile_library(&compiler, build, &function.prefix), || measurer.evaluate(network, &inputs));
    compiled?;
    let mut library = Library::load(build, &function.prefix, function.signature(), function.machine.threads)?;
    check_network_outputs(expected?, &library.run(&inputs)?).map_err(Error::WrongLibrary)?;
    let manifest = Manifest {
        function,
        toolchain: compiler.toolchain().clone(),
        latency_ms: 0.0,
        estimated_ms: estimate(network, kernels).as_secs_f64() * 1e3,
        schedules: network.tasks.iter().map(|task| task.key()).zip(schedules).collect(),
    };
    Ok((TunedNetwork { manifest, library }, inputs))
}

/// The median latency of each library, timed in turns. Each turn's first run only warms the caches.
fn race(
    new: &mut Library,
    mut old: Option<&mut Library>,
    inputs: &[Tensor],
) -> Result<(Duration, Option<Duration>), Error> {
    let once = new.time(inputs, 1)?[0];
    let runs = (TIMING.div_duration_f64(once) as usize).clamp(MIN_RUNS, 2000);
    let turns = if old.is_some() { (runs / MIN_RUNS).min(6) } else { 1 };
    let (mut new_times, mut old_times) = (Vec::new(), Vec::new());
    for _ in 0..turns {
        new_times.extend(&new.time(inputs, runs / turns)?[1..]);
        if let Some(old) = &mut old {
            old_times.extend(&old.time(inputs, runs / turns)?[1..]);
        }
    }
    Ok((median(&new_times).unwrap_or(once), median(&old_times)))
}
