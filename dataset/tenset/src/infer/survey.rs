//! A first pass over the logs, which samples the records of workloads that have no task.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::blocks::Blocks;
use crate::catalog::{Catalog, Workload};
use crate::error::ImportError;
use crate::line::{Line, content, workload_of};
use crate::steps::LoggedSchedule;

/// Enough to meet each of Ansor's few sketches for a task.
const SAMPLED_RECORDS: usize = 16;
const BYTES_AT_ONCE: usize = 1 << 20;

#[derive(Default)]
pub(super) struct Sample {
    pub schedules: Vec<LoggedSchedule>,
    /// The positions of the logs that name the workload.
    pub logs: BTreeSet<usize>,
}

#[derive(Default)]
pub(super) struct Survey {
    pub samples: BTreeMap<Workload, Sample>,
    /// The text of all logs, after decompression.
    pub bytes: u64,
}

pub(super) fn read(logs: &[PathBuf], catalog: &Catalog, stop: &AtomicBool) -> Result<Survey, ImportError> {
    let mut survey = Survey::default();
    let mut blocks = Blocks::new(logs);
    while !stop.load(Ordering::Relaxed) {
        let taken = blocks.take(BYTES_AT_ONCE)?;
        if taken.is_empty() {
            break;
        }
        for block in taken {
            survey.bytes += block.text.len() as u64;
            // Neighbours mostly share a workload, so most lines are passed over by their start, without parsing.
            let mut settled: Option<&[u8]> = None;
            for line in block.text.split(|&byte| byte == b'\n').filter_map(content) {
                if !settled.is_some_and(|start| line.starts_with(start)) {
                    settled = survey.add(line, block.log, catalog);
                }
            }
        }
    }
    Ok(survey)
}

impl Survey {
    /// Gives the line up to the end of its heading, if no more records of its workload are needed.
    fn add<'a>(&mut self, text: &'a [u8], log: usize, catalog: &Catalog) -> Option<&'a [u8]> {
        let line = Line::parse(text).ok()?;
        let heading = line.heading();
        let start = &text[..std::str::from_utf8(text).ok()?.find(heading)? + heading.len()];
        let workload = workload_of(&serde_json::from_str(heading).ok()?).ok()?;
        if catalog.knows(&workload) {
            return Some(start);
        }
        let sample = self.samples.entry(workload).or_default();
        sample.logs.insert(log);
        if sample.schedules.len() == SAMPLED_RECORDS {
            return Some(start);
        }
        sample.schedules.push(line.into_parts().ok()?.0);
        None
    }
}
