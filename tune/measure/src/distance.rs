//! How far apart a worker's cores are just now.
//!
//! The host of a virtual machine moves its cores between chiplets, for about a second at a time. Data then takes
//! several times as long from one core to another, and the ratio of two kernels can change by half. A network meets
//! both distances, so a label should too.

use std::collections::VecDeque;
use std::time::Duration;

/// The latest readings that are kept, which span some tens of seconds of timing.
const RECENT: usize = 1024;
/// Far cores take at least this many times as long to meet as near ones.
const FAR: u32 = 2;
/// A distance counts if one reading in this many has it.
const RAREST: usize = 10;

/// Recent times of an empty parallel loop, which is all traffic between cores.
#[derive(Default)]
pub(crate) struct Distances(VecDeque<Duration>);

impl Distances {
    pub fn note(&mut self, reading: Duration) {
        self.0.truncate(RECENT - 1);
        self.0.push_front(reading);
    }

    /// The reading that parts near cores from far ones, if they have lately been both.
    pub fn boundary(&self) -> Option<Duration> {
        let mut sorted = Vec::from(self.0.clone());
        sorted.sort_unstable();
        let outliers = sorted.len() / RAREST;
        let near = *sorted.get(outliers)?;
        let far = sorted[sorted.len() - 1 - outliers];
        (far > FAR * near).then(|| near.mul_f64(far.div_duration_f64(near.max(Duration::from_nanos(1))).sqrt()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn boundary(readings: &[(usize, u64)]) -> Option<u128> {
        let mut distances = Distances::default();
        for &(count, nanoseconds) in readings {
            (0..count).for_each(|_| distances.note(Duration::from_nanos(nanoseconds)));
        }
        distances.boundary().map(|boundary| boundary.as_nanos())
    }

    #[test]
    fn only_two_lasting_distances_have_a_boundary() {
        assert_eq!(boundary(&[(70, 200), (30, 800)]), Some(400));
        assert_eq!(boundary(&[]), None);
        assert_eq!(boundary(&[(50, 200), (50, 300)]), None);
        assert_eq!(boundary(&[(95, 200), (5, 90_000)]), None);
        assert_eq!(boundary(&[(500, 800), (RECENT, 200)]), None);
    }
}
