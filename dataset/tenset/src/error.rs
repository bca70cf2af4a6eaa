//! Why an import cannot go on, and why one line is left out.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use foresee_dataset::DatasetError;
use serde::Serialize;

/// Why an import cannot go on.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message explains its variant and fields")]
pub enum ImportError {
    #[error("{}: {cause}", path.display())]
    File { path: PathBuf, cause: String },
    #[error("nothing was imported from {}: {cause}", path.display())]
    Nothing { path: PathBuf, cause: String },
    #[error(transparent)]
    Dataset(#[from] DatasetError),
}

impl ImportError {
    pub(crate) fn file(path: &Path, cause: impl Display) -> Self {
        Self::File { path: path.into(), cause: cause.to_string() }
    }
}

/// Why a line of a log is left out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Reason {
    /// No task file has its workload key for its kind of target, and no task could be inferred.
    UnknownWorkload,
    /// The line's task or target cannot be stated in Foresee's terms.
    Unsupported,
    /// One of its steps is not among Ansor's fourteen.
    UnknownStep,
    /// The line's steps do not fit its task.
    InvalidSchedule,
    /// It ends before its record does.
    CutOff,
    /// It is no record.
    Malformed,
    /// The line's time is below what the hardware allows.
    ImpossibleTime,
    /// It is a line of an AutoTVM log.
    #[serde(rename = "autotvm")]
    AutoTvm,
    /// It is a line of a MetaSchedule database.
    #[serde(rename = "metaschedule")]
    MetaSchedule,
}

impl Display for Reason {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(match self {
            Self::UnknownWorkload => "unknown workload",
            Self::Unsupported => "unsupported",
            Self::UnknownStep => "unknown step",
            Self::InvalidSchedule => "invalid schedule",
            Self::CutOff => "cut off",
            Self::Malformed => "malformed",
            Self::ImpossibleTime => "impossible time",
            Self::AutoTvm => "AutoTVM",
            Self::MetaSchedule => "MetaSchedule",
        })
    }
}

/// Why no task could be inferred for a workload.
#[derive(Debug, thiserror::Error)]
pub(crate) enum InferenceError {
    #[error("its key is not a hash followed by shapes")]
    Key,
    #[error("no record has steps that show its stages")]
    NoStages,
    #[error("no known operator has its shapes and stages")]
    NoOperator,
    #[error("its records do not replay on the operators that have its shapes")]
    NoReplay,
}

/// A reason, and what exactly is wrong.
pub(crate) type Fault = (Reason, String);

/// A line that was left out.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Rejection {
    /// The log.
    pub file: String,
    /// The line's number, from 1.
    pub line: usize,
    /// The kind of fault.
    pub reason: Reason,
    /// What exactly is wrong.
    pub detail: String,
}

impl Display for Rejection {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}:{}: {}: {}", self.file, self.line, self.reason, self.detail)
    }
}
