//! Gathering what a report shows: `run` from an output folder, and `survey` from a bundle or a dataset.

mod run;
mod survey;

use crate::Error;
use crate::error::At;
use crate::folder::MANIFEST;
use crate::manifest::ParseError;
use crate::marker::OutputMarker;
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
}

/// One self-contained HTML page about the output folder, bundle or dataset at `path`. The word `pretrained` is the
/// bundle inside Foresee.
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
    if path.as_os_str() == "pretrained" {
        return of_bundle("pretrained", crate::pretrained()?);
    }
    if OutputMarker::read(path)?.is_some() {
        let compared = options.bundle.is_some() || options.dataset.is_some() || options.machine.is_some();
        refuse(compared, "--bundle, --dataset or --machine; name its `records` or `model` folder for those")?;
        return run::page(path);
    }
    if !path.exists() {
        return Err(Error::file(path, "there is no such folder"));
    }
    match format_of(path)?.as_deref() {
        Some(Bundle::FORMAT) => of_bundle(&name, Bundle::load(path)?),
        Some(Dataset::FORMAT) => {
            refuse(options.dataset.is_some(), "--dataset, since it is one")?;
            survey::of_dataset(&name, &Dataset::open(path)?, options)
        }
        _ => Err(Error::file(path, "not an output folder of `foresee tune`, a bundle or a dataset")),
    }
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
