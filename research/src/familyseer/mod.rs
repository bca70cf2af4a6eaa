//! FamilySeer's claim, tested in its own setting: no default or stored schedules, Ansor's features and rounds, and a
//! budget of trials.
//!
//! For each seed, [`run`] tunes the network once by each [`Method`], with the trees of `model`. The judge of the
//! [tuning study](crate::tuning_study) then times every best schedule again, and `summary` compares the methods.

mod model;
mod summary;

pub use summary::MethodSummary;

use crate::tuning_study::judge::{Verdict, judge};
use crate::tuning_study::trace::{Trace, Win};
use crate::tuning_study::{interrupted, put};
use foresee_dataset::{DatasetWriter, Record, Toolchain};
use foresee_graph::Network;
use foresee_jobs::parts::{self, read_json};
use foresee_jobs::{At, Error, Event, Target};
use foresee_measure::{Measurer, Scratch};
use foresee_program::{FamilyRule, Machine, TaskKey};
use foresee_tune::{Budget, Objective, Round, StopReason, Strategy, Tuner};
use model::AnsorModel;
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_pcg::Pcg64Mcg;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::collections::HashMap;
use std::ops::Range;
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

/// The paper's round, unless a task's share of the budget is smaller.
const ROUND: usize = 64;
/// The judge's time, as a share of what the runs took.
const JUDGING: f64 = 0.05;

/// One way of tuning.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Method {
    /// One model and Ansor's scheduler.
    Ansor,
    /// A model for each family.
    Families,
    /// One model and foresee tuning.
    Foresee,
    /// Families and foresee tuning, which is the paper's method.
    Both,
}

impl Method {
    /// Every method, Ansor's first.
    pub const ALL: [Self; 4] = [Self::Ansor, Self::Families, Self::Foresee, Self::Both];

    /// Its name in files and tables.
    pub fn name(self) -> &'static str {
        match self {
            Self::Ansor => "ansor",
            Self::Families => "families",
            Self::Foresee => "foresee",
            Self::Both => "both",
        }
    }
}

/// What to run.
#[derive(Clone, Debug)]
pub struct Options {
    /// The budget of a run is this many trials times the network's tasks. The paper has 800.
    pub per_task: usize,
    /// One set of runs for each.
    pub seeds: Range<u64>,
    /// Where to measure.
    pub target: Target,
}

/// Where a run stood after a round that changed a task's best.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Point {
    /// Its trials so far.
    pub trials: usize,
    /// Its time so far.
    pub seconds: f64,
    /// The sum of its best kernels, as the judge timed them.
    pub ms: f64,
}

/// One run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Run {
    /// How it tuned.
    pub method: Method,
    /// It starts once every task has a program.
    pub curve: Vec<Point>,
}

/// All runs of one seed, which compare only with each other.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Seed {
    /// The sum of Foresee's default kernels, which no run was given.
    pub default_ms: f64,
    /// In the order of [`Method::ALL`].
    pub runs: Vec<Run>,
}

/// The result of the study.
#[derive(Clone, Debug, Serialize)]
pub struct Summary {
    /// Ansor's first.
    pub methods: Vec<MethodSummary>,
    /// What was measured.
    pub seeds: Vec<Seed>,
}

/// What a stored result must agree in, to be taken over by a later call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Setting {
    network: String,
    fingerprint: String,
    per_task: usize,
    machine: Machine,
    toolchain: Toolchain,
}

#[derive(Serialize, Deserialize)]
struct Stored<T> {
    setting: Setting,
    result: T,
}

/// The result that the file `path` holds, or else that of `make`, which it then holds.
fn stored_or<T: Serialize + DeserializeOwned>(
    path: &Path,
    setting: &Setting,
    make: impl FnOnce() -> Result<T, Error>,
) -> Result<T, Error> {
    if path.exists() {
        let stored: Stored<T> = read_json(path)?;
        let mismatch =
            || Error::file(path, "is of another network, budget, machine or compiler; choose another folder");
        return (stored.setting == *setting).then_some(stored.result).ok_or_else(mismatch);
    }
    let stored = Stored { setting: setting.clone(), result: make()? };
    put(path, &stored).map(|()| stored.result)
}

/// Runs the study in the folder `out`, and resumes it from the runs that have ended there.
pub fn run(
    network: &Network,
    out: &Path,
    options: &Options,
    stop: &AtomicBool,
    report: &mut dyn FnMut(Event),
) -> Result<Summary, Error> {
    if options.seeds.is_empty() || options.per_task == 0 {
        return Err(Error::Request("a study needs a seed, and a trial for each task".into()));
    }
    std::fs::create_dir_all(out).at(out)?;
    let mut seeds = Vec::new();
    for seed in options.seeds.clone() {
        let mut measurer = parts::measurer(options.target, seed)?;
        let setting = Setting {
            network: network.name.clone(),
            fingerprint: network.fingerprint(),
            per_task: options.per_task,
            machine: measurer.machine().clone(),
            toolchain: measurer.toolchain().clone(),
        };
        let mut study = Study { network, out, setting: &setting, seed, measurer: &mut measurer, stop, report };
        seeds.push(stored_or(&out.join(format!("seed-{seed}.json")), &setting, || study.compare())?);
    }
    Ok(Summary { methods: summary::summarize(&seeds), seeds })
}

/// The runs of one seed.
struct Study<'a> {
    network: &'a Network,
    out: &'a Path,
    setting: &'a Setting,
    seed: u64,
    measurer: &'a mut dyn Measurer,
    stop: &'a AtomicBool,
    report: &'a mut dyn FnMut(Event),
}

impl Study<'_> {
    fn compare(&mut self) -> Result<Seed, Error> {
        // No method should always run first or last, since the machine's speed drifts.
        let mut rng = Pcg64Mcg::seed_from_u64(self.seed);
        let mut order = Method::ALL;
        order.shuffle(&mut rng);
        let mut traces = Vec::new();
        for method in order {
            let path = self.out.join(format!("seed-{}-{}.json", self.seed, method.name()));
            traces.push((method, stored_or(&path, self.setting, || self.tune(method))?));
        }
        traces.sort_by_key(|(method, _)| *method as usize);
        let traces: Vec<Trace> = traces.into_iter().map(|(_, trace)| trace).collect();

        (self.report)(Event::Stage(format!("seed {}: measuring every best schedule again", self.seed)));
        let seconds: f64 = traces.iter().filter_map(|trace| Some(trace.wins.last()?.seconds)).sum();
        let time = Duration::try_from_secs_f64(seconds * JUDGING).unwrap_or_default();
        let verdict = judge(self.network, &traces, time, self.measurer, &mut rng, self.stop)?;
        let run = |(method, trace)| Run { method, curve: curve(&verdict, trace) };
        let runs = Method::ALL.into_iter().zip(&traces).map(run).collect();
        Ok(Seed { default_ms: verdict.default_ms().iter().sum(), runs })
    }

    fn tune(&mut self, method: Method) -> Result<Trace, Error> {
        (self.report)(Event::Stage(format!("seed {}: tuning as {}", self.seed, method.name())));
        let has_families = matches!(method, Method::Families | Method::Both);
        let rule = if has_families { FamilyRule::CoreOp } else { FamilyRule::Single };
        let foresees = matches!(method, Method::Foresee | Method::Both);
        let strategy = if foresees { Strategy::default() } else { Strategy::Ansor };
        let per_task = self.setting.per_task;
        let budget = Budget { deadline: None, trials: Some(per_task.saturating_mul(self.network.tasks.len())) };

        let scratch = Scratch::new()?;
        let mut writer = DatasetWriter::open(scratch.path().join("records"), false)?;
        let mut model = AnsorModel::new(rule)?;
        let started = Instant::now();
        let mut rounds = Vec::new();
        let mut tuner = Tuner::new(&[self.network], rule, self.measurer, &mut model, &mut writer, self.seed)?;
        tuner.search_plainly(ROUND.min(per_task));
        let reason = tuner.run(strategy, Objective::TotalLatency, budget, self.stop, &mut |round| {
            rounds.push((started.elapsed().as_secs_f64(), round.clone()));
            (self.report)(Event::Round(round.clone()));
        })?;
        if reason == StopReason::Interrupted {
            return Err(interrupted());
        }
        Ok(trace(writer.dataset().records(), &rounds))
    }
}

/// Each round that found its task's fastest program so far. `rounds` has the seconds at which each ended.
fn trace(records: &[Record], rounds: &[(f64, Round)]) -> Trace {
    let mut least: HashMap<TaskKey, f64> = HashMap::new();
    let win = |(seconds, round): &(f64, Round)| {
        let own = records[round.records - round.measured..round.records].iter();
        let costs = own.filter_map(|record| Some((record.measurement.versus_default?, record)));
        let (cost, fastest) = costs.min_by(|a, b| a.0.total_cmp(&b.0))?;
        least.get(&round.task).is_none_or(|&least| cost < least).then(|| {
            least.insert(round.task, cost);
            Win { seconds: *seconds, trials: round.records, task: round.task, schedule: fastest.schedule.clone() }
        })
    };
    Trace { wins: rounds.iter().filter_map(win).collect(), trials: records.len() }
}

fn curve(verdict: &Verdict, trace: &Trace) -> Vec<Point> {
    let mut held = vec![None; verdict.default_ms().len()];
    let point = |win: &Win| {
        let (position, ms) = verdict.ms_of(win.task, &win.schedule)?;
        held[position] = Some(ms);
        Some(Point { trials: win.trials, seconds: win.seconds, ms: held.iter().copied().sum::<Option<f64>>()? })
    };
    trace.wins.iter().filter_map(point).collect()
}
