//! Tensors as ONNX stores them: inline bytes and external files.

use std::collections::HashMap;
use std::fs::{File, Metadata};
use std::io::{Read, Seek, SeekFrom};
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use bytes::Bytes;
use foresee_program::{DType, Data, Tensor};

use super::Format;
use super::proto::TensorProto;
use crate::constant::Recipe;
use crate::error::{Fault, Lowered, refuse, require};
use crate::ir::volume;
use crate::{Constant, GraphError};

/// The folder that a model's external data must lie in.
#[derive(Debug, Default)]
pub struct Folder {
    /// Absolute, so that weights can be loaded after a change of directory.
    named: PathBuf,
    /// Where the model file really is. Model caches link both it and its data into one other folder.
    real: PathBuf,
    /// Each file of data as it was when the model was opened, if it was there.
    stamps: Mutex<HashMap<PathBuf, Option<Stamp>>>,
}

/// What changes when a file is written to or replaced.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Stamp {
    file: (u64, u64),
    bytes: u64,
    modified: (i64, i64),
}

impl From<Metadata> for Stamp {
    fn from(it: Metadata) -> Stamp {
        Stamp { file: (it.dev(), it.ino()), bytes: it.len(), modified: (it.mtime(), it.mtime_nsec()) }
    }
}

impl Folder {
    pub(crate) fn of(model: &Path) -> std::io::Result<Folder> {
        let parent = |path: PathBuf| path.parent().map_or_else(PathBuf::new, Path::to_owned);
        let named = parent(std::path::absolute(model)?).canonicalize()?;
        Ok(Folder { named, real: parent(model.canonicalize()?), stamps: Mutex::default() })
    }

    /// The stamp that the file at `path` had when it was first asked about.
    fn first_stamp(&self, path: &Path) -> Option<Stamp> {
        let mut stamps = self.stamps.lock().unwrap_or_else(PoisonError::into_inner);
        *stamps.entry(path.to_owned()).or_insert_with(|| path.metadata().ok().map(Stamp::from))
    }
}

/// The undecoded values of a tensor.
pub(crate) struct Stored {
    pub format: Format,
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
        if folder.first_stamp(&span.path).is_some() {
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
        let size = metadata.len();
        let end = self.offset.saturating_add(self.length);
        if !metadata.is_file() {
            return Err(self.error("it is not a regular file"));
        }
        // Weights are read long after the graph, and some of them twice. They must all be of one export.
        if self.folder.first_stamp(&self.path) != Some(metadata.into()) {
            return Err(self.error("it has changed since the model was opened; run the command again"));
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
        self.check().map(drop)
    }
}

impl Stored {
    pub fn dtype(&self) -> DType {
        self.format.dtype
    }

    pub fn is_external(&self) -> bool {
        matches!(self.place, Place::External(_))
    }

    /// Whether it is inline, and holds only denormal float32 values.
    pub fn is_denormal(&self) -> bool {
        let Place::Inline(bytes) = &self.place else { return false };
        self.format.name == "float32" && bytes.as_chunks().0.iter().all(|&it| f32::from_le_bytes(it).is_subnormal())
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
        let mut file = File::open(span.check()?).map_err(|it| span.error(it))?;
        let mut bytes = vec![0; span.length as usize];
        file.seek(SeekFrom::Start(span.offset))
            .and_then(|_| file.read_exact(&mut bytes))
            .map_err(|it| span.error(it))?;
        span.check()?;
        Ok((self.format.code as i32, bytes.into()))
    }

    pub fn load(&self, shape: &[i64]) -> Result<Tensor, GraphError> {
        self.check()?;
        let count = shape.iter().product::<i64>() as usize;
        let mut data = match self.format.dtype {
            DType::F32 => Data::F32(Vec::with_capacity(count)),
            DType::F64 => Data::F64(Vec::with_capacity(count)),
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
        let held = bytes.len() as u64;
        let shape = &tensor.dims;
        require!(held == length, "it holds {held} bytes, but {} {shape:?} needs {length}", format.name);
        Place::Inline(bytes)
    };
    Ok((Constant::new(&tensor.dims, Recipe::Stored(Stored { format, place })), format))
}
