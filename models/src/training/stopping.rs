//! Early stopping.

use crate::loss::merit;

/// A merit that creeps up by less is not worth waiting for.
const LEAST_GAIN: f64 = 1e-4;

/// The mean merit of some groups, each given by its scores and labels; nothing for no groups.
pub(super) fn mean_merit<'a>(groups: impl Iterator<Item = (impl AsRef<[f32]>, &'a [f32])>) -> Option<f64> {
    let merits: Vec<f64> = groups.map(|(scores, labels)| merit(scores.as_ref(), labels)).collect();
    (!merits.is_empty()).then(|| merits.iter().sum::<f64>() / merits.len() as f64)
}

/// Follows a merit over the steps of training.
pub(super) struct Stopping {
    /// A merit this close to the best is as good, and the model that has trained longer is then kept.
    tolerance: f64,
    /// The steps that may pass without a gain.
    patience: usize,
    best: f64,
    /// The step and merit of the last gain.
    gained: (usize, f64),
    /// The step whose model to keep.
    pub kept: usize,
}

impl Stopping {
    pub fn new(tolerance: f64, patience: usize) -> Self {
        Self { tolerance, patience, best: f64::NEG_INFINITY, gained: (0, f64::NEG_INFINITY), kept: 0 }
    }

    /// Notes the merit after `step`, and says whether to go on. Without a merit, every step is kept.
    pub fn goes_on(&mut self, step: usize, merit: Option<f64>) -> bool {
        if merit.is_none_or(|merit| merit > self.best - self.tolerance) {
            self.kept = step;
            self.best = merit.map_or(self.best, |merit| merit.max(self.best));
        }
        if merit.is_none_or(|merit| merit > self.gained.1 + LEAST_GAIN) {
            self.gained = (step, self.best);
        }
        step - self.gained.0 < self.patience
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_keeps_the_last_step_near_the_best_and_stops_when_patience_runs_out() {
        let merits = [0.5, 0.8, 0.795, 0.7, f64::NAN, 0.6, 0.9];
        for (tolerance, kept) in [(0.01, 2), (0.0, 1)] {
            let mut stopping = Stopping::new(tolerance, 3);
            assert_eq!((0..7).find(|&step| !stopping.goes_on(step, Some(merits[step]))), Some(4));
            assert_eq!(stopping.kept, kept);
        }
    }
}
