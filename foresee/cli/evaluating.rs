//! `eval`.

use crate::arguments::Eval;
use crate::output::{Outcome, say, table};
use foresee_dataset::{PredictionFile, RecordSource};
use foresee_jobs::{CommandFiles, Contender, Error, bundle_folder, caveats, open_reader};
use foresee_models::{Comparison, EvalOptions, Evaluation, Interval};
use foresee_program::FamilyRule;
use foresee_tune::WithCompiler;
use serde_json::json;

pub fn eval(
    Eval { model, dataset, against, network, origin, predictions, selection }: &Eval,
) -> Result<Outcome, Error> {
    if let Some(predictions) = predictions {
        let models = [model].into_iter().chain(against).filter_map(|path| bundle_folder(path));
        CommandFiles::default().reads_all(models).reads(dataset).writes_file(predictions).check()?;
    }
    let mut options = EvalOptions::default();
    options.networks = network.clone();
    options.origin = origin.map(Into::into);
    options.machine = selection.machine.clone();
    options.seed = selection.seed;
    let model = Contender::open(model)?;
    let rival = against.as_deref().map(Contender::open).transpose()?;
    let dataset = open_reader(dataset)?;
    let mut file = predictions.as_ref().map(PredictionFile::create).transpose()?;
    let ranker = model.ranker(FamilyRule::default());
    let rival = rival.as_ref().map(|rival| rival.ranker(FamilyRule::default()));
    let result = foresee_models::evaluate(ranker, rival, &dataset, &options, &WithCompiler, &mut |predictions| {
        file.iter_mut().try_for_each(|file| file.write(predictions))
    })?;
    file.map(PredictionFile::finish).transpose()?;
    if dataset.catalog().machines().len() > 1 {
        say(&format!("note: scored the records of {}", result.machine));
    }
    caveats(&result).iter().for_each(|caveat| say(&format!("note: {caveat}")));
    let text = [scores(&result)].into_iter().chain(differences(&result)).collect::<Vec<_>>().join("\n\n");
    Ok(Outcome { text, json: json!(result) })
}

/// All tasks, and then each network, family and origin.
fn parts(result: &Evaluation) -> impl Iterator<Item = (String, &Comparison)> {
    let kinds = [("network", &result.by_network), ("family", &result.by_family), ("origin", &result.by_origin)];
    let parts =
        kinds.into_iter().flat_map(|(kind, all)| all.iter().map(move |(name, it)| (format!("{kind} {name}"), it)));
    [("all".into(), &result.all)].into_iter().chain(parts)
}

fn scores(result: &Evaluation) -> String {
    let row = |(name, Comparison { bundle, roofline, random, .. }): (String, &Comparison)| {
        let [top1, top5, pairwise] = bundle.texts();
        let [roofline, ..] = roofline.texts();
        let [random, ..] = random.texts();
        [name, bundle.tasks.to_string(), bundle.records.to_string(), top1, top5, pairwise, roofline, random]
    };
    let head = ["", "tasks", "programs", "top-1", "top-5", "pairwise", "roofline top-1", "random top-1"];
    table(head, parts(result).map(row))
}

fn differences(result: &Evaluation) -> Option<String> {
    let rival = result.all.against?;
    let cell = |(difference, interval @ Interval(low, high)): (f64, Interval)| {
        format!("{difference:+.3} [{low:+.3}, {high:+.3}]{}", if interval.holds_zero() { "" } else { " *" })
    };
    let row = |(name, comparison): (String, &Comparison)| {
        let [top1, top5, pairwise] = comparison.difference?.each().map(cell);
        Some([name, comparison.bundle.tasks.to_string(), top1, top5, pairwise])
    };
    let rows = table(["less the rival's", "tasks", "top-1", "top-5", "pairwise"], parts(result).filter_map(row));
    let legend = "* its 95% interval over tasks leaves out 0; any other difference may be noise, and over a few tasks so may this";
    Some(format!("the rival has {rival}\n\n{rows}\n{legend}"))
}
