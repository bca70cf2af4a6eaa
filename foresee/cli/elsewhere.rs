//! `tune --for`.

use crate::output::{Outcome, say, table};
use foresee_graph::Network;
use foresee_jobs::{Checked, Error, Event, MachineFile, MachineReport, TuneOptions, build_for};
use serde_json::json;
use std::path::{Path, PathBuf};

pub fn build(networks: &[Network], files: &[PathBuf], out: &Path, options: &TuneOptions) -> Result<Outcome, Error> {
    let [network] = networks else { return Err(Error::Request("--for takes one network".into())) };
    if options.trials.is_some_and(|trials| trials > 0) {
        return Err(Error::Request("--for measures nothing, so it can make no trials".into()));
    }
    let mut machines = files.iter().map(|path| MachineFile::read(path)).collect::<Result<Vec<_>, _>>()?;
    machines.iter_mut().for_each(|it| it.machine.threads = options.target.threads.unwrap_or(it.machine.threads));
    let report = build_for(network, &machines, out, options, &mut |event| match event {
        Event::Notice(notice) => say(&format!("note: {notice}")),
        Event::Stage(stage) => say(&stage),
        _ => {}
    })?;
    let row = |MachineReport { machine, estimated_ms, checked, .. }: &MachineReport| {
        let checked = match checked {
            Checked::Natively => "on this processor",
            Checked::Emulated => "under an emulator",
            _ => "NOT CHECKED",
        };
        [machine.clone(), format!("{estimated_ms:.3}"), checked.into()]
    };
    let text = format!(
        "{}\n\nnothing was timed, so each latency is an estimate\nwrote {}\nto check its answers on the target, run there:\n  {}",
        table(["machine", "estimated ms", "answers checked"], report.machines.iter().map(row)),
        out.display(),
        report.check_command
    );
    Ok(Outcome { json: json!(report), text })
}
