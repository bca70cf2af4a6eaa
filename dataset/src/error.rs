//! Why a dataset cannot be read, written or built.

use std::fmt::Display;
use std::io;
use std::path::{Path, PathBuf};

use foresee_program::{MachineKey, TaskKey};

pub(crate) type Error = DatasetError;
pub(crate) type Result<T, E = DatasetError> = std::result::Result<T, E>;

/// Why a dataset cannot be read, written or built.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message explains its variant and fields")]
pub enum DatasetError {
    #[error("cannot {action} {}: {cause}", path.display())]
    Io { action: &'static str, path: PathBuf, cause: io::Error },
    #[error("{} is not a dataset: {reason}", path.display())]
    NotADataset { path: PathBuf, reason: &'static str },
    #[error("{} has a newer format ({field} {found}) than this Foresee reads ({supported}); upgrade Foresee", path.display())]
    NewerFormat { path: PathBuf, field: &'static str, found: u64, supported: u64 },
    #[error("{} is missing, though the dataset's manifest lists it", path.display())]
    MissingPart { path: PathBuf },
    #[error("{} is truncated: it has {found} of {expected} bytes", path.display())]
    Truncated { path: PathBuf, found: usize, expected: usize },
    #[error("{} is corrupt: {cause}", path.display())]
    Corrupt { path: PathBuf, cause: String },
    #[error("{} was written again by another tool; to store changed records, use `foresee dataset select` or Python's `Dataset.write`", path.display())]
    Rewritten { path: PathBuf },
    #[error("bad records: {0}")]
    BadRecords(String),
    #[error("{} is no file of scores: {cause}", path.display())]
    BadScores { path: PathBuf, cause: String },
    #[error("there is no record {position}: the dataset has {stored}, numbered from 0")]
    UnknownRecord { position: usize, stored: usize },
    #[error("cannot write {}: {cause}", path.display())]
    Encode { path: PathBuf, cause: String },
    #[error("{} is locked: another process is writing to it", path.display())]
    Locked { path: PathBuf },
    #[error("{} is not a dataset and holds other files, such as `{name}`; choose another folder or pass --overwrite", path.display())]
    Foreign { path: PathBuf, name: String },
    #[error("{} is no part of a dataset, and writing one would replace it; move it, or choose another folder", path.display())]
    InTheWay { path: PathBuf },
    #[error("task {0} is referred to, but the dataset does not hold it")]
    UnknownTask(TaskKey),
    #[error("machine {0} is referred to, but the dataset does not hold it")]
    UnknownMachine(MachineKey),
    #[error("the dataset has no network called `{name}`; it has: {}", known.join(", "))]
    UnknownNetwork { name: String, known: Vec<String> },
    #[error("`{name}` is the name of several networks; give the file, or one of: {}", known.join(", "))]
    AmbiguousNetwork { name: String, known: Vec<String> },
    #[error("the dataset has no network with the graph of {name}; it has: {}", known.join(", "))]
    UnknownGraph { name: String, known: Vec<String> },
    #[error(transparent)]
    Network(#[from] crate::OpenError),
}

impl DatasetError {
    pub(crate) fn io(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Io { action, path: path.into(), cause }
    }

    pub(crate) fn corrupt(path: &Path, cause: impl Display) -> Self {
        Self::Corrupt { path: path.into(), cause: cause.to_string() }
    }

    pub(crate) fn encode(path: &Path, cause: impl Display) -> Self {
        Self::Encode { path: path.into(), cause: cause.to_string() }
    }
}
