//! Rules, and how they are found and proved.

mod enumerate;
mod generate;
mod prover;
mod prune;
mod shapes;
mod tensor;
pub(crate) mod term;

pub use generate::{Counts, generate};
pub use prover::Prover;
pub use term::Rule;

/// The text of the properties that rules are proved from.
pub const PROPERTIES: &str = include_str!("../../properties.txt");
/// The text of the rules that Foresee ships.
pub const SHIPPED: &str = include_str!("../../rules.txt");
