//! What values a polynomial can take. Every answer is sure: one that is not exact is too wide.

use super::Size;
use super::polynomial::{Factor, Polynomial, Product, floor_div};

/// The most combinations of values that are tried one by one, which takes some tens of milliseconds.
const MAX_POINTS: usize = 400_000;
/// With more dimensions than this, even the corners of their ranges are too many.
const MAX_DIMENSIONS: usize = 12;

fn extremes(values: impl IntoIterator<Item = i64>) -> (i64, i64) {
    values.into_iter().fold((i64::MAX, i64::MIN), |(low, high), value| (low.min(value), high.max(value)))
}

impl Factor {
    pub(super) fn bounds(&self) -> (i64, i64) {
        let of = |operand: &Polynomial| Size::of(operand.clone()).bounds();
        match self {
            Self::Dimension(dimension) => (dimension.min, dimension.max),
            Self::Min(a, b) => (of(a).0.min(of(b).0), of(a).1.min(of(b).1)),
            Self::Max(a, b) => (of(a).0.max(of(b).0), of(a).1.max(of(b).1)),
            Self::Quotient(a, b) => {
                let (low, high) = of(a);
                let (least, most) = of(b);
                // A quotient is most extreme at the ends of the divisor's range, or beside its zero.
                let divisors = [least, most, -1, 0, 1].into_iter().filter(|it| (least..=most).contains(it));
                extremes(divisors.flat_map(|divisor| [floor_div(low, divisor), floor_div(high, divisor)]))
            }
        }
    }
}

impl Polynomial {
    pub(super) fn bounds(&self) -> (i64, i64) {
        if self.rises() {
            return (self.evaluate(|factor| factor.bounds().0), self.evaluate(|factor| factor.bounds().1));
        }
        self.extremes_over(|dimension| self.is_linear_in(dimension)).unwrap_or_else(|| self.bounds_by_terms())
    }

    pub(super) fn is_nonnegative(&self) -> bool {
        let is_refuted = || self.extremes_over(|_| true).is_some_and(|(low, _)| low < 0);
        let is_plain = || self.rises() && self.bounds().0 >= 0;
        let exact = || self.extremes_over(|dimension| self.is_linear_in(dimension));
        self.bounds_by_terms().0 >= 0 || (!is_refuted() && (is_plain() || exact().is_some_and(|(low, _)| low >= 0)))
    }

    /// Whether it never falls as a factor grows. It then has no negative coefficient, once each factor is written as
    /// its least value plus a rest.
    fn rises(&self) -> bool {
        let mut shifted = Self::default();
        for (product, &coefficient) in &self.0 {
            let from_least = |factor: &Factor| {
                let mut sum = Self::from(factor.clone());
                sum.add_term(Product::default(), factor.bounds().0);
                sum
            };
            let term = product.0.iter().fold(Self::from(coefficient), |term, factor| term.times(&from_least(factor)));
            shifted.add_multiple(&term, &Product::default(), 1);
        }
        shifted.0.iter().all(|(product, &coefficient)| product.0.is_empty() || coefficient > 0)
    }

    /// The bounds if each term moved by itself.
    fn bounds_by_terms(&self) -> (i64, i64) {
        let times = |(low, high): (i64, i64), factor: &Factor| {
            let (least, most) = factor.bounds();
            extremes([low, high].into_iter().flat_map(|own| [own.saturating_mul(least), own.saturating_mul(most)]))
        };
        let terms = self.0.iter().map(|(product, &number)| product.0.iter().fold((number, number), times));
        terms.fold((0, 0), |(low, high), term| (low.saturating_add(term.0), high.saturating_add(term.1)))
    }

    /// Whether it is a line along the dimension at `position`, and so is most extreme at the ends of that range.
    fn is_linear_in(&self, position: usize) -> bool {
        self.0.keys().all(|product| {
            let mut users = product.0.iter().filter(|it| it.dimensions().iter().any(|it| it.position == position));
            matches!((users.next(), users.next()), (None | Some(Factor::Dimension(_)), None))
        })
    }

    /// The extremes over all values of its dimensions, unless those are too many. Of a dimension for which
    /// `ends_suffice` holds, only the two ends are tried.
    fn extremes_over(&self, ends_suffice: impl Fn(usize) -> bool) -> Option<(i64, i64)> {
        let dimensions = self.dimensions();
        let width = dimensions.last().map_or(0, |last| last.position.saturating_add(1));
        let mut points = 1usize;
        let mut walks = Vec::new();
        for dimension in dimensions.iter().take_while(|_| width <= MAX_DIMENSIONS) {
            let span = dimension.max.checked_sub(dimension.min).filter(|&span| span > 0)?;
            let step = if ends_suffice(dimension.position) { span } else { 1 };
            let count = (span / step) as usize + 1;
            points = points.checked_mul(count).filter(|&points| points <= MAX_POINTS)?;
            walks.push((dimension, step, count));
        }
        let mut values = [0; MAX_DIMENSIONS];
        let at_point = |mut point: usize| {
            for &(dimension, step, count) in &walks {
                values[dimension.position] = dimension.min + (point % count) as i64 * step;
                point /= count;
            }
            self.at(&values)
        };
        (width <= MAX_DIMENSIONS).then(|| extremes((0..points).map(at_point)))
    }
}
