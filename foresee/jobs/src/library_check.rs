//! Building and checking a network's library on this machine.

use crate::Error;
use crate::manifest::Function;
use crate::tuned::seeded_inputs;
use foresee_codegen::{Ports, symbol_prefix, write_library};
use foresee_graph::Network;
use foresee_measure::{
    KernelChoice, Library, LocalMeasurer, MeasureError, Measurer, check_network_outputs, compile_library,
};
use foresee_program::{Machine, Schedule, Task, Tensor};
use foresee_space::Space;
use std::path::Path;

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
    let prefix = symbol_prefix(name);
    let default_schedule = |task: &Task| Space::new(task, machine).default_schedule().clone();
    let weights_hash = write_library(network, schedules, &default_schedule, machine, &prefix, build)?;
    let weights_hash = format!("{weights_hash:016x}");
    let fingerprint = Some(network.fingerprint());
    Ok(Function { prefix, ports: Ports::of(network), fingerprint, weights_hash, machine: machine.clone() })
}

/// Compiles what was written, and compares it with the default kernels. Gives it with the inputs that it was checked
/// on.
pub(crate) fn compile_checked(
    build: &Path,
    network: &Network,
    function: &Function,
    measurer: &mut LocalMeasurer,
) -> Result<(Library, Vec<Tensor>), Error> {
    let inputs = seeded_inputs(&function.ports.inputs);
    // Nothing is timed here, so the compiler may have one core while the reference is computed.
    let compiler = measurer.compiler().clone();
    let (compiled, expected) = rayon::join(
        || compile_library(&compiler, build, &function.prefix, &function.machine),
        || measurer.evaluate(network, KernelChoice::Default, &inputs),
    );
    compiled?;
    let mut library = function.load(build, measurer.hand_over()?)?;
    let outputs = library.run_clamping(&inputs)?;
    if check_network_outputs(expected?, &outputs).is_err() {
        drop(library);
        // Some networks blow up any difference in rounding, as a sort of near ties does. The library's own kernels,
        // which have passed their checks, round as it does, so what then differs is a fault in its wiring.
        let expected = measurer.evaluate(network, KernelChoice::Best, &inputs)?;
        check_network_outputs(expected, &outputs).map_err(Error::WrongLibrary)?;
        library = function.load(build, measurer.hand_over()?)?;
    }
    Ok((library, inputs))
}

/// Writes the library into `build`, compiles it and checks it.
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

/// Writes and compiles a library that is only to be timed.
pub(crate) fn compile_unchecked(
    build: &Path,
    network: &Network,
    schedules: &[Schedule],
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
