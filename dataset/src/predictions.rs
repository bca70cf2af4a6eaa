//! A model's scores as a Parquet file.

use std::fs::File;
use std::path::Path;

use arrow_array::RecordBatch;
use arrow_array::types::{Float32Type, Float64Type, Int64Type};
use foresee_program::TaskKey;
use parquet::arrow::ArrowWriter;

use crate::Origin;
use crate::columns::{Fault, batch, numbers, texts, writer};
use crate::error::Result;
use crate::files::Pending;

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

fn to_batch(predictions: &[Prediction]) -> Result<RecordBatch, Fault> {
    let all = || predictions.iter();
    batch(vec![
        ("record", numbers::<Int64Type>(all().map(|it| Some(it.record as i64)))),
        ("program", numbers::<Int64Type>(all().map(|it| Some(it.program as i64)))),
        ("task", texts(all().map(|it| it.task.to_string()))),
        ("family", texts(all().map(|it| &it.family))),
        ("weight", numbers::<Float64Type>(all().map(|it| Some(it.weight)))),
        ("origin", texts(all().map(|it| it.origin.name()))),
        ("seconds", numbers::<Float64Type>(all().map(|it| it.seconds))),
        ("score", numbers::<Float32Type>(all().map(|it| Some(it.score)))),
    ])
}

/// A file with a row for each prediction, and a column for each field. It appears only when it is finished.
pub struct PredictionFile {
    writer: ArrowWriter<File>,
    pending: Pending,
}

impl PredictionFile {
    /// Starts a file that will take the place of `path`.
    pub fn create(path: impl AsRef<Path>) -> Result<Self> {
        let (pending, file) = Pending::create(path.as_ref())?;
        let writer = to_batch(&[]).and_then(|like| writer(file, &like)).map_err(|fault| pending.error(fault))?;
        Ok(Self { writer, pending })
    }

    /// Adds rows.
    pub fn write(&mut self, predictions: &[Prediction]) -> Result<()> {
        let written = to_batch(predictions).and_then(|batch| Ok(self.writer.write(&batch)?));
        written.map_err(|fault| self.pending.error(fault))
    }

    /// Gives the file its name.
    pub fn finish(self) -> Result<()> {
        let file = self.writer.into_inner().map_err(|fault| self.pending.error(fault))?;
        file.sync_all().map_err(|fault| self.pending.error(fault))?;
        self.pending.keep()
    }
}
