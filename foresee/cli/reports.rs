//! `report`.

use crate::arguments::Report;
use crate::learning::{bundle_folder, load_bundle};
use crate::output::Outcome;
use foresee_jobs::{CommandFiles, Error, ReportOptions};
use serde_json::json;

pub fn report(Report { subject, output, bundle, dataset, machine }: &Report) -> Result<Outcome, Error> {
    let folders = [subject].into_iter().chain(bundle).filter_map(|path| bundle_folder(path));
    CommandFiles::default().reads_all(folders).reads_all(dataset).writes_file(output).check()?;
    let mut options = ReportOptions::default();
    options.bundle = bundle.as_deref().map(load_bundle).transpose()?;
    options.dataset = dataset.clone();
    options.machine = machine.clone();
    let page = foresee_jobs::report(subject, &options)?;
    std::fs::write(output, &page).map_err(|error| Error::File { path: output.clone(), cause: error.to_string() })?;
    let file = output.display().to_string();
    Ok(Outcome { text: format!("wrote {file}"), json: json!({"file": file, "bytes": page.len()}) })
}
