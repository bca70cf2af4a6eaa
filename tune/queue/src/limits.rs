//! The sizes of job that a worker accepts. Reading a task checks its expressions, and lowering checks a schedule.

use foresee_graph::Network;
use foresee_measure::usable_memory;
use foresee_program::{Schedule, Task};
use std::collections::HashSet;

const MAX_CANDIDATES: usize = 256;
const MAX_STEPS: usize = 4096;
const MAX_STAGES: usize = 1024;
const MAX_VARIANTS: usize = 16;
const MAX_TASKS: usize = 4096;
/// The terms of all of a task's stages, which a fast core takes minutes over.
const MAX_TERMS: f64 = 1e13;

/// Why a job is too much for a worker.
#[derive(Debug, thiserror::Error)]
pub(crate) enum LimitError {
    #[error("{count} {what} are past a worker's limit of {limit}")]
    TooMany { count: usize, what: &'static str, limit: usize },
    #[error("{bytes} bytes of tensors are past a worker's limit of {limit}")]
    Memory { bytes: u64, limit: u64 },
    #[error("{terms} terms are past a worker's limit of {MAX_TERMS}")]
    Work { terms: f64 },
    #[error("{schedules} schedules do not fit {tasks} tasks")]
    Miscount { schedules: usize, tasks: usize },
}

fn at_most(count: usize, limit: usize, what: &'static str) -> Result<(), LimitError> {
    if count > limit { Err(LimitError::TooMany { count, what, limit }) } else { Ok(()) }
}

fn check_terms(terms: f64) -> Result<(), LimitError> {
    if terms > MAX_TERMS { Err(LimitError::Work { terms }) } else { Ok(()) }
}

/// A worker holds a task's inputs and expected outputs beside the kernel's own copies.
fn check_bytes(sizes: impl Iterator<Item = u64>) -> Result<(), LimitError> {
    let bytes = sizes.fold(0, u64::saturating_add);
    let limit = usable_memory() / 3;
    if bytes > limit { Err(LimitError::Memory { bytes, limit }) } else { Ok(()) }
}

/// Gives the terms of the task's costliest variant.
fn check_task<'a>(task: &Task, mut schedules: impl Iterator<Item = &'a Schedule>) -> Result<f64, LimitError> {
    at_most(task.variants().len(), MAX_VARIANTS, "variants")?;
    let mut most_terms = 0f64;
    for stages in task.variants().iter().map(|variant| variant.dag.stages()) {
        at_most(stages.len(), MAX_STAGES, "stages")?;
        check_bytes(stages.iter().map(|stage| stage.bytes() as u64))?;
        let terms = stages.iter().map(|it| it.elements() as f64 * it.reduce_extents().iter().product::<i64>() as f64);
        most_terms = most_terms.max(terms.sum());
    }
    check_terms(most_terms)?;
    schedules.try_for_each(|schedule| at_most(schedule.steps.len(), MAX_STEPS, "steps")).map(|()| most_terms)
}

pub(crate) fn check_batch(task: &Task, candidates: &[Schedule], best: Option<&Schedule>) -> Result<(), LimitError> {
    at_most(candidates.len(), MAX_CANDIDATES, "candidates")?;
    check_task(task, candidates.iter().chain(best)).map(drop)
}

pub(crate) fn check_network(network: &Network, schedules: &[Schedule]) -> Result<(), LimitError> {
    at_most(network.tasks.len(), MAX_TASKS, "tasks")?;
    if schedules.len() != network.tasks.len() {
        return Err(LimitError::Miscount { schedules: schedules.len(), tasks: network.tasks.len() });
    }
    let terms = network.tasks.iter().zip(schedules).map(|(task, it)| check_task(task, std::iter::once(it)));
    let terms = terms.collect::<Result<Vec<f64>, _>>()?;
    check_terms(network.total(|task| terms[task]))?;
    let ports = network.inputs.iter().chain(&network.outputs).map(|port| &network.tensors[port.tensor.0]);
    let held = network.tensors.iter().filter(|tensor| tensor.constant.is_some()).chain(ports);
    // No task takes the whole of a history.
    let histories: HashSet<_> = network.tensors.iter().filter_map(|tensor| Some(tensor.window?.whole)).collect();
    let held = held.chain(histories.iter().filter_map(|whole| network.tensors.get(whole.0)));
    check_bytes(held.map(|tensor| tensor.elements as u64 * tensor.dtype.bytes() as u64))
}
