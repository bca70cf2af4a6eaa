//! Any model's scores, read from a Parquet file.

use std::collections::HashMap;
use std::fs::File;
use std::path::{Path, PathBuf};

use arrow_array::Array;
use foresee_program::{MachineKey, TaskKey};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderOptions, ParquetRecordBatchReaderBuilder};

use crate::RecordSource;
use crate::columns::{Columns, Fault};
use crate::error::{Error, Result};

const COLUMNS: [&str; 3] = ["record", "score", "task"];

#[derive(Clone, Copy, Debug, PartialEq)]
struct Entry {
    score: f64,
    /// The task that the file gives for the record, which shows whether it is about this dataset.
    task: Option<TaskKey>,
}

/// A score for some of a dataset's records, higher for faster.
#[derive(Clone, Debug)]
pub struct ScoreFile {
    path: PathBuf,
    entries: HashMap<usize, Entry>,
}

impl ScoreFile {
    /// Reads the columns `record` and `score`, and `task` if it is there. A record may be repeated with the same score.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let mut scores = Self { path: path.into(), entries: HashMap::new() };
        let file = File::open(path).map_err(Error::io("read", path))?;
        scores.add_rows(file).map_err(|fault| scores.error(fault))?;
        if scores.entries.is_empty() { Err(scores.error("it has no rows")) } else { Ok(scores) }
    }

    fn error(&self, cause: impl ToString) -> Error {
        Error::BadScores { path: self.path.clone(), cause: cause.to_string() }
    }

    fn add_rows(&mut self, file: File) -> Result<(), Fault> {
        // Parquet's own types are the same from every tool, where Arrow has many kinds of string.
        let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
        let reader = ParquetRecordBatchReaderBuilder::try_new_with_options(file, options)
            .map_err(|cause| format!("it is not a Parquet file ({cause})"))?;
        let names: Vec<&str> = reader.schema().fields().iter().map(|field| field.name().as_str()).collect();
        if let Some(missing) = COLUMNS[..2].iter().find(|wanted| !names.contains(wanted)) {
            let names = names.join(", ");
            return Err(
                format!("it needs the columns `record` and `score`, and has no `{missing}`, only {names}").into()
            );
        }
        let wanted = ProjectionMask::columns(reader.parquet_schema(), COLUMNS);
        reader.with_projection(wanted).build()?.try_for_each(|batch| self.add_batch(&Columns(batch?)))
    }

    fn add_batch(&mut self, columns: &Columns) -> Result<(), Fault> {
        let tasks = columns.texts("task").ok();
        let rows = columns.any_numbers("record")?.into_iter().zip(columns.any_numbers("score")?);
        for (row, (record, score)) in rows.enumerate() {
            let record = record.ok_or("a record is null")?;
            if record < 0.0 || record.fract() != 0.0 {
                return Err(format!("{record} is not the position of a record").into());
            }
            let score = score.filter(|score| score.is_finite());
            let score = score.ok_or_else(|| format!("the score of record {record} is null or not finite"))?;
            let task = tasks.filter(|tasks| tasks.is_valid(row)).and_then(|tasks| tasks.value(row).parse().ok());
            if self.entries.insert(record as usize, Entry { score, task }).is_some_and(|other| other.score != score) {
                return Err(format!("record {record} has different scores; add up those of its rows first").into());
            }
        }
        Ok(())
    }

    /// The score of the record at `position`.
    pub fn score(&self, position: usize) -> Option<f64> {
        self.entries.get(&position).map(|entry| entry.score)
    }

    /// How many records of each machine have a score. It fails if the scores are those of another dataset.
    pub fn coverage(&self, source: &dyn RecordSource) -> Result<HashMap<MachineKey, usize>> {
        let mut counts = HashMap::new();
        let mut position = 0;
        let mut misfit = None;
        for piece in 0..source.pieces() {
            source.piece(piece, &mut |task, machine, _| {
                if let Some(entry) = self.entries.get(&position) {
                    *counts.entry(MachineKey(machine.into())).or_default() += 1;
                    misfit = misfit.or(entry.task.filter(|&given| given != task).map(|given| (position, given, task)));
                }
                position += 1;
                false
            })?;
        }
        let advice = "is it about another dataset?";
        if let Some(beyond) = self.entries.keys().max().filter(|&&last| last >= position) {
            return Err(self.error(format!("it scores record {beyond}, and the dataset has only {position}; {advice}")));
        }
        match misfit {
            Some((record, given, task)) => {
                Err(self.error(format!("it gives record {record} the task {given}, and the dataset {task}; {advice}")))
            }
            None => Ok(counts),
        }
    }
}
