//! When a candidate replaces its task's best.

use crate::MeasureError;
use crate::clock::Clock;
use crate::timing::{Baseline, Timed};
use crate::turns::Turns;
use crate::worker::Attempt;
use std::time::Duration;

/// A candidate is timed against the best if it is within these factors of the best, and of its batch's fastest.
const NEAR_BEST: f64 = 1.04;
const NEAR_FASTEST: f64 = 1.02;
/// After each pass against the best, a candidate has won if its ratio over all passes is under this. A narrow win must
/// repeat, or noise alone would keep changing the best. A ratio of 1 or more loses at once.
const WINNING_RATIOS: [f64; 4] = [0.75, 0.94, 0.98, 1.0];

/// Times the fastest of a whole `batch` against `best`, in order. One that wins is the best for those that follow.
pub(crate) fn compare_with_best<C: Clock>(
    clock: &mut C,
    baseline: &Baseline<'_, C::Job>,
    mut batch: Vec<Timed<C::Job>>,
    mut best: C::Job,
) -> Result<Vec<Timed<C::Job>>, MeasureError> {
    let deadline = baseline.deadline;
    let pace = batch.iter().filter_map(|timed| timed.measurement.latency()).fold(baseline.time, Duration::min);
    let contenders = batch.iter().filter(|timed| timed.job.is_some());
    let Some(fastest) = contenders.filter_map(|timed| timed.measurement.versus_default).reduce(f64::min) else {
        return Ok(batch);
    };
    let mut best_turns = Turns::default();
    let best_ran = best_turns.extend(clock, [&best, baseline.job], pace, deadline)?;
    let best_ratio = best_ran.map_or(fastest, |()| best_turns.ratio());
    let limit = (fastest * NEAR_FASTEST).min(best_ratio * NEAR_BEST);
    for Timed { measurement, job } in &mut batch {
        let is_close = measurement.versus_default.is_some_and(|own| own <= limit);
        let Some(job) = job.take().filter(|_| is_close) else { continue };
        match time_until_decided(clock, &job, &best, pace, deadline)? {
            Ok(turns) => {
                measurement.versus_best = Some(turns.ratio());
                measurement.timings.extend(&turns.first);
                if turns.ratio() < 1.0 {
                    best = job;
                }
            }
            Err(failure) => *measurement = failure.into(),
        }
    }
    Ok(batch)
}

/// The position of the new best in a batch that has been [compared](compare_with_best): the last that won.
pub(crate) fn winner<J>(batch: &[Timed<J>]) -> Option<usize> {
    batch.iter().rposition(|timed| timed.measurement.versus_best.is_some_and(|ratio| ratio < 1.0))
}

/// Turns of `challenger` and `best`, with the challenger's times as the first.
fn time_until_decided<C: Clock>(
    clock: &mut C,
    challenger: &C::Job,
    best: &C::Job,
    pace: Duration,
    deadline: Duration,
) -> Attempt<Turns> {
    let mut turns = Turns::default();
    for (pass, winning_ratio) in WINNING_RATIOS.into_iter().enumerate() {
        // The two take turns at going first, since each place meets its own stretches of memory.
        let is_swapped = pass % 2 == 1;
        let jobs = if is_swapped { [best, challenger] } else { [challenger, best] };
        let mut more = Turns::default();
        if let Err(failure) = more.extend(clock, jobs, pace, deadline)? {
            return Ok(Err(failure));
        }
        if is_swapped {
            std::mem::swap(&mut more.first, &mut more.second);
        }
        turns.first.extend(more.first);
        turns.second.extend(more.second);
        if !(winning_ratio..1.0).contains(&turns.ratio()) {
            break;
        }
    }
    Ok(Ok(turns))
}
