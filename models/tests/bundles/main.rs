//! Training, fine-tuning, scoring and storing bundles.

mod invented;
mod schedules;
mod scoring;
mod storing;
mod training;
mod tuning;
