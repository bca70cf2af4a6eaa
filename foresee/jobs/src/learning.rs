//! Training and scoring, with the compiler at hand.

use crate::Error;
use foresee_dataset::RecordSource;
use foresee_models::{Bundle, EvalOptions, Evaluation, Ranker, TrainOptions, TrainProgress};
use foresee_tune::WithCompiler;

/// Trains a model of all families on `dataset`, and each family's corrections to it.
pub fn train(
    dataset: &dyn RecordSource,
    options: &TrainOptions,
    progress: &mut dyn FnMut(TrainProgress),
) -> Result<Bundle, foresee_models::ModelError> {
    foresee_models::train(dataset, options, &WithCompiler, progress)
}

/// Ranks each task's programs with a bundle or another model, and compares the order with their timings.
pub fn evaluate<'a>(
    model: impl Into<Ranker<'a>>,
    dataset: &dyn RecordSource,
    options: &EvalOptions,
) -> Result<Evaluation, Error> {
    Ok(foresee_models::evaluate(model.into(), dataset, options, &WithCompiler, &mut |_| Ok(()))?)
}
