//! Two kernels timed in turns, and what that says of them.

use crate::clock::Clock;
use crate::middle_ratio;
use crate::worker::Attempt;
use foresee_dataset::Measurement;
use std::time::Duration;

/// The runs of one kernel in one pass add up to about this.
pub(crate) const RUNNING_TIME: Duration = Duration::from_millis(3);

#[derive(Clone, Default)]
pub(crate) struct Turns {
    pub first: Vec<Duration>,
    pub second: Vec<Duration>,
    /// The [distance](crate::distance) between the cores at each turn, if it was read.
    distances: Vec<Duration>,
}

impl Turns {
    pub fn single(first: Duration, second: Duration) -> Self {
        Self { first: vec![first], second: vec![second], distances: Vec::new() }
    }

    /// From the `times` of the two kernels, one after the other.
    pub fn alternating(times: &[Duration]) -> Self {
        let [first, second] = [0, 1].map(|start| times.iter().skip(start).step_by(2).copied().collect());
        Self { first, second, distances: Vec::new() }
    }

    /// The first kernel's time over the second's, turn by turn.
    fn ratios(&self) -> Vec<f64> {
        // A kernel too short for the clock counts as a nanosecond.
        let ratio = |(a, b): (&Duration, &Duration)| a.as_secs_f64().max(1e-9) / b.as_secs_f64().max(1e-9);
        self.first.iter().zip(&self.second).map(ratio).collect()
    }

    pub fn ratio(&self) -> f64 {
        middle_ratio(self.ratios()).map_or(1.0, |(middle, _)| middle)
    }

    /// Whether some turn was on the same side of `boundary` as `distance`.
    pub fn has_met(&self, distance: Duration, boundary: Duration) -> bool {
        self.distances.iter().any(|&own| (own > boundary) == (distance > boundary))
    }

    /// Adds an odd number of turns, given that the first kernel takes about `each`.
    pub fn extend<C: Clock>(
        &mut self,
        clock: &mut C,
        jobs: [&C::Job; 2],
        each: Duration,
        deadline: Duration,
    ) -> Attempt<()> {
        // Three turns outvote one that is disturbed, and an odd number has a middle one.
        let rounds = (RUNNING_TIME.div_duration_f64(each) as usize).clamp(3, 25) | 1;
        Ok(clock.time(&jobs, rounds, deadline)?.map(|times| {
            let more = Self::alternating(&times);
            self.first.extend(more.first);
            self.second.extend(more.second);
        }))
    }

    /// Gives the turns that have no distance yet this one.
    pub fn mark(&mut self, distance: Duration) {
        self.distances.resize(self.first.len(), distance);
    }

    /// What they say of the first kernel, if the second is the default. Turns on the two sides of `boundary` weigh the
    /// same, however many each side has.
    pub fn measurement(&self, boundary: Option<Duration>) -> Measurement {
        let mut sides = [Vec::new(), Vec::new()];
        for (turn, ratio) in self.ratios().into_iter().enumerate() {
            let is_far = self.distances.get(turn).zip(boundary).is_some_and(|(&own, boundary)| own > boundary);
            sides[usize::from(is_far)].push(ratio);
        }
        let (middles, errors): (Vec<f64>, Vec<Option<f32>>) = sides.into_iter().filter_map(middle_ratio).unzip();
        // The label is the geometric mean of the two sides, so its error is half of their independent errors together.
        Measurement {
            versus_default: middles.iter().copied().reduce(|near, far| (near * far).sqrt()),
            uncertainty: errors.into_iter().flatten().reduce(|near, far| near.hypot(far) / 2.0),
            timings: self.first.clone(),
            ..Measurement::default()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn near_and_far_turns_weigh_the_same() {
        let nanoseconds = Duration::from_nanos;
        let mut turns = Turns::default();
        for (count, first, distance) in [(9, 1000, 200), (3, 4000, 800)] {
            turns.first.extend(vec![nanoseconds(first); count]);
            turns.second.extend(vec![nanoseconds(1000); count]);
            turns.mark(nanoseconds(distance));
        }
        let label = |boundary| turns.measurement(boundary).versus_default.unwrap();
        assert!((label(Some(nanoseconds(400))) - 2.0).abs() < 1e-9);
        assert!((label(None) - 1.0).abs() < 1e-9);
        assert!(turns.has_met(nanoseconds(300), nanoseconds(400)));
        assert!(!turns.has_met(nanoseconds(2000), nanoseconds(1000)));
    }
}
