//! Whole jobs on files. The `foresee` crate shows the ones that users call, and the command prints their results.
//!
//! | modules | their job |
//! |---|---|
//! | `tuning`, `search`, `start`, `own_model`, `deadline` | [`tune`]: the search, the bundle that it starts from, and when it must end |
//! | `assemble`, `library_check`, `race` | from the best schedules to a library that is checked and timed |
//! | `folder`, `builds`, `marker`, `manifest`, `journal`, `likeness` | the output folder and its files |
//! | `ownership`, `overlap` | never writing over a user's file |
//! | `tuned`, `npy` | running a [`TunedNetwork`] |
//! | `collect`, `contribute`, `select`, `learning` | [`build_dataset`], [`train`] and [`evaluate`] |
//! | `target`, `backend`, `queue`, `serving`, `doctor` | the machines that measure |
//! | `rewriting`, `reporting` | [`rewrite`] and [`report`] |
//! | [`parts`] | the halves of [`tune`], for studies |

mod assemble;
mod backend;
mod builds;
mod collect;
mod contribute;
mod deadline;
mod doctor;
mod error;
mod folder;
mod journal;
mod learning;
mod library_check;
mod likeness;
mod manifest;
mod marker;
mod npy;
mod overlap;
mod own_model;
mod ownership;
pub mod parts;
mod pretrained;
mod queue;
mod race;
mod reporting;
mod rewriting;
mod search;
mod select;
mod serving;
mod start;
mod target;
mod tune_types;
mod tuned;
mod tuning;

pub use collect::{DatasetOptions, build_dataset, merge_datasets, repeat_records, retime_records};
pub use contribute::{Contribution, contribute};
pub use doctor::{Diagnosis, diagnose};
pub use error::{At, Error, SelectError};
pub use foresee_measure::map_on_threads;
pub use learning::{evaluate, train};
pub use npy::{read_npy, write_npy};
pub use overlap::CommandFiles;
pub use pretrained::pretrained;
pub use queue::Queue;
pub use reporting::{ReportOptions, report};
pub use rewriting::{PriceErrors, PriceModel, RewriteOptions, RewriteReport, rewrite, tune_rewritten};
pub use select::{SelectOptions, Selected, select_records};
pub use serving::serve;
pub use target::Target;
pub use tune_types::{Event, NetworkReport, Start, TaskReport, TimeSplit, TuneOptions, TuneReport, WarmStart};
pub use tuned::TunedNetwork;
pub use tuning::tune;
