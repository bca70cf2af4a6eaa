//! Which sums are too long to keep their digits, and how to cut them into blocks.

use foresee_program::{DType, ReduceOp, Size};

use super::graph::Compute;
use crate::shapes::MAX_RANK;

/// A running float32 sum of like terms rounds the same way at every step. Up to here it keeps four digits.
const MAX_RUNNING_TERMS: i64 = 5120;
/// The most terms in one block of a longer sum.
const BLOCK_TERMS: i64 = 2048;

/// Whether a node of this type and shape is a sum that must be taken in blocks.
pub(super) fn is_long(compute: &Compute, dtype: DType, shape: &[Size]) -> bool {
    compute.reduction.as_ref().is_some_and(|sum| {
        (sum.op, dtype) == (ReduceOp::Sum, DType::F32)
            && sum.extents.iter().product::<Size>().most() > MAX_RUNNING_TERMS
            && shape.len() + Blocks::of(&sum.extents).counts.len() <= MAX_RANK
    })
}

/// The axes of a long sum, cut in one of them.
pub(super) struct Blocks {
    /// The axes that count blocks. The last is the outer part of the axis that is cut.
    pub counts: Vec<Size>,
    /// The axes of one block. The first is the inner part.
    pub extents: Vec<Size>,
}

impl Blocks {
    pub fn of(extents: &[Size]) -> Blocks {
        let terms_from = |axis: usize| extents[axis..].iter().product::<Size>().most();
        let cut = (0..extents.len()).rfind(|&axis| terms_from(axis) > BLOCK_TERMS).unwrap_or(0);
        let longest = BLOCK_TERMS / terms_from(cut + 1);
        // A length that divides the axis spares the last block a guard.
        let length = (longest / 8 + 1..=longest)
            .rfind(|length| extents[cut].exact_quotient(*length).is_some())
            .unwrap_or(longest);
        let count = extents[cut].div_ceil(length);
        Blocks {
            counts: [&extents[..cut], &[count]].concat(),
            extents: [&[length.into()], &extents[cut + 1..]].concat(),
        }
    }
}
