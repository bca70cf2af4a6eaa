//! How much tuning time a bundle saves on a network, and what families and foresee tuning save without one.
//!
//! For each seed, [`run`] tunes the network once under each [`Arm`]. A tuner's own estimate flatters it and follows the
//! machine's speed, so `judge` then measures every schedule that was ever a best again, all arms' together, and the
//! curves are drawn from that. `libraries` times whole networks, and `summary` compares the arms over the seeds.

mod arm;
pub(crate) mod judge;
mod libraries;
mod summary;
pub(crate) mod trace;

pub use arm::{Arm, UnknownArm};
pub use libraries::Libraries;
pub use summary::{ArmSummary, LEVELS, Summary};

use foresee_dataset::{Toolchain, is_taken, replace_file};
use foresee_graph::Network;
use foresee_jobs::parts::{self, bundle_of, read_json, versioned};
use foresee_jobs::{At, Error, Event, Start, Target};
use foresee_measure::Measurer;
use foresee_program::Machine;
use foresee_tune::StopReason;
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_pcg::Pcg64Mcg;
use serde::{Deserialize, Serialize};
use std::ops::Range;
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::time::Duration;
use trace::Trace;

/// What to compare, and for how long.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// What the warm arms start from. It should have held the network out.
    pub cost_model: Start,
    /// The search time of each run.
    pub time: Duration,
    /// One set of runs for each.
    pub seeds: Range<u64>,
    /// The arms besides the baseline, which always runs.
    pub arms: Vec<Arm>,
    /// Where to measure.
    pub target: Target,
}

impl Default for Options {
    fn default() -> Self {
        let time = Duration::from_secs(180);
        let arms = Arm::ALL.to_vec();
        Self { cost_model: Start::default(), time, seeds: 0..3, arms, target: Target::default() }
    }
}

/// One run, as the judge measured it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Run {
    /// How it tuned.
    pub arm: Arm,
    /// The candidates that it measured.
    pub trials: usize,
    /// Seconds of tuning, and from then on the sum of its best kernels in milliseconds.
    pub curve: Vec<(f64, f64)>,
}

/// All runs of one seed. They were made and judged on one machine, and compare only with each other.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Seed {
    /// What was asked for.
    #[serde(flatten)]
    pub setting: Setting,
    /// The network's tasks whose core operator and shapes the bundle had seen.
    pub overlap: usize,
    /// The sum of the fastest kernels that any run found.
    pub best_known_ms: f64,
    /// Whole networks, if the weights are there and [`Arm::Both`] ran.
    pub libraries: Option<Libraries>,
    /// The baseline first.
    pub runs: Vec<Run>,
}

/// What a stored run or seed must agree in, to be taken over by a later call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Setting {
    /// The network's name.
    pub network: String,
    fingerprint: String,
    /// The seed.
    pub seed: u64,
    /// The search time of each run.
    pub seconds: f64,
    /// The records that the bundle was trained on.
    pub bundle_records: usize,
    /// Where it ran.
    pub machine: Machine,
    /// What compiled its kernels.
    pub toolchain: Toolchain,
}

/// Runs the study in the folder `out`, and resumes it from the runs and seeds that have ended there.
pub fn run(
    network: &Network,
    out: &Path,
    options: &Options,
    stop: &AtomicBool,
    report: &mut dyn FnMut(Event),
) -> Result<Summary, Error> {
    let mut arms = [&[Arm::Baseline], &options.arms[..]].concat();
    arms.sort();
    arms.dedup();
    let bundle = bundle_of(&options.cost_model)?;
    if options.seeds.is_empty() || (bundle.is_none() && arms.iter().any(|arm| arm.is_warm())) {
        return Err(Error::Request("a study needs a seed, and its warm arms need a bundle".into()));
    }
    let seen = |task: &&foresee_program::Task| bundle.iter().any(|it| it.training().has_seen_twin_of(task));
    let overlap = network.tasks.iter().filter(seen).count();
    if overlap > 0 {
        let tasks = network.tasks.len();
        report(Event::Notice(format!("not held out: the bundle has seen twins of {overlap} of {tasks} tasks")));
    }
    let bundle_records = bundle.map_or(0, |bundle| bundle.training().records);
    let chart = out.join("curves.svg");
    check_chart(&chart)?;
    let study = Study { network, out, options, arms, overlap, bundle_records, stop };
    let seeds = options.seeds.clone().map(|seed| study.seed(seed, report)).collect::<Result<_, _>>()?;
    let summary = Summary::new(seeds);
    check_chart(&chart)?;
    replace_file(&chart, summary.chart().as_bytes()).at(&chart)?;
    Ok(summary)
}

/// Fails if something is at `path` other than the chart of a study.
fn check_chart(path: &Path) -> Result<(), Error> {
    let is_chart = std::fs::read_to_string(path).is_ok_and(|text| text.contains(summary::CHART_TITLE));
    if is_chart || !is_taken(path) { Ok(()) } else { Err(Error::Foreign { path: path.into() }) }
}

struct Study<'a> {
    network: &'a Network,
    out: &'a Path,
    options: &'a Options,
    arms: Vec<Arm>,
    overlap: usize,
    bundle_records: usize,
    stop: &'a AtomicBool,
}

pub(crate) fn interrupted() -> Error {
    Error::Request("the study was interrupted; the same command resumes it".into())
}

/// A file that is there only when it is whole.
pub(crate) fn put(path: &Path, content: &impl Serialize) -> Result<(), Error> {
    let line = serde_json::to_string(&versioned(content)).at(path)? + "\n";
    replace_file(path, line.as_bytes()).at(path)
}

impl Study<'_> {
    fn seed(&self, seed: u64, report: &mut dyn FnMut(Event)) -> Result<Seed, Error> {
        let network = self.network;
        let seconds = self.options.time.as_secs_f64();
        let folder = self.out.join(format!("seed-{seed}"));
        let path = self.out.join(format!("seed-{seed}.json"));
        let fingerprint = network.fingerprint();
        let bundle_records = self.bundle_records;
        if path.exists() {
            let mut done: Seed = read_json(&path)?;
            let held = &done.setting;
            if (&held.fingerprint, held.seconds, held.bundle_records) != (&fingerprint, seconds, bundle_records) {
                return Err(Error::file(&path, "is of another network, --time or bundle; choose another folder"));
            }
            done.runs.retain(|run| self.arms.contains(&run.arm) && !run.curve.is_empty());
            if done.runs.iter().map(|run| &run.arm).eq(&self.arms) {
                return Ok(done);
            }
        }
        let mut measurer = parts::measurer(self.options.target, seed)?;
        let machine = measurer.machine().clone();
        let toolchain = measurer.toolchain().clone();
        let setting =
            Setting { network: network.name.clone(), fingerprint, seed, seconds, bundle_records, machine, toolchain };

        // No arm should always run first or last, since the machine's speed drifts.
        let mut order = self.arms.clone();
        let mut rng = Pcg64Mcg::seed_from_u64(seed);
        order.shuffle(&mut rng);
        for arm in order {
            self.tune(arm, &setting, &folder.join(arm.name()), report)?;
        }
        report(Event::Stage(format!("seed {seed}: measuring every best schedule again")));
        let trace = |arm: &Arm| Trace::read(&folder.join(arm.name()), &setting.machine);
        let traces: Vec<Trace> = self.arms.iter().map(trace).collect::<Result<_, _>>()?;
        let verdict = judge::judge(network, &traces, self.options.time / 2, &mut measurer, &mut rng, self.stop)?;
        let run = |(&arm, trace): (&Arm, &Trace)| Run { arm, trials: trace.trials, curve: verdict.curve(trace) };
        let runs = self.arms.iter().zip(&traces).map(run).collect();

        let warm = self.arms.iter().position(|&arm| arm == Arm::Both).filter(|_| network.check_weights().is_ok());
        let libraries = warm.map(|warm| {
            report(Event::Stage(format!("seed {seed}: building and timing whole networks")));
            let options = Arm::Both.options(self.options, seed);
            libraries::time(network, &folder, options, &traces[warm], &verdict, &mut measurer, report)
        });
        let libraries = libraries.transpose()?;
        let best_known_ms = verdict.best_known_ms();
        let done = Seed { setting, overlap: self.overlap, best_known_ms, libraries, runs };
        put(&path, &done)?;
        Ok(done)
    }

    /// A run that was cut short starts again, since its curve would have a gap.
    fn tune(&self, arm: Arm, setting: &Setting, out: &Path, report: &mut dyn FnMut(Event)) -> Result<(), Error> {
        let mark = out.join("done.json");
        if mark.exists() {
            if read_json::<Setting>(&mark)? == *setting {
                return Ok(());
            }
            std::fs::remove_file(&mark).at(&mark)?;
        }
        report(Event::Stage(format!("seed {}: tuning as {}", setting.seed, arm.name())));
        match parts::search(self.network, out, &arm.options(self.options, setting.seed), self.stop, report)? {
            StopReason::Interrupted => Err(interrupted()),
            _ => put(&mark, setting),
        }
    }
}
