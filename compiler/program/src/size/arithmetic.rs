//! Arithmetic on sizes, which simplifies as far as their ranges allow.

use super::Size;
use super::polynomial::{Factor, Polynomial, Product, floor_div};
use crate::affine::gcd;
use std::borrow::Borrow;
use std::ops::{Add, Div, Mul, Neg, Rem, Sub};
use std::sync::Arc;

impl Size {
    /// The lesser of the two.
    #[inline]
    #[must_use]
    pub fn min(self, other: impl Into<Self>) -> Self {
        let other = other.into();
        match (self <= other, other <= self) {
            (true, _) => self,
            (_, true) => other,
            _ => self.commuting(other, Factor::Min),
        }
    }

    /// The greater of the two.
    #[inline]
    #[must_use]
    pub fn max(self, other: impl Into<Self>) -> Self {
        let other = other.into();
        match (self >= other, other >= self) {
            (true, _) => self,
            (_, true) => other,
            _ => self.commuting(other, Factor::Max),
        }
    }

    /// Its distance from 0.
    #[inline]
    #[must_use]
    pub fn abs(self) -> Self {
        if self >= 0 { self } else { self.max(-self) }
    }

    /// Brought up to `low`, and then down to `high`.
    #[must_use]
    pub fn clamp(self, low: impl Into<Self>, high: impl Into<Self>) -> Self {
        self.max(low).min(high)
    }

    /// The quotient by a positive `divisor`, rounded up.
    #[inline]
    #[must_use]
    pub fn div_ceil(self, divisor: i64) -> Self {
        (self + (divisor - 1)) / divisor
    }

    /// The quotient, if no values leave a remainder.
    #[inline]
    pub fn exact_quotient(self, divisor: impl Into<Self>) -> Option<Self> {
        match (self, divisor.into()) {
            (_, Self::Fixed(0)) => None,
            (Self::Fixed(a), Self::Fixed(b)) => (a.checked_rem(b) == Some(0)).then(|| Self::Fixed(a / b)),
            (_, divisor) => {
                let (quotient, remainder) = self.polynomial().divided(&divisor.polynomial());
                remainder.0.is_empty().then(|| Self::of(quotient))
            }
        }
    }

    /// A size that divides both. For two numbers it is the greatest.
    #[must_use]
    pub fn common_divisor(self, other: Self) -> Self {
        if let (Self::Fixed(a), Self::Fixed(b)) = (self, other) {
            return Self::Fixed(gcd(a, b));
        }
        let own = self.content();
        let others = other.content();
        let [a, b] = [self / own.max(1), other / others.max(1)];
        let shared =
            [(a, b), (b, a)].into_iter().find(|&(whole, part)| part > 0 && whole.exact_quotient(part).is_some());
        shared.map_or(Self::Fixed(1), |(_, part)| part) * gcd(own, others)
    }

    /// The greatest number that divides every coefficient.
    fn content(self) -> i64 {
        self.polynomial().0.values().fold(0, |common, &coefficient| gcd(coefficient, common))
    }

    fn commuting(self, other: Self, factor: fn(Arc<Polynomial>, Arc<Polynomial>) -> Factor) -> Self {
        let mut operands = [self, other].map(|size| Arc::new(size.polynomial()));
        operands.sort();
        let [a, b] = operands;
        Self::of_factor(factor(a, b))
    }

    fn plus_multiple(self, other: Self, times: i64) -> Self {
        let mut sum = self.polynomial();
        sum.add_multiple(&other.polynomial(), &Product::default(), times);
        Self::of(sum)
    }

    fn quotient(self, divisor: Self) -> Self {
        let opaque = |a: Self, b: Self| Self::of_factor(Factor::Quotient(a.polynomial().into(), b.polynomial().into()));
        if let Some(exact) = self.exact_quotient(divisor) {
            return exact;
        }
        if divisor.least() <= 0 {
            return opaque(self, divisor);
        }
        let (whole, rest) = self.polynomial().divided(&divisor.polynomial());
        let whole = Self::of(whole);
        let rest = Self::of(rest);
        if let Some(number) = divisor.fixed() {
            return whole + rest.reduced_quotient(number).unwrap_or_else(|| opaque(rest, divisor));
        }
        let carry = [0, -1].into_iter().find(|&carry| rest >= divisor * carry && rest < divisor * (carry + 1));
        carry.map_or_else(|| opaque(self, divisor), |carry| whole + carry)
    }

    /// A simpler form of `self / divisor`, if there is one. Each coefficient must be from 0 up to the divisor.
    fn reduced_quotient(self, divisor: i64) -> Option<Self> {
        let mut varying = self.polynomial();
        let constant = varying.0.remove(&Product::default()).unwrap_or(0);
        // `(x / a + y) / b` is `(x + a y) / (a b)`, so a chain of strided windows has one quotient.
        let nested = varying.0.iter().find_map(|(product, coefficient)| match (&product.0[..], coefficient) {
            ([factor @ Factor::Quotient(x, a)], 1) => Some((factor, x, a.as_constant().filter(|&a| a > 0)?)),
            _ => None,
        });
        if let Some((factor, x, a)) = nested {
            let others = self - Self::of(factor.clone().into());
            return Some((Self::of((**x).clone()) + others * a) / divisor.checked_mul(a)?);
        }
        let varying = Self::of(varying);
        let common = gcd(varying.content(), divisor);
        (common > 1).then(|| (varying / common + constant / common) / (divisor / common))
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident $of_numbers:expr, $of_sizes:expr;)*) => {$(
        impl<T: Into<Size>> $trait<T> for Size {
            type Output = Size;

            #[inline]
            fn $method(self, other: T) -> Size {
                match (self, other.into()) {
                    (Size::Fixed(a), Size::Fixed(b)) => Size::Fixed($of_numbers(a, b)),
                    (a, b) => $of_sizes(a, b),
                }
            }
        }
    )*};
}
operators! {
    Add add i64::saturating_add, |a: Size, b| a.plus_multiple(b, 1);
    Sub sub i64::saturating_sub, |a: Size, b| a.plus_multiple(b, -1);
    Mul mul i64::saturating_mul, |a: Size, b: Size| Size::of(a.polynomial().times(&b.polynomial()));
    Div div floor_div, Size::quotient;
    Rem rem |a: i64, b| a.wrapping_sub(floor_div(a, b).wrapping_mul(b)), |a: Size, b| a - a / b * b;
}

impl Neg for Size {
    type Output = Size;

    fn neg(self) -> Size {
        self * -1
    }
}

impl<T: Borrow<Size>> std::iter::Sum<T> for Size {
    fn sum<I: Iterator<Item = T>>(terms: I) -> Size {
        terms.fold(Size::Fixed(0), |sum, term| sum + *term.borrow())
    }
}

impl<T: Borrow<Size>> std::iter::Product<T> for Size {
    fn product<I: Iterator<Item = T>>(factors: I) -> Size {
        factors.fold(Size::Fixed(1), |product, factor| product * *factor.borrow())
    }
}
