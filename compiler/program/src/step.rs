//! Schedules: the steps that reshape a variant's loops without changing its result.

use crate::Variant;
use serde::{Deserialize, Serialize};

/// How a loop runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs, reason = "the names say it; the last seven bind a loop to a GPU's grid")]
pub enum Annotation {
    #[default]
    Serial,
    Unroll,
    Vectorize,
    Parallel,
    VirtualThread,
    BlockX,
    ThreadX,
    BlockY,
    ThreadY,
    BlockZ,
    ThreadZ,
}

impl Annotation {
    /// Whether it binds a loop to a GPU's blocks, along any axis.
    pub fn is_block(self) -> bool {
        matches!(self, Self::BlockX | Self::BlockY | Self::BlockZ)
    }

    /// Whether it binds a loop to a GPU's threads, along any axis.
    pub fn is_thread(self) -> bool {
        matches!(self, Self::ThreadX | Self::ThreadY | Self::ThreadZ)
    }

    /// Whether it binds a loop to blocks, threads or virtual threads.
    pub fn is_bound(self) -> bool {
        self.is_block() || self.is_thread() || self == Self::VirtualThread
    }
}

/// One change to the loops: Ansor's fourteen steps, then packing and prefetch.
///
/// `stage` and `iter` are positions at the time of the step: splits and fuses renumber a stage's loops,
/// and added stages renumber the stages after them. A stage's loops start as its spatial axes and then
/// its reduction axes.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs, reason = "each variant describes its fields")]
pub enum Step {
    /// Splits a loop into one more than `lengths`. With `inner_first` the lengths are those of the inner
    /// loops, else of the outer ones; the remaining loop takes the rest, rounded up.
    Split { stage: usize, iter: usize, lengths: Vec<i64>, inner_first: bool },
    /// Splits by the first `parts - 1` lengths of split number `step`, and the product of its others.
    FollowSplit { stage: usize, iter: usize, step: usize, parts: usize },
    /// Splits in two by the product of the lengths at `level` of the splits `steps`.
    FollowFusedSplit { stage: usize, iter: usize, steps: Vec<usize>, level: usize, as_factor: bool },
    /// Puts the loops in this order.
    Reorder { stage: usize, order: Vec<usize> },
    /// Fuses neighbouring loops.
    Fuse { stage: usize, iters: Vec<usize> },
    /// Says how a loop runs.
    Annotate { stage: usize, iter: usize, annotation: Annotation },
    /// Unrolls the innermost loops of the stage, and of those computed inside it, up to `limit` statements.
    AutoUnroll { stage: usize, iter: usize, limit: i64 },
    /// Pads the stage's own buffer so that the stride of axis `iter` is `offset` modulo `factor`.
    AlignStorage { stage: usize, iter: usize, factor: i64, offset: i64 },
    /// Computes the stage inside a loop of `target`, over the region that is needed there.
    ComputeAt { stage: usize, target: usize, iter: usize },
    /// Substitutes the stage into its readers.
    Inline { stage: usize },
    /// Computes the stage at the top level.
    ComputeRoot { stage: usize },
    /// Adds a copy right after the stage, which `readers` read instead.
    CacheRead { stage: usize, scope: String, readers: Vec<usize> },
    /// Adds a stage right before this one that does the computing; this one copies from it.
    CacheWrite { stage: usize, scope: String },
    /// Adds a stage before this one that reduces all but loop `iter`, which becomes its axis `position`.
    Rfactor { stage: usize, iter: usize, position: usize },
    /// Stores the constant input `stage` in the order in which its one reader walks it.
    Pack { stage: usize },
    /// Fetches the packed input `stage` ahead of its reader.
    Prefetch { stage: usize },
}

/// A variant of a task, and the steps applied to it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Schedule {
    /// The name of the variant.
    pub variant: String,
    /// The steps, in order.
    pub steps: Vec<Step>,
}

impl Schedule {
    /// The version of the set of steps and their meaning.
    pub const VERSION: u32 = 1;

    /// These steps on the plain form.
    pub fn direct(steps: Vec<Step>) -> Self {
        Self { variant: Variant::DIRECT.into(), steps }
    }
}
