//! Integers that may be known only at run time, such as `batch * ((height + 1) / 2)`.
//!
//! A [`Size`] is a number, or a `polynomial` over bounded [`Dimension`]s. `bounds` says what it can be, and
//! `arithmetic` keeps it in one form, so that sizes which were worked out in different ways compare equal.

mod arithmetic;
mod bounds;
mod polynomial;

use polynomial::{Factor, Polynomial};
use serde::{Deserialize, Serialize};
use std::cmp::Ordering;
use std::collections::HashMap;
use std::fmt;
use std::sync::{LazyLock, Mutex, OnceLock, PoisonError};

/// A size that each run chooses.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Dimension {
    /// Its place among the values of a run.
    pub position: usize,
    /// What the user calls it.
    pub name: String,
    /// Its least value.
    pub min: i64,
    /// Its greatest value.
    pub max: i64,
}

/// A number, or a formula of [`Dimension`]s. Arithmetic saturates, and quotients round down.
///
/// **A comparison holds only if it holds for all values.** So for a length from 1 to 512, both `length < 8` and
/// `length >= 8` are false, and the `else` of a comparison may assume nothing. Equal sizes are equal for all values,
/// and unequal ones may agree at some.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Size {
    /// The same in every run.
    Fixed(i64),
    /// Not so.
    Varying(Varying),
}

/// The formula of a [`Size`]. Each is stored once and for good, so that a size is as easy to pass around as a number.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(into = "Polynomial", try_from = "Polynomial")]
pub struct Varying(&'static Stored);

struct Stored {
    polynomial: Polynomial,
    bounds: OnceLock<(i64, i64)>,
    is_nonnegative: OnceLock<bool>,
}

static STORE: LazyLock<Mutex<HashMap<&'static Polynomial, &'static Stored>>> = LazyLock::new(Mutex::default);

impl PartialEq for Varying {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.0, other.0)
    }
}

impl Eq for Varying {}

impl std::hash::Hash for Varying {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.0.polynomial.hash(state);
    }
}

impl From<Varying> for Polynomial {
    fn from(varying: Varying) -> Self {
        varying.0.polynomial.clone()
    }
}

impl TryFrom<Polynomial> for Varying {
    type Error = &'static str;

    fn try_from(polynomial: Polynomial) -> Result<Self, Self::Error> {
        match Size::of(polynomial) {
            Size::Varying(varying) => Ok(varying),
            Size::Fixed(_) => Err("the formula of a size has no dimension"),
        }
    }
}

impl From<i64> for Size {
    fn from(number: i64) -> Self {
        Self::Fixed(number)
    }
}

impl From<Dimension> for Size {
    fn from(dimension: Dimension) -> Self {
        Self::of_factor(Factor::Dimension(dimension))
    }
}

impl Default for Size {
    fn default() -> Self {
        Self::Fixed(0)
    }
}

impl Size {
    fn of(polynomial: Polynomial) -> Self {
        if let Some(number) = polynomial.as_constant() {
            return Self::Fixed(number);
        }
        let mut store = STORE.lock().unwrap_or_else(PoisonError::into_inner);
        let known = store.get(&polynomial).copied();
        Self::Varying(Varying(known.unwrap_or_else(|| {
            let stored = Stored { polynomial, bounds: OnceLock::new(), is_nonnegative: OnceLock::new() };
            let stored: &'static Stored = Box::leak(Box::new(stored));
            store.insert(&stored.polynomial, stored);
            stored
        })))
    }

    fn of_factor(factor: Factor) -> Self {
        match factor.bounds() {
            (low, high) if low == high => Self::Fixed(low),
            _ => Self::of(factor.into()),
        }
    }

    fn polynomial(self) -> Polynomial {
        match self {
            Self::Fixed(number) => number.into(),
            Self::Varying(varying) => varying.into(),
        }
    }

    /// The number, if it is one.
    #[inline]
    pub fn fixed(self) -> Option<i64> {
        if let Self::Fixed(number) = self { Some(number) } else { None }
    }

    /// Whether it is no number.
    #[inline]
    pub fn varies(self) -> bool {
        matches!(self, Self::Varying(_))
    }

    /// Its value when the dimensions have these `values`. One that is missing takes its least.
    pub fn at(self, values: &[i64]) -> i64 {
        match self {
            Self::Fixed(number) => number,
            Self::Varying(varying) => varying.0.polynomial.at(values),
        }
    }

    #[inline]
    fn bounds(self) -> (i64, i64) {
        match self {
            Self::Fixed(number) => (number, number),
            Self::Varying(Varying(stored)) => *stored.bounds.get_or_init(|| stored.polynomial.bounds()),
        }
    }

    /// A number that it is never below.
    #[inline]
    pub fn least(self) -> i64 {
        self.bounds().0
    }

    /// A number that it is never above.
    #[inline]
    pub fn most(self) -> i64 {
        self.bounds().1
    }

    /// The dimensions in it, in the order of their positions.
    pub fn dimensions(self) -> Vec<Dimension> {
        self.polynomial().dimensions().into_iter().cloned().collect()
    }

    /// Its formula in C's notation, with the functions `min`, `max` and `quotient` under these names.
    pub fn text(self, dimension: &dyn Fn(&Dimension) -> String, functions: [&str; 3]) -> String {
        self.polynomial().text(dimension, functions)
    }

    /// Whether `self >= other` for all values.
    #[inline]
    fn is_at_least(self, other: Self) -> bool {
        match (self, other) {
            (Self::Fixed(a), Self::Fixed(b)) => a >= b,
            _ => match self - other {
                Self::Fixed(difference) => difference >= 0,
                Self::Varying(Varying(it)) => *it.is_nonnegative.get_or_init(|| it.polynomial.is_nonnegative()),
            },
        }
    }

    #[inline]
    fn is_above(self, other: Self) -> bool {
        match (self, other) {
            (Self::Fixed(a), Self::Fixed(b)) => a > b,
            _ => (self - other).is_at_least(Self::Fixed(1)),
        }
    }
}

macro_rules! comparisons {
    ($($left:ty, $right:ty;)*) => {$(
        impl PartialOrd<$right> for $left {
            fn partial_cmp(&self, other: &$right) -> Option<Ordering> {
                let cases = [(self == other, Ordering::Equal), (self < other, Ordering::Less)];
                let found = cases.into_iter().chain([(self > other, Ordering::Greater)]).find(|case| case.0);
                found.map(|case| case.1)
            }

            #[inline]
            fn lt(&self, other: &$right) -> bool {
                Size::from(*other).is_above(Size::from(*self))
            }

            #[inline]
            fn le(&self, other: &$right) -> bool {
                Size::from(*other).is_at_least(Size::from(*self))
            }

            #[inline]
            fn gt(&self, other: &$right) -> bool {
                Size::from(*self).is_above(Size::from(*other))
            }

            #[inline]
            fn ge(&self, other: &$right) -> bool {
                Size::from(*self).is_at_least(Size::from(*other))
            }
        }
    )*};
}
comparisons!(Size, Size; Size, i64;);

impl PartialEq<i64> for Size {
    #[inline]
    fn eq(&self, other: &i64) -> bool {
        self.fixed() == Some(*other)
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text(&|dimension| dimension.name.clone(), ["min", "max", "quotient"]))
    }
}

/// As a number does, so that a shape reads the same whether it varies or not.
impl fmt::Debug for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
