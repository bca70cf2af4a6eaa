//! `tasks` and `tune`.

use crate::arguments::{Fixed, StrategyKind, Tune, WarmStartKind};
use crate::output::{Outcome, Progress, say, table};
use foresee_graph::Network;
use foresee_jobs::{
    Error, Event, NetworkReport, Start, TaskListing, TaskReport, TuneOptions, TuneReport, WarmStart, list_tasks,
    open_bundle,
};
use foresee_program::FamilyRule;
use foresee_tune::{StopReason, Strategy};
use serde_json::json;
use std::collections::HashSet;
use std::path::Path;
use std::sync::atomic::AtomicBool;

/// The networks, which may have ranges.
fn open_all(names: &[String], fixed: &Fixed) -> Result<Vec<Network>, Error> {
    Ok(noted(Network::open_all(names, &fixed.with_ranges()?)?))
}

pub fn open_at_sizes(names: &[String], fixed: &Fixed) -> Result<Vec<Network>, Error> {
    Ok(noted(Network::open_at_sizes(names, &fixed.dims.sizes()?, &fixed.without_sizes()?)?))
}

/// Says the notices of `networks`.
fn noted(networks: Vec<Network>) -> Vec<Network> {
    let mut said = HashSet::new();
    for network in &networks {
        let notices = network.notices.iter().map(|notice| format!("note: {}: {notice}", network.name));
        notices.filter(|line| said.insert(line.clone())).for_each(|line| say(&line));
    }
    networks
}

pub fn open(name: &str, fixed: &Fixed) -> Result<Network, Error> {
    fixed.dims.single()?;
    Ok(open_all(&[name.into()], fixed)?.swap_remove(0))
}

/// The first `count` of a task's nodes, and how many more it has.
pub fn some_nodes(nodes: &[String], count: usize) -> String {
    match nodes.split_at(count.min(nodes.len())) {
        (first, []) => first.join(", "),
        (first, more) => format!("{} and {} more", first.join(", "), more.len()),
    }
}

pub fn tasks(name: &str, fixed: &Fixed, rule: FamilyRule) -> Result<Outcome, Error> {
    let network = open_all(&[name.into()], fixed)?.swap_remove(0);
    let tasks = list_tasks(&network, rule);
    let row = |TaskListing { key, family, weight, flops, ops, sizes, nodes, .. }: &TaskListing| {
        let megaflops = format!("{:.2}", flops / 1e6);
        [
            key.to_string(),
            family.clone(),
            weight.to_string(),
            megaflops,
            ops.join(" "),
            sizes.to_string(),
            some_nodes(nodes, 1),
        ]
    };
    let text = table(["task", "family", "weight", "MFLOP", "operators", "sizes", "nodes"], tasks.iter().map(row));
    Ok(Outcome { json: json!({"network": network.name, "tasks": tasks}), text })
}

pub fn repack(out: &Path, name: &str, output: &Path, fixed: &Fixed) -> Result<Outcome, Error> {
    let network = open_all(&[name.into()], fixed)?.swap_remove(0);
    let bytes = foresee_jobs::repack(out, &network, output)?;
    Ok(Outcome { json: json!({"file": output, "bytes": bytes}), text: format!("wrote {}", output.display()) })
}

pub fn start(cost_model: &Path) -> Result<Start, Error> {
    Ok(match cost_model.to_str() {
        Some("pretrained") => Start::Pretrained,
        Some("scratch") => Start::Scratch,
        _ => open_bundle(cost_model)?.into(),
    })
}

/// The folder that a `--cost-model` names, unless it is one of the two words.
pub fn start_folder(cost_model: &Path) -> Option<&Path> {
    (!matches!(cost_model.to_str(), Some("pretrained" | "scratch"))).then_some(cost_model)
}

pub fn tune(arguments: &Tune, stop: &AtomicBool) -> Result<Outcome, Error> {
    let mut progress = Progress::new();
    let measuring = &arguments.measuring;
    let networks = if arguments.rewrite { Vec::new() } else { open_all(&arguments.networks, &measuring.fixed)? };
    let mut options = TuneOptions::default();
    if let Some(cost_model) = &arguments.cost_model {
        options.cost_model = match start_folder(cost_model) {
            Some(folder) => Start::load(folder, &measuring.output)?,
            None => start(cost_model)?,
        };
    }
    options.experience = arguments.experience.clone();
    options.warm_start = match arguments.warm_start {
        WarmStartKind::Both => WarmStart::Both,
        WarmStartKind::Model => WarmStart::Model,
        WarmStartKind::Schedules => WarmStart::Schedules,
    };
    options.strategy = match arguments.strategy {
        StrategyKind::Foresee => Strategy::Foresee { p: arguments.foresee_p },
        StrategyKind::Ansor => Strategy::Ansor,
    };
    options.trials = arguments.trials;
    options.latency = arguments.latency;
    options.families = arguments.families;
    options.target = (&measuring.machine).into();
    options.seed = measuring.seed;
    options.overwrite = measuring.overwrite;
    options.time = arguments.time;
    options.name = arguments.name.clone();
    options.device = arguments.device;
    options.queue = measuring.workers.queue()?;
    if !arguments.machines.is_empty() {
        return crate::elsewhere::build(&networks, &arguments.machines, &measuring.output, &options);
    }
    let limit = options.time_limit();
    options.time = limit.map(|limit| limit.saturating_sub(progress.elapsed()));

    let mut measured = 0;
    let mut show = |event| match event {
        Event::Round(round) => {
            measured += round.measured;
            let by_time = limit.map(|limit| limit.saturating_sub(progress.elapsed()));
            let by_trials =
                options.trials.and_then(|most| progress.extrapolate(measured, most.saturating_sub(round.trials)));
            let latency =
                round.estimate.map_or("first pass over the tasks".into(), |sum| format!("latency about {sum:.2?}"));
            progress.update(&format!("{} trials, {latency}", round.trials), by_time.into_iter().chain(by_trials).min());
        }
        Event::Notice(notice) => progress.say(&format!("note: {notice}")),
        Event::Stage(stage) => progress.say(&stage),
        Event::Building => progress.say("building and checking the library"),
        _ => {}
    };
    if !arguments.rewrite {
        let report = foresee_jobs::tune(&networks, &measuring.output, &options, stop, &mut show)?;
        return Ok(Outcome { text: describe(&report), json: json!(report) });
    }
    let [network] = &arguments.networks[..] else {
        return Err(Error::Request("--rewrite takes one network; rewrite several first, and tune their files".into()));
    };
    let bindings = measuring.fixed.for_rewriting()?;
    let (rewriting, report) =
        foresee_jobs::tune_rewritten(network, &bindings, &measuring.output, &options, stop, &mut show)?;
    let mut json = json!(report);
    json["rewrite"] = json!(rewriting);
    Ok(Outcome { text: format!("{}\n\n{}", crate::rewriting::describe(&rewriting), describe(&report)), json })
}

fn describe(report: &TuneReport) -> String {
    let TuneReport { estimated_ms, trials, new_trials, seconds, stop_reason, time, networks, tasks, .. } = report;
    let row = |task: &TaskReport| {
        [
            task.key.to_string(),
            task.family.clone(),
            task.variant.clone(),
            task.weight.to_string(),
            task.trials.to_string(),
            format!("{:.3}", task.latency_ms),
            format!("{:.1}", task.flops / task.latency_ms / 1e6),
            format!("{:.1}%", 100.0 * task.latency_ms * f64::from(task.weight) / estimated_ms),
            task.sizes.to_string(),
            some_nodes(&task.nodes, 1),
        ]
    };
    let head = ["task", "family", "variant", "weight", "trials", "ms", "GFLOP/s", "share", "sizes", "nodes"];
    let tasks = table(head, tasks.iter().map(row));
    let parts = [time.compile, time.run, time.search, time.train, time.build, time.other];
    let part = |(name, part): (&str, f64)| format!("{name} {:.0}%", 100.0 * part / seconds);
    let parts: Vec<_> =
        ["compile", "run", "search", "train", "final build", "other"].into_iter().zip(parts).map(part).collect();
    let reason = match stop_reason {
        StopReason::Time => "the time was up",
        StopReason::Trials => "the trials were used",
        StopReason::Latency => "the target latency was met",
        StopReason::Converged => "gains had dried up",
        StopReason::Exhausted => "no program was left to try",
        _ => "it was interrupted",
    };
    let network = |NetworkReport { folder, latency_ms, estimated_ms, default_ms, no_trials_ms, .. }: &NetworkReport| {
        let earlier = [(default_ms, "the defaults"), (no_trials_ms, "no trials")].into_iter();
        let earlier: String =
            earlier.filter_map(|(ms, with)| Some(format!("{:.3} ms with {with}, ", (*ms)?))).collect();
        format!(
            "\nlatency {earlier}{latency_ms:.3} ms now (its kernels alone add up to {estimated_ms:.3} ms)\nwrote {folder}"
        )
    };
    let first = report.no_trials_cost_model.as_ref().filter(|first| **first != report.cost_model);
    let first = first.map_or(String::new(), |first| format!("{first}, then "));
    format!(
        "{tasks}\n\n{seconds:.1} s: {}\n{new_trials} new trials, {trials} in all; stopped because {reason}\ncost model: {first}{}{}",
        parts.join(", "),
        report.cost_model,
        networks.iter().map(network).collect::<String>()
    )
}
