//! What is known of one task: its space, what was measured, and the best so far.

use crate::samples::Samples;
use crate::suggestions::fitted_suggestions;
use crate::{Forecast, Source};
use foresee_dataset::{Origin, Record};
use foresee_featurize::{Definition, Features};
use foresee_models::{CostModel, Group, pairwise_accuracy};
use foresee_program::{Machine, MachineKey, Schedule, Task};
use foresee_space::{Genome, Space};
use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::hash::{DefaultHasher, Hash, Hasher};

/// Measured schedules that seed the next evolution.
const ELITES: usize = 24;
/// The records that the machine's usual speed is taken from.
const RECENT: usize = 256;
/// A winner that took this many times the best's usual time has met a machine that was not itself.
const DISTURBED: f64 = 1.25;

/// Schedules that differ only in loops of one iteration make the same program, and the same features.
pub(crate) fn program_hash(features: &Features) -> u64 {
    let mut hasher = DefaultHasher::new();
    bytemuck::cast_slice::<f32, u8>(features.values()).hash(&mut hasher);
    hasher.finish()
}

/// What a program costs beside the others of its task: its ratio to the default kernel, which unlike its time does
/// not change with the machine's speed. Seconds serve for a measurer that gives no ratios.
pub(crate) fn cost(record: &Record) -> Option<f64> {
    seconds(record).map(|seconds| usable(record.measurement.versus_default).unwrap_or(seconds))
}

/// A kernel too short for the clock counts as a nanosecond, since costs are divided by.
fn seconds(record: &Record) -> Option<f64> {
    record.seconds().map(|seconds| seconds.max(1e-9))
}

fn usable(ratio: Option<f64>) -> Option<f64> {
    ratio.filter(|ratio| ratio.is_normal() && *ratio > 0.0)
}

pub(crate) struct History {
    pub task: Task,
    pub family: String,
    pub space: Space,
    pub machine: Machine,
    /// The features that the model reads.
    pub definition: Definition,
    /// Records of this machine and toolchain.
    pub trials: usize,
    pub best: Schedule,
    /// Where `best` came from, if this tuner found it.
    pub source: Option<Source>,
    /// The best schedule's cost, once it was measured.
    best_cost: Option<f64>,
    /// The seconds of one unit of cost according to each recent record, and their median.
    units: VecDeque<f64>,
    unit: Option<f64>,
    /// Whether costs are ratios to the default kernel.
    relative: bool,
    pub programs: HashSet<u64>,
    /// The trials of each outline.
    pub outlines: HashMap<u64, u32>,
    /// Whether the model knew tasks like this one before tuning began.
    pub warm: bool,
    /// Whether the search may start from the default and the stored schedules.
    pub is_seeded: bool,
    /// The best schedule of an earlier run on this machine.
    pub proven: Option<Schedule>,
    /// The best schedules of similar tasks, fitted to this one, the most promising first.
    pub suggested: Vec<Genome>,
    /// The winners of a disturbed round, which have no record until they have been timed in the next.
    pub postponed: Vec<(Schedule, Origin)>,
    /// The variants that have been tried.
    pub variants: HashSet<String>,
    /// The fastest first.
    pub elites: Vec<(f64, Genome)>,
    /// The fastest schedule under each other machine and toolchain.
    suggestions: BTreeMap<(MachineKey, String), (f64, Schedule)>,
    samples: Samples,
    other_samples: BTreeMap<(MachineKey, String), Samples>,
    siblings: usize,
}

impl History {
    /// For one of the `siblings` tasks that share the model of `family`.
    pub fn new(task: &Task, family: String, siblings: usize, machine: &Machine) -> Self {
        let space = Space::new(task, machine);
        Self {
            task: task.clone(),
            family,
            best: space.default_schedule().clone(),
            space,
            machine: machine.clone(),
            definition: Definition::default(),
            trials: 0,
            source: None,
            best_cost: None,
            units: VecDeque::new(),
            unit: None,
            relative: false,
            outlines: HashMap::new(),
            warm: false,
            is_seeded: true,
            proven: None,
            suggested: Vec::new(),
            postponed: Vec::new(),
            siblings,
            programs: HashSet::new(),
            variants: HashSet::new(),
            elites: Vec::new(),
            suggestions: BTreeMap::new(),
            samples: Samples::new(machine, siblings),
            other_samples: BTreeMap::new(),
        }
    }

    /// Takes in what `model` knows before anything is measured.
    pub fn consult(&mut self, model: &dyn CostModel) {
        self.definition = model.definition();
        let suggestions = fitted_suggestions(model, &self.task, &self.machine, &self.space);
        self.suggested = suggestions.iter().filter_map(|it| self.space.genome(&it.schedule)).collect();
        self.proven = suggestions.into_iter().find(|it| it.proven).map(|it| it.schedule);
        self.warm = model.score(&self.task, &[], &[]).is_some();
    }

    /// Prepares for Ansor's own search, which starts from nothing and learns from every trial.
    pub fn make_plain(&mut self) {
        self.is_seeded = false;
        self.samples.keep_all();
    }

    /// What has beaten the default in those `others` that have this task's core operator, fitted to this task.
    pub fn borrow_from(&self, others: &[Self]) -> Vec<Genome> {
        let lends = |other: &&Self| {
            other.task.core() == self.task.core()
                && other.task.key() != self.task.key()
                && other.best != *other.space.default_schedule()
        };
        let fit = |other: &Self| self.space.adapt(&other.space, &other.space.genome(&other.best)?);
        others.iter().filter(lends).filter_map(fit).collect()
    }

    /// Where `schedule` came from, if a search proposed it.
    pub fn source_of(&self, schedule: &Schedule) -> Source {
        let mut stored = self.suggested.iter().map(|genome| self.space.schedule(genome)).chain(self.proven.clone());
        if schedule == self.space.default_schedule() {
            Source::Default
        } else if stored.any(|stored| stored == *schedule) {
            Source::Stored
        } else {
            Source::Search
        }
    }

    /// How well `model` ranks the programs of `records`, which it has not learnt from yet.
    pub fn forecast(&self, model: &dyn CostModel, records: &[Record]) -> Option<Forecast> {
        let example = |record: &Record| {
            let features = self.definition.featurize_schedule(&self.task, &record.schedule, &self.machine).ok()?;
            Some((record.schedule.clone(), (features, cost(record))))
        };
        let (schedules, (features, costs)): (Vec<_>, (Vec<_>, Vec<_>)) = records.iter().filter_map(example).unzip();
        let estimates: Vec<f32> = features.iter().map(Features::efficiency).collect();
        let roofline = pairwise_accuracy(&estimates, &costs)?;
        // The search too goes by the estimate while a model knows nothing.
        let scores = model.score(&self.task, &schedules, &features).unwrap_or(estimates);
        Some(Forecast { pairwise: pairwise_accuracy(&scores, &costs)?, roofline })
    }

    /// Takes the doubtful wins out of a round's `records`. A disturbed machine favours other kernels: while two threads
    /// share a core, one that uses a single thread can win. A second win stands, since the machine may have changed for
    /// good.
    pub fn postpone_doubtful(&mut self, records: &mut Vec<Record>) {
        let earlier = std::mem::take(&mut self.postponed);
        let usual = self.latency();
        let is_doubtful = |record: &mut Record| {
            record.won()
                && seconds(record).zip(usual).is_some_and(|(own, usual)| own > DISTURBED * usual)
                && earlier.iter().all(|earlier| earlier.0 != record.schedule)
        };
        self.postponed = records.extract_if(.., is_doubtful).map(|record| (record.schedule, record.origin)).collect();
    }

    /// Takes in a record of this machine and toolchain, and gives the seconds by which it lowered the best. Records
    /// must come in the order in which they were made.
    pub fn learn(&mut self, record: &Record) -> f64 {
        self.trials += 1;
        self.variants.insert(record.schedule.variant.clone());
        let genome = self.space.genome(&record.schedule);
        genome.iter().for_each(|genome| *self.outlines.entry(self.space.outline(genome)).or_default() += 1);
        let Ok(features) = self.definition.featurize_schedule(&self.task, &record.schedule, &self.machine) else {
            return 0.0;
        };
        self.programs.insert(program_hash(&features));
        self.samples.push(&record.schedule, features, cost(record));
        let (Some(seconds), Some(mut cost)) = (seconds(record), cost(record)) else { return 0.0 };
        let unit = self.note_unit(seconds / cost);
        self.relative = usable(record.measurement.versus_default).is_some();
        // Until something beats it, the best is the default kernel.
        self.best_cost = self.best_cost.or(self.relative.then_some(1.0));
        let before = self.best_cost;
        // A direct comparison with the best says more than two costs do. It also measures the best again, which
        // corrects a first timing that was disturbed.
        if let (Some(ratio), Some(best)) = (usable(record.measurement.versus_best), &mut self.best_cost) {
            // `cost / ratio` is the new reading. It moves the estimate a quarter of the way, since it is noisy too. But
            // noise mostly slows, so an estimate that is over a tenth above the reading comes down at once.
            *best = (0.75 * *best + 0.25 * cost / ratio).min(1.1 * cost / ratio);
            cost = *best * ratio;
        }
        if record.won() || (record.schedule == self.best && self.best_cost.is_none()) {
            self.best = record.schedule.clone();
            self.best_cost = Some(cost);
        }
        if let Some(genome) = genome {
            self.elites.insert(self.elites.partition_point(|elite| elite.0 <= cost), (cost, genome));
            self.elites.truncate(ELITES);
        }
        before.zip(self.best_cost).map_or(0.0, |(before, after)| (before - after) * unit)
    }

    fn note_unit(&mut self, unit: f64) -> f64 {
        self.units.truncate(RECENT - 1);
        self.units.push_front(unit);
        let mut units = Vec::from(self.units.clone());
        *self.unit.insert(*units.select_nth_unstable_by(self.units.len() / 2, f64::total_cmp).1)
    }

    /// Takes the fastest record for the best, for when candidates are not timed against it.
    pub fn adopt_fastest(&mut self) {
        if let Some((cost, genome)) = self.elites.first() {
            self.best = self.space.schedule(genome);
            self.best_cost = Some(*cost);
        }
    }

    /// The best schedule's seconds at the machine's usual speed, once it was measured.
    pub fn latency(&self) -> Option<f64> {
        Some(self.best_cost? * self.unit?)
    }

    /// The best schedule's time over the default kernel's, if the measurer gives such ratios.
    pub fn versus_default(&self) -> Option<f64> {
        self.best_cost.filter(|_| self.relative)
    }

    /// Takes in a record of another machine or toolchain, which trains models and suggests a candidate.
    pub fn learn_from_elsewhere(&mut self, record: &Record, machine: &Machine) {
        let Ok(features) = self.definition.featurize_schedule(&self.task, &record.schedule, machine) else { return };
        let source = (record.machine.clone(), record.toolchain.to_string());
        if let Some(cost) = cost(record).filter(|&own| self.suggestions.get(&source).is_none_or(|best| own < best.0)) {
            self.suggestions.insert(source.clone(), (cost, record.schedule.clone()));
        }
        let samples = self.other_samples.entry(source).or_insert_with(|| Samples::new(machine, self.siblings));
        samples.push(&record.schedule, features, cost(record));
    }

    /// The schedules that were best for this very task in other runs, and under other machines and toolchains.
    pub fn best_elsewhere(&self) -> impl Iterator<Item = &Schedule> {
        self.proven.iter().chain(self.suggestions.values().map(|best| &best.1))
    }

    fn groups(&self) -> impl Iterator<Item = Group<'_>> {
        std::iter::once(&self.samples).chain(self.other_samples.values()).map(|samples| samples.group(&self.task))
    }
}

/// Fits the model of `family` to everything known of its tasks.
pub(crate) fn fine_tune<'a>(model: &mut dyn CostModel, family: &str, histories: impl IntoIterator<Item = &'a History>) {
    let groups: Vec<_> =
        histories.into_iter().filter(|history| history.family == family).flat_map(History::groups).collect();
    model.fine_tune(family, &groups);
}
