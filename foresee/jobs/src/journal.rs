//! `rounds.jsonl`: when each round of an output folder ended, and where it left its task.

use crate::error::{At, Error};
use crate::manifest;
use crate::ownership::check_json;
use foresee_program::{MachineKey, TaskKey};
use foresee_tune::{Forecast, Round, Source};
use serde::{Deserialize, Serialize};
use std::fs::{File, OpenOptions};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

const JOURNAL: &str = "rounds.jsonl";

/// One round.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    /// The machine that measured.
    pub machine: MachineKey,
    /// The time that all calls on this machine had taken by its end.
    pub seconds: f64,
    /// The records that the folder held by then.
    pub records: usize,
    /// The task that it served.
    pub task: TaskKey,
    /// Its candidates.
    pub measured: usize,
    /// Whether it was an extra round of foresee tuning.
    pub foreseen: bool,
    /// The task's best kernel.
    pub latency_ms: Option<f64>,
    /// The best kernel's time over the default one's.
    pub versus_default: Option<f64>,
    /// The time that searching and training took.
    pub overhead_ms: f64,
    /// Where the task's best came from, if this call found it.
    pub source: Option<Source>,
    /// How well its candidates were ranked before the model learnt from them.
    pub forecast: Option<Forecast>,
}

/// The entries of the folder `root`, and the length of the lines that hold them. A crash may have cut the last line
/// short.
fn parse(root: &Path) -> Result<(Vec<Entry>, usize), Error> {
    let path = root.join(JOURNAL);
    let content = match std::fs::read(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
        other => other.at(&path)?,
    };
    let whole = content.iter().rposition(|&byte| byte == b'\n').map_or(0, |end| end + 1);
    let lines =
        content[..whole].split(|&byte| byte == b'\n').zip(1..).filter(|(line, _)| !line.trim_ascii().is_empty());
    let entry =
        |(line, number): (&[u8], usize)| manifest::parse(line).map_err(|cause| format!("line {number}: {cause}"));
    let advice = |cause| format!("{cause}; without this file only the report's curve is lost");
    Ok((lines.map(entry).collect::<Result<_, _>>().map_err(advice).at(&path)?, whole))
}

/// Fails if a file of the user's in the folder `root` has the journal's name.
pub(crate) fn check(root: &Path) -> Result<(), Error> {
    check_json(&root.join(JOURNAL), &["machine", "task", "foreseen"])
}

/// The rounds that `machine` made in the folder `root`.
pub fn read(root: &Path, machine: &MachineKey) -> Result<Vec<Entry>, Error> {
    Ok(parse(root)?.0.into_iter().filter(|entry| entry.machine == *machine).collect())
}

pub(crate) struct Journal {
    path: PathBuf,
    file: File,
    machine: MachineKey,
    /// The time of earlier calls, and the start of this one.
    earlier: f64,
    started: Instant,
}

impl Journal {
    /// Continues the journal of `root`, unless it is to begin `afresh`.
    pub fn open(root: &Path, machine: MachineKey, started: Instant, afresh: bool) -> Result<Self, Error> {
        let path = root.join(JOURNAL);
        let (entries, length) = if afresh { Default::default() } else { parse(root)? };
        let file = OpenOptions::new().create(true).append(true).open(&path).at(&path)?;
        file.set_len(length as u64).at(&path)?;
        let earlier = entries.iter().rfind(|entry| entry.machine == machine).map_or(0.0, |entry| entry.seconds);
        Ok(Self { path, file, machine, earlier, started })
    }

    pub fn add(&mut self, round: &Round) -> Result<(), Error> {
        let milliseconds = |time: Duration| time.as_nanos() as f64 / 1e6;
        let entry = Entry {
            machine: self.machine.clone(),
            seconds: self.earlier + self.started.elapsed().as_millis() as f64 / 1e3,
            records: round.records,
            task: round.task,
            measured: round.measured,
            foreseen: round.foreseen,
            latency_ms: round.latency.map(milliseconds),
            versus_default: round.versus_default,
            overhead_ms: milliseconds(round.overhead),
            source: round.source,
            forecast: round.forecast,
        };
        let line = serde_json::to_string(&manifest::versioned(&entry)).at(&self.path)? + "\n";
        self.file.write_all(line.as_bytes()).at(&self.path)
    }
}
