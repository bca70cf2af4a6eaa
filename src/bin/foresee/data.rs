//! `dataset`, `featurize`, `train` and `eval`.

use crate::arguments::{Build, Eval, ModelKind, Selection, Train};
use crate::networks::open_all;
use crate::output::{Outcome, Progress, say, table};
use foresee::{Bundle, Dataset, DatasetOptions, Error, EvalOptions, Scores, TrainOptions};
use serde_json::json;
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::time::Instant;

pub fn load_bundle(path: &Path) -> Result<Bundle, Error> {
    if path.as_os_str() == "pretrained" {
        let advice = "make one with `foresee dataset build` and `foresee train`, or write ./pretrained for a folder of that name";
        return Err(Error::Request(format!("this version of Foresee has no pretrained bundle; {advice}")));
    }
    Ok(Bundle::load(path)?)
}

pub fn build(arguments: &Build, stop: &AtomicBool) -> Result<Outcome, Error> {
    let (mut progress, measuring) = (Progress::new(), &arguments.measuring);
    let networks = open_all(&arguments.networks, &measuring.dims)?;
    let mut options = DatasetOptions::default();
    (options.per_task, options.target) = (arguments.per_task as usize, (&measuring.machine).into());
    (options.seed, options.overwrite) = (measuring.seed, measuring.overwrite);
    let summary = foresee::build_dataset(&networks, &measuring.output, &options, stop, &mut |now| {
        now.notice.iter().for_each(|notice| progress.say(&format!("note: {notice}")));
        let left = progress.extrapolate(now.measured, now.total.saturating_sub(now.done));
        progress.update(&format!("{} of {} records, {} failed", now.done, now.total, now.failed), left);
    })?;
    let foresee::BuildSummary { tasks, records, failed, measured, exhausted, interrupted, .. } = summary;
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
    Ok(Outcome { json, text })
}

pub fn info(path: &Path) -> Result<Outcome, Error> {
    let info = Dataset::open(path)?.info();
    let mut text = format!("{} records ({} failed) of {} tasks", info.records, info.failed, info.tasks);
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
    Ok(Outcome { json: json!(info), text })
}

pub fn featurize(dataset: &Path, output: &Path) -> Result<Outcome, Error> {
    let started = Instant::now();
    let summary = foresee::export_features(&Dataset::open(dataset)?, output)?;
    let (programs, rows, skipped, seconds) =
        (summary.programs, summary.rows, summary.skipped, started.elapsed().as_secs_f64());
    let text = format!("wrote {rows} rows of {programs} programs in {seconds:.2} s; {skipped} records do not lower");
    Ok(Outcome { json: json!({"programs": programs, "rows": rows, "skipped": skipped, "seconds": seconds}), text })
}

pub fn train(arguments: &Train) -> Result<Outcome, Error> {
    let Train { dataset, output, model: ModelKind::Gbdt, families, hold_out, init, selection } = arguments;
    let started = Instant::now();
    let init = init.as_deref().map(load_bundle).transpose()?;
    let rule = families.or(init.as_ref().map(Bundle::rule)).unwrap_or_default();
    let options = TrainOptions {
        rule,
        hold_out: hold_out.clone(),
        init,
        machine: selection.machine.clone(),
        seed: selection.seed,
    };
    let bundle = foresee::train(&Dataset::open(dataset)?, &options)?;
    bundle.save(output)?;
    let (families, records, seconds) =
        (bundle.families().collect::<Vec<_>>(), bundle.training().records, started.elapsed().as_secs_f64());
    let mut text = format!("trained on {records} records in {seconds:.1} s; families: {}", families.join(", "));
    if let Some(scores) = bundle.validation() {
        text += &format!("\n{}", score_table([("validation tasks", scores)]));
    }
    Ok(Outcome {
        json: json!({"families": families, "records": records, "validation": bundle.validation(), "seconds": seconds}),
        text,
    })
}

fn score_table<'a>(rows: impl IntoIterator<Item = (&'a str, Scores)>) -> String {
    let row = |(name, scores): (&str, Scores)| {
        let [top1, top5, pairwise] = [scores.top1, scores.top5, scores.pairwise].map(|score| format!("{score:.3}"));
        [name.into(), scores.tasks.to_string(), scores.records.to_string(), top1, top5, pairwise]
    };
    table(["", "tasks", "records", "top-1", "top-5", "pairwise"], rows.into_iter().map(row))
}

pub fn eval(
    Eval { bundle, dataset, network, selection: Selection { machine, seed } }: &Eval,
) -> Result<Outcome, Error> {
    let options = EvalOptions { network: network.clone(), machine: machine.clone(), seed: *seed };
    let result = foresee::evaluate(&load_bundle(bundle)?, &Dataset::open(dataset)?, &options)?;
    let foresee::Evaluation { top1, top5, pairwise, tasks, records, .. } = result;
    if result.overlap.core_tasks > 0 {
        let (same, alike) = (result.overlap.tasks, result.overlap.core_tasks);
        say(&format!(
            "note: not held out: of {tasks} tasks the bundle was trained on {same}, and on the core operator and shapes of {alike}"
        ));
    }
    let all = [("all", Scores { top1, top5, pairwise, tasks, records })];
    let families = result.by_family.iter().map(|(family, scores)| (family.as_str(), *scores));
    let baselines = [("(roofline ranking)", result.roofline), ("(random ranking)", result.random)];
    Ok(Outcome { text: score_table(all.into_iter().chain(families).chain(baselines)), json: json!(result) })
}
