//! Building and checking a network's library on this machine.

use crate::Error;
use crate::manifest::Function;
use crate::ranges::{check_steps, checks};
use crate::tuned::seeded_inputs;
use foresee_codegen::{Ports, Regions, symbol_prefix, write_library};
use foresee_dataset::Failure;
use foresee_graph::Network;
use foresee_measure::{
    KernelChoice, Library, LocalMeasurer, MeasureError, Measurer, check_network_outputs, compile_library,
};
use foresee_program::{Machine, Schedule, Task, Tensor};
use foresee_space::Space;
use std::path::Path;

/// The regions of a network of fixed sizes.
pub(crate) fn everywhere(schedules: Vec<Schedule>) -> Vec<Regions> {
    schedules.into_iter().map(Regions::from).collect()
}

/// The schedule of each task at the size that `network` has.
pub(crate) fn schedules_of(network: &Network, regions: &[Regions]) -> Vec<Schedule> {
    network.tasks.iter().zip(regions).map(|(task, regions)| regions.at(task.values()).clone()).collect()
}

/// The first failure of a task's kernels in their checks.
fn failure(
    network: &Network,
    task: &Task,
    regions: &Regions,
    measurer: &mut LocalMeasurer,
) -> Result<Option<Failure>, Error> {
    for (instance, schedule) in checks(network, task, regions) {
        if let Err(failure) = measurer.verify(&instance, schedule)? {
            return Ok(Some(failure));
        }
    }
    Ok(None)
}

/// The schedules to ship for each task: its best, unless one fails a check now, which a notice then says.
pub(crate) fn verify(
    network: &Network,
    best: Vec<Regions>,
    measurer: &mut LocalMeasurer,
) -> Result<(Vec<Regions>, Vec<String>), Error> {
    measurer.prepare(&network.tasks)?;
    let kernels = network.tasks.iter().zip(&best).flat_map(|(task, it)| it.schedules().map(move |it| (task, it)));
    measurer.compile_ahead(&kernels.collect::<Vec<_>>())?;
    let mut notices = Vec::new();
    let shipped = |(task, best): (&Task, Regions)| {
        let Some(cause) = failure(network, task, &best, measurer)? else { return Ok(best) };
        notices.push(format!("task {} falls back on its default schedule; its best failed: {cause}", task.key()));
        let default = Space::new(task, measurer.machine()).default_schedule().clone().into();
        match failure(network, task, &default, measurer)? {
            Some(failure) => Err(MeasureError::DefaultKernel { task: task.key(), failure }.into()),
            None => Ok(default),
        }
    };
    Ok((network.tasks.iter().zip(best).map(shipped).collect::<Result<_, Error>>()?, notices))
}

/// Writes the sources and the weights into `build`.
pub(crate) fn write(
    build: &Path,
    network: &Network,
    name: &str,
    schedules: &[Regions],
    machine: &Machine,
) -> Result<Function, Error> {
    let prefix = symbol_prefix(name);
    let default_schedule = |task: &Task| Space::new(task, machine).default_schedule().clone();
    let weights_hash = write_library(network, schedules, &default_schedule, machine, &prefix, build)?;
    let weights_hash = format!("{weights_hash:016x}");
    let fingerprint = Some(network.fingerprint());
    Ok(Function {
        prefix,
        ports: Ports::of(network),
        fingerprint,
        weights_hash,
        machine: machine.clone(),
        described: 0,
    })
}

/// Compiles what was written, and compares it with the default kernels. Gives it with the inputs that it was checked
/// on.
pub(crate) fn compile_checked(
    build: &Path,
    network: &Network,
    function: &Function,
    measurer: &mut LocalMeasurer,
) -> Result<(Library, Vec<Tensor>), Error> {
    let sizes = network.ranges.iter().flat_map(|ranges| ranges.signature.extremes().into_iter().take(2));
    let others: Vec<Network> = sizes.map(|values| network.at(&values)).collect();
    // The network's own size is last, so that the library's latest time is of that.
    let networks = Vec::from_iter(others.iter().chain([network]));
    let mut inputs = Vec::from_iter(networks.iter().map(|it| seeded_inputs(&Ports::as_it_stands(it).inputs)));
    // Nothing is timed here, so the compiler may have one core while the reference is computed.
    let compiler = measurer.compiler().clone();
    let (compiled, expected) = rayon::join(
        || compile_library(&compiler, build, &function.prefix, &function.machine),
        || {
            let evaluate =
                |(network, inputs): (&&Network, &Vec<_>)| measurer.evaluate(network, KernelChoice::Default, inputs);
            networks.iter().zip(&inputs).map(evaluate).collect::<Result<Vec<_>, _>>()
        },
    );
    compiled?;
    let mut library = function.load(build, measurer.hand_over()?)?;
    check_steps(&function.ports, &mut library)?;
    for ((network, inputs), expected) in networks.iter().zip(&inputs).zip(expected?) {
        let outputs = library.run_clamping(inputs)?;
        if check_network_outputs(expected, &outputs).is_err() {
            drop(library);
            // Some networks blow up any difference in rounding, as a sort of near ties does. The library's own kernels,
            // which have passed their checks, round as it does, so what then differs is a fault in its wiring.
            let expected = measurer.evaluate(network, KernelChoice::Best, inputs)?;
            check_network_outputs(expected, &outputs).map_err(Error::WrongLibrary)?;
            library = function.load(build, measurer.hand_over()?)?;
        }
    }
    Ok((library, inputs.pop().unwrap_or_default()))
}

/// Writes the library into `build`, compiles it and checks it.
pub(crate) fn build_checked(
    build: &Path,
    network: &Network,
    name: &str,
    schedules: &[Regions],
    measurer: &mut LocalMeasurer,
) -> Result<(Function, Library, Vec<Tensor>), Error> {
    let function = write(build, network, name, schedules, measurer.machine())?;
    compile_checked(build, network, &function, measurer).map(|(library, inputs)| (function, library, inputs))
}

/// Writes and compiles a library that is only to be timed.
pub(crate) fn compile_unchecked(
    build: &Path,
    network: &Network,
    schedules: &[Regions],
    measurer: &LocalMeasurer,
) -> Result<Function, Error> {
    let function = write(build, network, "timed", schedules, measurer.machine())?;
    compile_library(measurer.compiler(), build, &function.prefix, &function.machine)?;
    Ok(function)
}

impl Function {
    /// Its library, which is in `build`.
    pub(crate) fn load(&self, build: &Path, placement: i32) -> Result<Library, MeasureError> {
        Library::load(build, &self.prefix, &self.ports, placement)
    }
}
