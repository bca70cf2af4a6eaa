//! Gathering what a report shows: `run` from an output folder, and `survey` and `reasons` from a bundle or a dataset.

mod reasons;
mod run;
mod survey;

use crate::error::At;
use crate::folder::MANIFEST;
use crate::locate::{bundle_folder, open_bundle, open_dataset};
use crate::manifest::ParseError;
use crate::marker::OutputMarker;
use crate::{CommandFiles, Error};
use foresee_dataset::Dataset;
use foresee_models::Bundle;
use std::path::{Path, PathBuf};

/// What a report on a bundle or a dataset compares it with.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ReportOptions {
    /// For a dataset: the bundle whose predictions are shown, by default the [pretrained](crate::pretrained) one.
    pub bundle: Option<Bundle>,
    /// For a bundle: the dataset or output folder that it is scored on, by default the validation sample that it
    /// carries.
    pub dataset: Option<PathBuf>,
    /// The machine whose records are used, as in [`EvalOptions`](foresee_models::EvalOptions); by default the one with
    /// most.
    pub machine: Option<String>,
    /// For an output folder: further ones, which are laid over it.
    pub other_runs: Vec<PathBuf>,
}

/// One self-contained HTML page about the output folder, bundle or dataset at `path`. The word `pretrained` is the
/// bundle inside Foresee. With a `dataset` an output folder stands for its model, and else with a `bundle` or a `machine`
/// for its records.
pub fn report(path: &Path, options: &ReportOptions) -> Result<String, Error> {
    let name = path.canonicalize().ok().and_then(|real| Some(real.file_name()?.to_string_lossy().into_owned()));
    let name = name.unwrap_or_default();
    let refuse = |given: bool, what: &str| match given {
        true => Err(Error::file(path, format!("a report on it takes no {what}"))),
        false => Ok(()),
    };
    let of_bundle = |name: &str, bundle: Bundle| {
        refuse(options.bundle.is_some(), "--bundle, since it is one")?;
        survey::of_bundle(name, &bundle, options)
    };
    let of_dataset = |dataset: Dataset| {
        refuse(options.dataset.is_some(), "--dataset, since it is one")?;
        survey::of_dataset(&name, &dataset, options)
    };
    let is_compared = options.bundle.is_some() || options.dataset.is_some() || options.machine.is_some();
    if !options.other_runs.is_empty() {
        if is_compared {
            return Err(Error::Request("a report on several runs takes no --bundle, --dataset or --machine".into()));
        }
        return run::page(&Vec::from_iter([path].into_iter().chain(options.other_runs.iter().map(PathBuf::as_path))));
    }
    if path.as_os_str() == "pretrained" {
        return of_bundle("pretrained", crate::pretrained()?);
    }
    if OutputMarker::read(path)?.is_some() {
        return match (is_compared, &options.dataset) {
            (false, _) => run::page(&[path]),
            (true, Some(_)) => of_bundle(&name, open_bundle(path)?),
            (true, None) => of_dataset(open_dataset(path)?),
        };
    }
    if !path.exists() {
        return Err(Error::file(path, "there is no such folder"));
    }
    match format_of(path)?.as_deref() {
        Some(Bundle::FORMAT) => of_bundle(&name, Bundle::load(path)?),
        Some(Dataset::FORMAT) => of_dataset(Dataset::open(path)?),
        _ => Err(Error::file(path, "not an output folder of `foresee tune`, a bundle or a dataset")),
    }
}

/// Writes the [`report`] on `path` to the file `output`, and gives its length. `inputs` are further folders that it must
/// not be written into.
pub fn save_report(path: &Path, options: &ReportOptions, inputs: &[&Path], output: &Path) -> Result<usize, Error> {
    let files = CommandFiles::default().reads_all(bundle_folder(path)).reads_all(inputs);
    files.reads_all(&options.other_runs).reads_all(&options.dataset).writes_file(output).check()?;
    let page = report(path, options)?;
    std::fs::write(output, &page).at(output).map(|()| page.len())
}

/// The format that the manifest in `folder` states, if there is one.
fn format_of(folder: &Path) -> Result<Option<String>, Error> {
    let path = folder.join(MANIFEST);
    if !path.exists() {
        return Ok(None);
    }
    let manifest: serde_json::Value =
        serde_json::from_slice(&std::fs::read(&path).at(&path)?).map_err(ParseError::Damaged).at(&path)?;
    Ok(manifest["format"].as_str().map(String::from))
}
