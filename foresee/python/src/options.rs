//! Options that several functions share.

use crate::arrays::Array;
use crate::raised;
use foresee_graph::{Bindings, Network};
use foresee_jobs::{Error, Queue, Target};
use foresee_program::Api;
use pyo3::prelude::*;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use std::collections::BTreeMap;
use std::str::FromStr;

pub fn from_json<T: DeserializeOwned>(text: &str) -> PyResult<T> {
    // The place in a text that the user never saw would only mislead, and a value has none.
    let value = serde_json::from_str(text).map_err(|error| raised(format!("bad option: {error}")))?;
    serde_json::from_value(value).map_err(|error| raised(format!("bad option: {error}")))
}

pub fn parsed<T: FromStr<Err: ToString>>(text: Option<&str>) -> PyResult<Option<T>> {
    text.map(str::parse).transpose().map_err(raised)
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum TargetKind {
    Cpu,
    Cuda,
    Opencl,
}

/// Inputs that become constants.
pub type Constants<'py> = BTreeMap<String, Array<'py>>;

/// The least and the most of each dimension that has a range.
pub type Ranges = BTreeMap<String, (i64, i64)>;

/// The bindings without any single sizes.
pub fn bindings(constants: Constants<'_>, precision: &str, ranges: &Ranges) -> PyResult<Bindings> {
    let mut bindings = Bindings::default();
    bindings.ranges = ranges.iter().map(|(name, &(least, most))| (name.clone(), least..=most)).collect();
    bindings.constants = constants.into_iter().map(|(name, array)| (name, array.to_tensor())).collect();
    bindings.precision = precision.parse().map_err(raised)?;
    Ok(bindings)
}

/// The JSON of a [`Measuring`], and its constants, which JSON would not hold exactly.
pub type GivenMeasuring<'py> = (String, Constants<'py>);

/// What is measured, and where.
#[derive(Deserialize)]
pub struct Measuring {
    networks: Vec<String>,
    dims: Vec<(String, i64)>,
    #[serde(default)]
    ranges: Ranges,
    #[serde(skip)]
    bindings: Bindings,
    precision: String,
    target: TargetKind,
    threads: Option<usize>,
    queue: Option<String>,
    machine: Option<String>,
    pub seed: u64,
    pub overwrite: bool,
}

impl Measuring {
    pub fn of((json, constants): GivenMeasuring<'_>) -> PyResult<Self> {
        let given: Self = from_json(&json)?;
        Ok(Self { bindings: bindings(constants, &given.precision, &given.ranges)?, ..given })
    }

    pub fn target(&self) -> Target {
        let mut target = Target::default();
        target.threads = self.threads;
        target.api = match self.target {
            TargetKind::Cpu => None,
            TargetKind::Cuda => Some(Api::Cuda),
            TargetKind::Opencl => Some(Api::OpenCl),
        };
        target
    }

    pub fn queue(&self) -> PyResult<Option<Queue>> {
        let Some(url) = &self.queue else {
            return self.machine.as_ref().map_or(Ok(None), |_| Err(raised("`machine` needs a `queue`")));
        };
        let mut queue = Queue::new(url).map_err(raised)?;
        queue.machine = self.machine.clone();
        Ok(Some(queue))
    }

    pub fn networks(&self, caller: &crate::caller::Caller) -> Result<Vec<Network>, Error> {
        let networks = Network::open_at_sizes(&self.networks, &self.dims, &self.bindings)?;
        for network in &networks {
            network.notices.iter().for_each(|notice| caller.warn(format!("{}: {notice}", network.name)));
        }
        Ok(networks)
    }
}
