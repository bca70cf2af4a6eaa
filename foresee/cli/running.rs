//! `run`, `bench` and `doctor`.

use crate::arguments::{Dims, Machine, Run, Tuned};
use crate::output::Outcome;
use foresee_codegen::PortInfo;
use foresee_jobs::{At, CommandFiles, Error, MachineFile, Target, TunedNetwork, read_npy, write_npy};
use foresee_program::Probes;
use serde_json::json;
use std::path::Path;
use std::time::Duration;

const BENCH_TIME: Duration = Duration::from_secs(2);

/// The port and file of `NAME=FILE`. Names and paths may both hold `=`, so the longest name that fits wins.
fn named<'a>(argument: &'a str, ports: &[PortInfo]) -> Option<(usize, &'a Path)> {
    let file = |(n, port): (usize, &PortInfo)| Some((n, argument.strip_prefix(&port.name)?.strip_prefix('=')?));
    ports.iter().enumerate().filter_map(file).min_by_key(|(_, file)| file.len()).map(|(n, file)| (n, Path::new(file)))
}

fn listed(ports: &[PortInfo]) -> String {
    ports.iter().map(|port| format!("{:?} ({} {:?})", port.name, port.dtype, port.shape)).collect::<Vec<_>>().join(", ")
}

fn open(Tuned { out, threads, weights, target: kind, gpu }: &Tuned) -> Result<TunedNetwork, Error> {
    let mut target = Target::default();
    target.threads = *threads;
    target.api = kind.and_then(|kind| kind.api());
    target.gpus = gpu.map_or(0, |number| 1 << number);
    let network = match weights {
        Some(path) => TunedNetwork::open_with_weights(out, target, &std::fs::read(path).at(path)?)?,
        None => TunedNetwork::open_on(out, target)?,
    };
    match network.api().filter(|_| kind.is_some() && target.api.is_none()) {
        Some(api) => Err(Error::File { path: out.clone(), cause: format!("was tuned for another target: {api}") }),
        None => Ok(network),
    }
}

pub fn run(Run { tuned, input, output }: &Run) -> Result<Outcome, Error> {
    let mut network = open(tuned)?;
    let inputs = network.inputs().to_vec();
    let mut outputs = network.outputs().to_vec();
    let wrong_inputs = |what: String| Error::Request(format!("{what}; the network takes {}", listed(&inputs)));
    let mut files = CommandFiles::default().reads(&tuned.out).reads_all(&tuned.weights);
    let mut tensors = vec![None; inputs.len()];
    for argument in input {
        let alone = (inputs.len() == 1 && (!argument.contains('=') || Path::new(argument).exists()))
            .then_some((0, argument.as_ref()));
        let (n, path) = named(argument, &inputs)
            .or(alone)
            .ok_or_else(|| wrong_inputs(format!("--input {argument} names no input")))?;
        files = files.reads(path);
        let tensor = read_npy(path)?;
        if tensors[n].replace((tensor, path)).is_some() {
            return Err(wrong_inputs(format!("input {:?} is given twice", inputs[n].name)));
        }
    }
    let given = |(tensor, port): (Option<_>, &PortInfo)| {
        tensor.ok_or_else(|| wrong_inputs(format!("input {:?} is missing", port.name)))
    };
    let (tensors, paths): (Vec<_>, Vec<&Path>) =
        tensors.into_iter().zip(&inputs).map(given).collect::<Result<_, _>>()?;
    for ((port, tensor), path) in
        network.inputs_for(tensors.iter().map(|it| &it.shape[..]))?.iter().zip(&tensors).zip(paths)
    {
        port.accepts(tensor).map_err(|cause| Error::file(path, cause))?;
    }
    if output.len() > outputs.len() {
        return Err(Error::Request(format!(
            "{} output files, but the network gives only {}",
            output.len(),
            listed(&outputs)
        )));
    }

    let targets: Vec<(usize, &Path)> = (output.iter().enumerate())
        .map(|(position, argument)| named(argument, &outputs).unwrap_or((position, argument.as_ref())))
        .collect();
    targets.iter().fold(files, |files, (_, path)| files.writes_file(path)).check()?;

    let results = network.run(&tensors)?;
    outputs.iter_mut().zip(&results).for_each(|(port, result)| port.shape = result.shape.clone());
    let mut entries = Vec::new();
    let mut lines = Vec::new();
    for (n, path) in targets {
        write_npy(path, &results[n])?;
        entries.push(json!({"name": outputs[n].name, "shape": outputs[n].shape, "file": path}));
        lines.push(format!("wrote {} to {}", listed(&outputs[n..=n]), path.display()));
    }
    Ok(Outcome { json: json!({"outputs": entries}), text: lines.join("\n") })
}

pub fn bench(tuned: &Tuned, runs: Option<u32>, dims: &Dims) -> Result<Outcome, Error> {
    let mut network = open(tuned)?;
    let given = dims.single()?;
    let sizes = network.completed(&given)?;
    let runs = match runs {
        Some(runs) => runs as usize,
        None => (BENCH_TIME.div_duration_f64(network.bench_at(&given, 1)?[0]) as usize).clamp(5, 10_000),
    };
    let mut timings = network.bench_at(&given, runs)?;
    timings.sort_unstable();
    let [min, p10, median, p90] =
        [0, 10, 50, 90].map(|percent| timings[(runs - 1) * percent / 100].as_secs_f64() * 1e3);
    let at: String = sizes.iter().map(|(name, size)| format!("{name}={size}, ")).collect();
    let text =
        format!("{at}median {median:.3} ms over {runs} runs (fastest {min:.3}; 10% to 90%: {p10:.3} to {p90:.3})");
    let mut json = json!({"median_ms": median, "min_ms": min, "p10_ms": p10, "p90_ms": p90, "runs": runs});
    if !sizes.is_empty() {
        json["dims"] = sizes.into_iter().collect();
    }
    Ok(Outcome { json, text })
}

fn describe_probes(probes: Probes) -> String {
    let Probes { arithmetic_gflops, l1_gbs, l2_gbs, l3_gbs, memory_gbs, between_cores_gbs, phase_ns } = probes;
    let threads =
        between_cores_gbs.map(|rate| format!("threads    {rate:.0} GB/s between them, and {phase_ns:.0} ns to meet\n"));
    format!(
        "peak       {arithmetic_gflops:.0} GFLOP/s\n\
         loads      {l1_gbs:.0}, {l2_gbs:.0} and {l3_gbs:.0} GB/s from those caches, and {memory_gbs:.0} from memory\n{}",
        threads.unwrap_or_default()
    )
}

pub fn doctor(machine: &Machine, save: Option<&Path>) -> Result<Outcome, Error> {
    let found = foresee_jobs::diagnose(machine.into())?;
    save.iter().try_for_each(|path| MachineFile::here(found.machine.clone()).write(path))?;
    let [l1, l2, l3] =
        [found.machine.l1_bytes, found.machine.l2_bytes, found.machine.l3_bytes].map(|bytes| bytes >> 10);
    let sizes = found.machine.gpu.as_ref().map_or(format!("caches     {l1} KiB, {l2} KiB, {l3} KiB"), |gpu| {
        format!(
            "blocks     up to {} threads and {} KiB of shared memory",
            gpu.block_threads,
            gpu.block_shared_bytes >> 10
        )
    });
    let probes = found.machine.probes.map(describe_probes).unwrap_or_default();
    let names: Vec<String> = found.machine.extensions.iter().map(ToString::to_string).collect();
    let extensions = if names.is_empty() { String::new() } else { format!("extensions {}\n", names.join(", ")) };
    let text = format!(
        "machine    {}\n{extensions}{sizes}\n{probes}toolchain  {}\n\
         test       an untuned matrix product compiled, matched the interpreter and ran at {:.0} GFLOP/s",
        found.machine, found.toolchain, found.matmul_gflops
    );
    Ok(Outcome { json: json!(found), text })
}
