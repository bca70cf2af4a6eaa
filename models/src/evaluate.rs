//! Scoring a bundle on a dataset.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use foresee_dataset::{Dataset, Origin, Prediction, Program};
use foresee_featurize::Features;
use foresee_program::{Machine, Task, TaskKey};
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_pcg::Pcg64Mcg;
use serde::Serialize;

use crate::error::{ModelError, Result};
use crate::examples::{Examples, choose_machine, most_measured, weights};
use crate::metrics::Ranking;
use crate::{Bundle, Scores};

/// A task with more programs than this is scored on a sample, since pairs grow with the square.
const MAX_PROGRAMS: usize = 8192;

/// Which records to score a bundle on.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct EvalOptions {
    /// Only the tasks of these networks, at every size; with none, all tasks.
    pub networks: Vec<String>,
    /// Only the programs that came from here.
    pub origin: Option<Origin>,
    /// The machine whose records are used: the start of its key, or part of its description. By default the bundle's
    /// own, or else one that has over two thirds of the records.
    pub machine: Option<String>,
    /// Picks the programs of a task that has more than 8,192.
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

/// A bundle's scores on some tasks, beside those of two rankers that have learnt nothing.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Comparison {
    /// The bundle's.
    #[serde(flatten)]
    pub bundle: Scores,
    /// What the analytic estimate scores alone.
    pub roofline: Scores,
    /// What a random order is expected to score.
    pub random: Scores,
}

/// How well a bundle ranks a dataset's programs.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Evaluation {
    /// Over all scored tasks.
    #[serde(flatten)]
    pub all: Comparison,
    /// For each network, over its sizes and with its own weights.
    pub by_network: BTreeMap<String, Comparison>,
    /// For each family under the bundle's rule.
    pub by_family: BTreeMap<String, Comparison>,
    /// Among the random programs alone, and among the searched ones alone.
    pub by_origin: BTreeMap<String, Comparison>,
    /// The tasks that were not new to the bundle.
    pub overlap: Overlap,
    /// The machine whose records were used.
    pub machine: Machine,
    /// One for each scored record, in the dataset's order.
    #[serde(skip)]
    pub predictions: Vec<Prediction>,
}

/// One task under the bundle, the estimate and a random order.
type Rankings = [Ranking; 3];

fn rank(examples: &Examples, scores: &[f32], keep: impl Fn(&Program) -> bool) -> Option<Rankings> {
    let kept: Vec<usize> = (0..examples.len()).filter(|&n| keep(&examples.programs[n])).collect();
    let seconds: Vec<_> = kept.iter().map(|&n| examples.programs[n].seconds).collect();
    let by = |score: &dyn Fn(usize) -> f32| Ranking::new(&kept.iter().map(|&n| score(n)).collect::<Vec<_>>(), &seconds);
    Some([by(&|n| scores[n])?, by(&|n| Features::efficiency(&examples.features[n]))?, by(&|_| 0.0)?])
}

/// Combines the tasks that have a weight.
fn compare(tasks: &[(&Task, Rankings)], weight: impl Fn(&Task) -> Option<f64>) -> Option<Comparison> {
    let scores = |ranker: usize| {
        Scores::of(&tasks.iter().filter_map(|(task, all)| Some((all[ranker], weight(task)?))).collect::<Vec<_>>())
    };
    Some(Comparison { bundle: scores(0)?, roofline: scores(1)?, random: scores(2)? })
}

/// Ranks each task's programs with `bundle`, and compares the order with their timings.
///
/// A task counts as often as the networks hold it. Programs with equal scores count as if shuffled. A failed
/// program is slower than every other in a pair, and costs the task's slowest time when it is ranked first.
pub fn evaluate(bundle: &Bundle, dataset: &Dataset, options: &EvalOptions) -> Result<Evaluation> {
    let no_data = || ModelError::NoData("evaluate");
    let (networks, records) = (dataset.networks_among(&options.networks)?, dataset.records());
    let machine = choose_machine(dataset, options.machine.as_deref(), Some(bundle.machine()))?.ok_or_else(no_data)?;
    let all_weights = weights(networks.iter().copied());
    let weight = |task: &Task| all_weights.get(&task.key()).copied().or(options.networks.is_empty().then_some(1.0));
    let origin = |program: &Program| records[program.records[0]].origin;

    let mut rng = Pcg64Mcg::seed_from_u64(options.seed);
    let (mut scored, mut origins, mut predictions) = (Vec::new(), HashMap::<_, Vec<_>>::new(), Vec::new());
    for (task, weight) in dataset.tasks().iter().filter_map(|task| Some((task, weight(task)?))) {
        let mut programs = most_measured(dataset, task, machine);
        programs.retain(|program| options.origin.is_none_or(|wanted| origin(program) == wanted));
        if programs.len() > MAX_PROGRAMS {
            programs = programs.partial_shuffle(&mut rng, MAX_PROGRAMS).0.to_vec();
        }
        let Some(examples) = Examples::new(dataset, task, programs, machine) else { continue };
        let family = bundle.rule().family(task);
        let scores = bundle.scores(task, &examples.features).ok_or_else(|| ModelError::Untrained(family.clone()))?;
        scored.extend(rank(&examples, &scores, |_| true).map(|rankings| (task, rankings)));
        for wanted in [Origin::Random, Origin::Search] {
            let rankings = rank(&examples, &scores, |program| origin(program) == wanted);
            origins.entry(wanted).or_default().extend(rankings.map(|rankings| (task, rankings)));
        }
        for (program, score) in examples.programs.iter().zip(scores) {
            predictions.extend(program.records.iter().map(|&record| Prediction {
                record,
                program: program.records[0],
                task: task.key(),
                family: family.clone(),
                weight,
                origin: origin(program),
                seconds: program.seconds,
                score,
            }));
        }
    }
    predictions.sort_by_key(|prediction| prediction.record);

    let names: BTreeSet<&String> = networks.iter().map(|network| &network.name).collect();
    let of_network = |name: &String| {
        let own = weights(networks.iter().copied().filter(|network| network.name == *name));
        Some((name.clone(), compare(&scored, |task| own.get(&task.key()).copied())?))
    };
    let families: BTreeSet<String> = scored.iter().map(|(task, _)| bundle.rule().family(task)).collect();
    let of_family = |family: String| {
        let comparison = compare(&scored, |task| weight(task).filter(|_| bundle.rule().family(task) == family))?;
        Some((family, comparison))
    };
    let of_origin = |(origin, tasks): (Origin, Vec<_>)| Some((origin.name().into(), compare(&tasks, weight)?));
    let count = |seen: &BTreeSet<TaskKey>, key: fn(&Task) -> TaskKey| {
        scored.iter().filter(|(task, _)| seen.contains(&key(task))).count()
    };
    let training = bundle.training();
    Ok(Evaluation {
        all: compare(&scored, weight).ok_or_else(no_data)?,
        by_network: names.into_iter().filter_map(of_network).collect(),
        by_family: families.into_iter().filter_map(of_family).collect(),
        by_origin: origins.into_iter().filter_map(of_origin).collect(),
        overlap: Overlap {
            tasks: count(&training.tasks, Task::key),
            core_tasks: count(&training.core_keys, Task::core_key),
        },
        machine: machine.clone(),
        predictions,
    })
}
