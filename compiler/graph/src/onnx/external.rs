//! Files of external data. They must lie in the model's folder, and stay as they were when it was opened.

use std::collections::HashMap;
use std::fs::{File, Metadata};
use std::io::{Read, Seek, SeekFrom};
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use bytes::Bytes;
use foresee_program::Data;

use super::format::Format;
use super::proto::TensorProto;
use crate::error::{Fault, GraphError, Lowered, refuse, require};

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

/// The bytes of one tensor in a file of external data.
pub(super) struct Span {
    folder: Arc<Folder>,
    path: PathBuf,
    offset: u64,
    length: u64,
}

impl Span {
    pub fn of(tensor: &TensorProto, length: u64, folder: &Arc<Folder>) -> Lowered<Span> {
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
    pub fn check(&self) -> Result<PathBuf, GraphError> {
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

    /// The bytes as they are stored.
    pub fn bytes(&self) -> Result<Bytes, GraphError> {
        let mut file = File::open(self.check()?).map_err(|error| self.error(error))?;
        let mut bytes = vec![0; self.length as usize];
        file.seek(SeekFrom::Start(self.offset)).map_err(|error| self.error(error))?;
        file.read_exact(&mut bytes).map_err(|error| self.error(error))?;
        self.check()?;
        Ok(bytes.into())
    }

    /// Decodes piece by piece, so that a tensor is never in memory twice.
    pub fn read(&self, format: Format, into: &mut Data) -> Result<(), GraphError> {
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
