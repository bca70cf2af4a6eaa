//! What the operators mean, on small tensors of integers, floats or symbols.

use super::form::{Form, sliding};
use foresee_rewrite::rules::{Op, Term, Window};
use std::num::Wrapping;

/// The arithmetic that the operators need.
pub(super) trait Element: Clone {
    fn number(value: u8) -> Self;
    /// The weight of each element under a 3 by 3 average.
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
        // Nine times this is 1, modulo 2^64.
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

#[derive(Clone, Debug)]
pub(super) struct Tensor<E> {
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

    /// Calls `tap` with each place in the kernel that meets the image for the output at `[i, j]`, and the image's
    /// place.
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

    /// The result of `op`, whose `form` is what [`Form::of`] gave for the `operands`.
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
        // Four operators in float64 round far less than this.
        let close = |(a, b): (&f64, &f64)| (a - b).abs() <= 1e-9 * (1.0 + a.abs());
        self.form.shape == other.form.shape && self.elements.iter().zip(&other.elements).all(close)
    }
}
