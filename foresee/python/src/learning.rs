//! Bundles, training and evaluation.

use crate::caller::supervise;
use crate::datasets::Dataset;
use crate::options::{from_json, parsed};
use crate::plugin::Plugin;
use crate::{raised, to_json};
use foresee_dataset::{Origin, RecordSource};
use foresee_models::{EvalOptions, Loss, Model, Ranker, TrainOptions};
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
        foresee_models::Bundle::load(path).map(Self).map_err(raised)
    }

    #[staticmethod]
    fn pretrained() -> PyResult<Self> {
        foresee_jobs::pretrained().map(Self).map_err(raised)
    }

    fn save(&self, path: PathBuf) -> PyResult<()> {
        self.0.save(path).map_err(raised)
    }

    fn info(&self) -> String {
        let Self(bundle) = self;
        let families: Vec<_> = bundle.families().collect();
        let records = bundle.training().records;
        let info = json!({
            "model": bundle.model(), "families": families, "records": records, "validation": bundle.validation(),
            "held_out": bundle.training().held_out, "held_out_processors": bundle.training().held_out_processors,
        });
        info.to_string()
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
    rounds: Option<usize>,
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
    options.rounds = given.rounds;
    options.device = given.device.parse().map_err(raised)?;
    options.init = init.map(|init| init.0.clone());
    options.hold_out_machines = given.hold_out_machines;
    options.dims = given.dims;
    supervise(py, |caller| {
        let bundle = foresee_jobs::train(&dataset.0, &options, &mut |_| caller.leave_if_stopped())?;
        bundle.unmet_hold_outs(dataset.0.catalog(), &options)?.into_iter().for_each(|notice| caller.warn(notice));
        Ok(Bundle(bundle))
    })
}

#[derive(Deserialize)]
struct Evaluating {
    networks: Vec<String>,
    origin: Option<String>,
    machine: Option<String>,
    families: Option<String>,
    seed: u64,
}

#[pyfunction]
pub fn evaluate(py: Python<'_>, model: AnyModel, dataset: &Dataset, options: &str) -> PyResult<String> {
    let given = from_json::<Evaluating>(options)?;
    let mut options = EvalOptions::default();
    let origin = |name: String| {
        let origin = [Origin::Random, Origin::Search].into_iter().find(|origin| origin.name() == name);
        origin.ok_or_else(|| raised(format!("unknown origin {name:?}; the origins are random and search")))
    };
    options.networks = given.networks;
    options.origin = given.origin.map(origin).transpose()?;
    options.machine = given.machine;
    options.seed = given.seed;
    let rule = parsed(given.families.as_deref())?.unwrap_or_default();
    to_json(&supervise(py, |caller| {
        let score = |ranker: Ranker<'_>| {
            foresee_models::evaluate(ranker, &dataset.0, &options, &foresee_tune::WithCompiler, &mut |_| {
                caller.leave_if_stopped();
                Ok(())
            })
        };
        Ok(match model {
            AnyModel::Bundle(bundle) => score((&bundle.get().0).into()),
            AnyModel::Adapter(adapter) => score(Ranker::new(&Plugin::new(adapter, rule, caller.clone()), rule)),
        }?)
    })?)
}
