//! What the operators mean, on small tensors of integers, floats or symbols.

use super::term::{Op, Sort, Term, Window};
use std::num::Wrapping;

pub(crate) trait Element: Clone {
    fn number(value: u8) -> Self;
    fn ninth() -> Self;
    fn add(&self, other: &Self) -> Self;
    fn mul(&self, other: &Self) -> Self;
    fn max(&self, other: &Self) -> Self;
}

/// Exact, so that equal graphs have equal fingerprints. Nine has an inverse, since it is odd.
impl Element for Wrapping<i64> {
    fn number(value: u8) -> Self {
        Self(value.into())
    }

    fn ninth() -> Self {
        Self(0x8e38_e38e_38e3_8e39_u64 as i64)
    }

    fn add(&self, other: &Self) -> Self {
        self + other
    }

    fn mul(&self, other: &Self) -> Self {
        self * other
    }

    fn max(&self, other: &Self) -> Self {
        Ord::max(*self, *other)
    }
}

impl Element for f64 {
    fn number(value: u8) -> Self {
        value.into()
    }

    fn ninth() -> Self {
        1.0 / 9.0
    }

    fn add(&self, other: &Self) -> Self {
        self + other
    }

    fn mul(&self, other: &Self) -> Self {
        self * other
    }

    fn max(&self, other: &Self) -> Self {
        f64::max(*self, *other)
    }
}

/// A tensor without its elements. A matrix has 1 on its last two axes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Form {
    pub sort: Sort,
    pub shape: [usize; 4],
    /// On each of the first two axes, where a concatenation joined it; or 0.
    cuts: [usize; 2],
}

/// The stride, and the padding before and after, that stand for `window` under a kernel of `size`.
fn sliding(window: Window, size: usize) -> (usize, usize, usize) {
    if window == Window::Same { (1, size / 2, size / 2) } else { (2, 1, 0) }
}

impl Form {
    pub fn new(sort: Sort, shape: [usize; 4]) -> Self {
        Self { sort, shape, cuts: [0; 2] }
    }

    fn slid(self, window: Window, size: usize) -> Option<Self> {
        let (stride, before, after) = sliding(window, size);
        let [n, c, h, w] = self.shape;
        let along = |extent: usize| Some((extent + before + after).checked_sub(size)? / stride + 1);
        (self.sort == Sort::Image).then_some(Self { shape: [n, c, along(h)?, along(w)?], ..self })
    }

    /// The result of `op`, if its operands fit. A constant takes its extents from `size`.
    pub fn of(op: Op, operands: &[Self], [rows, columns]: [usize; 2]) -> Option<Self> {
        use Sort::*;
        let either = |a: usize, b: usize| if a > 0 { a } else { b };
        let cuts = |a: &Self, b: &Self| [0, 1].map(|axis| either(a.cuts[axis], b.cuts[axis]));
        Some(match (op, operands) {
            (Op::Ones, []) => Self::new(Matrix, [rows, columns, 1, 1]),
            (Op::Identity, []) => Self::new(Matrix, [rows, rows, 1, 1]),
            (Op::PoolKernel | Op::UnitKernel, []) => Self::new(GroupedKernel, [rows, 1, 3, 3]),
            (Op::Add | Op::Mul, [a, b]) if (a.sort, a.shape) == (b.sort, b.shape) && a.sort != Number => {
                Self { cuts: cuts(a, b), ..*a }
            }
            (Op::Scale, [a, b]) if a.sort != Number && b.sort == Number => *a,
            (Op::Relu, [a]) if a.sort != Number => *a,
            (Op::Transpose, [a]) if a.sort == Matrix => {
                Self { shape: [a.shape[1], a.shape[0], 1, 1], cuts: [a.cuts[1], a.cuts[0]], ..*a }
            }
            (Op::MatMul, [a, b]) if (a.sort, b.sort) == (Matrix, Matrix) && a.shape[1] == b.shape[0] => {
                Self { shape: [a.shape[0], b.shape[1], 1, 1], cuts: [a.cuts[0], b.cuts[1]], ..*a }
            }
            (Op::Conv(window), [x, k]) if k.sort == Kernel && x.shape[1] == k.shape[1] => {
                let mut y = x.slid(window, k.shape[2])?;
                y.shape[1] = k.shape[0];
                y.cuts[1] = k.cuts[0];
                y
            }
            (Op::Grouped(window), [x, k]) if k.sort == GroupedKernel && x.shape[1] == k.shape[0] => {
                let fits = k.shape[0] % k.shape[1] == 0 && k.shape[0] > k.shape[1];
                Self { cuts: [x.cuts[0], either(x.cuts[1], k.cuts[0])], ..x.slid(window, k.shape[2]).filter(|_| fits)? }
            }
            (Op::Average(window) | Op::Maximum(window), [x]) => x.slid(window, 3)?,
            (Op::Concat(axis), [a, b]) if a.sort == b.sort && a.sort != Number => {
                let axis = usize::from(axis);
                let mut joined = Self { cuts: cuts(a, b), ..*a };
                joined.shape[axis] = a.shape[axis] + b.shape[axis];
                joined.cuts[axis] = a.shape[axis];
                (0..4).all(|other| other == axis || a.shape[other] == b.shape[other]).then_some(joined)?
            }
            (Op::First(axis) | Op::Second(axis), [a]) if a.cuts[usize::from(axis)] > 0 => {
                let axis = usize::from(axis);
                let mut part = *a;
                let cut = std::mem::take(&mut part.cuts[axis]);
                part.shape[axis] = if matches!(op, Op::First(_)) { cut } else { a.shape[axis] - cut };
                part
            }
            (Op::Enlarge, [k]) if matches!(k.sort, Kernel | GroupedKernel) => {
                Self { shape: [k.shape[0], k.shape[1], k.shape[2] + 2, k.shape[3] + 2], ..*k }
            }
            (Op::Widen, [k]) if k.sort == GroupedKernel && k.shape[0] % (2 * k.shape[1]) == 0 => {
                Self::new(GroupedKernel, [k.shape[0], 2 * k.shape[1], k.shape[2], k.shape[3]])
            }
            _ => return None,
        })
    }

    pub fn of_term(term: &Term, variable: &impl Fn(u8) -> Self, size: [usize; 2]) -> Option<Self> {
        match term {
            Term::Variable(letter) => Some(variable(*letter)),
            Term::Apply(op, operands) => {
                let mut forms = [Self::new(Sort::Number, [1; 4]); 2];
                for (form, operand) in forms.iter_mut().zip(operands) {
                    *form = Self::of_term(operand, variable, size)?;
                }
                Self::of(*op, &forms[..operands.len()], size)
            }
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Tensor<E> {
    pub form: Form,
    pub elements: Vec<E>,
}

impl<E: Element> Tensor<E> {
    pub fn new(form: Form, mut element: impl FnMut([usize; 4]) -> E) -> Self {
        let [n, c, h, w] = form.shape;
        let mut elements = Vec::with_capacity(form.shape.iter().product());
        for (a, b) in (0..n).flat_map(|a| (0..c).map(move |b| (a, b))) {
            (0..h).for_each(|i| (0..w).for_each(|j| elements.push(element([a, b, i, j]))));
        }
        Self { form, elements }
    }

    fn at(&self, [a, b, i, j]: [usize; 4]) -> &E {
        let [_, c, h, w] = self.form.shape;
        &self.elements[((a * c + b) * h + i) * w + j]
    }

    /// Calls `tap` with each place in the kernel that meets the image for the output at `[i, j]`, and the image's place.
    fn slide(&self, window: Window, size: usize, [i, j]: [usize; 2], mut tap: impl FnMut([usize; 4])) {
        let (stride, before, _) = sliding(window, size);
        let inside = |at: usize, extent: usize| {
            (0..size)
                .filter_map(move |k| (at * stride + k).checked_sub(before).filter(|&it| it < extent).map(|it| (k, it)))
        };
        for (p, row) in inside(i, self.form.shape[2]) {
            inside(j, self.form.shape[3]).for_each(|(q, column)| tap([p, q, row, column]));
        }
    }

    /// `form` is what [`Form::of`] gave for them.
    pub fn apply(op: Op, form: Form, operands: &[&Self]) -> Self {
        let zero = E::number(0);
        let number = |truth: bool| E::number(truth.into());
        let Some((&x, &y)) = operands.first().zip(operands.last()) else {
            return Self::new(form, |[a, b, i, j]| match op {
                Op::Identity => number(a == b),
                Op::PoolKernel => E::ninth(),
                _ => number(op == Op::Ones || (i, j) == (1, 1)),
            });
        };
        Self::new(form, |mut at @ [a, b, i, j]| match op {
            Op::Add => x.at(at).add(y.at(at)),
            Op::Mul => x.at(at).mul(y.at(at)),
            Op::Scale => x.at(at).mul(&y.elements[0]),
            Op::Relu => x.at(at).max(&zero),
            Op::Transpose => x.at([b, a, 0, 0]).clone(),
            Op::MatMul => {
                (0..x.form.shape[1]).fold(zero.clone(), |sum, k| sum.add(&x.at([a, k, 0, 0]).mul(y.at([k, b, 0, 0]))))
            }
            Op::Conv(window) | Op::Grouped(window) => {
                let [_, inputs, size, _] = y.form.shape;
                let mut sum = zero.clone();
                let first = if matches!(op, Op::Conv(_)) { 0 } else { b / inputs * inputs };
                x.slide(window, size, [i, j], |[p, q, row, column]| {
                    (0..inputs).for_each(|c| sum = sum.add(&x.at([a, first + c, row, column]).mul(y.at([b, c, p, q]))));
                });
                sum
            }
            Op::Average(window) | Op::Maximum(window) => {
                let combine = if matches!(op, Op::Average(_)) { E::add } else { E::max };
                let mut all = None::<E>;
                x.slide(window, 3, [i, j], |[.., row, column]| {
                    let element = x.at([a, b, row, column]);
                    all = Some(all.as_ref().map_or_else(|| element.clone(), |all| combine(all, element)));
                });
                let all = all.unwrap_or_else(|| zero.clone());
                if matches!(op, Op::Average(_)) { all.mul(&E::ninth()) } else { all }
            }
            Op::Concat(axis) if at[usize::from(axis)] >= x.form.shape[usize::from(axis)] => {
                at[usize::from(axis)] -= x.form.shape[usize::from(axis)];
                y.at(at).clone()
            }
            Op::Second(axis) => {
                at[usize::from(axis)] += x.form.cuts[usize::from(axis)];
                x.at(at).clone()
            }
            Op::Enlarge if [i, j].iter().any(|it| !(1..=x.form.shape[2]).contains(it)) => zero.clone(),
            Op::Enlarge => x.at([a, b, i - 1, j - 1]).clone(),
            Op::Widen if b / x.form.shape[1] != a / x.form.shape[1] % 2 => zero.clone(),
            Op::Widen => x.at([a, b % x.form.shape[1], i, j]).clone(),
            _ => x.at(at).clone(),
        })
    }

    pub fn of_term(term: &Term, variable: &impl Fn(u8) -> Self, size: [usize; 2]) -> Option<Self> {
        let (op, operands) = match term {
            Term::Variable(letter) => return Some(variable(*letter)),
            Term::Apply(op, operands) => (*op, operands),
        };
        let operands: Vec<Self> = operands.iter().map(|it| Self::of_term(it, variable, size)).collect::<Option<_>>()?;
        let form = Form::of(op, &operands.iter().map(|it| it.form).collect::<Vec<_>>(), size)?;
        Some(Self::apply(op, form, &operands.iter().collect::<Vec<_>>()))
    }
}

impl Tensor<f64> {
    pub fn is_close_to(&self, other: &Self) -> bool {
        let close = |(a, b): (&f64, &f64)| (a - b).abs() <= 1e-9 * (1.0 + a.abs());
        self.form.shape == other.form.shape && self.elements.iter().zip(&other.elements).all(close)
    }
}
