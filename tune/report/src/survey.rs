//! The page of a bundle or a dataset.

use crate::page::{bar, colour, number, page, section, table, text};
use crate::{Importances, WorstPick, charts, reasons};
use foresee_dataset::{Counts, Info, Prediction};
use foresee_models::study::Matrix;
use foresee_models::{Bundle, ModelError};
use foresee_program::{Task, TaskKey};
use maud::{Markup, html};
use std::collections::BTreeMap;

/// The most points of a chart.
const MAX_POINTS: usize = 4000;

/// A bundle's scores for measured programs.
#[derive(Clone, Debug)]
pub struct Accuracy {
    /// Whose scores of which programs these are, and whether it had seen them.
    pub note: String,
    /// The scores.
    pub predictions: Vec<Prediction>,
    /// What they go by in each family.
    pub importances: Vec<Importances>,
    /// The worst first.
    pub worst_picks: Vec<WorstPick>,
}

/// Why a part of a [`Survey`] is not shown.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Unavailable {
    /// The tasks have too few records.
    #[error("no task has enough programs to learn from some and score others")]
    TooFewPrograms,
    /// A bundle has nothing to be scored on.
    #[error("the bundle was never pretrained and carries no records; name some with --dataset")]
    NoRecords,
    /// There is no trained model, or nothing for it to score.
    #[error(transparent)]
    Model(ModelError),
}

/// What is known of a bundle or a dataset. A part that cannot be had holds the reason.
#[derive(Debug)]
pub struct Survey<'a> {
    /// The page's title.
    pub title: String,
    /// Names and values for the top of the page.
    pub facts: Vec<(&'static str, String)>,
    /// Predicted against measured.
    pub accuracy: Result<Accuracy, Unavailable>,
    /// Each task's model on each task.
    pub matrix: Result<Matrix, Unavailable>,
    /// The tasks that it covers.
    pub tasks: Vec<&'a Task>,
    /// A dataset's counts.
    pub info: Option<Info>,
    /// The bundle, if the page is about one.
    pub bundle: Option<&'a Bundle>,
}

fn thinned<T>(items: Vec<T>) -> Vec<T> {
    let step = items.len().div_ceil(MAX_POINTS).max(1);
    items.into_iter().step_by(step).collect()
}

/// Each program's family, and its measured and predicted speeds over its task's best.
fn speeds(predictions: &[Prediction]) -> Vec<(&str, f64, f64)> {
    let mut tasks: BTreeMap<TaskKey, Vec<(&Prediction, f64)>> = BTreeMap::new();
    for (prediction, seconds) in predictions.iter().filter_map(|it| Some((it, it.seconds?))) {
        if prediction.record == prediction.program {
            tasks.entry(prediction.task).or_default().push((prediction, seconds));
        }
    }
    let mut points = Vec::new();
    for programs in tasks.into_values() {
        let best = programs.iter().map(|program| program.1).fold(f64::INFINITY, f64::min);
        let mut errors: Vec<f64> =
            programs.iter().map(|(it, seconds)| f64::from(it.score) - (best / seconds).ln()).collect();
        let offset = *errors.select_nth_unstable_by(programs.len() / 2, f64::total_cmp).1;
        let predicted = |it: &Prediction| (f64::from(it.score) - offset).exp();
        points.extend(programs.into_iter().map(|(it, seconds)| (&*it.family, best / seconds, predicted(it))));
    }
    points
}

fn accuracy(Accuracy { note, predictions, .. }: &Accuracy) -> Markup {
    html! {
        p { (note) }
        p { "A point is a program. Scores only order one task's programs, so each task's are scaled to put half of them "
            "above the line." }
        (charts::predictions(&thinned(speeds(predictions))))
    }
}

fn matrix(matrix: &Matrix) -> Markup {
    let means = [
        ("the task itself", matrix.own_task),
        ("another task of its family", matrix.same_family),
        ("a task of another family", matrix.other_family),
        ("nothing (the roofline estimate)", matrix.roofline),
    ];
    let rows =
        means.into_iter().filter_map(|(name, mean)| Some([text(name), number(format!("{:.1}%", 100.0 * mean?))]));
    html! {
        p { "Each row is a model that was trained on one task alone. A cell is the percentage of pairs of other programs that "
            "it orders rightly in the column's task. Columns are in the order of the rows, and 50 is chance." }
        (charts::matrix(matrix))
        p {}
        (table(["a model of", "mean"], rows))
    }
}

fn counts(kind: &str, parts: &BTreeMap<String, Counts>) -> Markup {
    let most = parts.values().map(|counts| counts.records).max().unwrap_or(0);
    let row = |(name, Counts { tasks, records, failed }): (&String, &Counts)| {
        [text(name), number(tasks), bar(*records as f64 / most as f64, colour(5), records), number(failed)]
    };
    html! { @if !parts.is_empty() { (table([kind, "tasks", "records", "failed"], parts.iter().map(row))) } }
}

fn coverage(Survey { tasks, info, .. }: &Survey<'_>) -> Markup {
    let in_full = |task: &Task| format!("{}: {}", task.ops().join(" "), task.sizes());
    let sizes: Vec<_> = thinned(tasks.clone()).into_iter().map(|it| (it.core(), it.flops(), in_full(it))).collect();
    let mut cores: BTreeMap<&str, usize> = BTreeMap::new();
    tasks.iter().for_each(|task| *cores.entry(task.core()).or_default() += 1);
    html! {
        @if tasks.is_empty() { p { "It has no tasks." } } @else { p { "A point is a task." } (charts::sizes(&sizes)) }
        @if let Some(info) = info {
            (counts("core operator", &info.by_core))
            (counts("network", &info.by_network))
            (counts("machine", &info.by_machine))
            (counts("origin", &info.by_origin))
            (counts("failure", &info.by_failure))
        } @else if !tasks.is_empty() {
            (table(["core operator", "tasks with stored schedules"], cores.iter().map(|it| [text(it.0), number(it.1)])))
        }
    }
}

/// The whole page.
pub fn survey_page(survey: &Survey<'_>) -> String {
    let absent = |reason: &Unavailable| html! { p { "Not shown: " (reason.to_string()) "." } };
    let body = html! {
        (section("accuracy", "Predicted against measured", survey.accuracy.as_ref().map_or_else(absent, accuracy)))
        @if let Ok(accuracy) = &survey.accuracy {
            (section("features", "Features that matter", reasons::importances(&accuracy.importances)))
            (section("picks", "Worst picks", reasons::worst_picks(&accuracy.worst_picks)))
        }
        @if let Some(bundle) = survey.bundle {
            (section("learning", "How it was made", reasons::learning(bundle.curves(), bundle.history())))
        }
        (section("matrix", "Task by task", survey.matrix.as_ref().map_or_else(absent, matrix)))
        (section("coverage", "Coverage", coverage(survey)))
    };
    page(&survey.title, &survey.facts, body)
}
