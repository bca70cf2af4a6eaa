//! `train` and `eval`.

use crate::arguments::{Eval, Recipe, Selection, Train};
use crate::output::{Outcome, Progress, say, table};
use foresee_dataset::{DatasetReader, PredictionFile, RecordSource};
use foresee_jobs::{CommandFiles, Error};
use foresee_models::{Bundle, Comparison, EvalOptions, Model, TrainOptions};
use foresee_tune::WithCompiler;
use serde_json::json;
use std::path::Path;
use std::time::Instant;

/// The folder that a bundle's argument names, unless it is the word `pretrained`. A folder of that name is
/// `./pretrained`.
pub fn bundle_folder(path: &Path) -> Option<&Path> {
    (path.as_os_str() != "pretrained").then_some(path)
}

pub fn load_bundle(path: &Path) -> Result<Bundle, Error> {
    bundle_folder(path).map_or_else(foresee_jobs::pretrained, |folder| Ok(Bundle::load(folder)?))
}

pub fn train_options(recipe: &Recipe, selection: &Selection) -> TrainOptions {
    let mut options = TrainOptions::default();
    options.model = recipe.model.map(Into::into);
    options.loss = recipe.loss.map(Into::into);
    options.rule = recipe.families;
    options.hold_out = recipe.hold_out.clone();
    options.rounds = recipe.rounds.map(|rounds| rounds as usize);
    options.machine = selection.machine.clone();
    options.seed = selection.seed;
    options.device = recipe.device.unwrap_or_default();
    options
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
    CommandFiles::default().reads(dataset).reads_all(init_folder).writes_folder(output).check()?;
    let mut options = train_options(recipe, selection);
    options.init = init.as_deref().map(load_bundle).transpose()?;
    options.sample = *sample;
    options.max_records = max_records.map(|most| most as usize);
    options.hold_out_machines = hold_out_machine.clone();
    options.dims = dims.single()?;
    let dataset = DatasetReader::open(dataset)?;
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
    let model = bundle.model();
    let families = bundle.families().collect::<Vec<_>>();
    let records = bundle.training().records;
    let seconds = started.elapsed().as_secs_f64();
    let mut text =
        format!("trained {model} in {seconds:.1} s, on {records} records in all; families: {}", families.join(", "));
    if let Some(scores) = bundle.validation() {
        text += &format!("\non {} validation tasks: {scores}", scores.tasks);
    }
    let json = json!({
        "model": model, "families": families, "records": records, "validation": bundle.validation(), "seconds": seconds,
        "held_out": bundle.training().held_out, "held_out_processors": bundle.training().held_out_processors,
    });
    Ok(Outcome { json, text })
}

pub fn eval(Eval { bundle, dataset, network, origin, predictions, selection }: &Eval) -> Result<Outcome, Error> {
    if let Some(predictions) = predictions {
        CommandFiles::default().reads_all(bundle_folder(bundle)).reads(dataset).writes_file(predictions).check()?;
    }
    let mut options = EvalOptions::default();
    options.networks = network.clone();
    options.origin = origin.map(Into::into);
    options.machine = selection.machine.clone();
    options.seed = selection.seed;
    let bundle = load_bundle(bundle)?;
    let dataset = DatasetReader::open(dataset)?;
    let mut file = predictions.as_ref().map(PredictionFile::create).transpose()?;
    let result = foresee_models::evaluate((&bundle).into(), &dataset, &options, &WithCompiler, &mut |predictions| {
        file.iter_mut().try_for_each(|file| file.write(predictions))
    })?;
    file.map(PredictionFile::finish).transpose()?;
    if dataset.catalog().machines().len() > 1 {
        say(&format!("note: scored the records of {}", result.machine));
    }
    if result.overlap.twin_tasks > 0 {
        say(&format!(
            "note: not held out: of {} tasks the bundle was trained on {}, and on {} counting twins at any size",
            result.all.bundle.tasks, result.overlap.tasks, result.overlap.twin_tasks
        ));
    }
    if result.all.bundle.failed_picks > 0.0 {
        say(&format!("note: the first pick is a failed program in {:.1} tasks", result.all.bundle.failed_picks));
    }
    let row = |(name, Comparison { bundle, roofline, random, .. }): (String, &Comparison)| {
        let [top1, top5, pairwise] = bundle.texts();
        let [roofline, ..] = roofline.texts();
        let [random, ..] = random.texts();
        [name, bundle.tasks.to_string(), bundle.records.to_string(), top1, top5, pairwise, roofline, random]
    };
    let parts = [("network", &result.by_network), ("family", &result.by_family), ("origin", &result.by_origin)];
    let parts =
        parts.into_iter().flat_map(|(kind, all)| all.iter().map(move |(name, it)| (format!("{kind} {name}"), it)));
    let head = ["", "tasks", "programs", "top-1", "top-5", "pairwise", "roofline top-1", "random top-1"];
    let text = table(head, [("all".into(), &result.all)].into_iter().chain(parts).map(row));
    Ok(Outcome { text, json: json!(result) })
}
