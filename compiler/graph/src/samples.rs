//! The few sizes that stand for all that some ranges allow.

use std::collections::BTreeSet;

use foresee_program::Dimension;

use crate::Signature;

/// Shares of the way up the ranges. Schedules differ most among small sizes.
const SMALL: [f64; 5] = [0.0, 0.005, 0.02, 0.06, 0.15];
/// How many sizes are scattered over the ranges.
const SCATTERED: usize = 4;

fn at_share(dimension: &Dimension, share: f64) -> i64 {
    dimension.min + ((dimension.max - dimension.min) as f64 * share).ceil() as i64
}

impl Signature {
    /// The values when each dimension is this `share` of the way up its range. A limit may not allow them.
    pub fn along(&self, share: f64) -> Vec<i64> {
        self.dimensions.iter().map(|it| at_share(it, share)).collect()
    }

    /// The size that stands for the ranges, at which most tuning is done. It lies under a third of the way up them: a
    /// schedule that suits it suits larger sizes too, and trials there would take far longer.
    pub fn typical(&self) -> Vec<i64> {
        let mut tried = [0.3, 0.2, 0.4, 0.1, 0.5, 0.6, 0.7, 0.8, 0.9, 0.0, 1.0].into_iter().map(|it| self.along(it));
        tried.find(|values| self.allows(values)).unwrap_or_else(|| self.along(0.3))
    }

    /// An endless sequence of allowed and other sizes that covers the ranges evenly.
    fn scattered(&self) -> impl Iterator<Item = Vec<i64>> {
        // The roots of primes have no common measure, so their multiples never line up.
        let steps = [2.0, 3.0, 5.0, 7.0, 11.0, 13.0, 17.0, 19.0_f64].map(f64::sqrt);
        (1..).map(move |n: u32| {
            self.dimensions.iter().zip(steps).map(|(it, step)| at_share(it, (f64::from(n) * step).fract())).collect()
        })
    }

    /// `values` with each dimension in turn at the `end` of its range.
    fn with_each<'a>(&'a self, values: Vec<i64>, end: fn(&Dimension) -> i64) -> impl Iterator<Item = Vec<i64>> + 'a {
        self.dimensions.iter().enumerate().map(move |(n, it)| [&values[..n], &[end(it)], &values[n + 1..]].concat())
    }

    fn allowed_once(&self, sizes: impl Iterator<Item = Vec<i64>>) -> Vec<Vec<i64>> {
        let mut seen = BTreeSet::new();
        sizes.filter(|values| self.allows(values) && seen.insert(values.clone())).collect()
    }

    /// The sizes at which schedules are compared, the typical one first.
    pub fn samples(&self) -> Vec<Vec<i64>> {
        let typical = self.typical();
        let small = SMALL.into_iter().map(|share| self.along(share));
        let thin = self.with_each(typical.clone(), |it| it.min);
        let scattered = self.scattered().take(16 * SCATTERED).filter(|values| self.allows(values)).take(SCATTERED);
        self.allowed_once([typical].into_iter().chain(small).chain(thin).chain(scattered))
    }

    /// The least sizes, the next odd ones, which leave every tile a remainder, and each dimension alone at its most.
    pub fn extremes(&self) -> Vec<Vec<i64>> {
        let least = self.along(0.0);
        let odd = self.dimensions.iter().zip(self.along(0.05)).map(|(it, value)| (value | 1).min(it.max)).collect();
        self.allowed_once([least.clone(), odd].into_iter().chain(self.with_each(least, |it| it.max)))
    }

    /// The last sizes below where `is_above` starts to hold, and the first from there on, as all dimensions rise
    /// together. If a limit allows neither, there are none.
    pub fn around(&self, is_above: impl Fn(&[i64]) -> bool) -> Vec<Vec<i64>> {
        let (mut low, mut high) = (0.0, 1.0);
        for _ in 0..48 {
            let middle = f64::midpoint(low, high);
            *(if is_above(&self.along(middle)) { &mut high } else { &mut low }) = middle;
        }
        self.allowed_once([self.along(low), self.along(high)].into_iter())
    }
}
