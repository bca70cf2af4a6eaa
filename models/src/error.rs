//! Why a bundle cannot be trained, scored, saved or loaded.

use std::fmt::Display;
use std::io;
use std::path::{Path, PathBuf};

use foresee_dataset::DatasetError;
use foresee_program::FamilyRule;

use crate::{Device, Model};

pub(crate) type Result<T, E = ModelError> = std::result::Result<T, E>;

/// Why a bundle cannot be trained, scored, saved or loaded.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message explains its variant and fields")]
pub enum ModelError {
    #[error("cannot {action} {}: {cause}", path.display())]
    Io { action: &'static str, path: PathBuf, cause: io::Error },
    #[error("{} is not a bundle: {reason}", path.display())]
    NotABundle { path: PathBuf, reason: &'static str },
    #[error("{} has a newer format (version {found}) than this Foresee reads ({supported}); upgrade Foresee", path.display())]
    NewerFormat { path: PathBuf, found: u64, supported: u64 },
    #[error("{} is truncated: it has {found} of {expected} bytes", path.display())]
    Truncated { path: PathBuf, found: usize, expected: usize },
    #[error("{} is corrupt: {cause}", path.display())]
    Corrupt { path: PathBuf, cause: String },
    #[error("{} was trained on the features {found}, which differ from this Foresee's {expected}; train it again from its dataset", path.display())]
    FeatureMismatch { path: PathBuf, found: String, expected: String },
    #[error("{} was trained on features that this Foresee lacks: {cause}; upgrade Foresee, or train it again from its dataset", path.display())]
    UnknownFeatures { path: PathBuf, cause: foresee_featurize::SchemaError },
    #[error("{} holds `{name}`, which is no part of a bundle; choose another folder", path.display())]
    Foreign { path: PathBuf, name: String },
    #[error("{} is locked: another process is writing to it", path.display())]
    Locked { path: PathBuf },
    #[error("the initial bundle has the family rule {initial}, so it cannot be continued under {wanted}")]
    RuleMismatch { initial: FamilyRule, wanted: FamilyRule },
    #[error("the initial bundle's model is {initial}, so it cannot be continued as {wanted}")]
    ModelMismatch { initial: Model, wanted: Model },
    #[error("the share of records to train on must be above 0 and at most 1, not {0}")]
    BadShare(f64),
    #[error("the {name} must be {range}, not {given}")]
    BadSetting { name: &'static str, range: &'static str, given: f64 },
    #[error("a {model} bundle has no {part}, so its {name} cannot be set")]
    IdleSetting { name: &'static str, part: &'static str, model: Model },
    #[error("the initial bundle's network has the width {initial}, so it cannot be continued at {wanted}")]
    WidthMismatch { initial: usize, wanted: usize },
    #[error("there is nothing to evaluate: the scores cover no two programs of one of these tasks")]
    NothingScored,
    #[error("cannot train on {device}: {cause}")]
    Device { device: Device, cause: String },
    #[error(
        "training diverged: a weight is no longer a finite number; try a lower rate, another seed or `--model gbdt`"
    )]
    Diverged,
    #[error(
        "this study needs networks that the bundles have not seen; name them with --hold-out, or score seen ones with --network"
    )]
    NothingHeldOut,
    #[error("no task has enough programs to learn from some and be scored on others; measure more, or lower --samples")]
    TooFewToStudy,
    #[error("the dataset has records from several machines; choose one with --machine:\n  {}", .0.join("\n  "))]
    SeveralMachines(Vec<String>),
    #[error("no machine with records matches `{wanted}`; the dataset has:\n  {}", known.join("\n  "))]
    UnknownMachine { wanted: String, known: Vec<String> },
    #[error("no records are left to train on once these processors are held out: {}", .0.join("; "))]
    OnlyHeldOutProcessors(Vec<String>),
    #[error("there is nothing to {0}: no task has two records with different results")]
    NoData(&'static str),
    #[error("there is nothing to train on: every program is in the validation set")]
    OnlyValidation,
    #[error("{0} cannot be both held out and the validation set, which decides when training stops")]
    HeldOutValidation(String),
    #[error("the bundle has no model for the family `{0}`, and none for all families")]
    Untrained(String),
    #[error("bad feature rows: {0}")]
    BadRows(String),
    #[error("the cost model gave {found} scores for {programs} programs")]
    ScoreCount { found: usize, programs: usize },
    #[error("the cost model gave the score {0}, and scores must be finite")]
    BadScore(f32),
    #[error("the cost model failed: {0}")]
    Failed(String),
    #[error(transparent)]
    Dataset(#[from] DatasetError),
}

impl ModelError {
    pub(crate) fn io(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Io { action, path: path.into(), cause }
    }

    pub(crate) fn corrupt(path: &Path, cause: impl Display) -> Self {
        Self::Corrupt { path: path.into(), cause: cause.to_string() }
    }
}

/// What is wrong inside one of a bundle's files.
#[derive(Debug, thiserror::Error)]
pub(crate) enum ContentError {
    #[error(transparent)]
    Json(#[from] serde_json::Error),
    #[error(transparent)]
    Zstd(#[from] io::Error),
    #[error(transparent)]
    Safetensors(#[from] safetensors::SafeTensorError),
    #[error("it unpacks to more than {mebibytes} MiB")]
    TooLarge { mebibytes: u64 },
    #[error("a {0} bundle has no network")]
    NoNetwork(Model),
    #[error("`{name}` is {dtype} {found:?}, where a {model} network has F32 {expected:?}")]
    Shape { name: String, dtype: safetensors::Dtype, found: Vec<usize>, model: Model, expected: [usize; 2] },
    #[error("`{0}` holds a value that is not finite")]
    NotFinite(String),
    #[error("the trees read {found} columns, and the feature schema has {expected}")]
    Width { found: String, expected: usize },
    #[error("the node lists of tree {tree} are empty or differ in length")]
    NodeLists { tree: usize },
    #[error("node {node} of tree {tree} has a child, column or value out of range")]
    Node { node: usize, tree: usize },
}
