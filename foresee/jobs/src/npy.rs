//! Tensors in NumPy's `.npy` format.

use crate::error::{At, Error};
use foresee_program::{Data, Tensor, checked_elements};
use npyz::{AutoSerialize, DType, Deserialize, NpyFile, Order, TypeChar, WriteOptions, WriterBuilder};
use std::io::{BufWriter, Write};
use std::path::Path;

/// The longest header, which is NumPy's own limit.
const MAX_HEADER_BYTES: usize = 10_000;

/// Reads floats of 2 or 4 bytes as float32 and of 8 as float64, integers of any size as int64, or booleans, in either
/// order of bytes and of axes.
pub fn read_npy(path: &Path) -> Result<Tensor, Error> {
    let content = std::fs::read(path).at(path)?;
    decode(&content).at(path)
}

fn decode(content: &[u8]) -> Result<Tensor, String> {
    let data_bytes = content.len() - header_end(content)?;
    let file = NpyFile::new(content).map_err(|error| format!("truncated, or not a .npy file: {error}"))?;
    let shape: Vec<i64> = file.shape().iter().map(|&extent| extent as i64).collect();
    let count = checked_elements(&shape).ok_or(format!("the shape {shape:?} is too large"))? as usize;
    let unsupported = format!("elements of type {} are not floats, integers or booleans", file.dtype().descr());
    let DType::Plain(element) = file.dtype() else { return Err(unsupported) };
    let needed = count.saturating_mul(element.size_field() as usize);
    if data_bytes < needed {
        return Err(format!("truncated: shape {shape:?} needs {needed} bytes, but it has {data_bytes}"));
    }
    let data = match (element.type_char(), element.size_field()) {
        (TypeChar::Float, 2) => Data::F32(values(file, &shape, half::f16::to_f32)?),
        (TypeChar::Float, 4) => Data::F32(values::<f32, _>(file, &shape, f32::from)?),
        (TypeChar::Float, 8) => Data::F64(values::<f64, _>(file, &shape, f64::from)?),
        (TypeChar::Int, 1) => Data::I64(values::<i8, _>(file, &shape, i64::from)?),
        (TypeChar::Int, 2) => Data::I64(values::<i16, _>(file, &shape, i64::from)?),
        (TypeChar::Int, 4) => Data::I64(values::<i32, _>(file, &shape, i64::from)?),
        (TypeChar::Int, 8) => Data::I64(values::<i64, _>(file, &shape, i64::from)?),
        (TypeChar::Uint, 1) => Data::I64(values::<u8, _>(file, &shape, i64::from)?),
        (TypeChar::Uint, 2) => Data::I64(values::<u16, _>(file, &shape, i64::from)?),
        (TypeChar::Uint, 4) => Data::I64(values::<u32, _>(file, &shape, i64::from)?),
        (TypeChar::Uint, 8) => Data::I64(values(file, &shape, u64::cast_signed)?),
        (TypeChar::Bool, 1) => Data::Bool(values::<bool, _>(file, &shape, bool::from)?),
        _ => return Err(unsupported),
    };
    Ok(Tensor { shape, data })
}

/// Where the elements start. It refuses the headers that `npyz` cannot cope with: that allocates whatever length is
/// claimed, takes exponential time over nested brackets, and overflows on a huge shape.
fn header_end(content: &[u8]) -> Result<usize, String> {
    let (start, length) = match content.strip_prefix(b"\x93NUMPY") {
        Some(&[1, _, a, b, ..]) => (10, u16::from_le_bytes([a, b]).into()),
        Some(&[_, _, a, b, c, d, ..]) => (12, u32::from_le_bytes([a, b, c, d]) as usize),
        _ => return Err("truncated, or not a .npy file".into()),
    };
    if length > MAX_HEADER_BYTES {
        return Err(format!("its header claims {length} bytes, and the most is {MAX_HEADER_BYTES}"));
    }
    let header = content.get(start..start + length).ok_or("truncated, or not a .npy file: its header is cut off")?;
    // A plain array has the brace of its dictionary, the bracket of its shape, and perhaps the unit of a date.
    if header.iter().filter(|byte| b"{([".contains(byte)).count() > 3 {
        return Err("elements of a structured type are not floats, integers or booleans".into());
    }
    let text = String::from_utf8_lossy(header);
    let (_, shape) = text.split_once("shape").unwrap_or_default();
    let extents = shape.split(['(', '[', ')', ']']).nth(1).unwrap_or_default();
    let mut count = 1u64;
    for extent in extents.split(',').map(str::trim).filter(|extent| !extent.is_empty()) {
        let product = extent.parse::<u64>().ok().and_then(|size| count.checked_mul(size.max(1)));
        count = product.ok_or(format!("the shape ({extents}) is too large, or not of plain numbers"))?;
    }
    Ok(start + length)
}

/// The elements of `file` in row-major order, each widened.
fn values<T: Deserialize + Copy, U>(
    file: NpyFile<&[u8]>,
    shape: &[i64],
    widen: impl Fn(T) -> U,
) -> Result<Vec<U>, String> {
    let order = file.order();
    let stored: Vec<T> = file.into_vec().map_err(|error| error.to_string())?;
    let position = |n: usize| if order == Order::Fortran { column_major(n, shape) } else { n };
    Ok((0..stored.len()).map(|n| widen(stored[position(n)])).collect())
}

/// Where the element at row-major `position` lies when the first axis moves fastest.
fn column_major(mut position: usize, shape: &[i64]) -> usize {
    shape.iter().rev().map(|&extent| extent as usize).fold(0, |offset, extent| {
        let index = position % extent;
        position /= extent;
        offset * extent + index
    })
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
    }
    .at(path)
}
