//! Why rules could not be read or applied.

/// Why rules could not be read or applied.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum RewriteError {
    /// A line of rules or properties is not one.
    #[error("line {line}: {cause}")]
    Syntax {
        /// The line's number, from 1.
        line: usize,
        /// What is wrong there.
        cause: SyntaxError,
    },
    /// The network cannot be lowered.
    #[error(transparent)]
    Graph(#[from] foresee_graph::GraphError),
    /// [`SearchOptions::alpha`](crate::SearchOptions::alpha) is out of range.
    #[error("alpha must be from 1 to 2")]
    Alpha,
}

/// Why a line is no rule.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message explains its variant and fields")]
pub enum SyntaxError {
    #[error("it is longer than {most} bytes")]
    TooLong { most: usize },
    #[error("it has no =")]
    NoEqualsSign,
    #[error("its sides have unequal outputs")]
    UnequalOutputs,
    #[error("a term is missing")]
    MissingTerm,
    #[error("{name:?} is no operator")]
    UnknownOperator { name: String },
    #[error("{operator} takes {operands} operands")]
    OperandCount { operator: String, operands: usize },
    #[error("{word:?} stands where a variable or a term must")]
    NotATerm { word: String },
    #[error("{word:?} follows a whole term")]
    TrailingWord { word: String },
}
