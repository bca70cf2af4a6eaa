//! Tensors in NumPy's `.npy` format.

use crate::error::{At, Error};
use foresee_program::{Data, Tensor, checked_elements};
use npyz::{AutoSerialize, DType, Endianness, NpyHeader, Order, TypeChar, WriteOptions, WriterBuilder};
use std::io::{BufWriter, Write};
use std::path::Path;

/// Reads floats of 2, 4 or 8 bytes as float32, integers of any size as int64, or booleans, in either order of
/// bytes and of axes.
pub fn read_npy(path: &Path) -> Result<Tensor, Error> {
    let content = std::fs::read(path).at(path)?;
    let mut rest = &content[..];
    let header = NpyHeader::from_reader(&mut rest)
        .map_err(|error| format!("truncated, or not a .npy file: {error}"))
        .at(path)?;
    let shape: Vec<i64> = header.shape().iter().map(|&extent| extent as i64).collect();
    let count = checked_elements(&shape).ok_or(format!("the shape {shape:?} is too large")).at(path)? as usize;
    let unsupported = || {
        Error::file(path, format!("elements of type {} are not floats, integers or booleans", header.dtype().descr()))
    };
    let DType::Plain(element) = header.dtype() else { return Err(unsupported()) };
    let width = Some(element.size_field() as usize).filter(|width| (1..=8).contains(width)).ok_or_else(unsupported)?;
    if rest.len() < count * width {
        return Err(Error::file(
            path,
            format!("truncated: shape {shape:?} needs {} bytes, but it has {}", count * width, rest.len()),
        ));
    }
    let position = |n: usize| if header.order() == Order::Fortran { column_major(n, &shape) } else { n };
    let words = (0..count).map(|n| {
        let (bytes, append) =
            (rest[position(n) * width..][..width].iter(), |word: u64, &byte: &u8| word << 8 | u64::from(byte));
        if element.endianness() == Endianness::Big { bytes.fold(0, append) } else { bytes.rfold(0, append) }
    });
    let spare_bits = 64 - 8 * width;
    let data = match (element.type_char(), width) {
        (TypeChar::Float, 2) => Data::F32(words.map(|word| half::f16::from_bits(word as u16).to_f32()).collect()),
        (TypeChar::Float, 4) => Data::F32(words.map(|word| f32::from_bits(word as u32)).collect()),
        (TypeChar::Float, 8) => Data::F32(words.map(|word| f64::from_bits(word) as f32).collect()),
        (TypeChar::Int, _) => Data::I64(words.map(|word| (word << spare_bits) as i64 >> spare_bits).collect()),
        (TypeChar::Uint, _) => Data::I64(words.map(|word| word as i64).collect()),
        (TypeChar::Bool, _) => Data::Bool(words.map(|word| word != 0).collect()),
        _ => return Err(unsupported()),
    };
    Ok(Tensor { shape, data })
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
        Data::I64(values) => write(path, &shape, values),
        Data::Bool(values) => write(path, &shape, values),
    }
    .at(path)
}
