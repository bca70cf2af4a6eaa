//! `report`.

use crate::arguments::Report;
use crate::output::Outcome;
use foresee_jobs::{Error, ReportOptions, bundle_folder, open_bundle};
use serde_json::json;

pub fn report(Report { subject, other_runs, output, bundle, dataset, machine }: &Report) -> Result<Outcome, Error> {
    let mut options = ReportOptions::default();
    options.bundle = bundle.as_deref().map(open_bundle).transpose()?;
    options.dataset = dataset.clone();
    options.other_runs = other_runs.clone();
    options.machine = machine.clone();
    let bundle_folder = Vec::from_iter(bundle.as_deref().and_then(bundle_folder));
    let bytes = foresee_jobs::save_report(subject, &options, &bundle_folder, output)?;
    let file = output.display().to_string();
    Ok(Outcome { text: format!("wrote {file}"), json: json!({"file": file, "bytes": bytes}) })
}
