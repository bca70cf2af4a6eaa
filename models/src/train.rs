//! Pretraining a bundle on a dataset.

use std::collections::{BTreeMap, BTreeSet};

use foresee_dataset::{Dataset, HoldOut};
use foresee_graph::FamilyRule;
use foresee_program::TaskKey;
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_pcg::Pcg64Mcg;

use crate::error::{ModelError, Result};
use crate::examples::{Examples, choose_machine, comparable};
use crate::gbdt::BoostParams;
use crate::metrics::Ranking;
use crate::{Bundle, Scores, objective};

/// One task in this many is set aside for validation.
const VALIDATION_STEP: usize = 5;
const FALLBACK_ROUNDS: usize = 200;
const FAMILY_ROUNDS: usize = 80;

/// What to train on, and from where.
#[derive(Clone, Debug, Default)]
pub struct TrainOptions {
    /// How tasks are sorted into families.
    pub rule: FamilyRule,
    /// Networks that the bundle must not see, as [`HoldOut`] defines it.
    pub hold_out: Vec<String>,
    /// A bundle to continue from. It must have the same rule.
    pub init: Option<Bundle>,
    /// The machine whose records are used: the start of its key, or part of its description. It may be left out if
    /// the dataset has only one.
    pub machine: Option<String>,
    /// The same data, options and seed give the same bundle on any number of threads.
    pub seed: u64,
}

/// Trains the model of all families, and then each family's own trees on what it gets wrong there.
pub fn train(dataset: &Dataset, options: &TrainOptions) -> Result<Bundle> {
    let no_data = || ModelError::NoData("train on");
    let hold_out = HoldOut::new(dataset, &options.hold_out)?;
    let machine = choose_machine(dataset, options.machine.as_deref(), None)?.ok_or_else(no_data)?;
    let mut bundle = options.init.clone().unwrap_or_else(|| Bundle::scratch(options.rule, machine));
    if bundle.rule != options.rule {
        return Err(ModelError::RuleMismatch { initial: bundle.rule, wanted: options.rule });
    }
    bundle.machine = machine.clone();
    bundle.families.values_mut().for_each(|family| family.freeze());

    let mut examples = Vec::new();
    for task in dataset.tasks().iter().filter(|task| !hold_out.contains(task)) {
        let groups = comparable(dataset, task, machine);
        examples.extend(groups.iter().filter_map(|records| Examples::new(task, records, machine)));
    }
    let examples: Vec<&Examples> = examples.iter().collect();
    if examples.is_empty() {
        return Err(no_data());
    }
    bundle.validation = validate(&bundle, &examples, options.seed);
    fit(&mut bundle, &examples, options.seed);

    let training = &mut bundle.training;
    examples.iter().for_each(|examples| training.note(examples.task));
    training.records += examples.iter().map(|examples| examples.features.len()).sum::<usize>();
    let used: BTreeSet<TaskKey> = examples.iter().map(|examples| examples.task.key()).collect();
    let networks = dataset.networks().iter().filter(|network| network.tasks.iter().any(|(key, _)| used.contains(key)));
    training.networks.extend(networks.map(|network| network.name.clone()));
    training.held_out = options.hold_out.clone();
    training.seed = options.seed;
    Ok(bundle)
}

fn fit(bundle: &mut Bundle, examples: &[&Examples], seed: u64) {
    let mut families: BTreeMap<String, Vec<&Examples>> = BTreeMap::new();
    for examples in examples {
        families.entry(bundle.rule.family(examples.task)).or_default().push(examples);
    }
    let mut packs = Vec::new();
    for (family, members) in &families {
        let own = &bundle.families.entry(family.clone()).or_default().pretrained;
        packs.extend(members.iter().map(|examples| objective::residuals(&[own], &examples.group())));
    }
    bundle.fallback.boost(&packs, &BoostParams { rounds: FALLBACK_ROUNDS, seed, ..BoostParams::default() });

    let params = BoostParams { rounds: FAMILY_ROUNDS, depth: 5, seed, ..BoostParams::default() };
    for (family, members) in families {
        let residuals = |examples| objective::residuals(&[&bundle.fallback], &Examples::group(examples));
        let packs: Vec<_> = members.into_iter().map(residuals).collect();
        bundle.families.entry(family).or_default().pretrained.boost(&packs, &params);
    }
}

/// Repeats the training without some tasks, and scores those. Splitting records within a task instead would say
/// nothing about a new network.
fn validate(initial: &Bundle, examples: &[&Examples], seed: u64) -> Option<Scores> {
    let cores: BTreeSet<TaskKey> = examples.iter().map(|examples| examples.task.core_key()).collect();
    let mut cores: Vec<TaskKey> = cores.into_iter().collect();
    cores.shuffle(&mut Pcg64Mcg::seed_from_u64(seed));
    cores.truncate(cores.len() / VALIDATION_STEP);
    let (aside, rest): (Vec<&Examples>, Vec<&Examples>) =
        examples.iter().partition(|it| cores.contains(&it.task.core_key()));
    if aside.is_empty() {
        return None;
    }
    let mut bundle = initial.clone();
    fit(&mut bundle, &rest, seed);
    let rank = |examples: &Examples| {
        let scores = objective::score(&bundle.layers(&bundle.rule.family(examples.task)), examples.features.iter());
        Some((Ranking::new(&scores, &examples.seconds)?, 1.0))
    };
    Scores::of(&aside.into_iter().filter_map(rank).collect::<Vec<_>>())
}
