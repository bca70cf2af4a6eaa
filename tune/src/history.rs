//! What is known of one task: its space, what was measured, and the best so far.

use foresee_dataset::Record;
use foresee_featurize::{Features, featurize_schedule};
use foresee_models::{CostModel, Group, Sample};
use foresee_program::{Machine, MachineKey, Schedule, Task};
use foresee_space::{Genome, Space};
use std::collections::{BTreeMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};

/// Measured schedules that seed the next evolution.
const ELITES: usize = 24;

/// Schedules that differ only in loops of one iteration make the same program, and the same features.
pub(crate) fn program_hash(features: &Features) -> u64 {
    let mut hasher = DefaultHasher::new();
    bytemuck::cast_slice::<f32, u8>(features.values()).hash(&mut hasher);
    hasher.finish()
}

/// What a program costs beside the others of its task: its ratio to the default kernel, which unlike its time does
/// not change with the machine's speed. Seconds serve for a measurer that gives no ratios.
fn cost(record: &Record) -> Option<f64> {
    seconds(record).map(|seconds| usable(record.measurement.versus_default).unwrap_or(seconds))
}

/// A kernel too short for the clock counts as a nanosecond, since costs are divided by.
fn seconds(record: &Record) -> Option<f64> {
    record.seconds().map(|seconds| seconds.max(1e-9))
}

fn usable(ratio: Option<f64>) -> Option<f64> {
    ratio.filter(|ratio| ratio.is_normal() && *ratio > 0.0)
}

/// Programs with their costs.
type Samples = Vec<(Features, Option<f64>)>;

pub(crate) struct History {
    pub task: Task,
    pub family: String,
    pub space: Space,
    pub machine: Machine,
    /// Records of this machine and toolchain.
    pub trials: usize,
    pub best: Schedule,
    /// The best schedule's cost, once it was measured.
    best_cost: Option<f64>,
    /// The seconds of one unit of cost according to each record, in rising order.
    units: Vec<f64>,
    pub programs: HashSet<u64>,
    /// The variants that have been tried.
    pub variants: HashSet<String>,
    /// The fastest first.
    pub elites: Vec<(f64, Genome)>,
    /// The fastest schedule under each other machine and toolchain.
    suggestions: BTreeMap<(MachineKey, String), (f64, Schedule)>,
    samples: Samples,
    other_samples: BTreeMap<(MachineKey, String), Samples>,
}

impl History {
    pub fn new(task: &Task, family: String, machine: &Machine) -> Self {
        let space = Space::new(task, machine);
        Self {
            task: task.clone(),
            family,
            best: space.default_schedule().clone(),
            space,
            machine: machine.clone(),
            trials: 0,
            best_cost: None,
            units: Vec::new(),
            programs: HashSet::new(),
            variants: HashSet::new(),
            elites: Vec::new(),
            suggestions: BTreeMap::new(),
            samples: Vec::new(),
            other_samples: BTreeMap::new(),
        }
    }

    /// Takes in a record of this machine and toolchain. Records must come in the order in which they were made.
    pub fn learn(&mut self, record: &Record) {
        self.trials += 1;
        self.variants.insert(record.schedule.variant.clone());
        let Ok(features) = featurize_schedule(&self.task, &record.schedule, &self.machine) else { return };
        self.programs.insert(program_hash(&features));
        self.samples.push((features, cost(record)));
        let (Some(seconds), Some(mut cost)) = (seconds(record), cost(record)) else { return };
        self.units.insert(self.units.partition_point(|&unit| unit < seconds / cost), seconds / cost);
        // A direct comparison with the best says more than two costs do. It also measures the best again, which corrects a
        // first timing that was disturbed.
        if let (Some(ratio), Some(best)) = (usable(record.measurement.versus_best), &mut self.best_cost) {
            *best = (0.75 * *best + 0.25 * cost / ratio).min(1.1 * cost / ratio);
            cost = *best * ratio;
        }
        let won = record.measurement.versus_best.is_some_and(|ratio| ratio < 1.0);
        if won || (record.schedule == self.best && self.best_cost.is_none()) {
            (self.best, self.best_cost) = (record.schedule.clone(), Some(cost));
        }
        if let Some(genome) = self.space.genome(&record.schedule) {
            self.elites.insert(self.elites.partition_point(|elite| elite.0 <= cost), (cost, genome));
            self.elites.truncate(ELITES);
        }
    }

    /// Takes the fastest record for the best, for when candidates are not timed against it.
    pub fn adopt_fastest(&mut self) {
        if let Some((cost, genome)) = self.elites.first() {
            (self.best, self.best_cost) = (self.space.schedule(genome), Some(*cost));
        }
    }

    /// The best schedule's seconds at the machine's usual speed, once it was measured.
    pub fn latency(&self) -> Option<f64> {
        Some(self.best_cost? * self.units.get(self.units.len() / 2)?)
    }

    /// Takes in a record of another machine or toolchain, which trains models and suggests a candidate.
    pub fn learn_from_elsewhere(&mut self, record: &Record, machine: &Machine) {
        let Ok(features) = featurize_schedule(&self.task, &record.schedule, machine) else { return };
        let source = (record.machine.clone(), record.toolchain.to_string());
        if let Some(cost) = cost(record).filter(|&own| self.suggestions.get(&source).is_none_or(|best| own < best.0)) {
            self.suggestions.insert(source.clone(), (cost, record.schedule.clone()));
        }
        self.other_samples.entry(source).or_default().push((features, cost(record)));
    }

    /// What is worth measuring before any search: the default, and what was best elsewhere.
    pub fn openings(&self) -> impl Iterator<Item = Schedule> {
        std::iter::once(self.space.default_schedule().clone())
            .chain(self.suggestions.values().map(|best| best.1.clone()))
    }

    fn groups(&self) -> impl Iterator<Item = Group<'_>> {
        std::iter::once(&self.samples).chain(self.other_samples.values()).map(|samples| Group {
            task: &self.task,
            samples: samples.iter().map(|(features, seconds)| Sample { features, seconds: *seconds }).collect(),
        })
    }
}

/// Fits the model of `family` to everything known of its tasks.
pub(crate) fn fine_tune<'a>(model: &mut dyn CostModel, family: &str, histories: impl IntoIterator<Item = &'a History>) {
    let groups: Vec<_> =
        histories.into_iter().filter(|history| history.family == family).flat_map(History::groups).collect();
    model.fine_tune(family, &groups);
}
