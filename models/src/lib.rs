//! Cost models: training them, scoring them, and keeping them as bundles.
//!
//! - A [`CostModel`] ranks a task's programs and learns from [`Group`]s of measurements.
//! - A [`Bundle`] is one: a model for each family, on top of a model for all. `format` and `store` keep it.
//!   It also has the best schedules seen (`stored_schedules`), and a [`ValidationSample`] of its training data.
//! - [`train`] makes a bundle from a dataset, and [`evaluate`] gives its [`Scores`] on one.
//!   Each score has an [`Interval`]. [`TrainingData`] says what the bundle has seen, and [`Provenance`] how it was made.
//! - [`Bundle::break_down`] splits a score into [`Part`]s.
//! - [`RowModels`] are family models over the feature rows of another compiler.
//! - [`CompilerServices`] are the few things that training asks of the compiler, which this crate does not link.
//! - [`study`] measures what families are worth.
//!
//! Underneath, `gbdt` and `neural` are the two kinds of [`Model`], and `loss` says what both learn. `online` fits trees
//! between the rounds of a search, and `metrics` defines the scores. `docs/methods/cost-models.md` describes the
//! method, and `docs/reference/formats.md` the format.
//!
//! ```
//! use foresee_featurize::{Definition, Features};
//! use foresee_models::{Bundle, Group, Sample};
//! use foresee_program::{DType, DagBuilder, FamilyRule, Isa, Machine, Schedule, Step, Task};
//!
//! let mut dag = DagBuilder::default();
//! let x = dag.input("x", &[4096], DType::F32);
//! let y = dag.compute("y", &[4096], |i| x.at(i.to_vec()) * 2.0);
//! let task = Task::new("elementwise", vec!["Mul".into()], dag.finish(&[y])?);
//! let machine = Machine::generic(Isa::Avx2, 1);
//!
//! let split = |length| Step::Split { stage: 1, iter: 0, lengths: vec![length], inner_first: true };
//! let schedules: Vec<Schedule> = (2..40).map(|length| Schedule::direct(vec![split(length)])).collect();
//! let features: Vec<Features> = Definition::default().featurize_all(&task, &schedules, &machine).into_iter().collect::<Result<_, _>>()?;
//!
//! let mut bundle = Bundle::scratch(FamilyRule::CoreOp, &machine);
//! assert_eq!(bundle.score(&task, &features), None);
//!
//! // Suppose that short inner loops were measured to be the fast ones.
//! let sample = |n: usize| Sample { schedule: &schedules[n], features: &features[n], seconds: Some(n as f64 + 1.0) };
//! let samples = (0..schedules.len()).map(sample).collect();
//! bundle.fine_tune("elementwise", &[Group { task: &task, machine: &machine, samples }]);
//! let scores = bundle.score(&task, &features).unwrap();
//! assert!(scores[0] > scores[30]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod bundle;
mod checked;
mod cost_model;
mod cuda;
mod device;
mod error;
mod evaluate;
mod examples;
mod experience;
mod explain;
mod format;
mod gbdt;
mod interval;
mod loss;
mod metrics;
mod model;
mod neural;
mod online;
mod packed;
mod provenance;
mod ranker;
mod rows;
mod services;
mod store;
mod stored_schedules;
pub mod study;
mod training;
mod training_data;
mod validation_sample;

pub use bundle::Bundle;
pub use checked::CheckedModel;
pub use cost_model::{CostModel, Group, Sample, Suggestion};
pub use device::{Device, TreeTrainer};
pub use error::ModelError;
pub use evaluate::{Comparison, EvalOptions, Evaluation, Overlap, evaluate};
pub use examples::machines_named;
pub use explain::{Breakdown, Part};
pub use interval::Interval;
pub use metrics::{Difference, Scores, pairwise_accuracy};
pub use model::{Loss, Model};
pub use provenance::{Adaptation, BundleSummary, Maker, Provenance};
pub use ranker::Ranker;
pub use rows::{RowGroup, RowModels};
pub use services::{CompilerServices, Outliner, ServiceError};
pub use training::{CurvePoint, LearningCurve, TrainOptions, TrainProgress, Validation, train};
pub use training_data::TrainingData;
pub use validation_sample::{UntimedPrograms, ValidationSample};
