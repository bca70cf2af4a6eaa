//! What a report shows of an output folder. It loads no library, so it runs none of the folder's code.

use crate::Error;
use crate::builds::retry_if_replaced;
use crate::folder::MANIFEST;
use crate::journal::{self, Entry};
use crate::manifest::{self, Manifest, SizeTiming};
use crate::marker::{MODEL, OutputMarker, RECORDS, owner_of};
use crate::ranges::described;
use foresee_dataset::{Dataset, Record, StoredNetwork};
use foresee_models::{Bundle, Maker};
use foresee_program::{Machine, TaskKey};
use foresee_report::{Curve, Latencies, RoundRow, Run, SizeRow, TaskRow, overlay_page, run_page};
use foresee_space::Space;
use foresee_tune::Source;
use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

/// The sum of the network's best kernels after each round. `kernel_ms` gives the tasks that had none.
///
/// Times follow the machine's speed and ratios do not, so every point takes the default kernels' latest times.
fn curve(network: &StoredNetwork, rounds: &[Entry], kernel_ms: impl Fn(TaskKey) -> Option<f64>) -> Curve {
    let defaults: HashMap<_, _> =
        rounds.iter().filter_map(|it| Some((it.task, it.latency_ms? / it.versus_default?))).collect();
    let weights: HashMap<_, _> = network.tasks.iter().map(|&(key, weight)| (key, f64::from(weight))).collect();
    let start =
        |(&key, weight): (&TaskKey, &f64)| Some((key, weight * defaults.get(&key).copied().or(kernel_ms(key))?));
    let mut points = Vec::new();
    if let Some(mut held) = weights.iter().map(start).collect::<Option<BTreeMap<_, _>>>().filter(|_| !rounds.is_empty())
    {
        points.push((0.0, held.values().sum()));
        for Entry { task, seconds, versus_default, .. } in rounds {
            if let (Some(weight), Some(default), Some(ratio)) = (weights.get(task), defaults.get(task), versus_default)
            {
                held.insert(*task, weight * default * ratio);
            }
            points.push((*seconds, held.values().sum()));
        }
    }
    Curve { name: network.name.clone(), points }
}

/// The builds in use: the folder's own, or those of its networks.
fn builds(root: &Path) -> Result<Vec<Manifest>, Error> {
    let members = OutputMarker::read(root)?.map(|marker| marker.members).unwrap_or_default();
    let folders = if members.is_empty() { vec![root.into()] } else { members.iter().map(|it| root.join(it)).collect() };
    let build = |folder: PathBuf| {
        let path = folder.join(MANIFEST);
        match retry_if_replaced(&folder, || manifest::read(&path)) {
            Err(_) if !path.exists() => None,
            read => Some(read),
        }
    };
    folders.into_iter().filter_map(build).collect()
}

/// A folder that another version of Foresee began may hold one network twice, cut into different tasks. The cut that is
/// built counts, or else the later.
fn networks_in_use<'a>(dataset: &'a Dataset, builds: &[Manifest]) -> Vec<&'a StoredNetwork> {
    let is_built = |network: &StoredNetwork| {
        builds.iter().any(|build| network.tasks.iter().all(|(key, _)| build.schedules.contains_key(key)))
    };
    let all = dataset.networks();
    let is_in_use = |&(position, network): &(usize, &StoredNetwork)| {
        let namesakes = || all.iter().enumerate().filter(|(_, other)| other.name == network.name);
        is_built(network) || namesakes().all(|(other_position, other)| other_position <= position && !is_built(other))
    };
    all.iter().enumerate().filter(is_in_use).map(|(_, network)| network).collect()
}

/// The rounds whose ranking was judged.
fn judged_rounds(rounds: &[Entry]) -> Vec<RoundRow> {
    let mut trials = 0;
    let row = |&Entry { measured, forecast, .. }: &Entry| {
        trials += measured;
        Some(RoundRow { trials, measured, forecast: forecast? })
    };
    rounds.iter().filter_map(row).collect()
}

fn size_rows(build: &Manifest) -> Vec<SizeRow> {
    let Some(signature) = &build.function.ports.ranges else { return Vec::new() };
    let row = |&SizeTiming { ref values, flops, trials, latency_ms }: &SizeTiming| SizeRow {
        name: format!("{}: {}", build.function.prefix, described(signature, values)),
        flops,
        trials,
        latency_ms,
    };
    build.sizes.iter().map(row).collect()
}

/// What the tuning that saved `model` started from.
fn cost_model_of(model: &Bundle) -> Option<String> {
    let step = model.history().last().filter(|step| step.command == Maker::Tune)?;
    Some(step.options.get("cost_model")?.as_str()?.into())
}

/// The page of the output folders at `paths`: one by itself, or several over one another.
pub(super) fn page(paths: &[&Path]) -> Result<String, Error> {
    let open = |path: &&Path| {
        OutputMarker::read(path)?
            .ok_or_else(|| Error::file(path, "only output folders of `foresee tune` can be compared"))?;
        let root = owner_of(path)?;
        Ok((Dataset::open(root.join(RECORDS))?, root))
    };
    let opened = paths.iter().map(open).collect::<Result<Vec<_>, Error>>()?;
    // What all paths start with tells no run from another.
    let shared =
        paths[0].ancestors().skip(1).find(|start| paths.iter().all(|path| path.starts_with(start) && path != start));
    let name =
        |path: &Path| shared.and_then(|start| path.strip_prefix(start).ok()).unwrap_or(path).display().to_string();
    let runs = opened.iter().zip(paths).map(|((dataset, root), path)| gather(root, name(path), dataset));
    Ok(match &runs.collect::<Result<Vec<_>, _>>()?[..] {
        [run] => run_page(run),
        runs => overlay_page(runs),
    })
}

/// The run of the folder `root`, whose records are `dataset`.
fn gather<'a>(root: &Path, name: String, dataset: &'a Dataset) -> Result<Run<'a>, Error> {
    let mut builds = builds(root)?;
    let latest = dataset.records().last().and_then(|record| dataset.machine(&record.machine));
    let machine: Option<&Machine> =
        builds.first().map(|it| &it.function.machine).or(latest).or(dataset.machines().last());
    let machine = machine.ok_or_else(|| Error::file(root, "nothing has been tuned in it yet"))?.clone();
    builds.retain(|build| build.function.machine == machine);
    let key = machine.key();
    let rounds = journal::read(root, &machine.key())?;
    let own = |record: &&Record| record.machine == key;
    let toolchain =
        builds.first().map(|it| &it.toolchain).or(dataset.records().iter().rfind(own).map(|it| &it.toolchain));
    // A run that is still searching, or was killed, has saved no models.
    let model = Bundle::load(root.join(MODEL)).ok();
    let rule = model.as_ref().map(Bundle::rule).unwrap_or_default();
    let first = builds.iter().find_map(|build| build.initial_cost_model.as_ref());
    let cost_model = model.as_ref().and_then(cost_model_of).map(|last| match first {
        Some(first) if *first != last => format!("{first}, then {last}"),
        _ => last,
    });
    let networks = networks_in_use(dataset, &builds);
    let calls = |key: TaskKey| networks.iter().flat_map(|network| &network.tasks).filter(move |call| call.0 == key);

    let kernel_ms = |task: TaskKey| {
        let built = builds.iter().find_map(|build| build.kernels_ms.get(&task).copied());
        built.or_else(|| rounds.iter().rfind(|round| round.task == task)?.latency_ms)
    };
    let row = |task| {
        let key = foresee_program::Task::key(task);
        let records: Vec<_> =
            dataset.records_of(key).filter(own).filter(|it| Some(&it.toolchain) == toolchain).collect();
        let built = builds.iter().find_map(|build| build.schedules.get(&key));
        let best = built.or_else(|| Some(&records.iter().rfind(|record| record.won())?.schedule));
        let default = Space::new(task, &machine).default_schedule().clone();
        let source = builds.iter().find_map(|build| build.sources.get(&key).copied());
        let source = source.or_else(|| rounds.iter().rev().filter(|round| round.task == key).find_map(|it| it.source));
        TaskRow {
            nodes: dataset.nodes_of(key),
            source: if best.is_none_or(|best| *best == default) { Some(Source::Default) } else { source },
            task,
            family: rule.family(task),
            weight: calls(key).map(|call| call.1).sum(),
            trials: records.len(),
            failed: records.iter().filter(|record| record.seconds().is_none()).count(),
            schedule: best.cloned().unwrap_or(default),
            latency_ms: kernel_ms(key),
        }
    };
    let tasks: Vec<TaskRow> =
        dataset.tasks().iter().filter(|task| calls(task.key()).next().is_some()).map(row).collect();

    let latency = |build: &Manifest| {
        let whose = if networks.len() > 1 { format!("{}: ", build.function.prefix) } else { String::new() };
        let estimate = || format!("{whose}an estimate of {:.3} ms", build.estimated_ms);
        build.latency_ms.map_or_else(estimate, |ms| format!("{whose}{ms:.3} ms"))
    };
    let latencies = builds.iter().map(latency).reduce(|all, one| all + "; " + &one);
    let peak_gflops = builds.iter().filter_map(|build| build.peak_gflops).reduce(f64::max);
    let trials = tasks.iter().map(|row| row.trials).sum::<usize>();
    let seconds = rounds.last().map_or(0.0, |it| it.seconds);
    let mut facts = vec![
        ("latency", latencies.unwrap_or("no library has been built".into())),
        ("search", format!("{trials} trials in {} rounds and {seconds:.1} s", rounds.len())),
        ("machine", machine.to_string()),
    ];
    facts.extend(cost_model.clone().map(|name| ("started from", name)));
    facts.extend(peak_gflops.map(|peak| ("measured peak", format!("{peak:.0} GFLOP/s"))));
    facts.extend(toolchain.map(|toolchain| ("toolchain", toolchain.to_string())));
    let curves = networks.iter().map(|network| curve(network, &rounds, kernel_ms)).collect();
    let title = format!("Tuning of {}", OutputMarker::read(root)?.map(|marker| marker.network).unwrap_or_default());
    let total =
        |of: fn(&Manifest) -> Option<f64>| builds.iter().map(of).sum::<Option<f64>>().filter(|_| !builds.is_empty());
    let latencies = Latencies {
        default: total(|build| build.default_ms),
        no_trials: total(|build| build.no_trials_ms),
        tuned: total(|build| build.latency_ms),
    };
    let rounds = judged_rounds(&rounds);
    let sizes = builds.iter().flat_map(size_rows).collect();
    Ok(Run { title, facts, name, cost_model, seconds, latencies, rounds, curves, peak_gflops, sizes, tasks })
}
