//! One record under a bundle: its program, its estimate, and its score in parts.

use crate::Error;
use crate::error::ExplainError;
use foresee_dataset::{Record, RecordIndex, RecordSource};
use foresee_featurize::{Features, StatementEstimate};
use foresee_models::{Breakdown, Bundle, ModelError};
use foresee_program::{Machine, Schedule, TaskKey, TaskSizes, lower};
use serde::Serialize;
use std::collections::BTreeMap;

/// What a bundle makes of one record.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ExplainedRecord {
    /// Its position in the dataset.
    pub record: usize,
    /// The score and its parts.
    #[serde(flatten)]
    pub breakdown: Breakdown,
    /// Its program's time as `eval` takes it, or `None` if it failed.
    pub seconds: Option<f64>,
    /// The programs of its task, machine and toolchain.
    pub programs: usize,
    /// Its place among those by time, from 1.
    pub measured_rank: usize,
    /// Its place among them by score.
    pub predicted_rank: usize,
    /// The machine that measured it.
    pub machine: Machine,
    /// Its steps.
    pub schedule: Schedule,
    /// Its loop nest.
    pub nest: String,
    /// The analytic estimate of each statement.
    pub roofline: Vec<StatementEstimate>,
    /// Each column's value in each statement, in the order of `roofline`.
    pub features: BTreeMap<String, Vec<f32>>,
}

/// Why a bundle scores a record as it does.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Explanation {
    /// The task.
    pub task: TaskKey,
    /// Its family under the bundle's rule.
    pub family: String,
    /// The operators that were fused into it.
    pub ops: Vec<String>,
    /// Its shapes.
    #[serde(flatten)]
    pub sizes: TaskSizes,
    /// The ONNX nodes that it computes, if the dataset knows them.
    pub nodes: Vec<String>,
    /// The record.
    #[serde(flatten)]
    pub own: ExplainedRecord,
    /// The record that it is compared with.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub against: Option<ExplainedRecord>,
    /// The first record's score less the second's, part by part.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub difference: Option<Breakdown>,
}

fn explain_record(
    bundle: &Bundle,
    index: &RecordIndex<'_>,
    position: usize,
    record: &Record,
) -> Result<ExplainedRecord, Error> {
    let catalog = index.catalog();
    let task = catalog.task(record.task).expect("reading a record checks its task");
    let machine = catalog.machine(&record.machine).expect("reading a record checks its machine");
    let nest = lower(task, &record.schedule).map_err(|cause| ExplainError::Invalid { record: position, cause })?;
    let definition = bundle.definition();
    let features = definition.featurize(task, &nest, machine);
    let untrained = || ModelError::Untrained(bundle.rule().family(task));
    let breakdown = bundle.break_down(task, &features).ok_or_else(untrained)?;

    let tallies = index.tallies().iter().filter(|it| it.task == record.task && it.machine == record.machine);
    let excerpt = index.gather(&Vec::from_iter(tallies.map(|tally| (tally, usize::MAX))), 0)?;
    let first_record = |program: &foresee_dataset::MeasuredProgram| &excerpt.dataset.records()[program.records[0]];
    let groups = excerpt.dataset.comparable(task, machine).into_iter();
    let rivals: Vec<_> = groups.flatten().filter(|it| first_record(it).toolchain == record.toolchain).collect();
    let seconds = rivals.iter().find(|it| first_record(it).schedule == record.schedule).and_then(|it| it.seconds);
    let is_faster = |time: &f64| seconds.is_none_or(|own| *time < own);
    let rows: Vec<Features> =
        rivals.iter().filter_map(|it| first_record(it).features(definition, task, machine)).collect();
    let scores = bundle.score(task, &rows).ok_or_else(untrained)?;
    // Scored alone, it may round otherwise than among the others.
    let own_score = rows.iter().position(|it| *it == features).map_or(breakdown.score as f32, |own| scores[own]);

    let column = |(n, name): (usize, String)| (name, features.rows().map(|row| row[n]).collect());
    Ok(ExplainedRecord {
        record: position,
        seconds,
        programs: rivals.len(),
        measured_rank: 1 + rivals.iter().filter_map(|it| it.seconds).filter(is_faster).count(),
        predicted_rank: 1 + scores.iter().filter(|&&score| score > own_score).count(),
        machine: machine.clone(),
        schedule: record.schedule.clone(),
        nest: nest.to_string(),
        roofline: definition.statement_estimates(&nest, machine),
        features: definition.schema().columns.into_iter().enumerate().map(column).collect(),
        breakdown,
    })
}

/// Explains the score of the record at position `record` of `dataset`, and what sets it apart from the one at `against`,
/// which must be of the same task.
pub fn explain(
    bundle: &Bundle,
    dataset: &dyn RecordSource,
    record: usize,
    against: Option<usize>,
) -> Result<Explanation, Error> {
    let index = RecordIndex::of(dataset)?;
    let first = index.record(record)?;
    let explain_other = |position: usize| {
        let other = index.record(position)?;
        if other.task != first.task {
            return Err(ExplainError::OtherTask { records: [record, position] }.into());
        }
        explain_record(bundle, &index, position, &other)
    };
    let against = against.map(explain_other).transpose()?;
    let own = explain_record(bundle, &index, record, &first)?;
    let task = dataset.catalog().task(first.task).expect("reading a record checks its task");
    Ok(Explanation {
        task: first.task,
        family: bundle.rule().family(task),
        ops: task.ops().to_vec(),
        sizes: task.sizes(),
        nodes: dataset.catalog().nodes_of(first.task).concat(),
        difference: against.as_ref().map(|other| own.breakdown.less(&other.breakdown)),
        own,
        against,
    })
}
