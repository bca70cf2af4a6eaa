//! Labels, and how each loss pulls on the scores of one group. Trees and networks both learn from these slopes.
//!
//! Labels and scores are natural logarithms of speed, up to a constant for each group. With one scale for every model,
//! a later layer can be fitted to what an earlier one gets wrong.

use crate::Loss;

/// The label of a failure, and of anything over 55 times slower than the best.
const FLOOR: f32 = -4.0;
/// A pair is compared if one of the two is among this many that are ranked first. The others weigh next to nothing,
/// and leaving them out keeps the cost linear.
const TOP: usize = 32;
/// The weight of a hopeless program in regression, where the best has 1. A model must keep knowing what is bad.
const LEAST_WEIGHT: f32 = 0.1;
/// Logits for each unit of score: a program that is 12% faster is ranked first with odds of e to 1.
pub(crate) const SHARPNESS: f32 = 8.0;

/// The labels of a group's times, where `None` is a failure. The best has 0. Gives nothing if all failed.
pub(crate) fn labels(seconds: &[Option<f64>]) -> Option<Vec<f32>> {
    let usable = |seconds: &Option<f64>| seconds.filter(|seconds| seconds.is_finite() && *seconds > 0.0);
    let best = seconds.iter().filter_map(usable).reduce(f64::min)?;
    Some(seconds.iter().map(|own| usable(own).map_or(FLOOR, |own| ((best / own).ln() as f32).max(FLOOR))).collect())
}

/// What a program is worth beside its group's best. It halves with a fifth more time, since only the top is ever used.
fn gain(label: f32) -> f32 {
    (4.0 * label).exp()
}

/// The first and second derivative of a loss by one score. A hessian of 1 is the weight of one important program.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Slope {
    pub gradient: f32,
    pub hessian: f32,
}

/// A [`Loss`], or the form of one that a baseline prescribes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Criterion {
    Regression,
    /// LambdaRank with soft targets: a pair's odds should be those of its labels. Noise that swaps two equal programs
    /// then costs little, and scores keep the scale of labels.
    Ranking,
    /// LambdaRank as TenSet has it, whose scores grow without a scale.
    HardRanking,
}

impl From<Loss> for Criterion {
    fn from(loss: Loss) -> Self {
        match loss {
            Loss::Ranking => Self::Ranking,
            Loss::Regression => Self::Regression,
        }
    }
}

impl Criterion {
    /// Fills `slopes` for one group. Their gradients add up to zero, so nothing is spent on recognizing tasks.
    pub fn slopes(self, scores: &[f32], labels: &[f32], slopes: &mut [Slope]) {
        match self {
            Self::Regression => regression(scores, labels, slopes),
            Self::Ranking => ranking(scores, labels, true, slopes),
            Self::HardRanking => ranking(scores, labels, false, slopes),
        }
    }
}

fn regression(scores: &[f32], labels: &[f32], slopes: &mut [Slope]) {
    let weight = |label: f32| LEAST_WEIGHT + (1.0 - LEAST_WEIGHT) * gain(label.min(0.0));
    let errors = || scores.iter().zip(labels).map(|(score, label)| score - label);
    let weights = || labels.iter().map(|&label| weight(label));
    let offset = errors().zip(weights()).map(|(error, weight)| error * weight).sum::<f32>() / weights().sum::<f32>();
    for ((slope, error), &label) in slopes.iter_mut().zip(errors()).zip(labels) {
        // A slow program that is believed fast does as much harm as a fast one that is missed. One wild timing must
        // not.
        let (error, hessian) = (error - offset, weight(label.max(label + error - offset)));
        *slope = Slope { gradient: hessian * error.clamp(-0.5, 0.5), hessian };
    }
    let total = |part: fn(&Slope) -> f32| slopes.iter().map(part).sum::<f32>();
    let mean = total(|slope| slope.gradient) / total(|slope| slope.hessian);
    slopes.iter_mut().for_each(|slope| slope.gradient -= mean * slope.hessian);
}

/// Positions, the highest score first.
fn order(scores: &[f32]) -> Vec<usize> {
    let mut order: Vec<usize> = (0..scores.len()).collect();
    order.sort_by(|&a, &b| scores[b].total_cmp(&scores[a]));
    order
}

fn discount(rank: usize) -> f32 {
    1.0 / (rank as f32 + 2.0).log2()
}

fn ranking(scores: &[f32], labels: &[f32], soft: bool, slopes: &mut [Slope]) {
    struct Entry {
        gain: f32,
        discount: f32,
        odds: f32,
        due_odds: f32,
        slope: Slope,
    }
    let order = order(scores);
    let Some(&first) = order.first() else { return };
    let entry = |(rank, &n): (usize, &usize)| Entry {
        gain: if soft { labels[n].exp() } else { labels[n].exp().exp2() - 1.0 },
        discount: discount(rank),
        odds: (SHARPNESS * (scores[n] - scores[first])).max(-80.0).exp(),
        due_odds: (SHARPNESS * labels[n]).exp(),
        slope: Slope::default(),
    };
    let mut entries: Vec<Entry> = order.iter().enumerate().map(entry).collect();
    let mut total = 0.0;
    for rank in 0..entries.len().min(if soft { TOP } else { usize::MAX }) {
        let (upper, lowers) = entries[rank..].split_first_mut().expect("the rank is in range");
        for lower in lowers {
            let weight = (upper.gain - lower.gain).abs() * (upper.discount - lower.discount);
            let believed = upper.odds / (upper.odds + lower.odds);
            let due = match soft {
                true => upper.due_odds / (upper.due_odds + lower.due_odds),
                false => f32::from(upper.gain > lower.gain),
            };
            let gradient = weight * 4.0 * (believed - due) / SHARPNESS;
            // A pair that is confidently wrong has no curvature, and would ask a tree for an endless step.
            let hessian = weight * (4.0 * believed * (1.0 - believed)).max((believed - due).abs());
            upper.slope.gradient += gradient;
            upper.slope.hessian += hessian;
            lower.slope.gradient -= gradient;
            lower.slope.hessian += hessian;
            total += weight;
        }
    }
    let scale = if total > 0.0 { entries.len() as f32 / total } else { 0.0 };
    for (n, Entry { slope, .. }) in order.into_iter().zip(entries) {
        slopes[n] = Slope { gradient: slope.gradient * scale, hessian: slope.hessian * scale };
    }
}

/// What early stopping watches: the normalized discounted gain of an order, from 0 to 1. It cares most for the top, as
/// top-1 does, but every program moves it a little, so it is far steadier.
pub(crate) fn merit(scores: &[f32], labels: &[f32]) -> f64 {
    let total = |by: &[f32]| {
        let term = |(rank, n): (usize, usize)| f64::from(discount(rank) * gain(labels[n]));
        order(by).into_iter().enumerate().map(term).sum::<f64>()
    };
    total(scores) / total(labels)
}

/// The factor that brings `scores` closest to their `labels`, within each group.
pub(crate) fn scale<'a>(groups: impl Iterator<Item = (Vec<f32>, &'a [f32])>) -> f32 {
    let mut together = 0.0;
    let mut apart = 0.0;
    for (scores, labels) in groups {
        let weights = || labels.iter().map(|label| f64::from(label.exp()));
        let mean = weights().zip(&scores).map(|(w, &score)| w * f64::from(score)).sum::<f64>() / weights().sum::<f64>();
        for ((weight, &score), &label) in weights().zip(&scores).zip(labels) {
            together += weight * (f64::from(score) - mean) * f64::from(label);
            apart += weight * (f64::from(score) - mean).powi(2);
        }
    }
    if together > 0.0 { (together / apart) as f32 } else { 1.0 }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LABELS: [f32; 5] = [-0.3, 0.0, -1.0, -0.1, -0.6];

    /// Follows the slopes from equal scores.
    fn descend(criterion: Criterion) -> Vec<f32> {
        let mut scores = vec![0.0; 5];
        let mut slopes = [Slope::default(); 5];
        for _ in 0..3000 {
            criterion.slopes(&scores, &LABELS, &mut slopes);
            assert!(slopes.iter().map(|slope| slope.gradient).sum::<f32>().abs() < 1e-4, "{criterion:?}");
            scores.iter_mut().zip(slopes).for_each(|(score, it)| *score -= 0.2 * it.gradient / (it.hessian + 0.01));
        }
        scores.iter().map(|score| score - scores[1]).collect()
    }

    #[test]
    fn soft_ranking_and_regression_end_at_the_labels_and_hard_ranking_only_in_their_order() {
        for criterion in [Criterion::Regression, Criterion::Ranking] {
            let scores = descend(criterion);
            assert!(scores.iter().zip(LABELS).all(|(a, b)| (a - b).abs() < 0.02), "{criterion:?}: {scores:?}");
        }
        let scores = descend(Criterion::HardRanking);
        assert_eq!(order(&scores), order(&LABELS));
        assert!(scale([(scores, &LABELS[..])].into_iter()) < 0.5);
    }

    #[test]
    fn failures_and_impossible_times_get_the_lowest_label() {
        assert_eq!(labels(&[Some(2.0), None, Some(0.0), Some(1e9)]), Some(vec![0.0, FLOOR, FLOOR, FLOOR]));
        assert_eq!(labels(&[None, Some(f64::NAN)]), None);
    }

    #[test]
    fn a_swap_at_the_top_costs_more_merit_than_one_at_the_bottom() {
        let [top, bottom] =
            [[-0.3, -0.1, -1.0, 0.0, -0.6], [-0.3, 0.0, -0.6, -0.1, -1.0]].map(|it| merit(&it, &LABELS));
        assert!(top < bottom && bottom < 1.0 && merit(&LABELS, &LABELS) == 1.0);
    }
}
