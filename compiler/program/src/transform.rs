//! What a variant does to a constant input when the library is built.

use crate::scalar::pair;
use crate::{DType, Data, Float, Stage, Tensor};
use serde::{Deserialize, Serialize};

/// A change to one constant input of float32, which is given by its position among the task's inputs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
#[allow(missing_docs, reason = "each variant says what its fields are")]
pub enum WeightTransform {
    /// Multiplies one axis by a matrix, which has a row for each new index and a column for each old one.
    Matrix { input: usize, axis: usize, matrix: Vec<Vec<Float>> },
    /// Halves one axis: each element of its first half and that of the second become a [word](crate::BinaryOp::Pair).
    Pairs { input: usize, paired_axis: usize },
}

impl WeightTransform {
    /// The position of the input that it changes.
    pub fn input(&self) -> usize {
        let (Self::Matrix { input, .. } | Self::Pairs { input, .. }) = self;
        *input
    }

    /// Gives `stage` the shape and the type that it has afterwards, if the transform fits it.
    pub fn describe(&self, stage: &mut Stage) -> Option<()> {
        (stage.is_constant() && stage.dtype == DType::F32).then_some(())?;
        match self {
            Self::Matrix { axis, matrix, .. } => {
                let extent = stage.shape.get_mut(*axis)?;
                (!matrix.is_empty() && matrix.iter().all(|row| row.len() as i64 == *extent)).then_some(())?;
                *extent = matrix.len() as i64;
            }
            Self::Pairs { paired_axis, .. } => {
                *stage.shape.get_mut(*paired_axis).filter(|extent| **extent % 2 == 0)? /= 2;
                stage.dtype = DType::I32;
            }
        }
        Some(())
    }

    pub(crate) fn apply(&self, values: &[f32], shape: &[i64]) -> Tensor {
        let (Self::Matrix { axis, .. } | Self::Pairs { paired_axis: axis, .. }) = *self;
        let inner = shape[axis + 1..].iter().product::<i64>() as usize;
        let planes = values.chunks(shape[axis] as usize * inner);
        let (extent, data) = match self {
            Self::Matrix { matrix, .. } => {
                let mut result = vec![0.0; planes.len() * matrix.len() * inner];
                planes.zip(result.chunks_mut(matrix.len() * inner)).for_each(|(from, to)| multiply(matrix, from, to));
                (matrix.len() as i64, Data::F32(result))
            }
            Self::Pairs { .. } => {
                let halves = planes.flat_map(|plane| plane.iter().zip(&plane[plane.len() / 2..]));
                (shape[axis] / 2, Data::I32(halves.map(|(&low, &high)| pair(low, high)).collect()))
            }
        };
        Tensor { shape: [&shape[..axis], &[extent], &shape[axis + 1..]].concat(), data }
    }
}

/// Adds `matrix` times the rows of `from` to the rows of `to`.
fn multiply(matrix: &[Vec<Float>], from: &[f32], to: &mut [f32]) {
    let width = to.len() / matrix.len();
    for (row, to) in matrix.iter().zip(to.chunks_mut(width)) {
        for (factor, from) in row.iter().map(|factor| factor.get()).zip(from.chunks(width)) {
            if factor != 0.0 {
                to.iter_mut().zip(from).for_each(|(to, from)| *to += factor * from);
            }
        }
    }
}
