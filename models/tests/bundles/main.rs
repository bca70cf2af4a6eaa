//! Training, fine-tuning, scoring and storing bundles.

mod explaining;
mod holding_out;
mod invented;
mod rows;
mod schedules;
mod scoring;
mod storing;
mod training;
mod tuning;
