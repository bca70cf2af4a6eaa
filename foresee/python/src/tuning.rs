//! Tuning networks, and running the result.

use crate::arrays::{Array, to_array};
use crate::caller::supervise;
use crate::learning::AnyModel;
use crate::options::{GivenMeasuring, Measuring, from_json, parsed};
use crate::plugin::Plugin;
use crate::{raised, to_json};
use foresee_jobs::{Event, Start, TuneOptions};
use foresee_tune::Strategy;
use pyo3::prelude::*;
use serde::Deserialize;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, RwLock};
use std::time::Duration;

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum StrategyKind {
    Foresee,
    Ansor,
}

#[derive(Deserialize)]
struct Tuning {
    time: Option<f64>,
    trials: Option<usize>,
    latency: Option<f64>,
    scratch: bool,
    pretrained: bool,
    bundle_folder: Option<PathBuf>,
    experience: Vec<PathBuf>,
    strategy: StrategyKind,
    families: Option<String>,
    name: Option<String>,
}

pub fn duration(name: &str, seconds: Option<f64>) -> PyResult<Option<Duration>> {
    let convert =
        |seconds| Duration::try_from_secs_f64(seconds).map_err(|error| raised(format!("bad {name}: {error}")));
    seconds.map(convert).transpose()
}

#[pyfunction]
pub fn tune(
    py: Python<'_>,
    out: PathBuf,
    model: Option<AnyModel>,
    options: &str,
    measuring: GivenMeasuring<'_>,
) -> PyResult<String> {
    let given = from_json::<Tuning>(options)?;
    let measuring = Measuring::of(measuring)?;
    let mut options = TuneOptions::default();
    options.time = duration("time", given.time)?;
    options.latency = duration("latency", given.latency)?;
    options.trials = given.trials;
    options.experience = given.experience;
    options.name = given.name;
    options.target = measuring.target();
    options.seed = measuring.seed;
    options.overwrite = measuring.overwrite;
    options.families = parsed(given.families.as_deref())?;
    options.queue = measuring.queue()?;
    if let StrategyKind::Ansor = given.strategy {
        options.strategy = Strategy::Ansor;
    }
    match &model {
        Some(AnyModel::Bundle(bundle)) => options.cost_model = bundle.get().0.clone().into(),
        _ if given.scratch => options.cost_model = Start::Scratch,
        _ if given.pretrained => options.cost_model = Start::Pretrained,
        _ => {}
    }
    if let Some(folder) = &given.bundle_folder {
        options.cost_model = Start::load(folder, &out).map_err(raised)?;
    }
    to_json(&supervise(py, |caller| {
        let networks = measuring.networks(caller)?;
        let report = &mut |event| {
            if let Event::Notice(notice) = event {
                caller.warn(notice);
            }
        };
        // The plugin holds a clone of the caller, so the options must not outlive this job.
        let mut options = options;
        if let Some(AnyModel::Adapter(adapter)) = model {
            let plugin = Plugin::new(adapter, options.families.unwrap_or_default(), caller.clone());
            options.cost_model = Arc::new(RwLock::new(plugin)).into();
        }
        foresee_jobs::tune(&networks, &out, &options, &caller.stop, report)
    })?)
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
    fn open(py: Python<'_>, path: PathBuf, threads: Option<usize>) -> PyResult<Self> {
        py.detach(|| foresee_jobs::TunedNetwork::open(&path, threads))
            .map(|network| Self(network.into()))
            .map_err(raised)
    }

    /// The inputs, the outputs, the dimensions and the caches.
    fn ports(&self) -> PyResult<String> {
        let network = self.network();
        to_json(&(network.inputs(), network.outputs(), network.dimensions(), network.caches()))
    }

    fn run<'py>(&self, py: Python<'py>, inputs: Vec<Array<'py>>) -> PyResult<Vec<Bound<'py, PyAny>>> {
        let inputs: Vec<_> = inputs.iter().map(Array::to_tensor).collect();
        let outputs = py.detach(|| self.network().run(&inputs)).map_err(raised)?;
        outputs.into_iter().map(|tensor| to_array(py, tensor)).collect()
    }

    fn step<'py>(
        &self,
        py: Python<'py>,
        inputs: Vec<Array<'py>>,
        held: &mut Caches,
    ) -> PyResult<Vec<Bound<'py, PyAny>>> {
        let inputs: Vec<_> = inputs.iter().map(Array::to_tensor).collect();
        let outputs = py.detach(|| self.network().step(&inputs, &mut held.0)).map_err(raised)?;
        outputs.into_iter().map(|tensor| to_array(py, tensor)).collect()
    }

    fn bench(&self, py: Python<'_>, runs: u16, dims: BTreeMap<String, i64>) -> PyResult<Vec<f64>> {
        let times = py.detach(|| self.network().bench_at(&dims, runs.into())).map_err(raised)?;
        Ok(times.iter().map(Duration::as_secs_f64).collect())
    }
}
