//! What can go wrong between a name and a network.

use std::path::PathBuf;

/// Why a network could not be opened, loaded or interpreted. Each message names the file and the cause.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "each variant's message shows what its fields are")]
#[non_exhaustive]
pub enum GraphError {
    /// The name is neither a file nor a built-in network.
    #[error("{name} is neither a file nor a built-in network ({})", builtins.join(", "))]
    NotFound { name: String, builtins: Vec<&'static str> },
    /// The model file could not be read.
    #[error("cannot read {}: {cause}", path.display())]
    Read { path: PathBuf, cause: std::io::Error },
    /// A model file could not be written.
    #[error("cannot write {}: {cause}", path.display())]
    Write { path: PathBuf, cause: std::io::Error },
    /// The file is not ONNX, or its graph is not well formed or of a kind that can be compiled.
    #[error("{network}: {cause}")]
    Invalid { network: String, cause: String },
    /// Several nodes cannot be compiled. Each of `operators` is a line with an operator, a cause and its nodes.
    #[error("{network}: these nodes cannot be compiled\n  {}{advice}", operators.join("\n  "))]
    Unsupported { network: String, operators: Vec<String>, advice: String },
    /// One node's operator is unsupported, or its inputs or attributes are wrong or cannot be honoured.
    #[error("{network}: node {node:?} ({operator}): {cause}")]
    Node { network: String, node: String, operator: String, cause: String },
    /// A size was given for a dimension that the network does not have.
    #[error("{network}: {cause}")]
    UnknownDimension { network: String, name: String, cause: String },
    /// A value was given for an input that the network does not have.
    #[error("{network}: {cause}")]
    UnknownInput { network: String, name: String, cause: String },
    /// A named dimension is unbound or out of range.
    #[error("{network}: {cause}")]
    Dimension { network: String, cause: String },
    /// Sizes or values were given, and no network.
    #[error("--dim and --const need a network")]
    NoNetwork,
    /// The sizes of the dimensions multiply to too many networks.
    #[error("the sizes of the dimensions make more than {most} combinations; give fewer")]
    TooManySizes { most: usize },
    /// A file of external weights is absent, short or out of bounds.
    #[error("weights file {}: {cause}", path.display())]
    Weights { path: PathBuf, cause: String },
    /// A constant is too large to load.
    #[error("a constant of {bytes} bytes does not fit in memory")]
    OutOfMemory { bytes: usize },
    /// An index that was computed from the network's inputs is out of range.
    #[error("{0}")]
    OutOfRange(String),
    /// The tensors given to the interpreter do not fit.
    #[error("{0}")]
    Interpret(String),
}

/// A cause that does not yet know its place; the caller adds the file and the node.
#[derive(Debug)]
pub(crate) struct Fault(pub String);

pub(crate) type Lowered<T> = Result<T, Fault>;

impl<E: std::error::Error> From<E> for Fault {
    fn from(error: E) -> Self {
        Fault(error.to_string())
    }
}

/// Returns a [`Fault`] with a formatted message.
macro_rules! refuse {
    ($($message:tt)+) => { return Err($crate::error::Fault(format!($($message)+))) };
}

/// Refuses unless the condition holds.
macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            $crate::error::refuse!($($message)+);
        }
    };
}

pub(crate) use {refuse, require};
