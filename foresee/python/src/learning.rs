//! Bundles and training.

use crate::arrays::to_features;
use crate::caller::supervise;
use crate::datasets::Dataset;
use crate::options::{from_json, parsed};
use crate::{raised, to_json};
use foresee_dataset::RecordSource;
use foresee_featurize::Definition;
use foresee_jobs::validation_named;
use foresee_models::{Loss, Model, TrainOptions};
use foresee_program::{Machine, Schedule, Task};
use numpy::PyReadonlyArray1;
use pyo3::prelude::*;
use serde::Deserialize;
use serde_json::json;
use std::collections::BTreeMap;
use std::path::PathBuf;

#[pyclass(frozen)]
pub struct Bundle(pub foresee_models::Bundle);

#[pymethods]
impl Bundle {
    #[staticmethod]
    fn load(path: PathBuf) -> PyResult<Self> {
        foresee_jobs::bundle_in(&path)
            .and_then(|folder| Ok(foresee_models::Bundle::load(folder)?))
            .map(Self)
            .map_err(raised)
    }

    #[staticmethod]
    fn pretrained() -> PyResult<Self> {
        foresee_jobs::pretrained().map(Self).map_err(raised)
    }

    fn save(&self, path: PathBuf) -> PyResult<()> {
        self.0.save(path).map_err(raised)
    }

    fn info(&self) -> String {
        let mut info = json!(self.0.summary());
        info["curves"] = json!(self.0.curves());
        info.to_string()
    }

    fn score_schedules(
        &self,
        py: Python<'_>,
        task: &str,
        machine: &str,
        schedules: &str,
    ) -> PyResult<Option<Vec<f32>>> {
        let task: Task = from_json(task)?;
        let machine: Machine = from_json(machine)?;
        let schedules: Vec<Schedule> = from_json(schedules)?;
        let features = py.detach(|| self.0.definition().featurize_all(&task, &schedules, &machine));
        let named =
            |(n, features): (usize, Result<_, _>)| features.map_err(|cause| raised(format!("schedule {n}: {cause}")));
        let features: Vec<_> = features.into_iter().enumerate().map(named).collect::<PyResult<_>>()?;
        Ok(py.detach(|| self.0.score(&task, &features)))
    }

    fn score_rows(
        &self,
        py: Python<'_>,
        task: &str,
        values: PyReadonlyArray1<'_, f32>,
        offsets: Vec<i64>,
        efficiency: Vec<f32>,
    ) -> PyResult<Option<Vec<f32>>> {
        if self.0.definition() != Definition::default() {
            return Err(raised(
                "this bundle reads an earlier definition of the features; give it the schedules instead",
            ));
        }
        let task: Task = from_json(task)?;
        let features = to_features(values.as_slice()?, &offsets, &efficiency);
        let features =
            features.ok_or_else(|| raised("the features' rows, offsets and efficiency do not fit together"))?;
        Ok(py.detach(|| self.0.score(&task, &features)))
    }

    fn explain(&self, py: Python<'_>, dataset: &Dataset, record: usize, against: Option<usize>) -> PyResult<String> {
        to_json(&py.detach(|| foresee_jobs::explain(&self.0, &dataset.reader, record, against)).map_err(raised)?)
    }
}

/// A bundle, or the adapter of a model in Python.
#[derive(FromPyObject)]
pub enum AnyModel {
    Bundle(Py<Bundle>),
    Adapter(Py<PyAny>),
}

#[derive(Deserialize)]
struct Training {
    model: Option<Model>,
    loss: Option<Loss>,
    families: Option<String>,
    hold_out: Vec<String>,
    hold_out_machines: Vec<String>,
    dims: BTreeMap<String, i64>,
    machine: Option<String>,
    max_records: Option<usize>,
    sample: Option<f64>,
    rounds: Option<usize>,
    depth: Option<usize>,
    tree_rate: Option<f64>,
    network_rate: Option<f64>,
    width: Option<usize>,
    validation: Vec<String>,
    device: String,
    seed: u64,
}

#[pyfunction]
pub fn train(py: Python<'_>, dataset: &Dataset, init: Option<&Bundle>, options: &str) -> PyResult<Bundle> {
    let given = from_json::<Training>(options)?;
    let mut options = TrainOptions::default();
    options.model = given.model;
    options.loss = given.loss;
    options.rule = parsed(given.families.as_deref())?;
    options.hold_out = given.hold_out;
    options.machine = given.machine;
    options.seed = given.seed;
    options.max_records = given.max_records;
    options.sample = given.sample;
    options.rounds = given.rounds;
    options.depth = given.depth;
    options.tree_rate = given.tree_rate;
    options.network_rate = given.network_rate;
    options.width = given.width;
    options.validation = validation_named(&given.validation).map_err(raised)?;
    options.device = given.device.parse().map_err(raised)?;
    options.init = init.map(|init| init.0.clone());
    options.hold_out_machines = given.hold_out_machines;
    options.dims = given.dims;
    supervise(py, |caller| {
        let bundle = foresee_jobs::train(&dataset.reader, &options, &mut |now| {
            caller.progress(format!("{}: {} of at most {}", now.stage, now.done, now.most));
            caller.leave_if_stopped();
        })?;
        bundle.unmet_hold_outs(dataset.reader.catalog(), &options)?.into_iter().for_each(|notice| caller.warn(notice));
        Ok(Bundle(bundle))
    })
}
