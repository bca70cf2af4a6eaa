//! `study`.

use crate::arguments::{Study, StudyCommand, Transfer};
use crate::learning::{train_options, train_with_progress};
use crate::output::{Outcome, say, table};
use foresee_dataset::Dataset;
use foresee_jobs::{Error, open_bundle, open_dataset};
use foresee_models::study::{self, Matrix, RuleScores, StudyOptions};
use foresee_models::{Bundle, Scores};
use foresee_program::FamilyRule;
use foresee_tune::WithCompiler;
use serde_json::json;

/// A matrix of more tasks than this is too wide for a terminal.
const MAX_PRINTED: usize = 40;

pub fn run(command: &StudyCommand) -> Result<Outcome, Error> {
    let on = |Study { dataset, network, samples, selection }: &Study,
              study: &dyn Fn(&Dataset, &StudyOptions) -> Result<Outcome, Error>| {
        let mut options = StudyOptions::default();
        options.networks = network.clone();
        options.samples = samples.map(|samples| samples as usize);
        options.machine = selection.machine.clone();
        options.seed = selection.seed;
        study(&open_dataset(dataset)?, &options)
    };
    match command {
        StudyCommand::Rules(study) => on(study, &rules),
        StudyCommand::Matrix(study) => on(study, &matrix),
        StudyCommand::Transfer(all) => on(&all.study, &|dataset, options| transfer(dataset, all, options)),
        StudyCommand::Prices(arguments) => crate::rewriting::prices(arguments),
        StudyCommand::Familyseer(arguments) => crate::familyseer::run(arguments, &crate::stop_flag()),
        StudyCommand::Tuning(arguments) => crate::tuning_study::run(arguments, &crate::stop_flag()),
    }
}

fn cell(scores: &Scores) -> String {
    let [top1, _, pairwise] = scores.texts();
    format!("{top1} / {pairwise}")
}

fn rules(dataset: &Dataset, options: &StudyOptions) -> Result<Outcome, Error> {
    let result = study::rules(dataset, options, &WithCompiler)?;
    let row = |it: &RuleScores| {
        [it.rule.to_string(), it.models.to_string(), cell(&it.full), cell(&it.balanced), cell(&it.skewed)]
    };
    let head = ["rule", "models", "all samples", "a quarter, balanced", "a quarter, skewed"];
    let text =
        format!("top-1 / pairwise, of {} samples\n{}", result.samples, table(head, result.rules.iter().map(row)));
    Ok(Outcome { text, json: json!(result) })
}

fn grid(Matrix { tasks, pairwise, .. }: &Matrix) -> String {
    if tasks.len() > MAX_PRINTED {
        return format!("The matrix has {} rows; --json gives it.", tasks.len());
    }
    let row = |(task, cells): (&study::MatrixTask, &Vec<f64>)| {
        let cells: Vec<_> = cells.iter().map(|cell| format!("{:3.0}", 100.0 * cell)).collect();
        [task.key.to_string(), task.family.clone(), cells.join("")]
    };
    table(
        ["model of", "family", "pairwise % on each task, in the order of the rows"],
        tasks.iter().zip(pairwise).map(row),
    )
}

fn matrix(dataset: &Dataset, options: &StudyOptions) -> Result<Outcome, Error> {
    let result = study::matrix(dataset, options, &WithCompiler)?;
    let means = [
        ("the task itself", result.own_task.zip(result.own_task_interval)),
        ("another task of its family", result.same_family.zip(result.same_family_interval)),
        ("a task of another family", result.other_family.zip(result.other_family_interval)),
        ("nothing (roofline)", result.roofline.zip(result.roofline_interval)),
    ];
    let rows = means
        .into_iter()
        .filter_map(|(name, it)| it.map(|(mean, interval)| [name.into(), format!("{mean:.3} {interval}")]));
    Ok(Outcome { text: format!("{}\n\n{}", grid(&result), table(["model of", "pairwise"], rows)), json: json!(result) })
}

/// The bundles that were named, or else one with families and one without.
fn bundles(dataset: &Dataset, Transfer { study, recipe, bundle }: &Transfer) -> Result<Vec<Bundle>, Error> {
    if !bundle.is_empty() {
        return bundle.iter().map(|path| open_bundle(path)).collect();
    }
    let mut rules = vec![recipe.families.unwrap_or_default(), FamilyRule::Single];
    rules.dedup();
    let train = |rule| {
        let mut options = train_options(recipe, &study.selection)?;
        options.rule = Some(rule);
        train_with_progress(dataset, &options)
    };
    rules.into_iter().map(train).collect()
}

fn transfer(dataset: &Dataset, arguments: &Transfer, options: &StudyOptions) -> Result<Outcome, Error> {
    dataset.networks_among(&options.networks, &WithCompiler)?;
    let mut entries = Vec::new();
    let mut rows = Vec::new();
    for bundle in bundles(dataset, arguments)? {
        let networks = study::transfer(&bundle, dataset, options, &WithCompiler)?;
        for study::Transfer { network, overlap, frozen, fine_tuned, scratch, .. } in &networks {
            if *overlap > 0 {
                say(&format!("note: {network} is not held out: pretraining saw twins of {overlap} of its tasks"));
            }
            let model = bundle.model().to_string();
            let rule = bundle.rule().to_string();
            rows.push([network.clone(), model, rule, cell(frozen), cell(fine_tuned), cell(scratch)]);
        }
        entries.push(json!({"model": bundle.model(), "rule": bundle.rule(), "networks": networks}));
    }
    rows.sort_by(|a, b| a[0].cmp(&b[0]));
    let head = ["network", "model", "rule", "frozen", "fine-tuned", "from scratch"];
    Ok(Outcome { text: format!("top-1 / pairwise\n{}", table(head, rows)), json: json!({"bundles": entries}) })
}
