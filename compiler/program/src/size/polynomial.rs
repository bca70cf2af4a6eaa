//! Sums of products of dimensions, and of the operations that a polynomial cannot express.

use super::Dimension;
use serde::{Deserialize, Serialize};
use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

/// What a polynomial does not look into.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Factor {
    Dimension(Dimension),
    /// Rounded down, and 0 for a zero divisor.
    Quotient(Arc<Polynomial>, Arc<Polynomial>),
    Min(Arc<Polynomial>, Arc<Polynomial>),
    Max(Arc<Polynomial>, Arc<Polynomial>),
}

/// A product of factors, which are sorted.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct Product(pub Vec<Factor>);

/// Longer products come later. Multiplying by a factor keeps this order, which long division needs in order to end.
impl Ord for Product {
    fn cmp(&self, other: &Self) -> Ordering {
        (self.0.len(), &self.0).cmp(&(other.0.len(), &other.0))
    }
}

impl PartialOrd for Product {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Product {
    fn times(&self, other: &Self) -> Self {
        let mut factors = [&self.0[..], &other.0].concat();
        factors.sort();
        Self(factors)
    }

    /// The factors that are left without those of `other`, if it has them all.
    fn without(&self, other: &Self) -> Option<Self> {
        let mut factors = self.0.clone();
        for factor in &other.0 {
            factors.remove(factors.iter().position(|own| own == factor)?);
        }
        Some(Self(factors))
    }
}

/// Each product with its coefficient, which is never 0.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "Vec<(Product, i64)>", from = "Vec<(Product, i64)>")]
pub(super) struct Polynomial(pub BTreeMap<Product, i64>);

impl From<Polynomial> for Vec<(Product, i64)> {
    fn from(polynomial: Polynomial) -> Self {
        polynomial.0.into_iter().collect()
    }
}

impl From<Vec<(Product, i64)>> for Polynomial {
    fn from(terms: Vec<(Product, i64)>) -> Self {
        let mut sum = Self::default();
        terms.into_iter().for_each(|(product, coefficient)| sum.add_term(product, coefficient));
        sum
    }
}

impl From<i64> for Polynomial {
    fn from(number: i64) -> Self {
        vec![(Product::default(), number)].into()
    }
}

impl From<Factor> for Polynomial {
    fn from(factor: Factor) -> Self {
        vec![(Product(vec![factor]), 1)].into()
    }
}

pub(super) fn floor_div(dividend: i64, divisor: i64) -> i64 {
    let Some(quotient) = dividend.checked_div(divisor) else { return 0 };
    quotient - i64::from(dividend % divisor != 0 && (dividend < 0) != (divisor < 0))
}

impl Factor {
    pub fn at(&self, values: &[i64]) -> i64 {
        match self {
            Self::Dimension(dimension) => values.get(dimension.position).copied().unwrap_or(dimension.min),
            Self::Quotient(a, b) => floor_div(a.at(values), b.at(values)),
            Self::Min(a, b) => a.at(values).min(b.at(values)),
            Self::Max(a, b) => a.at(values).max(b.at(values)),
        }
    }

    pub fn dimensions(&self) -> BTreeSet<&Dimension> {
        match self {
            Self::Dimension(dimension) => [dimension].into(),
            Self::Quotient(a, b) | Self::Min(a, b) | Self::Max(a, b) => &a.dimensions() | &b.dimensions(),
        }
    }
}

impl Polynomial {
    pub fn add_term(&mut self, product: Product, coefficient: i64) {
        let sum = self.0.remove(&product).unwrap_or(0).saturating_add(coefficient);
        if sum != 0 {
            self.0.insert(product, sum);
        }
    }

    /// Adds `other` times one term.
    pub fn add_multiple(&mut self, other: &Self, product: &Product, coefficient: i64) {
        for (own_product, own) in &other.0 {
            self.add_term(own_product.times(product), own.saturating_mul(coefficient));
        }
    }

    pub fn times(&self, other: &Self) -> Self {
        let mut result = Self::default();
        other.0.iter().for_each(|(product, &coefficient)| result.add_multiple(self, product, coefficient));
        result
    }

    /// The quotient and the remainder of long division.
    pub fn divided(&self, divisor: &Self) -> (Self, Self) {
        let mut quotient = Self::default();
        let mut remainder = Self::default();
        let mut rest = self.clone();
        let mut lower = divisor.clone();
        let Some((leading, unit)) = lower.0.pop_last() else { return (quotient, remainder) };
        while let Some((product, mut coefficient)) = rest.0.pop_last() {
            if let Some(others) = product.without(&leading) {
                let times = floor_div(coefficient, unit);
                coefficient = coefficient.wrapping_sub(times.wrapping_mul(unit));
                rest.add_multiple(&lower, &others, times.saturating_neg());
                quotient.add_term(others, times);
            }
            remainder.add_term(product, coefficient);
        }
        (quotient, remainder)
    }

    pub fn as_constant(&self) -> Option<i64> {
        self.0.keys().all(|product| product.0.is_empty()).then(|| self.0.values().sum())
    }

    pub fn factors(&self) -> impl Iterator<Item = &Factor> {
        self.0.keys().flat_map(|product| &product.0)
    }

    pub fn dimensions(&self) -> BTreeSet<&Dimension> {
        self.factors().flat_map(Factor::dimensions).collect()
    }

    /// Its value, given that of each factor.
    pub fn evaluate(&self, of_factor: impl Fn(&Factor) -> i64) -> i64 {
        let term = |(product, &coefficient): (&Product, &i64)| {
            product.0.iter().fold(coefficient, |term, factor| term.saturating_mul(of_factor(factor)))
        };
        self.0.iter().map(term).fold(0, i64::saturating_add)
    }

    pub fn at(&self, values: &[i64]) -> i64 {
        self.evaluate(|factor| factor.at(values))
    }

    pub fn text(&self, dimension: &dyn Fn(&Dimension) -> String, functions: [&str; 3]) -> String {
        let [min, max, quotient] = functions;
        let call = |name: &str, a: &Self, b: &Self| {
            format!("{name}({}, {})", a.text(dimension, functions), b.text(dimension, functions))
        };
        let factor = |factor: &Factor| match factor {
            Factor::Dimension(own) => dimension(own),
            Factor::Quotient(a, b) => call(quotient, a, b),
            Factor::Min(a, b) => call(min, a, b),
            Factor::Max(a, b) => call(max, a, b),
        };
        let mut text = String::new();
        for (product, coefficient) in self.0.iter().rev() {
            text += match (text.is_empty(), *coefficient < 0) {
                (true, false) => "",
                (true, true) => "-",
                (false, false) => " + ",
                (false, true) => " - ",
            };
            let magnitude = coefficient.unsigned_abs();
            let number = (magnitude != 1 || product.0.is_empty()).then(|| magnitude.to_string());
            text += &Vec::from_iter(number.into_iter().chain(product.0.iter().map(factor))).join(" * ");
        }
        if text.is_empty() { "0".into() } else { text }
    }
}
