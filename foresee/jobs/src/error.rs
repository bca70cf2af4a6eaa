//! Everything that can go wrong in a command.

use std::path::{Path, PathBuf};

/// A failure whose message names the cause.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the first eight pass on the error of the crate of that name")]
pub enum Error {
    #[error(transparent)]
    Graph(#[from] foresee_graph::GraphError),
    #[error(transparent)]
    Codegen(#[from] foresee_codegen::CodegenError),
    #[error(transparent)]
    Measure(#[from] foresee_measure::MeasureError),
    #[error(transparent)]
    Dataset(#[from] foresee_dataset::DatasetError),
    #[error(transparent)]
    Models(#[from] foresee_models::ModelError),
    #[error(transparent)]
    Tune(#[from] foresee_tune::TuneError),
    #[error(transparent)]
    Rewrite(#[from] foresee_rewrite::RewriteError),
    #[error(transparent)]
    Import(#[from] foresee_tenset::ImportError),
    /// Records cannot be selected as asked.
    #[error(transparent)]
    Select(#[from] SelectError),
    /// A record's score cannot be explained.
    #[error(transparent)]
    Explain(#[from] ExplainError),
    /// A tensor does not fit the input that it was given for.
    #[error(transparent)]
    Input(#[from] foresee_codegen::WrongInput),
    /// Sizes are outside the ranges that a library was built for.
    #[error(transparent)]
    Size(#[from] foresee_codegen::WrongSize),
    /// A file or folder is missing, damaged, in use, or not what was asked for.
    #[error("{}: {cause}", path.display())]
    File { path: PathBuf, cause: String },
    /// A file that Foresee did not write has the name of one that it must write.
    #[error("{} was not written by Foresee, which needs that name; move it, or choose another folder", path.display())]
    Foreign { path: PathBuf },
    /// An output would destroy an input or another output, or be mixed up with it.
    #[error("the output {} {relation} the {role} {}; choose another place for it", output.display(), other.display())]
    Overlap { output: PathBuf, relation: &'static str, role: &'static str, other: PathBuf },
    /// Options or inputs that do not fit together, or this machine.
    #[error("{0}")]
    Request(String),
    /// The search is saved, but the library needs weights that are absent.
    #[error("the search is saved in {}, but building the library needs the weights: {source}", folder.display())]
    NoWeights { folder: PathBuf, source: foresee_graph::GraphError },
    /// The assembled library computes something else than its default kernels.
    #[error("the built library is wrong and was not kept: {0}")]
    WrongLibrary(foresee_measure::WrongOutput),
}

/// Why records cannot be selected.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message explains its variant and fields")]
pub enum SelectError {
    #[error("the share must be above 0 and at most 1, not {0}")]
    BadShare(f64),
    #[error("the dataset has no family `{name}`; it has: {}", known.join(", "))]
    UnknownFamily { name: String, known: Vec<String> },
    #[error("no record fits the selection, so nothing was written")]
    Nothing,
    #[error("{} holds a dataset already; choose another folder or pass --overwrite", .0.display())]
    Taken(PathBuf),
}

/// Why a record's score cannot be explained.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message explains its variant and fields")]
pub enum ExplainError {
    #[error("record {record} has no score, since its schedule does not lower: {cause}")]
    Invalid { record: usize, cause: foresee_program::LowerError },
    #[error("records {} and {} are of different tasks, and scores compare only within one", records[0], records[1])]
    OtherTask { records: [usize; 2] },
}

impl Error {
    /// An error about the file or folder at `path`.
    pub fn file(path: &Path, cause: impl ToString) -> Self {
        Self::File { path: path.into(), cause: cause.to_string() }
    }
}

/// Names the file in another error.
pub trait At<T> {
    /// This result, whose error is about `path`.
    fn at(self, path: &Path) -> Result<T, Error>;
}

impl<T, E: ToString> At<T> for Result<T, E> {
    fn at(self, path: &Path) -> Result<T, Error> {
        self.map_err(|cause| Error::file(path, cause))
    }
}
