//! Foresee tunes a neural network's kernels for the machine in front of it, starting from what was learnt on
//! other networks.
//!
#![doc = include_str!("../docs/rust.md")]

pub use foresee_codegen::PortInfo;
pub use foresee_dataset::{Dataset, DatasetError, Measurement, Origin, Record, RecordSource, ScoreFile};
pub use foresee_featurize::{Definition, Features, Schema, StatementEstimate, Term};
pub use foresee_graph::{Bindings, Cache, GraphError, Network, Precision};
pub use foresee_jobs::{
    AdaptOptions, AdaptReport, BuildReport, Caches, Checked, DatasetOptions, Error, Event, ExplainedRecord,
    Explanation, MachineFile, MachineReport, NetworkReport, Queue, ReportOptions, RewriteOptions, RewriteReport, Start,
    Target, TaskReport, TimeSplit, TuneOptions, TuneReport, TunedNetwork, WarmStart, adapt, build_dataset, build_for,
    compare, evaluate, explain, open_bundle, open_dataset, pretrained, read_npy, repack, report, rewrite, serve, train,
    tune, write_npy,
};
pub use foresee_models::{
    Adaptation, Breakdown, Bundle, Comparison, CostModel, CurvePoint, Device, Difference, EvalOptions, Evaluation,
    Group, Interval, LearningCurve, Loss, Maker, Model, ModelError, Overlap, Part, Provenance, Ranker, Sample, Scores,
    Suggestion, TrainOptions, TrainProgress, TrainingData, Validation,
};
pub use foresee_program::{
    Annotation, Api, DType, Data, Dimension, Extension, FamilyRule, Gpu, Isa, Machine, Probes, Schedule, Step, Task,
    TaskKey, TaskSizes, Tensor, View,
};
pub use foresee_queue::{Endpoint, Served};
pub use foresee_research::tuning_study;
pub use foresee_rewrite::{Applied, SearchOptions};
pub use foresee_tenset as tenset;
pub use foresee_tune::{BuildProgress, BuildSummary, Forecast, Round, Sampling, Shard, Source, StopReason, Strategy};
