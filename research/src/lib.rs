//! Studies that the command runs. The benchmarks against peers lie beside this crate, in `benches`.
//!
//! - [`familyseer`] tests that paper's claim in its own setting.
//! - [`rules`] generates and proves the rules that rewriting ships with.
//! - [`tuning_study`] measures the tuning time that a bundle saves.

pub mod familyseer;
pub mod rules;
pub mod tuning_study;
