//! Why a library could not be written.

/// Why a library could not be written.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum CodegenError {
    /// A schedule does not fit its task.
    #[error("the schedule of task {task} is invalid: {source}")]
    Lower {
        /// The task.
        task: foresee_program::TaskKey,
        /// The broken rule.
        source: foresee_program::LowerError,
    },
    /// A weight could not be read.
    #[error(transparent)]
    Weights(#[from] foresee_graph::GraphError),
    /// A file could not be written.
    #[error("cannot write {}: {source}", path.display())]
    Write {
        /// The file.
        path: std::path::PathBuf,
        /// The system's answer.
        source: std::io::Error,
    },
    /// The schedules of one task's regions would each need their own copy of its weights.
    #[error("the schedules of task {task} lay its weights out in different ways")]
    Layouts {
        /// The task.
        task: foresee_program::TaskKey,
    },
    /// A GPU's kernels have fixed sizes.
    #[error("ranges of sizes are for a CPU; on a GPU, give each dimension one size")]
    RangesOnGpu,
}
