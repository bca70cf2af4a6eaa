//! Family models with what is known of their training.

use std::collections::{BTreeMap, BTreeSet};

use foresee_featurize::Features;
use foresee_graph::FamilyRule;
use foresee_program::{Machine, Schedule, Task, TaskKey};
use serde::{Deserialize, Serialize};

use crate::gbdt::Gbdt;
use crate::{CostModel, Group, Scores, objective, online};

/// What a bundle has learnt from.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TrainingData {
    /// The records that [`train`](crate::train) used, those of an initial bundle included.
    pub records: usize,
    /// The networks that those records came from.
    pub networks: BTreeSet<String>,
    /// The networks that the last training held out.
    pub held_out: Vec<String>,
    /// The key of every task seen, in training or fine-tuning.
    pub tasks: BTreeSet<TaskKey>,
    /// Their core keys.
    pub core_keys: BTreeSet<TaskKey>,
    /// The seed of the last training.
    pub seed: u64,
}

impl TrainingData {
    pub(crate) fn note(&mut self, task: &Task) {
        if self.tasks.insert(task.key()) {
            self.core_keys.insert(task.core_key());
        }
    }
}

/// One family's corrections to the model of all families.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Family {
    /// Frozen while tuning.
    pub pretrained: Gbdt,
    /// Fitted afresh by each fine-tuning.
    pub online: Gbdt,
    /// The tasks that `online` was fitted to.
    pub online_tasks: BTreeSet<TaskKey>,
}

impl Default for Family {
    fn default() -> Self {
        Self {
            pretrained: Gbdt::new(Features::WIDTH),
            online: Gbdt::new(Features::WIDTH),
            online_tasks: BTreeSet::new(),
        }
    }
}

impl Family {
    /// Makes the online trees part of the frozen ones.
    pub fn freeze(&mut self) {
        self.pretrained.absorb(std::mem::replace(&mut self.online, Gbdt::new(Features::WIDTH)));
        self.online_tasks.clear();
    }
}

/// A cost model for each family, on top of one for all families.
///
/// A score is the sum of the analytic estimate, the trees of all families, the family's own trees and its online
/// trees. A family that training never saw has no trees of its own, and so falls back on those of all.
#[derive(Clone, Debug, PartialEq)]
pub struct Bundle {
    pub(crate) rule: FamilyRule,
    pub(crate) machine: Machine,
    pub(crate) training: TrainingData,
    pub(crate) validation: Option<Scores>,
    pub(crate) fallback: Gbdt,
    pub(crate) families: BTreeMap<String, Family>,
}

impl Bundle {
    /// A bundle that has learnt nothing yet.
    pub fn scratch(rule: FamilyRule, machine: &Machine) -> Self {
        Self {
            rule,
            machine: machine.clone(),
            training: TrainingData::default(),
            validation: None,
            fallback: Gbdt::new(Features::WIDTH),
            families: BTreeMap::new(),
        }
    }

    /// How tasks are sorted into families.
    pub fn rule(&self) -> FamilyRule {
        self.rule
    }

    /// The machine that it was trained for. Fine-tuning elsewhere does not change it.
    pub fn machine(&self) -> &Machine {
        &self.machine
    }

    /// The families that it has been trained or fine-tuned on.
    pub fn families(&self) -> impl ExactSizeIterator<Item = &str> {
        self.families.keys().map(String::as_str)
    }

    /// What it has learnt from.
    pub fn training(&self) -> &TrainingData {
        &self.training
    }

    /// How the same training did on tasks that it was not shown, if there were enough to set some aside.
    pub fn validation(&self) -> Option<Scores> {
        self.validation
    }

    /// A score for each program, higher for faster; `None` if nothing has been learnt that could serve this task.
    pub fn score(&self, task: &Task, _schedules: &[Schedule], features: &[Features]) -> Option<Vec<f32>> {
        let family = self.rule.family(task);
        let trained =
            self.training.records > 0 || self.families.get(&family).is_some_and(|own| !own.online_tasks.is_empty());
        let layers = self.layers(&family);
        (trained || !layers.is_empty()).then(|| objective::score(&layers, features.iter()))
    }

    /// Fits the family's online trees to what the frozen ones get wrong in `groups`, which hold all of this run's
    /// samples of that family. Its time does not grow with their number, since it keeps a few hundred.
    ///
    /// Online trees that were fitted to tasks outside `groups` come from another network's run, and are frozen
    /// rather than replaced.
    pub fn fine_tune(&mut self, family: &str, groups: &[Group]) {
        let tasks: BTreeSet<TaskKey> = groups.iter().map(|group| group.task.key()).collect();
        let groups = online::select(groups);
        if groups.is_empty() {
            return;
        }
        let own = self.families.entry(family.into()).or_default();
        if !own.online_tasks.is_subset(&tasks) {
            own.freeze();
        }
        own.online = online::fit(&[&self.fallback, &own.pretrained], &groups);
        own.online_tasks = groups.iter().map(|group| group.task.key()).collect();
        groups.iter().for_each(|group| self.training.note(group.task));
    }

    /// The models whose scores add up for this family.
    pub(crate) fn layers(&self, family: &str) -> Vec<&Gbdt> {
        let own = self.families.get(family).into_iter().flat_map(|own| [&own.pretrained, &own.online]);
        [&self.fallback].into_iter().chain(own).filter(|layer| !layer.is_empty()).collect()
    }
}

impl CostModel for Bundle {
    fn score(&self, task: &Task, schedules: &[Schedule], features: &[Features]) -> Option<Vec<f32>> {
        Bundle::score(self, task, schedules, features)
    }

    fn fine_tune(&mut self, family: &str, groups: &[Group]) {
        Bundle::fine_tune(self, family, groups);
    }
}
