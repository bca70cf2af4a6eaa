//! Adapting a bundle to this machine.

use crate::caller::supervise;
use crate::learning::Bundle;
use crate::options::{GivenMeasuring, Measuring, from_json};
use crate::to_json;
use crate::tuning::duration;
use foresee_jobs::{AdaptOptions, Start};
use pyo3::prelude::*;
use serde::Deserialize;
use std::path::PathBuf;

#[derive(Deserialize)]
struct Adapting {
    time: f64,
    init_folder: Option<PathBuf>,
    records: Option<PathBuf>,
}

#[pyfunction]
pub fn adapt(
    py: Python<'_>,
    out: PathBuf,
    init: &Bundle,
    options: &str,
    measuring: GivenMeasuring<'_>,
) -> PyResult<String> {
    let given = from_json::<Adapting>(options)?;
    let measuring = Measuring::of(measuring)?;
    let mut options = AdaptOptions::default();
    options.time = duration("time", Some(given.time))?.unwrap_or(options.time);
    options.records = given.records;
    options.target = measuring.target();
    options.seed = measuring.seed;
    let bundle = Box::new(init.0.clone());
    options.init = match given.init_folder {
        Some(path) => Start::Folder { bundle, path },
        None => Start::Bundle(bundle),
    };
    to_json(&supervise(py, |caller| {
        let networks = measuring.networks(caller)?;
        foresee_jobs::adapt(&networks, &out, &options, &caller.stop, &mut |event| {
            caller.show(event);
            caller.leave_if_stopped();
        })
    })?)
}
