//! How soon each method reaches a share of the speed that Ansor ends with.

use super::{Method, Point, Seed};
use crate::tuning_study::LEVELS;
use serde::Serialize;

/// One method. Each list has an entry for each seed.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct MethodSummary {
    /// The method.
    pub method: Method,
    /// For each of [`LEVELS`], Ansor's trials to get there over this method's. It is 0 if the method never did.
    pub fewer_trials: [Vec<f64>; 3],
    /// The same in seconds.
    pub sooner: [Vec<f64>; 3],
    /// Ansor's last latency over this method's.
    pub final_speed: Vec<f64>,
}

fn last_ms(curve: &[Point]) -> f64 {
    curve.last().map_or(f64::INFINITY, |point| point.ms)
}

/// What Ansor spent over what `curve` did, until each first had the share `level` of the speed that Ansor ends with.
fn lead(curve: &[Point], ansor: &[Point], level: f64, spent: fn(&Point) -> f64) -> f64 {
    let crossing = |curve: &[Point]| curve.iter().find(|point| point.ms <= last_ms(ansor) / level).map(spent);
    crossing(ansor).zip(crossing(curve)).map_or(0.0, |(ansor, own)| ansor / own)
}

pub(super) fn summarize(seeds: &[Seed]) -> Vec<MethodSummary> {
    let summary = |(position, method): (usize, Method)| {
        let curves = || seeds.iter().map(move |seed| (&seed.runs[position].curve, &seed.runs[0].curve));
        let leads = |spent| LEVELS.map(|level| curves().map(|(own, ansor)| lead(own, ansor, level, spent)).collect());
        MethodSummary {
            method,
            fewer_trials: leads(|point| point.trials as f64),
            sooner: leads(|point| point.seconds),
            final_speed: curves().map(|(own, ansor)| last_ms(ansor) / last_ms(own)).collect(),
        }
    };
    Method::ALL.into_iter().enumerate().map(summary).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lead_is_between_first_crossings_and_zero_without_one() {
        let curve = |points: &[(usize, f64)]| -> Vec<Point> {
            points.iter().map(|&(trials, ms)| Point { trials, seconds: 0.0, ms }).collect()
        };
        let ansor = curve(&[(100, 20.0), (300, 12.0), (800, 10.0)]);
        let other = curve(&[(100, 12.5), (200, 11.0)]);
        assert_eq!(LEVELS.map(|level| lead(&other, &ansor, level, |it| it.trials as f64)), [3.0, 4.0, 0.0]);
    }
}
