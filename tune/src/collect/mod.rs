//! The loops that fill a dataset.
//!
//! [`build`] measures what a [`Proposer`] suggests, [`repeat`] measures some of it again, and [`retime`] measures what
//! came from another machine. All three turn a `batch` into records. `leaders` times the fastest programs afresh.

mod batch;
mod build;
mod leaders;
mod proposer;
mod repeat;
mod retime;
mod shard;

pub use build::{BuildProgress, BuildSummary, Proposer, Quota, build};
pub use proposer::{DatasetProposer, Sampling};
pub use repeat::{Repeats, repeat};
pub use retime::{Retiming, retime};
pub use shard::{BadShard, Shard};
