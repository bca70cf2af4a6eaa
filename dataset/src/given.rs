//! Records that another tool has filtered, changed or made.

use arrow_array::{Array, Float64Array};

use crate::columns::{Columns, Fault, decode};
use crate::error::{Error, Result};
use crate::tables::Row;
use crate::{Dataset, Record};

/// The columns that every record needs.
const REQUIRED: [&str; 8] = ["task", "machine", "compiler", "codegen", "origin", "variant", "steps", "timings_ns"];

/// A stored time is a whole number of nanoseconds.
const ROUNDING_SECONDS: f64 = 1e-9;

fn check(record: &Record, stated_seconds: Option<f64>) -> Result<(), String> {
    let measurement = &record.measurement;
    let ratios = [measurement.versus_default, measurement.versus_best];
    if let Some(ratio) = ratios.into_iter().flatten().find(|ratio| !(ratio.is_finite() && *ratio > 0.0)) {
        return Err(format!("{ratio} is no ratio of two times"));
    }
    if record.seconds().is_none() && measurement.failure.is_none() {
        return Err("there is neither a time nor a `failure`".into());
    }
    // Reading ignores `seconds`, so a change to it alone would be lost.
    match (stated_seconds, record.seconds()) {
        (None, _) => Ok(()),
        (Some(stated), Some(median)) if (stated - median).abs() <= ROUNDING_SECONDS => Ok(()),
        _ => {
            Err("`seconds` is not the median of `timings_ns`; change both, or leave one of the two columns out".into())
        }
    }
}

fn checked_records(columns: &Columns) -> Result<Vec<Record>, Fault> {
    let has_nulls = |name: &&&str| columns.0.column_by_name(name).is_some_and(|column| column.null_count() > 0);
    if let Some(name) = REQUIRED.iter().find(has_nulls) {
        return Err(format!("column `{name}` has a null").into());
    }
    let records = Record::from_columns(columns)?;
    for (record, seconds) in records.iter().zip(columns.get::<Float64Array>("seconds")?) {
        check(record, seconds).map_err(|cause| format!("in a record of task {}, {cause}", record.task))?;
    }
    Ok(records)
}

impl Dataset {
    /// The records in `parquet`, which has the columns of the records table. They must be of this dataset's tasks and
    /// machines.
    pub fn parse_records(&self, parquet: Vec<u8>) -> Result<Vec<Record>> {
        let records = decode(parquet, checked_records).map_err(|fault| Error::BadRecords(fault.to_string()))?;
        self.check(&records).map(|()| records)
    }
}
