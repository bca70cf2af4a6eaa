//! Scoring a bundle on a dataset.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use foresee_dataset::{
    Excerpt, MeasuredProgram, NetworkOpener, Origin, Prediction, RecordIndex, RecordSource, StoredNetwork, Tally,
};
use foresee_featurize::Features;
use foresee_program::{FamilyRule, Machine, Task, TaskKey};
use rayon::prelude::*;
use serde::Serialize;

use crate::checked::checked_scores;
use crate::error::{ModelError, Result};
use crate::examples::{Examples, choose_machine, most_measured, weights};
use crate::metrics::Ranking;
use crate::{Bundle, CostModel, Scores};

/// A task with more records than this is scored on a sample, which bounds the memory.
const MAX_RECORDS: usize = 65_536;

/// Which records to score a bundle on.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct EvalOptions {
    /// Only the tasks of these networks, at every size; with none, all tasks.
    pub networks: Vec<String>,
    /// Only the programs that came from here.
    pub origin: Option<Origin>,
    /// The machine whose records are used: the start of its key, or part of its description. By default the bundle's
    /// own, or else one that has over twice the records of any other.
    pub machine: Option<String>,
    /// Picks the records of a task that has more than 65,536.
    pub seed: u64,
}

/// How many of the scored tasks the bundle had seen. Scores on those flatter it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Overlap {
    /// Tasks that it was trained or fine-tuned on.
    pub tasks: usize,
    /// Tasks with the core operator and shapes of such a task, those tasks included.
    pub core_tasks: usize,
    /// Tasks that are such a task's twin at any size, all those included. It is 0 for a network that was held out.
    pub twin_tasks: usize,
    /// Whether it had learnt from the processor whose records were scored.
    pub processor: bool,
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
}

/// What is scored: a bundle, or any other model.
#[derive(Clone, Copy)]
pub struct Ranker<'a> {
    model: &'a dyn CostModel,
    rule: FamilyRule,
    bundle: Option<&'a Bundle>,
}

impl<'a> Ranker<'a> {
    /// `rule` sorts the tasks for the scores of each family.
    pub fn new(model: &'a dyn CostModel, rule: FamilyRule) -> Self {
        Self { model, rule, bundle: None }
    }
}

impl<'a> From<&'a Bundle> for Ranker<'a> {
    fn from(bundle: &'a Bundle) -> Self {
        Self { model: bundle, rule: bundle.rule(), bundle: Some(bundle) }
    }
}

/// One task under the bundle, the estimate and a random order.
type Rankings = [Ranking; 3];

fn rank(examples: &Examples, scores: &[f32], keep: impl Fn(&MeasuredProgram) -> bool) -> Option<Rankings> {
    let kept: Vec<usize> = (0..examples.len()).filter(|&n| keep(&examples.programs[n])).collect();
    let seconds: Vec<_> = kept.iter().map(|&n| examples.programs[n].seconds).collect();
    let by = |score: &dyn Fn(usize) -> f32| Ranking::new(&kept.iter().map(|&n| score(n)).collect::<Vec<_>>(), &seconds);
    Some([by(&|n| scores[n])?, by(&|n| Features::efficiency(&examples.features[n]))?, by(&|_| 0.0)?])
}

/// What scoring one task found.
struct Verdict {
    all: Option<Rankings>,
    by_origin: [(Origin, Option<Rankings>); 2],
    predictions: Vec<Prediction>,
}

impl Ranker<'_> {
    fn judge(&self, excerpt: &Excerpt, examples: &Examples, weight: f64) -> Result<Verdict> {
        let records = excerpt.dataset.records();
        let task = examples.task;
        let family = self.rule.family(examples.task);
        let origin = |program: &MeasuredProgram| records[program.records[0]].origin;
        // A bundle reads no steps, so they are not copied for it.
        let programs = examples.programs.iter().filter(|_| self.bundle.is_none());
        let schedules: Vec<_> = programs.map(|program| records[program.records[0]].schedule.clone()).collect();
        let scores = self.model.score(task, &schedules, &examples.features);
        let scores = checked_scores(scores.ok_or_else(|| ModelError::Untrained(family.clone()))?, examples.len())?;
        let predict = |(program, &score): (&MeasuredProgram, &f32), &record: &usize| Prediction {
            record: excerpt.positions[record],
            program: excerpt.positions[program.records[0]],
            task: task.key(),
            family: family.clone(),
            weight,
            origin: origin(program),
            seconds: program.seconds,
            score,
        };
        let predict = &predict;
        let scored = examples.programs.iter().zip(&scores);
        Ok(Verdict {
            all: rank(examples, &scores, |_| true),
            by_origin: [Origin::Random, Origin::Search]
                .map(|it| (it, rank(examples, &scores, |program| origin(program) == it))),
            predictions: scored.flat_map(|it| it.0.records.iter().map(move |record| predict(it, record))).collect(),
        })
    }
}

/// Combines the tasks that have a weight.
fn compare(tasks: &[(&Task, Rankings)], weight: impl Fn(&Task) -> Option<f64>) -> Option<Comparison> {
    let scores = |ranker: usize| {
        Scores::of(&tasks.iter().filter_map(|(task, all)| Some((all[ranker], weight(task)?))).collect::<Vec<_>>())
    };
    Some(Comparison { bundle: scores(0)?, roofline: scores(1)?, random: scores(2)? })
}

/// Ranks each task's programs with `ranker`, and compares the order with their timings.
///
/// A task counts as often as the networks hold it. Programs with equal scores count as if shuffled. A failed
/// program is slower than every other in a pair, and earns nothing when it is ranked first.
///
/// It reads a few tasks at a time, and hands a prediction for each of their records to `sink`, in the dataset's order.
pub fn evaluate(
    ranker: Ranker<'_>,
    source: &dyn RecordSource,
    options: &EvalOptions,
    opener: &dyn NetworkOpener,
    sink: &mut dyn FnMut(&[Prediction]) -> Result<(), foresee_dataset::DatasetError>,
) -> Result<Evaluation> {
    let no_data = || ModelError::NoData("evaluate");
    let catalog = source.catalog();
    let rule = ranker.rule;
    let mut networks = catalog.networks_among(&options.networks, opener)?;
    let index = RecordIndex::of(source)?;
    let machine =
        choose_machine(&index, options.machine.as_deref(), ranker.bundle.map(Bundle::machine))?.ok_or_else(no_data)?;
    networks.retain(|network| network.is_for(machine));
    let all_weights = weights(networks.iter().copied());
    let key = machine.key();
    let weight_of = |task: TaskKey| all_weights.get(&task).copied().or(options.networks.is_empty().then_some(1.0));
    let weight = |task: &Task| weight_of(task.key());

    let mut scored = Vec::new();
    let mut origins = HashMap::<_, Vec<_>>::new();
    let wanted = |tally: &Tally| tally.machine == key && weight_of(tally.task).is_some();
    for excerpt in index.batches(wanted, MAX_RECORDS, options.seed) {
        let excerpt = excerpt?;
        let judge = |task: &Task| {
            let dataset = &excerpt.dataset;
            let task = catalog.task(task.key())?;
            let mut programs = most_measured(dataset, task, machine);
            programs.retain(|it| options.origin.is_none_or(|wanted| dataset.records()[it.records[0]].origin == wanted));
            let examples = Examples::new(dataset, task, programs, machine, ranker.model.definition())?;
            Some(ranker.judge(&excerpt, &examples, weight(task)?).map(|verdict| (task, verdict)))
        };
        let mut predictions = Vec::new();
        for (task, verdict) in excerpt.dataset.tasks().par_iter().filter_map(judge).collect::<Result<Vec<_>>>()? {
            scored.extend(verdict.all.map(|rankings| (task, rankings)));
            for (origin, rankings) in verdict.by_origin {
                origins.entry(origin).or_default().extend(rankings.map(|rankings| (task, rankings)));
            }
            predictions.extend(verdict.predictions);
        }
        predictions.sort_by_key(|prediction| prediction.record);
        sink(&predictions)?;
    }

    let mut sizes: BTreeMap<String, Vec<&StoredNetwork>> = BTreeMap::new();
    networks.iter().for_each(|&network| sizes.entry(catalog.label(network)).or_default().push(network));
    let of_network = |(label, sizes): (String, Vec<&StoredNetwork>)| {
        let own = weights(sizes);
        Some((label, compare(&scored, |task| own.get(&task.key()).copied())?))
    };
    let families: BTreeSet<String> = scored.iter().map(|(task, _)| rule.family(task)).collect();
    let of_family = |family: String| {
        let comparison = compare(&scored, |task| weight(task).filter(|_| rule.family(task) == family))?;
        Some((family, comparison))
    };
    let of_origin = |(origin, tasks): (Origin, Vec<_>)| Some((origin.name().into(), compare(&tasks, weight)?));
    let count = |seen: &BTreeSet<TaskKey>, key: fn(&Task) -> TaskKey| {
        scored.iter().filter(|(task, _)| seen.contains(&key(task))).count()
    };
    let overlap = ranker.bundle.map(Bundle::training).map(|training| Overlap {
        tasks: count(&training.tasks, Task::key),
        core_tasks: count(&training.core_keys, Task::core_key),
        twin_tasks: scored.iter().filter(|(task, _)| training.has_seen_twin_of(task)).count(),
        processor: training.processors.contains(&machine.processor()),
    });
    Ok(Evaluation {
        all: compare(&scored, weight).ok_or_else(no_data)?,
        by_network: sizes.into_iter().filter_map(of_network).collect(),
        by_family: families.into_iter().filter_map(of_family).collect(),
        by_origin: origins.into_iter().filter_map(of_origin).collect(),
        overlap: overlap.unwrap_or_default(),
        machine: machine.clone(),
    })
}
