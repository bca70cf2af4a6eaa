//! The definitions of the features that bundles may have been trained on.

/// How the values of the columns are computed. A model must be given the definition that it was trained on.
///
/// A new column needs no new definition, since a bundle finds its columns by name. A change to the value of a column
/// does, and the released ones then stay as they are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Definition {
    /// Guesses a statement's instructions from its expression, and has a rough estimate for GPUs.
    Version4,
    /// Counts the instructions of the vector IR.
    #[default]
    Version6,
}
