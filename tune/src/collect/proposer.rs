//! Candidates for a dataset.

use super::Proposer;
use crate::history::{History, fine_tune};
use crate::pick::Picker;
use foresee_dataset::{Origin, Record};
use foresee_models::Bundle;
use foresee_program::{FamilyRule, Machine, Schedule, Task};
use rand::SeedableRng;
use rand_pcg::Pcg64Mcg;

/// The share of mixed programs that is drawn blindly, which shows a model the whole space.
const RANDOM_SHARE: f64 = 0.6;
/// The share with a trained bundle, which already knows what most random programs show.
const GUIDED_RANDOM_SHARE: f64 = 0.25;
/// The programs that a search scores for each one that it proposes, and the most in all.
const EFFORT_PER_PROGRAM: usize = 32;
const MAX_EFFORT: usize = 1024;
/// The other tasks of a family that the model learns from before it proposes for one.
const SIBLINGS: usize = 3;

/// Which programs of a task go into a dataset, besides its default.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Sampling {
    /// Random programs, which show a model the whole space, and searched ones, which it must tell apart.
    #[default]
    Mixed,
    /// Only random programs.
    Random,
    /// Only programs that the search expects to be fast.
    Searched,
    /// The programs that the model is least sure of.
    Unsure,
}

/// Proposes the programs of a dataset, under a model that learns from their records as they come.
pub struct DatasetProposer {
    sampling: Sampling,
    machine: Machine,
    model: Bundle,
    histories: Vec<History>,
    seed: u64,
}

impl DatasetProposer {
    /// A proposer for `machine` that starts from the models and stored schedules of `guide`, or from nothing.
    pub fn new(guide: Option<Bundle>, sampling: Sampling, machine: &Machine, seed: u64) -> Self {
        let model = guide.unwrap_or_else(|| Bundle::scratch(FamilyRule::CoreOp, machine));
        Self { sampling, machine: machine.clone(), model, histories: Vec::new(), seed }
    }
}

impl Proposer for DatasetProposer {
    fn propose(&mut self, task: &Task, known: &[&Record], count: usize) -> Vec<(Schedule, Origin)> {
        let position =
            self.histories.iter().position(|history| history.task.key() == task.key()).unwrap_or_else(|| {
                let mut history = History::new(task, self.model.rule().family(task), 1 + SIBLINGS, &self.machine);
                history.consult(&self.model);
                self.histories.push(history);
                self.histories.len() - 1
            });
        let history = &mut self.histories[position];
        for record in &known[history.trials.min(known.len())..] {
            history.learn(record);
        }
        history.adopt_fastest();
        // An online fit takes a fixed number of samples, which a whole family of a large dataset would spread too thin.
        let (before, from) = self.histories.split_at(position);
        let family = &from[0].family;
        let siblings = before.iter().rev().chain(from[1..].iter().rev()).filter(|other| other.family == *family);
        // Trees that were kept for every task would make each later search slower.
        self.model.forget_fine_tuning(family);
        fine_tune(&mut self.model, family, from[..1].iter().chain(siblings.take(SIBLINGS)));
        let mut rng = Pcg64Mcg::seed_from_u64(self.seed ^ task.key().bits().wrapping_add(known.len() as u64));
        let picker = Picker::new(&self.histories[position], &self.model, &mut rng);
        let effort = (count * EFFORT_PER_PROGRAM).min(MAX_EFFORT);
        let random_share = if self.model.training().records > 0 { GUIDED_RANDOM_SHARE } else { RANDOM_SHARE };
        match self.sampling {
            Sampling::Mixed => picker.pick(count, random_share, effort),
            Sampling::Random => picker.pick_at_random(count),
            Sampling::Searched => picker.pick(count, 0.0, effort),
            Sampling::Unsure => picker.pick_unsure(count, &self.model, effort),
        }
    }
}
