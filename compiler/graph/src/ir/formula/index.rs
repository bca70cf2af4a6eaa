//! Index arithmetic that simplifies as it goes.
//!
//! Reshapes, transposes and slices are substitutions in an [`Index`]. Every atom knows its range, so the divisions
//! that a reshape brings in cancel wherever they can, and what reaches a task is affine in the common case.

use std::ops::{Add, Mul, Sub};
use std::sync::Arc;

use foresee_program::Size::{self, Fixed};

use super::{Atom, Formula, Index};

impl Atom {
    fn largest(&self) -> Size {
        match self {
            Atom::Axis { extent, .. } | Atom::Mod(_, extent) | Atom::Within(_, extent) => *extent - 1,
            Atom::Div(index, divisor) => index.range().1 / *divisor,
        }
    }

    pub fn uses(&self, axis: usize) -> bool {
        match self {
            Atom::Axis { id, .. } => *id == axis,
            Atom::Div(index, _) | Atom::Mod(index, _) => index.uses(axis),
            Atom::Within(formula, _) => formula.uses(axis),
        }
    }
}

impl<T: Into<Size>> From<T> for Index {
    fn from(offset: T) -> Index {
        Index { terms: Vec::new(), offset: offset.into() }
    }
}

impl Index {
    fn atom(atom: Atom) -> Index {
        if atom.largest() <= 0 { Index::from(0) } else { Index { terms: vec![(atom, 1.into())], offset: 0.into() } }
    }

    pub fn axis(id: usize, extent: Size) -> Index {
        Index::atom(Atom::Axis { id, extent })
    }

    /// One axis for each extent, numbered from `first`.
    pub fn axes(first: usize, extents: &[Size]) -> Vec<Index> {
        extents.iter().enumerate().map(|(k, &extent)| Index::axis(first + k, extent)).collect()
    }

    /// The position of `digits` in a row-major buffer of this shape.
    pub fn flat(digits: &[Index], shape: &[Size]) -> Index {
        digits.iter().zip(shape).fold(Index::from(0), |flat, (digit, &extent)| flat * extent + digit.clone())
    }

    /// The index that visits a row-major buffer of this shape in order.
    pub fn identity(shape: &[Size]) -> Index {
        Index::flat(&Index::axes(0, shape), shape)
    }

    /// The inverse of [`Index::flat`].
    pub fn digits(&self, shape: &[Size]) -> Vec<Index> {
        let mut digits = vec![Index::from(0); shape.len()];
        let Some(outermost) = shape.iter().position(|extent| extent.most() > 1) else { return digits };
        let mut rest = self.clone();
        for k in (outermost + 1..shape.len()).rev() {
            (rest, digits[k]) = rest.div_mod(shape[k].max(1));
        }
        digits[outermost] = rest;
        digits
    }

    /// An integer that the caller keeps in `0..extent` wherever it is evaluated.
    pub fn within(formula: Formula, extent: impl Into<Size>) -> Index {
        let extent = extent.into();
        match formula {
            Formula::Index(index) if index.is_inside(extent) => index,
            // The guard is false, so any position will do.
            Formula::Index(index) if index.terms.is_empty() && (index.offset < 0 || index.offset >= extent) => {
                Index::from(0)
            }
            formula => Index::atom(Atom::Within(Arc::new(formula), extent)),
        }
    }

    /// This index, under a guard that keeps it in `0..extent`.
    pub fn guarded(&self, extent: impl Into<Size>) -> Index {
        Index::within(Formula::Index(self.clone()), extent)
    }

    /// The least and the greatest value.
    pub fn range(&self) -> (Size, Size) {
        self.terms.iter().fold((self.offset, self.offset), |(low, high), (atom, scale)| {
            let reach = atom.largest() * *scale;
            // Only an empty axis has a largest value below 0, and nothing is evaluated along it.
            if *scale >= 0 { (low, high + reach) } else { (low + reach.min(0), high + reach.max(0)) }
        })
    }

    pub fn is_inside(&self, extent: Size) -> bool {
        let (low, high) = self.range();
        low >= 0 && high < extent
    }

    pub fn uses(&self, axis: usize) -> bool {
        self.terms.iter().any(|(atom, _)| atom.uses(axis))
    }

    /// Whether it holds a size that varies, or runs along an axis of one. A formula in it is not looked into.
    pub fn varies(&self) -> bool {
        let of_atom = |atom: &Atom| match atom {
            Atom::Axis { extent, .. } | Atom::Within(_, extent) => extent.varies(),
            Atom::Div(index, divisor) | Atom::Mod(index, divisor) => index.varies() || divisor.varies(),
        };
        self.offset.varies() || self.terms.iter().any(|(atom, scale)| scale.varies() || of_atom(atom))
    }

    /// How far one step along each of the first `rank` axes moves, if those are numbers.
    pub fn strides(&self, rank: usize) -> Option<Vec<i64>> {
        let mut strides = vec![0; rank];
        for (atom, scale) in &self.terms {
            let Atom::Axis { id, .. } = atom else { return None };
            *strides.get_mut(*id)? = scale.fixed()?;
        }
        Some(strides)
    }

    /// A bound on the depth of the expression that this becomes.
    pub fn depth(&self) -> usize {
        let inner = |atom: &Atom| match atom {
            Atom::Axis { .. } => 1,
            Atom::Div(index, _) | Atom::Mod(index, _) => 1 + index.depth(),
            Atom::Within(formula, _) => formula.depth(),
        };
        1 + self.terms.len() + self.terms.iter().map(|(atom, _)| inner(atom)).max().unwrap_or(0)
    }

    /// How deeply divisions and guards nest; 0 for an affine index.
    pub fn nesting(&self) -> usize {
        let inner = |atom: &Atom| match atom {
            Atom::Axis { .. } => 0,
            Atom::Div(index, _) | Atom::Mod(index, _) => 1 + index.nesting(),
            Atom::Within(..) => 1,
        };
        self.terms.iter().map(|(atom, _)| inner(atom)).max().unwrap_or(0)
    }

    /// How deeply divisions alone nest.
    pub fn divisions(&self) -> usize {
        let inner = |atom: &Atom| match atom {
            Atom::Axis { .. } | Atom::Within(..) => 0,
            Atom::Div(index, _) | Atom::Mod(index, _) => 1 + index.divisions(),
        };
        self.terms.iter().map(|(atom, _)| inner(atom)).max().unwrap_or(0)
    }

    /// Replaces axis `k` with `axes[k]`, which must stay within that axis's extent.
    pub fn substitute(&self, axes: &[Index]) -> Index {
        let mut sum = Index::from(self.offset);
        for (atom, scale) in &self.terms {
            let value = match atom {
                Atom::Axis { id, .. } => axes[*id].clone(),
                Atom::Div(index, divisor) => index.substitute(axes).div_mod(*divisor).0,
                Atom::Mod(index, divisor) => index.substitute(axes).div_mod(*divisor).1,
                Atom::Within(formula, extent) => Index::within(formula.substitute(axes), *extent),
            };
            sum = sum + value * *scale;
        }
        sum
    }

    /// Parts the index into `high * unit + low`, where the least value of `low` is in `0..unit`.
    pub fn split(&self, unit: Size) -> (Index, Index) {
        let is_whole = |(_, scale): &(Atom, Size)| scale.exact_quotient(unit).is_some();
        let (high, low): (Vec<_>, Vec<_>) = self.terms.iter().cloned().partition(is_whole);
        let mut low = Index { terms: low, offset: self.offset };
        let carried = low.range().0 / unit;
        low.offset = low.offset - carried * unit;
        let high = high.into_iter().map(|(atom, scale)| (atom, scale / unit)).collect();
        (Index { terms: high, offset: carried }, low)
    }

    /// The shape for a buffer of this many elements that gives this index the most axes without any division.
    /// It depends on how the buffer is read and not on what wrote it, so equal layers get equal keys.
    pub fn natural_shape(&self, elements: Size) -> Vec<Size> {
        let mut shape = Vec::new();
        let mut outer = elements;
        for unit in self.terms.iter().map(|(_, scale)| scale.abs()) {
            let is_between =
                unit != 1 && unit != outer && unit > 0 && outer.exact_quotient(unit).is_some_and(|it| it > 0);
            if is_between && self.split(unit).1.is_inside(unit) {
                shape.push(outer / unit);
                outer = unit;
            }
        }
        shape.push(outer);
        shape
    }

    /// The floored quotient and the remainder, for a positive divisor.
    pub fn div_mod(&self, divisor: impl Into<Size>) -> (Index, Index) {
        let divisor = divisor.into();
        let (high, low) = self.split(divisor);
        if low.is_inside(divisor) {
            return (high, low);
        }
        let (quotient, remainder) = low.divide_rest(divisor);
        (high + quotient, remainder)
    }

    fn divide_rest(&self, divisor: Size) -> (Index, Index) {
        for (_, scale) in &self.terms {
            let unit = scale.abs().common_divisor(divisor);
            let (high, low) = self.split(unit);
            if unit != 1 && low.is_inside(unit) {
                let (quotient, remainder) = high.div_mod(divisor / unit);
                return (quotient, remainder * unit + low);
            }
        }
        let opaque = |atom: fn(Arc<Index>, Size) -> Atom| Index::atom(atom(Arc::new(self.clone()), divisor));
        match (self.terms.as_slice(), self.offset) {
            // Any function of an axis with two values is a line.
            ([(axis @ Atom::Axis { extent: Fixed(2), .. }, scale)], offset) => {
                let line = |at0: Size, at1: Size| Index::atom(axis.clone()) * (at1 - at0) + at0;
                let end = offset + *scale;
                (line(offset / divisor, end / divisor), line(offset % divisor, end % divisor))
            }
            ([(Atom::Div(inner, first), Fixed(1))], Fixed(0)) => {
                (Index::atom(Atom::Div(inner.clone(), *first * divisor)), opaque(Atom::Mod))
            }
            ([(Atom::Mod(inner, modulus), Fixed(1))], Fixed(0)) if modulus.exact_quotient(divisor).is_some() => {
                let (quotient, remainder) = inner.div_mod(divisor);
                (quotient.div_mod(*modulus / divisor).1, remainder)
            }
            _ => (opaque(Atom::Div), opaque(Atom::Mod)),
        }
    }

    /// Rewrites one `k * c * (x / c) + k * (x % c)` as `k * x`, which is how two reshapes cancel.
    fn rejoin(mut self) -> Index {
        for low in 0..self.terms.len() {
            let (Atom::Mod(whole, divisor), scale) = self.terms[low].clone() else { continue };
            let quotient = match (whole.terms.as_slice(), whole.offset) {
                ([(Atom::Div(inner, first), Fixed(1))], Fixed(0)) => Atom::Div(inner.clone(), *first * divisor),
                _ => Atom::Div(whole.clone(), divisor),
            };
            let partner = (quotient, scale * divisor);
            if let Some(high) = self.terms.iter().position(|term| *term == partner) {
                self.terms.remove(low.max(high));
                self.terms.remove(low.min(high));
                return self + (*whole).clone() * scale;
            }
        }
        self
    }
}

impl<T: Into<Index>> Add<T> for Index {
    type Output = Index;

    fn add(mut self, other: T) -> Index {
        let other = other.into();
        self.offset = self.offset + other.offset;
        for (atom, scale) in other.terms {
            match self.terms.iter_mut().find(|(known, _)| *known == atom) {
                Some(term) => term.1 = term.1 + scale,
                None => self.terms.push((atom, scale)),
            }
        }
        self.terms.retain(|(_, scale)| *scale != 0);
        self.terms.sort_by_key(|(_, scale)| std::cmp::Reverse(scale.abs().most()));
        self.rejoin()
    }
}

impl<T: Into<Index>> Sub<T> for Index {
    type Output = Index;

    fn sub(self, other: T) -> Index {
        self.add(other.into().mul(-1))
    }
}

impl<T: Into<Size>> Mul<T> for Index {
    type Output = Index;

    fn mul(mut self, factor: T) -> Index {
        let factor = factor.into();
        self.offset = self.offset * factor;
        self.terms.iter_mut().for_each(|term| term.1 = term.1 * factor);
        self.terms.retain(|(_, scale)| *scale != 0);
        self
    }
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng};
    use rand_pcg::Pcg64;

    use super::*;
    use crate::shapes::{shape, sized};

    fn evaluate(index: &Index, point: &[i64]) -> i64 {
        let atom = |atom: &Atom| match atom {
            Atom::Axis { id, .. } => point[*id],
            Atom::Div(inner, divisor) => evaluate(inner, point) / divisor.most(),
            Atom::Mod(inner, divisor) => evaluate(inner, point) % divisor.most(),
            Atom::Within(..) => unreachable!("these tests build no guards"),
        };
        index.offset.most() + index.terms.iter().map(|(term, scale)| atom(term) * scale.most()).sum::<i64>()
    }

    #[test]
    fn a_reshape_and_its_inverse_cancel() {
        let from = shape![6, 35, 4];
        let through = shape![10, 3, 7, 4];
        let digits = Index::identity(&from).digits(&through);
        assert_eq!(Index::flat(&digits, &through), Index::identity(&from));
    }

    #[test]
    fn chains_of_division_agree_with_integer_arithmetic() {
        let mut rng = Pcg64::seed_from_u64(1);
        for case in 0..3000 {
            let extents: Vec<i64> = (0..3).map(|_| rng.random_range(1..13)).collect();
            let point: Vec<i64> = extents.iter().map(|&extent| rng.random_range(0..extent)).collect();
            let start = Index::from(rng.random_range(-9..9i64));
            let mut index = Index::axes(0, &sized(&extents))
                .into_iter()
                .fold(start, |sum, k| sum + k * rng.random_range(-6..25i64));
            let mut expected = evaluate(&index, &point);
            for _ in 0..4 {
                let divisor: i64 = rng.random_range(1..13);
                let a: i64 = rng.random_range(0..7);
                let b: i64 = rng.random_range(0..3);
                let (quotient, remainder) = index.div_mod(divisor);
                index = quotient * a + remainder * b;
                expected = expected.div_euclid(divisor) * a + expected.rem_euclid(divisor) * b;
                assert_eq!(evaluate(&index, &point), expected, "case {case}: {index:?}");
                assert!(index.range().0 <= expected && index.range().1 >= expected, "case {case}: {index:?}");
            }
        }
    }
}
