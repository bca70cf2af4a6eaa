//! A model's scores as a Parquet file.

use std::io::Write;
use std::path::Path;

use arrow_array::types::{Float32Type, Float64Type, Int64Type};
use foresee_program::TaskKey;

use crate::Origin;
use crate::columns::{encode, numbers, texts};
use crate::error::Result;
use crate::export::write_whole;

/// What a model made of one record.
#[derive(Clone, Debug, PartialEq)]
pub struct Prediction {
    /// The record's position in the records table.
    pub record: usize,
    /// The position of the first record of the same program, which is its own unless it is a repeat.
    pub program: usize,
    /// Its task.
    pub task: TaskKey,
    /// The task's family under the model's rule.
    pub family: String,
    /// How often the scored networks run the task.
    pub weight: f64,
    /// Where the schedule came from.
    pub origin: Origin,
    /// The program's time over all its records, or `None` if it failed.
    pub seconds: Option<f64>,
    /// Higher for a program that the model expects to be faster.
    pub score: f32,
}

/// Writes a row for each prediction, with a column for each field. The file appears only when it is complete.
pub fn export_predictions(predictions: &[Prediction], path: impl AsRef<Path>) -> Result<()> {
    let all = || predictions.iter();
    write_whole(path.as_ref(), |mut file| {
        file.write_all(&encode(vec![
            ("record", numbers::<Int64Type>(all().map(|it| Some(it.record as i64)))),
            ("program", numbers::<Int64Type>(all().map(|it| Some(it.program as i64)))),
            ("task", texts(all().map(|it| it.task.to_string()))),
            ("family", texts(all().map(|it| &it.family))),
            ("weight", numbers::<Float64Type>(all().map(|it| Some(it.weight)))),
            ("origin", texts(all().map(|it| it.origin.name()))),
            ("seconds", numbers::<Float64Type>(all().map(|it| it.seconds))),
            ("score", numbers::<Float32Type>(all().map(|it| Some(it.score)))),
        ])?)?;
        Ok(file.sync_all()?)
    })
}
