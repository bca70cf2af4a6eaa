//! Tuning one network into an output folder.

use crate::assemble::{self, Timings};
use crate::deadline::Deadline;
use crate::folder::Folder;
use crate::{Error, Event, Start, TaskReport, TimeSplit, TuneOptions, TuneReport};
use foresee_dataset::DatasetWriter;
use foresee_graph::Network;
use foresee_measure::{LocalMeasurer, Measurer};
use foresee_models::Bundle;
use foresee_program::{Machine, Schedule};
use foresee_tune::{Budget, Objective, StopReason, Strategy, TaskResult, Tuner};
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

fn starting_model(options: &TuneOptions, machine: &Machine, report: &mut dyn FnMut(Event)) -> Result<Bundle, Error> {
    let bundle = match &options.cost_model {
        Start::Scratch => return Ok(Bundle::scratch(options.families.unwrap_or_default(), machine)),
        Start::Pretrained => crate::pretrained()?,
        Start::Bundle(bundle) => Bundle::clone(bundle),
    };
    let (own, rule) = (bundle.rule(), options.families.unwrap_or(bundle.rule()));
    if rule != own {
        let notice = format!("the bundle has families by {own}, not {rule}, so only its model of all families is used");
        report(Event::Notice(notice));
    }
    if bundle.machine() != machine {
        report(Event::Notice(format!(
            "the bundle was trained for another machine ({}) than this ({machine}); it adapts as tuning goes",
            bundle.machine()
        )));
    }
    Ok(bundle.with_rule(rule))
}

/// One call of [`tune`].
struct Job<'a> {
    network: &'a Network,
    options: &'a TuneOptions,
    folder: Folder,
    measurer: LocalMeasurer,
    model: Bundle,
    writer: DatasetWriter,
    deadline: Deadline,
    time: TimeSplit,
    new_trials: usize,
}

impl Job<'_> {
    fn search(
        &mut self,
        objective: Objective,
        stop: &AtomicBool,
        report: &mut dyn FnMut(Event),
    ) -> Result<(StopReason, Vec<TaskResult>, Option<Duration>), Error> {
        let (before, rule, options) = (self.measurer.spent(), self.model.rule(), self.options);
        let mut tuner =
            Tuner::new(&[self.network], rule, &mut self.measurer, &mut self.model, &mut self.writer, options.seed)?;
        let held = tuner.trials();
        let mut run = |tuner: &mut Tuner<'_>| {
            let budget = Budget { deadline: self.deadline.for_search(tuner.estimate()), trials: options.trials };
            tuner.run(options.strategy, objective.clone(), budget, stop, &mut |round| {
                report(Event::Round(round.clone()))
            })
        };
        let mut reason = run(&mut tuner)?;
        // Now that the network's latency is known, the final build may need less time than was set aside.
        if reason == StopReason::Time {
            reason = run(&mut tuner)?;
        }
        let results = self.network.tasks.iter().filter_map(|task| tuner.result(task.key())).collect();
        let estimate = tuner.estimate();
        self.new_trials += tuner.trials() - held;
        self.time.search += tuner.overhead().searching.as_secs_f64();
        self.time.train += tuner.overhead().training.as_secs_f64();
        self.time.compile += (self.measurer.spent().compiling - before.compiling).as_secs_f64();
        self.time.run += (self.measurer.spent().running - before.running).as_secs_f64();
        self.writer.compact()?;
        self.model.save(self.folder.model())?;
        Ok((reason, results, estimate))
    }

    fn build(
        &mut self,
        results: &[TaskResult],
        report: &mut dyn FnMut(Event),
    ) -> Result<(Vec<Schedule>, Timings), Error> {
        let (started, network) = (Instant::now(), self.network);
        network.check_weights().map_err(|source| Error::NoWeights { folder: self.folder.root().into(), source })?;
        report(Event::Building);
        let schedules = assemble::verify(network, results, &mut self.measurer, report)?;
        let name = self.options.name.as_ref().unwrap_or(&network.name);
        let timings = assemble::assemble(network, name, &schedules, &self.folder, &mut self.measurer, report)?;
        self.time.build += started.elapsed().as_secs_f64();
        Ok((schedules, timings))
    }
}

/// Tunes `network` into the folder `out`, resuming from what it holds. Setting `stop` ends the search after the
/// round in progress; the library is then built from the best so far.
pub fn tune(
    network: &Network,
    out: &Path,
    options: &TuneOptions,
    stop: &AtomicBool,
    report: &mut dyn FnMut(Event),
) -> Result<TuneReport, Error> {
    let started = Instant::now();
    if matches!(options.strategy, Strategy::Foresee { p } if !(p > 0.0 && p < 1.0)) {
        return Err(Error::Request("foresee tuning's p must lie between 0 and 1".into()));
    }
    let mut measurer = options.target.measurer(options.seed)?;
    let model = starting_model(options, measurer.machine(), report)?;
    let folder = Folder::open(out, network, options.overwrite)?;
    let writer = DatasetWriter::open(folder.records(), options.overwrite)?;
    if let Some(notice) = writer.dataset().notice_of_change(measurer.machine(), measurer.toolchain()) {
        report(Event::Notice(notice));
    }
    if let Err(absent) = network.check_weights() {
        report(Event::Notice(format!("the search will run, but no library can be built: {absent}")));
    }
    measurer.prepare(&network.tasks)?;
    let compiling = measurer.spent().compiling;
    let deadline = Deadline::new(started, options.time_limit(), network, measurer.machine(), compiling);
    let time = TimeSplit { compile: compiling.as_secs_f64(), ..TimeSplit::default() };
    let mut job = Job { network, options, folder, measurer, model, writer, deadline, time, new_trials: 0 };

    let mut aim = options.latency;
    loop {
        let objective = aim.map_or(Objective::TotalLatency, |aim| Objective::Targets(vec![aim]));
        let (stop_reason, results, believed) = job.search(objective, stop, report)?;
        let (schedules, Timings { latency, kernels, estimate }) = job.build(&results, report)?;
        // The target is for the whole library. If that is slower than its kernels promised, aim lower by as much.
        if let (StopReason::Latency, Some(target), Some(believed)) = (stop_reason, options.latency, believed)
            && latency > target
        {
            aim = Some(believed.mul_f64(0.99 * target.div_duration_f64(latency)));
            continue;
        }
        let task_report = |(n, result): (usize, TaskResult)| TaskReport {
            key: network.tasks[n].key(),
            family: result.family,
            variant: schedules[n].variant.clone(),
            weight: network.weight(n),
            flops: network.tasks[n].flops(),
            trials: result.trials,
            latency_ms: kernels[n].as_secs_f64() * 1e3,
        };
        let tasks: Vec<TaskReport> = results.into_iter().enumerate().map(task_report).collect();
        let (seconds, TimeSplit { compile, run, search, train, build, .. }) =
            (started.elapsed().as_secs_f64(), job.time);
        return Ok(TuneReport {
            latency_ms: latency.as_secs_f64() * 1e3,
            estimated_ms: estimate.as_secs_f64() * 1e3,
            trials: tasks.iter().map(|task| task.trials).sum(),
            new_trials: job.new_trials,
            seconds,
            stop_reason,
            time: TimeSplit { other: seconds - compile - run - search - train - build, ..job.time },
            tasks,
        });
    }
}
