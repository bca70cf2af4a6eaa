//! Reading and building datasets.

use crate::arrays::Rows;
use crate::caller::supervise;
use crate::options::{Measuring, from_json};
use crate::{raised, to_json};
use foresee_dataset::{DatasetReader, Info, RecordSource, featurize_records};
use foresee_jobs::DatasetOptions;
use numpy::{IntoPyArray, PyArray1};
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use std::path::PathBuf;

#[pyclass(frozen)]
pub struct Dataset(pub DatasetReader);

#[pymethods]
impl Dataset {
    #[new]
    fn open(py: Python<'_>, path: PathBuf) -> PyResult<Self> {
        py.detach(|| DatasetReader::open(path)).map(Self).map_err(raised)
    }

    fn __len__(&self) -> usize {
        self.0.stored()
    }

    fn info(&self, py: Python<'_>) -> PyResult<String> {
        to_json(&py.detach(|| Info::of(&self.0)).map_err(raised)?)
    }

    fn pieces(&self) -> usize {
        self.0.pieces()
    }

    /// The positions and the rows of the records of one piece that lower.
    fn features<'py>(
        &self,
        py: Python<'py>,
        piece: usize,
    ) -> PyResult<(Bound<'py, PyArray1<i64>>, Bound<'py, PyTuple>)> {
        if piece >= self.0.pieces() {
            return Err(raised(format!("the dataset has no piece {piece}")));
        }
        let records = py.detach(|| self.0.piece(piece, &mut |_, _, _| true)).map_err(raised)?;
        let features = py.detach(|| featurize_records(self.0.catalog(), &records));
        let positions: Vec<i64> = features.iter().map(|it| it.0 as i64).collect();
        Ok((positions.into_pyarray(py), Rows::of(features.iter().map(|it| &it.1)).into_tuple(py)?))
    }
}

#[pyfunction]
pub fn table_files(py: Python<'_>, path: PathBuf, table: &str) -> PyResult<Vec<PathBuf>> {
    py.detach(|| DatasetReader::files(path, table)).map_err(raised)
}

#[pyfunction]
pub fn build_dataset(py: Python<'_>, path: PathBuf, per_task: usize, generate: u64, measuring: &str) -> PyResult<()> {
    let measuring = from_json::<Measuring>(measuring)?;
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
        foresee_jobs::build_dataset(&networks, &path, &options, &caller.stop, &mut |_| {}).map(drop)
    })
}
