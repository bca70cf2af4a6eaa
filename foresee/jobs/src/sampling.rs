//! Choosing what to measure on a machine that is new: which tasks, which programs, and until when.

use crate::Error;
use crate::start::other_kind;
use foresee_dataset::{Origin, Record};
use foresee_graph::{Network, generated};
use foresee_models::Bundle;
use foresee_program::{Machine, Schedule, Task};
use foresee_tune::{DatasetProposer, Proposer, Sampling};
use std::time::{Duration, Instant};
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// The panel's tasks are generated from this number on, and each machine's own from above it. `--generate` starts at 0.
pub(crate) const PANEL_START: u64 = 1 << 32;
/// A machine's own task is passed over if one run would take longer than this at a modest rate.
const OWN_SECONDS: f64 = 0.03;

pub(crate) fn guided_proposer(
    guide: Option<Bundle>,
    sampling: Sampling,
    machine: &Machine,
    seed: u64,
) -> Result<DatasetProposer, Error> {
    match guide {
        Some(bundle) if !bundle.machine().is_same_kind(machine) => Err(other_kind(&bundle, machine)),
        _ => Ok(DatasetProposer::new(guide, sampling, machine, seed)),
    }
}

/// Proposes nothing once the time is up. Unlike an interruption, that lets the leaders be confirmed.
pub(crate) struct Timed<'a> {
    pub proposer: &'a mut dyn Proposer,
    pub started: Instant,
    pub time: Duration,
    pub has_refused: bool,
}

impl Proposer for Timed<'_> {
    fn propose(&mut self, task: &Task, known: &[&Record], count: usize) -> Vec<(Schedule, Origin)> {
        self.has_refused = self.started.elapsed() >= self.time;
        if self.has_refused { Vec::new() } else { self.proposer.propose(task, known, count) }
    }
}

/// The first `count` generated tasks from number `start` on that have at most `flops`.
pub(crate) fn tasks_from(start: u64, count: usize, flops: f64) -> Result<Vec<Network>, Error> {
    let is_small = |network: &Network| network.tasks.iter().all(|task| task.flops() <= flops);
    let fitting = (start..).map(generated).filter(|drawn| drawn.as_ref().map_or(true, is_small));
    Ok(fitting.take(count).collect::<Result<_, _>>()?)
}

/// Generated tasks whose numbers follow from the machine, so that contributors can work apart and hardly ever meet.
pub(crate) fn own_tasks(machine: &Machine, seed: u64, count: usize) -> Result<Vec<Network>, Error> {
    let start = xxh3_64_with_seed(machine.key().0.as_bytes(), seed) >> 1 | PANEL_START << 1;
    tasks_from(start, count, OWN_SECONDS * machine.modest_flop_rate())
}
