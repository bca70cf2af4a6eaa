//! Tensors in NumPy's `.npy` format.

use crate::error::{At, Error};
use foresee_program::{Data, Scalar, Tensor, checked_elements};
use npyz::{AutoSerialize, DType, Deserialize, NpyFile, NpyHeader, Order, TypeChar, WriteOptions, WriterBuilder};
use std::io::{BufWriter, Write};
use std::path::Path;

/// The longest header, which is NumPy's own limit.
const MAX_HEADER_BYTES: usize = 10_000;

/// Why a file holds no tensor.
#[derive(Debug, thiserror::Error)]
enum NpyError {
    #[error("truncated, or not a .npy file")]
    NoPreamble,
    #[error("truncated, or not a .npy file: its header is cut off")]
    HeaderCutOff,
    #[error("truncated, or not a .npy file: {0}")]
    BadHeader(std::io::Error),
    #[error("its header claims {0} bytes, and the most is {MAX_HEADER_BYTES}")]
    HeaderTooLong(usize),
    #[error("elements of a structured type are not floats, integers or booleans")]
    Structured,
    #[error("elements of type {} are not floats, integers or booleans", .0.descr())]
    Unsupported(DType),
    #[error("the shape ({0}) is too large, or not of plain numbers")]
    BadShape(String),
    #[error("the shape {0:?} is too large")]
    TooLarge(Vec<i64>),
    #[error("truncated: shape {shape:?} needs {needed} bytes, but it has {found}")]
    Truncated { shape: Vec<i64>, needed: usize, found: usize },
    #[error(transparent)]
    BadElement(std::io::Error),
}

/// Reads floats of 2 or 4 bytes as float32 and of 8 as float64, integers of any size as int64, or booleans, in either
/// order of bytes and of axes.
pub fn read_npy(path: &Path) -> Result<Tensor, Error> {
    let content = std::fs::read(path).at(path)?;
    decode(&content).at(path)
}

fn decode(content: &[u8]) -> Result<Tensor, NpyError> {
    guard_header(content)?;
    let mut rest = content;
    let header = NpyHeader::from_reader(&mut rest).map_err(NpyError::BadHeader)?;
    let shape: Vec<i64> = header.shape().iter().map(|&extent| extent as i64).collect();
    let Some(count) = checked_elements(&shape) else { return Err(NpyError::TooLarge(shape)) };
    let DType::Plain(element) = header.dtype() else { return Err(NpyError::Unsupported(header.dtype())) };
    let needed = (count as usize).saturating_mul(element.size_field() as usize);
    if rest.len() < needed {
        return Err(NpyError::Truncated { shape, needed, found: rest.len() });
    }
    let file = NpyFile::with_header(header, rest);
    let data = match (element.type_char(), element.size_field()) {
        (TypeChar::Float, 2) => Data::F32(values(file, half::f16::to_f32)?),
        (TypeChar::Float, 4) => Data::F32(values::<f32, _>(file, f32::from)?),
        (TypeChar::Float, 8) => Data::F64(values::<f64, _>(file, f64::from)?),
        (TypeChar::Int, 1) => Data::I64(values::<i8, _>(file, i64::from)?),
        (TypeChar::Int, 2) => Data::I64(values::<i16, _>(file, i64::from)?),
        (TypeChar::Int, 4) => Data::I64(values::<i32, _>(file, i64::from)?),
        (TypeChar::Int, 8) => Data::I64(values::<i64, _>(file, i64::from)?),
        (TypeChar::Uint, 1) => Data::I64(values::<u8, _>(file, i64::from)?),
        (TypeChar::Uint, 2) => Data::I64(values::<u16, _>(file, i64::from)?),
        (TypeChar::Uint, 4) => Data::I64(values::<u32, _>(file, i64::from)?),
        (TypeChar::Uint, 8) => Data::I64(values(file, u64::cast_signed)?),
        (TypeChar::Bool, 1) => Data::Bool(values::<bool, _>(file, bool::from)?),
        _ => return Err(NpyError::Unsupported(file.dtype())),
    };
    Ok(Tensor { shape, data })
}

/// Refuses the headers that `npyz` cannot cope with: that allocates whatever length is claimed, takes exponential
/// time over nested brackets, and overflows on a huge shape.
fn guard_header(content: &[u8]) -> Result<(), NpyError> {
    // After the magic word come two bytes of version, and a length of two bytes in version 1 and four in later ones.
    let (start, length) = match content.strip_prefix(b"\x93NUMPY") {
        Some(&[1, _, a, b, ..]) => (10, u16::from_le_bytes([a, b]).into()),
        Some(&[_, _, a, b, c, d, ..]) => (12, u32::from_le_bytes([a, b, c, d]) as usize),
        _ => return Err(NpyError::NoPreamble),
    };
    if length > MAX_HEADER_BYTES {
        return Err(NpyError::HeaderTooLong(length));
    }
    let header = content.get(start..start + length).ok_or(NpyError::HeaderCutOff)?;
    // A plain array has the brace of its dictionary, the bracket of its shape, and perhaps the unit of a date.
    if header.iter().filter(|byte| b"{([".contains(byte)).count() > 3 {
        return Err(NpyError::Structured);
    }
    let text = String::from_utf8_lossy(header);
    let (_, shape) = text.split_once("shape").unwrap_or_default();
    let extents = shape.split(['(', '[', ')', ']']).nth(1).unwrap_or_default();
    let mut count = 1u64;
    for extent in extents.split(',').map(str::trim).filter(|extent| !extent.is_empty()) {
        let product = extent.parse::<u64>().ok().and_then(|size| count.checked_mul(size.max(1)));
        count = product.ok_or_else(|| NpyError::BadShape(extents.into()))?;
    }
    Ok(())
}

/// The elements of `file` in row-major order, each widened.
fn values<T: Deserialize + Copy, U>(file: NpyFile<&[u8]>, widen: impl Fn(T) -> U) -> Result<Vec<U>, NpyError> {
    let header = file.header().clone();
    let stored: Vec<T> = file.into_vec().map_err(NpyError::BadElement)?;
    let position = |n: usize| if header.order() == Order::C { n } else { stored_position(&header, n) };
    Ok((0..stored.len()).map(|n| widen(stored[position(n)])).collect())
}

/// Where the file has the element at row-major `position`.
fn stored_position(header: &NpyHeader, position: usize) -> usize {
    let mut rest = position as u64;
    let mut offset = 0;
    for (extent, stride) in header.shape().iter().zip(header.strides()).rev() {
        offset += rest % extent * stride;
        rest /= extent;
    }
    offset as usize
}

/// Writes `tensor` to `path`.
pub fn write_npy(path: &Path, tensor: &Tensor) -> Result<(), Error> {
    fn write<T: AutoSerialize>(path: &Path, shape: &[u64], values: &[T]) -> std::io::Result<()> {
        let mut file = BufWriter::new(std::fs::File::create(path)?);
        let mut writer = WriteOptions::<T>::new().default_dtype().shape(shape).writer(&mut file).begin_nd()?;
        values.iter().try_for_each(|value| writer.push(value))?;
        writer.finish()?;
        file.flush()
    }
    let shape: Vec<u64> = tensor.shape.iter().map(|&extent| extent as u64).collect();
    match &tensor.data {
        Data::F32(values) => write(path, &shape, values),
        Data::F64(values) => write(path, &shape, values),
        Data::I64(values) => write(path, &shape, values),
        Data::Bool(values) => write(path, &shape, values),
        Data::U8(values) => write(path, &shape, values),
        Data::I32(values) => write(path, &shape, values),
        Data::F16(_) | Data::BF16(_) => write(path, &shape, &Vec::from_iter(tensor.scalars().map(Scalar::to_f32))),
    }
    .at(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn file(descr: &str, fortran_order: &str, shape: &str, data: &[u8]) -> Vec<u8> {
        let header = format!("{{'descr': {descr}, 'fortran_order': {fortran_order}, 'shape': {shape}, }}\n");
        [&b"\x93NUMPY\x01\x00"[..], &(header.len() as u16).to_le_bytes(), header.as_bytes(), data].concat()
    }

    #[test]
    fn column_major_elements_come_out_row_major() {
        let tensor = decode(&file("'|u1'", "True", "(2, 3, 2)", &[0, 6, 2, 8, 4, 10, 1, 7, 3, 9, 5, 11])).unwrap();
        assert_eq!(tensor, Tensor::i64(&[2, 3, 2], (0..12).collect()));
    }

    #[test]
    fn a_header_cannot_ask_for_more_memory_or_time_than_its_file_is_worth() {
        let refusal = |descr: &str, shape: &str| decode(&file(descr, "False", shape, &[0; 8])).unwrap_err();
        assert!(matches!(decode(b"\x93NUMPY\x02\x00\xff\xff\xff\xff"), Err(NpyError::HeaderTooLong(_))));
        assert!(matches!(refusal(&"[".repeat(100), "(2,)"), NpyError::Structured));
        assert!(matches!(refusal("'<f4'", "(4294967296, 4294967296)"), NpyError::BadShape(_)));
        assert!(matches!(refusal("'<f4'", "(1000,)"), NpyError::Truncated { needed: 4000, found: 8, .. }));
    }
}
