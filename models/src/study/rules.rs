//! Accuracy under each family rule, with samples spread evenly and unevenly.

use std::collections::BTreeMap;

use foresee_dataset::{Dataset, NetworkOpener};
use foresee_program::FamilyRule;
use serde::Serialize;

use super::{StudyOptions, Subject, Trial};
use crate::Scores;
use crate::error::{ModelError, Result};
use crate::examples::Examples;

/// A small budget is all the samples over this.
const SMALL_BUDGET: usize = 4;
/// What a tuner measures of even the lightest task.
const OPENING: usize = 4;

/// What one rule scores when each of its families has a separate model.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct RuleScores {
    /// The rule.
    pub rule: FamilyRule,
    /// How many models it makes.
    pub models: usize,
    /// With every sample.
    pub full: Scores,
    /// With a quarter of the samples, spread evenly over the tasks.
    pub balanced: Scores,
    /// With as many, spread as a tuner would: by each task's share of the latency.
    pub skewed: Scores,
}

/// The result of [`rules`].
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Rules {
    /// The samples that the full models learn from.
    pub samples: usize,
    /// One for each rule.
    pub rules: Vec<RuleScores>,
}

/// Deals out `budget` samples one at a time, each to the task that has fewest for its `claim`.
fn deal<'a>(subjects: &[Subject<'a>], budget: usize, claim: impl Fn(&Subject) -> f64) -> Vec<Option<Examples<'a>>> {
    let claims: Vec<f64> = subjects.iter().map(claim).collect();
    let mut counts: Vec<usize> = subjects.iter().map(|subject| subject.pool.len().min(OPENING)).collect();
    for _ in counts.iter().sum::<usize>()..budget {
        let open = (0..subjects.len()).filter(|&n| counts[n] < subjects[n].pool.len());
        let held = |n: usize| counts[n] as f64 / claims[n];
        let Some(next) = open.min_by(|&a, &b| held(a).total_cmp(&held(b))) else { break };
        counts[next] += 1;
    }
    subjects.iter().zip(counts).map(|(subject, count)| subject.pool.part(0..count)).collect()
}

/// Trains a separate model for each family under each rule, and scores it on a fifth of its tasks' programs.
pub fn rules(dataset: &Dataset, options: &StudyOptions, opener: &dyn NetworkOpener) -> Result<Rules> {
    let trial = Trial::new(dataset, options, opener)?;
    let subjects = &trial.subjects;
    let samples = subjects.iter().map(|subject| subject.pool.len()).sum::<usize>();
    let latency = |it: &Subject| it.weight * it.pool.seconds().into_iter().flatten().fold(f64::INFINITY, f64::min);
    let full: Vec<_> = subjects.iter().map(|subject| Some(subject.pool.clone())).collect();
    let balanced = deal(subjects, samples / SMALL_BUDGET, |_| 1.0);
    let skewed = deal(subjects, samples / SMALL_BUDGET, latency);

    let study = |rule: FamilyRule| {
        let mut families: BTreeMap<String, Vec<usize>> = BTreeMap::new();
        (0..subjects.len()).for_each(|n| families.entry(rule.family(subjects[n].pool.task)).or_default().push(n));
        let score = |dealt: &[Option<Examples>]| {
            let mut rankings = Vec::new();
            for members in families.values() {
                let model = trial.fit(members.iter().filter_map(|&n| dealt[n].as_ref()));
                rankings.extend(members.iter().filter_map(|&n| trial.rank(&model, &subjects[n])));
            }
            Scores::of(&rankings).ok_or(ModelError::TooFewToStudy)
        };
        let full = score(&full)?;
        let balanced = score(&balanced)?;
        let skewed = score(&skewed)?;
        Ok(RuleScores { rule, models: families.len(), full, balanced, skewed })
    };
    Ok(Rules { samples, rules: FamilyRule::ALL.into_iter().map(study).collect::<Result<_>>()? })
}
