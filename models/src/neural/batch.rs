//! Programs as matrices.

use std::sync::LazyLock;

use foresee_featurize::{Features, Schema};

use super::matrix::Matrix;
use crate::bundle::log_efficiency;

/// An input is kept within this many spreads of the mean, so that a task unlike any seen does not blow up a score.
const MAX_INPUT: f32 = 6.0;
/// Added to a column's deviation, or one that hardly varied in training would be magnified without bound.
const LEAST_SPREAD: f64 = 0.1;

/// The column with a statement's share of its program's estimated time.
static SHARE: LazyLock<usize> =
    LazyLock::new(|| Schema::current().position("roofline.share").expect("the schema has this column"));

#[derive(Clone, Copy)]
pub(super) enum ScalingMethod {
    /// Divides a column by its largest value, as TenSet does.
    ByLargest,
    /// Gives a column a mean of 0 and a spread near 1.
    Standardized,
}

/// An input is its column less `shift`, times `scale`.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Scaling {
    pub shift: Matrix,
    pub scale: Matrix,
}

impl Scaling {
    /// For the first `width` columns of `programs`.
    pub fn new<'a>(method: ScalingMethod, width: usize, programs: impl Iterator<Item = &'a Features>) -> Self {
        let mut count = 0.0;
        let mut totals = vec![[0.0_f64; 3]; width];
        for row in programs.flat_map(Features::rows) {
            count += 1.0;
            for ([sum, squares, largest], &value) in totals.iter_mut().zip(row).filter(|it| it.1.is_finite()) {
                let value = f64::from(value);
                *sum += value;
                *squares += value * value;
                *largest = largest.max(value.abs());
            }
        }
        let column = |[sum, squares, largest]: [f64; 3]| {
            let mean = sum / f64::max(count, 1.0);
            let deviation = (squares / f64::max(count, 1.0) - mean * mean).max(0.0).sqrt();
            let (shift, spread) = match method {
                ScalingMethod::ByLargest => (0.0, if largest > 0.0 { largest } else { 1.0 }),
                ScalingMethod::Standardized => (mean, deviation + LEAST_SPREAD),
            };
            (shift as f32, (1.0 / spread) as f32)
        };
        let (shift, scale) = totals.into_iter().map(column).unzip();
        Self { shift: Matrix { shape: [1, width], values: shift }, scale: Matrix { shape: [1, width], values: scale } }
    }
}

/// Some programs, with their rows stacked.
pub(super) struct Batch {
    /// The scaled inputs.
    pub rows: Matrix,
    /// For each row, its share of its program's estimated time.
    pub shares: Matrix,
    /// For each row, the position of its family.
    pub families: Vec<usize>,
    /// For each program, the logarithm of its estimated efficiency.
    pub log_efficiencies: Matrix,
    /// For each row, the position of its program.
    pub owners: Vec<usize>,
}

impl Batch {
    /// Each program comes with the position of its family.
    pub fn new<'a>(scaling: &Scaling, programs: impl Iterator<Item = (&'a Features, usize)>) -> Self {
        let Scaling { shift, scale } = scaling;
        let share = *SHARE;
        let mut rows = Vec::new();
        let mut shares = Vec::new();
        let mut efficiencies = Vec::new();
        let mut families = Vec::new();
        let mut owners = Vec::new();
        for (owner, (features, family)) in programs.enumerate() {
            efficiencies.push(log_efficiency(features));
            for row in features.rows() {
                let scaled = row.iter().zip(&shift.values).zip(&scale.values).map(|((x, by), times)| (x - by) * times);
                rows.extend(scaled.map(|x| if x.is_nan() { 0.0 } else { x.clamp(-MAX_INPUT, MAX_INPUT) }));
                shares.push(row[share].max(1e-6));
                families.push(family);
                owners.push(owner);
            }
        }
        let matrix = |values: Vec<f32>, width| Matrix { shape: [values.len() / width, width], values };
        Self {
            rows: matrix(rows, shift.values.len()),
            shares: matrix(shares, 1),
            families,
            log_efficiencies: matrix(efficiencies, 1),
            owners,
        }
    }
}
