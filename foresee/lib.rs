//! Foresee tunes a neural network's kernels for the machine in front of it, starting from what was learnt on
//! other networks.
//!
#![doc = include_str!("../docs/rust.md")]

pub use foresee_codegen::PortInfo;
pub use foresee_dataset::{Dataset, Origin, RecordSource};
pub use foresee_featurize::{Definition, Features, Schema};
pub use foresee_graph::Network;
pub use foresee_jobs::{
    DatasetOptions, Error, Event, NetworkReport, Queue, ReportOptions, RewriteOptions, RewriteReport, Start, Target,
    TaskReport, TimeSplit, TuneOptions, TuneReport, TunedNetwork, WarmStart, build_dataset, evaluate, pretrained,
    read_npy, report, rewrite, serve, train, tune, write_npy,
};
pub use foresee_models::{
    Bundle, Comparison, CostModel, Device, EvalOptions, Evaluation, Group, Loss, Model, ModelError, Ranker, Sample,
    Scores, Suggestion, TrainOptions, TrainProgress,
};
pub use foresee_program::{Api, DType, Data, FamilyRule, Isa, Machine, Schedule, Task, Tensor};
pub use foresee_queue::{Endpoint, Served};
pub use foresee_research::tuning_study;
pub use foresee_tenset as tenset;
pub use foresee_tune::{BuildProgress, BuildSummary, Round, Sampling, Shard, StopReason, Strategy};
