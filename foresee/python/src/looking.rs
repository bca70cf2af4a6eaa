//! Listing a network's tasks, and writing reports.

use crate::caller::supervise;
use crate::learning::Bundle;
use crate::options::{Constants, Ranges, bindings, from_json, parsed};
use crate::{raised, to_json};
use foresee_graph::Network;
use foresee_jobs::{ReportOptions, list_tasks, save_report};
use pyo3::prelude::*;
use serde::Deserialize;
use std::collections::BTreeMap;
use std::path::PathBuf;

#[pyfunction]
pub fn tasks(
    py: Python<'_>,
    network: &str,
    sizes: (BTreeMap<String, i64>, Ranges),
    constants: Constants<'_>,
    precision: &str,
    families: &str,
) -> PyResult<String> {
    let (dims, ranges) = sizes;
    let rule = parsed(Some(families))?.unwrap_or_default();
    let mut bindings = bindings(constants, precision, &ranges)?;
    bindings.dims = dims;
    to_json(&supervise(py, |caller| {
        let network = Network::open_with(network, &bindings)?;
        network.notices.iter().for_each(|notice| caller.warn(format!("{}: {notice}", network.name)));
        Ok(list_tasks(&network, rule))
    })?)
}

#[derive(Deserialize)]
struct Reporting {
    other_runs: Vec<PathBuf>,
    dataset: Option<PathBuf>,
    machine: Option<String>,
    inputs: Vec<PathBuf>,
}

#[pyfunction]
pub fn report(
    py: Python<'_>,
    subject: PathBuf,
    output: PathBuf,
    bundle: Option<&Bundle>,
    options: &str,
) -> PyResult<()> {
    let given = from_json::<Reporting>(options)?;
    let mut options = ReportOptions::default();
    options.other_runs = given.other_runs;
    options.dataset = given.dataset;
    options.machine = given.machine;
    options.bundle = bundle.map(|bundle| bundle.0.clone());
    let inputs = Vec::from_iter(given.inputs.iter().map(PathBuf::as_path));
    py.detach(|| save_report(&subject, &options, &inputs, &output)).map(drop).map_err(raised)
}
