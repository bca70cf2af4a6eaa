//! Feature rows as a Parquet file, for models trained elsewhere.

use std::collections::HashMap;
use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use arrow_array::{ArrayRef, Float32Array, Float64Array, Int64Array, RecordBatch};
use arrow_schema::{DataType, Field, SchemaRef};
use foresee_featurize::{Definition, Features, Schema};
use foresee_program::Task;
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use rayon::prelude::*;
use serde::Serialize;

use crate::columns::{Fault, texts};
use crate::error::{Error, Result};
use crate::files::Pending;
use crate::{Dataset, Label, Record, RecordSource, labels};

/// The rows of a row group. The file's footer, which stays in memory, has an entry for each column of each group.
const GROUP_ROWS: usize = 1 << 17;

/// What [`export_features`] wrote.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct ExportSummary {
    /// Records that were featurized.
    pub programs: usize,
    /// Their rows.
    pub rows: usize,
    /// Records whose schedule does not lower.
    pub skipped: usize,
}

/// Writes a row for each feature row of each record: the record's position in the records table, the features, and then
/// its `task`, that task's core operator as its `family`, and its [`label`](Label::value).
///
/// The file appears only when it is complete.
pub fn export_features(source: &dyn RecordSource, path: impl AsRef<Path>) -> Result<ExportSummary> {
    let (pending, file) = Pending::create(path.as_ref())?;
    let summary = write(source, file).map_err(|fault| match fault.downcast::<Error>() {
        Ok(error) => *error,
        Err(fault) => Error::encode(path.as_ref(), fault),
    })?;
    pending.keep().map(|()| summary)
}

/// The features of each of `records` whose schedule lowers, with its position.
pub fn featurize_records(catalog: &Dataset, records: &[(usize, Record)]) -> Vec<(usize, Features)> {
    let machines: HashMap<_, _> = catalog.machines().iter().map(|machine| (machine.key(), machine)).collect();
    let features = |(position, record): &(usize, Record)| {
        Some((
            *position,
            record.features(Definition::default(), catalog.task(record.task)?, machines.get(&record.machine)?)?,
        ))
    };
    records.par_iter().filter_map(features).collect()
}

fn write(source: &dyn RecordSource, file: File) -> Result<ExportSummary, Fault> {
    let features = Schema::current();
    let columns = features.columns.iter().map(|name| Field::new(name, DataType::Float32, false));
    let record = Field::new("record", DataType::Int64, false);
    let targets = [("task", DataType::Utf8), ("family", DataType::Utf8), ("label", DataType::Float64)];
    let targets = targets.map(|(name, kind)| Field::new(name, kind, false));
    let fields: Vec<Field> = [record].into_iter().chain(columns).chain(targets).collect();
    let schema = Arc::new(arrow_schema::Schema::new(fields));
    let properties = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .set_dictionary_enabled(false)
        .set_offset_index_disabled(true)
        .set_statistics_enabled(EnabledStatistics::None)
        .set_key_value_metadata(Some(vec![KeyValue::new("foresee.features".into(), features.to_string())]));
    let mut writer = ArrowWriter::try_new(file, schema.clone(), Some(properties.build()))?;

    let labels = labels(source)?;
    let featurize = |number: usize| -> Result<Piece> {
        let records = if number < source.pieces() { source.piece(number, &mut |_, _, _| true)? } else { Vec::new() };
        Ok(Piece { programs: featurize_records(source.catalog(), &records), records })
    };
    let mut summary = ExportSummary::default();
    let mut piece = featurize(0)?;
    for number in 0..source.pieces() {
        let encode = || -> Result<usize, Fault> {
            let batch = piece.to_batch(source.catalog(), &labels, &schema)?;
            writer.write(&batch)?;
            if writer.in_progress_rows() >= GROUP_ROWS {
                writer.flush()?;
            }
            Ok(batch.num_rows())
        };
        // Encoding runs on one thread, so the others featurize the next piece meanwhile.
        let (rows, next) = rayon::join(encode, || featurize(number + 1));
        summary.rows += rows?;
        summary.programs += piece.programs.len();
        summary.skipped += piece.records.len() - piece.programs.len();
        piece = next?;
    }
    writer.into_inner()?.sync_all()?;
    Ok(summary)
}

/// Records that follow each other, and the features of those that lower. Each comes with its position.
struct Piece {
    records: Vec<(usize, Record)>,
    programs: Vec<(usize, Features)>,
}

impl Piece {
    fn to_batch(&self, catalog: &Dataset, labels: &[Label], schema: &SchemaRef) -> Result<RecordBatch, Fault> {
        let rows = self.programs.iter().flat_map(|(record, features)| features.rows().map(|row| (*record, row)));
        let (positions, rows): (Vec<usize>, Vec<&[f32]>) = rows.unzip();
        let tasks = || positions.iter().map(|position| self.records[position - self.records[0].0].1.task);
        let mut arrays: Vec<ArrayRef> = Vec::new();
        arrays.push(Arc::new(Int64Array::from_iter_values(positions.iter().map(|&position| position as i64))));
        arrays.extend(transpose(&rows).into_iter().map(|values| Arc::new(Float32Array::from(values)) as ArrayRef));
        arrays.push(texts(tasks().map(String::from)));
        arrays.push(texts(tasks().map(|key| catalog.task(key).map_or("", Task::core))));
        arrays.push(Arc::new(Float64Array::from_iter_values(positions.iter().map(|&position| labels[position].value))));
        Ok(RecordBatch::try_new(schema.clone(), arrays)?)
    }
}

fn transpose(rows: &[&[f32]]) -> Vec<Vec<f32>> {
    let mut columns: Vec<Vec<f32>> = (0..Features::WIDTH).map(|_| Vec::with_capacity(rows.len())).collect();
    // A few rows at a time stay in the cache.
    for block in rows.chunks(32) {
        for (index, column) in columns.iter_mut().enumerate() {
            column.extend(block.iter().map(|row| row[index]));
        }
    }
    columns
}
