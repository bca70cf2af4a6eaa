//! Tasks and groups of measured programs, as a model in Python sees them.

use crate::arrays::Rows;
use foresee_dataset::{Dataset, DatasetReader, HoldOut, MeasuredProgram, RecordIndex, RecordSource, Tally};
use foresee_featurize::Definition;
use foresee_jobs::Error;
use foresee_models::{Group, Sample, machines_named};
use foresee_program::{FamilyRule, Machine, Task};
use foresee_tune::WithCompiler;
use numpy::IntoPyArray;
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use rayon::prelude::*;
use serde::Deserialize;
use serde_json::json;

/// The fields of `foresee.Task`.
pub fn describe(task: &Task, machine: &Machine, rule: FamilyRule) -> String {
    let mut fields = json!(task.sizes());
    fields["key"] = json!(task.key());
    fields["family"] = json!(rule.family(task));
    fields["ops"] = json!(task.ops());
    fields["flops"] = json!(task.flops());
    fields["definition"] = json!(json!(task).to_string());
    fields["machine"] = json!(machine);
    fields["machine"]["key"] = json!(machine.key());
    fields.to_string()
}

/// A group, copied so that it can cross to Python's thread.
pub struct Measured {
    task: String,
    rows: Rows,
    costs: Vec<f64>,
    schedules: String,
}

impl Measured {
    pub fn of(Group { task, machine, samples }: &Group<'_>, rule: FamilyRule) -> Self {
        Self {
            task: describe(task, machine, rule),
            rows: Rows::of(samples.iter().map(|sample| sample.features)),
            costs: samples.iter().map(|sample| sample.seconds.unwrap_or(f64::NAN)).collect(),
            schedules: json!(Vec::from_iter(samples.iter().map(|sample| sample.schedule))).to_string(),
        }
    }

    /// The fields of `foresee.Group`.
    pub fn into_tuple(self, py: Python<'_>) -> PyResult<Bound<'_, PyTuple>> {
        (self.task, self.rows.into_tuple(py)?, self.costs.into_pyarray(py), self.schedules).into_pyobject(py)
    }
}

/// Which of a dataset's groups are wanted.
#[derive(Deserialize)]
pub struct Grouping {
    hold_out: Vec<String>,
    machines: Vec<String>,
    pub families: Option<String>,
}

/// The `programs` that lower, with the position in `dataset` of each one's first record.
fn measured(
    dataset: &Dataset,
    (task, machine): (&Task, &Machine),
    programs: &[MeasuredProgram],
    rule: FamilyRule,
) -> Option<(Measured, Vec<usize>)> {
    let record = |program: &MeasuredProgram| &dataset.records()[program.records[0]];
    let featurized = |program| Some((program, record(program).features(Definition::default(), task, machine)?));
    let lowered: Vec<_> = programs.iter().filter_map(featurized).collect();
    let samples =
        lowered.iter().map(|(it, features)| Sample { schedule: &record(it).schedule, features, seconds: it.seconds });
    let group = Measured::of(&Group { task, machine, samples: samples.collect() }, rule);
    (!lowered.is_empty()).then(|| (group, lowered.iter().map(|(program, _)| program.records[0]).collect()))
}

/// Each group of comparable programs, with the positions of their first records.
pub fn groups(source: &DatasetReader, wanted: &Grouping, rule: FamilyRule) -> Result<Vec<(Measured, Vec<i64>)>, Error> {
    let catalog = source.catalog();
    let held = HoldOut::new(catalog, &wanted.hold_out, &WithCompiler)?;
    let machines: Vec<_> = machines_named(catalog, &wanted.machines)?.into_iter().map(Machine::key).collect();
    let is_wanted = |tally: &Tally| {
        (machines.is_empty() || machines.contains(&tally.machine))
            && catalog.task(tally.task).is_some_and(|task| !held.contains(task))
    };
    let mut groups = Vec::new();
    for excerpt in RecordIndex::of(source)?.batches(is_wanted, usize::MAX, 0) {
        let excerpt = excerpt?;
        let dataset = &excerpt.dataset;
        let of_task = |task: &Task| {
            let comparable = |machine| dataset.comparable(task, machine).into_iter().map(move |all| (machine, all));
            let comparable = dataset.machines().iter().flat_map(comparable);
            Vec::from_iter(comparable.filter_map(|(machine, all)| measured(dataset, (task, machine), &all, rule)))
        };
        for (group, records) in dataset.tasks().par_iter().flat_map_iter(of_task).collect::<Vec<_>>() {
            groups.push((group, records.into_iter().map(|record| excerpt.positions[record] as i64).collect()));
        }
    }
    Ok(groups)
}
