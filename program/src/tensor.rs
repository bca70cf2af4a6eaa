//! Tensors in memory.

use crate::DType;

/// The elements of a tensor, in row-major order.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs, reason = "one for each DType")]
pub enum Data {
    F32(Vec<f32>),
    I64(Vec<i64>),
    Bool(Vec<bool>),
}

/// A shape and its elements.
#[derive(Clone, Debug, PartialEq)]
pub struct Tensor {
    /// The extent of each axis.
    pub shape: Vec<i64>,
    /// As many elements as the shape's product.
    pub data: Data,
}

impl Tensor {
    /// A tensor of floats.
    pub fn f32(shape: &[i64], values: Vec<f32>) -> Self {
        Self { shape: shape.to_vec(), data: Data::F32(values) }
    }

    /// A tensor of integers.
    pub fn i64(shape: &[i64], values: Vec<i64>) -> Self {
        Self { shape: shape.to_vec(), data: Data::I64(values) }
    }

    /// A tensor of booleans.
    pub fn bool(shape: &[i64], values: Vec<bool>) -> Self {
        Self { shape: shape.to_vec(), data: Data::Bool(values) }
    }

    /// Copies elements from native-endian bytes.
    pub fn from_bytes(shape: &[i64], dtype: DType, bytes: &[u8]) -> Self {
        match dtype {
            DType::F32 => Self::f32(shape, bytes.as_chunks().0.iter().map(|&b| f32::from_ne_bytes(b)).collect()),
            DType::I64 => Self::i64(shape, bytes.as_chunks().0.iter().map(|&b| i64::from_ne_bytes(b)).collect()),
            DType::Bool => Self::bool(shape, bytes.iter().map(|&byte| byte != 0).collect()),
        }
    }

    /// The element type.
    pub fn dtype(&self) -> DType {
        match self.data {
            Data::F32(_) => DType::F32,
            Data::I64(_) => DType::I64,
            Data::Bool(_) => DType::Bool,
        }
    }

    /// The number of elements held.
    pub fn elements(&self) -> usize {
        self.bytes().len() / self.dtype().bytes()
    }

    /// The elements as native-endian bytes.
    pub fn bytes(&self) -> &[u8] {
        match &self.data {
            Data::F32(values) => bytemuck::cast_slice(values),
            Data::I64(values) => bytemuck::cast_slice(values),
            Data::Bool(values) => bytemuck::cast_slice(values),
        }
    }

    /// The elements, if they are floats.
    pub fn as_f32(&self) -> Option<&[f32]> {
        match &self.data {
            Data::F32(values) => Some(values),
            _ => None,
        }
    }

    /// The elements, if they are integers.
    pub fn as_i64(&self) -> Option<&[i64]> {
        match &self.data {
            Data::I64(values) => Some(values),
            _ => None,
        }
    }
}
