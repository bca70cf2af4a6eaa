//! ONNX's element types, and the types that they are computed in.

use std::ops::RangeInclusive;

use foresee_program::{DType, Data, UnaryOp};
use half::{bf16, f16};

use crate::error::{Lowered, refuse};

/// An ONNX element type that can be computed with.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Format {
    pub(super) code: i64,
    pub name: &'static str,
    pub(super) bytes: usize,
    pub dtype: DType,
}

const FORMATS: [Format; 13] = {
    const fn format(code: i64, name: &'static str, bytes: usize, dtype: DType) -> Format {
        Format { code, name, bytes, dtype }
    }
    [
        format(1, "float32", 4, DType::F32),
        format(2, "uint8", 1, DType::I64),
        format(3, "int8", 1, DType::I64),
        format(4, "uint16", 2, DType::I64),
        format(5, "int16", 2, DType::I64),
        format(6, "int32", 4, DType::I64),
        format(7, "int64", 8, DType::I64),
        format(9, "bool", 1, DType::Bool),
        format(10, "float16", 2, DType::F32),
        format(11, "float64", 8, DType::F64),
        format(12, "uint32", 4, DType::I64),
        format(13, "uint64", 8, DType::I64),
        format(16, "bfloat16", 2, DType::F32),
    ]
};

impl Format {
    /// The format with this `TensorProto.DataType`.
    pub fn of(code: i64) -> Lowered<Format> {
        match (FORMATS.iter().find(|format| format.code == code), code) {
            (Some(format), _) => Ok(*format),
            (None, 8) => refuse!("string tensors are not supported"),
            (None, 14 | 15) => refuse!("complex tensors are not supported"),
            (None, 17..) => refuse!("element type {code} is not supported: quantized models cannot be compiled"),
            (None, _) => refuse!("{code} is not an element type"),
        }
    }

    pub fn all() -> impl Iterator<Item = Format> {
        FORMATS.into_iter()
    }

    /// The format that holds `dtype` as it is.
    pub fn plain(dtype: DType) -> Format {
        let name = dtype.to_string();
        Self::all().find(|format| format.name == name).expect("each type has a format of its own name")
    }

    /// The `TensorProto.DataType` that holds `dtype` as it is.
    pub fn code_of(dtype: DType) -> i32 {
        Self::plain(dtype).code as i32
    }

    /// The values of an integer type of fewer than 64 bits.
    pub fn narrow_range(self) -> Option<RangeInclusive<i64>> {
        let count = Some(self).filter(|it| it.dtype == DType::I64 && it.bytes < 8).map(|it| 1i64 << (8 * it.bytes))?;
        Some(if self.name.starts_with('u') { 0..=count - 1 } else { -count / 2..=count / 2 - 1 })
    }

    /// Whether values of `other`, which are held the same way, need no wrapping to become its own.
    pub fn holds(self, other: Format) -> bool {
        let covers =
            |own: RangeInclusive<i64>, it: RangeInclusive<i64>| own.start() <= it.start() && it.end() <= own.end();
        self.narrow_range().is_none_or(|own| other.narrow_range().is_some_and(|it| covers(own, it)))
    }

    /// Whether it is uint64, whose upper half looks negative in the int64 that holds its bits.
    pub fn is_wide_unsigned(self) -> bool {
        self.name == "uint64"
    }

    /// The operation that rounds a float32 to this format, if it is one of 16 bits.
    pub fn rounding(self) -> Option<UnaryOp> {
        match self.name {
            "float16" => Some(UnaryOp::ToHalf),
            "bfloat16" => Some(UnaryOp::ToBfloat),
            _ => None,
        }
    }

    /// What to tell the user, if values of this format are computed in another.
    pub fn notice(self) -> Option<String> {
        let Format { name, dtype, .. } = self;
        let uses = if dtype.is_float() { "computed, taken and returned" } else { "taken and returned" };
        (name != dtype.to_string()).then(|| format!("{name} values are {uses} as {dtype}"))
    }

    /// Appends the values in little-endian `bytes`.
    pub(super) fn decode(self, bytes: &[u8], into: &mut Data) {
        fn each<T, const N: usize>(bytes: &[u8], into: &mut Vec<T>, decode: impl Fn([u8; N]) -> T) {
            into.extend(bytes.as_chunks().0.iter().map(|&chunk| decode(chunk)));
        }
        match (into, self.name) {
            (Data::F32(into), "float16") => each(bytes, into, |b| f16::from_le_bytes(b).to_f32()),
            (Data::F32(into), "bfloat16") => each(bytes, into, |b| bf16::from_le_bytes(b).to_f32()),
            (Data::F32(into), _) => each(bytes, into, f32::from_le_bytes),
            (Data::F64(into), _) => each(bytes, into, f64::from_le_bytes),
            (Data::I64(into), "uint8") => each(bytes, into, |b| u8::from_le_bytes(b).into()),
            (Data::I64(into), "int8") => each(bytes, into, |b| i8::from_le_bytes(b).into()),
            (Data::I64(into), "uint16") => each(bytes, into, |b| u16::from_le_bytes(b).into()),
            (Data::I64(into), "int16") => each(bytes, into, |b| i16::from_le_bytes(b).into()),
            (Data::I64(into), "uint32") => each(bytes, into, |b| u32::from_le_bytes(b).into()),
            (Data::I64(into), "int32") => each(bytes, into, |b| i32::from_le_bytes(b).into()),
            (Data::I64(into), _) => each(bytes, into, i64::from_le_bytes),
            (Data::Bool(into), _) => each(bytes, into, |[byte]| byte != 0),
        }
    }
}
