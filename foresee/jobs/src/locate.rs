//! Datasets and bundles, wherever a user names one. An output folder of `tune` holds one of each, and serves as either.

use crate::Error;
use crate::marker::{MARKER, MODEL, RECORDS, owner_of};
use foresee_dataset::{Dataset, DatasetReader};
use foresee_models::Bundle;
use std::path::{Path, PathBuf};

fn part_of(path: &Path, part: &str) -> Result<PathBuf, Error> {
    Ok(if path.join(MARKER).exists() { owner_of(path)?.join(part) } else { path.into() })
}

/// The dataset that `path` is, or holds if it is an output folder.
pub fn records_in(path: &Path) -> Result<PathBuf, Error> {
    part_of(path, RECORDS)
}

/// The bundle that `path` is, or holds if it is an output folder.
pub fn bundle_in(path: &Path) -> Result<PathBuf, Error> {
    part_of(path, MODEL)
}

/// Reads the dataset at `path`, or the records of the output folder there.
pub fn open_dataset(path: &Path) -> Result<Dataset, Error> {
    Ok(Dataset::open(records_in(path)?)?)
}

/// As [`open_dataset`], but the records stay on the disk.
pub fn open_reader(path: &Path) -> Result<DatasetReader, Error> {
    Ok(DatasetReader::open(records_in(path)?)?)
}

/// The folder that a bundle's argument names, unless it is the word `pretrained`. A folder of that name is
/// `./pretrained`.
pub fn bundle_folder(path: &Path) -> Option<&Path> {
    (path.as_os_str() != "pretrained").then_some(path)
}

/// Reads the bundle at `path`, the model of the output folder there, or for the word `pretrained` the shipped bundle.
pub fn open_bundle(path: &Path) -> Result<Bundle, Error> {
    bundle_folder(path).map_or_else(crate::pretrained, |folder| Ok(Bundle::load(bundle_in(folder)?)?))
}
