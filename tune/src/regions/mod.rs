//! The schedules of an open task at other sizes than the one that it was tuned for.
//!
//! A [`Sweep`] holds a few candidates, and how each compares with the incumbent at a dozen sizes: by the cost model, and
//! by a trial where one was made. `borders` cuts those sizes into regions.

mod borders;

use crate::evolve::Breeder;
use crate::history::{History, cost};
use foresee_codegen::{Regions, Scheduled};
use foresee_dataset::Record;
use foresee_models::CostModel;
use foresee_program::{Machine, Schedule, Size, Stage, Task, lower, lower_for};
use foresee_space::Genome;
use rand::SeedableRng;
use rand_pcg::Pcg64Mcg;
use rayon::prelude::*;
use std::collections::{HashMap, HashSet};

/// The position of the typical size among a sweep's points, and that of its best schedule among the candidates.
const TYPICAL: usize = 0;
const INCUMBENT: usize = 0;

/// The mutants that are scored at each size, and how many favourites of each size become candidates.
const MUTANTS: usize = 24;
const FAVOURITES: usize = 2;
/// What a predicted loss gains, since the favourites are those that the model overrates. A measured one is merely noisy.
const PREDICTED_MARGIN: f64 = 0.04;
const MEASURED_MARGIN: f64 = 0.015;
/// A candidate whose predicted loss is above this is not worth a trial.
const HOPELESS: f64 = 0.12;
/// The candidates that one round times beside the incumbent.
const ROUND: usize = 3;
/// No trial is made of a size with more than this many times the typical one's work.
const MAX_TRIED_WORK: f64 = 1.5;
/// Loops over live lengths may repeat this much more work than those that the model was shown.
const MAX_HIDDEN_WORK: f64 = 1.3;

/// What was chosen for all sizes of a network.
#[derive(Clone, Debug, Default)]
pub struct SizedResult {
    /// One for each task.
    pub regions: Vec<Regions>,
    /// Each task's records at other sizes than the typical one.
    pub trials: Vec<usize>,
    /// Each size at which schedules were compared, with the records of all tasks there.
    pub samples: Vec<(Vec<i64>, usize)>,
}

/// One task at one size.
pub(crate) struct Point {
    pub values: Vec<i64>,
    history: History,
    /// For each candidate, the logarithm of its time over the incumbent's, as the model predicts it.
    predicted: Vec<f64>,
    /// The logarithm of each timed schedule's cost, or infinity if it failed.
    measured: HashMap<Schedule, f64>,
    pub trials: usize,
}

impl Point {
    pub fn task(&self) -> &Task {
        &self.history.task
    }

    pub fn learn(&mut self, record: &Record) {
        self.measured.insert(record.schedule.clone(), cost(record).map_or(f64::INFINITY, f64::ln));
        self.trials += 1;
    }

    /// The logarithm of each schedule's predicted speed, if it lowers.
    fn scores(&self, schedules: &[Schedule], model: &dyn CostModel) -> Vec<Option<f64>> {
        let History { task, machine, definition, .. } = &self.history;
        let featurize = |(n, schedule): (usize, &Schedule)| {
            let features = definition.featurize_schedule(task, schedule, machine).ok()?;
            let shown = lower(task, schedule).ok()?.statements_at(&[]);
            let run = lower(task.compiled(), schedule).ok()?.statements_at(&self.values);
            Some(((n, (run / shown / MAX_HIDDEN_WORK).max(1.0).ln()), (schedule.clone(), features)))
        };
        let (lowered, (valid, features)): (Vec<_>, (Vec<_>, Vec<_>)) =
            schedules.iter().enumerate().filter_map(featurize).unzip();
        let analytic = || features.iter().map(|it| it.efficiency().max(1e-6).ln()).collect();
        let mut scores = vec![None; schedules.len()];
        for ((n, hidden), score) in
            lowered.into_iter().zip(model.score(task, &valid, &features).unwrap_or_else(analytic))
        {
            scores[n] = Some(f64::from(score) - hidden);
        }
        scores
    }

    /// What the model likes best here, and its best of each variant, among the schedules that `fits`.
    fn propose(
        &self,
        typical: &History,
        incumbent: &Schedule,
        model: &dyn CostModel,
        fits: &(dyn Fn(&Schedule) -> bool + Sync),
    ) -> Vec<Schedule> {
        let History { task, space, suggested, .. } = &self.history;
        let adapted = typical.space.genome(incumbent).and_then(|genome| space.adapt(&typical.space, &genome));
        let guesses = adapted.into_iter().chain(space.starters().iter().cloned()).chain(suggested.iter().cloned());
        let guesses: Vec<Genome> = guesses.filter(|genome| fits(&space.schedule(genome))).collect();
        if guesses.is_empty() {
            return Vec::new();
        }
        let rng = &mut Pcg64Mcg::seed_from_u64(task.key().bits());
        let mut scored = Breeder { history: &self.history, model, rng }.breed(guesses.len() + MUTANTS, |n, rng| {
            guesses.get(n).cloned().unwrap_or_else(|| space.mutate(&guesses[n % guesses.len().min(3)], rng))
        });
        scored.sort_by(|a, b| b.score.total_cmp(&a.score));
        scored.dedup_by_key(|it| it.program);
        let favourites = scored.iter().map(|it| space.schedule(&it.genome)).filter(fits).take(FAVOURITES);
        // The best of each variant too: a model may never have seen the like of one.
        let variants = task.variants().iter().filter_map(|variant| {
            let of_variant = scored.iter().filter(|it| space.variant(&it.genome) == variant.name);
            of_variant.map(|it| space.schedule(&it.genome)).find(fits)
        });
        favourites.chain(variants).collect()
    }
}

/// One open task at several sizes.
pub(crate) struct Sweep {
    /// The typical size first.
    pub points: Vec<Point>,
    /// The incumbent first, which is the best schedule of the typical size.
    candidates: Vec<Schedule>,
}

impl Sweep {
    /// The task of `typical` at each of the `samples` that changes it. It has no candidates yet.
    pub fn new(typical: &History, samples: &[Vec<i64>], model: &dyn CostModel) -> Self {
        let mut tasks = Vec::from_iter(samples.iter().map(|values| (values, typical.task.at(values))));
        let mut seen = HashSet::new();
        tasks.retain(|(_, task)| seen.insert(task.key()));
        let point = |(values, task): (&Vec<i64>, Task)| {
            let mut history = History::new(&task, typical.family.clone(), 1, &typical.machine);
            history.consult(model);
            Point { values: values.clone(), history, predicted: Vec::new(), measured: HashMap::new(), trials: 0 }
        };
        Self { points: tasks.into_par_iter().map(point).collect(), candidates: Vec::new() }
    }

    /// Gathers the candidates, among them all that have been timed, and has `model` score each at every size.
    pub fn propose(&mut self, typical: &History, incumbent: &Schedule, model: &dyn CostModel) {
        let History { task, machine, .. } = typical;
        let shipped = Scheduled::new(task, incumbent).ok();
        let fits = |schedule: &Schedule| shipped.as_ref().is_some_and(|shipped| can_join(shipped, schedule, machine));
        let proposed = self.points[1..].par_iter().flat_map(|point| point.propose(typical, incumbent, model, &fits));
        let mut timed =
            Vec::from_iter(self.points.iter().flat_map(|point| point.measured.keys()).filter(|it| fits(it)));
        timed.sort_by_cached_key(|schedule| format!("{schedule:?}"));
        let mut candidates = vec![incumbent.clone()];
        for schedule in proposed.collect::<Vec<_>>().iter().chain(timed) {
            if !candidates.contains(schedule) {
                candidates.push(schedule.clone());
            }
        }
        self.points.par_iter_mut().for_each(|point| {
            let scores = point.scores(&candidates, model);
            let loss = |score: &Option<f64>| {
                scores[INCUMBENT].zip(*score).map_or(f64::INFINITY, |(incumbent, own)| incumbent - own)
            };
            point.predicted = scores.iter().map(loss).collect();
        });
        self.candidates = candidates;
    }

    fn measured(&self, point: &Point, candidate: usize) -> Option<f64> {
        let [incumbent, own] = [INCUMBENT, candidate].map(|n| point.measured.get(&self.candidates[n]));
        if own.is_some_and(|cost| cost.is_infinite()) {
            return own.copied();
        }
        Some(own? - incumbent.filter(|cost| cost.is_finite())?)
    }

    /// The logarithm of a candidate's time over the incumbent's, with a margin for what is not known of it.
    fn loss(&self, at: usize, candidate: usize) -> f64 {
        let point = &self.points[at];
        let error = |point: &Point| Some(self.measured(point, candidate)? - point.predicted[candidate]);
        // The model errs alike at other sizes. One size that was not timed counts as no error.
        let errors = Vec::from_iter(self.points.iter().filter_map(error).filter(|error| !error.is_nan()));
        let predicted = point.predicted[candidate] + errors.iter().sum::<f64>() / (errors.len() + 1) as f64;
        match self.measured(point, candidate) {
            _ if candidate == INCUMBENT => 0.0,
            Some(measured) => measured + MEASURED_MARGIN,
            // The incumbent has won a search at the typical size.
            None if at == TYPICAL => predicted.max(0.0) + PREDICTED_MARGIN,
            None => predicted + PREDICTED_MARGIN,
        }
    }

    /// Whether this point may have trials.
    pub fn is_cheap(&self, at: usize) -> bool {
        at != TYPICAL && work(self.points[at].task()) <= MAX_TRIED_WORK * work(self.points[TYPICAL].task())
    }

    /// The candidates that a round at this point would time, and how much of the task's time they might save there.
    pub fn round(&self, at: usize) -> Option<(Vec<Schedule>, f64)> {
        let point = &self.points[at];
        if !self.is_cheap(at) {
            return None;
        }
        let is_timed = |candidate: usize| point.measured.contains_key(&self.candidates[candidate]);
        let timed = Vec::from_iter((0..self.candidates.len()).filter(|&n| n == INCUMBENT || is_timed(n)));
        let best = timed.iter().map(|&n| self.loss(at, n)).fold(0.0, f64::min);
        let mut doubtful = Vec::new();
        for (n, candidate) in self.candidates.iter().enumerate().filter(|(n, _)| !timed.contains(n)) {
            let gap = self.loss(at, n) - best;
            // A variant gets one trial, whatever the model thinks of it.
            let is_new_variant = timed.iter().all(|&other| self.candidates[other].variant != candidate.variant);
            if gap < HOPELESS || (is_new_variant && gap.is_finite()) {
                doubtful.push((if is_new_variant { gap.min(0.0) } else { gap }, candidate));
            }
        }
        doubtful.sort_by(|a, b| a.0.total_cmp(&b.0));
        let (least_gap, _) = doubtful.first()?;
        let incumbent = (!is_timed(INCUMBENT)).then_some(&self.candidates[INCUMBENT]);
        let chosen = incumbent.into_iter().chain(doubtful.iter().take(ROUND).map(|(_, candidate)| *candidate));
        Some((chosen.cloned().collect(), (HOPELESS - least_gap) / (1 + point.trials) as f64))
    }

    /// The regions with the least loss over all points.
    pub fn regions(&self) -> Regions {
        let row = |at: usize| Vec::from_iter((0..self.candidates.len()).map(|n| self.loss(at, n).exp_m1()));
        let losses = Vec::from_iter((0..self.points.len()).map(row));
        let cut =
            |by: Size| (by, borders::cut(&Vec::from_iter(self.points.iter().map(|it| by.at(&it.values))), &losses));
        let cuts = keys(self.points[TYPICAL].task()).into_iter().map(cut);
        let Some((by, cut)) = cuts.min_by(|a, b| a.1.loss.total_cmp(&b.1.loss)) else {
            return self.candidates[INCUMBENT].clone().into();
        };
        let later = cut.later.iter().map(|&(border, n)| (border, self.candidates[n].clone())).collect();
        Regions { by, first: self.candidates[cut.first].clone(), later }
    }
}

/// About how long a task takes, in float operations. Moving an element costs as much as sixteen.
pub(crate) fn work(task: &Task) -> f64 {
    task.flops() + 16.0 * task.inputs().chain(task.outputs()).map(|stage| stage.elements() as f64).sum::<f64>()
}

/// Whether `schedule` can be in one library with `shipped`.
fn can_join(shipped: &Scheduled<'_>, schedule: &Schedule, machine: &Machine) -> bool {
    let shares = Scheduled::new(shipped.task, schedule).is_ok_and(|it| it.shares_weights_with(shipped));
    shares && lower_for(shipped.task, schedule, machine).is_ok()
}

/// The sizes that borders may be drawn along: the product of the extents of an instance's output, and each extent of that
/// or of a sum.
fn keys(task: &Task) -> Vec<Size> {
    let open = task.compiled();
    let extents = Vec::from_iter(open.outputs().take(1).flat_map(Stage::sizes).filter(|size| size.varies()));
    let terms = open.dag().stages().iter().flat_map(Stage::reduce_sizes);
    // A cache's spare rows come after the dimensions, and say nothing of the work.
    let is_of_dimensions = |size: &Size| size.dimensions().iter().all(|it| it.position < task.values().len());
    let all = [extents.iter().product()].into_iter().chain(extents).chain(terms);
    all.filter(|size: &Size| size.varies() && is_of_dimensions(size)).collect()
}
