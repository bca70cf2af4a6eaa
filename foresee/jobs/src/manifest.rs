//! The JSON files of an output folder.

use crate::error::{At, Error};
use foresee_codegen::{Ports, Regions};
use foresee_dataset::Toolchain;
use foresee_program::{Machine, Schedule, TaskKey};
use foresee_tune::Source;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::io::Write;
use std::path::Path;

/// The version of the output folder's layout and of its JSON files.
const VERSION: u64 = 1;

#[derive(Serialize)]
struct Versioned<'a, T> {
    version: u64,
    #[serde(flatten)]
    content: &'a T,
}

/// `content` with the format's version beside its fields.
pub fn versioned<T: Serialize>(content: &T) -> impl Serialize {
    Versioned { version: VERSION, content }
}

/// The text of a file that holds `content`.
pub(crate) fn pretty<T: Serialize>(content: &T) -> serde_json::Result<Vec<u8>> {
    Ok((serde_json::to_string_pretty(&versioned(content))? + "\n").into())
}

/// Writes a new file and waits for the disk; the caller renames its folder into place.
pub(crate) fn write<T: Serialize>(path: &Path, content: &T) -> Result<(), Error> {
    let mut file = std::fs::File::create(path).at(path)?;
    file.write_all(&pretty(content).at(path)?).and_then(|()| file.sync_all()).at(path)
}

/// Reads a JSON file that has the format's version beside its fields.
pub fn read<T: DeserializeOwned>(path: &Path) -> Result<T, Error> {
    parse(&std::fs::read(path).at(path)?).at(path)
}

/// Why a text is none of the folder's JSON files.
#[derive(Debug, thiserror::Error)]
pub(crate) enum ParseError {
    #[error("truncated or damaged: {0}")]
    Damaged(#[from] serde_json::Error),
    #[error("format version {0} is newer than this Foresee reads ({VERSION}); upgrade Foresee")]
    Newer(u64),
    #[error("not a file of Foresee's: it has no format version")]
    Unversioned,
}

pub(crate) fn parse<T: DeserializeOwned>(text: &[u8]) -> Result<T, ParseError> {
    let value: serde_json::Value = serde_json::from_slice(text)?;
    match value["version"].as_u64() {
        Some(VERSION) => Ok(serde_json::from_value(value)?),
        Some(newer) if newer > VERSION => Err(ParseError::Newer(newer)),
        _ => Err(ParseError::Unversioned),
    }
}

pub(crate) fn hash_file(path: &Path) -> Result<String, Error> {
    Ok(format!("{:016x}", xxhash_rust::xxh3::xxh3_64(&std::fs::read(path).at(path)?)))
}

/// What one build computes and how.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Manifest {
    #[serde(flatten)]
    pub function: Function,
    pub toolchain: Toolchain,
    /// Loading a truncated library kills the process, so it is checked first.
    pub library_hash: String,
    /// A library for machines that were not at hand has none.
    pub latency_ms: Option<f64>,
    pub estimated_ms: f64,
    pub default_ms: Option<f64>,
    pub no_trials_ms: Option<f64>,
    /// Where each schedule came from, if the call that made the build knew.
    #[serde(default)]
    pub sources: BTreeMap<TaskKey, Source>,
    /// Each task's kernel alone, and the machine's peak rate in turns with them.
    pub kernels_ms: BTreeMap<TaskKey, f64>,
    pub peak_gflops: Option<f64>,
    pub schedules: BTreeMap<TaskKey, Schedule>,
    /// Those that were chosen with no trials, which a later call can no longer work out.
    #[serde(default)]
    pub initial_schedules: BTreeMap<TaskKey, Schedule>,
    /// The cost model that chose those.
    pub initial_cost_model: Option<String>,
    /// The tasks that have several schedules. `schedules` has that of the typical size.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub regions: BTreeMap<TaskKey, Regions>,
    /// For a network with ranges, the sizes at which schedules were compared.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sizes: Vec<SizeTiming>,
    /// The builds for machines that were not at hand. The fields above are of the first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub members: Vec<Member>,
}

/// The schedules for one machine.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Member {
    pub machine: Machine,
    pub regions: BTreeMap<TaskKey, Regions>,
}

/// A network with ranges at one size.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct SizeTiming {
    /// By the dimensions' positions.
    pub values: Vec<i64>,
    pub flops: f64,
    /// The records of its tasks at this size.
    pub trials: usize,
    /// The library's time, unless the final timing ended before it came to so large a size.
    pub latency_ms: Option<f64>,
}

/// Builds that agree in all of this can stand in for each other.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Function {
    pub prefix: String,
    #[serde(flatten)]
    pub ports: Ports,
    /// The network's fingerprint, which changes with what its tasks compute. A build without one stands in for no
    /// other.
    pub fingerprint: Option<String>,
    pub weights_hash: String,
    pub machine: Machine,
    /// For how many machines it was built from their descriptions alone.
    #[serde(default)]
    pub described: usize,
}
