//! Tuning networks into an output folder.

use crate::assemble::{Assembly, Built, milliseconds};
use crate::backend::MeasureBackend;
use crate::deadline::Deadline;
use crate::folder::Folder;
use crate::library_check::schedules_of;
use crate::ranges;
use crate::search::{Found, Search};
use crate::{Error, Event, NetworkReport, Start, TaskReport, TimeSplit, TuneOptions, TuneReport};
use foresee_graph::Network;
use foresee_queue::Cutoff;
use foresee_tune::{Objective, StopReason};
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::time::Instant;

/// Tunes one network, or a slice of them, into the folder `out`, resuming from what it holds. Setting `stop` ends the
/// search after the round in progress; the library is then built from the best so far.
///
/// Several networks share the budget, the models and their common tasks. The sum of their latencies is what falls, and
/// each one's library goes into a folder of its own inside `out`.
pub fn tune(
    networks: &(impl AsRef<[Network]> + ?Sized),
    out: &Path,
    options: &TuneOptions,
    stop: &AtomicBool,
    report: &mut dyn FnMut(Event),
) -> Result<TuneReport, Error> {
    let networks = networks.as_ref();
    if matches!(options.cost_model, Start::Own(_)) && !options.experience.is_empty() {
        return Err(Error::Request("further experience trains a bundle, and cannot serve a model of your own".into()));
    }
    let started = Instant::now();
    if networks.is_empty() {
        return Err(Error::Request("there is no network to tune".into()));
    }
    if networks.len() > 1 && options.name.is_some() {
        return Err(Error::Request(
            "one name cannot serve several networks; each library is named after its own".into(),
        ));
    }
    networks.iter().try_for_each(|network| ranges::admit(network, options, report))?;
    let mut search = Search::open(networks, out, options, started, report)?;
    let members = search.folder.open_members(networks)?;
    for absent in networks.iter().filter_map(|network| network.check_weights().err()) {
        report(Event::Notice(format!("the search will run, but no library can be built: {absent}")));
    }
    let mut deadline = Deadline::new(started, options.time_limit());
    deadline.leave_time_to_build(networks, &mut search.backend)?;

    let mut aims = options.latency.map(|target| vec![target; networks.len()]);
    loop {
        let objective = aims.clone().map_or(Objective::TotalLatency, Objective::Targets);
        let found = search.run(objective, &deadline, stop, report)?;
        let cutoff = Cutoff { deadline: options.time_limit().and_then(|limit| started.checked_add(limit)), stop };
        let built = build_all(networks, &members, &found, &mut search, options, cutoff, report)?;
        // The target is for the whole library. If that is slower than its kernels promised, aim lower by as much.
        if let (StopReason::Latency, Some(target), Some(aims)) = (found.reason, options.latency, &mut aims)
            && built.iter().any(|built| built.latency > target)
        {
            for ((aim, built), believed) in aims.iter_mut().zip(&built).zip(&found.believed) {
                if let Some(believed) = believed.filter(|_| built.latency > target) {
                    *aim = believed.mul_f64(0.99 * target.div_duration_f64(built.latency));
                }
            }
            continue;
        }
        let seconds = started.elapsed().as_secs_f64();
        let TimeSplit { compile, run, search: searching, train, build, .. } = search.time;
        let describe = |(n, built): (usize, &Built)| NetworkReport {
            name: networks[n].name.clone(),
            folder: members.get(n).unwrap_or(&search.folder).root().display().to_string(),
            latency_ms: milliseconds(built.latency),
            estimated_ms: milliseconds(built.estimate),
            default_ms: built.with_defaults.map(milliseconds),
            no_trials_ms: built.with_initial.map(milliseconds),
        };
        let described: Vec<_> = built.iter().enumerate().map(describe).collect();
        let tasks = task_reports(networks, &built, &found);
        return Ok(TuneReport {
            latency_ms: described.iter().map(|network| network.latency_ms).sum(),
            estimated_ms: described.iter().map(|network| network.estimated_ms).sum(),
            default_ms: described.iter().map(|network| network.default_ms).sum(),
            no_trials_ms: described.iter().map(|network| network.no_trials_ms).sum(),
            cost_model: search.start.name,
            no_trials_cost_model: built.iter().find_map(|built| built.initial_cost_model.clone()),
            trials: tasks.iter().map(|task| task.trials).sum(),
            new_trials: search.new_trials,
            seconds,
            stop_reason: found.reason,
            time: TimeSplit { other: seconds - compile - run - searching - train - build, ..search.time },
            networks: described,
            tasks,
        });
    }
}

/// A network without weights fails the call, but only after the others have their libraries.
fn build_all(
    networks: &[Network],
    members: &[Folder],
    found: &Found,
    search: &mut Search<'_>,
    options: &TuneOptions,
    cutoff: Cutoff<'_>,
    report: &mut dyn FnMut(Event),
) -> Result<Vec<Built>, Error> {
    let started = Instant::now();
    report(Event::Building);
    let build = |(n, network): (usize, &Network)| {
        network.check_weights().map_err(|source| Error::NoWeights { folder: search.folder.root().into(), source })?;
        let best = &found.sized[n];
        let name = options.name.as_ref().unwrap_or(&network.name);
        let folder = members.get(n).unwrap_or(&search.folder);
        let assembly = Assembly {
            network,
            name,
            folder,
            initial: &search.initial,
            found: &found.tasks,
            cost_model: Some(&search.start.name),
        };
        match &mut search.backend {
            MeasureBackend::Here(measurer) => assembly.here(best, measurer, report),
            MeasureBackend::Fleet(fleet) => {
                assembly.for_fleet(schedules_of(network, &best.regions), fleet, cutoff, report)
            }
        }
    };
    let built: Vec<Result<Built, Error>> = networks.iter().enumerate().map(build).collect();
    search.time.build += started.elapsed().as_secs_f64();
    built.into_iter().collect()
}

/// A task that several networks hold is listed once, with all its calls.
fn task_reports(networks: &[Network], built: &[Built], found: &Found) -> Vec<TaskReport> {
    let mut reports: Vec<TaskReport> = Vec::new();
    for ((network, built), sized) in networks.iter().zip(built).zip(&found.sized) {
        for (n, task) in network.tasks.iter().enumerate() {
            if let Some(report) = reports.iter_mut().find(|report| report.key == task.key()) {
                report.weight += network.weight(n);
                report.nodes.extend(network.nodes_of(n).concat());
                continue;
            }
            reports.push(TaskReport {
                key: task.key(),
                family: found.tasks[&task.key()].family.clone(),
                variant: built.schedules[n].variant.clone(),
                weight: network.weight(n),
                flops: task.flops(),
                ops: task.ops().to_vec(),
                sizes: task.sizes(),
                nodes: network.nodes_of(n).concat(),
                trials: found.tasks[&task.key()].trials + sized.trials[n],
                latency_ms: milliseconds(built.kernels[n]),
            });
        }
    }
    reports
}
