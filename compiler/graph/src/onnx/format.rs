//! ONNX's element types, and the types that they are computed in.

use std::ops::RangeInclusive;

use foresee_program::{DType, Data, UnaryOp};
use half::{bf16, f16};

use crate::error::{Lowered, refuse};

/// The values of ONNX's `TensorProto.DataType` that are supported.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum DataType {
    Float32 = 1,
    Uint8 = 2,
    Int8 = 3,
    Uint16 = 4,
    Int16 = 5,
    Int32 = 6,
    Int64 = 7,
    Bool = 9,
    Float16 = 10,
    Float64 = 11,
    Uint32 = 12,
    Uint64 = 13,
    Bfloat16 = 16,
}

/// An ONNX element type that can be computed with.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Format {
    pub(super) data_type: DataType,
    pub name: &'static str,
    pub(super) bytes: usize,
    pub dtype: DType,
}

const FORMATS: [Format; 13] = {
    const fn format(data_type: DataType, name: &'static str, bytes: usize, dtype: DType) -> Format {
        Format { data_type, name, bytes, dtype }
    }
    [
        format(DataType::Float32, "float32", 4, DType::F32),
        format(DataType::Uint8, "uint8", 1, DType::I64),
        format(DataType::Int8, "int8", 1, DType::I64),
        format(DataType::Uint16, "uint16", 2, DType::I64),
        format(DataType::Int16, "int16", 2, DType::I64),
        format(DataType::Int32, "int32", 4, DType::I64),
        format(DataType::Int64, "int64", 8, DType::I64),
        format(DataType::Bool, "bool", 1, DType::Bool),
        format(DataType::Float16, "float16", 2, DType::F32),
        format(DataType::Float64, "float64", 8, DType::F64),
        format(DataType::Uint32, "uint32", 4, DType::I64),
        format(DataType::Uint64, "uint64", 8, DType::I64),
        format(DataType::Bfloat16, "bfloat16", 2, DType::F32),
    ]
};

impl Format {
    /// The format with this `TensorProto.DataType`.
    pub fn of(code: i64) -> Lowered<Format> {
        match (FORMATS.iter().find(|format| format.data_type as i64 == code), code) {
            (Some(format), _) => Ok(*format),
            (None, 8) => refuse!("string tensors are not supported"),
            (None, 14 | 15) => refuse!("complex tensors are not supported"),
            (None, 17..=20 | 24) => refuse!("tensors of 8-bit floats are not supported"),
            (None, 21 | 22) => refuse!("int4 and uint4 tensors are not supported; 4-bit weights run as MatMulNBits"),
            (None, 23) => refuse!("tensors of 4-bit floats are not supported"),
            (None, 25 | 26) => refuse!("int2 and uint2 tensors are not supported"),
            (None, 27..) => refuse!("element type {code} is not supported"),
            (None, _) => refuse!("{code} is not an element type"),
        }
    }

    /// The format that holds `dtype` as it is.
    pub fn plain(dtype: DType) -> Format {
        let data_type = match dtype {
            DType::F32 => DataType::Float32,
            DType::F64 => DataType::Float64,
            DType::I64 => DataType::Int64,
            DType::Bool => DataType::Bool,
            DType::U8 => DataType::Uint8,
            DType::F16 => DataType::Float16,
            DType::BF16 => DataType::Bfloat16,
            DType::I32 => DataType::Int32,
        };
        Self::of(data_type as i64).expect("each data type has a format")
    }

    pub fn int32() -> Format {
        Self::plain(DType::I32)
    }

    pub fn uint8() -> Format {
        Self::plain(DType::U8)
    }

    /// Whether it is int8 or uint8.
    pub fn is_byte(self) -> bool {
        matches!(self.data_type, DataType::Int8 | DataType::Uint8)
    }

    /// Whether it is a narrow integer that may be negative.
    pub fn is_signed(self) -> bool {
        self.narrow_range().is_some_and(|range| *range.start() < 0)
    }

    /// The type that stores it, if it is a float of 16 bits.
    pub fn half_type(self) -> Option<DType> {
        [DType::F16, DType::BF16].into_iter().find(|&half| Self::plain(half).data_type == self.data_type)
    }

    /// Its `TensorProto.DataType`.
    pub fn code(self) -> i32 {
        self.data_type as i32
    }

    /// The `TensorProto.DataType` that holds `dtype` as it is.
    pub fn code_of(dtype: DType) -> i32 {
        Self::plain(dtype).code()
    }

    /// The values of an integer type of fewer than 64 bits.
    pub fn narrow_range(self) -> Option<RangeInclusive<i64>> {
        let count = Some(self).filter(|it| it.dtype == DType::I64 && it.bytes < 8).map(|it| 1i64 << (8 * it.bytes))?;
        let is_unsigned = matches!(self.data_type, DataType::Uint8 | DataType::Uint16 | DataType::Uint32);
        Some(if is_unsigned { 0..=count - 1 } else { -count / 2..=count / 2 - 1 })
    }

    /// Whether values of `other`, which are held the same way, need no wrapping to become its own.
    pub fn holds(self, other: Format) -> bool {
        let covers =
            |own: RangeInclusive<i64>, it: RangeInclusive<i64>| own.start() <= it.start() && it.end() <= own.end();
        self.narrow_range().is_none_or(|own| other.narrow_range().is_some_and(|it| covers(own, it)))
    }

    /// Whether it is uint64, whose upper half looks negative in the int64 that holds its bits.
    pub fn is_wide_unsigned(self) -> bool {
        self.data_type == DataType::Uint64
    }

    /// The operation that rounds a float32 to this format, if it is one of 16 bits.
    pub fn rounding(self) -> Option<UnaryOp> {
        match self.data_type {
            DataType::Float16 => Some(UnaryOp::ToHalf),
            DataType::Bfloat16 => Some(UnaryOp::ToBfloat),
            _ => None,
        }
    }

    /// What to tell the user of values inside a network. Integers lose nothing there.
    pub fn notice(self) -> Option<String> {
        self.port_notice().filter(|_| self.dtype.is_float())
    }

    /// What to tell the user, if an input or an output of this format has another.
    pub fn port_notice(self) -> Option<String> {
        let Format { name, dtype, .. } = self;
        let uses = if dtype.is_float() { "computed, taken and returned" } else { "taken and returned" };
        (self.data_type != Self::plain(dtype).data_type).then(|| format!("{name} values are {uses} as {dtype}"))
    }

    /// Appends the values in little-endian `bytes`.
    pub(super) fn decode(self, bytes: &[u8], into: &mut Data) {
        fn each<T, const N: usize>(bytes: &[u8], into: &mut Vec<T>, decode: impl Fn([u8; N]) -> T) {
            into.extend(bytes.as_chunks().0.iter().map(|&chunk| decode(chunk)));
        }
        match (into, self.data_type) {
            (Data::F32(into), DataType::Float16) => each(bytes, into, |b| f16::from_le_bytes(b).to_f32()),
            (Data::F32(into), DataType::Bfloat16) => each(bytes, into, |b| bf16::from_le_bytes(b).to_f32()),
            (Data::F32(into), _) => each(bytes, into, f32::from_le_bytes),
            (Data::F64(into), _) => each(bytes, into, f64::from_le_bytes),
            (Data::I64(into), DataType::Uint8) => each(bytes, into, |b| u8::from_le_bytes(b).into()),
            (Data::I64(into), DataType::Int8) => each(bytes, into, |b| i8::from_le_bytes(b).into()),
            (Data::I64(into), DataType::Uint16) => each(bytes, into, |b| u16::from_le_bytes(b).into()),
            (Data::I64(into), DataType::Int16) => each(bytes, into, |b| i16::from_le_bytes(b).into()),
            (Data::I64(into), DataType::Uint32) => each(bytes, into, |b| u32::from_le_bytes(b).into()),
            (Data::I64(into), DataType::Int32) => each(bytes, into, |b| i32::from_le_bytes(b).into()),
            (Data::I64(into), _) => each(bytes, into, i64::from_le_bytes),
            (Data::Bool(into), _) => each(bytes, into, |[byte]| byte != 0),
            _ => unreachable!("no format is computed in another type"),
        }
    }
}
