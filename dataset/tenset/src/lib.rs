//! Reads TenSet, and the logs of TVM's auto-scheduler Ansor, into a dataset. It needs neither TVM nor Python.
//!
//! [`import`] does it all. `layout` finds the files. Tasks come through `pickle`, which reads Python's format as data,
//! `nodes`, which holds TVM's objects, and `compute`, which turns them into tensor expressions; `catalog` keeps them by
//! their workload keys, and `infer` rebuilds those that no file defines. Records come through `blocks` of lines, `line` and
//! `steps`; `foreign` names the lines of other tuners, `limit` bounds their times, and `machines` names their machines.
//! `docs/tenset.md` describes what becomes of each.
//!
//! ```no_run
//! use foresee_tenset::{ImportOptions, import};
//!
//! let summary = import("tenset".as_ref(), "dataset".as_ref(), &ImportOptions::default(), &false.into(), &mut |_| {})?;
//! println!("{} records, {} rejected", summary.records, summary.rejected);
//! # Ok::<(), foresee_tenset::ImportError>(())
//! ```

mod blocks;
mod catalog;
mod compute;
mod error;
mod fold;
mod foreign;
mod import;
mod infer;
mod layout;
mod limit;
mod line;
mod machines;
mod nodes;
mod pickle;
mod steps;

pub use error::{ImportError, Reason, Rejection};
pub use import::{ImportEvent, ImportOptions, ImportSummary, Rejected, import, input_files};
