//! Feature rows as a Parquet file, for models trained elsewhere.

use std::collections::HashMap;
use std::fs::{self, File};
use std::path::Path;
use std::sync::Arc;

use arrow_array::{ArrayRef, Float32Array, Int64Array, RecordBatch};
use arrow_schema::{DataType, Field, SchemaRef};
use foresee_featurize::{Features, Schema, featurize_schedule};
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use rayon::prelude::*;
use serde::Serialize;

use crate::Dataset;
use crate::columns::Fault;
use crate::error::{Error, Result};

/// Records to a row group. Two groups' features are in memory at a time.
const GROUP: usize = 4096;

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
pub fn export_features(dataset: &Dataset, path: impl AsRef<Path>) -> Result<ExportSummary> {
    write_whole(path.as_ref(), |file| write(dataset, file))
}

/// Lets `write` fill a file that takes the place of `path` only if it succeeds.
pub(crate) fn write_whole<T>(path: &Path, write: impl FnOnce(File) -> Result<T, Fault>) -> Result<T> {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let pending = path.with_file_name(format!(".{name}.{}.pending", std::process::id()));
    let file = File::create(&pending).map_err(Error::io("write", path))?;
    let written = write(file).map_err(|fault| Error::encode(path, fault));
    let renamed =
        written.and_then(|summary| fs::rename(&pending, path).map_err(Error::io("write", path)).and(Ok(summary)));
    if renamed.is_err() {
        let _ = fs::remove_file(&pending);
    }
    renamed
}

fn write(dataset: &Dataset, file: File) -> Result<ExportSummary, Fault> {
    let features = Schema::current();
    let columns = features.columns.iter().map(|name| Field::new(name, DataType::Float32, false));
    let fields: Vec<Field> = [Field::new("record", DataType::Int64, false)].into_iter().chain(columns).collect();
    let schema = Arc::new(arrow_schema::Schema::new(fields));
    let properties = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .set_dictionary_enabled(false)
        .set_statistics_enabled(EnabledStatistics::None)
        .set_key_value_metadata(Some(vec![KeyValue::new("foresee.features".into(), features.to_string())]));
    let mut writer = ArrowWriter::try_new(file, schema.clone(), Some(properties.build()))?;

    let machines: HashMap<_, _> = dataset.machines().iter().map(|machine| (machine.key(), machine)).collect();
    let records = dataset.records();
    let featurize_from = |start: usize| -> Vec<(usize, Features)> {
        let group = (start..records.len().min(start + GROUP)).into_par_iter().filter_map(|position| {
            let record = &records[position];
            let (task, machine) = (dataset.task(record.task)?, machines.get(&record.machine)?);
            Some((position, featurize_schedule(task, &record.schedule, machine).ok()?))
        });
        group.collect()
    };

    let mut summary = ExportSummary::default();
    let mut group = featurize_from(0);
    for start in (0..records.len()).step_by(GROUP) {
        let encode = || -> Result<usize, Fault> {
            let batch = to_batch(&group, &schema)?;
            writer.write(&batch)?;
            writer.flush()?;
            Ok(batch.num_rows())
        };
        // Encoding runs on one thread, so the others featurize the next group meanwhile.
        let (rows, next) = rayon::join(encode, || featurize_from(start + GROUP));
        summary.rows += rows?;
        summary.programs += group.len();
        group = next;
    }
    writer.into_inner()?.sync_all()?;
    Ok(ExportSummary { skipped: records.len() - summary.programs, ..summary })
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
