//! What a report shows of why a bundle ranks as it does.

use foresee_dataset::{Dataset, Prediction};
use foresee_models::{Bundle, UntimedPrograms};
use foresee_program::{Schedule, TaskKey, lower};
use foresee_report::{Importances, WorstPick};
use std::collections::BTreeMap;

/// Splitting one score takes about 5 ms, so importances are taken from so many programs of so many tasks, for the families
/// that have most tasks.
const PROGRAMS: usize = 16;
const TASKS: usize = 4;
const FAMILIES: usize = 32;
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

/// `predictions` are of the records of `dataset`, and `untimed` are further programs.
pub(super) fn importances(
    bundle: &Bundle,
    dataset: &Dataset,
    predictions: &[Prediction],
    untimed: &[UntimedPrograms],
) -> Vec<Importances> {
    let of_task = |programs: Vec<&Prediction>| {
        let records: Vec<_> = spaced(&programs, PROGRAMS).map(|it| &dataset.records()[it.record]).collect();
        let schedules: Vec<&Schedule> = records.iter().map(|record| &record.schedule).collect();
        Some((dataset.task(records[0].task)?, dataset.machine(&records[0].machine)?, schedules))
    };
    let untimed = untimed.iter().map(|it| (&it.task, &it.machine, it.schedules.iter().collect()));
    let mut families: BTreeMap<String, Vec<_>> = BTreeMap::new();
    for group in by_task(predictions).into_iter().filter_map(of_task).chain(untimed) {
        families.entry(bundle.rule().family(group.0)).or_default().push(group);
    }
    let mut families = Vec::from_iter(families);
    families.sort_by_key(|(_, tasks)| std::cmp::Reverse(tasks.len()));
    families.truncate(FAMILIES);
    families.sort_by(|a, b| a.0.cmp(&b.0));

    let mut all = Vec::new();
    for (family, tasks) in families {
        let mut groups = Vec::new();
        for &(task, machine, ref schedules) in spaced(&tasks, TASKS) {
            let nests = schedules.iter().filter_map(|schedule| lower(task, schedule).ok());
            groups.push((task, nests.map(|nest| bundle.definition().featurize(task, &nest, machine)).collect()));
        }
        all.push(Importances { family, tasks: groups.len(), parts: bundle.importances(&groups) });
    }
    all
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
