//! The builder, against a measurer that follows a script.

#[path = "../../dataset/tests/common/mod.rs"]
mod common;

use std::collections::HashSet;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use common::{machine, scale, schedule, timed, toolchain};
use foresee_dataset::{Dataset, DatasetWriter, FailureKind, Measurement, Origin, Record, Toolchain, programs};
use foresee_graph::{Call, Network};
use foresee_measure::{Batch, MeasureError, Measurer};
use foresee_program::{Machine, Schedule, Task};
use foresee_tune::{
    BuildProgress, BuildSummary, Proposer, Quota, Repeats, Shard, TuneError, build, repeat, stored_network,
};
use tempfile::tempdir;

/// Calls its first task twice, and the others once.
fn network(name: &str, tasks: Vec<Task>) -> Network {
    let calls = (0..tasks.len()).chain([0]).map(|task| Call { task, ..Call::default() }).collect();
    Network { name: name.into(), tasks, calls, ..Network::default() }
}

fn quota(per_task: usize) -> Quota {
    Quota { per_task, shard: Shard::default() }
}

/// Offers this many schedules for each task.
struct Space(usize);

impl Proposer for Space {
    fn propose(&mut self, _: &Task, known: &[&Record], count: usize) -> Vec<(Schedule, Origin)> {
        let fresh =
            (0..self.0).map(schedule).filter(|schedule| known.iter().all(|record| record.schedule != *schedule));
        fresh.take(count).map(|schedule| (schedule, Origin::Random)).collect()
    }
}

struct Scripted {
    machine: Machine,
    toolchain: Toolchain,
    /// The result for each candidate, by how many came before it.
    result: fn(usize) -> Measurement,
    measured: usize,
    reports: Vec<BuildProgress>,
}

impl Measurer for Scripted {
    fn machine(&self) -> &Machine {
        &self.machine
    }

    fn toolchain(&self) -> &Toolchain {
        &self.toolchain
    }

    fn measure(&mut self, batch: &Batch<'_>) -> Result<Vec<Measurement>, MeasureError> {
        let first = self.measured;
        self.measured += batch.candidates.len();
        Ok((first..self.measured).map(self.result).collect())
    }
}

impl Scripted {
    fn new(result: fn(usize) -> Measurement) -> Self {
        Self { machine: machine(), toolchain: toolchain(), result, measured: 0, reports: Vec::new() }
    }

    /// Builds three tasks, one of which two networks share, and stops once `limit` records are measured.
    fn build(&mut self, path: &Path, per_task: usize, space: usize, limit: usize) -> Result<BuildSummary, TuneError> {
        let networks =
            [network("a", vec![scale(8, 2.0), scale(16, 2.0)]), network("b", vec![scale(16, 2.0), scale(32, 2.0)])];
        let stop = AtomicBool::new(false);
        let mut reports = Vec::new();
        let mut progress = |report: BuildProgress| {
            stop.store(report.measured >= limit, Ordering::Relaxed);
            reports.push(report);
        };
        let result = build(
            &mut DatasetWriter::open(path, false)?,
            &networks,
            quota(per_task),
            self,
            &mut Space(space),
            &stop,
            &mut progress,
        );
        self.reports = reports;
        result
    }
}

fn some_crash(number: usize) -> Measurement {
    if number % 10 == 9 { Measurement::failed(FailureKind::Crash, "SIGSEGV") } else { timed(5) }
}

#[test]
fn an_interrupted_build_has_gone_round_the_tasks_and_resumes_without_repeats() {
    let folder = tempdir().unwrap();
    let mut measurer = Scripted::new(some_crash);
    let summary = measurer.build(folder.path(), 60, 1000, 60).unwrap();
    assert_eq!((summary.interrupted, summary.records), (true, 60));
    assert_eq!(Dataset::open(folder.path()).unwrap().info().by_core["scale"].tasks, 2);

    let summary = measurer.build(folder.path(), 60, 1000, usize::MAX).unwrap();
    assert_eq!(
        summary,
        BuildSummary { tasks: 3, records: 180, failed: 18, measured: 120, exhausted: 0, interrupted: false }
    );
    assert_eq!(measurer.reports[0], BuildProgress { done: 60, total: 180, ..BuildProgress::default() });
    let dataset = Dataset::open(folder.path()).unwrap();
    assert_eq!(dataset.records()[60].task, scale(32, 2.0).key());
    assert_eq!(
        dataset.records().iter().map(|record| (record.task, &record.schedule)).collect::<HashSet<_>>().len(),
        180
    );

    measurer.build(folder.path(), 60, 1000, usize::MAX).unwrap();
    assert_eq!(measurer.measured, 180);
}

#[test]
fn a_small_space_ends_its_task() {
    let folder = tempdir().unwrap();
    let mut measurer = Scripted::new(some_crash);
    let summary = measurer.build(folder.path(), 100, 30, usize::MAX).unwrap();
    assert_eq!((summary.records, summary.exhausted), (90, 3));
    assert_eq!(measurer.reports.last().map(|report| (report.done, report.total)), Some((90, 90)));
}

#[test]
fn records_of_another_toolchain_do_not_count_and_are_noticed() {
    let folder = tempdir().unwrap();
    let mut measurer = Scripted::new(some_crash);
    measurer.build(folder.path(), 4, 1000, usize::MAX).unwrap();
    measurer.toolchain.compiler = "cc 2.0".into();
    assert_eq!(measurer.build(folder.path(), 4, 1000, usize::MAX).unwrap().measured, 12);
    let notice = measurer.reports[0].notice.as_ref().unwrap();
    assert!(["12 stored records", "cc 1.0", "cc 2.0"].iter().all(|part| notice.contains(part)), "{notice}");
}

#[test]
fn a_broken_compiler_stops_the_build_at_once_and_uses_up_no_budget() {
    fn broken(_: usize) -> Measurement {
        Measurement::failed(FailureKind::Compile, "cc1: out of memory")
    }
    let breaks_later = |number| if number < 10 { timed(5) } else { broken(number) };
    for (result, per_task, stored) in [(broken as fn(usize) -> Measurement, 2, 0), (breaks_later, 10, 10)] {
        let folder = tempdir().unwrap();
        let mut measurer = Scripted::new(result);
        let error = measurer.build(folder.path(), per_task, 1000, usize::MAX).unwrap_err();
        assert!(error.to_string().contains("cc1: out of memory"), "{error}");
        assert_eq!(
            (measurer.measured, Dataset::open(folder.path()).unwrap().records().len()),
            (stored + per_task, stored)
        );
    }
}

#[test]
fn repeating_exposes_a_lucky_timing_confirms_its_successor_and_shows_the_noise() {
    // A task's second program was lucky: it takes 900, and the third takes its place.
    let result = |number: usize| timed([100, 50, 110, 200][number % 4]);
    let folder = tempdir().unwrap();
    let mut measurer = Scripted::new(result);
    measurer.build(folder.path(), 4, 1000, usize::MAX).unwrap();
    measurer.result = |number| timed([900, 102, 900, 100, 110, 121].get(number - 12).copied().unwrap_or(500));
    let mut repeats = Repeats::default();
    repeats.networks = vec!["first".into()];
    repeats.fastest = 2;
    repeats.sample = 0;
    let mut writer = DatasetWriter::open(folder.path(), false).unwrap();
    let task = scale(8, 2.0);
    writer.add_tasks(stored_network(&network("first", vec![task.clone()])), std::slice::from_ref(&task)).unwrap();
    let mut run = |repeats: &Repeats, measurer: &mut Scripted| {
        repeat(&mut writer, repeats, measurer, &false.into(), &mut |_| ()).map(|summary| summary.measured)
    };
    assert_eq!([(); 2].map(|()| run(&repeats, &mut measurer).unwrap()), [6, 0]);

    let dataset = Dataset::open(folder.path()).unwrap();
    let merged = programs(&dataset.records_of(task.key()).collect::<Vec<_>>());
    let merged: Vec<_> = merged.iter().map(|it| (it.records.len(), (it.seconds.unwrap() * 1e6).round())).collect();
    assert_eq!(merged, [(3, 100.0), (3, 900.0), (3, 110.0), (1, 200.0)]);
    let noise = dataset.info().noise[&machine().key().0];
    let fast = noise.fast.unwrap();
    let slow = noise.slow.unwrap();
    assert_eq!((fast.programs, (fast.p90 * 100.0).round(), slow.programs, slow.median), (2, 10.0, 1, 0.0));

    repeats.sample = 4;
    assert_eq!(run(&repeats, &mut measurer).unwrap(), 1);
    measurer.toolchain.compiler = "cc 2.0".into();
    let error = run(&repeats, &mut measurer).unwrap_err().to_string();
    assert!(error.contains("measured again") && error.contains("cc 2.0"), "{error}");
}

#[test]
fn a_lucky_timing_is_never_stored_and_only_leaders_are_timed_again() {
    // The first batch has two leaders: a lucky one that is really slow, and one whose confirmations disagree.
    fn ratio(number: usize) -> Measurement {
        let ratios = [1.0, 0.5, 0.52, 2.0, 3.0, 1.1, 1.2, 1.3, 0.9, 0.6, 0.4, 0.55];
        Measurement { versus_default: Some(ratios[number]), ..timed(5) }
    }
    let folder = tempfile::tempdir().unwrap();
    let mut measurer = Scripted::new(ratio);
    let mut writer = DatasetWriter::open(folder.path(), false).unwrap();
    let networks = [network("a", vec![scale(8, 2.0)])];
    let summary =
        build(&mut writer, &networks, quota(8), &mut measurer, &mut Space(99), &false.into(), &mut drop).unwrap();
    assert_eq!((summary.records, summary.interrupted, measurer.measured), (8, false, 12));

    let of =
        |number| &writer.dataset().records().iter().find(|it| it.schedule == schedule(number)).unwrap().measurement;
    // Of the confirmations 0.6, 0.4 and 0.55, the second is outvoted.
    let labels = [0, 1, 2].map(|number| (of(number).versus_default.unwrap() * 1000.0).round());
    assert_eq!(labels, [1000.0, 900.0, 574.0]);
    assert!(of(2).uncertainty > Some(0.1) && of(0).uncertainty.is_none());
}

#[test]
fn a_runner_up_is_timed_afresh_once_it_leads() {
    fn ratio(number: usize) -> Measurement {
        let ratios = [1.0, 0.5, 0.6, 0.9, 0.7, 0.9, 0.7];
        Measurement { versus_default: Some(ratios[number]), ..timed(5) }
    }
    let folder = tempfile::tempdir().unwrap();
    let mut writer = DatasetWriter::open(folder.path(), false).unwrap();
    let networks = [network("a", vec![scale(8, 2.0)])];
    build(&mut writer, &networks, quota(3), &mut Scripted::new(ratio), &mut Space(99), &false.into(), &mut drop)
        .unwrap();
    let labels = writer.dataset().records().iter().map(|it| (it.measurement.versus_default.unwrap() * 100.0).round());
    let mut labels = Vec::from_iter(labels);
    labels.sort_by(f64::total_cmp);
    assert!(labels[0] >= 70.0 && labels.len() == 3, "{labels:?}");
}
