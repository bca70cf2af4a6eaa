//! Which task gets the next round, how large that is, and when there is none.

use super::Tuner;
use crate::pace::SMALLEST_ROUND;
use crate::scheduler::{Objective, TaskStats};
use crate::{Budget, StopReason, Strategy};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

/// A trial runs a kernel of its task about this often: for its check, in turns with the default, and against the best.
const RUNS_PER_TRIAL: f64 = 12.0;

/// A round whose candidates are still to be chosen.
pub(super) struct RoundPlan {
    pub task: usize,
    /// The most trials that it may have.
    pub size: usize,
    /// Whether it is the sibling's round of foresee tuning.
    pub foreseen: bool,
}

/// The extra round of foresee tuning, which goes to a sibling of the task that had the round before.
pub(super) struct EarnedRound {
    earned_by: usize,
    size: usize,
}

impl Tuner<'_> {
    pub(super) fn reason_to_stop(&self, budget: Budget, stop: &AtomicBool) -> Option<StopReason> {
        let open = budget.is_open() && self.scheduler.objective == Objective::TotalLatency;
        let reasons = [
            (stop.load(Ordering::Relaxed), StopReason::Interrupted),
            ((0..self.networks).all(|network| self.scheduler.meets_target(network)), StopReason::Latency),
            (budget.trials.is_some_and(|most| self.trials() >= most), StopReason::Trials),
            (budget.deadline.is_some_and(|deadline| Instant::now() >= deadline), StopReason::Time),
            (open && self.estimate().is_some_and(|latency| self.pace.has_dried_up(latency)), StopReason::Converged),
        ];
        reasons.into_iter().find_map(|(holds, reason)| holds.then_some(reason))
    }

    /// The next round among the tasks that are free. It uses up `earned`, and may put a new one there.
    pub(super) fn next_round(
        &self,
        strategy: Strategy,
        budget: Budget,
        earned: &mut Option<EarnedRound>,
        is_free: &dyn Fn(usize) -> bool,
    ) -> Result<RoundPlan, StopReason> {
        let sibling = earned.take().and_then(|EarnedRound { earned_by, size }| {
            // In FamilySeer a family is a core operator's tasks, even where a study gives them all one model.
            let family = |task: usize| match self.plain_round {
                Some(_) => self.histories[task].task.core(),
                None => &self.histories[task].family,
            };
            let is_sibling = |other: usize| other != earned_by && family(other) == family(earned_by);
            Some((self.scheduler.choose(|other| is_sibling(other) && is_free(other))?, size))
        });
        let (task, size) = if let Some(opening) = sibling.or_else(|| self.opening_round(budget, is_free)) {
            opening
        } else {
            let task = self.scheduler.choose(is_free).ok_or(StopReason::Exhausted)?;
            let size = self.plain_round.unwrap_or_else(|| self.pace.round_size(budget));
            if let Strategy::Foresee { p } = strategy {
                *earned = Some(EarnedRound { earned_by: task, size: ((size as f64 * p).round() as usize).max(2) });
            }
            (task, size)
        };
        let size = size.min(self.pace.trials_left(budget, Some(self.trial_time(task))));
        if size == 0 { Err(StopReason::Time) } else { Ok(RoundPlan { task, size, foreseen: sibling.is_some() }) }
    }

    /// Every task is tuned once, the heaviest first, before the scheduler has anything to go by.
    fn opening_round(&self, budget: Budget, is_free: &dyn Fn(usize) -> bool) -> Option<(usize, usize)> {
        let is_new = |&(n, task): &(usize, &TaskStats)| task.latencies.is_empty() && !task.exhausted && is_free(n);
        let waiting = || self.scheduler.tasks.iter().enumerate().filter(is_new);
        let work = |task: &TaskStats| task.flops * task.weight();
        let (task, _) = waiting().max_by(|a, b| work(a.1).total_cmp(&work(b.1)))?;
        let most = self.plain_round.unwrap_or(SMALLEST_ROUND);
        Some((task, self.pace.trials_left(budget, None).div_ceil(waiting().count()).clamp(1, most)))
    }

    /// What a trial of `task` took in its last round. Before its first, a large task is judged by its size.
    fn trial_time(&self, task: usize) -> Duration {
        self.trial_times[task].unwrap_or_else(|| {
            let seconds =
                RUNS_PER_TRIAL * self.scheduler.tasks[task].flops / self.measurer.machine().modest_flop_rate();
            self.pace.average_trial().max(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX))
        })
    }
}
