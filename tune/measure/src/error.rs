//! Failures that stop all measuring, as opposed to those of one candidate.

use foresee_dataset::Failure;
use foresee_program::{Api, TaskKey};
use std::path::PathBuf;

/// Why nothing can be measured.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum MeasureError {
    /// The C compiler is missing or does not work.
    #[error("the C compiler `{command}` does not work: {detail}\nInstall gcc or clang, or name one in CC.")]
    Compiler {
        /// The command that was run.
        command: String,
        /// What it, or the system, said.
        detail: String,
    },
    /// A GPU, its driver or its compiler is missing or does not work.
    #[error("cannot use {api}: {detail}")]
    Gpu {
        /// How it was to be programmed.
        api: Api,
        /// The cause.
        detail: String,
    },
    /// A queue's server or workers are missing, or refuse.
    #[error("queue {server}: {detail}")]
    Queue {
        /// The server's address, without any credential.
        server: String,
        /// The cause.
        detail: String,
    },
    /// No folder lets us write programs and run them.
    #[error("no temporary folder is both writable and executable; set TMPDIR to one. Tried: {0}")]
    NoScratchFolder(String),
    /// The kernel that all others are compared with is itself broken.
    #[error("the default kernel of task {task} failed: {failure}")]
    DefaultKernel {
        /// The task.
        task: TaskKey,
        /// What went wrong.
        failure: Failure,
    },
    /// The worker process failed while running no candidate, or only one that had passed its check.
    #[error("the worker process failed: {0}")]
    Worker(Failure),
    /// A weight could not be read.
    #[error(transparent)]
    Weights(#[from] foresee_graph::GraphError),
    /// A task's tensors do not fit in memory.
    #[error("task {task} has a tensor of {bytes} bytes, past the limit of {limit}, an eighth of the usable memory")]
    TooLarge {
        /// The task.
        task: TaskKey,
        /// What it needs.
        bytes: u64,
        /// What may be used.
        limit: u64,
    },
    /// A built library could not be loaded or run.
    #[error("{}: {detail}", path.display())]
    Library {
        /// The file at fault.
        path: PathBuf,
        /// The cause.
        detail: String,
    },
    /// A network was given an index that lies outside what it indexes.
    #[error("{0}")]
    OutOfRange(String),
    /// Sizes are outside a library's ranges.
    #[error(transparent)]
    Size(#[from] foresee_codegen::WrongSize),
    /// Only the machine's description is here.
    #[error("nothing can be measured on a machine that is not at hand")]
    NotAtHand,
    /// A network that is no decoder was asked for a step.
    #[error("the network has no caches: no Concat joins an input with a range into an output")]
    NoCaches,
    /// A step does not continue those before it.
    #[error("these sizes do not fit the caches of the earlier steps; start with empty ones")]
    OtherCaches,
    /// The system refused something.
    #[error("cannot {action}: {source}")]
    Io {
        /// What was being done.
        action: String,
        /// The system's answer.
        source: std::io::Error,
    },
}

impl MeasureError {
    pub(crate) fn io(action: impl Into<String>) -> impl FnOnce(std::io::Error) -> Self {
        |source| Self::Io { action: action.into(), source }
    }

    pub(crate) fn gpu(api: Api, cause: impl ToString) -> Self {
        Self::Gpu { api, detail: cause.to_string() }
    }
}
