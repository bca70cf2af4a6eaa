//! Tensors as ONNX stores them: element formats, inline bytes and external files.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use foresee_program::{DType, Data, Tensor};
use half::{bf16, f16};

use super::proto::TensorProto;
use crate::constant::Recipe;
use crate::error::{Fault, Lowered, refuse, require};
use crate::ir::volume;
use crate::{Constant, GraphError};

/// An ONNX element type that can be computed with.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Format {
    code: i64,
    name: &'static str,
    bytes: usize,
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
        format(11, "float64", 8, DType::F32),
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

    /// The `TensorProto.DataType` that holds `dtype` as it is.
    pub fn code_of(dtype: DType) -> i32 {
        Self::all()
            .find(|format| format.dtype == dtype && format.notice().is_none())
            .map_or(0, |format| format.code as i32)
    }

    /// What to tell the user, if values of this format are computed in another.
    pub fn notice(self) -> Option<String> {
        let Format { name, dtype, .. } = self;
        (name != dtype.to_string()).then(|| format!("{name} values are computed, taken and returned as {dtype}"))
    }

    /// Appends the values in little-endian `bytes`.
    fn decode(self, bytes: &[u8], into: &mut Data) {
        fn each<T, const N: usize>(bytes: &[u8], into: &mut Vec<T>, decode: impl Fn([u8; N]) -> T) {
            into.extend(bytes.as_chunks().0.iter().map(|&chunk| decode(chunk)));
        }
        match (into, self.name) {
            (Data::F32(into), "float16") => each(bytes, into, |b| f16::from_le_bytes(b).to_f32()),
            (Data::F32(into), "bfloat16") => each(bytes, into, |b| bf16::from_le_bytes(b).to_f32()),
            (Data::F32(into), "float64") => each(bytes, into, |b| f64::from_le_bytes(b) as f32),
            (Data::F32(into), _) => each(bytes, into, f32::from_le_bytes),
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

/// The folder that a model's external data must lie in.
#[derive(Debug, Default)]
pub struct Folder {
    /// Absolute, so that weights can be loaded after a change of directory.
    named: PathBuf,
    /// Where the model file really is. Model caches link both it and its data into one other folder.
    real: PathBuf,
}

impl Folder {
    pub(crate) fn of(model: &Path) -> std::io::Result<Folder> {
        let parent = |path: PathBuf| path.parent().map_or_else(PathBuf::new, Path::to_owned);
        Ok(Folder { named: parent(std::path::absolute(model)?).canonicalize()?, real: parent(model.canonicalize()?) })
    }
}

/// The undecoded values of a tensor.
pub(crate) struct Stored {
    format: Format,
    place: Place,
}

enum Place {
    Inline(Bytes),
    External(Span),
}

struct Span {
    folder: Arc<Folder>,
    path: PathBuf,
    offset: u64,
    length: u64,
}

impl Span {
    fn of(tensor: &TensorProto, length: u64, folder: &Arc<Folder>) -> Lowered<Span> {
        let entry = |key: &str| tensor.external_data.iter().find(|entry| entry.key == key).map(|entry| &entry.value);
        let number = |key: &str, default: u64| {
            let parse = |text: &String| text.parse().map_err(|_| Fault(format!("its {key} {text:?} is not a size")));
            entry(key).map_or(Ok(default), parse)
        };
        let Some(location) = entry("location").filter(|location| !location.is_empty()) else {
            refuse!("its external data has no location");
        };
        let is_inside =
            Path::new(location).components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
        require!(is_inside, "its external data {location:?} points outside the model's folder");
        let stated = number("length", length)?;
        require!(stated == length, "its external data is {stated} bytes long, but its shape needs {length}");
        let span =
            Span { folder: folder.clone(), path: folder.named.join(location), offset: number("offset", 0)?, length };
        // An absent file is enough to list and tune tasks, but one that is there must be right.
        if span.path.exists() {
            span.check()?;
        }
        Ok(span)
    }

    fn error(&self, cause: impl ToString) -> GraphError {
        GraphError::Weights { path: self.path.clone(), cause: cause.to_string() }
    }

    /// The real path, if the file is in bounds and holds the span.
    fn check(&self) -> Result<PathBuf, GraphError> {
        let real = self.path.canonicalize().map_err(|error| match error.kind() {
            std::io::ErrorKind::NotFound => {
                self.error("it is absent, and building a library or rewriting needs the weights")
            }
            _ => self.error(error),
        })?;
        if !real.starts_with(&self.folder.named) && !real.starts_with(&self.folder.real) {
            return Err(self.error("it is a link that points outside the model's folder"));
        }
        let metadata = real.metadata().map_err(|error| self.error(error))?;
        let (size, end) = (metadata.len(), self.offset.saturating_add(self.length));
        if !metadata.is_file() {
            return Err(self.error("it is not a regular file"));
        }
        if end > size {
            return Err(self.error(format!("it has {size} bytes, but a tensor runs past its end, to byte {end}")));
        }
        Ok(real)
    }

    /// Decodes piece by piece, so that a tensor is never in memory twice.
    fn read(&self, format: Format, into: &mut Data) -> Result<(), GraphError> {
        const PIECE: u64 = 1 << 20;
        let mut file = File::open(self.check()?).map_err(|error| self.error(error))?;
        file.seek(SeekFrom::Start(self.offset)).map_err(|error| self.error(error))?;
        let mut buffer = vec![0; self.length.min(PIECE) as usize];
        for done in (0..self.length).step_by(PIECE as usize) {
            let piece = &mut buffer[..(self.length - done).min(PIECE) as usize];
            file.read_exact(piece).map_err(|error| self.error(error))?;
            format.decode(piece, into);
        }
        Ok(())
    }
}

impl Stored {
    pub fn dtype(&self) -> DType {
        self.format.dtype
    }

    pub fn is_external(&self) -> bool {
        matches!(self.place, Place::External(_))
    }

    pub fn check(&self) -> Result<(), GraphError> {
        if let Place::External(span) = &self.place { span.check().map(drop) } else { Ok(()) }
    }

    /// The `TensorProto.DataType`, and the values as they are stored.
    pub fn encoded(&self) -> Result<(i32, Bytes), GraphError> {
        let span = match &self.place {
            Place::Inline(bytes) => return Ok((self.format.code as i32, bytes.clone())),
            Place::External(span) => span,
        };
        let (mut file, mut bytes) =
            (File::open(span.check()?).map_err(|it| span.error(it))?, vec![0; span.length as usize]);
        file.seek(SeekFrom::Start(span.offset))
            .and_then(|_| file.read_exact(&mut bytes))
            .map_err(|it| span.error(it))?;
        Ok((self.format.code as i32, bytes.into()))
    }

    pub fn load(&self, shape: &[i64]) -> Result<Tensor, GraphError> {
        self.check()?;
        let count = shape.iter().product::<i64>() as usize;
        let mut data = match self.format.dtype {
            DType::F32 => Data::F32(Vec::with_capacity(count)),
            DType::I64 => Data::I64(Vec::with_capacity(count)),
            DType::Bool => Data::Bool(Vec::with_capacity(count)),
        };
        match &self.place {
            Place::Inline(bytes) => self.format.decode(bytes, &mut data),
            Place::External(span) => span.read(self.format, &mut data)?,
        }
        Ok(Tensor { shape: shape.to_vec(), data })
    }
}

/// The values of whichever typed field is in use, as `raw_data` would hold them.
fn typed_bytes(tensor: &TensorProto, format: Format) -> Bytes {
    let words = (tensor.float_data.iter().map(|value| u64::from(value.to_bits())))
        .chain(tensor.double_data.iter().map(|value| value.to_bits()))
        .chain(tensor.int32_data.iter().map(|&value| value as u64))
        .chain(tensor.int64_data.iter().map(|&value| value as u64))
        .chain(tensor.uint64_data.iter().copied());
    words.flat_map(|word| word.to_le_bytes().into_iter().take(format.bytes)).collect()
}

/// A stored tensor as a constant, and its format.
pub(crate) fn constant(tensor: &TensorProto, folder: &Arc<Folder>) -> Lowered<(Constant, Format)> {
    let format = Format::of(tensor.data_type.into())?;
    let length = volume(&tensor.dims)? as u64 * format.bytes as u64;
    let place = if tensor.data_location == 1 {
        Place::External(Span::of(tensor, length, folder)?)
    } else {
        let bytes = if tensor.raw_data.is_empty() { typed_bytes(tensor, format) } else { tensor.raw_data.clone() };
        let (held, shape) = (bytes.len() as u64, &tensor.dims);
        require!(held == length, "it holds {held} bytes, but {} {shape:?} needs {length}", format.name);
        Place::Inline(bytes)
    };
    Ok((Constant::new(&tensor.dims, Recipe::Stored(Stored { format, place })), format))
}
