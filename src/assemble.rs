//! From the best schedules to a checked library in the output folder.

use crate::folder::{Folder, MANIFEST};
use crate::manifest::{self, Function, Manifest};
use crate::tuned::{api_of, seeded_inputs};
use crate::{Error, Event, Target, TunedNetwork};
use foresee_codegen::{symbol_prefix, write_library};
use foresee_graph::Network;
use foresee_measure::{
    Library, LocalMeasurer, MeasureError, Measurer, check_network_outputs, compile_library, library_file, median,
};
use foresee_program::{Schedule, Task, Tensor};
use foresee_space::Space;
use std::path::Path;
use std::time::Duration;

/// How long the whole network is timed for, in `TURNS` turns of at least one run.
pub(crate) const TIMING: Duration = Duration::from_millis(800);
pub(crate) const TURNS: usize = 5;

/// What was built, and what the final timing found.
pub(crate) struct Built {
    /// One for each task.
    pub schedules: Vec<Schedule>,
    /// The library in use.
    pub latency: Duration,
    /// Each task's kernel alone.
    pub kernels: Vec<Duration>,
    /// The kernels added up by their weights.
    pub estimate: Duration,
    /// The machine's peak rate in turns with those.
    peak_flops: Option<f64>,
}

/// The schedule to ship for each task: its best, unless that fails its check now.
fn verify(
    network: &Network,
    best: Vec<Schedule>,
    measurer: &mut LocalMeasurer,
    report: &mut dyn FnMut(Event),
) -> Result<Vec<Schedule>, Error> {
    measurer.compile_ahead(&network.tasks.iter().zip(&best).collect::<Vec<_>>())?;
    let shipped = |(task, best): (&Task, Schedule)| {
        let Err(failure) = measurer.verify(task, &best)? else { return Ok(best) };
        report(Event::Notice(format!(
            "task {} falls back on its default schedule; its best failed: {failure}",
            task.key()
        )));
        let default = Space::new(task, measurer.machine()).default_schedule().clone();
        measurer
            .verify(task, &default)?
            .map_err(|failure| MeasureError::DefaultKernel { task: task.key(), failure })?;
        Ok(default)
    };
    network.tasks.iter().zip(best).map(shipped).collect()
}

/// Builds the library from the `best` schedule of each task, and puts it in use unless the one in use is faster.
pub(crate) fn assemble(
    network: &Network,
    name: &str,
    best: Vec<Schedule>,
    folder: &Folder,
    measurer: &mut LocalMeasurer,
    report: &mut dyn FnMut(Event),
) -> Result<Built, Error> {
    let schedules = verify(network, best, measurer, report)?;
    let build = folder.new_build()?;
    let result = build_in(&build, network, name, &schedules, measurer).and_then(|(mut new, inputs)| {
        let target = match (api_of(measurer.machine()), measurer.placement()?) {
            (None, threads) => Target { threads: Some(threads), ..Target::default() },
            (api, number) => Target { api, gpus: 1 << (number % 64), ..Target::default() },
        };
        let old = TunedNetwork::open_on(folder.root(), target).ok();
        let mut old = old.filter(|old| old.manifest.function == new.manifest.function);
        let old = old.as_mut().map(|old| &mut old.library);
        let (timings, old_latency) = race(network, schedules, measurer, &mut new.library, old, &inputs)?;
        if let Some(latency) = old_latency.filter(|&old_latency| old_latency < timings.latency) {
            report(Event::Notice(format!(
                "keeping the earlier build, which takes {latency:.2?} against {:.2?}",
                timings.latency
            )));
            return Ok(Built { latency, ..timings });
        }
        new.manifest.latency_ms = timings.latency.as_secs_f64() * 1e3;
        new.manifest.estimated_ms = timings.estimate.as_secs_f64() * 1e3;
        let kernels = network.tasks.iter().zip(&timings.kernels);
        new.manifest.kernels_ms = kernels.map(|(task, time)| (task.key(), time.as_secs_f64() * 1e3)).collect();
        new.manifest.peak_gflops = timings.peak_flops.map(|rate| rate / 1e9);
        manifest::write(&build.join(MANIFEST), &new.manifest)?;
        folder.publish(&build)?;
        Ok(timings)
    });
    measurer.take_losses().into_iter().for_each(|loss| report(Event::Notice(loss)));
    let swept = folder.sweep();
    result.and_then(|timings| swept.map(|()| timings))
}

/// The checked library, and the inputs that it was checked on.
fn build_in(
    build: &Path,
    network: &Network,
    name: &str,
    schedules: &[Schedule],
    measurer: &mut LocalMeasurer,
) -> Result<(TunedNetwork, Vec<Tensor>), Error> {
    let (prefix, machine) = (symbol_prefix(name), measurer.machine().clone());
    let weights_hash = format!("{:016x}", write_library(network, schedules, &machine, &prefix, build)?);
    let ports = |ports: &[foresee_graph::Port]| ports.iter().map(Into::into).collect();
    let function =
        Function { prefix, inputs: ports(&network.inputs), outputs: ports(&network.outputs), weights_hash, machine };
    let inputs = seeded_inputs(&function.inputs);

    // Nothing is timed here, so the compiler may have one core while the reference is computed.
    let compiler = measurer.compiler().clone();
    let (compiled, expected) = rayon::join(
        || compile_library(&compiler, build, &function.prefix, &function.machine),
        || measurer.evaluate(network, &inputs),
    );
    compiled?;
    let mut library = Library::load(build, &function.prefix, function.signature(), measurer.placement()? as i32)?;
    check_network_outputs(expected?, &library.run(&inputs)?).map_err(Error::WrongLibrary)?;
    let manifest = Manifest {
        library_hash: manifest::hash_file(&build.join(library_file(&function.prefix)))?,
        function,
        toolchain: measurer.toolchain().clone(),
        latency_ms: 0.0,
        estimated_ms: 0.0,
        kernels_ms: Default::default(),
        peak_gflops: None,
        schedules: network.tasks.iter().map(|task| task.key()).zip(schedules.iter().cloned()).collect(),
    };
    Ok((TunedNetwork { manifest, library }, inputs))
}

/// Times the new library, the old one and the kernels alone in turns, so that a change in the machine's speed touches
/// all alike. The times that chose the best kernels would make a poor estimate: they were the lucky ones among many.
fn race(
    network: &Network,
    schedules: Vec<Schedule>,
    measurer: &mut LocalMeasurer,
    new: &mut Library,
    mut old: Option<&mut Library>,
    inputs: &[Tensor],
) -> Result<(Built, Option<Duration>), Error> {
    let once = new.time(inputs, 1)?[0];
    // A turn's first run only warms the caches, which a network that runs for long does not need.
    let runs = (TIMING.div_duration_f64(once) as usize / TURNS).clamp(1, 400);
    let warm_up = usize::from(runs > 1);
    let (mut new_times, mut old_times, mut passes) = (Vec::new(), Vec::new(), Vec::new());
    let mut peak_flops = None;
    for _ in 0..TURNS {
        peak_flops = measurer.peak_flops()?.into_iter().chain(peak_flops).reduce(f64::max);
        passes.push(measurer.time_best(network)?);
        new_times.extend(&new.time(inputs, warm_up + runs)?[warm_up..]);
        if let Some(old) = &mut old {
            old_times.extend(&old.time(inputs, warm_up + runs)?[warm_up..]);
        }
    }
    let of_task = |task: usize| median(&passes.iter().map(|pass| pass[task]).collect::<Vec<_>>()).unwrap_or_default();
    let kernels: Vec<Duration> = (0..network.tasks.len()).map(of_task).collect();
    let estimate = network.calls.iter().map(|call| kernels[call.task]).sum();
    let latency = median(&new_times).unwrap_or(once);
    Ok((Built { schedules, latency, kernels, estimate, peak_flops }, median(&old_times)))
}
