//! Records what a network computes, so that a GPU can run it forwards, and then backwards for the gradients.

use std::cell::RefCell;

use super::algebra::Algebra;
use super::matrix::Matrix;

/// What is done to each element, as in `networks.cu`.
#[derive(Clone, Copy)]
pub(super) enum Formula {
    Add,
    Multiply,
    Scale,
    Clamp,
    Exp,
    Log,
}

/// Where a matrix lies, counted in floats among the inputs or among the results.
#[derive(Clone, Copy)]
pub(super) struct Slot {
    pub is_input: bool,
    pub at: usize,
    pub shape: [usize; 2],
    /// Whether it depends on a parameter, and so needs a gradient.
    pub learns: bool,
}

impl Slot {
    pub fn elements(self) -> usize {
        self.shape[0] * self.shape[1]
    }
}

pub(super) enum Operation {
    Product(Slot, Slot),
    /// With its operands, of which there may be one, and its constants.
    Each(Formula, Vec<Slot>, [f32; 2]),
    /// With the position of the rows that each row of the result sums, and of the reverse, in the recorded lists.
    Gather(Slot, [usize; 2]),
}

#[derive(Default)]
pub(super) struct Recording {
    pub inputs: Vec<f32>,
    pub lists: Vec<i32>,
    /// Each with its result.
    pub operations: Vec<(Slot, Operation)>,
    /// The floats of all results.
    pub results: usize,
}

impl Recording {
    /// Lays out the second members of `pairs` by their first ones, which are under `count`, as `fs_gather` reads them.
    fn add_lists(&mut self, count: usize, mut pairs: Vec<(usize, usize)>) -> usize {
        let at = self.lists.len();
        pairs.sort_unstable();
        let start = |row| count + 1 + pairs.partition_point(|pair| pair.0 < row);
        self.lists.extend((0..=count).map(start).chain(pairs.iter().map(|pair| pair.1)).map(|entry| entry as i32));
        at
    }
}

#[derive(Default)]
pub(super) struct Tape(pub RefCell<Recording>);

impl Tape {
    pub fn input(&self, matrix: Matrix, learns: bool) -> Value<'_> {
        let inputs = &mut self.0.borrow_mut().inputs;
        let slot = Slot { is_input: true, at: inputs.len(), shape: matrix.shape, learns };
        inputs.extend(matrix.values);
        Value { tape: self, slot }
    }

    fn ones(&self, shape: [usize; 2]) -> Value<'_> {
        self.input(Matrix { shape, values: vec![1.0; shape[0] * shape[1]] }, false)
    }

    fn record(&self, shape: [usize; 2], learns: bool, operation: Operation) -> Value<'_> {
        let recording = &mut *self.0.borrow_mut();
        let slot = Slot { is_input: false, at: recording.results, shape, learns };
        recording.results += slot.elements();
        recording.operations.push((slot, operation));
        Value { tape: self, slot }
    }
}

/// A matrix on a tape.
#[derive(Clone, Copy)]
pub(super) struct Value<'a> {
    tape: &'a Tape,
    pub slot: Slot,
}

impl Value<'_> {
    fn each(self, formula: Formula, constants: [f32; 2]) -> Self {
        self.tape.record(self.slot.shape, self.slot.learns, Operation::Each(formula, vec![self.slot], constants))
    }

    fn paired(self, formula: Formula, mut other: Self) -> Self {
        // A product with ones repeats a row or a column, and its gradient is the sum that repeating needs.
        let [rows, columns] = self.slot.shape;
        if other.slot.shape[0] != rows {
            other = self.tape.ones([rows, 1]).product(other);
        }
        if other.slot.shape[1] != columns {
            other = other.product(self.tape.ones([1, columns]));
        }
        let operation = Operation::Each(formula, vec![self.slot, other.slot], [0.0; 2]);
        self.tape.record(self.slot.shape, self.slot.learns || other.slot.learns, operation)
    }

    /// `count` rows. Each of `pairs` names one of those, and a row of `self` to add to it.
    fn gathered(self, count: usize, pairs: Vec<(usize, usize)>) -> Self {
        let reverse = pairs.iter().map(|&(to, from)| (from, to)).collect();
        let lists = [(count, pairs), (self.slot.shape[0], reverse)];
        let lists = lists.map(|(count, pairs)| self.tape.0.borrow_mut().add_lists(count, pairs));
        self.tape.record([count, self.slot.shape[1]], self.slot.learns, Operation::Gather(self.slot, lists))
    }
}

impl Algebra for Value<'_> {
    fn product(self, other: Self) -> Self {
        let a = self.slot;
        let b = other.slot;
        self.tape.record([a.shape[0], b.shape[1]], a.learns || b.learns, Operation::Product(a, b))
    }

    fn plus(self, other: Self) -> Self {
        self.paired(Formula::Add, other)
    }

    fn times(self, other: Self) -> Self {
        self.paired(Formula::Multiply, other)
    }

    fn scaled(self, factor: f32) -> Self {
        self.each(Formula::Scale, [factor, 0.0])
    }

    fn relu(self) -> Self {
        self.each(Formula::Clamp, [0.0, f32::INFINITY])
    }

    fn limited(self, limit: f32) -> Self {
        self.each(Formula::Clamp, [-limit, limit])
    }

    fn exponential(self) -> Self {
        self.each(Formula::Exp, [0.0; 2])
    }

    fn logarithm(self) -> Self {
        self.each(Formula::Log, [0.0; 2])
    }

    fn row_sums(self) -> Self {
        self.product(self.tape.ones([self.slot.shape[1], 1]))
    }

    fn rows_at(self, positions: &[usize]) -> Self {
        self.gathered(positions.len(), positions.iter().copied().enumerate().collect())
    }

    fn summed_at(self, positions: &[usize], count: usize) -> Self {
        self.gathered(count, positions.iter().copied().zip(0..).collect())
    }
}
