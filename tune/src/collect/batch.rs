//! Turning a batch of schedules into records.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, Ordering};

use foresee_dataset::{Dataset, DatasetWriter, FailureKind, Measurement, Origin, Record, Toolchain};
use foresee_measure::{Batch, Measurer};
use foresee_program::{MachineKey, Schedule, Task, TaskKey};

use super::BuildSummary;
use crate::TuneError;

/// The most candidates that are measured together, and so the most that a crash can lose.
pub(crate) const BATCH: usize = 32;
/// This many kernels in a row do not all fail to compile, crash or miscompute by chance.
const TOO_MANY_FAILURES: usize = 8;

/// The conditions under which timings compare.
pub(crate) struct Setup {
    machine: MachineKey,
    toolchain: Toolchain,
}

impl Setup {
    pub fn of(measurer: &dyn Measurer) -> Self {
        Self { machine: measurer.machine().key(), toolchain: measurer.toolchain().clone() }
    }

    fn made(&self, record: &Record) -> bool {
        record.machine == self.machine && record.toolchain == self.toolchain
    }

    pub fn records<'a>(&self, dataset: &'a Dataset, task: TaskKey) -> Vec<&'a Record> {
        dataset.records_of(task).filter(|record| self.made(record)).collect()
    }

    /// Fails if a batch shows that the setup is broken. Its records are then not stored, since they would use up the
    /// budget of the run that follows the repair.
    pub fn check(&self, dataset: &Dataset, batch: &[Record]) -> Result<(), TuneError> {
        Self::judge(batch, || dataset.records().iter().any(|record| self.made(record) && record.seconds().is_some()))
    }

    /// Checks a batch of other people's programs, of which a few may well all fail.
    pub fn check_alone(batch: &[Record]) -> Result<(), TuneError> {
        Self::judge(batch, || true)
    }

    fn judge(batch: &[Record], has_worked: impl Fn() -> bool) -> Result<(), TuneError> {
        let failures: Option<Vec<_>> = batch.iter().map(|record| record.measurement.failure.as_ref()).collect();
        let Some(failures @ [first, ..]) = failures.as_deref() else { return Ok(()) };
        // The queue has tried these several times already, and trying again would never end.
        if first.kind == FailureKind::Lost {
            return Ok(());
        }
        let broken = failures.iter().filter(|it| !matches!(it.kind, FailureKind::Invalid | FailureKind::Timeout));
        if broken.count() >= TOO_MANY_FAILURES || !has_worked() {
            return Err(TuneError::BatchFailed { task: batch[0].task, count: batch.len(), first: (*first).clone() });
        }
        Ok(())
    }

    /// The records of one batch.
    pub fn measure(
        &self,
        measurer: &mut dyn Measurer,
        task: &Task,
        weight_bytes: u64,
        proposals: Vec<(Schedule, Origin)>,
        stop: &AtomicBool,
    ) -> Result<Vec<Record>, TuneError> {
        if proposals.is_empty() {
            return Ok(Vec::new());
        }
        let candidates: Vec<_> = proposals.iter().map(|proposal| proposal.0.clone()).collect();
        match measurer.measure(&Batch { task, candidates: &candidates, best: None, weight_bytes }) {
            Err(_) if stop.load(Ordering::Relaxed) => Ok(Vec::new()),
            measured => self.record(task.key(), proposals, measured?, stop),
        }
    }

    /// The records of a batch that has been measured.
    pub fn record(
        &self,
        task: TaskKey,
        proposals: Vec<(Schedule, Origin)>,
        measurements: Vec<Measurement>,
        stop: &AtomicBool,
    ) -> Result<Vec<Record>, TuneError> {
        if measurements.len() != proposals.len() {
            return Err(TuneError::Miscount { found: measurements.len(), expected: proposals.len() });
        }
        let record = |((schedule, origin), measurement)| {
            let machine = self.machine.clone();
            let toolchain = self.toolchain.clone();
            Record { task, schedule, machine, toolchain, origin, measurement }
        };
        // What interrupted us may have reached compilers and kernels too, and then failures mean nothing.
        let interrupted = stop.load(Ordering::Relaxed);
        let records = proposals.into_iter().zip(measurements).map(record);
        Ok(records.filter(|record| !interrupted || record.seconds().is_some()).collect())
    }

    /// Completes `summary` with the counts of these tasks' records.
    pub fn summarize(&self, dataset: &Dataset, tasks: HashSet<TaskKey>, mut summary: BuildSummary) -> BuildSummary {
        for record in tasks.into_iter().flat_map(|key| self.records(dataset, key)) {
            summary.records += 1;
            summary.failed += usize::from(record.seconds().is_none());
        }
        summary
    }
}

/// Stores the machine of `measurer` with its probes, which are measured unless the dataset has them.
pub(crate) fn add_probed_machine(writer: &mut DatasetWriter, measurer: &mut dyn Measurer) -> Result<(), TuneError> {
    let mut machine = measurer.machine().clone();
    if writer.dataset().machine(&machine.key()).is_none_or(|stored| stored.probes.is_none()) {
        machine.probes = measurer.probe()?;
    }
    Ok(writer.add_machine(&machine)?)
}
