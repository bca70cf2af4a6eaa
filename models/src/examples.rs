//! A dataset's records as groups of featurized programs.

use std::collections::{BTreeSet, HashMap, HashSet};

use foresee_dataset::{Dataset, MeasuredProgram, Record, RecordIndex, StoredNetwork};
use foresee_featurize::{Definition, Features};
use foresee_program::{Machine, MachineKey, Task, TaskKey};
use rayon::prelude::*;

use crate::error::{ModelError, Result};
use crate::gbdt::Packs;
use crate::{Group, Sample, loss};

/// The machines that have timings, each with their number, that with the most first.
pub(crate) fn measured_machines<'a>(index: &RecordIndex<'a>) -> Vec<(&'a Machine, usize)> {
    let mut counts: HashMap<&MachineKey, usize> = HashMap::new();
    index.tallies().iter().for_each(|tally| *counts.entry(&tally.machine).or_default() += tally.timed);
    let counted =
        |machine: &'a Machine| Some((machine, counts.get(&machine.key()).copied().filter(|&count| count > 0)?));
    let mut machines: Vec<_> = index.catalog().machines().iter().filter_map(counted).collect();
    machines.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
    machines
}

/// The machine that `wanted` names by the start of its key or by part of its description. Without a name, `preferred`
/// if it has timings, or else one that has over twice as many as any other.
pub(crate) fn choose_machine<'a>(
    index: &RecordIndex<'a>,
    wanted: Option<&str>,
    preferred: Option<&Machine>,
) -> Result<Option<&'a Machine>> {
    choose_among(measured_machines(index), wanted, preferred)
}

/// What [`choose_machine`] does, among some of the [`measured_machines`].
pub(crate) fn choose_among<'a>(
    measured: Vec<(&'a Machine, usize)>,
    wanted: Option<&str>,
    preferred: Option<&Machine>,
) -> Result<Option<&'a Machine>> {
    let (machines, counts): (Vec<&Machine>, Vec<usize>) = measured.into_iter().unzip();
    let Some(wanted) = wanted.filter(|_| !machines.is_empty()) else {
        let has_most = |_: &&Machine| counts.get(1).is_none_or(|second| counts[0] > 2 * second);
        let preferred = machines.iter().copied().find(|&machine| Some(machine) == preferred);
        return match preferred.or(machines.first().copied().filter(has_most)) {
            None if !machines.is_empty() => Err(ModelError::SeveralMachines(describe(&machines))),
            chosen => Ok(chosen),
        };
    };
    // A whole name may be a part of another.
    if let [machine] = machines.iter().copied().filter(|machine| machine.cpu == wanted).collect::<Vec<_>>()[..] {
        return Ok(Some(machine));
    }
    match machines.iter().copied().filter(|machine| is_named(machine, wanted)).collect::<Vec<_>>()[..] {
        [] => Err(ModelError::UnknownMachine { wanted: wanted.into(), known: describe(&machines) }),
        [machine] => Ok(Some(machine)),
        ref several => Err(ModelError::SeveralMachines(describe(several))),
    }
}

fn is_named(machine: &Machine, wanted: &str) -> bool {
    let mentions = |text: String| text.to_lowercase().contains(&wanted.to_lowercase());
    machine.key().0.starts_with(wanted) || mentions(machine.to_string()) || machine.processor() == wanted
}

fn describe(machines: &[&Machine]) -> Vec<String> {
    machines.iter().map(|it| format!("{} ({it})", it.key())).collect()
}

/// Every machine of `catalog` that one of `names` matches, by the start of its key or by part of its description.
pub fn machines_named<'a>(catalog: &'a Dataset, names: &[String]) -> Result<Vec<&'a Machine>> {
    let machines: Vec<&Machine> = catalog.machines().iter().collect();
    let mut all = Vec::new();
    for wanted in names {
        // A whole name may be a part of another.
        let is_whole = machines.iter().any(|machine| machine.cpu == *wanted);
        let matches = |machine: &&Machine| if is_whole { machine.cpu == *wanted } else { is_named(machine, wanted) };
        let named: Vec<&Machine> = machines.iter().copied().filter(matches).collect();
        if named.is_empty() {
            return Err(ModelError::UnknownMachine { wanted: wanted.clone(), known: describe(&machines) });
        }
        all.extend(named);
    }
    Ok(all)
}

/// The processors of the [`machines_named`].
pub(crate) fn processors_named(catalog: &Dataset, names: &[String]) -> Result<BTreeSet<String>> {
    Ok(machines_named(catalog, names)?.into_iter().map(Machine::processor).collect())
}

/// How often `networks` run each of their tasks. One size of one graph counts once, however many names it has.
pub(crate) fn weights<'a>(networks: impl IntoIterator<Item = &'a StoredNetwork>) -> HashMap<TaskKey, f64> {
    let mut weights = HashMap::new();
    let mut counted = HashSet::new();
    let is_new = |it: &&'a StoredNetwork| it.graph.is_none() || counted.insert((&it.graph, &it.tasks));
    for &(key, weight) in networks.into_iter().filter(is_new).flat_map(|network| &network.tasks) {
        *weights.entry(key).or_default() += f64::from(weight.max(1));
    }
    weights
}

/// A task's programs under the toolchain that measured the task most, so that it counts once in a score.
pub(crate) fn most_measured(dataset: &Dataset, task: &Task, machine: &Machine) -> Vec<MeasuredProgram> {
    dataset.comparable(task, machine).into_iter().max_by_key(Vec::len).unwrap_or_default()
}

/// Up to `count` of `items`, taken in turns from each core operator, the first of each first.
pub(crate) fn spread<T>(items: Vec<T>, count: usize, task: impl Fn(&T) -> &Task) -> Vec<T> {
    let mut taken: HashMap<String, usize> = HashMap::new();
    let turn = |item: T| (*taken.entry(task(&item).core().into()).and_modify(|turn| *turn += 1).or_default(), item);
    let mut turns: Vec<(usize, T)> = items.into_iter().map(turn).collect();
    turns.sort_by_key(|(turn, _)| *turn);
    turns.into_iter().take(count).map(|(_, item)| item).collect()
}

/// A [`Group`] that owns its features.
#[derive(Clone)]
pub(crate) struct Examples<'a> {
    /// The dataset that the programs' records are in.
    pub dataset: &'a Dataset,
    pub task: &'a Task,
    pub machine: &'a Machine,
    pub programs: Vec<MeasuredProgram>,
    pub features: Vec<Features>,
    pub labels: Vec<f32>,
}

impl<'a> Examples<'a> {
    /// Leaves out the schedules that do not lower, which a model is never asked about. Gives nothing unless two of
    /// the others differ in their result.
    pub fn new(
        dataset: &'a Dataset,
        task: &'a Task,
        programs: Vec<MeasuredProgram>,
        machine: &'a Machine,
        definition: Definition,
    ) -> Option<Self> {
        let example = |program: MeasuredProgram| {
            let features = dataset.records()[program.records[0]].features(definition, task, machine)?;
            Some((program, features))
        };
        let (programs, features) = programs.into_par_iter().filter_map(example).unzip();
        Self::of(dataset, task, machine, programs, features)
    }

    fn of(
        dataset: &'a Dataset,
        task: &'a Task,
        machine: &'a Machine,
        programs: Vec<MeasuredProgram>,
        features: Vec<Features>,
    ) -> Option<Self> {
        let seconds: Vec<_> = programs.iter().map(|program| program.seconds).collect();
        let labels = loss::labels(&seconds).filter(|_| seconds.windows(2).any(|pair| pair[0] != pair[1]))?;
        Some(Self { dataset, task, machine, programs, features, labels })
    }

    /// The programs at `positions`, labelled as if there were no others.
    pub fn part(&self, positions: impl IntoIterator<Item = usize>) -> Option<Self> {
        let example = |n: usize| (self.programs[n].clone(), self.features[n].clone());
        let (programs, features) = positions.into_iter().map(example).unzip();
        Self::of(self.dataset, self.task, self.machine, programs, features)
    }

    pub fn len(&self) -> usize {
        self.programs.len()
    }

    pub fn seconds(&self) -> Vec<Option<f64>> {
        self.programs.iter().map(|program| program.seconds).collect()
    }

    pub fn all_features(&self) -> Vec<&Features> {
        self.features.iter().collect()
    }

    /// What trees learn from, on top of `scores`.
    pub fn packs(&self, scores: Vec<f32>) -> Packs<'_> {
        Packs { programs: self.features.iter().map(Features::values).collect(), scores, labels: &self.labels }
    }

    /// The first record of the program at `position`.
    pub fn record(&self, position: usize) -> &'a Record {
        &self.dataset.records()[self.programs[position].records[0]]
    }

    pub fn group(&self) -> Group<'_> {
        let sample = |n: usize| Sample {
            schedule: &self.record(n).schedule,
            features: &self.features[n],
            seconds: self.programs[n].seconds,
        };
        Group { task: self.task, machine: self.machine, samples: (0..self.len()).map(sample).collect() }
    }
}
