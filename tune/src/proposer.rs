//! Candidates for a dataset.

use crate::history::{History, fine_tune};
use crate::pick::Picker;
use foresee_dataset::{Origin, Proposer, Record};
use foresee_graph::FamilyRule;
use foresee_models::Bundle;
use foresee_program::{Machine, Schedule, Task};
use rand::SeedableRng;
use rand_pcg::Pcg64Mcg;

/// From scratch, and with a bundle, which already knows what most random programs show.
const RANDOM_SHARE: [f64; 2] = [0.6, 0.25];
const EFFORT: usize = 1024;
/// The other tasks of a family that the model learns from before it proposes for one.
const SIBLINGS: usize = 3;

/// Proposes random programs, which show a model the whole space, and searched ones, which it must tell apart.
pub struct MixedProposer {
    machine: Machine,
    model: Bundle,
    histories: Vec<History>,
    seed: u64,
}

impl MixedProposer {
    /// A proposer for `machine`, which learns from the records as they come.
    pub fn new(machine: &Machine, seed: u64) -> Self {
        Self::guided(Bundle::scratch(FamilyRule::CoreOp, machine), machine, seed)
    }

    /// One that starts from the models and stored schedules of `model`.
    pub fn guided(model: Bundle, machine: &Machine, seed: u64) -> Self {
        Self { machine: machine.clone(), model, histories: Vec::new(), seed }
    }
}

impl Proposer for MixedProposer {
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
        fine_tune(&mut self.model, family, from[..1].iter().chain(siblings.take(SIBLINGS)));
        let mut rng = Pcg64Mcg::seed_from_u64(self.seed ^ task.key().bits().wrapping_add(known.len() as u64));
        let random = RANDOM_SHARE[usize::from(self.model.training().records > 0)];
        Picker::new(&self.histories[position], &self.model, &mut rng).pick(count, random, EFFORT)
    }
}
