//! How far a score depends on which tasks happened to be scored.

use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;
use serde::{Deserialize, Serialize};

const RESAMPLES: usize = 2000;
/// The resamples beyond each end: 2.5% of them.
const TAIL: usize = RESAMPLES / 40;

/// The low and the high end of a score's 95% interval over tasks.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Interval(pub f64, pub f64);

impl std::fmt::Display for Interval {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "[{:.3}, {:.3}]", self.0, self.1)
    }
}

/// What one task adds to a score, which is the sum of what all earn over the sum of what they could.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Share {
    pub earned: f64,
    pub possible: f64,
}

pub(crate) fn ratio<'a>(shares: impl IntoIterator<Item = &'a Share>) -> f64 {
    let add = |(earned, possible), share: &Share| (earned + share.earned, possible + share.possible);
    let (earned, possible) = shares.into_iter().fold((0.0, 0.0), add);
    earned / possible
}

impl Interval {
    /// The interval of the [`ratio`] of `shares`. One task says nothing of others, so it gives 0 to 1.
    pub(crate) fn of(shares: &[Share]) -> Self {
        Self::bootstrap(shares.len(), |tasks| ratio_among(shares, tasks)).unwrap_or(Self(0.0, 1.0))
    }

    /// The interval of one ratio less another over the same tasks. Both get the same resamples, so that how hard a task
    /// is for both cancels out.
    pub(crate) fn of_difference(own: &[Share], other: &[Share]) -> Self {
        let difference = |tasks: &[usize]| ratio_among(own, tasks) - ratio_among(other, tasks);
        Self::bootstrap(own.len(), difference).unwrap_or(Self(-1.0, 1.0))
    }

    /// The percentile bootstrap of a `statistic` of the positions of `count` tasks, if there are several.
    fn bootstrap(count: usize, statistic: impl Fn(&[usize]) -> f64) -> Option<Self> {
        if count < 2 {
            return None;
        }
        // With a fixed seed, the same scores always get the same interval.
        let mut rng = Pcg64Mcg::seed_from_u64(0);
        let resample = |_| statistic(&Vec::from_iter((0..count).map(|_| rng.random_range(0..count))));
        let mut scores: Vec<f64> = (0..RESAMPLES).map(resample).collect();
        scores.sort_by(f64::total_cmp);
        // Where all tasks score alike, rounding could leave the score itself outside.
        let score = statistic(&Vec::from_iter(0..count));
        Some(Self(scores[TAIL].min(score), scores[RESAMPLES - 1 - TAIL].max(score)))
    }

    /// Whether 0 lies in it.
    pub fn holds_zero(self) -> bool {
        (self.0..=self.1).contains(&0.0)
    }
}

fn ratio_among(shares: &[Share], tasks: &[usize]) -> f64 {
    ratio(tasks.iter().map(|&task| &shares[task]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_interval_of_a_mean_spans_two_standard_errors_each_way() {
        for count in [100, 400] {
            let shares: Vec<_> = (0..count).map(|n| Share { earned: f64::from(n % 2), possible: 1.0 }).collect();
            let reach = 1.96 * 0.5 / f64::from(count).sqrt();
            let Interval(low, high) = Interval::of(&shares);
            assert!((0.5 - low - reach).abs() < 0.015 && (high - 0.5 - reach).abs() < 0.015, "{low} to {high}");
        }
        assert_eq!(Interval::of(&[Share { earned: 1.0, possible: 1.0 }]), Interval(0.0, 1.0));
    }

    #[test]
    fn a_steady_lead_is_no_noise_however_much_the_tasks_differ() {
        let shares = |lead: fn(u32) -> f64| -> Vec<Share> {
            (0..40).map(|n| Share { earned: f64::from(n % 8) / 10.0 + lead(n), possible: 1.0 }).collect()
        };
        let base = shares(|_| 0.0);
        let Interval(low, high) = Interval::of_difference(&shares(|_| 0.01), &base);
        assert!((low - 0.01).abs() < 1e-9 && (high - 0.01).abs() < 1e-9);
        assert!(Interval::of_difference(&shares(|n| if n < 21 { 0.2 } else { -0.2 }), &base).holds_zero());
    }
}
