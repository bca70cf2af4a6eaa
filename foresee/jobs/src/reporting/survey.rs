//! What a report shows of a bundle or a dataset.

use super::ReportOptions;
use super::reasons::{importances, worst_picks};
use crate::Error;
use crate::locate::open_dataset;
use foresee_dataset::Dataset;
use foresee_models::study::{Matrix, StudyOptions, matrix};
use foresee_models::{Bundle, EvalOptions, ModelError, Scores, ValidationSample, evaluate};
use foresee_program::Task;
use foresee_report::{Accuracy, Survey, Unavailable, survey_page};
use foresee_tune::WithCompiler;
use std::collections::BTreeSet;

/// More rows than this cannot be read, and each costs a model.
const MATRIX_TASKS: usize = 24;

/// Too little data for one part is no reason to give no page.
fn optional<T>(result: Result<T, ModelError>) -> Result<Result<T, Unavailable>, Error> {
    match result {
        Err(ModelError::TooFewToStudy) => Ok(Err(Unavailable::TooFewPrograms)),
        Err(error @ (ModelError::NoData(_) | ModelError::Untrained(_))) => Ok(Err(Unavailable::Model(error))),
        other => Ok(Ok(other?)),
    }
}

fn listed<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
    let names: BTreeSet<String> = items.into_iter().map(|item| item.to_string()).collect();
    if names.is_empty() { "none".into() } else { Vec::from_iter(names).join("; ") }
}

fn scores(scores: Scores) -> String {
    format!("{scores} on {} tasks", scores.tasks)
}

fn machine_of(dataset: &Dataset, options: &ReportOptions) -> Option<String> {
    let keys = dataset.machines().iter().map(|machine| machine.key());
    let most = keys.max_by_key(|key| dataset.records().iter().filter(|record| record.machine == *key).count());
    options.machine.clone().or(most.map(|key| key.0))
}

fn scored(
    whose: &str,
    bundle: &Bundle,
    dataset: &Dataset,
    machine: Option<String>,
) -> Result<Result<Accuracy, Unavailable>, Error> {
    let mut options = EvalOptions::default();
    options.machine = machine;
    let mut predictions = Vec::new();
    let evaluation = evaluate(bundle.into(), None, dataset, &options, &WithCompiler, &mut |more| {
        predictions.extend_from_slice(more);
        Ok(())
    });
    predictions.sort_by_key(|prediction| prediction.record);
    Ok(optional(evaluation)?.map(|result| {
        let seen = match result.overlap.twin_tasks {
            0 => "It had seen none of them.".into(),
            count => format!("It had seen {count} of them or their twins, which flatters it."),
        };
        let note = format!("{whose} scores {}, measured on {}. {seen}", scores(result.all.bundle), result.machine);
        let importances = importances(bundle, dataset, &predictions, &[]);
        Accuracy { note, importances, worst_picks: worst_picks(dataset, &predictions, true), predictions }
    }))
}

fn task_by_task(dataset: &Dataset, machine: Option<String>) -> Result<Result<Matrix, Unavailable>, Error> {
    let mut options = StudyOptions::default();
    options.machine = machine;
    options.tasks = Some(MATRIX_TASKS);
    optional(matrix(dataset, &options, &WithCompiler))
}

pub(super) fn of_dataset(name: &str, dataset: &Dataset, options: &ReportOptions) -> Result<String, Error> {
    let info = dataset.info();
    let machine = machine_of(dataset, options);
    let accuracy = match &options.bundle {
        Some(bundle) => scored("The given bundle", bundle, dataset, machine.clone())?,
        None => scored("The pretrained bundle", &crate::pretrained()?, dataset, machine.clone())?,
    };
    let facts = vec![
        ("records", format!("{}, of which {} failed", info.records, info.failed)),
        ("tasks", info.tasks.to_string()),
        ("hash", info.hash.clone().unwrap_or_default()),
        ("machines", listed(dataset.machines())),
        ("toolchains", listed(info.by_toolchain.keys())),
    ];
    let title = format!("Dataset {name}");
    let matrix = task_by_task(dataset, machine)?;
    let tasks = dataset.tasks().iter().collect();
    Ok(survey_page(&Survey { title, facts, accuracy, matrix, tasks, info: Some(info), bundle: None }))
}

pub(super) fn of_bundle(name: &str, bundle: &Bundle, options: &ReportOptions) -> Result<String, Error> {
    let (accuracy, matrix) = if let Some(path) = &options.dataset {
        let dataset = open_dataset(path)?;
        let machine = machine_of(&dataset, options);
        (scored("The bundle", bundle, &dataset, machine.clone())?, task_by_task(&dataset, machine)?)
    } else if let Some(ValidationSample { dataset, predictions, held_aside, untimed, .. }) =
        bundle.validation_sample()?
    {
        let whose = match held_aside {
            true => "validation tasks, scored before it learnt from them",
            false => "training tasks, which flatters it",
        };
        let note = format!("These are programs of {} of the bundle's {whose}.", dataset.tasks().len());
        let importances = importances(bundle, &dataset, &predictions, &untimed);
        let worst_picks = worst_picks(&dataset, &predictions, false);
        (Ok(Accuracy { note, predictions, importances, worst_picks }), task_by_task(&dataset, None)?)
    } else {
        (Err(Unavailable::NoRecords), Err(Unavailable::NoRecords))
    };
    let training = bundle.training();
    let mut facts = vec![
        ("id", bundle.id()),
        ("model", format!("{}, with families by {}", bundle.model(), bundle.rule())),
        ("trained for", bundle.machine().to_string()),
        ("trained on", format!("{} records, {} tasks", training.records, training.tasks.len())),
        ("networks", listed(&training.networks)),
        ("held out", listed(training.held_out.iter().chain(&training.held_out_processors))),
        ("validation", bundle.validation().map_or("none".into(), scores)),
        ("stored schedules for", listed(bundle.stored_tasks().map(|(_, machine)| machine))),
    ];
    if let Some(adaptation) = bundle.summary().adaptation.filter(|it| it.held_aside) {
        facts.insert(facts.len() - 1, ("its parent on those", scores(adaptation.before)));
    }
    let mut tasks: Vec<&Task> = bundle.stored_tasks().map(|(task, _)| task).collect();
    tasks.dedup_by_key(|task| task.key());
    Ok(survey_page(&Survey {
        title: format!("Bundle {name}"),
        facts,
        accuracy,
        matrix,
        tasks,
        info: None,
        bundle: Some(bundle),
    }))
}
