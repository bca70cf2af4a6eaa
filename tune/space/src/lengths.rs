//! Tile lengths worth trying.

use rand::Rng;
use rand::seq::IndexedRandom;

pub(crate) fn div_ceil(a: i64, b: i64) -> i64 {
    (a + b - 1) / b
}

/// Loops longer than this are never inner tiles, which keeps the list of lengths short.
const MAX_LENGTH: i64 = 1 << 14;

/// A length of at most `most` for tiles of `extent`. Mostly a divisor; otherwise the length that cuts the extent
/// most evenly into some number of tiles, so that prime extents tile as well as round ones.
pub(crate) fn random_length(extent: i64, most: i64, rng: &mut impl Rng) -> i64 {
    let most = most.clamp(1, extent.min(MAX_LENGTH));
    if most == 1 {
        return 1;
    }
    let pairs = (1..=most).take_while(|n| n * n <= extent).filter(|n| extent % n == 0).flat_map(|n| [n, extent / n]);
    let divisors: Vec<i64> = pairs.filter(|&n| n <= most).collect();
    // Divisors leave no tail, but an extent with hardly any, such as a prime, needs other lengths more often.
    if rng.random_bool(if divisors.len() > 2 { 0.8 } else { 0.4 }) {
        return *divisors.choose(rng).unwrap_or(&1);
    }
    // Uniform in the logarithm, since doubling a length matters about as much at any size.
    even_length(extent, (most as f64 + 1.0).powf(rng.random()) as i64)
}

/// The shortest length that needs no more tiles than `most` does.
pub(crate) fn even_length(extent: i64, most: i64) -> i64 {
    div_ceil(extent, div_ceil(extent, most.max(1)))
}

/// The largest length up to `most` that divides `extent`, or an even one if that would be under half as long.
pub(crate) fn fitting_length(extent: i64, most: i64) -> i64 {
    let most = most.clamp(1, extent.min(MAX_LENGTH));
    (most / 2 + 1..=most).rev().find(|n| extent % n == 0).unwrap_or_else(|| even_length(extent, most))
}
