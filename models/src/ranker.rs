//! What an evaluation scores: a bundle, another model, or a file of scores.

use foresee_dataset::{Excerpt, MeasuredProgram, ScoreFile};
use foresee_featurize::{Definition, Features};
use foresee_program::{FamilyRule, Machine};

use crate::checked::checked_scores;
use crate::error::{ModelError, Result};
use crate::examples::Examples;
use crate::{Bundle, CostModel};

#[derive(Clone, Copy)]
enum Scorer<'a> {
    Bundle(&'a Bundle),
    Model(&'a dyn CostModel),
    File(&'a ScoreFile),
}

/// What is scored: a bundle, any other model, or a file of scores.
#[derive(Clone, Copy)]
pub struct Ranker<'a> {
    scorer: Scorer<'a>,
    pub(crate) rule: FamilyRule,
}

impl<'a> Ranker<'a> {
    /// `rule` sorts the tasks for the scores of each family.
    pub fn new(model: &'a dyn CostModel, rule: FamilyRule) -> Self {
        Self { scorer: Scorer::Model(model), rule }
    }

    /// Ranks by the scores that a model has left in a file.
    pub fn of_file(scores: &'a ScoreFile, rule: FamilyRule) -> Self {
        Self { scorer: Scorer::File(scores), rule }
    }

    pub(crate) fn bundle(&self) -> Option<&'a Bundle> {
        if let Scorer::Bundle(bundle) = self.scorer { Some(bundle) } else { None }
    }

    pub(crate) fn file(&self) -> Option<&'a ScoreFile> {
        if let Scorer::File(file) = self.scorer { Some(file) } else { None }
    }

    pub(crate) fn note_machine(&self, machine: &Machine) {
        if let Scorer::Model(model) = self.scorer {
            model.note_machine(machine);
        }
    }

    /// The features that it reads. A file reads none.
    pub(crate) fn definition(&self) -> Option<Definition> {
        match self.scorer {
            Scorer::Bundle(bundle) => Some(bundle.definition()),
            Scorer::Model(model) => Some(model.definition()),
            Scorer::File(_) => None,
        }
    }

    /// Whether it can score this program of `excerpt`.
    pub(crate) fn covers(&self, excerpt: &Excerpt, program: &MeasuredProgram) -> bool {
        self.file().is_none_or(|file| score_in(file, excerpt, program).is_some())
    }

    /// A score for each of `examples`, which it [covers](Self::covers), and whose features are of `definition`.
    pub(crate) fn scores(&self, excerpt: &Excerpt, examples: &Examples, definition: Definition) -> Result<Vec<f64>> {
        let Examples { task, machine, .. } = examples;
        let records = || (0..examples.len()).map(|n| examples.record(n));
        let own_features: Option<Vec<Features>> = (self.definition().filter(|&own| own != definition))
            .map(|own| records().filter_map(|record| record.features(own, task, machine)).collect());
        let features = own_features.as_ref().unwrap_or(&examples.features);
        let scores = match self.scorer {
            Scorer::File(file) => {
                return Ok(examples.programs.iter().filter_map(|program| score_in(file, excerpt, program)).collect());
            }
            Scorer::Bundle(bundle) => bundle.score(task, features),
            Scorer::Model(model) => {
                model.score(task, &Vec::from_iter(records().map(|it| it.schedule.clone())), features)
            }
        };
        let scores = scores.ok_or_else(|| ModelError::Untrained(self.rule.family(task)))?;
        Ok(checked_scores(scores, examples.len())?.into_iter().map(f64::from).collect())
    }
}

/// A program has the score of the first of its records that has one.
fn score_in(file: &ScoreFile, excerpt: &Excerpt, program: &MeasuredProgram) -> Option<f64> {
    program.records.iter().find_map(|&record| file.score(excerpt.positions[record]))
}

impl<'a> From<&'a Bundle> for Ranker<'a> {
    fn from(bundle: &'a Bundle) -> Self {
        Self { scorer: Scorer::Bundle(bundle), rule: bundle.rule() }
    }
}

impl<'a> From<&'a ScoreFile> for Ranker<'a> {
    fn from(scores: &'a ScoreFile) -> Self {
        Self::of_file(scores, FamilyRule::default())
    }
}
