//! `dataset import`.

use crate::arguments::Import;
use crate::output::{Outcome, Progress, printable};
use foresee_jobs::{CommandFiles, Error};
use foresee_tenset::{ImportEvent, ImportOptions, ImportSummary, import, input_files};
use serde_json::json;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::sync::atomic::AtomicBool;

fn check_files(Import { source, output, rejected, .. }: &Import, options: &ImportOptions) -> Result<(), Error> {
    // The dataset may lie inside the source, since the search for logs passes over it.
    let files = CommandFiles::default().reads_all(input_files(source, output, options)?).writes_folder(output);
    let Some(rejected) = rejected else { return files.check() };
    files.writes_file(rejected).check()?;
    CommandFiles::default().reads(source).writes_file(rejected).check()
}

pub fn tenset(arguments: &Import, stop: &AtomicBool) -> Result<Outcome, Error> {
    let mut progress = Progress::new();
    let mut options = ImportOptions::default();
    options.task_files = arguments.tasks.clone();
    options.untimed = arguments.untimed;
    options.threads = arguments.threads;
    options.overwrite = arguments.overwrite;
    check_files(arguments, &options)?;
    let unwritable = |error: std::io::Error| Error::File {
        path: arguments.rejected.clone().unwrap_or_default(),
        cause: error.to_string(),
    };
    let mut list = arguments.rejected.as_ref().map(File::create).transpose().map_err(unwritable)?.map(BufWriter::new);
    let mut listed = Ok(());
    let summary =
        import(&arguments.source, &arguments.output, &options, stop, &mut |event| match (event, &mut list) {
            (ImportEvent::Notice(notice), _) => progress.say(&format!("note: {notice}")),
            (ImportEvent::Rejected(rejection), Some(list)) if listed.is_ok() => {
                listed = writeln!(list, "{}", printable(&rejection.to_string()).replace('\n', " "));
            }
            (ImportEvent::Progress(now), _) if now.bytes_read > 0 => {
                let left =
                    progress.extrapolate(now.bytes_read as usize, now.bytes.saturating_sub(now.bytes_read) as usize);
                progress.update(&format!("{} records, {} rejected", now.records, now.rejected), left);
            }
            _ => {}
        })?;
    listed.and_then(|()| list.iter_mut().try_for_each(Write::flush)).map_err(unwritable)?;

    let ImportSummary { tasks, networks, records, added, rejected, .. } = summary;
    let seconds = progress.elapsed().as_secs_f64();
    let mut text = format!(
        "{records} records ({added} new) of {tasks} tasks and {networks} networks in {seconds:.1} s; {rejected} rejected"
    );
    if summary.inferred_tasks > 0 {
        text += &format!(
            "\n{} tasks, with {} records, are inferred from their workload keys, since no task file defines them",
            summary.inferred_tasks, summary.inferred_records
        );
    }
    for (reason, own) in &summary.by_reason {
        text += &format!("\n\n{reason}: {}", own.count);
        text.extend(own.first.iter().map(|it| format!("\n  {}:{}: {}", it.file, it.line, it.detail)));
    }
    if summary.interrupted {
        text += "\ninterrupted; the same command resumes";
    }
    let mut json = json!(summary);
    json["seconds"] = json!(seconds);
    Ok(Outcome { json, text })
}
