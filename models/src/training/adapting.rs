//! Training on from another bundle, which a small sample must not make worse.

use super::{Split, scores_on};
use crate::examples::Examples;
use crate::loss::merit;
use crate::{Adaptation, Bundle};

/// Fewer watched tasks than this cannot tell a gain from chance, so some programs of every task are watched instead.
pub(super) const LEAST_GROUPS: usize = 48;
/// One in so many programs is then watched.
const WATCHED: usize = 4;
/// The standard errors by which a gain must exceed zero. Stopping has already chosen the luckiest step.
const CLEAR_GAIN: f64 = 1.5;
/// Fewer tasks than this give no standard error to go by.
const LEAST_JUDGED: usize = 4;

/// Groups that are cut out of the tasks, for a dataset that has too few tasks to set some aside.
pub(super) struct Parts<'a> {
    learnt: Vec<Examples<'a>>,
    watched: Vec<Examples<'a>>,
}

impl<'a> Parts<'a> {
    pub fn of(groups: &[Examples<'a>]) -> Self {
        let mut parts = Self { learnt: Vec::new(), watched: Vec::new() };
        for group in groups {
            let (watched, learnt): (Vec<usize>, Vec<usize>) = (0..group.len()).partition(|n| n % WATCHED == 1);
            match (group.part(learnt), group.part(watched)) {
                (Some(learnt), Some(watched)) => {
                    parts.learnt.push(learnt);
                    parts.watched.push(watched);
                }
                _ => parts.learnt.push(group.clone()),
            }
        }
        parts
    }

    pub fn split(&'a self) -> Split<'a> {
        Split { learnt: self.learnt.iter().collect(), watched: self.watched.iter().collect(), keeps_apart: false }
    }
}

/// Whether `bundle` ranks `groups` better than `parent` does, by more than chance would explain.
pub(super) fn is_clear_gain(parent: &Bundle, bundle: &Bundle, groups: &[&Examples]) -> bool {
    let merit_of = |bundle: &Bundle, it: &Examples| {
        merit(&bundle.frozen_scores(&bundle.rule.family(it.task), &it.all_features()), &it.labels)
    };
    let gains: Vec<f64> = groups.iter().map(|it| merit_of(bundle, it) - merit_of(parent, it)).collect();
    let count = gains.len() as f64;
    let mean = gains.iter().sum::<f64>() / count;
    let variance = gains.iter().map(|gain| (gain - mean).powi(2)).sum::<f64>() / (count - 1.0);
    gains.len() >= LEAST_JUDGED && mean > CLEAR_GAIN * (variance / count).sqrt()
}

/// What the training that made `bundle` of `parent` has changed.
pub(super) fn adaptation(parent: &Bundle, bundle: &Bundle, split: &Split, models_changed: bool) -> Option<Adaptation> {
    let held_aside = bundle.validation.is_some();
    let groups = if held_aside { &split.watched } else { &split.learnt };
    Some(Adaptation {
        before: scores_on(parent, groups)?,
        after: bundle.validation.or_else(|| scores_on(bundle, groups))?,
        held_aside,
        seen_by_parent: groups.iter().filter(|it| parent.training.has_seen_twin_of(it.task)).count(),
        models_changed,
    })
}
