//! Tasks for workloads that no task file defines.
//!
//! The key of a network's task is a hash and the shapes of its tensors (`key`). Its records, which `survey` samples,
//! show which stages are inputs and which reduce (`outline`). Each of `operators` that fits both is written into a
//! `draft` and given an `epilogue`. The task on which most records replay, with the `extents` that they state, is
//! taken.

mod draft;
mod epilogue;
mod key;
mod operators;
mod outline;
mod survey;
mod windows;
mod winograd;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;

use foresee_dataset::StoredNetwork;
use foresee_program::{Task, TaskKey, lower};
use rayon::prelude::*;

use crate::catalog::{Catalog, Workload};
use crate::error::{ImportError, InferenceError};
use crate::extents;
use crate::layout::{folder_name, log_stem};
use crate::steps::LoggedSchedule;
use draft::Draft;
use key::Shape;
use operators::Operator;
use outline::Role;

/// The share of a workload's sampled records that must replay. The rest may be damaged lines.
const MIN_REPLAYED_SHARE: f64 = 0.9;
/// The most operands of an epilogue that may come before the operator's own inputs, as a residual does.
const MAX_LEADING_OPERANDS: usize = 2;

/// Adds to `catalog` a task, or the reason for none, for each workload of `logs` that it lacks, and a network for each
/// log with such tasks. Gives the bytes of text in the logs.
pub(crate) fn complete(catalog: &mut Catalog, logs: &[PathBuf], stop: &AtomicBool) -> Result<u64, ImportError> {
    let survey = survey::read(logs, catalog, stop)?;
    let samples: Vec<_> = survey.samples.into_iter().collect();
    let tasks: Vec<_> = samples.par_iter().map(|(workload, sample)| task(workload, &sample.schedules)).collect();
    let mut networks: BTreeMap<String, BTreeSet<TaskKey>> = BTreeMap::new();
    for ((workload, sample), task) in samples.into_iter().zip(tasks) {
        if let Ok(task) = &task {
            for log in sample.logs {
                networks.entry(network_name(&logs[log], &workload)).or_default().insert(task.key());
            }
        }
        catalog.add_inferred(workload, task);
    }
    for (name, tasks) in networks {
        // A log does not say how often its network calls a task.
        let tasks = tasks.into_iter().map(|key| (key, 1)).collect();
        catalog.networks.push(StoredNetwork::new(name, tasks));
    }
    Ok(survey.bytes)
}

fn network_name(log: &Path, workload: &Workload) -> String {
    // TenSet has a log for each task, called `(key,target)`.
    let name = Some(log_stem(log)).filter(|stem| !stem.starts_with('(')).unwrap_or_else(|| folder_name(log));
    format!("{name}[inferred]@{}", workload.kind)
}

fn task(workload: &Workload, schedules: &[LoggedSchedule]) -> Result<Task, InferenceError> {
    let sizes = key::Sizes::parse(&workload.key).ok_or(InferenceError::Key)?;
    let outline = outline::commonest(schedules).ok_or(InferenceError::NoStages)?;
    let inputs = outline.iter().filter(|&&role| role == Role::Input).count();
    let readings = sizes.readings(inputs + 1);
    let candidates: Vec<Task> = readings.iter().flat_map(|shapes| candidates(shapes, &outline)).collect();
    let scored = candidates.into_iter().map(|task| (replayed(&task, schedules), task));
    // Of equal ones this takes the last, and the likeliest must win.
    let best = scored.rev().max_by_key(|(count, _)| *count);
    let (count, task) = best.ok_or(InferenceError::NoOperator)?;
    if (count as f64) < MIN_REPLAYED_SHARE * schedules.len() as f64 {
        return Err(InferenceError::NoReplay);
    }
    Ok(task)
}

/// The tasks with these tensors and stages, the likeliest first.
fn candidates(shapes: &[Shape], outline: &[Role]) -> Vec<Task> {
    let Some((output, inputs)) = shapes.split_last() else { return Vec::new() };
    let build = |operator: Operator, leading: usize| {
        let mut draft = Draft::new(inputs, output, outline);
        let operands = (0..leading).map(|_| draft.input()).collect::<Option<_>>()?;
        let result = operator.write(&mut draft)?;
        let result = epilogue::write(&mut draft, result, operands)?;
        draft.finish(operator.core(), result)
    };
    let operators = Operator::all(output);
    let with_leading = |leading| operators.iter().filter_map(move |&operator| build(operator, leading));
    (0..=MAX_LEADING_OPERANDS).flat_map(with_leading).collect()
}

fn replayed(task: &Task, schedules: &[LoggedSchedule]) -> usize {
    let replays =
        |logged: &&LoggedSchedule| extents::check(task, logged).is_ok() && lower(task, &logged.schedule).is_ok();
    schedules.iter().filter(replays).count()
}
