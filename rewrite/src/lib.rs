//! Graph substitutions as in TASO, priced by what a task will cost once it is tuned.
//!
//! - [`rules`] finds rules by enumeration, and proves them with Z3. Their result ships in `rules.txt`.
//! - A [`PriceModel`] turns a bundle's ranking into seconds, and [`Prices`] adds what has been measured.
//! - [`search`] applies rules and layouts to a network's operators wherever the price falls.
//!
//! `docs/rewriting.md` describes the method.
//!
//! ```
//! use foresee_rewrite::rules::{Rule, SHIPPED};
//!
//! let rules = Rule::read_all(SHIPPED)?;
//! assert!(rules.iter().any(|rule| rule.to_string() == "a = (transpose (transpose a))"));
//! # Ok::<(), foresee_rewrite::RewriteError>(())
//! ```

mod price_model;
mod prices;
pub mod rules;
mod search;

pub use price_model::{PriceErrors, PriceModel};
pub use prices::Prices;
pub use search::{Applied, Found, SearchOptions, search};

/// Why rules could not be read, made or applied.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum RewriteError {
    /// A line of rules or properties is not one.
    #[error("line {line}: {cause}")]
    Syntax {
        /// From 1.
        line: usize,
        /// What is wrong there.
        cause: String,
    },
    /// Z3 is missing or does not work.
    #[error("cannot use the program z3: {0}\nInstall it, or name it in FORESEE_Z3.")]
    Z3(String),
    /// The network cannot be lowered.
    #[error(transparent)]
    Graph(#[from] foresee_graph::GraphError),
    /// A dataset does not hold what was asked for.
    #[error(transparent)]
    Dataset(#[from] foresee_dataset::DatasetError),
    /// Options that cannot be honoured.
    #[error("{0}")]
    Request(String),
}
