//! `adapt`.

use crate::arguments::Adapt;
use crate::networks::open_at_sizes;
use crate::output::{Outcome, Progress, table};
use foresee_jobs::{AdaptOptions, AdaptReport, Error, Event, Start, bundle_folder, open_bundle};
use foresee_models::Scores;
use serde_json::json;
use std::sync::atomic::AtomicBool;
use std::time::Instant;

pub fn adapt(arguments: &Adapt, stop: &AtomicBool) -> Result<Outcome, Error> {
    let Adapt { networks, output, time, init, records, seed, fixed, machine } = arguments;
    let networks = open_at_sizes(networks, fixed)?;
    let mut options = AdaptOptions::default();
    options.time = *time;
    options.target = machine.into();
    options.records = records.clone();
    options.seed = *seed;
    if let Some(path) = bundle_folder(init) {
        options.init = Start::Folder { bundle: Box::new(open_bundle(path)?), path: path.into() };
    }
    let mut progress = Progress::new();
    let started = Instant::now();
    let report = foresee_jobs::adapt(&networks, output, &options, stop, &mut |event| match event {
        Event::Stage(stage) => progress.update(&stage, time.checked_sub(started.elapsed())),
        Event::Notice(notice) => progress.say(&format!("note: {notice}")),
        _ => {}
    })?;
    Ok(Outcome { text: format!("{}\nwrote {}", describe(&report), output.display()), json: json!(report) })
}

fn describe(report: &AdaptReport) -> String {
    let AdaptReport { machine, records, before, after, roofline, seen_by_init, models_changed, seconds, .. } = report;
    let row = |(name, scores): (&str, &Scores)| {
        let [top1, top5, pairwise] = scores.texts();
        [name.into(), top1, top5, pairwise]
    };
    let rows = [("roofline", roofline), ("before", before), ("after", after)].map(row);
    let mut lines = vec![
        format!("{records} records of {machine}, in {seconds:.1} s"),
        format!("on {} programs that were kept from training, of {} tasks:", after.records, after.tasks),
        table(["", "top-1", "top-5", "pairwise"], rows),
    ];
    if *seen_by_init > 0 {
        lines.push(format!("the initial bundle had seen {seen_by_init} of these tasks"));
    }
    if !models_changed {
        lines.push(
            "there was no clear gain, so the models are as they were, and only the best schedules are new".into(),
        );
    }
    lines.join("\n")
}
