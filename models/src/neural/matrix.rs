//! The operations of networks on plain matrices. This is all that scoring needs.

use std::sync::Arc;

use super::algebra::Algebra;

/// Numbers by rows.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Matrix {
    pub shape: [usize; 2],
    pub values: Vec<f32>,
}

impl Matrix {
    pub fn zeros(shape: [usize; 2]) -> Self {
        Self { shape, values: vec![0.0; shape[0] * shape[1]] }
    }

    pub fn reshaped(self, shape: [usize; 2]) -> Self {
        Self { shape, ..self }
    }

    fn rows(&self) -> impl Iterator<Item = &[f32]> {
        self.values.chunks_exact(self.shape[1])
    }

    /// `count` rows, to which each row is added at its entry of `positions`.
    pub fn rows_summed_at(&self, positions: &[usize], count: usize) -> Self {
        let width = self.shape[1];
        let mut sums = Self::zeros([count, width]);
        for (row, position) in self.rows().zip(positions) {
            sums.values[position * width..][..width].iter_mut().zip(row).for_each(|(sum, value)| *sum += value);
        }
        sums
    }

    /// One row with the sum of each column.
    pub fn column_sums(&self) -> Self {
        self.rows_summed_at(&vec![0; self.shape[0]], 1)
    }

    pub fn view(&self) -> View<'_> {
        View { values: &self.values, shape: self.shape, steps: [self.shape[1], 1] }
    }
}

/// A matrix as a product reads it, which may be transposed.
#[derive(Clone, Copy)]
pub(super) struct View<'a> {
    values: &'a [f32],
    shape: [usize; 2],
    /// To the next row, and to the next column.
    steps: [usize; 2],
}

impl View<'_> {
    pub fn transposed(mut self) -> Self {
        self.shape.reverse();
        self.steps.reverse();
        self
    }

    #[allow(unsafe_code, reason = "gemm takes pointers")]
    pub fn product(self, other: Self) -> Matrix {
        let [rows, terms] = self.shape;
        let columns = other.shape[1];
        assert_eq!([self.values.len(), other.values.len(), other.shape[0]], [rows * terms, terms * columns, terms]);
        let mut result = Matrix::zeros([rows, columns]);
        // Each matrix is given as its start, the step to its next column, and the step to its next row.
        #[rustfmt::skip]
        // SAFETY: a view's steps reach rows times columns elements, which the assertion shows that each operand holds.
        unsafe {
            gemm::gemm(
                rows, columns, terms,
                result.values.as_mut_ptr(), 1, columns as isize, false,
                self.values.as_ptr(), self.steps[1] as isize, self.steps[0] as isize,
                other.values.as_ptr(), other.steps[1] as isize, other.steps[0] as isize,
                0.0, 1.0, false, false, false, gemm::Parallelism::None,
            )
        };
        result
    }
}

/// Changes each element, in place unless the matrix is shared.
fn each(mut matrix: Arc<Matrix>, change: impl Fn(f32) -> f32) -> Arc<Matrix> {
    Arc::make_mut(&mut matrix).values.iter_mut().for_each(|value| *value = change(*value));
    matrix
}

/// Combines each element with that of `other`, which may be one row or one column.
pub(super) fn paired(mut matrix: Arc<Matrix>, other: &Matrix, combine: impl Fn(f32, f32) -> f32) -> Arc<Matrix> {
    let Matrix { shape, values } = Arc::make_mut(&mut matrix);
    let others = other.values.chunks_exact(other.shape[1]).cycle();
    for (row, other) in values.chunks_exact_mut(shape[1]).zip(others) {
        match *other {
            [single] => row.iter_mut().for_each(|value| *value = combine(*value, single)),
            _ => row.iter_mut().zip(other).for_each(|(value, other)| *value = combine(*value, *other)),
        }
    }
    matrix
}

/// An architecture clones what it uses twice, so a clone must be cheap.
impl Algebra for Arc<Matrix> {
    fn product(self, other: Self) -> Self {
        self.view().product(other.view()).into()
    }

    fn plus(self, other: Self) -> Self {
        paired(self, &other, |a, b| a + b)
    }

    fn times(self, other: Self) -> Self {
        paired(self, &other, |a, b| a * b)
    }

    fn scaled(self, factor: f32) -> Self {
        each(self, |value| value * factor)
    }

    fn relu(self) -> Self {
        each(self, |value| value.max(0.0))
    }

    fn limited(self, limit: f32) -> Self {
        each(self, |value| value.clamp(-limit, limit))
    }

    fn exponential(self) -> Self {
        each(self, f32::exp)
    }

    fn logarithm(self) -> Self {
        each(self, f32::ln)
    }

    fn row_sums(self) -> Self {
        Matrix { shape: [self.shape[0], 1], values: self.rows().map(|row| row.iter().sum()).collect() }.into()
    }

    fn rows_at(self, positions: &[usize]) -> Self {
        let width = self.shape[1];
        let mut values = Vec::with_capacity(positions.len() * width);
        positions.iter().for_each(|position| values.extend_from_slice(&self.values[position * width..][..width]));
        Matrix { shape: [positions.len(), width], values }.into()
    }

    fn summed_at(self, positions: &[usize], count: usize) -> Self {
        self.rows_summed_at(positions, count).into()
    }
}
