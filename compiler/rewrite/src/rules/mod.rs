//! Rules, the terms that they are written in, and their text. `foresee_research::rules` finds and proves them.

mod op;
mod parse;
mod rule;
mod term;

pub use op::{Op, Window};
pub use rule::Rule;
pub use term::{Sort, Term, listed, operators, parts, variables};

/// The text of the rules that Foresee ships.
pub const SHIPPED: &str = include_str!("../../rules.txt");
