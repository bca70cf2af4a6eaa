//! Index arithmetic: sums of atoms with known ranges.

use crate::{BinaryOp, Size, ValueId};
use smallvec::SmallVec;

/// An atom's position in [`Atoms`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct AtomId(u32);

/// A set of loops around one statement; bit `d` is the loop at depth `d`.
pub type Depths = u64;

/// A constant plus a weighted sum of atoms.
#[derive(Debug, Default, PartialEq, Eq, Hash)]
pub struct Affine {
    /// The constant part.
    pub constant: i64,
    terms: SmallVec<[(AtomId, i64); 6]>,
}

impl Clone for Affine {
    fn clone(&self) -> Self {
        // One copy of the slice; the derived clone goes element by element, and lowering does little else.
        Self { constant: self.constant, terms: SmallVec::from_slice(&self.terms) }
    }
}

impl From<i64> for Affine {
    fn from(constant: i64) -> Self {
        Self { constant, terms: SmallVec::new() }
    }
}

impl From<AtomId> for Affine {
    fn from(atom: AtomId) -> Self {
        Self { constant: 0, terms: SmallVec::from_slice(&[(atom, 1)]) }
    }
}

impl Affine {
    /// Each atom with its factor, which is never 0.
    pub fn terms(&self) -> &[(AtomId, i64)] {
        &self.terms
    }

    /// The value, if no atom takes part.
    pub fn as_constant(&self) -> Option<i64> {
        self.terms.is_empty().then_some(self.constant)
    }

    /// The factor of `atom`.
    pub fn factor(&self, atom: AtomId) -> i64 {
        self.terms.iter().find(|term| term.0 == atom).map_or(0, |term| term.1)
    }

    pub(crate) fn add_term(&mut self, atom: AtomId, factor: i64) {
        let position = self.terms.iter().rposition(|term| term.0 <= atom);
        match position {
            Some(at) if self.terms[at].0 == atom => {
                self.terms[at].1 = self.terms[at].1.wrapping_add(factor);
                if self.terms[at].1 == 0 {
                    self.terms.remove(at);
                }
            }
            _ if factor == 0 => {}
            _ => self.terms.insert(position.map_or(0, |at| at + 1), (atom, factor)),
        }
    }

    pub(crate) fn add_scaled(&mut self, other: &Self, factor: i64) {
        self.constant = self.constant.wrapping_add(other.constant.wrapping_mul(factor));
        for &(atom, own) in &other.terms {
            self.add_term(atom, own.wrapping_mul(factor));
        }
    }

    pub(crate) fn plus(mut self, other: &Self, factor: i64) -> Self {
        self.add_scaled(other, factor);
        self
    }

    /// Splits into `whole * unit + rest`, where `whole` takes every term that `unit` divides.
    fn divide_terms(&self, unit: i64) -> (Self, Self) {
        let mut whole = Self::from(self.constant.div_euclid(unit));
        let mut rest = Self::from(self.constant.rem_euclid(unit));
        for &(atom, factor) in &self.terms {
            if factor % unit == 0 {
                whole.terms.push((atom, factor / unit));
            } else {
                rest.terms.push((atom, factor));
            }
        }
        (whole, rest)
    }
}

/// What an atom stands for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum AtomKind {
    /// A loop's counter.
    Loop,
    /// A quotient by a positive number, rounded down.
    Div(Box<Affine>, i64),
    /// The remainder of that quotient.
    Mod(Box<Affine>, i64),
    /// An integer computed from data, clamped to the atom's range.
    Data(ValueId),
    /// A size that varies from run to run.
    Size(Size),
    /// The product, the quotient or the remainder of a sum and such a size. A divisor is positive.
    Sized(BinaryOp, Box<Affine>, Size),
}

/// An integer that index arithmetic does not look into.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Atom {
    /// What it stands for.
    pub kind: AtomKind,
    /// Its least value.
    pub min: i64,
    /// Its greatest value.
    pub max: i64,
    /// Its greatest value in one run, which is `max` unless sizes vary.
    pub last: Size,
    /// The loops that it changes with.
    pub depends: Depths,
}

/// The atoms of one loop nest.
#[derive(Clone, Debug, Default)]
pub struct Atoms(Vec<Atom>);

impl std::ops::Index<AtomId> for Atoms {
    type Output = Atom;

    fn index(&self, id: AtomId) -> &Atom {
        &self.0[id.0 as usize]
    }
}

impl Atoms {
    pub(crate) fn with_capacity(capacity: usize) -> Self {
        Self(Vec::with_capacity(capacity))
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Atom> {
        self.0.iter()
    }

    pub(crate) fn new_loop(&mut self, depth: usize, extent: i64, live: Size) -> AtomId {
        self.0.push(Atom { kind: AtomKind::Loop, min: 0, max: extent - 1, last: live - 1, depends: 1 << depth });
        AtomId(self.0.len() as u32 - 1)
    }

    /// The atom as a sum; equal atoms are shared so that they cancel.
    pub(crate) fn intern(&mut self, atom: Atom) -> Affine {
        if atom.min == atom.max {
            return atom.min.into();
        }
        let position = self.0.iter().rposition(|known| *known == atom).unwrap_or_else(|| {
            self.0.push(atom);
            self.0.len() - 1
        });
        AtomId(position as u32).into()
    }

    /// The least and greatest value of `sum`.
    pub fn range(&self, sum: &Affine) -> (i64, i64) {
        sum.terms.iter().fold((sum.constant, sum.constant), |(low, high), &(atom, factor)| {
            let a = self[atom].min.saturating_mul(factor);
            let b = self[atom].max.saturating_mul(factor);
            (low.saturating_add(a.min(b)), high.saturating_add(a.max(b)))
        })
    }

    /// The greatest value of `sum` in one run.
    fn last(&self, sum: &Affine) -> Size {
        let term = |&(id, factor): &(AtomId, i64)| match self[id].kind {
            AtomKind::Size(size) => size * factor,
            _ if factor > 0 => self[id].last * factor,
            _ => Size::from(self[id].min) * factor,
        };
        sum.terms.iter().map(term).sum::<Size>() + sum.constant
    }

    /// `size` as a sum.
    pub(crate) fn size(&mut self, size: Size) -> Affine {
        match size {
            Size::Fixed(number) => number.into(),
            _ => self.intern(Atom {
                kind: AtomKind::Size(size),
                min: size.least(),
                max: size.most(),
                last: size,
                depends: 0,
            }),
        }
    }

    /// `sum` as a size, if it is the same throughout a run.
    pub(crate) fn as_size(&self, sum: &Affine) -> Option<Size> {
        sum.terms.iter().all(|&(id, _)| matches!(self[id].kind, AtomKind::Size(_))).then(|| self.last(sum))
    }

    /// Whether `sum` has a part that depends on the sizes of a run.
    pub fn is_sized(&self, sum: &Affine) -> bool {
        sum.terms.iter().any(|&(id, _)| match &self[id].kind {
            AtomKind::Size(_) | AtomKind::Sized(..) => true,
            AtomKind::Div(inner, _) | AtomKind::Mod(inner, _) => self.is_sized(inner),
            AtomKind::Loop | AtomKind::Data(_) => false,
        })
    }

    /// Adds `sum` times `size` to `total`.
    pub(crate) fn add_product(&mut self, total: &mut Affine, sum: &Affine, size: Size) {
        match size {
            Size::Fixed(factor) => total.add_scaled(sum, factor),
            _ => total.add_scaled(&self.sized(BinaryOp::Mul, sum, size), 1),
        }
    }

    /// The product, the quotient or the remainder of `sum` and a `size` that varies. A divisor must be positive, and a
    /// factor not negative.
    pub(crate) fn sized(&mut self, op: BinaryOp, sum: &Affine, size: Size) -> Affine {
        let apply = |number: Size| match op {
            BinaryOp::Mul => number * size,
            BinaryOp::Div => number / size,
            _ => number % size,
        };
        if let Some(own) = self.as_size(sum) {
            return self.size(apply(own));
        }
        let (low, high) = self.range(sum);
        let (min, max, last) = match op {
            BinaryOp::Mod => (0, size.most() - 1, size - 1),
            _ => {
                let last = apply(self.last(sum));
                (apply(low.into()).least(), apply(high.into()).most().min(last.most()), last)
            }
        };
        let depends = self.depends(sum);
        self.intern(Atom { kind: AtomKind::Sized(op, Box::new(sum.clone()), size), min, max, last, depends })
    }

    /// The loops that `sum` changes with.
    pub fn depends(&self, sum: &Affine) -> Depths {
        sum.terms.iter().fold(0, |depths, &(atom, _)| depths | self[atom].depends)
    }

    /// How far `sum` moves in one step of loop `counter`, or `None` if that varies.
    pub fn stride(&self, sum: &Affine, counter: AtomId) -> Option<i64> {
        let depth = self[counter].depends;
        sum.terms
            .iter()
            .all(|&(atom, _)| atom == counter || self[atom].depends & depth == 0)
            .then(|| sum.factor(counter))
    }

    /// The quotient and remainder of `sum` by a positive `divisor`, with as few new atoms as ranges allow.
    pub(crate) fn divide(&mut self, sum: &Affine, divisor: i64) -> (Affine, Affine) {
        let (mut whole, mut rest) = sum.divide_terms(divisor);
        let (low, high) = self.range(&rest);
        let first = low.div_euclid(divisor);
        let last = high.div_euclid(divisor);
        if first == last {
            whole.constant += first;
            rest.constant -= first * divisor;
            return (whole, rest);
        }
        // (16a + b) / 64 is a / 4 when b is below 16, which keeps a vector's lanes out of the division.
        let mut units: SmallVec<[i64; 6]> = rest.terms.iter().map(|term| gcd(term.1, divisor)).collect();
        units.sort_unstable_by(|a, b| b.cmp(a));
        for unit in units.into_iter().filter(|&unit| unit > 1) {
            let (coarse, fine) = rest.divide_terms(unit);
            let (low, high) = self.range(&fine);
            if low >= 0 && high < unit {
                let (quotient, remainder) = self.divide(&coarse, divisor / unit);
                return (whole.plus(&quotient, 1), fine.plus(&remainder, unit));
            }
        }
        let depends = self.depends(&rest);
        let live = self.last(&rest) / divisor;
        let rest = Box::new(rest);
        let kind = AtomKind::Div(rest.clone(), divisor);
        let quotient = self.intern(Atom { kind, min: first, max: last, last: live, depends });
        let max = divisor - 1;
        let remainder =
            self.intern(Atom { kind: AtomKind::Mod(rest, divisor), min: 0, max, last: max.into(), depends });
        (whole.plus(&quotient, 1), remainder)
    }

    /// Turns `x / n * n + x % n` back into `x`, as a reshape followed by its inverse leaves it.
    pub(crate) fn recombine(&self, mut sum: Affine) -> Affine {
        let pair = |sum: &Affine| {
            sum.terms.iter().find_map(|&(remainder, factor)| {
                let AtomKind::Mod(inner, divisor) = &self[remainder].kind else { return None };
                let matching = |&&(atom, scaled): &&(AtomId, i64)| {
                    Some(scaled) == factor.checked_mul(*divisor)
                        && matches!(&self[atom].kind, AtomKind::Div(other, by) if other == inner && by == divisor)
                };
                sum.terms.iter().find(matching).map(|&quotient| ((remainder, factor), quotient, inner))
            })
        };
        while let Some((remainder, quotient, inner)) = pair(&sum) {
            sum.add_term(remainder.0, -remainder.1);
            sum.add_term(quotient.0, -quotient.1);
            sum.add_scaled(inner, remainder.1);
        }
        sum
    }

    /// While the `fixed` loops stand still, `sum` stays within `extent` values from the returned start.
    pub(crate) fn window(&mut self, sum: &Affine, fixed: Depths) -> (Affine, Size) {
        let mut start = Affine::from(sum.constant);
        let mut extent = Size::from(1);
        for &(id, factor) in &sum.terms {
            let atom = &self[id];
            if atom.depends & !fixed == 0 && !matches!(atom.kind, AtomKind::Data(_)) {
                start.add_term(id, factor);
                continue;
            }
            let whole = (Affine::from(atom.min), atom.last - atom.min + 1);
            let part = if atom.depends & fixed != 0 { self.window_of_atom(id, fixed) } else { None };
            let (first, count) = part.filter(|part| !part.1.ge(&whole.1)).unwrap_or(whole);
            start.add_scaled(&first, factor);
            if factor < 0 {
                start.add_scaled(&self.size(count - 1), factor);
            }
            extent = extent + (count - 1) * factor.abs();
        }
        (start, extent)
    }

    /// The [`window`](Self::window) of a product or a quotient, from that of its operand.
    fn window_of_atom(&mut self, id: AtomId, fixed: Depths) -> Option<(Affine, Size)> {
        Some(match self[id].kind.clone() {
            AtomKind::Div(inner, divisor) => {
                let (start, extent) = self.window(&inner, fixed);
                let (quotient, remainder) = self.divide(&start, divisor);
                (quotient, (extent + self.range(&remainder).1 - 1) / divisor + 1)
            }
            AtomKind::Sized(op @ (BinaryOp::Mul | BinaryOp::Div), inner, size) => {
                let (start, extent) = self.window(&inner, fixed);
                let reach = if op == BinaryOp::Mul { (extent - 1) * size } else { (extent - 2) / size + 1 };
                (self.sized(op, &start, size), reach + 1)
            }
            _ => return None,
        })
    }
}

/// The greatest common divisor; that of 0 and `b` is `|b|`.
pub(crate) fn gcd(a: i64, b: i64) -> i64 {
    if b == 0 { a.abs() } else { gcd(b, a % b) }
}
