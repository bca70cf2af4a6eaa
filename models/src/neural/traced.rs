//! Gradients on the CPU. Each operation computes its result at once, and notes how to pass a gradient back.

use std::cell::RefCell;
use std::sync::Arc;

use super::algebra::Algebra;
use super::matrix::{Matrix, paired};

/// From the gradient of a result to that of one operand.
type Rule = Box<dyn FnOnce(Arc<Matrix>) -> Arc<Matrix>>;

/// For each value that depends on a parameter, those of its operands that do too, each with its rule.
#[derive(Default)]
pub(super) struct Trace(RefCell<Vec<Vec<(usize, Rule)>>>);

/// A matrix, and its position in the trace if it depends on a parameter.
#[derive(Clone)]
pub(super) struct Traced<'a> {
    trace: &'a Trace,
    position: Option<usize>,
    pub value: Arc<Matrix>,
}

impl Trace {
    pub fn constant(&self, matrix: Matrix) -> Traced<'_> {
        Traced { trace: self, position: None, value: matrix.into() }
    }

    pub fn parameter(&self, value: Arc<Matrix>) -> Traced<'_> {
        self.push(value, Vec::new())
    }

    fn push(&self, value: Arc<Matrix>, operands: Vec<(usize, Rule)>) -> Traced<'_> {
        let mut values = self.0.borrow_mut();
        values.push(operands);
        Traced { trace: self, position: Some(values.len() - 1), value }
    }

    /// The gradient of each of `parameters`, given that of `output`. It uses the trace up.
    pub fn gradients(&self, output: &Traced, slopes: Matrix, parameters: &[Traced]) -> Vec<Matrix> {
        let values = self.0.take();
        let mut gradients: Vec<Option<Arc<Matrix>>> = vec![None; values.len()];
        if let Some(position) = output.position {
            gradients[position] = Some(slopes.into());
        }
        // Users come after their operands, so going backwards meets each value with its gradient complete.
        for (position, operands) in values.into_iter().enumerate().rev().filter(|(_, it)| !it.is_empty()) {
            let Some(gradient) = gradients[position].take() else { continue };
            // The last operand gets the gradient itself, and so can change it in place.
            let copies = std::iter::repeat_n(gradient, operands.len());
            for ((operand, rule), gradient) in operands.into_iter().zip(copies) {
                let part = rule(gradient);
                gradients[operand] = Some(match gradients[operand].take() {
                    Some(sum) => sum.plus(part),
                    None => part,
                });
            }
        }
        let of = |parameter: &Traced| match parameter.position.and_then(|position| gradients[position].take()) {
            Some(gradient) => Arc::unwrap_or_clone(gradient),
            None => Matrix::zeros(parameter.value.shape),
        };
        parameters.iter().map(of).collect()
    }
}

impl Traced<'_> {
    /// This value as an operand, unless it needs no gradient.
    fn operand(&self, rule: impl FnOnce(Arc<Matrix>) -> Arc<Matrix> + 'static) -> Option<(usize, Rule)> {
        Some((self.position?, Box::new(rule)))
    }

    /// The result of `compute` on this value.
    fn then<const N: usize>(
        self,
        operands: [Option<(usize, Rule)>; N],
        compute: impl FnOnce(Arc<Matrix>) -> Arc<Matrix>,
    ) -> Self {
        let operands: Vec<_> = operands.into_iter().flatten().collect();
        let value = compute(self.value);
        if operands.is_empty() { Self { value, ..self } } else { self.trace.push(value, operands) }
    }

    /// An operation on each element, where `rule` takes the result's gradient and the result.
    fn each(self, compute: impl FnOnce(Arc<Matrix>) -> Arc<Matrix>, rule: impl Fn(f32, f32) -> f32 + 'static) -> Self {
        let value = compute(self.value);
        let result = Arc::clone(&value);
        let same = Self { value, ..self };
        let operand = same.operand(move |gradient| paired(gradient, &result, rule));
        same.then([operand], |value| value)
    }
}

/// The gradient of an operand of this shape, which was repeated if it is one row or one column.
fn summed_to(shape: [usize; 2], mut gradient: Arc<Matrix>) -> Arc<Matrix> {
    if gradient.shape[0] != shape[0] {
        gradient = gradient.column_sums().into();
    }
    if gradient.shape[1] != shape[1] { gradient.row_sums() } else { gradient }
}

impl Algebra for Traced<'_> {
    fn product(self, other: Self) -> Self {
        let [a, b] = [&self, &other].map(|it| Arc::clone(&it.value));
        let operands = [
            self.operand(move |gradient| gradient.view().product(b.view().transposed()).into()),
            other.operand(move |gradient| a.view().transposed().product(gradient.view()).into()),
        ];
        self.then(operands, |a| a.product(other.value))
    }

    fn plus(self, other: Self) -> Self {
        let shape = other.value.shape;
        let operands = [other.operand(move |gradient| summed_to(shape, gradient)), self.operand(|gradient| gradient)];
        self.then(operands, |a| a.plus(other.value))
    }

    fn times(self, other: Self) -> Self {
        let [a, b] = [&self, &other].map(|it| Arc::clone(&it.value));
        let shape = b.shape;
        let operands = [
            other.operand(move |gradient| summed_to(shape, gradient.times(a))),
            self.operand(move |gradient| gradient.times(b)),
        ];
        self.then(operands, |a| a.times(other.value))
    }

    fn scaled(self, factor: f32) -> Self {
        let operand = self.operand(move |gradient| gradient.scaled(factor));
        self.then([operand], |a| a.scaled(factor))
    }

    fn relu(self) -> Self {
        self.each(Algebra::relu, |gradient, result| if result > 0.0 { gradient } else { 0.0 })
    }

    fn limited(self, limit: f32) -> Self {
        self.each(|a| a.limited(limit), move |gradient, result| if result.abs() < limit { gradient } else { 0.0 })
    }

    fn exponential(self) -> Self {
        self.each(Algebra::exponential, |gradient, result| gradient * result)
    }

    fn logarithm(self) -> Self {
        let a = Arc::clone(&self.value);
        let operand = self.operand(move |gradient| paired(gradient, &a, |gradient, a| gradient / a));
        self.then([operand], Algebra::logarithm)
    }

    fn row_sums(self) -> Self {
        let shape = self.value.shape;
        let operand = self.operand(move |gradient| Arc::new(Matrix::zeros(shape)).plus(gradient));
        self.then([operand], Algebra::row_sums)
    }

    fn rows_at(self, positions: &[usize]) -> Self {
        let count = self.value.shape[0];
        let kept = positions.to_vec();
        let operand = self.operand(move |gradient| gradient.summed_at(&kept, count));
        self.then([operand], |a| a.rows_at(positions))
    }

    fn summed_at(self, positions: &[usize], count: usize) -> Self {
        let kept = positions.to_vec();
        let operand = self.operand(move |gradient| gradient.rows_at(&kept));
        self.then([operand], |a| a.summed_at(positions, count))
    }
}
