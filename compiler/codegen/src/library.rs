//! A whole network as a C source, its header and its weights.

use crate::names::quoted;
use crate::sequence::Sequence;
use crate::tables::{Memory, tables};
use crate::unit::{phases_text, runtime_source};
use crate::{CodegenError, Kernel, Ports, Regions, gpu_runtime_source, gpu_source, weights};
use foresee_graph::Network;
use foresee_program::{Api, Machine, Schedule, Task};
use std::path::Path;

/// A line that starts with `@cpu@`, `@gpu@`, `@fixed@` or `@ranges@` is for that kind of library alone.
const HEADER: &str = include_str!("../c/api.h");
/// The functions of contexts.
const CPU_FUNCTIONS: &str = include_str!("../c/api.c");
const GPU_FUNCTIONS: &str = include_str!("../c/gpu/api.c");
const SIZE_FUNCTIONS: &str = include_str!("../c/sizes.c");
const WEIGHTS_SOURCE: &str = include_str!("../c/weights.c");

/// The two further files of a GPU's library: its kernels, and the header that is to hold them as the array `fs_image`.
pub fn gpu_files(prefix: &str, api: Api) -> [String; 2] {
    [format!("{prefix}.{}", if api == Api::Cuda { "cu" } else { "cl" }), format!("{prefix}.image.h")]
}

/// `template` with only those marked lines that are for this kind of library.
fn selected(template: &str, network: &Network, machine: &Machine) -> String {
    let place = if machine.gpu.is_some() { "@gpu@" } else { "@cpu@" };
    let sizes = if network.ranges.is_some() { "@ranges@" } else { "@fixed@" };
    let is_marked = |line: &str| ["@cpu@", "@gpu@", "@fixed@", "@ranges@"].iter().any(|mark| line.starts_with(mark));
    let own = |line| str::strip_prefix(line, place).or(line.strip_prefix(sizes)).or((!is_marked(line)).then_some(line));
    template.split_inclusive('\n').filter_map(own).collect()
}

/// `template` for the library `prefix`.
pub(crate) fn filled(template: &str, network: &Network, machine: &Machine, prefix: &str) -> String {
    selected(template, network, machine).replace("@p@", prefix).replace("@P@", &prefix.to_ascii_uppercase())
}

/// The header of the library `prefix`, which is for all these `machines`.
pub(crate) fn header(network: &Network, machines: &[&Machine], prefix: &str) -> String {
    let described = Vec::from_iter(machines.iter().map(|machine| quoted(&machine.to_string()))).join(" and ");
    let header = filled(HEADER, network, machines[0], prefix);
    header.replace("@ports@", &Ports::of(network).macros(prefix)).replace("@machine@", &described)
}

/// The memory that a context of the library needs beside the weights, with these schedules.
pub fn context_bytes(
    network: &Network,
    schedules: &[Regions],
    default_schedule: &dyn Fn(&Task) -> Schedule,
    machine: &Machine,
) -> Result<u64, CodegenError> {
    let sequence = Sequence::new(network, schedules, default_schedule, machine)?;
    let kernels: Vec<Vec<Kernel>> = sequence.sources.iter().map(|source| source.emit(machine)).collect();
    let memory = Memory::plan(network, &sequence, &kernels);
    Ok((memory.arena_bytes + memory.local_bytes * machine.threads) as u64)
}

/// Writes only the weights file of [`write_library`], at `path`.
pub fn write_weights(
    network: &Network,
    schedules: &[Regions],
    default_schedule: &dyn Fn(&Task) -> Schedule,
    machine: &Machine,
    path: &Path,
) -> Result<(), CodegenError> {
    let sequence = Sequence::new(network, schedules, default_schedule, machine)?;
    let kernels: Vec<Vec<Kernel>> = sequence.sources.iter().map(|source| source.emit(machine)).collect();
    weights::write(network, &sequence, &kernels, path).map(drop)
}

/// Writes `PREFIX.c`, `PREFIX.h` and `PREFIX.weights` into `folder`, and for a GPU the first of its [`gpu_files`].
///
/// `schedules` has one for each task, and the kernels that are not tuned get their `default_schedule`. `prefix` comes
/// from [`symbol_prefix`](crate::symbol_prefix). Returns a hash of the network's weights that no schedule changes.
pub fn write_library(
    network: &Network,
    schedules: &[Regions],
    default_schedule: &dyn Fn(&Task) -> Schedule,
    machine: &Machine,
    prefix: &str,
    folder: &Path,
) -> Result<u64, CodegenError> {
    if network.ranges.is_some() && machine.gpu.is_some() {
        return Err(CodegenError::RangesOnGpu);
    }
    let sequence = Sequence::new(network, schedules, default_schedule, machine)?;
    let kernels: Vec<Vec<Kernel>> = sequence.sources.iter().map(|source| source.emit(machine)).collect();
    let weights = weights::write(network, &sequence, &kernels, &folder.join(format!("{prefix}.weights")))?;

    let ports = Ports::of(network);
    let functions = if machine.gpu.is_some() { GPU_FUNCTIONS } else { CPU_FUNCTIONS };
    let phases: Vec<_> = kernels.iter().flatten().flat_map(|kernel| &kernel.phases).collect();
    let mut files = vec![(format!("{prefix}.h"), header(network, &[machine], prefix))];
    let (runtime, code) = match &machine.gpu {
        Some(gpu) => {
            let [source, image] = gpu_files(prefix, gpu.api);
            files.push((source, gpu_source(&phases, gpu.api)));
            (gpu_runtime_source(gpu.api), format!("#include \"{image}\"\n\n"))
        }
        None => (runtime_source(machine.isa), phases_text(&phases, machine.isa, "static ")),
    };
    // With ranges, each context has definitions of its own.
    let fixed = kernels.iter().enumerate().filter(|_| network.ranges.is_none());
    let sizes = if network.ranges.is_some() { SIZE_FUNCTIONS } else { "" };
    let source = [
        format!("/* Generated by Foresee. See {prefix}.h. */\n"),
        runtime,
        format!("#include \"{prefix}.h\"\n\n"),
        code,
        fixed.map(|(n, kernels)| kernels[0].definition(&format!("fs_task{n}"))).collect(),
        tables(network, &sequence, &kernels, &weights, machine),
        filled(&[WEIGHTS_SOURCE, functions, sizes].join("\n"), network, machine, prefix)
            .replace("@ports@", &ports.literal()),
    ];
    files.push((format!("{prefix}.c"), source.concat()));
    for (name, text) in files {
        let path = folder.join(name);
        std::fs::write(&path, text).map_err(|source| CodegenError::Write { path, source })?;
    }
    Ok(weights.content)
}
