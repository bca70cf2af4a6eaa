//! The arms' curves beside the baseline's, over the seeds.

use super::judge::median;
use super::{Arm, Seed};
use foresee_report::{Curve, curves_image};
use serde::Serialize;

/// The shares of the baseline's final performance that times are given for.
pub const LEVELS: [f64; 3] = [0.8, 0.9, 1.0];

/// One arm. Each list has an entry for each seed.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ArmSummary {
    /// The arm.
    pub arm: Arm,
    /// For each of [`LEVELS`], the seconds until it first reached that; nothing if it never did.
    pub seconds: [Vec<Option<f64>>; 3],
    /// The baseline's seconds over those. It is 0 if the arm never got there, and nothing if the defaults were there
    /// already.
    pub sooner: [Vec<Option<f64>>; 3],
    /// Its last latency over the best known.
    pub last: Vec<f64>,
}

/// The result of a study.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Summary {
    /// The baseline first.
    pub arms: Vec<ArmSummary>,
    /// What was measured.
    pub seeds: Vec<Seed>,
}

fn latency_at(curve: &[(f64, f64)], seconds: f64) -> f64 {
    curve.iter().rfind(|point| point.0 <= seconds).or(curve.first()).map_or(f64::NAN, |point| point.1)
}

/// When `curve` first has the share `level` of the speed that `baseline` ends with, and how many times sooner that is.
fn race(curve: &[(f64, f64)], baseline: &[(f64, f64)], level: f64) -> (Option<f64>, Option<f64>) {
    let target = latency_at(baseline, f64::INFINITY) / level;
    let [own, other] = [curve, baseline].map(|curve| curve.iter().find(|point| point.1 <= target).map(|point| point.0));
    (own, other.filter(|&other| other > 0.0).map(|other| own.map_or(0.0, |own| other / own)))
}

impl Summary {
    /// Every seed must have the same arms.
    pub(super) fn new(seeds: Vec<Seed>) -> Self {
        let arm = |n: usize| {
            let races = |level| seeds.iter().map(move |seed| race(&seed.runs[n].curve, &seed.runs[0].curve, level));
            ArmSummary {
                arm: seeds[0].runs[n].arm,
                seconds: LEVELS.map(|level| races(level).map(|race| race.0).collect()),
                sooner: LEVELS.map(|level| races(level).map(|race| race.1).collect()),
                last: seeds.iter().map(|it| latency_at(&it.runs[n].curve, f64::INFINITY) / it.best_known_ms).collect(),
            }
        };
        Self { arms: (0..seeds[0].runs.len()).map(arm).collect(), seeds }
    }

    /// Each arm's median curve as an SVG image.
    pub(super) fn chart(&self) -> String {
        let setting = &self.seeds[0].setting;
        let curve = |(n, arm): (usize, &ArmSummary)| {
            let changes = self.seeds.iter().flat_map(|seed| &seed.runs[n].curve).map(|point| point.0);
            let mut times: Vec<f64> = changes.chain([setting.seconds]).collect();
            times.sort_by(f64::total_cmp);
            times.dedup();
            let at = |seconds: f64| {
                let of = |seed: &Seed| latency_at(&seed.runs[n].curve, seconds) / seed.best_known_ms;
                Some((seconds, median(&self.seeds.iter().map(of).collect::<Vec<_>>())?))
            };
            Curve { name: arm.arm.name().into(), points: times.into_iter().filter_map(at).collect() }
        };
        let curves: Vec<Curve> = self.arms.iter().enumerate().map(curve).collect();
        curves_image(&curves, &format!("{}: {CHART_TITLE}", setting.network))
    }
}

/// What follows the network's name above a study's chart.
pub(super) const CHART_TITLE: &str = "latency over the best known";

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_runs_are_timed_to_their_first_crossing() {
        let baseline = [(0.0, 12.0), (20.0, 11.0), (60.0, 9.9), (90.0, 10.0)];
        let warm = [(0.0, 12.0), (5.0, 10.5), (12.0, 10.0)];
        let races = LEVELS.map(|level| race(&warm, &baseline, level));
        assert_eq!(races, [(Some(0.0), None), (Some(5.0), Some(4.0)), (Some(12.0), Some(5.0))]);
        assert_eq!(race(&warm[..2], &baseline, 1.0), (None, Some(0.0)));
    }
}
