//! Ansor's task scheduler: which task is likely to lower the objective most in one more round.

use foresee_program::Task;
use std::time::Duration;

/// How much a task's recent progress counts against the hope for its future.
const ALPHA: f64 = 0.2;
/// A task is hoped to come within this factor of the flop rate of the best similar task.
const BETA: f64 = 2.0;
/// Rounds that recent progress is averaged over.
const WINDOW: usize = 3;

/// What tuning minimizes.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub enum Objective {
    /// The sum of the networks' latencies.
    #[default]
    TotalLatency,
    /// The sum of the networks' latencies, with each counted as no faster than its target. Tuning ends when all are
    /// met.
    Targets(Vec<Duration>),
}

/// What the scheduler knows of one task.
#[derive(Clone, Debug)]
pub(crate) struct TaskStats {
    /// How often each network calls the task.
    pub weights: Vec<u32>,
    pub flops: f64,
    /// The core operator and the number of variants; Winograd forms reach flop rates that others cannot hope for.
    pub kind: (String, usize),
    /// The best seconds after each round.
    pub latencies: Vec<f64>,
    pub exhausted: bool,
    /// What this tuner's rounds of it took, and their trials.
    spent: (Duration, usize),
}

impl TaskStats {
    /// A task that none of the `networks` calls yet.
    pub fn new(task: &Task, networks: usize) -> Self {
        Self {
            weights: vec![0; networks],
            flops: task.flops(),
            kind: (task.core().into(), task.variants().len()),
            latencies: Vec::new(),
            exhausted: false,
            spent: Default::default(),
        }
    }

    /// Counts a round of so many `trials`.
    pub fn spend(&mut self, time: Duration, trials: usize) {
        self.spent = (self.spent.0 + time, self.spent.1 + trials);
    }

    /// The mean seconds of a trial, once there was one.
    fn trial_seconds(&self) -> Option<f64> {
        Some(self.spent.0.as_secs_f64() / self.spent.1 as f64).filter(|seconds| seconds.is_normal())
    }

    /// How often all the networks call it.
    pub fn weight(&self) -> f64 {
        self.weights.iter().copied().map(f64::from).sum()
    }
}

pub(crate) struct Scheduler {
    pub objective: Objective,
    /// Whether gains are weighed against the time that a task's trials take, as they should be unless trials are
    /// counted.
    pub by_time: bool,
    pub tasks: Vec<TaskStats>,
}

impl Scheduler {
    /// Seconds for one network, once each of its tasks has been timed.
    pub fn latency(&self, network: usize) -> Option<f64> {
        let called = self.tasks.iter().filter(|task| task.weights[network] > 0);
        called.map(|task| Some(f64::from(task.weights[network]) * task.latencies.last()?)).sum()
    }

    pub fn meets_target(&self, network: usize) -> bool {
        let Objective::Targets(targets) = &self.objective else { return false };
        targets.get(network).zip(self.latency(network)).is_some_and(|(target, latency)| latency <= target.as_secs_f64())
    }

    /// The expected change of the objective from one more round on `task`; never positive.
    fn gradient(&self, task: &TaskStats) -> f64 {
        let Some(&latency) = task.latencies.last() else { return 0.0 };
        let unmet = task.weights.iter().enumerate().filter(|&(network, _)| !self.meets_target(network));
        let weight: f64 = unmet.map(|(_, &weight)| f64::from(weight)).sum();
        let rounds = task.latencies.len();
        let recent = rounds
            .checked_sub(WINDOW + 1)
            .map_or(0.0, |then| (latency - task.latencies[then]).min(0.0) / WINDOW as f64);
        let similar = self.tasks.iter().filter(|other| other.kind == task.kind);
        let best_rate = similar.filter_map(|other| Some(other.flops / other.latencies.last()?)).fold(0.0, f64::max);
        let like_similar = if best_rate > 0.0 { BETA * task.flops / best_rate - latency } else { 0.0 };
        // A task that memory holds back never reaches its siblings' rate, so that hope fades too, only more slowly.
        let hope = like_similar.clamp(-latency / (rounds as f64).powf(0.75), -latency / rounds as f64);
        weight * (ALPHA * recent + (1.0 - ALPHA) * hope)
    }

    /// The task with the most potential among those that `eligible` accepts and that can still help.
    pub fn choose(&self, eligible: impl Fn(usize) -> bool) -> Option<usize> {
        let open = self.tasks.iter().enumerate().filter(|&(n, task)| !task.exhausted && eligible(n));
        // After resuming, a task whose trials have not been timed yet counts as the quickest.
        let quickest = self.tasks.iter().filter_map(TaskStats::trial_seconds).reduce(f64::min);
        let cost = |task: &TaskStats| task.trial_seconds().or(quickest).filter(|_| self.by_time).unwrap_or(1.0);
        let gradients =
            open.map(|(n, task)| (n, self.gradient(task) / cost(task))).filter(|&(_, gradient)| gradient < 0.0);
        gradients.min_by(|a, b| a.1.total_cmp(&b.1)).map(|(n, _)| n)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stats(weights: &[u32], flops: f64, latencies: &[f64]) -> TaskStats {
        TaskStats {
            weights: weights.to_vec(),
            flops,
            kind: ("conv".into(), 1),
            latencies: latencies.to_vec(),
            exhausted: false,
            spent: Default::default(),
        }
    }

    fn choice(objective: Objective, tasks: Vec<TaskStats>) -> Option<usize> {
        Scheduler { objective, by_time: false, tasks }.choose(|_| true)
    }

    #[test]
    fn weight_progress_and_a_faster_sibling_each_attract_rounds() {
        let plain = stats(&[1], 1.0, &[1.0; 5]);
        let rivals =
            [stats(&[2], 1.0, &[1.0; 5]), stats(&[1], 1.0, &[2.0, 2.0, 2.0, 1.5, 1.0]), stats(&[1], 0.1, &[1.0; 5])];
        for rival in rivals {
            assert_eq!(choice(Objective::TotalLatency, vec![plain.clone(), rival.clone()]), Some(1), "{rival:?}");
            let exhausted = TaskStats { exhausted: true, ..rival };
            assert_eq!(choice(Objective::TotalLatency, vec![plain.clone(), exhausted]), Some(0));
        }
    }

    #[test]
    fn slow_trials_count_against_a_task_only_when_time_is_what_is_spent() {
        let mut tasks = vec![stats(&[2], 1.0, &[1.0; 5]), stats(&[1], 1.0, &[1.0; 5])];
        tasks[0].spend(Duration::from_secs(12), 4);
        let mut scheduler = Scheduler { objective: Objective::TotalLatency, by_time: true, tasks };
        assert_eq!(scheduler.choose(|_| true), Some(0), "a task without a time is not taken for quicker than all");
        scheduler.tasks[1].spend(Duration::from_secs(16), 16);
        assert_eq!(scheduler.choose(|_| true), Some(1));
        scheduler.by_time = false;
        assert_eq!(scheduler.choose(|_| true), Some(0));
    }

    #[test]
    fn a_network_that_meets_its_target_gets_no_more_rounds() {
        let tasks = vec![stats(&[1, 0], 10.0, &[10.0]), stats(&[0, 1], 1.0, &[1.0])];
        let targets =
            |first, second| Objective::Targets(vec![Duration::from_secs_f64(first), Duration::from_secs_f64(second)]);
        assert_eq!(choice(Objective::TotalLatency, tasks.clone()), Some(0));
        assert_eq!(choice(targets(11.0, 0.5), tasks.clone()), Some(1));
        assert_eq!(choice(targets(11.0, 2.0), tasks), None);
    }
}
