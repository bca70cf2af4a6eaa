//! The operations that networks are made of. One definition then runs on plain matrices, on burn and on a tape.

/// A matrix. In `plus` and `times`, `other` may be one row or one column, which is repeated.
pub(super) trait Algebra: Clone {
    fn product(self, other: Self) -> Self;
    fn plus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;
    fn scaled(self, factor: f32) -> Self;
    fn relu(self) -> Self;
    /// Each element, kept within `limit` of zero.
    fn limited(self, limit: f32) -> Self;
    fn exponential(self) -> Self;
    fn logarithm(self) -> Self;
    /// A column with the sum of each row.
    fn row_sums(self) -> Self;
    /// The rows at `positions`.
    fn rows_at(self, positions: &[usize]) -> Self;
    /// `count` rows, to which each row is added at its entry of `positions`.
    fn summed_at(self, positions: &[usize], count: usize) -> Self;
}
