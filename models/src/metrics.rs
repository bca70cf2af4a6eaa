//! How well scores rank the programs of a task.

use serde::{Deserialize, Serialize};

use crate::interval::{Interval, Share, ratio};

/// Ranking quality over some tasks. For each score, 1 is perfect.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Scores {
    /// The tasks' best total latency, over the total when each takes the program ranked first. A task whose pick
    /// fails adds nothing to the first total, and its slowest time to the second.
    pub top1: f64,
    /// `top1` when each task takes the fastest of the five ranked first.
    pub top5: f64,
    /// The share of a task's pairs of programs that are ranked in the right order, averaged over tasks.
    pub pairwise: f64,
    /// The interval of `top1`. The intervals are optional only in a bundle's manifest.
    pub top1_interval: Option<Interval>,
    /// The interval of `top5`.
    pub top5_interval: Option<Interval>,
    /// The interval of `pairwise`.
    pub pairwise_interval: Option<Interval>,
    /// The tasks whose first pick failed. Ties make it an expectation, and so not a whole number.
    #[serde(default)]
    pub failed_picks: f64,
    /// The tasks that were scored.
    pub tasks: usize,
    /// Their programs, failed ones included. Repeated records of a program count once.
    pub records: usize,
}

/// How one task's programs were ranked.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Ranking {
    best: f64,
    top1: Pick,
    top5: Pick,
    pairwise: f64,
    records: usize,
}

/// What taking the fastest of the programs ranked first is expected to give.
#[derive(Clone, Copy, Debug)]
struct Pick {
    /// Its time, where a failure takes the task's slowest.
    seconds: f64,
    /// The chance that all of them fail.
    failure: f64,
}

impl Ranking {
    /// Judges `scores` by the measured `seconds`, where `None` is a failure. Gives nothing if no two records
    /// differ, since any order would then be perfect.
    ///
    /// A failed program is slower than every other in a pair, and earns nothing when it is picked.
    /// Programs with equal scores count as if shuffled, so the order of the records never matters.
    pub fn new(scores: &[impl Copy + Into<f64>], seconds: &[Option<f64>]) -> Option<Self> {
        let mut ranked: Vec<(f64, f64)> = scores
            .iter()
            .zip(seconds)
            .map(|(&score, seconds)| (score.into() + 0.0, seconds.unwrap_or(f64::INFINITY)))
            .collect();
        ranked.sort_by(|a, b| b.0.total_cmp(&a.0).then(a.1.total_cmp(&b.1)));
        let pairwise = pairwise(&ranked)?;
        let best = seconds.iter().flatten().copied().reduce(f64::min)?;
        let slowest = seconds.iter().flatten().copied().reduce(f64::max)?;
        let times: Vec<_> = ranked.iter().map(|&(score, seconds)| (score, seconds.min(slowest))).collect();
        // With 1 for a failure and 0 for the rest, the expected least is the chance that every pick fails.
        let failures: Vec<_> =
            ranked.iter().map(|&(score, seconds)| (score, f64::from(seconds.is_infinite()))).collect();
        let pick = |k| Pick { seconds: expected_best(&times, k), failure: expected_best(&failures, k).min(1.0) };
        Some(Self { best, top1: pick(1), top5: pick(5), pairwise, records: ranked.len() })
    }
}

impl std::fmt::Display for Scores {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let [top1, top5, pairwise] = self.texts();
        write!(f, "top-1 {top1}, top-5 {top5}, pairwise {pairwise}")
    }
}

impl Scores {
    /// Top-1, top-5 and pairwise as text, each with its interval.
    pub fn texts(&self) -> [String; 3] {
        let text = |(score, interval): (f64, Option<Interval>)| match interval {
            Some(interval) => format!("{score:.3} {interval}"),
            None => format!("{score:.3}"),
        };
        [(self.top1, self.top1_interval), (self.top5, self.top5_interval), (self.pairwise, self.pairwise_interval)]
            .map(text)
    }

    /// Combines tasks, each with how often it runs. Gives nothing for no tasks.
    pub(crate) fn of(rankings: &[(Ranking, f64)]) -> Option<Self> {
        let [top1, top5, pairwise] = shares(rankings);
        (!rankings.is_empty()).then(|| Self {
            top1: ratio(&top1),
            top5: ratio(&top5),
            pairwise: ratio(&pairwise),
            top1_interval: Some(Interval::of(&top1)),
            top5_interval: Some(Interval::of(&top5)),
            pairwise_interval: Some(Interval::of(&pairwise)),
            failed_picks: rankings.iter().map(|(task, _)| task.top1.failure).sum(),
            tasks: rankings.len(),
            records: rankings.iter().map(|(task, _)| task.records).sum(),
        })
    }
}

/// What each task adds to top-1, to top-5 and to pairwise.
fn shares(rankings: &[(Ranking, f64)]) -> [Vec<Share>; 3] {
    let top = |pick: fn(&Ranking) -> Pick| -> Vec<Share> {
        let share = |(task, weight): &(Ranking, f64)| Share {
            earned: weight * task.best * (1.0 - pick(task).failure),
            possible: weight * pick(task).seconds,
        };
        rankings.iter().map(share).collect()
    };
    let pairwise = rankings.iter().map(|(task, _)| Share { earned: task.pairwise, possible: 1.0 }).collect();
    [top(|task| task.top1), top(|task| task.top5), pairwise]
}

/// One model's scores less another's on the same tasks. A difference whose interval holds 0 may be noise.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each is that of the field of `Scores` with its name")]
pub struct Difference {
    pub top1: f64,
    pub top5: f64,
    pub pairwise: f64,
    pub top1_interval: Interval,
    pub top5_interval: Interval,
    pub pairwise_interval: Interval,
}

impl Difference {
    /// Between two models' rankings of the same tasks, in the same order.
    pub(crate) fn of(own: &[(Ranking, f64)], other: &[(Ranking, f64)]) -> Self {
        let own = shares(own);
        let other = shares(other);
        let [top1, top5, pairwise] = [0, 1, 2].map(|n| ratio(&own[n]) - ratio(&other[n]));
        let [top1_interval, top5_interval, pairwise_interval] =
            [0, 1, 2].map(|n| Interval::of_difference(&own[n], &other[n]));
        Self { top1, top5, pairwise, top1_interval, top5_interval, pairwise_interval }
    }

    /// Top-1, top-5 and pairwise, each with its interval.
    pub fn each(&self) -> [(f64, Interval); 3] {
        [(self.top1, self.top1_interval), (self.top5, self.top5_interval), (self.pairwise, self.pairwise_interval)]
    }
}

/// The share of the pairs of one task's programs that `scores` order as their `seconds` do, if any two differ in those.
pub fn pairwise_accuracy(scores: &[f32], seconds: &[Option<f64>]) -> Option<f64> {
    Ranking::new(scores, seconds).map(|ranking| ranking.pairwise)
}

fn pairwise(ranked: &[(f64, f64)]) -> Option<f64> {
    let pairs_within = |run: &[(f64, f64)]| (run.len() * (run.len() - 1) / 2) as u64;
    let differing =
        |all: &[(f64, f64)]| pairs_within(all) - all.chunk_by(|a, b| a.1 == b.1).map(pairs_within).sum::<u64>();
    let tied: u64 = ranked.chunk_by(|a, b| a.0 == b.0).map(differing).sum();
    let mut by_time = ranked.to_vec();
    let wrong = sort_counting_inversions(&mut by_time);
    let pairs = if ranked.is_empty() { 0 } else { differing(&by_time) };
    (pairs > 0).then(|| (2 * (pairs - wrong) - tied) as f64 / (2 * pairs) as f64)
}

/// Sorts by time, and gives the number of pairs of which the slower came first.
fn sort_counting_inversions(all: &mut [(f64, f64)]) -> u64 {
    if all.len() < 2 {
        return 0;
    }
    let (first, second) = all.split_at_mut(all.len() / 2);
    let within = sort_counting_inversions(first) + sort_counting_inversions(second);
    let across: usize = first.iter().map(|own| second.partition_point(|other| other.1 < own.1)).sum();
    // The standard sort finds the two sorted halves, and only merges them.
    all.sort_by(|a, b| a.1.total_cmp(&b.1));
    within + across as u64
}

/// The expected least time among the first `k`. Within a tie, `ranked` holds the faster programs first.
fn expected_best(ranked: &[(f64, f64)], k: usize) -> f64 {
    let mut best = f64::INFINITY;
    let mut picks = k;
    for tie in ranked.chunk_by(|a, b| a.0 == b.0) {
        if tie.len() >= picks {
            let mut expected = 0.0;
            let mut none_faster = 1.0;
            for (position, (_, seconds)) in tie.iter().enumerate().take(tie.len() - picks + 1) {
                let picked = picks as f64 / (tie.len() - position) as f64;
                expected += none_faster * picked * seconds.min(best);
                none_faster *= 1.0 - picked;
            }
            return expected;
        }
        best = best.min(tie[0].1);
        picks -= tie.len();
    }
    best
}

#[cfg(test)]
mod tests {
    use super::*;

    fn scores(predicted: &[f32], seconds: &[Option<f64>]) -> [f64; 3] {
        let scores = Scores::of(&[(Ranking::new(predicted, seconds).unwrap(), 1.0)]).unwrap();
        [scores.top1, scores.top5, scores.pairwise]
    }

    #[test]
    fn perfect_and_reversed_orders() {
        let seconds = [1.0, 2.0, 3.0, 4.0, 5.0, 8.0].map(Some);
        assert_eq!(scores(&[6.0, 5.0, 4.0, 3.0, 2.0, 1.0], &seconds), [1.0, 1.0, 1.0]);
        assert_eq!(scores(&[1.0, 2.0, 3.0, 4.0, 5.0, 6.0], &seconds), [0.125, 0.5, 0.0]);
    }

    #[test]
    fn ties_count_as_a_shuffle() {
        let [top1, top5, pairwise] = scores(&[0.0; 6], &[1.0, 2.0, 3.0, 4.0, 5.0, 9.0].map(Some));
        assert!((top1 - 1.0 / 4.0).abs() < 1e-12);
        // Five picks of six miss the best one time in six.
        assert!((top5 - 6.0 / 7.0).abs() < 1e-12);
        assert_eq!(pairwise, 0.5);
    }

    #[test]
    fn a_failure_is_last_in_pairs_and_earns_nothing() {
        assert_eq!(scores(&[3.0, 2.0, 1.0], &[None, Some(1.0), Some(4.0)]), [0.0, 1.0, 1.0 / 3.0]);
    }

    #[test]
    fn random_picks_among_failures_score_their_chance_of_working() {
        let mut seconds = [None; 25];
        seconds[7] = Some(1.0);
        let [top1, top5, _] = scores(&[0.0; 25], &seconds);
        assert!((top1 - 0.04).abs() < 1e-12 && (top5 - 0.2).abs() < 1e-12, "{top1} {top5}");
    }

    #[test]
    fn picking_a_failure_is_worse_than_picking_the_slowest() {
        let seconds = [Some(1.0), Some(100.0), None];
        let with = |predicted: [f32; 3]| {
            let rankings = [predicted, [1.0, 0.0, 0.0]].map(|it| (Ranking::new(&it, &seconds).unwrap(), 1.0));
            Scores::of(&rankings).unwrap()
        };
        let failing = with([0.0, 0.0, 1.0]);
        assert!(failing.top1 < with([0.0, 1.0, 0.0]).top1);
        assert_eq!(failing.failed_picks, 1.0);
    }

    #[test]
    fn pairs_are_counted_as_a_look_at_each_would() {
        use rand::{Rng, SeedableRng};
        let mut rng = rand_pcg::Pcg64Mcg::seed_from_u64(0);
        for count in 8..60 {
            let predicted: Vec<f32> = (0..count).map(|_| f32::from(rng.random_range(0..6_u8))).collect();
            let seconds: Vec<f64> = (0..count).map(|_| f64::from(rng.random_range(1..9))).collect();
            let pairs =
                (0..count).flat_map(|a| (0..count).map(move |b| (a, b))).filter(|&(a, b)| seconds[a] < seconds[b]);
            let worth: Vec<f64> =
                pairs.map(|(a, b)| f64::from(predicted[a].total_cmp(&predicted[b]) as i8 + 1) / 2.0).collect();
            let found = scores(&predicted, &seconds.into_iter().map(Some).collect::<Vec<_>>())[2];
            assert!((found - worth.iter().sum::<f64>() / worth.len() as f64).abs() < 1e-12);
        }
    }

    #[test]
    fn tasks_with_nothing_to_rank_are_left_out() {
        assert!(Ranking::new(&[1.0], &[Some(1.0)]).is_none());
        assert!(Ranking::new(&[1.0, 2.0], &[None, None]).is_none());
    }

    #[test]
    fn tasks_count_by_their_weighted_latency() {
        let right = Ranking::new(&[2.0, 1.0], &[Some(1.0), Some(2.0)]).unwrap();
        let wrong = Ranking::new(&[1.0, 2.0], &[Some(2.0), Some(7.0)]).unwrap();
        let scores = Scores::of(&[(right, 3.0), (wrong, 1.0)]).unwrap();
        assert_eq!((scores.top1, scores.pairwise, scores.records), (0.5, 0.5, 4));
    }
}
