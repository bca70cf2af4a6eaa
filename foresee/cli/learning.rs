//! `train`.

use crate::arguments::{Recipe, Selection, Train};
use crate::output::{Outcome, Progress, say};
use foresee_dataset::RecordSource;
use foresee_jobs::{CommandFiles, Error, bundle_folder, open_bundle, open_reader, validation_named};
use foresee_models::{Adaptation, Bundle, BundleSummary, Model, TrainOptions};
use serde_json::json;
use std::path::Path;
use std::time::Instant;

pub fn train_options(recipe: &Recipe, selection: &Selection) -> Result<TrainOptions, Error> {
    let mut options = TrainOptions::default();
    options.model = recipe.model.map(Into::into);
    options.loss = recipe.loss.map(Into::into);
    options.rule = recipe.families;
    options.hold_out = recipe.hold_out.clone();
    options.rounds = recipe.rounds.map(|rounds| rounds as usize);
    options.machine = selection.machine.clone();
    options.seed = selection.seed;
    options.depth = recipe.depth;
    options.tree_rate = recipe.tree_rate;
    options.network_rate = recipe.network_rate;
    options.width = recipe.width;
    options.validation = validation_named(&recipe.validation)?;
    options.device = recipe.device.unwrap_or_default();
    Ok(options)
}

pub fn train_with_progress(dataset: &dyn RecordSource, options: &TrainOptions) -> Result<Bundle, Error> {
    let mut progress = Progress::new();
    let mut stage = String::new();
    let mut since = Instant::now();
    let mut last = since;
    let bundle = foresee_jobs::train(dataset, options, &mut |now| {
        if now.stage != stage {
            stage = now.stage.into();
            since = last;
        }
        last = Instant::now();
        let left = (now.done > 0).then(|| since.elapsed().mul_f64((now.most - now.done) as f64 / now.done as f64));
        let merit = now.merit.map_or(String::new(), |merit| format!(", validation merit {merit:.3}"));
        progress.update(&format!("{stage}: {} of at most {}{merit}", now.done, now.most), left);
    })?;
    bundle
        .unmet_hold_outs(dataset.catalog(), options)?
        .iter()
        .for_each(|notice| progress.say(&format!("note: {notice}")));
    Ok(bundle)
}

pub fn train(
    Train { dataset, output, recipe, hold_out_machine, dims, init, sample, max_records, selection }: &Train,
) -> Result<Outcome, Error> {
    let started = Instant::now();
    Bundle::check_folder(output)?;
    let init_folder = init.as_deref().and_then(bundle_folder);
    let validation_folders = recipe.validation.iter().filter(|name| Path::new(name).is_dir());
    let inputs = CommandFiles::default().reads(dataset).reads_all(init_folder).reads_all(validation_folders);
    inputs.writes_folder(output).check()?;
    let mut options = train_options(recipe, selection)?;
    options.init = init.as_deref().map(open_bundle).transpose()?;
    options.sample = *sample;
    options.max_records = max_records.map(|most| most as usize);
    options.hold_out_machines = hold_out_machine.clone();
    options.dims = dims.single()?;
    let dataset = open_reader(dataset)?;
    let bundle = train_with_progress(&dataset, &options)?;
    bundle.save(output)?;
    for (trained, part) in
        [(options.device.trains_trees(), "trees were"), (options.device.trains_networks(), "network was")]
    {
        if !trained && bundle.model() == Model::Blend {
            say(&format!(
                "note: the blend's {part} trained on the CPU, since {} trains only the other half",
                options.device
            ));
        }
    }
    if selection.machine.is_none() && dataset.catalog().machines().len() > 1 {
        say(&format!("note: used the records of {} alone; --machine picks another, or all", bundle.machine()));
    }
    let summary = bundle.summary();
    let seconds = started.elapsed().as_secs_f64();
    let mut json = json!(summary);
    json["seconds"] = seconds.into();
    Ok(Outcome { json, text: describe(&summary, seconds) })
}

fn describe(summary: &BundleSummary<'_>, seconds: f64) -> String {
    let BundleSummary { id, model, families, records, validation, adaptation, .. } = summary;
    let mut text =
        format!("trained {model} {id} in {seconds:.1} s, on {records} records; families: {}", families.join(", "));
    if let Some(Adaptation { before, after, held_aside, seen_by_parent, models_changed, .. }) = adaptation {
        let kind =
            if *held_aside { "tasks' validation programs" } else { "training tasks, which flatters the second line" };
        text += &format!(
            "\non {} {kind}; the initial bundle had seen {seen_by_parent} of them or their twins",
            after.tasks
        );
        text += &format!("\nbefore: {before}\nafter:  {after}");
        if !models_changed {
            text +=
                "\ntraining found no clear gain, so the models learnt from no record; --validation 0 skips this check";
        }
    } else if let Some(scores) = validation {
        text += &format!("\non {} validation tasks: {scores}", scores.tasks);
    }
    text
}
