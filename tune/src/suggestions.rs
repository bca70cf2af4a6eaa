//! Fitting the schedules that a model suggests to the task at hand.

use foresee_models::{CostModel, Suggestion};
use foresee_program::{Machine, Schedule, Task, lower_for};
use foresee_space::Space;
use rayon::prelude::*;
use std::collections::{HashMap, HashSet};

/// A suggested schedule that lowers for the task at hand.
#[derive(Clone, Debug, PartialEq)]
pub struct FittedSchedule {
    /// The schedule.
    pub schedule: Schedule,
    /// Whether it is the best that was measured for this very task on this machine.
    pub proven: bool,
}

/// What `model` suggests for `task`, whose search space on `machine` is `space`, the most promising first.
pub fn fitted_suggestions(model: &dyn CostModel, task: &Task, machine: &Machine, space: &Space) -> Vec<FittedSchedule> {
    let suggestions = model.suggest(task, machine);
    let is_exact = |it: &Suggestion| it.task.key() == task.key() && it.machine == *machine;
    let first_exact = suggestions.iter().position(is_exact);

    // A space takes milliseconds to build, and several suggestions share one.
    let source = |it: &Suggestion| (it.task.key(), it.machine.key());
    let sources: HashMap<_, _> = suggestions.iter().filter(|it| !is_exact(it)).map(|it| (source(it), it)).collect();
    let spaces: HashMap<_, _> =
        sources.into_par_iter().map(|(key, it)| (key, Space::new(&it.task, &it.machine))).collect();

    let fit = |(position, suggestion): (usize, &Suggestion)| {
        let adapted =
            spaces.get(&source(suggestion)).and_then(|from| space.adapt(from, &from.genome(&suggestion.schedule)?));
        let schedule = match adapted {
            Some(genome) => space.schedule(&genome),
            // A schedule of the very same task is worth a trial even if this machine's space lacks it.
            None if suggestion.task.key() == task.key() => suggestion.schedule.clone(),
            None => return None,
        };
        lower_for(task, &schedule, machine).ok()?;
        Some(FittedSchedule { schedule, proven: Some(position) == first_exact })
    };
    let mut fitted: Vec<_> = suggestions.par_iter().enumerate().filter_map(fit).collect();
    let mut seen = HashSet::new();
    fitted.retain(|it| seen.insert(it.schedule.clone()));
    fitted
}
