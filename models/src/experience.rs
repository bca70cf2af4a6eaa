//! Adding an earlier run or a dataset to a bundle in a few seconds, where training would take minutes.

use std::collections::BTreeSet;

use foresee_dataset::{Dataset, RecordIndex};
use foresee_program::{Machine, Task};
use rayon::prelude::*;

use crate::examples::{Examples, measured_machines, most_measured, spread};
use crate::stored_schedules::{MAX_TASKS, TaskSchedules};
use crate::{Bundle, CompilerServices};

/// A family learns from at most so many tasks of one dataset, and so many of their programs.
const TASKS: usize = 48;
const SAMPLES: usize = 3000;

impl Bundle {
    /// Stores the best schedules that `dataset` has of each task on `machine`.
    pub fn store_best_of(&mut self, dataset: &Dataset, machine: &Machine, services: &dyn CompilerServices) {
        let best_of = |task| {
            let programs = most_measured(dataset, task, machine);
            Some((task, TaskSchedules::of(dataset, task, machine, &programs, services)?))
        };
        let (tasks, best): (Vec<&Task>, _) = dataset.tasks().par_iter().filter_map(best_of).unzip();
        self.stored_schedules.extend(best);
        tasks.into_iter().for_each(|task| self.training.note(task));
        self.training.note_machine(machine);
    }

    /// Takes in what `dataset` can teach about tasks like `wanted` on `machine`: its best schedules, and frozen trees
    /// for what the bundle gets wrong in it. Gives the number of its tasks that were of use.
    pub fn learn_from(
        &mut self,
        dataset: &Dataset,
        wanted: &[&Task],
        machine: &Machine,
        services: &dyn CompilerServices,
    ) -> usize {
        let Ok(index) = RecordIndex::of(dataset) else { return 0 };
        let mut machines: Vec<&Machine> = measured_machines(&index).into_iter().map(|it| it.0).collect();
        machines.retain(|other| other.is_same_kind(machine));
        machines.sort_by_key(|other| (*other != machine, other.isa != machine.isa));
        let cores: BTreeSet<&str> = wanted.iter().map(|task| task.core()).collect();
        let keys: BTreeSet<_> = wanted.iter().map(|task| task.core_key()).collect();
        let mut tasks: Vec<&Task> = dataset.tasks().iter().filter(|task| cores.contains(task.core())).collect();
        tasks.sort_by_cached_key(|task| !keys.contains(&task.core_key()));
        tasks.truncate(MAX_TASKS);
        // Each task comes from the machine most like this one that has measured it.
        let measured = |&task| {
            let programs = machines.iter().map(|&machine| (task, machine, most_measured(dataset, task, machine)));
            programs.into_iter().find(|(_, _, programs)| !programs.is_empty())
        };
        let measured: Vec<_> = tasks.par_iter().filter_map(measured).collect();
        let stored_schedules =
            measured.par_iter().filter_map(|(task, on, all)| TaskSchedules::of(dataset, task, on, all, services));
        self.stored_schedules.extend(stored_schedules.collect());

        for family in wanted.iter().map(|task| self.rule.family(task)).collect::<BTreeSet<_>>() {
            let own = spread(measured.iter().filter(|it| self.rule.family(it.0) == family).collect(), TASKS, |it| it.0);
            let examples = own.iter().filter_map(|(task, machine, programs)| {
                // Twice a task's share leaves the fit a choice of the best, without featurizing a large dataset whole.
                let step = (programs.len() * own.len()).div_ceil(2 * SAMPLES);
                Examples::new(dataset, task, programs.iter().step_by(step).cloned().collect(), machine, self.definition)
            });
            let examples: Vec<Examples> = examples.collect();
            self.families.get_mut(&family).into_iter().for_each(|own| own.freeze());
            self.fine_tune_on(&family, &examples.iter().map(Examples::group).collect::<Vec<_>>(), SAMPLES);
            self.families.get_mut(&family).into_iter().for_each(|own| own.freeze());
        }
        for (task, machine, _) in &measured {
            self.training.note(task);
            self.training.note_machine(machine);
        }
        measured.len()
    }
}
