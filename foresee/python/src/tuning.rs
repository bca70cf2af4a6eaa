//! Tuning networks.

use crate::caller::supervise;
use crate::learning::AnyModel;
use crate::options::{GivenMeasuring, Measuring, from_json, parsed};
use crate::plugin::Plugin;
use crate::{raised, to_json};
use foresee_jobs::{Start, TuneOptions};
use foresee_tune::Strategy;
use pyo3::prelude::*;
use serde::Deserialize;
use std::path::PathBuf;
use std::sync::{Arc, RwLock};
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
        let report = &mut |event| caller.show(event);
        // The plugin holds a clone of the caller, so the options must not outlive this job.
        let mut options = options;
        if let Some(AnyModel::Adapter(adapter)) = model {
            let plugin = Plugin::new(adapter, options.families.unwrap_or_default(), caller.clone());
            options.cost_model = Arc::new(RwLock::new(plugin)).into();
        }
        foresee_jobs::tune(&networks, &out, &options, &caller.stop, report)
    })?)
}
