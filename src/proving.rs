//! Building, checking and timing a network's library on this machine.

use crate::Error;
use crate::manifest::Function;
use crate::tuned::seeded_inputs;
use foresee_codegen::{symbol_prefix, write_library};
use foresee_graph::Network;
use foresee_measure::{Library, LocalMeasurer, MeasureError, Measurer, check_network_outputs, compile_library, median};
use foresee_program::{Machine, Schedule, Task, Tensor};
use foresee_queue::NetworkTiming;
use foresee_space::Space;
use std::path::Path;
use std::time::Duration;

/// How long the whole network is timed for, in `TURNS` turns of at least one run.
pub(crate) const TIMING: Duration = Duration::from_millis(800);
pub(crate) const TURNS: usize = 5;

/// The schedule to ship for each task: its best, unless that fails its check now, which a notice then says.
pub(crate) fn verify(
    network: &Network,
    best: Vec<Schedule>,
    measurer: &mut LocalMeasurer,
) -> Result<(Vec<Schedule>, Vec<String>), Error> {
    measurer.prepare(&network.tasks)?;
    measurer.compile_ahead(&network.tasks.iter().zip(&best).collect::<Vec<_>>())?;
    let mut notices = Vec::new();
    let shipped = |(task, best): (&Task, Schedule)| {
        let Err(failure) = measurer.verify(task, &best)? else { return Ok(best) };
        notices.push(format!("task {} falls back on its default schedule; its best failed: {failure}", task.key()));
        let default = Space::new(task, measurer.machine()).default_schedule().clone();
        measurer
            .verify(task, &default)?
            .map_err(|failure| MeasureError::DefaultKernel { task: task.key(), failure })?;
        Ok(default)
    };
    Ok((network.tasks.iter().zip(best).map(shipped).collect::<Result<_, Error>>()?, notices))
}

/// Writes the sources and the weights into `build`.
pub(crate) fn write(
    build: &Path,
    network: &Network,
    name: &str,
    schedules: &[Schedule],
    machine: &Machine,
) -> Result<Function, Error> {
    let (prefix, machine) = (symbol_prefix(name), machine.clone());
    let weights_hash = format!("{:016x}", write_library(network, schedules, &machine, &prefix, build)?);
    let ports = |ports: &[foresee_graph::Port]| ports.iter().map(Into::into).collect();
    Ok(Function { prefix, inputs: ports(&network.inputs), outputs: ports(&network.outputs), weights_hash, machine })
}

/// Compiles what was written, and compares it with the default kernels. Gives it with the inputs that it was checked on.
pub(crate) fn compile_checked(
    build: &Path,
    network: &Network,
    function: &Function,
    measurer: &mut LocalMeasurer,
) -> Result<(Library, Vec<Tensor>), Error> {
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
    Ok((library, inputs))
}

/// Both of those.
pub(crate) fn build_checked(
    build: &Path,
    network: &Network,
    name: &str,
    schedules: &[Schedule],
    measurer: &mut LocalMeasurer,
) -> Result<(Function, Library, Vec<Tensor>), Error> {
    let function = write(build, network, name, schedules, measurer.machine())?;
    compile_checked(build, network, &function, measurer).map(|(library, inputs)| (function, library, inputs))
}

/// A library that is only to be timed.
pub(crate) fn compile_unchecked(
    build: &Path,
    network: &Network,
    schedules: &[Schedule],
    measurer: &mut LocalMeasurer,
) -> Result<Library, Error> {
    let function = write(build, network, "timed", schedules, measurer.machine())?;
    compile_library(measurer.compiler(), build, &function.prefix, &function.machine)?;
    Ok(Library::load(build, &function.prefix, function.signature(), measurer.placement()? as i32)?)
}

/// The median at each position of some passes over the same things.
pub(crate) fn medians(passes: &[Vec<Duration>]) -> Vec<Duration> {
    let at = |n: usize| median(&passes.iter().map(|pass| pass[n]).collect::<Vec<_>>()).unwrap_or_default();
    (0..passes.first().map_or(0, Vec::len)).map(at).collect()
}

/// Times the new library, the old one and the kernels alone in turns, so that a change in the machine's speed touches
/// all alike. The times that chose the best kernels would make a poor estimate: they were the lucky ones among many.
pub(crate) fn race(
    network: &Network,
    measurer: &mut LocalMeasurer,
    new: &mut Library,
    mut old: Option<&mut Library>,
    inputs: &[Tensor],
) -> Result<NetworkTiming, Error> {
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
    let (latency, kernels) = (median(&new_times).unwrap_or(once), medians(&passes));
    Ok(NetworkTiming { latency, earlier: median(&old_times), kernels, peak_flops, ..NetworkTiming::default() })
}
