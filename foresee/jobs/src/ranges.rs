//! What tuning does only for a network with ranges: it weighs its memory first, and checks and times many sizes last.

use crate::assemble::milliseconds;
use crate::manifest::SizeTiming;
use crate::tuned::seeded_inputs;
use crate::{Error, Event, TuneOptions};
use foresee_codegen::{Ports, Regions, context_bytes};
use foresee_dataset::median;
use foresee_graph::{Network, Signature};
use foresee_measure::{Caches, Library, MeasureError, check_network_outputs, usable_memory};
use foresee_program::{Schedule, Task, Tensor};
use foresee_space::Space;
use rayon::prelude::*;
use std::collections::HashSet;
use std::time::{Duration, Instant};

/// A kernel is checked with all dimensions at their most only if its arguments then take less than this.
const MAX_CORNER_BYTES: f64 = 32e6;
/// Nor is it checked at a size where one tensor takes more than this.
const MAX_CHECKED_BYTES: u64 = 256 << 20;
/// The library is timed at ever larger sizes for about this long.
pub(crate) const CURVE_TIME: Duration = Duration::from_secs(3);
/// It runs at one size about this long, or twice.
const POINT_TIME: Duration = Duration::from_millis(60);

/// Refuses the ranges of `network` if they cannot be tuned as `options` ask, and says what memory they need.
pub(crate) fn admit(network: &Network, options: &TuneOptions, report: &mut dyn FnMut(Event)) -> Result<(), Error> {
    let Some(ranges) = &network.ranges else { return Ok(()) };
    if options.target.api.is_some() || options.queue.is_some() {
        return Err(Error::Request(
            "ranges of sizes are tuned only on this machine's CPU, with no --target or --queue".into(),
        ));
    }
    let machine = options.target.machine()?;
    let default = |task: &Task| Space::new(task, &machine).default_schedule().clone();
    let Ports { inputs, outputs, .. } = Ports::of(network);
    let ports: u64 = inputs.iter().chain(&outputs).map(|port| port.bytes() as u64).sum();
    let regions: Vec<Regions> = network.tasks.par_iter().map(|task| default(task).into()).collect();
    let context = context_bytes(network, &regions, &default, &machine)?;
    let needed = [network.weight_bytes(), context, ports];
    let [weights, context, ports] = needed.map(|bytes| bytes.div_ceil(1 << 20));
    let needs = format!(
        "at its largest sizes {} needs about {weights} MiB for weights, {context} for a context and {ports} for inputs and outputs",
        network.name
    );
    if needed.iter().sum::<u64>() > usable_memory() {
        return Err(Error::Request(format!(
            "{needs}, and this machine has {} MiB; narrow the ranges",
            usable_memory() >> 20
        )));
    }
    let typical = described(&ranges.signature, &ranges.values);
    report(Event::Notice(format!("{needs}; latencies are those at {typical}")));
    Ok(())
}

/// Such as `batch=2 length=100`.
pub(crate) fn described(signature: &Signature, values: &[i64]) -> String {
    Vec::from_iter(signature.dimensions.iter().zip(values).map(|(it, value)| format!("{}={value}", it.name))).join(" ")
}

/// The size of what a task's kernel reads and writes, other than weights.
pub(crate) fn argument_bytes(task: &Task) -> f64 {
    let stages = task.inputs().chain(task.outputs());
    stages.filter(|stage| !stage.is_constant()).map(|stage| stage.bytes() as f64).sum()
}

fn largest_tensor(task: &Task) -> u64 {
    task.dag().stages().iter().filter(|it| !it.is_constant()).map(|stage| stage.bytes() as u64).max().unwrap_or(0)
}

/// The sizes at which the kernels of an open `task` are checked, beside the typical one.
fn checked_sizes(signature: &Signature, task: &Task, regions: &Regions) -> Vec<Vec<i64>> {
    let mut sizes = signature.extremes();
    for (border, _) in &regions.later {
        sizes.extend(signature.around(|values| regions.by.at(values) >= *border));
    }
    let corner = signature.along(1.0);
    if signature.allows(&corner) && argument_bytes(&task.at(&corner)) < MAX_CORNER_BYTES {
        sizes.push(corner);
    }
    // A limit may forbid a region's edges, but every region holds one of the samples.
    for sample in signature.samples().into_iter().skip(1) {
        if sizes.iter().map(Vec::as_slice).chain([task.values()]).all(|it| regions.at(it) != regions.at(&sample)) {
            sizes.push(sample);
        }
    }
    // What is too large to check is checked as near to that size as fits.
    let limit = MAX_CHECKED_BYTES.min(usable_memory() / 8).max(largest_tensor(task));
    let halved = |values: &Vec<i64>| {
        let lower = Vec::from_iter(values.iter().zip(&signature.dimensions).map(|(&value, it)| value.midpoint(it.min)));
        (lower != *values && signature.allows(&lower)).then_some(lower)
    };
    let fitting = |values| std::iter::successors(Some(values), halved).find(|it| largest_tensor(&task.at(it)) <= limit);
    sizes.into_iter().filter_map(fitting).collect()
}

/// The instances of `task` at which its kernels are checked, each with the schedule that serves it. The task itself is
/// last, since a measurer keeps the kernel that it checked last as the best.
pub(crate) fn checks<'a>(network: &Network, task: &Task, regions: &'a Regions) -> Vec<(Task, &'a Schedule)> {
    let ranges = network.ranges.iter().filter(|_| task.instance().is_some());
    let sizes = ranges.flat_map(|ranges| checked_sizes(&ranges.signature, task, regions));
    let mut seen = HashSet::from([task.key()]);
    let others = sizes.map(|values| task.at(&values)).filter(|instance| seen.insert(instance.key()));
    others.chain([task.clone()]).map(|instance| (instance.clone(), regions.at(instance.values()))).collect()
}

/// Compares two steps of a decoder that keep their caches in place with two runs that copy them.
pub(crate) fn check_steps(ports: &Ports, library: &mut Library) -> Result<(), Error> {
    let Some(signature @ Signature { caches, .. }) = ports.ranges.as_ref().filter(|it| !it.caches.is_empty()) else {
        return Ok(());
    };
    let mut held = Caches::default();
    let mut earlier: Vec<Tensor> = Vec::new();
    for _ in 0..2 {
        // Ranges that start above an empty cache, or end before a second step, allow no more.
        let Ok(sized) = ports.at(&held.continued(signature, signature.along(0.02))) else { break };
        let mut inputs = seeded_inputs(&sized.inputs);
        caches.iter().filter(|_| !earlier.is_empty()).for_each(|it| inputs[it.input] = earlier[it.output].clone());
        let others =
            Vec::from_iter(inputs.iter().enumerate().map(|(n, input)| (!ports.is_cache(n)).then_some(input.into())));
        let stepped = match library.step(&others, &mut held) {
            Err(MeasureError::OutOfRange(_) | MeasureError::OtherCaches) => break,
            stepped => stepped?,
        };
        earlier = library.run_clamping(&inputs)?;
        let expected = earlier.iter().enumerate().filter(|(n, _)| caches.iter().all(|cache| cache.output != *n));
        check_network_outputs(expected.map(|(_, it)| it.clone()).collect(), &stepped).map_err(Error::WrongLibrary)?;
    }
    Ok(())
}

/// Times the `new` library at the `samples`, which come with their trials, from the smallest up. It also gives the mean
/// ratio of the `old` one's times to those.
pub(crate) fn curve(
    network: &Network,
    samples: &[(Vec<i64>, usize)],
    new: &mut Library,
    mut old: Option<&mut Library>,
) -> Result<(Vec<SizeTiming>, f64), Error> {
    let untimed = |(values, trials): &(Vec<i64>, usize)| {
        let sized = network.at(values);
        let flops = sized.total(|task| sized.tasks[task].flops());
        SizeTiming { values: values.clone(), flops, trials: *trials, latency_ms: None }
    };
    let mut timings = Vec::from_iter(samples.iter().map(untimed));
    timings.sort_by(|a, b| a.flops.total_cmp(&b.flops));
    let ports = Ports::of(network);
    let mut ratios = Vec::new();
    let started = Instant::now();
    let mut seconds_per_flop = 0.0;
    for timing in &mut timings {
        if started.elapsed().as_secs_f64() + 2.0 * seconds_per_flop * timing.flops > CURVE_TIME.as_secs_f64() {
            break;
        }
        let inputs = seeded_inputs(&ports.at(&timing.values)?.inputs);
        let time = |library: &mut Library| {
            let runs = (POINT_TIME.div_duration_f64(library.time(&inputs, 1)?[0]) as usize).clamp(1, 100);
            Ok::<_, Error>(median(&library.time(&inputs, runs)?).unwrap_or_default())
        };
        let latency = time(new)?;
        if let Some(old) = &mut old {
            ratios.push(time(old)?.div_duration_f64(latency).ln());
        }
        timing.latency_ms = Some(milliseconds(latency));
        seconds_per_flop = latency.as_secs_f64() / timing.flops.max(1.0);
    }
    Ok((timings, (ratios.iter().sum::<f64>() / ratios.len().max(1) as f64).exp()))
}
