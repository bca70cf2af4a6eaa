//! Reading, building and writing datasets.

use crate::arrays::Rows;
use crate::caller::supervise;
use crate::options::{GivenMeasuring, Measuring, from_json, parsed};
use crate::programs::{Grouping, groups};
use crate::{raised, to_json};
use foresee_dataset::{DatasetReader, Info, Origin, RecordSource, export_features, featurize_records, labels};
use foresee_jobs::{CommandFiles, DatasetOptions, SelectOptions, open_reader, records_in, write_records};
use numpy::{IntoPyArray, PyArray1};
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use serde::Deserialize;
use std::path::PathBuf;

type Column<'py, T> = Bound<'py, PyArray1<T>>;

#[pyclass(frozen)]
pub struct Dataset {
    pub reader: DatasetReader,
    pub path: PathBuf,
}

#[pymethods]
impl Dataset {
    #[new]
    fn open(py: Python<'_>, path: PathBuf) -> PyResult<Self> {
        py.detach(|| open_reader(&path)).map(|reader| Self { reader, path }).map_err(raised)
    }

    fn __len__(&self) -> usize {
        self.reader.stored()
    }

    fn info(&self, py: Python<'_>) -> PyResult<String> {
        to_json(&py.detach(|| Info::of(&self.reader)).map_err(raised)?)
    }

    fn pieces(&self) -> usize {
        self.reader.pieces()
    }

    /// The positions and the rows of the records of one piece that lower.
    fn features<'py>(&self, py: Python<'py>, piece: usize) -> PyResult<(Column<'py, i64>, Bound<'py, PyTuple>)> {
        if piece >= self.reader.pieces() {
            return Err(raised(format!("the dataset has no piece {piece}")));
        }
        let records = py.detach(|| self.reader.piece(piece, &mut |_, _, _| true)).map_err(raised)?;
        let features = py.detach(|| featurize_records(self.reader.catalog(), &records));
        let positions: Vec<i64> = features.iter().map(|it| it.0 as i64).collect();
        Ok((positions.into_pyarray(py), Rows::of(features.iter().map(|it| &it.1)).into_tuple(py)?))
    }

    /// For each record: its program's first record, that program's seconds or NaN, and its label.
    fn labels<'py>(&self, py: Python<'py>) -> PyResult<(Column<'py, i64>, Column<'py, f64>, Column<'py, f64>)> {
        let labels = py.detach(|| labels(&self.reader)).map_err(raised)?;
        Ok((
            PyArray1::from_iter(py, labels.iter().map(|label| label.program as i64)),
            PyArray1::from_iter(py, labels.iter().map(|label| label.seconds.unwrap_or(f64::NAN))),
            PyArray1::from_iter(py, labels.iter().map(|label| label.value)),
        ))
    }

    fn groups<'py>(&self, py: Python<'py>, options: &str) -> PyResult<Vec<(Bound<'py, PyTuple>, Column<'py, i64>)>> {
        let wanted = from_json::<Grouping>(options)?;
        let rule = parsed(wanted.families.as_deref())?.unwrap_or_default();
        let groups = py.detach(|| groups(&self.reader, &wanted, rule)).map_err(raised)?;
        groups.into_iter().map(|(group, records)| Ok((group.into_tuple(py)?, records.into_pyarray(py)))).collect()
    }

    fn featurize(&self, py: Python<'_>, output: PathBuf) -> PyResult<String> {
        CommandFiles::default().reads(&self.path).writes_file(&output).check().map_err(raised)?;
        to_json(&py.detach(|| export_features(&self.reader, output)).map_err(raised)?)
    }

    /// Writes the records in the Parquet file `records` as a new dataset.
    fn write(&self, py: Python<'_>, records: Vec<u8>, output: PathBuf, overwrite: bool) -> PyResult<()> {
        let catalog = self.reader.catalog();
        let write = || write_records(catalog.parse_records(records)?, (&self.path, catalog), &output, overwrite);
        py.detach(write).map(drop).map_err(raised)
    }
}

#[derive(Deserialize)]
struct Selecting {
    networks: Vec<String>,
    hold_out: Vec<String>,
    families: Vec<String>,
    machines: Vec<String>,
    origins: Vec<Origin>,
    share: Option<f64>,
    rest: Option<PathBuf>,
    seed: u64,
    overwrite: bool,
}

#[pyfunction]
pub fn select(py: Python<'_>, source: PathBuf, output: PathBuf, options: &str) -> PyResult<()> {
    let given = from_json::<Selecting>(options)?;
    let mut options = SelectOptions::default();
    options.networks = given.networks;
    options.hold_out = given.hold_out;
    options.families = given.families;
    options.machines = given.machines;
    options.origins = given.origins;
    options.share = given.share;
    options.rest = given.rest;
    options.seed = given.seed;
    options.overwrite = given.overwrite;
    py.detach(|| foresee_jobs::select_records(&source, &output, &options)).map(drop).map_err(raised)
}

#[pyfunction]
pub fn table_files(py: Python<'_>, path: PathBuf, table: &str) -> PyResult<Vec<PathBuf>> {
    let path = records_in(&path).map_err(raised)?;
    py.detach(|| DatasetReader::files(path, table)).map_err(raised)
}

#[pyfunction]
pub fn build_dataset(
    py: Python<'_>,
    path: PathBuf,
    per_task: usize,
    generate: u64,
    measuring: GivenMeasuring<'_>,
) -> PyResult<()> {
    let measuring = Measuring::of(measuring)?;
    let mut options = DatasetOptions::default();
    options.per_task = per_task;
    options.target = measuring.target();
    options.seed = measuring.seed;
    options.overwrite = measuring.overwrite;
    options.queue = measuring.queue()?;
    supervise(py, |caller| {
        let mut networks = measuring.networks(caller)?;
        for number in 0..generate {
            networks.push(foresee_graph::generated(number)?);
        }
        foresee_jobs::build_dataset(&networks, &path, &options, &caller.stop, &mut |now| {
            caller.progress(format!("{} of {} records", now.done, now.total));
        })
        .map(drop)
    })
}
