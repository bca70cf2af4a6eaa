//! `dataset` and `featurize`.

use crate::arguments::{Build, Contribute, Repeat, Retime, Select};
use crate::networks::{open_at_sizes, start, start_folder};
use crate::output::{Outcome, Progress, say, table};
use foresee_dataset::{DatasetReader, Info, RecordSource, Spread};
use foresee_graph::Network;
use foresee_jobs::{
    CommandFiles, Contribution, DatasetOptions, Error, Queue, SelectOptions, Selected, map_on_threads, open_reader,
};
use foresee_queue::WorkerKind;
use foresee_tune::{BuildProgress, BuildSummary, Repeats, Retiming};
use serde_json::json;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::{Mutex, PoisonError};
use std::time::Instant;

pub fn build(arguments: &Build, stop: &AtomicBool) -> Result<Outcome, Error> {
    let mut progress = Progress::new();
    let measuring = &arguments.measuring;
    CommandFiles::default().reads_all(start_folder(&arguments.cost_model)).writes_folder(&measuring.output).check()?;
    let mut networks = open_at_sizes(&arguments.networks, &measuring.fixed)?;
    for number in 0..arguments.generate.unwrap_or(0) {
        networks.push(foresee_graph::generated(number)?);
    }
    let mut options = DatasetOptions::default();
    options.per_task = arguments.per_task as usize;
    options.target = (&measuring.machine).into();
    options.seed = measuring.seed;
    options.overwrite = measuring.overwrite;
    options.sampling = arguments.programs.into();
    options.cost_model = start(&arguments.cost_model)?;
    options.queue = measuring.workers.queue()?;
    options.shard = arguments.shard.unwrap_or_default();
    if let Some(mut queue) = options.queue.clone().filter(|queue| queue.machine.as_deref() == Some("all")) {
        queue.machine = Some(String::new());
        return build_for_each_kind(&networks, &measuring.output, (&options, &queue), stop, progress);
    }
    let summary =
        foresee_jobs::build_dataset(&networks, &measuring.output, &options, stop, &mut |now| show(&mut progress, now))?;
    note_namesakes(&networks, &measuring.output, &progress)?;
    if summary.tasks == 0 && arguments.shard.is_some() {
        progress.say("note: there are more shards than tasks, and this one has none");
    }
    Ok(measured(&summary, &progress))
}

/// Says what the dataset at `path` calls the graphs that share a name with one of `networks`.
fn note_namesakes(networks: &[Network], path: &Path, progress: &Progress) -> Result<(), Error> {
    let dataset = DatasetReader::open(path)?;
    let catalog = dataset.catalog();
    for name in networks.iter().map(|network| &network.name).collect::<BTreeSet<_>>() {
        let namesakes = catalog.networks().iter().filter(|stored| stored.name == *name);
        let labels = Vec::from_iter(namesakes.map(|stored| catalog.label(stored)).collect::<BTreeSet<_>>());
        if labels.len() > 1 {
            let labels = labels.join(", ");
            progress.say(&format!(
                "note: several networks are called {name}, and are kept apart as {labels}; NAME=FILE names one"
            ));
        }
    }
    Ok(())
}

/// All kinds work at once, each into a folder named by its id. One that fails does not stop the others.
fn build_for_each_kind(
    networks: &[Network],
    output: &Path,
    (options, queue): (&DatasetOptions, &Queue),
    stop: &AtomicBool,
    progress: Progress,
) -> Result<Outcome, Error> {
    let kinds = queue.kinds(options.target)?;
    let progress = Mutex::new(progress);
    let build = |kind: &WorkerKind| {
        let mut options = options.clone();
        let mut queue = queue.clone();
        queue.machine = Some(kind.id());
        options.queue = Some(queue);
        let built = foresee_jobs::build_dataset(networks, &output.join(kind.id()), &options, stop, &mut |now| {
            let mut progress = progress.lock().unwrap_or_else(PoisonError::into_inner);
            now.notice.iter().for_each(|notice| progress.say(&format!("note: {}: {notice}", kind.id())));
            progress.update(&format!("{}: {} of {} records", kind.id(), now.done, now.total), None);
        });
        built.inspect_err(|error| say(&format!("{} stopped: {error}", kind.id())))
    };
    let summaries = map_on_threads(&kinds, build).into_iter().collect::<Result<Vec<_>, _>>()?;
    let progress = progress.into_inner().unwrap_or_else(PoisonError::into_inner);
    let mut total = BuildSummary::default();
    let mut datasets = Vec::new();
    let mut lines = String::new();
    for (kind, summary) in kinds.iter().zip(summaries) {
        let folder = output.join(kind.id());
        lines += &format!("\n{}: {} records on {kind}", folder.display(), summary.records);
        datasets.push(json!({"folder": folder, "machine": kind.machine, "records": summary.records}));
        total.tasks = summary.tasks;
        total.interrupted |= summary.interrupted;
        total.records += summary.records;
        total.failed += summary.failed;
        total.measured += summary.measured;
        total.exhausted = total.exhausted.max(summary.exhausted);
    }
    let mut outcome = measured(&total, &progress);
    outcome.json["datasets"] = datasets.into();
    outcome.text += &lines;
    Ok(outcome)
}

pub fn contribute(arguments: &Contribute, stop: &AtomicBool) -> Result<Outcome, Error> {
    CommandFiles::default().reads_all(start_folder(&arguments.cost_model)).writes_folder(&arguments.output).check()?;
    let mut options = Contribution::default();
    options.cost_model = start(&arguments.cost_model)?;
    options.panel = arguments.panel.into();
    options.tasks = arguments.tasks.into();
    options.time = arguments.time;
    options.target = (&arguments.machine).into();
    let mut progress = Progress::new();
    let summary = foresee_jobs::contribute(&arguments.output, &options, stop, &mut |part, now| {
        progress.update(&format!("{part}: {} of {} records, {} failed", now.done, now.total, now.failed), None);
    })?;
    Ok(measured(&summary, &progress))
}

pub fn repeat(arguments: &Repeat, stop: &AtomicBool) -> Result<Outcome, Error> {
    let mut progress = Progress::new();
    let mut repeats = Repeats::default();
    repeats.networks = arguments.network.clone();
    repeats.seed = arguments.seed;
    repeats.fastest = arguments.fastest;
    repeats.sample = arguments.sample;
    let path = &arguments.dataset;
    let target = (&arguments.machine).into();
    let summary = foresee_jobs::repeat_records(path, &repeats, target, stop, &mut |now| show(&mut progress, now))?;
    Ok(measured(&summary, &progress))
}

pub fn retime(arguments: &Retime, stop: &AtomicBool) -> Result<Outcome, Error> {
    let mut progress = Progress::new();
    let mut retiming = Retiming::default();
    retiming.networks = arguments.network.clone();
    retiming.seed = arguments.seed;
    retiming.per_task = arguments.per_task.map(|count| count as usize);
    let path = &arguments.dataset;
    let target = (&arguments.machine).into();
    let output = arguments.output.as_ref().unwrap_or(path);
    let summary =
        foresee_jobs::retime_records(path, output, &retiming, target, stop, &mut |now| show(&mut progress, now))?;
    Ok(measured(&summary, &progress))
}

pub fn merge(sources: &[PathBuf], output: &Path) -> Result<Outcome, Error> {
    let added = foresee_jobs::merge_datasets(sources, output)?;
    Ok(Outcome { json: json!({"added": added}), text: format!("added {added} records to {}", output.display()) })
}

pub fn select(arguments: &Select) -> Result<Outcome, Error> {
    let mut options = SelectOptions::default();
    options.networks = arguments.network.clone();
    options.hold_out = arguments.hold_out.clone();
    options.families = arguments.family.clone();
    options.machines = arguments.machine.clone();
    options.origins = arguments.origin.iter().map(|&origin| origin.into()).collect();
    options.share = arguments.share;
    options.seed = arguments.seed;
    options.rest = arguments.rest.clone();
    options.overwrite = arguments.overwrite;
    let (selected, rest) = foresee_jobs::select_records(&arguments.dataset, &arguments.output, &options)?;
    let line = |(Selected { tasks, records }, path): (Selected, &PathBuf)| {
        format!("wrote {records} records of {tasks} tasks to {}", path.display())
    };
    let written = [(selected, &arguments.output)].into_iter().chain(rest.zip(arguments.rest.as_ref()));
    Ok(Outcome {
        json: json!({"tasks": selected.tasks, "records": selected.records, "rest": rest}),
        text: written.map(line).collect::<Vec<_>>().join("\n"),
    })
}

fn show(progress: &mut Progress, now: BuildProgress) {
    now.notice.iter().for_each(|notice| progress.say(&format!("note: {notice}")));
    let left = progress.extrapolate(now.measured, now.total.saturating_sub(now.done));
    progress.update(&format!("{} of {} records, {} failed", now.done, now.total, now.failed), left);
}

fn measured(summary: &BuildSummary, progress: &Progress) -> Outcome {
    let BuildSummary { tasks, records, failed, measured, exhausted, interrupted, .. } = *summary;
    let seconds = progress.elapsed().as_secs_f64();
    let mut text =
        format!("{records} records ({failed} failed) of {tasks} tasks; measured {measured} in {seconds:.1} s");
    if exhausted > 0 {
        text += &format!("\n{exhausted} tasks have fewer programs than were asked for");
    }
    if interrupted {
        text += "\ninterrupted; the same command resumes";
    }
    let json = json!({
        "tasks": tasks, "records": records, "failed": failed, "measured": measured,
        "exhausted": exhausted, "interrupted": interrupted, "seconds": seconds,
    });
    Outcome { json, text }
}

pub fn info(path: &Path) -> Result<Outcome, Error> {
    let info = Info::of(&open_reader(path)?)?;
    let mut text = format!("{} records ({} failed) of {} tasks", info.records, info.failed, info.tasks);
    text.extend(info.hash.iter().map(|hash| format!("; hash {hash}")));
    let breakdowns = [
        ("network", &info.by_network),
        ("core operator", &info.by_core),
        ("machine", &info.by_machine),
        ("toolchain", &info.by_toolchain),
        ("origin", &info.by_origin),
        ("failure", &info.by_failure),
    ];
    for (title, counts) in breakdowns.into_iter().filter(|(_, counts)| !counts.is_empty()) {
        let rows = counts
            .iter()
            .map(|(name, n)| [name.clone(), n.tasks.to_string(), n.records.to_string(), n.failed.to_string()]);
        text += &format!("\n\n{}", table([title, "tasks", "records", "failed"], rows));
    }
    if info.networks.iter().any(|network| !network.dims.is_empty()) {
        let rows = info.networks.iter().map(|network| {
            let dims: Vec<_> = network.dims.iter().map(|(name, size)| format!("{name}={size}")).collect();
            [network.name.clone(), dims.join(" "), network.tasks.to_string()]
        });
        text += &format!("\n\n{}", table(["network", "size", "tasks"], rows));
    }
    let row = |(machine, programs, spread): (&String, &str, Option<Spread>)| {
        let Spread { programs: count, median, p90, .. } = spread?;
        let [median, p90] = [median, p90].map(|share| format!("{:.1}%", 100.0 * share));
        Some([machine.clone(), programs.into(), count.to_string(), median, p90])
    };
    let spreads =
        info.noise.iter().flat_map(|(key, it)| [(key, "within 25% of the best", it.fast), (key, "slower", it.slow)]);
    if !info.noise.is_empty() {
        let head = ["noise on machine", "programs", "repeated", "median difference", "90th percentile"];
        text += &format!("\n\n{}", table(head, spreads.filter_map(row)));
    }
    Ok(Outcome { json: json!(info), text })
}

pub fn featurize(dataset: &Path, output: &Path) -> Result<Outcome, Error> {
    let started = Instant::now();
    CommandFiles::default().reads(dataset).writes_file(output).check()?;
    let summary = foresee_dataset::export_features(&open_reader(dataset)?, output)?;
    let programs = summary.programs;
    let rows = summary.rows;
    let skipped = summary.skipped;
    let seconds = started.elapsed().as_secs_f64();
    let text = format!("wrote {rows} rows of {programs} programs in {seconds:.2} s; {skipped} records do not lower");
    Ok(Outcome { json: json!({"programs": programs, "rows": rows, "skipped": skipped, "seconds": seconds}), text })
}
