//! How much a budget still allows, how large rounds should be, and when a search without a budget has done enough.

use crate::Budget;
use std::time::{Duration, Instant};

/// The most trials in a task's first round, and the fewest in a later one.
pub(crate) const SMALLEST_ROUND: usize = 4;
const LARGEST_ROUND: usize = 64;
/// Rounds are sized so that the budget would give each task this many.
const ROUNDS_PER_TASK: usize = 8;
/// Gains count as dried up only after so many trials for each task, and so many in all.
const PATIENCE_PER_TASK: usize = 16;
const LEAST_PATIENCE: usize = 96;
/// The share of the latency that the later half of the trials must have gained, and again for each minute that they
/// took.
const LEAST_GAIN: f64 = 0.015;

#[derive(Default)]
pub(crate) struct Pace {
    pub tasks: usize,
    /// The trials of the folder, and those of this tuner with the time that their rounds took.
    pub trials: usize,
    pub measured: usize,
    pub busy: Duration,
    /// The trials that are being measured, and how many rounds can be at once.
    pub pending_trials: usize,
    pub workers: usize,
    /// The seconds gained so far, at each number of trials where that changed.
    gains: Vec<(usize, f64)>,
}

impl Pace {
    pub fn new(tasks: usize) -> Self {
        Self { tasks, workers: 1, ..Self::default() }
    }

    /// Counts a trial that lowered the latency by `gain` seconds. A lucky timing that is corrected gives a negative
    /// one.
    pub fn count(&mut self, gain: f64) {
        self.trials += 1;
        if gain != 0.0 {
            self.gains.push((self.trials, self.gained_by(self.trials) + gain));
        }
    }

    fn gained_by(&self, trials: usize) -> f64 {
        self.gains[..self.gains.partition_point(|gain| gain.0 <= trials)].last().map_or(0.0, |gain| gain.1)
    }

    /// The mean time of a trial. Four made-up trials of 100 ms give it a value before the first, and steady it after.
    pub fn average_trial(&self) -> Duration {
        (self.busy + Duration::from_millis(400)).div_f64((self.measured + 4) as f64)
    }

    /// Whether searching as long again would hardly lower `latency`, going by the later half of the trials so far.
    pub fn has_dried_up(&self, latency: Duration) -> bool {
        let minutes = self.average_trial().as_secs_f64() * (self.trials / 2 / self.workers) as f64 / 60.0;
        let gain = self.gained_by(self.trials) - self.gained_by(self.trials / 2);
        self.trials >= (PATIENCE_PER_TASK * self.tasks).max(LEAST_PATIENCE)
            && gain < LEAST_GAIN * minutes.max(1.0) * latency.as_secs_f64()
    }

    /// How many more trials the budget allows one round if each takes `each`, or else the average so far.
    pub fn trials_left(&self, budget: Budget, each: Option<Duration>) -> usize {
        let by_time = |deadline: Instant| {
            deadline.saturating_duration_since(Instant::now()).div_duration_f64(each.unwrap_or(self.average_trial()))
        };
        let by_trials = budget.trials.map_or(usize::MAX, |most| most.saturating_sub(self.trials + self.pending_trials));
        budget.deadline.map_or(usize::MAX, |deadline| by_time(deadline) as usize).min(by_trials)
    }

    pub fn round_size(&self, budget: Budget) -> usize {
        let each = self.average_trial().div_f64(self.workers as f64);
        let left = if budget.is_open() { self.trials } else { self.trials_left(budget, Some(each)) };
        let rounds = self.tasks.max(1) * ROUNDS_PER_TASK;
        (left.saturating_add(self.measured) / rounds).clamp(SMALLEST_ROUND, LARGEST_ROUND)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The trials after which a search of ten tasks stops, if trial n takes `each` and gains `gain(n)` of a second.
    fn stops_after(each: Duration, gain: impl Fn(usize) -> f64) -> usize {
        let mut pace = Pace::new(10);
        while !pace.has_dried_up(Duration::from_secs(1)) {
            pace.count(gain(pace.trials));
            pace.measured = pace.trials;
            pace.busy += each;
        }
        pace.trials
    }

    #[test]
    fn a_search_goes_on_for_as_long_again_after_its_last_real_gain() {
        let quick = Duration::from_millis(10);
        assert_eq!(stops_after(quick, |_| 0.0), 160);
        assert_eq!(stops_after(quick, |n| if [99, 179].contains(&n) { 0.05 } else { 0.0 }), 360);
        // A win that the next comparison takes back is none.
        assert_eq!(stops_after(quick, |n| [0.05, -0.05].get(n.wrapping_sub(120)).copied().unwrap_or(0.0)), 160);
    }

    #[test]
    fn gains_that_never_end_stop_being_worth_their_time() {
        let dwindling = |n: usize| 0.05 / (n + 1) as f64;
        let [quick, slow] = [10, 100].map(|each| stops_after(Duration::from_millis(each), dwindling));
        assert!(slow < 4000 && quick > 5 * slow, "{quick} {slow}");
    }
}
