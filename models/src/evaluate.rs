//! Scoring a model on a dataset, alone or against another.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use foresee_dataset::{
    DatasetError, Excerpt, NetworkOpener, Origin, Prediction, RecordIndex, RecordSource, StoredNetwork, Tally,
};
use foresee_featurize::{Definition, Features};
use foresee_program::{Machine, Task, TaskKey};
use rayon::prelude::*;
use serde::Serialize;

use crate::error::{ModelError, Result};
use crate::examples::{Examples, choose_among, measured_machines, most_measured, weights};
use crate::metrics::Ranking;
use crate::{Bundle, Difference, Ranker, Scores};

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
    /// What the rival scores, if there is one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub against: Option<Scores>,
    /// The bundle's scores less the rival's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub difference: Option<Difference>,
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
    /// Those that were not new to the rival, if that is a bundle.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub against_overlap: Option<Overlap>,
    /// The programs that were left out because a file has no score for them.
    pub unscored: usize,
    /// The machine whose records were used.
    pub machine: Machine,
}

/// One task under each ranker.
#[derive(Clone, Copy)]
struct Rankings {
    own: Ranking,
    roofline: Ranking,
    random: Ranking,
    rival: Option<Ranking>,
}

/// What scoring one task found.
#[derive(Default)]
struct Verdict {
    all: Option<Rankings>,
    by_origin: Vec<(Origin, Rankings)>,
    predictions: Vec<Prediction>,
    unscored: usize,
}

/// Who is scored, and on which programs of a task.
struct Contest<'a> {
    ranker: Ranker<'a>,
    rival: Option<Ranker<'a>>,
    machine: &'a Machine,
    origin: Option<Origin>,
    definition: Definition,
}

impl Contest<'_> {
    fn judge(&self, excerpt: &Excerpt, task: &Task, weight: f64) -> Result<Verdict> {
        let Self { ranker, rival, machine, definition, .. } = *self;
        let dataset = &excerpt.dataset;
        let mut programs = most_measured(dataset, task, machine);
        programs.retain(|it| self.origin.is_none_or(|wanted| dataset.records()[it.records[0]].origin == wanted));
        let wanted = programs.len();
        programs.retain(|program| rival.iter().chain([&ranker]).all(|it| it.covers(excerpt, program)));
        let unscored = wanted - programs.len();
        let Some(examples) = Examples::new(dataset, task, programs, machine, definition) else {
            return Ok(Verdict { unscored, ..Verdict::default() });
        };
        let scores = ranker.scores(excerpt, &examples, definition)?;
        let rival_scores = rival.map(|rival| rival.scores(excerpt, &examples, definition)).transpose()?;
        let rank = |origin: Option<Origin>| {
            let is_kept = |&n: &usize| origin.is_none_or(|origin| examples.record(n).origin == origin);
            let kept: Vec<usize> = (0..examples.len()).filter(is_kept).collect();
            let seconds: Vec<_> = kept.iter().map(|&n| examples.programs[n].seconds).collect();
            let by =
                |score: &dyn Fn(usize) -> f64| Ranking::new(&Vec::from_iter(kept.iter().map(|&n| score(n))), &seconds);
            Some(Rankings {
                own: by(&|n| scores[n])?,
                roofline: by(&|n| Features::efficiency(&examples.features[n]).into())?,
                random: by(&|_| 0.0)?,
                rival: rival_scores.as_ref().and_then(|scores| by(&|n| scores[n])),
            })
        };
        let family = ranker.rule.family(task);
        let mut predictions = Vec::new();
        for (n, program) in examples.programs.iter().enumerate() {
            predictions.extend(program.records.iter().map(|&record| Prediction {
                record: excerpt.positions[record],
                program: excerpt.positions[program.records[0]],
                task: task.key(),
                family: family.clone(),
                weight,
                origin: examples.record(n).origin,
                seconds: program.seconds,
                score: scores[n] as f32,
            }));
        }
        let by_origin = [Origin::Random, Origin::Search].into_iter().filter_map(|it| Some((it, rank(Some(it))?)));
        Ok(Verdict { all: rank(None), by_origin: by_origin.collect(), predictions, unscored })
    }
}

/// Combines the tasks that have a weight.
fn compare(tasks: &[(&Task, Rankings)], weight: impl Fn(&Task) -> Option<f64>) -> Option<Comparison> {
    let weighted = |of: fn(&Rankings) -> Option<Ranking>| -> Vec<(Ranking, f64)> {
        tasks.iter().filter_map(|(task, all)| Some((of(all)?, weight(task)?))).collect()
    };
    let own = weighted(|it| Some(it.own));
    let rival = weighted(|it| it.rival);
    Some(Comparison {
        bundle: Scores::of(&own)?,
        roofline: Scores::of(&weighted(|it| Some(it.roofline)))?,
        random: Scores::of(&weighted(|it| Some(it.random)))?,
        against: Scores::of(&rival),
        difference: (!rival.is_empty()).then(|| Difference::of(&own, &rival)),
    })
}

fn overlap(bundle: &Bundle, scored: &[(&Task, Rankings)], machine: &Machine) -> Overlap {
    let training = bundle.training();
    let count = |is_seen: &dyn Fn(&Task) -> bool| scored.iter().filter(|(task, _)| is_seen(task)).count();
    Overlap {
        tasks: count(&|task| training.tasks.contains(&task.key())),
        core_tasks: count(&|task| training.core_keys.contains(&task.core_key())),
        twin_tasks: count(&|task| training.has_seen_twin_of(task)),
        processor: training.processors.contains(&machine.processor()),
    }
}

/// The machine to score `rankers` on. Of a file's machines, only the records that it scores count.
fn machine_for<'a>(index: &RecordIndex<'a>, rankers: &[Ranker<'_>], wanted: Option<&str>) -> Result<&'a Machine> {
    let mut machines = measured_machines(index);
    for file in rankers.iter().filter_map(Ranker::file) {
        let covered = file.coverage(index.source())?;
        machines.iter_mut().for_each(|(it, count)| *count = covered.get(&it.key()).map_or(0, |&own| own.min(*count)));
    }
    machines.retain(|&(_, count)| count > 0);
    machines.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
    let preferred = rankers.iter().find_map(Ranker::bundle).map(Bundle::machine);
    choose_among(machines, wanted, preferred)?.ok_or(ModelError::NoData("evaluate"))
}

/// Ranks each task's programs with `ranker`, and compares the order with their timings. A `rival` ranks the same
/// programs.
///
/// A task counts as often as the networks hold it. Programs with equal scores count as if shuffled. A failed
/// program is slower than every other in a pair, and earns nothing when it is ranked first.
///
/// It reads a few tasks at a time, and hands a prediction for each of their records to `sink`, in the dataset's order.
pub fn evaluate(
    ranker: Ranker<'_>,
    rival: Option<Ranker<'_>>,
    source: &dyn RecordSource,
    options: &EvalOptions,
    opener: &dyn NetworkOpener,
    sink: &mut dyn FnMut(&[Prediction]) -> Result<(), DatasetError>,
) -> Result<Evaluation> {
    let catalog = source.catalog();
    let rule = ranker.rule;
    let rankers: Vec<Ranker> = [ranker].into_iter().chain(rival).collect();
    let mut networks = catalog.networks_among(&options.networks, opener)?;
    let index = RecordIndex::of(source)?;
    let machine = machine_for(&index, &rankers, options.machine.as_deref())?;
    rankers.iter().for_each(|ranker| ranker.note_machine(machine));
    networks.retain(|network| network.is_for(machine));
    let all_weights = weights(networks.iter().copied());
    let key = machine.key();
    let weight_of = |task: TaskKey| all_weights.get(&task).copied().or(options.networks.is_empty().then_some(1.0));
    let weight = |task: &Task| weight_of(task.key());

    let definition = rankers.iter().find_map(Ranker::definition).unwrap_or_default();
    let contest = Contest { ranker, rival, machine, origin: options.origin, definition };
    let mut scored = Vec::new();
    let mut unscored = 0;
    let mut origins = HashMap::<_, Vec<_>>::new();
    let wanted = |tally: &Tally| tally.machine == key && weight_of(tally.task).is_some();
    for excerpt in index.batches(wanted, MAX_RECORDS, options.seed) {
        let excerpt = excerpt?;
        let judge = |task: &Task| {
            let task = catalog.task(task.key())?;
            Some(contest.judge(&excerpt, task, weight(task)?).map(|verdict| (task, verdict)))
        };
        let mut predictions = Vec::new();
        for (task, verdict) in excerpt.dataset.tasks().par_iter().filter_map(judge).collect::<Result<Vec<_>>>()? {
            scored.extend(verdict.all.map(|rankings| (task, rankings)));
            for (origin, rankings) in verdict.by_origin {
                origins.entry(origin).or_default().push((task, rankings));
            }
            predictions.extend(verdict.predictions);
            unscored += verdict.unscored;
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
    let overlap_of = |ranker: Ranker<'_>| Some(overlap(ranker.bundle()?, &scored, machine));
    let nothing = if unscored > 0 { ModelError::NothingScored } else { ModelError::NoData("evaluate") };
    Ok(Evaluation {
        all: compare(&scored, weight).ok_or(nothing)?,
        by_network: sizes.into_iter().filter_map(of_network).collect(),
        by_family: families.into_iter().filter_map(of_family).collect(),
        by_origin: origins.into_iter().filter_map(of_origin).collect(),
        overlap: overlap_of(ranker).unwrap_or_default(),
        against_overlap: rival.and_then(overlap_of),
        unscored,
        machine: machine.clone(),
    })
}
