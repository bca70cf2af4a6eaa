//! The halves of [`tune`](crate::tune), for studies that take them apart.

use crate::assemble::Assembly;
use crate::deadline::Deadline;
use crate::folder::Folder;
use crate::library_check::everywhere;
use crate::search::Search;
use crate::{Error, Event, Target, TuneOptions};
use foresee_graph::Network;
use foresee_measure::LocalMeasurer;
use foresee_program::Schedule;
use foresee_tune::{Objective, SizedResult, StopReason};
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::time::Instant;

pub use crate::journal::{Entry as JournalEntry, read as read_journal};
pub use crate::manifest::{read as read_json, versioned};
pub use crate::start::bundle_of;

/// Searches into the folder `out` for the whole of `options.time`, and builds no library.
pub fn search(
    network: &Network,
    out: &Path,
    options: &TuneOptions,
    stop: &AtomicBool,
    report: &mut dyn FnMut(Event),
) -> Result<StopReason, Error> {
    let started = Instant::now();
    crate::ranges::admit(network, options, report)?;
    let mut search = Search::open(network.as_ref(), out, options, started, report)?;
    Ok(search.run(Objective::TotalLatency, &Deadline::new(started, options.time), stop, report)?.reason)
}

/// Builds the library of `network` from a schedule for each of its tasks, in place of what the folder `out` holds.
pub fn build_library(
    network: &Network,
    schedules: Vec<Schedule>,
    out: &Path,
    measurer: &mut LocalMeasurer,
    report: &mut dyn FnMut(Event),
) -> Result<(), Error> {
    let folder = Folder::open(out, network.as_ref(), true)?;
    let nothing = &Default::default();
    let assembly =
        Assembly { network, name: &network.name, folder: &folder, initial: nothing, found: nothing, cost_model: None };
    assembly.here(&SizedResult { regions: everywhere(schedules), ..SizedResult::default() }, measurer, report).map(drop)
}

/// What measures on `target`.
pub fn measurer(target: Target, seed: u64) -> Result<LocalMeasurer, Error> {
    target.measurer(seed)
}
