//! Ansor's steps as its logs write them.

use std::fmt::Formatter;

use foresee_program::{Annotation, Schedule, Step, Task};
use serde::de::{Deserialize, Deserializer, Error, IgnoredAny, SeqAccess, Visitor};

/// By their numbers in a log.
const ANNOTATIONS: [Annotation; 11] = [
    Annotation::Serial,
    Annotation::Unroll,
    Annotation::Vectorize,
    Annotation::Parallel,
    Annotation::VirtualThread,
    Annotation::BlockX,
    Annotation::ThreadX,
    Annotation::BlockY,
    Annotation::ThreadY,
    Annotation::BlockZ,
    Annotation::ThreadZ,
];

/// A step that is not among Ansor's. Its text is cut short, since a damaged line may be of any length.
#[derive(Debug, thiserror::Error)]
pub(crate) enum UnknownStep {
    #[error("step \"{name:.60}\"")]
    Name { name: String },
    #[error("annotation {number}")]
    Annotation { number: usize },
    #[error("pragma \"{text:.60}\"")]
    Pragma { text: String },
}

/// One step of a record.
pub(crate) struct Logged {
    /// The step, if it is known.
    step: Result<Step, UnknownStep>,
    /// What a split states as the extent of its loop.
    extent: Option<i64>,
}

/// The steps of a record.
pub(crate) struct LoggedSchedule {
    pub schedule: Schedule,
    /// For each step, the extent that it states.
    pub extents: Vec<Option<i64>>,
}

impl LoggedSchedule {
    /// Fails at the first step that is not known.
    pub fn new(steps: Vec<Logged>) -> Result<Self, UnknownStep> {
        let extents = steps.iter().map(|logged| logged.extent).collect();
        let steps = steps.into_iter().map(|logged| logged.step).collect::<Result<_, _>>()?;
        Ok(Self { schedule: Schedule::direct(steps), extents })
    }
}

#[derive(serde::Deserialize)]
#[serde(untagged)]
enum Flag {
    Number(u8),
    Truth(bool),
}

impl From<Flag> for bool {
    fn from(flag: Flag) -> Self {
        matches!(flag, Flag::Number(1..) | Flag::Truth(true))
    }
}

/// The next field of a list that must have one.
pub(crate) fn next<'de, T: Deserialize<'de>, A: SeqAccess<'de>>(fields: &mut A) -> Result<T, A::Error> {
    fields.next_element()?.ok_or_else(|| A::Error::custom("a list has too few fields"))
}

/// Passes over the fields that later versions have added.
pub(crate) fn skip_rest<'de, A: SeqAccess<'de>>(mut fields: A) -> Result<(), A::Error> {
    while fields.next_element::<IgnoredAny>()?.is_some() {}
    Ok(())
}

fn read<'de, A: SeqAccess<'de>>(
    fields: &mut A,
    extent: &mut Option<i64>,
) -> Result<Result<Step, UnknownStep>, A::Error> {
    Ok(Ok(match next::<&str, _>(fields)? {
        "SP" => {
            let stage = next(fields)?;
            let iter = next(fields)?;
            // TVM writes 0 for an extent that it does not know.
            *extent = next::<Option<i64>, _>(fields)?.filter(|&extent| extent > 0);
            Step::Split { stage, iter, lengths: next(fields)?, inner_first: next::<Flag, _>(fields)?.into() }
        }
        "FSP" => {
            Step::FollowSplit { stage: next(fields)?, iter: next(fields)?, step: next(fields)?, parts: next(fields)? }
        }
        "FFSP" => {
            let stage = next(fields)?;
            let iter = next(fields)?;
            let steps = next(fields)?;
            let level = next(fields)?;
            Step::FollowFusedSplit { stage, iter, steps, level, as_factor: next::<Flag, _>(fields)?.into() }
        }
        "RE" => Step::Reorder { stage: next(fields)?, order: next(fields)? },
        "FU" => Step::Fuse { stage: next(fields)?, iters: next(fields)? },
        "AN" => {
            let stage = next(fields)?;
            let iter = next(fields)?;
            let number: usize = next(fields)?;
            let Some(&annotation) = ANNOTATIONS.get(number) else { return Ok(Err(UnknownStep::Annotation { number })) };
            Step::Annotate { stage, iter, annotation }
        }
        "PR" => {
            let stage = next(fields)?;
            let iter = next(fields)?;
            let text: &str = next(fields)?;
            let limit = text.strip_prefix("auto_unroll_max_step$").and_then(|limit| limit.parse::<u32>().ok());
            let Some(limit) = limit else { return Ok(Err(UnknownStep::Pragma { text: text.into() })) };
            Step::AutoUnroll { stage, iter, limit: limit.into() }
        }
        "SA" => Step::AlignStorage {
            stage: next(fields)?,
            iter: next(fields)?,
            factor: next(fields)?,
            offset: next(fields)?,
        },
        "CA" => Step::ComputeAt { stage: next(fields)?, target: next(fields)?, iter: next(fields)? },
        "CI" => Step::Inline { stage: next(fields)? },
        "CR" => Step::ComputeRoot { stage: next(fields)? },
        "CHR" => Step::CacheRead { stage: next(fields)?, scope: next(fields)?, readers: next(fields)? },
        "CHW" => Step::CacheWrite { stage: next(fields)?, scope: next(fields)? },
        "RF" => Step::Rfactor { stage: next(fields)?, iter: next(fields)?, position: next(fields)? },
        other => return Ok(Err(UnknownStep::Name { name: other.into() })),
    }))
}

impl<'de> Deserialize<'de> for Logged {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Fields;
        impl<'de> Visitor<'de> for Fields {
            type Value = Logged;

            fn expecting(&self, f: &mut Formatter<'_>) -> std::fmt::Result {
                f.write_str("a step")
            }

            fn visit_seq<A: SeqAccess<'de>>(self, mut fields: A) -> Result<Logged, A::Error> {
                let mut extent = None;
                let step = read(&mut fields, &mut extent)?;
                skip_rest(fields).map(|()| Logged { step, extent })
            }
        }
        deserializer.deserialize_seq(Fields)
    }
}

/// The position of the stage that `step` acts on.
pub(crate) fn stage_of(step: &Step) -> usize {
    let (Step::Split { stage, .. }
    | Step::FollowSplit { stage, .. }
    | Step::FollowFusedSplit { stage, .. }
    | Step::Reorder { stage, .. }
    | Step::Fuse { stage, .. }
    | Step::Annotate { stage, .. }
    | Step::AutoUnroll { stage, .. }
    | Step::AlignStorage { stage, .. }
    | Step::ComputeAt { stage, .. }
    | Step::Inline { stage }
    | Step::ComputeRoot { stage }
    | Step::CacheRead { stage, .. }
    | Step::CacheWrite { stage, .. }
    | Step::Rfactor { stage, .. }
    | Step::Pack { stage }
    | Step::Prefetch { stage }) = step;
    *stage
}

/// The steps that pack each weight of `task` after `steps`, as TVM's layout rewrite does.
pub(crate) fn packing(task: &Task, steps: &[Step]) -> Vec<Step> {
    let moved = |position: usize, step: &Step| match *step {
        Step::CacheRead { stage, .. } => position + usize::from(stage < position),
        Step::CacheWrite { stage, .. } | Step::Rfactor { stage, .. } => position + usize::from(stage <= position),
        _ => position,
    };
    let weights = task.dag().ids().filter(|&id| task.dag()[id].is_constant());
    weights.map(|id| Step::Pack { stage: steps.iter().fold(id.0, moved) }).collect()
}
