//! The columns of each table.

use std::sync::Arc;
use std::time::Duration;

use arrow_array::builder::{ListBuilder, StringBuilder};
use arrow_array::types::{Float32Type, Float64Type, Int64Type, UInt32Type};
use arrow_array::{Array, ArrayRef, Float32Array, Float64Array, Int64Array, ListArray, UInt32Array};
use foresee_program::{Machine, MachineKey, Schedule, Task};
use serde::Serialize;

use crate::columns::{Columns, Fault, numbers, optional_texts, texts};
use crate::manifest::Table;
use crate::{Failure, FailureKind, Measurement, Origin, Record, RecordFilter, Toolchain};

/// A row of one of the tables.
pub(crate) trait Row: Sized + Send + Sync {
    const TABLE: Table;

    fn to_columns(rows: &[Self]) -> Result<Vec<(&'static str, ArrayRef)>, Fault>;

    fn from_columns(columns: &Columns) -> Result<Vec<Self>, Fault>;
}

pub(crate) fn json<T: Serialize>(values: impl Iterator<Item = T>) -> Result<ArrayRef, Fault> {
    let values: Vec<String> = values.map(|value| serde_json::to_string(&value)).collect::<Result<_, _>>()?;
    Ok(texts(values.iter()))
}

pub(crate) fn text_lists(lists: impl Iterator<Item = impl Iterator<Item = String>>) -> ArrayRef {
    let mut builder = ListBuilder::new(StringBuilder::new());
    lists.for_each(|list| builder.append_value(list.map(Some)));
    Arc::new(builder.finish())
}

fn nanoseconds(duration: Duration) -> i64 {
    duration.as_nanos().try_into().unwrap_or(i64::MAX)
}

fn duration(nanoseconds: i64) -> Result<Duration, Fault> {
    Ok(Duration::from_nanos(nanoseconds.try_into().map_err(|_| "a time is negative")?))
}

impl Row for Record {
    const TABLE: Table = Table::Records;

    fn to_columns(rows: &[Self]) -> Result<Vec<(&'static str, ArrayRef)>, Fault> {
        let measurements = || rows.iter().map(|row| &row.measurement);
        let failures = || measurements().map(|measurement| measurement.failure.as_ref());
        let timings = measurements().map(|it| Some(it.timings.iter().map(|&timing| Some(nanoseconds(timing)))));
        Ok(vec![
            ("task", texts(rows.iter().map(|row| row.task.to_string()))),
            ("machine", texts(rows.iter().map(|row| &row.machine.0))),
            ("compiler", texts(rows.iter().map(|row| &row.toolchain.compiler))),
            ("codegen", numbers::<UInt32Type>(rows.iter().map(|row| Some(row.toolchain.codegen)))),
            ("origin", texts(rows.iter().map(|row| row.origin.name()))),
            ("variant", texts(rows.iter().map(|row| &row.schedule.variant))),
            ("steps", json(rows.iter().map(|row| &row.schedule.steps))?),
            ("seconds", numbers::<Float64Type>(rows.iter().map(Record::seconds))),
            ("timings_ns", Arc::new(ListArray::from_iter_primitive::<Int64Type, _, _>(timings))),
            ("reference_ns", numbers::<Int64Type>(measurements().map(|it| it.reference.map(nanoseconds)))),
            ("versus_default", numbers::<Float64Type>(measurements().map(|it| it.versus_default))),
            ("versus_best", numbers::<Float64Type>(measurements().map(|it| it.versus_best))),
            ("uncertainty", numbers::<Float32Type>(measurements().map(|it| it.uncertainty))),
            ("measured_at", numbers::<Int64Type>(measurements().map(|it| it.measured_at))),
            ("failure", optional_texts(failures().map(|failure| Some(failure?.kind.name())))),
            ("failure_detail", optional_texts(failures().map(|failure| Some(failure?.detail.as_str())))),
        ])
    }

    fn from_columns(columns: &Columns) -> Result<Vec<Self>, Fault> {
        records_where(columns, &mut |_, _, _| true)
    }
}

pub(crate) fn records_where(columns: &Columns, filter: RecordFilter<'_>) -> Result<Vec<Record>, Fault> {
    let task = columns.texts("task")?;
    let machine = columns.texts("machine")?;
    let origin = columns.texts("origin")?;
    let variant = columns.texts("variant")?;
    let steps = columns.texts("steps")?;
    let compiler = columns.texts("compiler")?;
    let codegen = columns.get::<UInt32Array>("codegen")?;
    let failure = columns.texts("failure")?;
    let detail = columns.texts("failure_detail")?;
    let timings = columns.lists::<Int64Array>("timings_ns")?;
    let reference = columns.get::<Int64Array>("reference_ns")?;
    let versus_default = columns.get::<Float64Array>("versus_default")?;
    let versus_best = columns.get::<Float64Array>("versus_best")?;
    let uncertainty = columns.get::<Float32Array>("uncertainty").ok();
    let measured_at = columns.get::<Int64Array>("measured_at").ok();
    let failure_at = |row| -> Result<Failure, Fault> {
        let kind = FailureKind::ALL.into_iter().find(|kind| kind.name() == failure.value(row));
        let kind = kind.ok_or_else(|| format!("`{}` is not a kind of failure", failure.value(row)))?;
        Ok(Failure { kind, detail: detail.value(row).into() })
    };
    let seconds = columns.get::<Float64Array>("seconds")?;
    let record = |row, task| -> Result<Record, Fault> {
        let known_origin = Origin::ALL.into_iter().find(|known| known.name() == origin.value(row));
        Ok(Record {
            task,
            schedule: Schedule { variant: variant.value(row).into(), steps: serde_json::from_str(steps.value(row))? },
            machine: MachineKey(machine.value(row).into()),
            toolchain: Toolchain { compiler: compiler.value(row).into(), codegen: codegen.value(row) },
            origin: known_origin.ok_or_else(|| format!("`{}` is not an origin", origin.value(row)))?,
            measurement: Measurement {
                timings: timings(row)?.values().iter().copied().map(duration).collect::<Result<_, _>>()?,
                failure: failure.is_valid(row).then(|| failure_at(row)).transpose()?,
                reference: reference.is_valid(row).then(|| duration(reference.value(row))).transpose()?,
                versus_default: versus_default.is_valid(row).then(|| versus_default.value(row)),
                versus_best: versus_best.is_valid(row).then(|| versus_best.value(row)),
                uncertainty: uncertainty.filter(|it| it.is_valid(row)).map(|it| it.value(row)),
                measured_at: measured_at.filter(|it| it.is_valid(row)).map(|it| it.value(row)),
            },
        })
    };
    let records = columns.map(|row| {
        let task = task.value(row).parse()?;
        filter(task, machine.value(row), seconds.is_valid(row)).then(|| record(row, task)).transpose()
    })?;
    Ok(records.into_iter().flatten().collect())
}

impl Row for Task {
    const TABLE: Table = Table::Tasks;

    fn to_columns(rows: &[Self]) -> Result<Vec<(&'static str, ArrayRef)>, Fault> {
        Ok(vec![
            ("key", texts(rows.iter().map(|task| task.key().to_string()))),
            ("core_key", texts(rows.iter().map(|task| task.core_key().to_string()))),
            ("core", texts(rows.iter().map(Task::core))),
            ("ops", text_lists(rows.iter().map(|task| task.ops().iter().cloned()))),
            ("flops", numbers::<Float64Type>(rows.iter().map(|task| Some(task.flops())))),
            ("definition", json(rows.iter())?),
        ])
    }

    fn from_columns(columns: &Columns) -> Result<Vec<Self>, Fault> {
        defined(columns, |task: &Task| task.key().to_string())
    }
}

impl Row for Machine {
    const TABLE: Table = Table::Machines;

    fn to_columns(rows: &[Self]) -> Result<Vec<(&'static str, ArrayRef)>, Fault> {
        Ok(vec![
            ("key", texts(rows.iter().map(|machine| machine.key().0))),
            ("cpu", texts(rows.iter().map(|machine| &machine.cpu))),
            ("isa", texts(rows.iter().map(|machine| machine.isa.to_string()))),
            ("threads", numbers::<Int64Type>(rows.iter().map(|machine| Some(machine.threads as i64)))),
            ("definition", json(rows.iter())?),
        ])
    }

    fn from_columns(columns: &Columns) -> Result<Vec<Self>, Fault> {
        defined(columns, |machine: &Machine| machine.key().0)
    }
}

/// Reads the `definition` column. The other columns are derived from it, for people and other programs.
fn defined<T: serde::de::DeserializeOwned>(columns: &Columns, key: fn(&T) -> String) -> Result<Vec<T>, Fault> {
    let keys = columns.texts("key")?;
    let definitions = columns.texts("definition")?;
    columns.map(|row| {
        let value = serde_json::from_str(definitions.value(row))?;
        match key(&value) {
            actual if actual == keys.value(row) => Ok(value),
            actual => Err(format!("the definition of {} hashes to {actual}", keys.value(row)).into()),
        }
    })
}
