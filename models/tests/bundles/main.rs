//! Training, fine-tuning, scoring and storing bundles.

mod invented;
mod scoring;
mod storing;
mod training;
mod tuning;
