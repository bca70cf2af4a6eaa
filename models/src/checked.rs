//! Refusing scores that cannot rank programs.

use std::sync::OnceLock;

use foresee_featurize::{Definition, Features};
use foresee_program::{Machine, Schedule, Task};

use crate::error::{ModelError, Result};
use crate::{CostModel, Group, Suggestion};

/// `scores`, if there is a finite one for each of so many `programs`. A NaN equals nothing, so it would hide ties.
pub(crate) fn checked_scores(scores: Vec<f32>, programs: usize) -> Result<Vec<f32>> {
    if scores.len() != programs {
        return Err(ModelError::ScoreCount { found: scores.len(), programs });
    }
    match scores.iter().find(|score| !score.is_finite()) {
        Some(&score) => Err(ModelError::BadScore(score)),
        None => Ok(scores),
    }
}

/// A model whose bad scores end a search with an error, where they would have misled it.
pub struct CheckedModel<'a> {
    model: &'a mut dyn CostModel,
    error: OnceLock<ModelError>,
}

impl<'a> CheckedModel<'a> {
    /// Checks the scores of `model`.
    pub fn new(model: &'a mut dyn CostModel) -> Self {
        Self { model, error: OnceLock::new() }
    }
}

impl CostModel for CheckedModel<'_> {
    fn score(&self, task: &Task, schedules: &[Schedule], features: &[Features]) -> Option<Vec<f32>> {
        let scores = checked_scores(self.model.score(task, schedules, features)?, features.len());
        scores.map_err(|error| self.error.set(error)).ok()
    }

    fn fine_tune(&mut self, family: &str, groups: &[Group]) {
        self.model.fine_tune(family, groups);
    }

    fn suggest(&self, task: &Task, machine: &Machine) -> Vec<Suggestion> {
        self.model.suggest(task, machine)
    }

    fn note_machine(&self, machine: &Machine) {
        self.model.note_machine(machine);
    }

    fn definition(&self) -> Definition {
        self.model.definition()
    }

    fn take_error(&mut self) -> Option<ModelError> {
        self.model.take_error().or(self.error.take())
    }
}
