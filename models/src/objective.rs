//! What the trees are asked to predict.

use foresee_featurize::Features;

use crate::gbdt::{Gbdt, Pack};
use crate::{Group, Sample};

/// The weight of the slowest program, where the best has 1. Errors at the top cost most, but a model must also
/// keep knowing what is bad.
const LEAST_WEIGHT: f32 = 0.2;

/// The analytic estimate on the scale of labels.
///
/// A task's best program may have a fifth of the ideal speed, or with Winograd twice it. Over that range this curve
/// gives about the same rise, a quarter, for a doubling of speed, and it stays bounded beyond.
fn prior(features: &Features) -> f32 {
    let root = features.efficiency().sqrt();
    3.0 * root / (1.0 + root)
}

/// The score of each program under the sum of `layers`.
///
/// Trees only correct the analytic estimate. With few samples they then fall back on it rather than on noise, and
/// it orders the programs that share all their leaves.
pub(crate) fn score<'a>(layers: &[&Gbdt], programs: impl Iterator<Item = &'a Features>) -> Vec<f32> {
    let (rows, mut scores): (Vec<&[f32]>, Vec<f32>) =
        programs.map(|features| (features.values(), prior(features))).unzip();
    layers.iter().for_each(|layer| layer.add_to(&rows, &mut scores));
    scores
}

/// The sample's time, unless it failed or is no time at all.
pub(crate) fn seconds(sample: &Sample) -> Option<f64> {
    sample.seconds.filter(|seconds| seconds.is_finite() && *seconds > 0.0)
}

/// What a new layer on top of `layers` should add to each program's score.
///
/// The label is the group's best time over the program's, and 0 for a failure.
pub(crate) fn residuals<'a>(layers: &[&Gbdt], group: &Group<'a>) -> Vec<Pack<'a>> {
    let Some(best) = group.samples.iter().filter_map(seconds).reduce(f64::min) else { return Vec::new() };
    let scores = score(layers, group.samples.iter().map(|sample| sample.features));
    let pack = |(sample, score): (&Sample<'a>, f32)| {
        let label = seconds(sample).map_or(0.0, |seconds| (best / seconds) as f32);
        Pack {
            rows: sample.features.values(),
            target: label - score,
            weight: LEAST_WEIGHT + (1.0 - LEAST_WEIGHT) * label,
        }
    };
    group.samples.iter().zip(scores).map(pack).collect()
}
