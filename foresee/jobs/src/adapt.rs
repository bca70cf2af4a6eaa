//! Adapting a bundle to the machine at hand: measure, train on most of it, and score on the rest.

use crate::collect::without_overwrite_advice;
use crate::new_dataset::{tasks_of, write_records};
use crate::sampling::{Timed, guided_proposer, own_tasks};
use crate::start::bundle_of;
use crate::{CommandFiles, Error, Event, Start, Target};
use foresee_dataset::{Dataset, DatasetWriter, Record};
use foresee_graph::{GENERATED, Network};
use foresee_measure::{LocalMeasurer, Measurer, Scratch};
use foresee_models::{Bundle, Difference, EvalOptions, Interval, Scores, TrainOptions};
use foresee_program::{Machine, Task, TaskKey};
use foresee_tune::{Quota, Sampling, Shard, WithCompiler, build};
use serde::Serialize;
use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};
use xxhash_rust::xxh3::xxh3_64;

/// The share of the time in which new programs are proposed. Timing the last ones, training and scoring take the rest.
const MEASURING: f64 = 0.9;
/// The programs of each generated task, and the most of a network's task.
const GENERATED_PROGRAMS: usize = 32;
const NETWORK_PROGRAMS: usize = 512;
/// More generated tasks than any machine gets through.
const TASKS_PER_SECOND: f64 = 3.0;
const MAX_TASKS: usize = 20_000;
/// One in so many tasks or programs is kept for the scores.
const SCORED: usize = 4;
/// The seed of a machine's own tasks is offset by this, so that they are not those that it may have contributed.
const SEED_OFFSET: u64 = 1;

/// How to adapt a bundle.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct AdaptOptions {
    /// Nine tenths of this go to measuring, and training usually fits in the rest. By default two minutes.
    pub time: Duration,
    /// The bundle to adapt, by default the shipped one.
    pub init: Start,
    /// The machine to adapt it to.
    pub target: Target,
    /// A dataset that keeps the measurements. What it already has of the same tasks on this machine is used too.
    pub records: Option<PathBuf>,
    /// Seeds the tasks, the programs and the training.
    pub seed: u64,
}

impl Default for AdaptOptions {
    fn default() -> Self {
        let time = Duration::from_secs(120);
        Self { time, init: Start::Pretrained, target: Target::default(), records: None, seed: 0 }
    }
}

/// What adapting achieved. All scores are on the same programs, which training never saw.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct AdaptReport {
    /// The new bundle's [id](Bundle::id).
    pub id: String,
    /// The machine, with its probes.
    pub machine: Machine,
    /// The records that it used, those that were scored included.
    pub records: usize,
    /// The initial bundle's scores.
    pub before: Scores,
    /// The new bundle's.
    pub after: Scores,
    /// The analytic estimate's.
    pub roofline: Scores,
    /// `after` less `before`, with intervals.
    pub difference: Option<Difference>,
    /// How many of the scored tasks the initial bundle had seen, which flatters both.
    pub seen_by_init: usize,
    /// Whether training changed the models. Without a clear gain, only the best schedules are new.
    pub models_changed: bool,
    /// The time that it took.
    pub seconds: f64,
}

/// Measures programs on this machine, and writes a bundle for it to the folder `out`. The programs are those of
/// `networks`, or with none those of generated tasks. Setting `stop` ends the measuring early.
pub fn adapt(
    networks: &[Network],
    out: &Path,
    options: &AdaptOptions,
    stop: &AtomicBool,
    report: &mut dyn FnMut(Event),
) -> Result<AdaptReport, Error> {
    let started = Instant::now();
    check_files(out, options)?;
    let no_bundle = || Error::Request("there must be a bundle to adapt; `train` makes one from nothing".into());
    let init = bundle_of(&options.init)?.ok_or_else(no_bundle)?;
    let mut measurer = options.target.measurer(options.seed)?;
    let key = measurer.machine().key();
    let scratch = Scratch::new()?;
    let path = options.records.clone().unwrap_or(scratch.path().join("measured"));
    let (measured, earlier) = measure(networks, &path, (&init, options), &mut measurer, started, stop, report)?;
    drop(measurer);

    let wanted = wanted_tasks(networks, &measured);
    let is_wanted = |(_, record): &(usize, &Record)| record.machine == key && wanted.contains(&record.task);
    // The initial bundle may have learnt from what the dataset already had of a task that it knows on this machine.
    let known: HashSet<TaskKey> = init.stored_tasks().filter(|it| it.1.key() == key).map(|it| it.0.key()).collect();
    let (mut learnt, mut fresh) = (Vec::new(), Vec::new());
    for (position, record) in measured.records().iter().enumerate().filter(is_wanted) {
        if position < earlier && known.contains(&record.task) { &mut learnt } else { &mut fresh }.push(record.clone());
    }
    let records = learnt.len() + fresh.len();
    let (scored, others) = split(fresh, networks.is_empty());
    learnt.extend(others);
    let too_few = || Error::Request(format!("{records} records are too few to train and score on; allow more --time"));
    let dataset_of = |name: &str, records: Vec<Record>| {
        let can_rank = records.windows(2).any(|pair| pair[0].task == pair[1].task);
        can_rank.then_some(()).ok_or_else(too_few)?;
        write_records(records, (&path, &measured), &scratch.path().join(name), false)?;
        Ok::<_, Error>(Dataset::open(scratch.path().join(name))?)
    };
    let (learnt, scored) = (dataset_of("learnt", learnt)?, dataset_of("scored", scored)?);

    if stop.load(Ordering::Relaxed) {
        report(Event::Notice("interrupted, so it trains on what has been measured".into()));
    }
    report(Event::Stage(format!("training on {} records", learnt.records().len())));
    let mut training = TrainOptions::default();
    training.init = Some(init.clone());
    training.seed = options.seed;
    let mut bundle = crate::train(&learnt, &training, &mut |_| {})?;
    let machine = bundle.machine().clone();
    let compare = |bundle: &Bundle| crate::compare(bundle, &init, &scored, &EvalOptions::default());
    let mut evaluation = compare(&bundle)?;
    let mut models_changed = bundle.summary().adaptation.is_some_and(|it| it.models_changed);
    // Training judged its gain on its own tasks, and other tasks may still show a loss.
    if evaluation.all.difference.is_some_and(|it| it.each().iter().any(|(_, Interval(_, high))| *high < 0.0)) {
        bundle = init.clone();
        evaluation = compare(&bundle)?;
        models_changed = false;
    }
    let scores = evaluation.all;
    // Schedules take no part in a score, so those of the scored programs may be kept too.
    bundle.store_best_of(&measured, &machine, &WithCompiler);
    bundle.save(out)?;
    Ok(AdaptReport {
        id: bundle.id(),
        machine,
        records,
        before: scores.against.unwrap_or(scores.bundle),
        after: scores.bundle,
        roofline: scores.roofline,
        difference: scores.difference,
        seen_by_init: evaluation.against_overlap.map_or(0, |overlap| overlap.tasks),
        models_changed,
        seconds: started.elapsed().as_secs_f64(),
    })
}

fn check_files(out: &Path, options: &AdaptOptions) -> Result<(), Error> {
    Bundle::check_folder(out)?;
    let init = if let Start::Folder { path, .. } = &options.init { Some(path) } else { None };
    let files = CommandFiles::default().reads_all(init).writes_folder(out);
    options.records.iter().fold(files, CommandFiles::writes_folder).check()
}

/// The tasks of `networks`, or with none the generated ones of `measured`.
fn wanted_tasks(networks: &[Network], measured: &Dataset) -> HashSet<TaskKey> {
    if networks.is_empty() {
        tasks_of(measured.networks().iter().filter(|network| network.name == GENERATED))
    } else {
        networks.iter().flat_map(|network| &network.tasks).map(Task::key).collect()
    }
}

/// Measures into the dataset at `path` until the time for that is up. Gives all that it then holds, and how many records
/// it had before.
fn measure(
    networks: &[Network],
    path: &Path,
    (init, options): (&Bundle, &AdaptOptions),
    measurer: &mut LocalMeasurer,
    started: Instant,
    stop: &AtomicBool,
    report: &mut dyn FnMut(Event),
) -> Result<(Dataset, usize), Error> {
    let mut proposer = guided_proposer(Some(init.clone()), Sampling::default(), measurer.machine(), options.seed)?;
    let time = options.time.mul_f64(MEASURING);
    let mut proposer = Timed { proposer: &mut proposer, started, time, has_refused: false };
    let generated;
    let (networks, per_task) = if networks.is_empty() {
        let count = ((time.as_secs_f64() * TASKS_PER_SECOND).ceil() as usize).min(MAX_TASKS);
        generated = own_tasks(measurer.machine(), options.seed.wrapping_add(SEED_OFFSET), count)?;
        (&generated[..], GENERATED_PROGRAMS)
    } else {
        (networks, NETWORK_PROGRAMS)
    };
    let mut writer = DatasetWriter::open(path, false).map_err(without_overwrite_advice)?;
    let quota = Quota { per_task, shard: Shard::default() };
    let earlier = writer.stored();
    let mut shown = 0;
    build(&mut writer, networks, quota, measurer, &mut proposer, stop, &mut |now| {
        if std::mem::replace(&mut shown, now.measured) != now.measured {
            report(Event::Stage(format!("measuring, with {} records stored so far", now.measured)));
        }
    })?;
    Ok((writer.dataset().clone(), earlier))
}

/// The records to score on, and those to train on. A bundle for any network is scored on whole tasks that are new to it,
/// and one for given networks on new programs of their tasks. All records of one program fall on one side.
fn split(records: Vec<Record>, by_task: bool) -> (Vec<Record>, Vec<Record>) {
    let lot = |record: &Record| {
        let program = if by_task { String::new() } else { format!("{:?}", record.schedule) };
        (record.task, xxh3_64(program.as_bytes()))
    };
    // Keys and hashes lie in a random order, and taking every few of them leaves neither side empty by chance.
    let lots: BTreeSet<_> = records.iter().map(lot).collect();
    let scored: BTreeSet<_> = lots.into_iter().skip(1).step_by(SCORED).collect();
    records.into_iter().partition(|record| scored.contains(&lot(record)))
}
