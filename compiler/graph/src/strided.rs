//! Affine walks over weights: the quick ways to fold layouts, scales and matrix products.

/// A transposition reads this many columns of all rows at a time, so that their cache lines are used whole.
const COLUMNS: usize = 32;

/// An affine walk over a flat buffer.
pub(crate) struct Walk {
    pub offset: i64,
    pub strides: Vec<i64>,
}

impl Walk {
    /// Where each row of a result of this shape starts in the source.
    fn row_starts(&self, shape: &[i64]) -> Vec<i64> {
        shape[..shape.len() - 1].iter().zip(&self.strides).fold(vec![self.offset], |starts, (&extent, &stride)| {
            starts.into_iter().flat_map(|start| (0..extent).map(move |step| start + step * stride)).collect()
        })
    }

    /// The elements of `values` for a result of this shape.
    pub fn gather<T: Copy + Default>(&self, values: &[T], shape: &[i64]) -> Vec<T> {
        let mut out = vec![T::default(); shape.iter().product::<i64>() as usize];
        self.merge_into(values, shape, &mut out, |out, value| *out = value);
        out
    }

    /// Calls `combine` on each element of `out`, which has this shape, and the element of `values` for it.
    pub fn merge_into<T: Copy>(&self, values: &[T], shape: &[i64], out: &mut [T], combine: impl Fn(&mut T, T)) {
        let length = shape[shape.len() - 1] as usize;
        let stride = self.strides[shape.len() - 1];
        let starts = self.row_starts(shape);
        let columns = if stride.abs() > 1 { COLUMNS } else { length };
        for first in (0..length).step_by(columns) {
            for (row, start) in out.chunks_mut(length).zip(&starts) {
                for (out, column) in row[first..].iter_mut().take(columns).zip(first as i64..) {
                    combine(out, values[(start + column * stride) as usize]);
                }
            }
        }
    }
}

/// For each element of this shape, the sum of `terms` products of `x` along `a` and `y` along `b`. Like the
/// interpreter, it sums in double precision.
pub(crate) fn products([a, b]: [&Walk; 2], [x, y]: [&[f32]; 2], shape: &[i64], terms: i64) -> Vec<f32> {
    let column = shape.len() - 1;
    let term = shape.len();
    let mut result = Vec::new();
    let mut sums = vec![0.0f64; shape[column] as usize];
    for (i, j) in a.row_starts(shape).into_iter().zip(b.row_starts(shape)) {
        sums.fill(0.0);
        for k in 0..terms {
            let i = i + k * a.strides[term];
            let j = j + k * b.strides[term];
            for (sum, n) in sums.iter_mut().zip(0..) {
                *sum += f64::from(x[(i + n * a.strides[column]) as usize] * y[(j + n * b.strides[column]) as usize]);
            }
        }
        result.extend(sums.iter().map(|&sum| sum as f32));
    }
    result
}
