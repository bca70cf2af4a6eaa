//! Running a tuned network on NumPy's own memory. Outputs become arrays without a copy too.

use crate::arrays::{Array, to_array};
use crate::{raised, to_json};
use foresee_jobs::{Error, Target};
use foresee_program::{Tensor, View};
use pyo3::prelude::*;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

type Arrays<'py> = PyResult<Vec<Bound<'py, PyAny>>>;

fn run_on<'py>(
    py: Python<'py>,
    inputs: &[Array<'py>],
    run: impl FnOnce(&[View<'_>]) -> Result<Vec<Tensor>, Error> + Send,
) -> Arrays<'py> {
    let parts = inputs.iter().map(Array::parts).collect::<PyResult<Vec<_>>>()?;
    let views = Vec::from_iter(parts.iter().map(|(shape, dtype, bytes)| View { shape, dtype: *dtype, bytes }));
    py.detach(|| run(&views)).map_err(raised)?.into_iter().map(|tensor| to_array(py, tensor)).collect()
}

#[pyclass]
pub struct Caches(foresee_jobs::Caches);

#[pymethods]
impl Caches {
    #[new]
    fn empty() -> Self {
        Self(foresee_jobs::Caches::default())
    }

    fn rows(&self) -> i64 {
        self.0.rows()
    }
}

#[pyclass(frozen)]
pub struct TunedNetwork(Mutex<foresee_jobs::TunedNetwork>);

impl TunedNetwork {
    fn network(&self) -> MutexGuard<'_, foresee_jobs::TunedNetwork> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[pymethods]
impl TunedNetwork {
    #[new]
    fn open(py: Python<'_>, path: PathBuf, threads: Option<usize>, weights: Option<&[u8]>) -> PyResult<Self> {
        let mut target = Target::default();
        target.threads = threads;
        let opened = py.detach(|| match weights {
            Some(weights) => foresee_jobs::TunedNetwork::open_with_weights(&path, target, weights),
            None => foresee_jobs::TunedNetwork::open_on(&path, target),
        });
        opened.map(|network| Self(network.into())).map_err(raised)
    }

    /// The inputs, the outputs, the dimensions and the caches.
    fn ports(&self) -> PyResult<String> {
        let network = self.network();
        to_json(&(network.inputs(), network.outputs(), network.dimensions(), network.caches()))
    }

    fn run<'py>(&self, py: Python<'py>, inputs: Vec<Array<'py>>) -> Arrays<'py> {
        run_on(py, &inputs, |views| self.network().run_on(views))
    }

    fn step<'py>(&self, py: Python<'py>, inputs: Vec<Array<'py>>, held: &mut Caches) -> Arrays<'py> {
        run_on(py, &inputs, |views| self.network().step_on(views, &mut held.0))
    }

    fn bench(&self, py: Python<'_>, runs: u16, dims: BTreeMap<String, i64>) -> PyResult<Vec<f64>> {
        let times = py.detach(|| self.network().bench_at(&dims, runs.into())).map_err(raised)?;
        Ok(times.iter().map(Duration::as_secs_f64).collect())
    }
}
