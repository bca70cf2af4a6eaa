//! Whole jobs on files. The `foresee` crate shows the ones that users call, and the command prints their results.
//!
//! | modules | their job |
//! |---|---|
//! | `tuning`, `search`, `start`, `own_model`, `deadline` | [`tune`]: the search, the bundle that it starts from, and when it must end |
//! | `assemble`, `library_check`, `race`, `ranges` | from the best schedules to a library that is checked and timed |
//! | `folder`, `builds`, `marker`, `manifest`, `journal`, `likeness` | the output folder and its files |
//! | `ownership`, `overlap` | never writing over a user's file |
//! | `tuned`, `npy`, `repack` | running a [`TunedNetwork`], also with other weights |
//! | `description`, `elsewhere` | [`build_for`] machines that are not at hand |
//! | `locate` | the dataset or the bundle that a path means |
//! | `collect`, `contribute`, `sampling`, `select`, `new_dataset` | [`build_dataset`], and datasets that are made of others |
//! | `learning`, `adapt`, `explain`, `listing` | [`train`], [`adapt()`], [`evaluate`], [`explain()`] and [`list_tasks`] |
//! | `target`, `backend`, `queue`, `serving`, `doctor` | the machines that measure |
//! | `rewriting`, `reporting` | [`rewrite`] and [`report`] |
//! | [`parts`] | the halves of [`tune`], for studies |

mod adapt;
mod assemble;
mod backend;
mod builds;
mod collect;
mod contribute;
mod deadline;
mod description;
mod doctor;
mod elsewhere;
mod error;
mod explain;
mod folder;
mod journal;
mod learning;
mod library_check;
mod likeness;
mod listing;
mod locate;
mod manifest;
mod marker;
mod new_dataset;
mod npy;
mod overlap;
mod own_model;
mod ownership;
pub mod parts;
mod pretrained;
mod queue;
mod race;
mod ranges;
mod repack;
mod reporting;
mod rewriting;
mod sampling;
mod search;
mod select;
mod serving;
mod start;
mod target;
mod tune_types;
mod tuned;
mod tuning;

pub use adapt::{AdaptOptions, AdaptReport, adapt};
pub use collect::{DatasetOptions, build_dataset, merge_datasets, repeat_records, retime_records};
pub use contribute::{Contribution, contribute};
pub use description::MachineFile;
pub use doctor::{Diagnosis, diagnose};
pub use elsewhere::{BuildReport, Checked, MachineReport, build_for};
pub use error::{At, Error, ExplainError, SelectError};
pub use explain::{ExplainedRecord, Explanation, explain};
pub use foresee_measure::{Caches, map_on_threads};
pub use learning::{Contender, caveats, compare, evaluate, train, validation_named};
pub use listing::{TaskListing, list_tasks};
pub use locate::{bundle_folder, bundle_in, open_bundle, open_dataset, open_reader, records_in};
pub use new_dataset::{Selected, write_records};
pub use npy::{read_npy, write_npy};
pub use overlap::CommandFiles;
pub use pretrained::pretrained;
pub use queue::Queue;
pub use repack::repack;
pub use reporting::{ReportOptions, report, save_report};
pub use rewriting::{PriceErrors, PriceModel, RewriteOptions, RewriteReport, rewrite, tune_rewritten};
pub use select::{SelectOptions, select_records};
pub use serving::serve;
pub use target::Target;
pub use tune_types::{Event, NetworkReport, Start, TaskReport, TimeSplit, TuneOptions, TuneReport, WarmStart};
pub use tuned::TunedNetwork;
pub use tuning::tune;
