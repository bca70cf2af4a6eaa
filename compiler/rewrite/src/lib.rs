//! Graph substitutions as in TASO, priced by what a task will cost once it is tuned.
//!
//! - [`rules`] finds rules by enumeration, and proves them with Z3. Their result ships in `rules.txt`.
//! - [`Prices`] say what a network costs. The caller supplies them, so this crate knows no model and no machine.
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

pub mod rules;
mod search;

pub use search::{Applied, Found, SearchOptions, search};

/// What the search minimizes.
pub trait Prices: Sync {
    /// The seconds that `network` takes once it is tuned.
    fn of_network(&self, network: &foresee_graph::Network) -> f64;
}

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
    /// Options that cannot be honoured.
    #[error("{0}")]
    Request(String),
}
