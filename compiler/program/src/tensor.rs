//! Tensors in memory.

use crate::{DType, Scalar};
use half::slice::HalfFloatSliceExt;
use half::{bf16, f16};

/// The elements of a tensor, in row-major order.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs, reason = "one for each DType")]
pub enum Data {
    F32(Vec<f32>),
    F64(Vec<f64>),
    I64(Vec<i64>),
    Bool(Vec<bool>),
    U8(Vec<u8>),
    F16(Vec<f16>),
    BF16(Vec<bf16>),
    I32(Vec<i32>),
}

/// A shape and its elements.
#[derive(Clone, Debug, PartialEq)]
pub struct Tensor {
    /// The extent of each axis.
    pub shape: Vec<i64>,
    /// As many elements as the shape's product.
    pub data: Data,
}

/// A tensor in another's memory.
#[derive(Clone, Copy, Debug)]
pub struct View<'a> {
    /// The extent of each axis.
    pub shape: &'a [i64],
    /// The element type.
    pub dtype: DType,
    /// The elements in row-major order, aligned for their type.
    pub bytes: &'a [u8],
}

impl<'a> From<&'a Tensor> for View<'a> {
    fn from(tensor: &'a Tensor) -> Self {
        Self { shape: &tensor.shape, dtype: tensor.dtype(), bytes: tensor.bytes() }
    }
}

impl Tensor {
    /// A tensor of float32.
    pub fn f32(shape: &[i64], values: Vec<f32>) -> Self {
        Self { shape: shape.to_vec(), data: Data::F32(values) }
    }

    /// A tensor of float64.
    pub fn f64(shape: &[i64], values: Vec<f64>) -> Self {
        Self { shape: shape.to_vec(), data: Data::F64(values) }
    }

    /// A tensor of these values, each converted to `dtype`.
    pub fn collect(shape: &[i64], dtype: DType, values: impl Iterator<Item = Scalar>) -> Self {
        let data = match dtype {
            DType::F32 => Data::F32(values.map(Scalar::to_f32).collect()),
            DType::F64 => Data::F64(values.map(Scalar::to_f64).collect()),
            DType::I64 => Data::I64(values.map(Scalar::to_i64).collect()),
            DType::Bool => Data::Bool(values.map(Scalar::to_bool).collect()),
            DType::U8 => Data::U8(values.map(|value| value.to_f32() as u8).collect()),
            DType::F16 => Data::F16(values.map(|value| f16::from_f32(value.to_f32())).collect()),
            DType::BF16 => Data::BF16(values.map(|value| bf16::from_f32(value.to_f32())).collect()),
            DType::I32 => Data::I32(values.map(|value| value.to_i64() as i32).collect()),
        };
        Self { shape: shape.to_vec(), data }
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
        fn each<T, const N: usize>(bytes: &[u8], decode: impl Fn([u8; N]) -> T) -> Vec<T> {
            bytes.as_chunks().0.iter().map(|&chunk| decode(chunk)).collect()
        }
        let data = match dtype {
            DType::F32 => Data::F32(each(bytes, f32::from_ne_bytes)),
            DType::F64 => Data::F64(each(bytes, f64::from_ne_bytes)),
            DType::I64 => Data::I64(each(bytes, i64::from_ne_bytes)),
            DType::Bool => Data::Bool(each(bytes, |[byte]| byte != 0)),
            DType::U8 => Data::U8(bytes.to_vec()),
            DType::F16 => Data::F16(each(bytes, f16::from_ne_bytes)),
            DType::BF16 => Data::BF16(each(bytes, bf16::from_ne_bytes)),
            DType::I32 => Data::I32(each(bytes, i32::from_ne_bytes)),
        };
        Self { shape: shape.to_vec(), data }
    }

    /// The element type.
    pub fn dtype(&self) -> DType {
        match self.data {
            Data::F32(_) => DType::F32,
            Data::F64(_) => DType::F64,
            Data::I64(_) => DType::I64,
            Data::Bool(_) => DType::Bool,
            Data::U8(_) => DType::U8,
            Data::F16(_) => DType::F16,
            Data::BF16(_) => DType::BF16,
            Data::I32(_) => DType::I32,
        }
    }

    /// The number of elements held.
    pub fn elements(&self) -> usize {
        self.bytes().len() / self.dtype().bytes()
    }

    /// The element at a row-major position, which must be in range.
    pub fn at(&self, position: usize) -> Scalar {
        match &self.data {
            Data::F32(values) => Scalar::F32(values[position]),
            Data::F64(values) => Scalar::F64(values[position]),
            Data::I64(values) => Scalar::I64(values[position]),
            Data::Bool(values) => Scalar::Bool(values[position]),
            Data::U8(values) => Scalar::U8(values[position]),
            Data::F16(values) => Scalar::F16(values[position]),
            Data::BF16(values) => Scalar::BF16(values[position]),
            Data::I32(values) => Scalar::I32(values[position]),
        }
    }

    /// Every element, in row-major order.
    pub fn scalars(&self) -> impl ExactSizeIterator<Item = Scalar> + Clone {
        (0..self.elements()).map(|position| self.at(position))
    }

    /// The elements as native-endian bytes.
    pub fn bytes(&self) -> &[u8] {
        match &self.data {
            Data::F32(values) => bytemuck::cast_slice(values),
            Data::F64(values) => bytemuck::cast_slice(values),
            Data::I64(values) => bytemuck::cast_slice(values),
            Data::Bool(values) => bytemuck::cast_slice(values),
            Data::U8(values) => values,
            Data::F16(values) => bytemuck::cast_slice(values.reinterpret_cast()),
            Data::BF16(values) => bytemuck::cast_slice(values.reinterpret_cast()),
            Data::I32(values) => bytemuck::cast_slice(values),
        }
    }

    /// The elements, if they are float32.
    pub fn as_f32(&self) -> Option<&[f32]> {
        match &self.data {
            Data::F32(values) => Some(values),
            _ => None,
        }
    }

    /// The elements, if they are float64.
    pub fn as_f64(&self) -> Option<&[f64]> {
        match &self.data {
            Data::F64(values) => Some(values),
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
