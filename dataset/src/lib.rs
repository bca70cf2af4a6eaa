//! Measured records, stored with their tasks, networks and machines as a folder of Parquet tables.
//!
//! - [`Dataset`] reads a folder, and [`DatasetWriter`] adds [`Record`]s to one, a batch at a time.
//! - [`DatasetReader`] leaves the records on the disk, and a [`RecordIndex`] fetches those of a few tasks at a time.
//! - [`programs`] takes repeated measurements together, and [`Noise`] says how well they agree.
//! - [`HoldOut`] says which tasks to keep from a model so that a network is new to it: those that share a
//!   [`TwinKey`] with one of its own.
//! - [`export_features`] writes feature rows, which a dataset does not store, with their [`labels`]. A
//!   [`PredictionFile`] takes a model's scores out, and a [`ScoreFile`] brings any model's in.
//!
//! It links no compiler. Where a user names a network by its file, a [`NetworkOpener`] reads that.
//!
//! Underneath, `tables` defines the columns, `manifest` lists and checks the files, and `folder` holds the lock and
//! orders the writes so that a crash loses at most one batch. `docs/reference/formats.md` describes the format.
//!
//! ```
//! use foresee_dataset::{Dataset, DatasetWriter, Measurement, Origin, Record, StoredNetwork, Toolchain};
//! use foresee_program::{DType, DagBuilder, Isa, Machine, Schedule, Task};
//! use std::time::Duration;
//!
//! let mut dag = DagBuilder::default();
//! let x = dag.input("x", &[64], DType::F32);
//! let y = dag.compute("y", &[64], |i| x.at(i.to_vec()) * 2.0);
//! let task = Task::new("mul", vec!["mul".into()], dag.finish(&[y])?);
//! let (key, machine) = (task.key(), Machine::generic(Isa::Avx2, 2));
//!
//! let folder = tempfile::tempdir()?;
//! let mut writer = DatasetWriter::open(folder.path(), false)?;
//! writer.add_machine(&machine)?;
//! writer.add_tasks(StoredNetwork::new("double", vec![(key, 1)]), &[task])?;
//! writer.append(vec![Record {
//!     task: key,
//!     schedule: Schedule::direct(Vec::new()),
//!     machine: machine.key(),
//!     toolchain: Toolchain { compiler: "cc".into(), codegen: 1 },
//!     origin: Origin::Default,
//!     measurement: Measurement { timings: vec![Duration::from_millis(500)], ..Measurement::default() },
//! }])?;
//!
//! assert_eq!(Dataset::open(folder.path())?.records()[0].seconds(), Some(0.5));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod change;
mod columns;
mod dataset;
mod error;
mod export;
mod files;
mod folder;
mod given;
mod held;
mod info;
mod labels;
mod manifest;
mod measurement;
mod merge;
mod naming;
mod network;
mod noise;
mod predictions;
mod programs;
mod reader;
mod record;
mod score_file;
mod source;
mod split;
mod tables;
mod twins;
mod writer;

pub use dataset::Dataset;
pub use error::DatasetError;
pub use export::{ExportSummary, export_features, featurize_records};
pub use files::{LockedFolder, PENDING, check_writable, is_taken, names_in, replace_file};
pub use held::Held;
pub use info::{Counts, Info, NetworkSize};
pub use labels::{Label, labels};
pub use measurement::{Failure, FailureKind, Measurement, Toolchain, median};
pub use naming::{Location, NetworkOpener, NoCompiler, OpenError};
pub use network::StoredNetwork;
pub use noise::{Noise, Spread};
pub use predictions::{Prediction, PredictionFile};
pub use programs::{MeasuredProgram, programs};
pub use reader::DatasetReader;
pub use record::{Origin, Record, steady_seconds};
pub use score_file::ScoreFile;
pub use source::{Excerpt, RecordFilter, RecordIndex, RecordSource, Tally};
pub use split::HoldOut;
pub use twins::TwinKey;
pub use writer::DatasetWriter;
