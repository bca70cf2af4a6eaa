//! Why rules could not be generated or proved.

/// Why rules could not be generated or proved.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message explains its variant and fields")]
pub enum RulesError {
    #[error("cannot use the program z3: {0}\nInstall it, or name it in FORESEE_Z3.")]
    Z3(#[from] Z3Error),
    #[error("graphs may have from 1 to {most} operators")]
    OperatorCount { most: usize },
}

/// How talking to Z3 failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message explains its variant and fields")]
pub enum Z3Error {
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error("it has no input")]
    NoInput,
    #[error("it has no output")]
    NoOutput,
    #[error("it answered {answer:?}")]
    UnknownAnswer { answer: String },
}
