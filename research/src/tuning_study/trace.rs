//! Which schedule a run held to be each task's best, at each time.

use foresee_jobs::Error;
use foresee_jobs::open_dataset;
use foresee_jobs::parts::{JournalEntry, read_journal};
use foresee_program::{Machine, Schedule, TaskKey};
use serde::{Deserialize, Serialize};
use std::path::Path;

/// A task's new best, at the end of the round that found it.
#[derive(Serialize, Deserialize)]
pub(crate) struct Win {
    pub seconds: f64,
    pub trials: usize,
    pub task: TaskKey,
    pub schedule: Schedule,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Trace {
    pub wins: Vec<Win>,
    pub trials: usize,
}

impl Trace {
    pub fn read(out: &Path, machine: &Machine) -> Result<Self, Error> {
        let dataset = open_dataset(out)?;
        let win = |round: JournalEntry| {
            let records = dataset.records().get(round.records.checked_sub(round.measured)?..round.records)?;
            let winner = records.iter().rfind(|record| record.won())?;
            Some(Win {
                seconds: round.seconds,
                trials: round.records,
                task: winner.task,
                schedule: winner.schedule.clone(),
            })
        };
        let wins = read_journal(out, &machine.key())?.into_iter().filter_map(win).collect();
        Ok(Self { wins, trials: dataset.records().len() })
    }

    /// The task's best after so many seconds, unless that was still its default.
    pub fn best(&self, task: TaskKey, seconds: f64) -> Option<&Schedule> {
        self.wins.iter().rfind(|win| win.task == task && win.seconds <= seconds).map(|win| &win.schedule)
    }
}
