//! Pretraining a bundle on a dataset.
//!
//! Some tasks are set aside, and training goes on until it stops gaining on them. A short last stretch then learns from
//! those tasks too. `trees` and `network` do this for the two kinds of model, and `stopping` decides when to stop.

mod network;
mod stopping;
mod trees;

use std::collections::{BTreeMap, BTreeSet};

use foresee_dataset::{Dataset, HoldOut, RecordIndex, RecordSource, Tally, TwinKey};
use foresee_program::{FamilyRule, Machine, Task, TaskKey};
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_pcg::Pcg64Mcg;
use rayon::prelude::*;

use crate::error::{ModelError, Result};
use crate::examples::{Examples, choose_among, choose_machine, comparable, measured_machines, processors_named};
use crate::metrics::Ranking;
use crate::neural::Architecture;
use crate::stored_schedules::{self, TaskSchedules};
use crate::{Bundle, CompilerServices, Device, Loss, Model, Scores, TreeTrainer};

/// Of each core operator's layers, one in this many is set aside, and at least one if there are `MIN_TO_VALIDATE`.
const VALIDATION_STEP: usize = 8;
const MIN_TO_VALIDATE: usize = 5;
/// Training takes about 10 kB for each record.
const MAX_RECORDS: usize = 500_000;

/// What to train, on what, and from where.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct TrainOptions {
    /// By default that of `init`, or else [`Model::default`].
    pub model: Option<Model>,
    /// What training minimizes: by default regression, or for [`Model::Mlp`] ranking, as in TenSet.
    pub loss: Option<Loss>,
    /// How tasks are sorted into families; by default as in `init`, or else by core operator.
    pub rule: Option<FamilyRule>,
    /// Networks that the bundle must not see, as [`HoldOut`] defines it.
    pub hold_out: Vec<String>,
    /// Sizes for held-out files that do not open at the usual ones.
    pub dims: BTreeMap<String, i64>,
    /// Machines, named as in `machine`, whose processors the bundle must not see at any vector width or thread count.
    pub hold_out_machines: Vec<String>,
    /// A bundle to continue from, as when adapting it to another machine.
    pub init: Option<Bundle>,
    /// The machine whose records are used: the start of its key, part of its description, or `all`. It may be left out
    /// if one has over twice the records of any other.
    pub machine: Option<String>,
    /// Trains on this share of each task's programs.
    pub sample: Option<f64>,
    /// The most records to read, drawn evenly from the tasks; by default 500,000.
    pub max_records: Option<usize>,
    /// The most epochs of a network, or trees of a layer.
    pub rounds: Option<usize>,
    /// What trains it.
    pub device: Device,
    /// On the CPU, the same data, options and seed give the same bundle.
    pub seed: u64,
}

/// How far [`train`] has come.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct TrainProgress<'a> {
    /// What is being trained.
    pub stage: &'a str,
    /// Its epochs or trees so far.
    pub done: usize,
    /// The most that it will get.
    pub most: usize,
    /// What early stopping watches, from 0 to 1, if there are tasks to watch.
    pub merit: Option<f64>,
}

/// The state of one call of [`train`].
struct Trainer<'a> {
    bundle: Bundle,
    options: &'a TrainOptions,
    trees: TreeTrainer,
    networks: crate::neural::NetworkTrainer,
    rng: Pcg64Mcg,
    progress: &'a mut dyn FnMut(TrainProgress),
}

/// The groups to learn from, and those to watch.
#[derive(Default)]
struct Split<'a> {
    learnt: Vec<&'a Examples<'a>>,
    watched: Vec<&'a Examples<'a>>,
}

impl<'a> Split<'a> {
    /// Sets tasks aside with their twins. Splitting records within a task would say nothing about a new network.
    fn new(examples: &'a [Examples<'a>], rng: &mut Pcg64Mcg) -> Self {
        let mut tasks: Vec<&Task> = examples.iter().map(|it| it.task).collect();
        // The draw must not depend on the order of the dataset's tasks.
        tasks.sort_by_cached_key(|task| task.core_key());
        let mut cores: BTreeMap<&str, Vec<TwinKey>> = BTreeMap::new();
        let mut listed = BTreeSet::new();
        for task in tasks {
            let key = TwinKey::of(task).into_iter().next().filter(|key| listed.insert(key.clone()));
            cores.entry(task.core()).or_default().extend(key);
        }
        let mut aside = BTreeSet::new();
        for mut keys in cores.into_values().filter(|keys| keys.len() >= MIN_TO_VALIDATE) {
            let count = (keys.len() / VALIDATION_STEP).max(1);
            aside.extend(keys.partial_shuffle(rng, count).0.iter().cloned());
        }
        let (watched, learnt) =
            examples.iter().partition(|it| TwinKey::of(it.task).iter().any(|key| aside.contains(key)));
        Self { learnt, watched }
    }

    /// Everything to learn from, and nothing to watch.
    fn joined(&self) -> Self {
        Self { learnt: [&self.learnt[..], &self.watched].concat(), watched: Vec::new() }
    }
}

impl Trainer<'_> {
    fn frozen_scores(&self, examples: &Examples) -> Vec<f32> {
        self.bundle.frozen_scores(&self.bundle.rule.family(examples.task), &examples.all_features())
    }

    /// Trains `bundle`, which is trees or a network. Gives it as it was before it learnt from the watched tasks, and
    /// after.
    fn fit(&mut self, bundle: Bundle, split: &Split) -> Result<[Bundle; 2]> {
        self.bundle = bundle;
        let before = match Architecture::of(self.bundle.model) {
            Some(architecture) => self.train_network(architecture, split)?,
            None => self.train_trees(split)?,
        };
        Ok([before, self.bundle.clone()])
    }

    /// Trains the bundle, and notes in it how it did on the watched tasks while they were new to it.
    fn run(mut self, dataset: &Dataset, split: &Split) -> Result<Bundle> {
        let [before, after] = if self.bundle.model == Model::Blend {
            let [trees, network] = self.bundle.clone().unblend();
            let [trees_before, trees] = self.fit(trees, split)?;
            let [network_before, network] = self.fit(network, split)?;
            [Bundle::blend(trees_before, network_before), Bundle::blend(trees, network)]
        } else {
            self.fit(self.bundle.clone(), split)?
        };
        self.bundle = before;
        let rank = |it: &&Examples| Some((Ranking::new(&self.frozen_scores(it), &it.seconds())?, 1.0));
        let validation = Scores::of(&split.watched.iter().filter_map(rank).collect::<Vec<_>>());
        let validation_sample = self.bundle.draw_validation_sample(dataset, &split.watched, true);
        let validation_sample =
            validation_sample.or_else(|| after.draw_validation_sample(dataset, &split.learnt, false));
        Ok(Bundle { validation, validation_sample, ..after })
    }
}

/// The bundle that training starts from.
fn initial(options: &TrainOptions, machine: &Machine) -> Result<Bundle> {
    let Some(init) = &options.init else {
        let scratch = Bundle::scratch(options.rule.unwrap_or_default(), machine);
        return Ok(Bundle { model: options.model.unwrap_or_default(), ..scratch });
    };
    if let Some(wanted) = options.rule.filter(|&wanted| wanted != init.rule) {
        return Err(ModelError::RuleMismatch { initial: init.rule, wanted });
    }
    if let Some(wanted) = options.model.filter(|&wanted| wanted != init.model()) {
        return Err(ModelError::ModelMismatch { initial: init.model(), wanted });
    }
    let mut bundle = Bundle { machine: machine.clone(), ..init.clone() };
    bundle.families.values_mut().for_each(|family| family.freeze());
    Ok(bundle)
}

/// The most records of one tally with which all of `tallies` come to at most `total`, but at least two.
fn quota(tallies: &[&Tally], mut total: usize) -> usize {
    let mut sizes: Vec<usize> = tallies.iter().map(|tally| tally.records).collect();
    sizes.sort_unstable();
    for (done, &size) in sizes.iter().enumerate() {
        match total / (sizes.len() - done) {
            share if share < size => return share.max(2),
            _ => total -= size,
        }
    }
    usize::MAX
}

impl Bundle {
    /// A notice for each network and processor that `options` held out of `catalog`, and that this bundle, trained
    /// under them, cannot claim.
    pub fn unmet_hold_outs(&self, catalog: &Dataset, options: &TrainOptions) -> Result<Vec<String>> {
        let processors = processors_named(catalog, &options.hold_out_machines)?;
        let processors = processors.difference(&self.training.held_out_processors);
        let networks = options.hold_out.iter().filter(|name| !self.training.held_out.contains(name));
        let networks = networks
            .map(|name| format!("{name} is not held out: the initial bundle may have seen its tasks or their twins"));
        let processors =
            processors.map(|name| format!("{name} is not held out: the initial bundle has learnt from it"));
        Ok(networks.chain(processors).collect())
    }
}

/// The machines to learn from, that with the most timings first.
fn training_machines<'a>(
    index: &RecordIndex<'a>,
    wanted: Option<&str>,
    held: &BTreeSet<String>,
) -> Result<Vec<&'a Machine>> {
    let is_kept = |machine: &Machine| !held.contains(&machine.processor());
    let mut kept = measured_machines(index);
    kept.retain(|(machine, _)| is_kept(machine));
    let asks_for_held = || choose_machine(index, wanted, None).is_ok_and(|it| it.is_some_and(|it| !is_kept(it)));
    let nothing_left = || ModelError::OnlyHeldOutProcessors(held.iter().cloned().collect());
    if kept.is_empty() && !held.is_empty() {
        return Err(nothing_left());
    }
    if wanted == Some("all") {
        return Ok(kept.into_iter().map(|(machine, _)| machine).collect());
    }
    match choose_among(kept, wanted, None) {
        Err(ModelError::UnknownMachine { .. }) if asks_for_held() => Err(nothing_left()),
        chosen => Ok(chosen?.into_iter().collect()),
    }
}

/// Trains a model of all families, and each family's corrections to it. The records need not fit in memory.
pub fn train(
    source: &dyn RecordSource,
    options: &TrainOptions,
    services: &dyn CompilerServices,
    progress: &mut dyn FnMut(TrainProgress),
) -> Result<Bundle> {
    let no_data = || ModelError::NoData("train on");
    if let Some(share) = options.sample.filter(|&share| !(share > 0.0 && share <= 1.0)) {
        return Err(ModelError::BadShare(share));
    }
    let mut hold_out = HoldOut::default();
    options.hold_out.iter().try_for_each(|name| hold_out.add(source.catalog(), name, &options.dims, services))?;
    let held_processors = processors_named(source.catalog(), &options.hold_out_machines)?;
    let index = RecordIndex::of(source)?;
    let machines = training_machines(&index, options.machine.as_deref(), &held_processors)?;
    let mut bundle = initial(options, machines.first().ok_or_else(no_data)?)?;
    bundle
        .stored_schedules
        .retain(|task, machine| !hold_out.contains(task) && !held_processors.contains(&machine.processor()));
    let (trees, networks) = options.device.trainers(bundle.model, services)?;

    let keys: Vec<_> = machines.iter().map(|machine| machine.key()).collect();
    let is_used = |tally: &&Tally| {
        keys.contains(&tally.machine) && source.catalog().task(tally.task).is_some_and(|task| !hold_out.contains(task))
    };
    let tallies: Vec<&Tally> = index.tallies().iter().filter(is_used).collect();
    let quota = quota(&tallies, options.max_records.unwrap_or(MAX_RECORDS));
    if quota < usize::MAX {
        progress(TrainProgress { stage: "drawing a sample of each task", done: 0, most: quota, merit: None });
    }
    let dataset =
        &index.gather(&tallies.into_iter().map(|tally| (tally, quota)).collect::<Vec<_>>(), options.seed)?.dataset;

    let mut rng = Pcg64Mcg::seed_from_u64(options.seed);
    let mut examples = Vec::new();
    for (done, task) in dataset.tasks().iter().enumerate() {
        progress(TrainProgress { stage: "featurizing tasks", done, most: dataset.tasks().len(), merit: None });
        for machine in &machines {
            for mut programs in comparable(dataset, task, machine) {
                if let Some(share) = options.sample {
                    programs.shuffle(&mut rng);
                    programs.truncate(((programs.len() as f64 * share).round() as usize).max(2));
                }
                examples.extend(Examples::new(dataset, task, programs, machine, bundle.definition));
            }
        }
    }
    if examples.is_empty() {
        return Err(no_data());
    }
    let split = Split::new(&examples, &mut rng);
    let mut bundle = Trainer { bundle, options, trees, networks, rng, progress }.run(dataset, &split)?;
    let of_task = |it: &Examples| TaskSchedules::of(dataset, it.task, it.machine, &it.programs, services);
    // The best of many programs is worth more than the best of a few, so those are kept if there is no room for all.
    let mut thorough: Vec<&Examples> = examples.iter().collect();
    thorough.sort_by_key(|it| std::cmp::Reverse(it.len()));
    thorough.truncate(stored_schedules::MAX_TASKS);
    bundle.stored_schedules.extend(thorough.into_par_iter().filter_map(of_task).collect());
    for Examples { task, machine, programs, .. } in &examples {
        bundle.families.entry(bundle.rule.family(task)).or_default();
        bundle.training.note(task);
        bundle.training.note_machine(machine);
        bundle.training.records += programs.iter().map(|program| program.records.len()).sum::<usize>();
    }
    let used: BTreeSet<TaskKey> = examples.iter().map(|examples| examples.task.key()).collect();
    let networks =
        source.catalog().networks().iter().filter(|network| network.tasks.iter().any(|(key, _)| used.contains(key)));
    bundle.training.networks.extend(networks.map(|network| source.catalog().base_label(network)));
    bundle.training.claim(&options.hold_out, &hold_out, &held_processors);
    bundle.training.seed = options.seed;
    Ok(bundle)
}
