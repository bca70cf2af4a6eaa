//! Compares the extents that a record's splits state with its task's.
//!
//! Lowering takes any split of any loop, so only these tell a task from another with as many loops. Only axes and their
//! fusions count: Ansor's search changes tile sizes without updating the extents that follow from them.

use foresee_program::{Stage, Step, Task};

use crate::steps::{LoggedSchedule, stage_of};

/// The extents of a stage's loops, where they are known. It is empty once even their order is not.
type Loops = Vec<Option<i64>>;

/// A split that was made for another task.
#[derive(Debug, thiserror::Error)]
#[error("step {step} splits a loop of {stated}, where the inferred task has {own}")]
pub(crate) struct ExtentMismatch {
    step: usize,
    stated: i64,
    own: i64,
}

pub(crate) fn check(task: &Task, logged: &LoggedSchedule) -> Result<(), ExtentMismatch> {
    let axes = |stage: &Stage| stage.shape.iter().chain(stage.reduce_extents()).copied().map(Some).collect();
    let mut stages: Vec<Loops> = task.dag().stages().iter().map(axes).collect();
    for (number, (step, stated)) in logged.schedule.steps.iter().zip(&logged.extents).enumerate() {
        let position = stage_of(step);
        // Lowering reports a step that names no stage.
        let Some(loops) = stages.get_mut(position) else { break };
        match step {
            Step::Split { iter, lengths, .. } if *iter < loops.len() => {
                if let Some((stated, own)) = stated.zip(loops[*iter]).filter(|(stated, own)| stated != own) {
                    return Err(ExtentMismatch { step: number, stated, own });
                }
                loops.splice(*iter..=*iter, vec![None; lengths.len() + 1]);
            }
            Step::Fuse { iters, .. } => *loops = fused(loops, iters).unwrap_or_default(),
            Step::Annotate { .. } | Step::AutoUnroll { .. } | Step::AlignStorage { .. } => {}
            // After both, the first stage has the old loops and the second copies it.
            Step::CacheRead { .. } | Step::CacheWrite { .. } => stages.insert(position + 1, Loops::new()),
            Step::Rfactor { .. } => {
                loops.clear();
                stages.insert(position, Loops::new());
            }
            _ => loops.clear(),
        }
    }
    Ok(())
}

fn fused(loops: &[Option<i64>], iters: &[usize]) -> Option<Loops> {
    let (before, rest) = loops.split_at_checked(*iters.first()?)?;
    let (parts, after) = rest.split_at_checked(iters.len())?;
    let extent = parts.iter().try_fold(1_i64, |product, &part| product.checked_mul(part?));
    Some([before, &[extent], after].concat())
}
