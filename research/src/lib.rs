//! Studies that the command runs. The benchmarks against peers lie beside this crate, in `benches`.
//!
//! [`tuning_study`] measures the tuning time that a bundle saves.

pub mod tuning_study;
