//! Adding the processor at hand to a dataset of many processors.
//!
//! Every processor times one *panel* of programs, which shows how processors differ. Each also measures generated tasks
//! of its own, which makes the dataset broader.

use crate::collect::without_overwrite_advice;
use crate::sampling::{PANEL_START, Timed, guided_proposer, own_tasks, tasks_from};
use crate::start::bundle_of;
use crate::{Error, Start, Target};
use foresee_dataset::{Dataset, DatasetWriter, Origin, Record};
use foresee_graph::Network;
use foresee_measure::{Measurer, host_isas};
use foresee_models::Bundle;
use foresee_program::{Isa, Machine, Schedule, Task, TaskKey};
use foresee_tune::{BuildProgress, BuildSummary, Proposer, Quota, Sampling, Shard, build};
use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

/// The panel draws this many programs of each task for each of these vector widths. Two widths may draw the same.
const PANEL_WIDTHS: [Isa; 3] = [Isa::Avx512, Isa::Avx2, Isa::Baseline];
const PANEL_PROGRAMS: usize = 5;
/// The most work in a task of the panel, which one thread with narrow vectors must get through too.
const PANEL_FLOPS: f64 = 3e8;
/// The programs of each new task.
const NEW_PROGRAMS: usize = 16;

/// How to add a processor.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Contribution {
    /// The tasks of the panel.
    pub panel: usize,
    /// The new tasks, over all thread counts and vector widths.
    pub tasks: usize,
    /// When this call stops, finished or not.
    pub time: Duration,
    /// What guides the searched programs.
    pub cost_model: Start,
    /// A thread count or a vector width that it names is the only one that is measured.
    pub target: Target,
}

impl Default for Contribution {
    fn default() -> Self {
        Self {
            panel: 32,
            tasks: 600,
            time: Duration::from_secs(20 * 60),
            cost_model: Start::Pretrained,
            target: Target::default(),
        }
    }
}

/// Proposes a fixed list of programs for each task.
struct FixedProposer(HashMap<TaskKey, Vec<(Schedule, Origin)>>);

impl FixedProposer {
    /// The programs that `dataset` has of these tasks. The first processor draws them.
    fn new(networks: &[Network], dataset: &Dataset, guide: Option<&Bundle>) -> Result<Self, Error> {
        let proposers = PANEL_WIDTHS
            .iter()
            .map(|&isa| guided_proposer(guide.cloned(), Sampling::default(), &Machine::generic(isa, 2), 0));
        let mut proposers = proposers.collect::<Result<Vec<_>, _>>()?;
        let mut panel = HashMap::new();
        for task in networks.iter().flat_map(|network| &network.tasks) {
            let mut programs: Vec<_> =
                dataset.records_of(task.key()).map(|it| (it.schedule.clone(), it.origin)).collect();
            if programs.is_empty() {
                programs.extend(proposers.iter_mut().flat_map(|proposer| proposer.propose(task, &[], PANEL_PROGRAMS)));
            }
            let mut seen = HashSet::new();
            let programs = programs.into_iter().filter(|(schedule, _)| seen.insert(schedule.clone()));
            panel.insert(task.key(), programs.take(PANEL_WIDTHS.len() * PANEL_PROGRAMS).collect());
        }
        Ok(Self(panel))
    }
}

impl Proposer for FixedProposer {
    fn propose(&mut self, task: &Task, known: &[&Record], count: usize) -> Vec<(Schedule, Origin)> {
        let is_new = |(schedule, _): &&(Schedule, Origin)| known.iter().all(|record| record.schedule != *schedule);
        self.0[&task.key()].iter().filter(is_new).take(count).cloned().collect()
    }
}

/// Two threads and one, at each vector width. What most users run comes first.
fn targets(within: Target) -> Result<Vec<Target>, Error> {
    if within.api.is_some() {
        return Err(Error::Request("only a CPU can be contributed".into()));
    }
    let cores = within.machine()?.threads;
    let counts = within.threads.map_or((1..=cores.min(2)).rev().collect(), |threads| vec![threads]);
    let isas = within.isa.map_or_else(host_isas, |isa| vec![isa]);
    let pairs = isas.into_iter().flat_map(|isa| counts.iter().map(move |&threads| (isa, threads)));
    Ok(pairs.map(|(isa, threads)| Target { isa: Some(isa), threads: Some(threads), ..within }).collect())
}

/// Measures this processor into the dataset at `path`, until done, out of time, or `stop` is set. The same call
/// resumes. `progress` is told of one part after another: the panel on each of its machines, and then each one's new
/// tasks.
pub fn contribute(
    path: &Path,
    options: &Contribution,
    stop: &AtomicBool,
    progress: &mut dyn FnMut(&str, BuildProgress),
) -> Result<BuildSummary, Error> {
    let started = Instant::now();
    let targets = targets(options.target)?;
    let guide = bundle_of(&options.cost_model)?;
    let mut writer = DatasetWriter::open(path, false).map_err(without_overwrite_advice)?;
    let panel_tasks = tasks_from(PANEL_START, options.panel, PANEL_FLOPS)?;
    let mut panel = FixedProposer::new(&panel_tasks, writer.dataset(), guide.as_ref())?;

    let mut total = BuildSummary::default();
    let mut measure = |part: &str, target: Target, networks: &[Network], per_task, proposer: &mut dyn Proposer| {
        if total.interrupted {
            return Ok::<_, Error>(());
        }
        let mut measurer = target.measurer(0)?;
        let title = format!("{part} on {}", measurer.machine());
        let mut proposer = Timed { proposer, started, time: options.time, has_refused: false };
        let quota = Quota { per_task, shard: Shard::default() };
        let summary = build(&mut writer, networks, quota, &mut measurer, &mut proposer, stop, &mut |now| {
            // Other machines' records are the point of this dataset, and need no notice.
            progress(&title, BuildProgress { notice: None, ..now });
        })?;
        total.tasks += summary.tasks;
        total.records += summary.records;
        total.failed += summary.failed;
        total.measured += summary.measured;
        total.interrupted = summary.interrupted || proposer.has_refused;
        Ok(())
    };
    for &target in &targets {
        measure("the panel", target, &panel_tasks, PANEL_WIDTHS.len() * PANEL_PROGRAMS, &mut panel)?;
    }
    // The first machine gets half of the new tasks, or all if it is the only one.
    let each_other = (options.tasks / 2).checked_div(targets.len() - 1).unwrap_or(0);
    for (position, &target) in targets.iter().enumerate() {
        let count = if position == 0 { options.tasks - each_other * (targets.len() - 1) } else { each_other };
        let machine = target.machine()?;
        let networks = own_tasks(&machine, 0, count)?;
        let mut proposer = guided_proposer(guide.clone(), Sampling::default(), &machine, 0)?;
        measure("new tasks", target, &networks, NEW_PROGRAMS, &mut proposer)?;
    }
    Ok(total)
}
