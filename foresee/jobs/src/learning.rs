//! Training and scoring, with the compiler at hand.

use crate::Error;
use crate::locate::{bundle_folder, open_bundle, open_dataset};
use foresee_dataset::{RecordSource, ScoreFile};
use foresee_models::{Bundle, EvalOptions, Evaluation, Ranker, TrainOptions, TrainProgress, Validation};
use foresee_program::FamilyRule;
use foresee_tune::WithCompiler;
use std::path::Path;

/// Trains a model of all families on `dataset`, and each family's corrections to it.
pub fn train(
    dataset: &dyn RecordSource,
    options: &TrainOptions,
    progress: &mut dyn FnMut(TrainProgress),
) -> Result<Bundle, foresee_models::ModelError> {
    foresee_models::train(dataset, options, &WithCompiler, progress)
}

/// The validation set that a user names: one share, one folder with records, or networks. With no names it is the usual
/// share.
pub fn validation_named(names: &[String]) -> Result<Validation, Error> {
    let alone = |name: &String| name.parse::<f64>().is_ok() || Path::new(name).is_dir();
    Ok(match names {
        [] => Validation::default(),
        [name] if alone(name) => match name.parse() {
            Ok(share) => Validation::Share(share),
            Err(_) => Validation::Dataset(Box::new(open_dataset(name.as_ref())?)),
        },
        _ if names.iter().any(alone) => {
            return Err(Error::Request("the validation set is one share, one dataset, or networks".into()));
        }
        _ => Validation::Networks(names.to_vec()),
    })
}

/// Ranks each task's programs with a bundle, another model or a file of scores, and compares the order with their timings.
pub fn evaluate<'a>(
    model: impl Into<Ranker<'a>>,
    dataset: &dyn RecordSource,
    options: &EvalOptions,
) -> Result<Evaluation, Error> {
    Ok(foresee_models::evaluate(model.into(), None, dataset, options, &WithCompiler, &mut |_| Ok(()))?)
}

/// Evaluates two on the same programs. The result also has the `rival`'s scores, and the differences.
pub fn compare<'a>(
    model: impl Into<Ranker<'a>>,
    rival: impl Into<Ranker<'a>>,
    dataset: &dyn RecordSource,
    options: &EvalOptions,
) -> Result<Evaluation, Error> {
    Ok(foresee_models::evaluate(model.into(), Some(rival.into()), dataset, options, &WithCompiler, &mut |_| Ok(()))?)
}

/// What a path names that can be evaluated.
pub enum Contender {
    /// A bundle.
    Bundle(Box<Bundle>),
    /// A file of scores.
    Scores(ScoreFile),
}

impl Contender {
    /// Reads a file as scores, and anything else as [a bundle](open_bundle).
    pub fn open(path: &Path) -> Result<Self, Error> {
        let is_file =
            |path: &Path| path.is_file() || !path.exists() && path.extension().is_some_and(|it| it == "parquet");
        Ok(match bundle_folder(path).is_some_and(is_file) {
            true => Self::Scores(ScoreFile::read(path)?),
            false => Self::Bundle(Box::new(open_bundle(path)?)),
        })
    }

    /// `rule` sorts the tasks of a file. A bundle has its own.
    pub fn ranker(&self, rule: FamilyRule) -> Ranker<'_> {
        match self {
            Self::Bundle(bundle) => bundle.as_ref().into(),
            Self::Scores(scores) => Ranker::of_file(scores, rule),
        }
    }
}

/// What someone should know before they trust `evaluation`.
pub fn caveats(evaluation: &Evaluation) -> Vec<String> {
    let scores = evaluation.all.bundle;
    let mut caveats = Vec::new();
    for (whose, overlap) in [("the bundle", Some(evaluation.overlap)), ("the rival", evaluation.against_overlap)] {
        caveats.extend(overlap.filter(|overlap| overlap.twin_tasks > 0).map(|overlap| {
            format!(
                "not held out: of {} tasks {whose} has seen {}, and {} counting twins at any size",
                scores.tasks, overlap.tasks, overlap.twin_tasks
            )
        }));
    }
    if evaluation.unscored > 0 {
        caveats.push(format!("{} programs have no score in the file, and were left out", evaluation.unscored));
    }
    if scores.failed_picks > 0.0 {
        caveats.push(format!("the first pick is a failed program in {:.1} tasks", scores.failed_picks));
    }
    caveats
}
