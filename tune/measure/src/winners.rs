//! When a candidate replaces its task's best.

use crate::MeasureError;
use crate::pool::BatchContext;
use crate::timing::Entry;
use crate::turns::Turns;
use crate::worker::{Job, Worker};
use std::time::Duration;

/// A candidate within this of the best is timed against it.
const CLOSE: f64 = 1.04;

/// The fastest of a whole batch's `entries` meet the best in order, so the last with a ratio under 1 is the new best.
pub(crate) fn compare_with_best(
    worker: &mut Worker,
    context: BatchContext<'_>,
    mut entries: Vec<Entry>,
    mut best: Job,
) -> Result<Vec<Entry>, MeasureError> {
    let deadline = context.check_data.deadline();
    let pace =
        entries.iter().filter_map(|entry| entry.0.latency()).fold(context.check_data.default_time, Duration::min);
    let contenders = entries.iter().filter(|entry| entry.1.is_some());
    let Some(fastest) = contenders.filter_map(|entry| entry.0.versus_default).reduce(f64::min) else {
        return Ok(entries);
    };
    let mut defence = Turns::default();
    let held = defence.extend(worker, [&best, context.default], pace, deadline)?.map_or(fastest, |()| defence.ratio());
    for (measurement, job) in &mut entries {
        let close = measurement.versus_default.is_some_and(|own| own <= (fastest * 1.02).min(held * CLOSE));
        let Some(job) = job.take().filter(|_| close) else { continue };
        let mut turns = Turns::default();
        // A narrow win must repeat, or noise alone would keep changing the best. The two take turns at going first,
        // since each place meets its own stretches of memory.
        for (needed, swapped) in [(0.75, false), (0.94, true), (0.98, false), (1.0, true)] {
            let mut more = Turns::default();
            let jobs = if swapped { [&best, &job] } else { [&job, &best] };
            if let Err(failure) = more.extend(worker, jobs, pace, deadline)? {
                *measurement = failure.into();
            }
            let (own, other) = if swapped { (more.second, more.first) } else { (more.first, more.second) };
            turns.first.extend(own);
            turns.second.extend(other);
            if measurement.failure.is_some() || !(needed..1.0).contains(&turns.ratio()) {
                break;
            }
        }
        if measurement.failure.is_none() {
            measurement.versus_best = Some(turns.ratio());
            measurement.timings.extend(&turns.first);
            if turns.ratio() < 1.0 {
                best = job;
            }
        }
    }
    Ok(entries)
}
