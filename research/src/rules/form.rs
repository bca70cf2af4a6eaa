//! Which operands fit an operator, and the shape of its result.

use foresee_rewrite::rules::{Op, Sort, Term, Window};

/// A tensor without its elements. A matrix has 1 on its last two axes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Form {
    pub sort: Sort,
    pub shape: [usize; 4],
    /// On each of the first two axes, where a concatenation joined it; or 0.
    pub cuts: [usize; 2],
}

/// The stride, and the padding before and after, that stand for `window` under a kernel of `size`.
pub(super) fn sliding(window: Window, size: usize) -> (usize, usize, usize) {
    // Any window is tried as one with a stride and uneven padding, under which few things hold by accident.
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
