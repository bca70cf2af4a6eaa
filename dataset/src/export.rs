//! Feature rows as a Parquet file, for models trained elsewhere.

use std::collections::HashMap;
use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use arrow_array::{ArrayRef, Float32Array, Int64Array, RecordBatch};
use arrow_schema::{DataType, Field, SchemaRef};
use foresee_featurize::{Definition, Features, Schema};
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use rayon::prelude::*;
use serde::Serialize;

use crate::columns::Fault;
use crate::error::{Error, Result};
use crate::files::Pending;
use crate::{Dataset, Record, RecordSource};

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

/// Writes a row for each feature row of each record. Its `record` column is the position in the records table.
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
    let fields: Vec<Field> = [Field::new("record", DataType::Int64, false)].into_iter().chain(columns).collect();
    let schema = Arc::new(arrow_schema::Schema::new(fields));
    let properties = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .set_dictionary_enabled(false)
        .set_offset_index_disabled(true)
        .set_statistics_enabled(EnabledStatistics::None)
        .set_key_value_metadata(Some(vec![KeyValue::new("foresee.features".into(), features.to_string())]));
    let mut writer = ArrowWriter::try_new(file, schema.clone(), Some(properties.build()))?;

    let featurize = |number: usize| -> Result<(usize, Vec<(usize, Features)>)> {
        let records = if number < source.pieces() { source.piece(number, &mut |_, _, _| true)? } else { Vec::new() };
        Ok((records.len(), featurize_records(source.catalog(), &records)))
    };
    let mut summary = ExportSummary::default();
    let (mut records, mut group) = featurize(0)?;
    for number in 0..source.pieces() {
        let encode = || -> Result<usize, Fault> {
            let batch = to_batch(&group, &schema)?;
            writer.write(&batch)?;
            if writer.in_progress_rows() >= GROUP_ROWS {
                writer.flush()?;
            }
            Ok(batch.num_rows())
        };
        // Encoding runs on one thread, so the others featurize the next piece meanwhile.
        let (rows, next) = rayon::join(encode, || featurize(number + 1));
        summary.rows += rows?;
        summary.programs += group.len();
        summary.skipped += records - group.len();
        (records, group) = next?;
    }
    writer.into_inner()?.sync_all()?;
    Ok(summary)
}

fn to_batch(group: &[(usize, Features)], schema: &SchemaRef) -> Result<RecordBatch, Fault> {
    let rows = group.iter().flat_map(|(record, features)| features.rows().map(|row| (*record as i64, row)));
    let (records, rows): (Vec<i64>, Vec<&[f32]>) = rows.unzip();
    let mut columns: Vec<Vec<f32>> = (0..Features::WIDTH).map(|_| Vec::with_capacity(rows.len())).collect();
    // Transposing a few rows at a time keeps them in the cache.
    for block in rows.chunks(32) {
        for (index, column) in columns.iter_mut().enumerate() {
            column.extend(block.iter().map(|row| row[index]));
        }
    }
    let columns = columns.into_iter().map(|values| Arc::new(Float32Array::from(values)) as ArrayRef);
    let arrays = [Arc::new(Int64Array::from(records)) as ArrayRef].into_iter().chain(columns);
    Ok(RecordBatch::try_new(schema.clone(), arrays.collect())?)
}
