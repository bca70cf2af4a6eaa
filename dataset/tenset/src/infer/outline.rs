//! What a record's steps show of its task's stages.
//!
//! Ansor inlines, places or annotates every computed stage, and sets an unroll limit on exactly those that reduce.

use std::collections::BTreeMap;

use foresee_program::{Source, Stage, Step};

use crate::steps::{LoggedSchedule, stage_of};

const MAX_STAGES: usize = 64;

/// Ordered by how much evidence each takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Role {
    Input,
    Elementwise,
    Reduction,
}

impl Role {
    pub fn of(stage: &Stage) -> Self {
        match stage.source {
            Source::Input { .. } => Self::Input,
            Source::Compute { reduction: Some(_), .. } => Self::Reduction,
            _ => Self::Elementwise,
        }
    }
}

/// The role of each stage, as most of the records have it.
pub(super) fn commonest(schedules: &[LoggedSchedule]) -> Option<Vec<Role>> {
    let mut counts: BTreeMap<Vec<Role>, usize> = BTreeMap::new();
    for outline in schedules.iter().filter_map(|logged| outline(&logged.schedule.steps)) {
        *counts.entry(outline).or_default() += 1;
    }
    counts.into_iter().max_by_key(|(_, count)| *count).map(|(outline, _)| outline)
}

fn outline(steps: &[Step]) -> Option<Vec<Role>> {
    let mut roles = vec![Role::Input; MAX_STAGES];
    // The task's stage behind each position, which is none for a copy that a step added.
    let mut origins: Vec<Option<usize>> = (0..MAX_STAGES).map(Some).collect();
    for step in steps {
        let position = stage_of(step);
        let origin = *origins.get(position)?;
        let role = match step {
            Step::CacheRead { .. } => {
                origins.insert(position + 1, None);
                Role::Input
            }
            Step::CacheWrite { .. } | Step::Rfactor { .. } => {
                origins.insert(position, origin);
                Role::Elementwise
            }
            Step::AutoUnroll { .. } => Role::Reduction,
            _ => Role::Elementwise,
        };
        if let Some(origin) = origin {
            roles[origin] = roles[origin].max(role);
        }
    }
    let output = roles.iter().rposition(|&role| role != Role::Input)?;
    roles.truncate(output + 1);
    Some(roles)
}
