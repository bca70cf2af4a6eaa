//! Quick loops that bring weights into the narrow forms that kernels read.

use foresee_program::{DType, Data, Tensor};

/// What turns an unsigned byte into the signed one that is 128 less, and back.
pub(crate) const SIGN_BIT: u8 = 0x80;

/// A change of one constant's elements.
#[derive(Clone, Copy)]
pub(crate) enum Narrowing {
    /// 8-bit integers as bytes. Signed ones gain 128.
    Bytes { is_signed: bool },
    /// Floats as the 16-bit type that they came from.
    Halves(DType),
    /// Matrices of bytes, with every four rows as one row of words. Each byte loses 128, and missing rows are 0.
    Words { rows: usize, columns: usize },
    /// The sum of each column of a matrix of bytes.
    ColumnSums { columns: usize },
    /// Every four bytes as a word.
    Joined,
}

impl Narrowing {
    pub fn dtype(self) -> DType {
        match self {
            Self::Bytes { .. } => DType::U8,
            Self::Halves(dtype) => dtype,
            Self::Words { .. } | Self::ColumnSums { .. } | Self::Joined => DType::I32,
        }
    }

    pub fn apply(self, source: &Tensor) -> Data {
        match self {
            Self::Bytes { is_signed } => bytes(source.scalars().map(|it| it.to_i64() as u8), is_signed),
            Self::Halves(dtype) => Tensor::collect(&source.shape, dtype, source.scalars()).data,
            Self::Words { rows, columns } => {
                let groups = source.bytes().chunks(rows * columns).flat_map(|matrix| matrix.chunks(4 * columns));
                Data::I32(groups.flat_map(|group| interleaved(group, columns)).collect())
            }
            Self::ColumnSums { columns } => {
                let mut sums = vec![0; columns];
                for row in source.bytes().chunks(columns) {
                    sums.iter_mut().zip(row).for_each(|(sum, &byte)| *sum += i32::from(byte));
                }
                Data::I32(sums)
            }
            Self::Joined => Tensor::from_bytes(&[source.elements() as i64 / 4], DType::I32, source.bytes()).data,
        }
    }
}

/// The bytes for 8-bit integers with these bits.
pub(crate) fn bytes(bits: impl Iterator<Item = u8>, is_signed: bool) -> Data {
    let flipped = if is_signed { SIGN_BIT } else { 0 };
    Data::U8(bits.map(|bits| bits ^ flipped).collect())
}

/// A word for each column of up to four rows.
fn interleaved(rows: &[u8], columns: usize) -> Vec<i32> {
    let mut words = vec![0; columns];
    for (place, row) in rows.chunks(columns).enumerate() {
        words.iter_mut().zip(row).for_each(|(word, byte)| *word |= i32::from(byte ^ SIGN_BIT) << (8 * place));
    }
    words
}
