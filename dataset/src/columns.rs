//! Named columns to and from the bytes of a Parquet file.

use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, ArrowPrimitiveType, ListArray, PrimitiveArray, RecordBatch, StringArray, types};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::basic::{Compression, ZstdLevel};
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};
use parquet::file::properties::{EnabledStatistics, WriterProperties};

/// What is wrong with a file's content. The caller knows which file it is.
pub(crate) type Fault = Box<dyn std::error::Error + Send + Sync>;

pub(crate) fn encode(columns: Vec<(&str, ArrayRef)>) -> Result<Vec<u8>, Fault> {
    let batch = batch(columns)?;
    let mut writer = writer(Vec::new(), &batch)?;
    writer.write(&batch)?;
    Ok(writer.into_inner()?)
}

pub(crate) fn batch(columns: Vec<(&str, ArrayRef)>) -> Result<RecordBatch, Fault> {
    // Every column is declared nullable, or the schema would depend on which rows a part happens to hold.
    Ok(RecordBatch::try_from_iter_with_nullable(columns.into_iter().map(|(name, array)| (name, array, true)))?)
}

/// Schedules repeat each other, which the default level makes little of. Higher ones gain no more, and are slow.
const COMPRESSION_LEVEL: i32 = 7;

/// A writer for batches like `like`.
pub(crate) fn writer<W: Write + Send>(sink: W, like: &RecordBatch) -> Result<ArrowWriter<W>, Fault> {
    let properties = WriterProperties::builder()
        .set_compression(Compression::ZSTD(ZstdLevel::try_new(COMPRESSION_LEVEL)?))
        .set_dictionary_enabled(false)
        .set_statistics_enabled(EnabledStatistics::None);
    Ok(ArrowWriter::try_new(sink, like.schema(), Some(properties.build()))?)
}

fn footer(path: &Path) -> Option<ParquetMetaData> {
    ParquetMetaDataReader::new().parse_and_finish(&File::open(path).ok()?).ok()
}

/// Whether the file comes from the library that [`writer`] uses.
fn has_our_writer(footer: &ParquetMetaData) -> bool {
    footer.file_metadata().created_by().is_some_and(|writer| writer.starts_with("parquet-rs"))
}

/// Whether the file at `path` may be one of ours, and has a column called `column`.
pub(crate) fn is_written_with(path: &Path, column: &str) -> bool {
    footer(path).is_some_and(|footer| {
        let fields = footer.file_metadata().schema().get_fields();
        has_our_writer(&footer) && fields.iter().any(|field| field.name() == column)
    })
}

/// Whether the file at `path` is whole, and is not one of ours.
pub(crate) fn is_from_another_tool(path: &Path) -> bool {
    footer(path).is_some_and(|footer| !has_our_writer(&footer))
}

/// Joins what `rows` makes of each batch of the file.
pub(crate) fn decode<T>(
    content: Vec<u8>,
    mut rows: impl FnMut(&Columns) -> Result<Vec<T>, Fault>,
) -> Result<Vec<T>, Fault> {
    let mut all = Vec::new();
    for batch in ParquetRecordBatchReaderBuilder::try_new(bytes::Bytes::from(content))?.build()? {
        all.extend(rows(&Columns(batch?))?);
    }
    Ok(all)
}

pub(crate) fn texts<T: AsRef<str>>(values: impl Iterator<Item = T>) -> ArrayRef {
    Arc::new(StringArray::from_iter_values(values))
}

pub(crate) fn optional_texts<'a>(values: impl Iterator<Item = Option<&'a str>>) -> ArrayRef {
    Arc::new(values.collect::<StringArray>())
}

pub(crate) fn numbers<T: ArrowPrimitiveType>(values: impl Iterator<Item = Option<T::Native>>) -> ArrayRef {
    let mut builder = PrimitiveArray::<T>::builder(values.size_hint().0);
    builder.extend(values);
    Arc::new(builder.finish())
}

/// Some rows of a table.
pub(crate) struct Columns(pub RecordBatch);

impl Columns {
    /// Builds one value for each row.
    pub fn map<T>(&self, row: impl FnMut(usize) -> Result<T, Fault>) -> Result<Vec<T>, Fault> {
        (0..self.0.num_rows()).map(row).collect()
    }

    pub fn get<A: Array + 'static>(&self, name: &str) -> Result<&A, Fault> {
        cast(self.0.column_by_name(name).ok_or_else(|| format!("it has no column `{name}`"))?, name)
    }

    pub fn texts(&self, name: &str) -> Result<&StringArray, Fault> {
        self.get(name)
    }

    /// A column of any type of number. A null is `None`.
    pub fn any_numbers(&self, name: &str) -> Result<Vec<Option<f64>>, Fault> {
        let column = self.0.column_by_name(name).ok_or_else(|| format!("it has no column `{name}`"))?;
        macro_rules! widen {
            ($($kind:ident),*) => {
                $(if let Some(values) = column.as_primitive_opt::<types::$kind>() {
                    return Ok(values.iter().map(|value| value.map(|value| value as f64)).collect());
                })*
            };
        }
        widen!(Int8Type, Int16Type, Int32Type, Int64Type, UInt8Type, UInt16Type, UInt32Type, UInt64Type);
        widen!(Float32Type, Float64Type);
        let halves = column.as_primitive_opt::<types::Float16Type>();
        let halves = halves.ok_or_else(|| format!("column `{name}` has the type {}", column.data_type()))?;
        Ok(halves.iter().map(|value| value.map(f64::from)).collect())
    }

    /// A column of lists, as a function from a row to its list.
    pub fn lists<A: Array + Clone + 'static>(&self, name: &str) -> Result<impl Fn(usize) -> Result<A, Fault>, Fault> {
        let lists: &ListArray = self.get(name)?;
        Ok(move |row| cast::<A>(&lists.value(row), name).cloned())
    }
}

fn cast<'a, A: Array + 'static>(array: &'a ArrayRef, name: &str) -> Result<&'a A, Fault> {
    array.as_any().downcast_ref().ok_or_else(|| format!("column `{name}` has the type {}", array.data_type()).into())
}
