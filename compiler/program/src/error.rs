//! The rules that a stage or a schedule can break.

use crate::{BinaryOp, DType, Size, StageId, UnaryOp};

/// Why a schedule does not fit a task.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum LowerError {
    /// The task has no such variant.
    #[error("the task has no variant {0:?}")]
    UnknownVariant(String),
    /// An open task's kernel would hold too much at the largest sizes.
    #[error("at its largest sizes it needs {bytes} bytes of working memory, and the most is {limit}")]
    WorkingMemory {
        /// What it needs.
        bytes: usize,
        /// What it may have.
        limit: usize,
    },
    /// A step cannot be applied.
    #[error("step {step}: {rule}")]
    Step {
        /// The step's position.
        step: usize,
        /// The broken rule and its values.
        rule: ScheduleRule,
    },
    /// The steps apply, but make no sound program.
    #[error("stage {stage:?}: {rule}")]
    Stage {
        /// The stage's name.
        stage: String,
        /// The broken rule and its values.
        rule: ScheduleRule,
    },
}

/// A rule of the schedule language, with the values that break it. "It" is the stage at fault.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message explains its variant and fields")]
pub enum ScheduleRule {
    #[error("stage {stage:?} has {loops} loops, so no loop {position}")]
    NoLoop { stage: String, loops: usize, position: usize },
    #[error("there are {stages} stages, so no stage {position}")]
    NoStage { stages: usize, position: usize },
    #[error("{0:?} is not computed")]
    NotComputed(String),
    #[error("step {0} is not an earlier split")]
    NoSplit(usize),
    #[error("cannot take {parts} lengths from a split by {lengths:?}")]
    TooManyParts { parts: usize, lengths: Vec<i64> },
    #[error("step {step} has no level {level}")]
    NoLevel { step: usize, level: usize },
    #[error("lengths {0:?} must be positive, and neither too many nor too large")]
    BadLengths(Vec<i64>),
    #[error("{order:?} is not an order of {loops} loops")]
    NotAnOrder { order: Vec<usize>, loops: usize },
    #[error("loops {0:?} are not neighbours")]
    NotNeighbours(Vec<usize>),
    #[error("spatial and reduction loops cannot be fused")]
    MixedFuse,
    #[error("a fused loop has too many iterations")]
    FuseTooLong,
    #[error("a reduction loop cannot run in parallel")]
    ParallelReduction,
    #[error("alignment needs an unsplit spatial axis, and offset < factor <= 4096")]
    BadAlignment,
    #[error("stage {stage} can only be computed inside a later stage, not {target}")]
    TargetNotLater { stage: usize, target: usize },
    #[error("the output {0:?} must stay at the top level")]
    OutputMoved(String),
    #[error("the reduction {0:?} cannot be inlined")]
    ReductionInlined(String),
    #[error("it is computed inside {0:?}, which has no loops of its own")]
    TargetWithoutLoops(String),
    #[error("{0:?} reads it outside the loop where it is computed")]
    ReadOutside(String),
    #[error("{0:?} is not a constant input")]
    NotConstant(String),
    #[error("{0:?} must be packed before it is prefetched")]
    NotPacked(String),
    #[error("it is read in several places, so it cannot be packed")]
    PackedReadTwice,
    #[error("its indices divide or depend on data, so it cannot be packed")]
    PackedIrregularly,
    #[error("packing would grow it from {from} to {to} elements")]
    PackedTooLarge { from: i64, to: i64 },
    #[error("{0:?} cannot be replaced while stages are computed inside it")]
    ReplacedWhileTarget(String),
    #[error("{0:?} needs its cache stage before any split or fuse")]
    CacheTooLate(String),
    #[error("{reader:?} does not read stage {stage}")]
    NotAReader { reader: String, stage: usize },
    #[error("factoring {stage:?} needs a reduction loop and an axis up to {rank}")]
    BadFactoring { stage: String, rank: usize },
    #[error("a reduction whose length varies cannot be factored")]
    FactoredVarying,
    #[error("the factored stage has too many elements")]
    FactoredTooLarge,
    #[error("it lies inside more than {0} loops")]
    TooDeep(usize),
    #[error("inlining makes more than {0} operations")]
    TooManyOperations(usize),
    #[error("it needs {needed} {what}, and the limit is {limit}")]
    PastGpuLimit { needed: i64, what: &'static str, limit: i64 },
    #[error("only a top-level stage can be bound to blocks")]
    InnerStageOnBlocks,
    #[error("a reduction loop can be bound to threads only")]
    ReductionOffThreads,
    #[error("it has more than {0} virtual threads")]
    TooManyVirtualThreads(i64),
    #[error("a reduction across threads needs all of a block's threads for one element at a time")]
    SplitReductionThreads,
}

/// A rule of tensor expressions, with the values that break it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message explains its variant and fields")]
pub enum DagRule {
    #[error("extents {extents:?} must be positive, with a product of at most {most}")]
    BadExtents { extents: Vec<i64>, most: i64 },
    #[error("its extents are not the most that {0:?} can be")]
    OtherExtents(Vec<Size>),
    #[error("a table of shape {shape:?} holds {floats} floats")]
    TableSize { shape: Vec<i64>, floats: usize },
    #[error("declared {declared} but computes {computed}")]
    WrongType { declared: DType, computed: DType },
    #[error("a reduction needs a number type and at least one axis")]
    BadReduction,
    #[error("the expression is more than {0} levels deep")]
    TooDeep(usize),
    #[error("axis {axis} is used, but the stage has {axes}")]
    NoAxis { axis: usize, axes: usize },
    #[error("stage {0} is not an earlier stage")]
    NotEarlier(usize),
    #[error("{indices} indices for {stage:?} of shape {shape:?}")]
    IndexCount { indices: usize, stage: String, shape: Vec<i64> },
    #[error("an index of {0:?} is not an integer")]
    IndexType(String),
    #[error("{0:?} does not take {1}")]
    UnaryType(UnaryOp, DType),
    #[error("{0:?} does not take {1} and {2}")]
    BinaryTypes(BinaryOp, DType, DType),
    #[error("Select does not take {0}, {1} and {2}")]
    SelectTypes(DType, DType, DType),
    #[error("{0:?} must be one or more distinct computed stages")]
    BadOutputs(Vec<StageId>),
    #[error("it has no variant")]
    NoVariant,
    #[error("a transform does not fit an axis of a constant float input")]
    BadTransform,
    #[error("its inputs differ from the task's")]
    OtherInputs,
    #[error("its outputs differ from the task's")]
    OtherOutputs,
    #[error("the name is taken")]
    NameTaken,
}
