//! Graph substitutions as in TASO, priced by what a task will cost once it is tuned.
//!
//! - [`rules`] reads rules. Those that ship are in `rules.txt`, which `foresee_research::rules` generates and proves.
//! - [`Prices`] say what a network costs. The caller supplies them, so this crate knows no model and no machine.
//! - [`search`] applies rules and layouts to a network's operators wherever the price falls.
//!
//! `docs/methods/rewriting.md` describes the method.
//!
//! ```
//! use foresee_rewrite::rules::{Rule, SHIPPED};
//!
//! let rules = Rule::read_all(SHIPPED)?;
//! assert!(rules.iter().any(|rule| rule.to_string() == "a = (transpose (transpose a))"));
//! # Ok::<(), foresee_rewrite::RewriteError>(())
//! ```

mod error;
mod prices;
pub mod rules;
mod search;

pub use error::{RewriteError, SyntaxError};
pub use prices::Prices;
pub use search::{Applied, Found, SearchOptions, search};
