//! Family models with what is known of their training.

use std::collections::{BTreeMap, BTreeSet};

use foresee_featurize::{Definition, Features};
use foresee_program::{FamilyRule, Machine, Schedule, Task, TaskKey};

use crate::gbdt::{BoostParams, Gbdt, Packs};
use crate::neural::Network;
use crate::stored_schedules::{StoredSchedules, TaskSchedules};
use crate::{CostModel, Group, LearningCurve, Model, Provenance, Scores, Suggestion, TrainingData, online};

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

/// The analytic estimate on the scale of labels. Of a change that it predicts, only a part comes true.
///
/// Trees only correct the estimate. With few samples they then fall back on it rather than on noise, and it orders the
/// programs that share all their leaves.
pub(crate) fn prior(features: &Features) -> f32 {
    0.6 * log_efficiency(features)
}

/// The floor keeps it finite.
pub(crate) fn log_efficiency(features: &Features) -> f32 {
    features.efficiency().max(1e-6).ln()
}

/// A cost model for each family, on top of one for all families.
///
/// A score is the sum of a base, the trees of all families, the family's own trees and its online trees. The base is
/// a neural network's score, the analytic estimate, or in a blend their mean. A family that training never saw has no
/// head or trees of its own, and so falls back on the model of all.
#[derive(Clone, Debug, PartialEq)]
pub struct Bundle {
    pub(crate) rule: FamilyRule,
    pub(crate) machine: Machine,
    pub(crate) definition: Definition,
    pub(crate) training: TrainingData,
    pub(crate) history: Vec<Provenance>,
    pub(crate) curves: Vec<LearningCurve>,
    pub(crate) validation: Option<Scores>,
    pub(crate) model: Model,
    pub(crate) network: Option<Network>,
    pub(crate) fallback: Gbdt,
    pub(crate) families: BTreeMap<String, Family>,
    pub(crate) stored_schedules: StoredSchedules,
    /// Still packed, since only a report reads it.
    pub(crate) validation_sample: Option<Vec<u8>>,
}

impl Bundle {
    /// A bundle that has learnt nothing yet.
    pub fn scratch(rule: FamilyRule, machine: &Machine) -> Self {
        Self {
            rule,
            machine: machine.clone(),
            definition: Definition::default(),
            training: TrainingData::default(),
            history: Vec::new(),
            curves: Vec::new(),
            validation: None,
            model: Model::Gbdt,
            network: None,
            fallback: Gbdt::new(Features::WIDTH),
            families: BTreeMap::new(),
            stored_schedules: StoredSchedules::default(),
            validation_sample: None,
        }
    }

    /// What its pretrained part is made of.
    pub fn model(&self) -> Model {
        self.model
    }

    /// The bundle with its tasks sorted by another rule. Unless that is its own, only the model of all families is
    /// kept.
    pub fn with_rule(mut self, rule: FamilyRule) -> Self {
        if rule != self.rule {
            self.rule = rule;
            self.validation = None;
            self.families.clear();
            self.network.iter_mut().for_each(Network::forget_families);
        }
        self
    }

    /// The bundle with its models, and none of its stored schedules.
    pub fn without_schedules(self) -> Self {
        Self { stored_schedules: StoredSchedules::default(), ..self }
    }

    /// The bundle with its stored schedules, and models that have learnt nothing yet.
    pub fn without_models(self) -> Self {
        let mut training = self.training;
        training.records = 0;
        Self { training, stored_schedules: self.stored_schedules, ..Self::scratch(self.rule, &self.machine) }
    }

    /// The tasks that it has stored schedules for, each with the machine that those were best on.
    pub fn stored_tasks(&self) -> impl Iterator<Item = (&Task, &Machine)> {
        self.stored_schedules.tasks()
    }

    /// Stores a schedule that took `versus_default` times as long as the task's default kernel on `machine`, unless
    /// enough faster ones are stored.
    pub fn store(&mut self, task: &Task, machine: &Machine, schedule: &Schedule, versus_default: f64) {
        self.training.note_machine(machine);
        if versus_default.is_normal() {
            self.stored_schedules.extend(vec![TaskSchedules::single(task, machine, schedule, versus_default)]);
            self.training.note(task);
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

    /// The definition of the features that it was trained on, and must be given.
    pub fn definition(&self) -> Definition {
        self.definition
    }

    /// The families that it has been trained or fine-tuned on.
    pub fn families(&self) -> impl ExactSizeIterator<Item = &str> {
        self.families.keys().map(String::as_str)
    }

    /// What it has learnt from.
    pub fn training(&self) -> &TrainingData {
        &self.training
    }

    /// How each stage of its last training went.
    pub fn curves(&self) -> &[LearningCurve] {
        &self.curves
    }

    /// How it did on the tasks that decided when training stopped, before it learnt from them too, if there were enough
    /// to set some aside.
    pub fn validation(&self) -> Option<Scores> {
        self.validation
    }

    /// A score for each program, higher for faster; `None` if nothing has been learnt that could serve this task.
    pub fn score(&self, task: &Task, features: &[Features]) -> Option<Vec<f32>> {
        let family = self.rule.family(task);
        let trained =
            self.training.records > 0 || self.families.get(&family).is_some_and(|own| !own.online_tasks.is_empty());
        let own = self.families.get(&family);
        (trained || own.is_some_and(|own| !own.pretrained.is_empty())).then(|| {
            let mut scores = self.frozen_scores(&family, &features.iter().collect::<Vec<_>>());
            let programs: Vec<&[f32]> = features.iter().map(Features::values).collect();
            own.iter().for_each(|own| own.online.add_to(&programs, &mut scores));
            scores
        })
    }

    /// How unsure it is of each of one task's programs: how far apart its two opinions are. Those of a blend are its
    /// network's and its trees', and those of another bundle its own and the analytic estimate's.
    pub fn doubts(&self, task: &Task, features: &[Features]) -> Vec<f32> {
        let programs: Vec<&Features> = features.iter().collect();
        let second_opinion = match &self.network {
            Some(network) if self.model == Model::Blend => network.score(&self.rule.family(task), &programs),
            _ => features.iter().map(prior).collect(),
        };
        let own = self.score(task, features).unwrap_or_else(|| second_opinion.clone());
        let gaps: Vec<f32> = own.iter().zip(second_opinion).map(|(own, other)| own - other).collect();
        // Scores only rank, so a gap that all programs share is no disagreement.
        let shared = gaps.iter().sum::<f32>() / gaps.len() as f32;
        gaps.into_iter().map(|gap| (gap - shared).abs()).collect()
    }

    /// Fits the family's online trees to what the frozen ones get wrong in `groups`, which hold all of this run's
    /// samples of that family. Its time does not grow with their number, since it keeps a few hundred.
    ///
    /// Online trees that were fitted to tasks outside `groups` come from another network's run, and are frozen
    /// rather than replaced.
    pub fn fine_tune(&mut self, family: &str, groups: &[Group]) {
        self.fine_tune_on(family, groups, online::MAX_SAMPLES);
    }

    /// Drops the family's online trees, so that the next fine-tuning cannot freeze them.
    pub fn forget_fine_tuning(&mut self, family: &str) {
        if let Some(own) = self.families.get_mut(family) {
            own.online = Gbdt::new(Features::WIDTH);
            own.online_tasks.clear();
        }
    }

    /// Fine-tunes on the CPU, keeping `room` samples.
    pub(crate) fn fine_tune_on(&mut self, family: &str, groups: &[Group], room: usize) {
        let boost =
            |packs: &[Packs], params: &BoostParams| Ok(Gbdt::boost(Features::WIDTH, packs, params, &mut |_| true));
        let Ok(()) = self.fine_tune_by::<std::convert::Infallible>(family, groups, room, boost);
    }

    /// Fine-tunes on `room` samples, with trees that `boost` fits.
    pub(crate) fn fine_tune_by<E>(
        &mut self,
        family: &str,
        groups: &[Group],
        room: usize,
        boost: impl FnOnce(&[Packs], &BoostParams) -> Result<Gbdt, E>,
    ) -> Result<(), E> {
        let tasks: BTreeSet<TaskKey> = groups.iter().map(|group| group.task.key()).collect();
        let groups = online::select(groups, room);
        let least = if self.training.records > 0 { online::LEAST_SAMPLES } else { 1 };
        if groups.iter().map(|group| group.samples.len()).sum::<usize>() < least {
            return Ok(());
        }
        let own = self.families.entry(family.into()).or_default();
        if !own.online_tasks.is_subset(&tasks) {
            own.freeze();
        }
        let trees =
            online::fit(|programs| self.frozen_scores(family, programs), self.training.records > 0, &groups, boost)?;
        let own = self.families.entry(family.into()).or_default();
        own.online = trees;
        own.online_tasks = groups.iter().map(|group| group.task.key()).collect();
        groups.iter().for_each(|group| self.training.note(group.task));
        Ok(())
    }

    /// The scores of all layers but the online one.
    pub(crate) fn frozen_scores(&self, family: &str, programs: &[&Features]) -> Vec<f32> {
        let mut scores = match &self.network {
            Some(network) => network.score(family, programs),
            None => programs.iter().map(|features| prior(features)).collect(),
        };
        if self.model == Model::Blend {
            scores.iter_mut().zip(programs).for_each(|(score, features)| *score = (*score + prior(features)) / 2.0);
        }
        self.add_frozen_trees(family, programs, &mut scores);
        scores
    }

    /// The bundle whose scores are the mean of those of a bundle of trees and of one that is a network alone.
    pub(crate) fn blend(mut trees: Self, network: Self) -> Self {
        trees.scale_frozen_trees(0.5);
        Self { model: Model::Blend, network: network.network, ..trees }
    }

    /// The two that this bundle is the [`blend`](Self::blend) of.
    pub(crate) fn unblend(mut self) -> [Self; 2] {
        let network = Self {
            model: Model::Trunk,
            network: self.network.take(),
            definition: self.definition,
            ..Self::scratch(self.rule, &self.machine)
        };
        self.scale_frozen_trees(2.0);
        [Self { model: Model::Gbdt, ..self }, network]
    }

    fn scale_frozen_trees(&mut self, factor: f32) {
        self.fallback.scale(factor);
        self.families.values_mut().for_each(|family| family.pretrained.scale(factor));
    }

    /// Adds the part of the frozen scores that comes from trees.
    pub(crate) fn add_frozen_trees(&self, family: &str, programs: &[&Features], scores: &mut [f32]) {
        let rows: Vec<&[f32]> = programs.iter().map(|features| features.values()).collect();
        self.fallback.add_to(&rows, scores);
        self.families.get(family).iter().for_each(|own| own.pretrained.add_to(&rows, scores));
    }
}

impl CostModel for Bundle {
    fn score(&self, task: &Task, _schedules: &[Schedule], features: &[Features]) -> Option<Vec<f32>> {
        Bundle::score(self, task, features)
    }

    fn fine_tune(&mut self, family: &str, groups: &[Group]) {
        Bundle::fine_tune(self, family, groups);
    }

    fn definition(&self) -> Definition {
        self.definition
    }

    fn suggest(&self, task: &Task, machine: &Machine) -> Vec<Suggestion> {
        self.stored_schedules.suggest(task, machine)
    }
}
