//! What a report shows of why a bundle ranks as it does.

use foresee_dataset::{Dataset, Prediction};
use foresee_models::Bundle;
use foresee_program::{Task, TaskKey};
use foresee_report::{Importances, WorstPick};
use std::collections::BTreeMap;

/// Splitting one score takes about 15 ms, so a family's importances come from so many tasks, and so many programs of each.
const TASKS: usize = 4;
const PROGRAMS: usize = 8;
const WORST_PICKS: usize = 10;

/// Each task's predictions, one for each program.
fn by_task(predictions: &[Prediction]) -> Vec<Vec<&Prediction>> {
    let mut tasks: BTreeMap<TaskKey, Vec<&Prediction>> = BTreeMap::new();
    for prediction in predictions.iter().filter(|it| it.record == it.program) {
        tasks.entry(prediction.task).or_default().push(prediction);
    }
    tasks.into_values().collect()
}

/// Up to `count` of `items`, evenly spaced.
fn spaced<T>(items: &[T], count: usize) -> impl Iterator<Item = &T> {
    let count = count.min(items.len());
    (0..count).map(move |n| &items[n * items.len() / count])
}

/// `predictions` are of the records of `dataset`.
pub(super) fn importances(bundle: &Bundle, dataset: &Dataset, predictions: &[Prediction]) -> Vec<Importances> {
    let mut families: BTreeMap<&str, Vec<Vec<&Prediction>>> = BTreeMap::new();
    for programs in by_task(predictions) {
        families.entry(&programs[0].family).or_default().push(programs);
    }
    let group = |programs: &Vec<&Prediction>| {
        let task: &Task = dataset.task(programs[0].task)?;
        let features = |prediction: &&Prediction| {
            let record = &dataset.records()[prediction.record];
            record.features(bundle.definition(), task, dataset.machine(&record.machine)?)
        };
        Some((task, spaced(programs, PROGRAMS).filter_map(features).collect()))
    };
    let of_family = |(family, tasks): (&str, Vec<Vec<&Prediction>>)| {
        let groups: Vec<_> = spaced(&tasks, TASKS).filter_map(group).collect();
        Importances { family: family.into(), tasks: groups.len(), parts: bundle.importances(&groups) }
    };
    families.into_iter().map(of_family).collect()
}

/// With `numbered`, each names its records, so that the reader can have them explained.
pub(super) fn worst_picks(dataset: &Dataset, predictions: &[Prediction], numbered: bool) -> Vec<WorstPick> {
    let seconds = |prediction: &Prediction| prediction.seconds.unwrap_or(f64::INFINITY);
    let of_task = |programs: Vec<&Prediction>| {
        let pick = *programs.iter().max_by(|a, b| a.score.total_cmp(&b.score))?;
        let best = *programs.iter().min_by(|a, b| seconds(a).total_cmp(&seconds(b)))?;
        let records = [pick.record, best.record];
        Some(WorstPick {
            task: dataset.task(pick.task)?.clone(),
            nodes: dataset.nodes_of(pick.task),
            slowdown: Some(seconds(pick) / seconds(best)).filter(|&slowdown| slowdown > 1.0)?,
            rank_of_best: (1 + programs.iter().filter(|it| it.score > best.score).count(), programs.len()),
            schedules: records.map(|record| dataset.records()[record].schedule.clone()),
            records: numbered.then_some(records),
        })
    };
    let mut picks: Vec<WorstPick> = by_task(predictions).into_iter().filter_map(of_task).collect();
    picks.sort_by(|a, b| b.slowdown.total_cmp(&a.slowdown));
    picks.truncate(WORST_PICKS);
    picks
}
