//! When a run that is out of time, or was told to stop, gives up on the final build that it asked of a worker.

use crate::streams::LEASE;
use crate::transport::RunState;
use foresee_graph::Network;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

/// Long enough for the job of a dead worker, or a lost one, to reach another.
const LONGEST_IDLENESS: Duration = LEASE.saturating_add(Duration::from_secs(4));
/// What a worker may take to finish its batch, and again to build the smallest network. A larger one gets more at the
/// rates below, which only a worker that hangs should miss.
const OVERTIME: Duration = Duration::from_secs(20);
const SECONDS_PER_TASK: f64 = 2.0;
const SECONDS_PER_FLOP: f64 = 4e-9;
const SECONDS_PER_WEIGHT_BYTE: f64 = 1e-7;

/// What ends a wait for the workers.
#[derive(Clone, Copy, Debug)]
pub struct Cutoff<'a> {
    /// When the run's time is up.
    pub deadline: Option<Instant>,
    /// Set by Ctrl-C.
    pub stop: &'a AtomicBool,
}

/// The wait for one network. As on one machine, the best so far is built even when the search was stopped or has used
/// all the time, but then only while the workers get on with it.
pub(crate) struct BuildWait<'a> {
    cutoff: Cutoff<'a>,
    started: Instant,
    /// Whether the stop came before the wait, and so was meant for the search.
    search_was_stopped: bool,
    overtime: Duration,
}

impl<'a> BuildWait<'a> {
    pub fn new(cutoff: Cutoff<'a>, network: &Network) -> Self {
        let flops = network.total(|task| network.tasks[task].flops());
        let seconds = network.tasks.len() as f64 * SECONDS_PER_TASK
            + flops * SECONDS_PER_FLOP
            + network.weight_bytes() as f64 * SECONDS_PER_WEIGHT_BYTE;
        Self {
            cutoff,
            started: Instant::now(),
            search_was_stopped: cutoff.stop.load(Ordering::Relaxed),
            overtime: OVERTIME.saturating_add(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX)),
        }
    }

    /// Why the wait is over, if it is.
    pub fn reason_to_end(&self, state: &RunState) -> Option<String> {
        let (event, since) = if self.search_was_stopped {
            ("interrupted", self.started)
        } else if self.cutoff.stop.load(Ordering::Relaxed) {
            return Some("interrupted".into());
        } else {
            let deadline = self.cutoff.deadline.filter(|&deadline| deadline <= Instant::now())?;
            ("the time is up", deadline.max(self.started))
        };
        let cause = if let Some(trouble) = &state.trouble {
            trouble.to_string()
        } else if state.last_work.max(self.started).elapsed() >= LONGEST_IDLENESS {
            "no worker takes the job".into()
        } else if since.max(state.last_answer).elapsed() >= self.overtime {
            "the workers are still busy".into()
        } else {
            return None;
        };
        Some(format!("{event}, and {cause}"))
    }
}
