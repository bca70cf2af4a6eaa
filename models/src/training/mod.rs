//! Pretraining a bundle on a dataset.
//!
//! Some tasks are set aside, and training goes on until it stops gaining on them. A short last stretch then learns from
//! those tasks too. `split` sets them aside, `trees` and `network` train the two kinds of model, `stopping` decides when
//! to stop, and `curve` keeps how it went. `adapting` guards a bundle that training goes on from.

mod adapting;
mod curve;
mod network;
mod options;
mod split;
mod stopping;
mod trees;

use std::collections::{BTreeSet, HashSet};

use foresee_dataset::{Dataset, HoldOut, MeasuredProgram, RecordIndex, RecordSource, Tally};
use foresee_program::{Machine, Task, TaskKey};
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_pcg::Pcg64Mcg;
use rayon::prelude::*;

use self::adapting::{LEAST_GROUPS, Parts, adaptation, is_clear_gain};
pub use self::curve::{CurvePoint, LearningCurve};
pub use self::options::{TrainOptions, Validation};
use self::split::Split;
use crate::error::{ModelError, Result};
use crate::examples::{Examples, choose_among, choose_machine, measured_machines, processors_named};
use crate::metrics::Ranking;
use crate::neural::Architecture;
use crate::stored_schedules::{self, TaskSchedules};
use crate::{Bundle, CompilerServices, Maker, Model, Provenance, Scores, TreeTrainer};

/// Training takes about 10 kB for each record.
const MAX_RECORDS: usize = 500_000;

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
    curves: Vec<LearningCurve>,
    progress: &'a mut dyn FnMut(TrainProgress),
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

    /// Trains the bundle, and notes in it how it did on the watched tasks while they were new to it. It also says
    /// whether it has new models, which one that goes on from a parent gets only for a clear gain.
    fn run(mut self, split: &Split) -> Result<(Bundle, bool)> {
        let parent = self.options.init.is_some().then(|| self.bundle.clone());
        let [before, after] = if self.bundle.model == Model::Blend {
            let [trees, network] = self.bundle.clone().unblend();
            let [trees_before, trees] = self.fit(trees, split)?;
            let [network_before, network] = self.fit(network, split)?;
            [Bundle::blend(trees_before, network_before), Bundle::blend(trees, network)]
        } else {
            self.fit(self.bundle.clone(), split)?
        };
        let is_unwatched = matches!(self.options.validation, Validation::Share(0.0));
        let kept = parent.filter(|parent| !is_unwatched && !is_clear_gain(parent, &before, &split.watched));
        let models_changed = kept.is_none();
        let [before, after] = kept.map_or([before, after], |parent| [parent.clone(), parent]);
        let validation = scores_on(&before, &split.watched);
        let validation_sample = before.draw_validation_sample(&split.watched, true, &split.learnt);
        let validation_sample =
            validation_sample.or_else(|| after.draw_validation_sample(&split.learnt, false, &split.learnt));
        Ok((Bundle { validation, validation_sample, curves: self.curves, ..after }, models_changed))
    }
}

/// How `bundle` ranks `groups`, which count alike.
fn scores_on(bundle: &Bundle, groups: &[&Examples]) -> Option<Scores> {
    let rank = |it: &&Examples| {
        let scores = bundle.frozen_scores(&bundle.rule.family(it.task), &it.all_features());
        Some((Ranking::new(&scores, &it.seconds())?, 1.0))
    };
    Scores::of(&groups.iter().filter_map(rank).collect::<Vec<_>>())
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

/// The groups of a validation dataset: those of the training's `machines`, or if it has none, those of their kind.
fn validation_examples<'a>(
    dataset: &'a Dataset,
    bundle: &Bundle,
    machines: &[&Machine],
    is_wanted: impl Fn(&Task, &Machine) -> bool,
) -> Vec<Examples<'a>> {
    let shares_one = dataset.machines().iter().any(|machine| machines.contains(&machine));
    let fits = |it: &&Machine| if shares_one { machines.contains(it) } else { it.is_same_kind(&bundle.machine) };
    let mut examples = Vec::new();
    for machine in dataset.machines().iter().filter(fits) {
        for task in dataset.tasks().iter().filter(|task| is_wanted(task, machine)) {
            let groups = dataset.comparable(task, machine).into_iter();
            examples.extend(groups.filter_map(|it| Examples::new(dataset, task, it, machine, bundle.definition)));
        }
    }
    examples
}

impl Bundle {
    /// Stores the best schedules of the groups that were learnt from, and notes what was seen.
    fn take_stock(
        &mut self,
        mut learnt: Vec<&Examples>,
        watched: &[&Examples],
        catalog: &Dataset,
        services: &dyn CompilerServices,
    ) {
        // The best of many programs is worth more than the best of a few, so those are kept if there is no room for all.
        learnt.sort_by_key(|it| std::cmp::Reverse(it.len()));
        let of_task = |it: &&Examples| TaskSchedules::of(it.dataset, it.task, it.machine, &it.programs, services);
        self.stored_schedules.extend(learnt.par_iter().take(stored_schedules::MAX_TASKS).filter_map(of_task).collect());
        for examples in &learnt {
            self.families.entry(self.rule.family(examples.task)).or_default();
        }
        // A watched task has chosen where training stopped, so it is not new to the bundle either.
        for Examples { task, machine, .. } in learnt.iter().chain(watched) {
            self.training.note(task);
            self.training.note_machine(machine);
        }
        let used: BTreeSet<TaskKey> = learnt.iter().map(|examples| examples.task.key()).collect();
        let networks = catalog.networks().iter().filter(|it| it.tasks.iter().any(|(key, _)| used.contains(key)));
        self.training.networks.extend(networks.map(|network| catalog.base_label(network)));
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
    let catalog = source.catalog();
    let twins_of = |names: &[String]| {
        let mut twins = HoldOut::default();
        names.iter().try_for_each(|name| twins.add(catalog, name, &options.dims, services)).map(|()| twins)
    };
    let hold_out = twins_of(&options.hold_out)?;
    let watched_networks = twins_of(if let Validation::Networks(names) = &options.validation { names } else { &[] })?;
    if let Validation::Networks(names) = &options.validation
        && let Some(name) = names.iter().find(|name| options.hold_out.contains(name))
    {
        return Err(ModelError::HeldOutValidation(name.clone()));
    }
    let held_processors = processors_named(catalog, &options.hold_out_machines)?;
    let is_allowed =
        |task: &Task, machine: &Machine| !hold_out.contains(task) && !held_processors.contains(&machine.processor());
    let index = RecordIndex::of(source)?;
    let machines = training_machines(&index, options.machine.as_deref(), &held_processors)?;
    let mut initial = initial(options, machines.first().ok_or_else(no_data)?)?;
    options.check(&initial)?;
    initial.stored_schedules.retain(is_allowed);
    let (trees, networks) = options.device.trainers(initial.model, services)?;

    let keys: Vec<_> = machines.iter().map(|machine| machine.key()).collect();
    let is_used = |tally: &&Tally| {
        keys.contains(&tally.machine) && catalog.task(tally.task).is_some_and(|task| !hold_out.contains(task))
    };
    let tallies: Vec<&Tally> = index.tallies().iter().filter(is_used).collect();
    let quota = quota(&tallies, options.max_records.unwrap_or(MAX_RECORDS));
    if quota < usize::MAX {
        progress(TrainProgress { stage: "drawing a sample of each task", done: 0, most: quota, merit: None });
    }
    let dataset =
        &index.gather(&tallies.into_iter().map(|tally| (tally, quota)).collect::<Vec<_>>(), options.seed)?.dataset;

    let given_examples = match &options.validation {
        Validation::Dataset(given) => validation_examples(given, &initial, &machines, is_allowed),
        _ => Vec::new(),
    };
    let given: HashSet<_> = (given_examples.iter())
        .flat_map(|it| (0..it.len()).map(|n| (it.task.key(), it.machine.key(), &it.record(n).schedule)))
        .collect();

    let mut rng = Pcg64Mcg::seed_from_u64(options.seed);
    let mut examples = Vec::new();
    for (done, task) in dataset.tasks().iter().enumerate() {
        progress(TrainProgress { stage: "featurizing tasks", done, most: dataset.tasks().len(), merit: None });
        for machine in &machines {
            for mut programs in dataset.comparable(task, machine) {
                let (task_key, machine_key) = (task.key(), machine.key());
                let schedule = |program: &MeasuredProgram| &dataset.records()[program.records[0]].schedule;
                programs.retain(|program| !given.contains(&(task_key, machine_key.clone(), schedule(program))));
                if let Some(share) = options.sample {
                    programs.shuffle(&mut rng);
                    programs.truncate(((programs.len() as f64 * share).round() as usize).max(2));
                }
                examples.extend(Examples::new(dataset, task, programs, machine, initial.definition));
            }
        }
    }
    let parts;
    let split = match &options.validation {
        Validation::Share(share) => {
            let drawn = Split::draw(&examples, *share, &mut rng);
            if options.init.is_some() && *share > 0.0 && drawn.watched.len() < LEAST_GROUPS {
                parts = Parts::of(&examples);
                parts.split()
            } else {
                drawn
            }
        }
        Validation::Networks(_) => {
            let (watched, learnt) = examples.iter().partition(|it| watched_networks.contains(it.task));
            Split { learnt, watched, keeps_apart: true }
        }
        Validation::Dataset(_) => {
            Split { learnt: examples.iter().collect(), watched: given_examples.iter().collect(), keeps_apart: true }
        }
    };
    if split.learnt.is_empty() {
        return Err(if split.keeps_apart && !split.watched.is_empty() {
            ModelError::OnlyValidation
        } else {
            no_data()
        });
    }
    if split.keeps_apart && split.watched.is_empty() {
        return Err(ModelError::NoData("validate on"));
    }

    let trainer = Trainer { bundle: initial.clone(), options, trees, networks, rng, curves: Vec::new(), progress };
    let (mut bundle, models_changed) = trainer.run(&split)?;
    let learnt: Vec<&Examples> = if split.keeps_apart { split.learnt.clone() } else { examples.iter().collect() };
    let programs = learnt.iter().flat_map(|it| &it.programs).filter(|_| models_changed);
    let records = programs.map(|program| program.records.len()).sum();
    bundle.training.records += records;
    bundle.take_stock(learnt, &split.watched, catalog, services);
    bundle.training.claim(&options.hold_out, &hold_out, &held_processors);
    bundle.training.seed = options.seed;
    let provenance = Provenance {
        dataset: catalog.hash().map(String::from),
        options: options.recorded(&bundle),
        adaptation: options.init.as_ref().and_then(|_| adaptation(&initial, &bundle, &split, models_changed)),
        ..Provenance::new(Maker::Train, options.init.as_ref().map(Bundle::id), options.seed, records)
    };
    bundle.history.push(provenance);
    Ok(bundle)
}
