//! Reads TenSet, and the logs of TVM's auto-scheduler Ansor, into a dataset. It needs neither TVM nor Python.
//!
//! [`import`] does it all, and `docs/import-tenset.md` describes what becomes of each task and record. Each module uses
//! only those above it.
//!
//! | module | its job |
//! |---|---|
//! | `error` | why an import cannot go on, and why a line is left out |
//! | `layout` | finds the files |
//! | `pickle` | reads Python's format as data |
//! | `nodes` | holds TVM's objects |
//! | `fold` | works out expressions that are constant |
//! | `compute` | turns TVM's objects into tensor expressions |
//! | `catalog` | keeps tasks by their workload keys |
//! | `blocks` | reads logs in blocks of lines |
//! | `steps` | reads Ansor's steps |
//! | `extents` | checks the extents that steps state against a task |
//! | `foreign` | names the lines of other tuners |
//! | `limit` | bounds the time that a task can take |
//! | `line` | turns a line into a schedule and a measurement |
//! | `machines` | names the machines of records |
//! | `infer` | rebuilds the tasks that no file defines |
//! | `import` | takes the files through all of these |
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
mod extents;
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
