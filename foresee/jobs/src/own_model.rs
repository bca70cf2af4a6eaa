//! A user's model, which the user can still read while it serves.

use foresee_featurize::{Definition, Features};
use foresee_models::{CostModel, Group, ModelError, Suggestion};
use foresee_program::{Machine, Schedule, Task};
use std::sync::{PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

/// Takes the lock for each call alone, so that it is free whenever the user is told of an event.
pub(crate) struct OwnModel<'a>(pub &'a RwLock<dyn CostModel>);

impl OwnModel<'_> {
    fn read(&self) -> RwLockReadGuard<'_, dyn CostModel + 'static> {
        self.0.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn write(&self) -> RwLockWriteGuard<'_, dyn CostModel + 'static> {
        self.0.write().unwrap_or_else(PoisonError::into_inner)
    }
}

impl CostModel for OwnModel<'_> {
    fn score(&self, task: &Task, schedules: &[Schedule], features: &[Features]) -> Option<Vec<f32>> {
        self.read().score(task, schedules, features)
    }

    fn fine_tune(&mut self, family: &str, groups: &[Group]) {
        self.write().fine_tune(family, groups);
    }

    fn suggest(&self, task: &Task, machine: &Machine) -> Vec<Suggestion> {
        self.read().suggest(task, machine)
    }

    fn note_machine(&self, machine: &Machine) {
        self.read().note_machine(machine);
    }

    fn definition(&self) -> Definition {
        self.read().definition()
    }

    fn take_error(&mut self) -> Option<ModelError> {
        self.write().take_error()
    }
}
