//! Finds rewriting rules by enumeration, as TASO does, and proves them with Z3.
//! `docs/methods/rewriting.md` has the method.
//!
//! Each module uses only those above it.
//!
//! | module | its job |
//! |---|---|
//! | `form` | the shape of each operator's result |
//! | `tensor` | its values, on integers, floats or symbols |
//! | `cases` | the small shapes at which a rule or a property is tried |
//! | `prover` | proves rules from `properties.txt`, and validates those properties |
//! | `enumerate` | every small graph, with a fingerprint of what it computes |
//! | `rename` | one name for the variables of graphs that differ only in those |
//! | `unify` | applies rules to terms |
//! | `prune` | keeps the few rules that connect each set of equal graphs |
//! | `generate` | takes graphs through all of these |

mod cases;
mod enumerate;
mod error;
mod form;
mod generate;
mod prover;
mod prune;
mod rename;
mod tensor;
mod unify;

pub use error::{RulesError, Z3Error};
pub use generate::{Counts, generate};
pub use prover::Prover;

/// The text of the properties that rules are proved from.
pub const PROPERTIES: &str = include_str!("properties.txt");
