//! Scoring a bundle on a dataset.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use foresee_dataset::Dataset;
use foresee_featurize::Features;
use foresee_program::TaskKey;
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_pcg::Pcg64Mcg;
use serde::Serialize;

use crate::error::{ModelError, Result};
use crate::examples::{Examples, choose_machine, comparable};
use crate::metrics::Ranking;
use crate::{Bundle, Scores};

/// A task with more records than this is scored on a sample, since pairs grow with the square.
const MAX_RECORDS: usize = 8192;

/// Which records to score a bundle on.
#[derive(Clone, Debug, Default)]
pub struct EvalOptions {
    /// Only this network's tasks, at every size.
    pub network: Option<String>,
    /// The machine whose records are used: the start of its key, or part of its description. It may be left out if
    /// the dataset has only one, or has the bundle's own.
    pub machine: Option<String>,
    /// Picks the records of a task that has more than 8,192.
    pub seed: u64,
}

/// How many of the scored tasks the bundle had seen. Scores on those flatter it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Overlap {
    /// Tasks that it was trained or fine-tuned on.
    pub tasks: usize,
    /// Tasks with the core operator and shapes of such a task, those tasks included.
    pub core_tasks: usize,
}

/// How well a bundle ranks a dataset's programs.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[allow(missing_docs, reason = "the first five fields are those of Scores")]
pub struct Evaluation {
    pub top1: f64,
    pub top5: f64,
    pub pairwise: f64,
    pub tasks: usize,
    pub records: usize,
    /// The same for each family.
    pub by_family: BTreeMap<String, Scores>,
    /// What the analytic estimate scores alone.
    pub roofline: Scores,
    /// What a random order is expected to score.
    pub random: Scores,
    /// The tasks that were not new to the bundle.
    pub overlap: Overlap,
}

/// Ranks each task's records with `bundle`, and compares the order with their timings.
///
/// A task counts as often as the networks hold it. Programs with equal scores count as if shuffled. A failed
/// program is slower than every other in a pair, and costs the task's slowest time when it is ranked first.
pub fn evaluate(bundle: &Bundle, dataset: &Dataset, options: &EvalOptions) -> Result<Evaluation> {
    let no_data = || ModelError::NoData("evaluate");
    let networks = match &options.network {
        Some(name) => dataset.networks_called(name)?,
        None => dataset.networks().iter().collect(),
    };
    let machine = choose_machine(dataset, options.machine.as_deref(), Some(bundle.machine()))?.ok_or_else(no_data)?;
    let mut weights: HashMap<TaskKey, f64> = HashMap::new();
    for &(key, weight) in networks.iter().flat_map(|network| &network.tasks) {
        *weights.entry(key).or_default() += f64::from(weight.max(1));
    }

    let mut rng = Pcg64Mcg::seed_from_u64(options.seed);
    let mut families: BTreeMap<String, Vec<(Ranking, f64)>> = BTreeMap::new();
    let (mut roofline, mut random, mut scored) = (Vec::new(), Vec::new(), BTreeSet::new());
    for task in dataset.tasks() {
        let Some(weight) = weights.get(&task.key()).copied().or(options.network.is_none().then_some(1.0)) else {
            continue;
        };
        // A task counts once, under the toolchain that measured it most.
        let Some(mut records) = comparable(dataset, task, machine).into_iter().max_by_key(Vec::len) else { continue };
        if records.len() > MAX_RECORDS {
            records = records.partial_shuffle(&mut rng, MAX_RECORDS).0.to_vec();
        }
        let Some(Examples { schedules, features, seconds, .. }) = Examples::new(task, &records, machine) else {
            continue;
        };
        let family = bundle.rule().family(task);
        let schedules: Vec<_> = schedules.into_iter().cloned().collect();
        let scores = bundle.score(task, &schedules, &features).ok_or_else(|| ModelError::Untrained(family.clone()))?;
        let rank = |scores: &[f32]| Ranking::new(scores, &seconds).map(|ranking| (ranking, weight));
        families.entry(family).or_default().extend(rank(&scores));
        roofline.extend(rank(&features.iter().map(Features::efficiency).collect::<Vec<_>>()));
        random.extend(rank(&vec![0.0; features.len()]));
        scored.insert((task.key(), task.core_key()));
    }

    let all: Vec<_> = families.values().flatten().copied().collect();
    let Scores { top1, top5, pairwise, tasks, records } = Scores::of(&all).ok_or_else(no_data)?;
    let training = bundle.training();
    Ok(Evaluation {
        top1,
        top5,
        pairwise,
        tasks,
        records,
        by_family: families.into_iter().filter_map(|(name, rankings)| Some((name, Scores::of(&rankings)?))).collect(),
        roofline: Scores::of(&roofline).ok_or_else(no_data)?,
        random: Scores::of(&random).ok_or_else(no_data)?,
        overlap: Overlap {
            tasks: scored.iter().filter(|(key, _)| training.tasks.contains(key)).count(),
            core_tasks: scored.iter().filter(|(_, core)| training.core_keys.contains(core)).count(),
        },
    })
}
