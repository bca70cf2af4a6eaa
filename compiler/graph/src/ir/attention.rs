//! Attention as one task: the scores, their softmax, and its product with the values.
//!
//! The task has the same stages as the three that it replaces, so masks and wholly masked rows give what they gave. A
//! schedule can then compute a few rows of scores at a time, which never leave the cache.

use std::collections::BTreeSet;

use super::formula::NodeId;
use super::fuse::{Feeder, Group};
use super::graph::{Core, Graph};

/// The scores of fewer keys stay in the cache anyway, and three tasks are quicker to tune than one.
const MIN_KEYS: i64 = 256;

/// Joins the three groups of each attention. `reader_of` gives the one group that reads a node, if no other needs it.
pub(super) fn join(graph: &Graph, groups: &mut [Group], reader_of: impl Fn(NodeId) -> Option<usize>) {
    let mut taken = BTreeSet::new();
    for first in 0..groups.len() {
        let is = |group: &usize, core: Core| {
            !taken.contains(group) && !groups[*group].members.is_empty() && groups[*group].core(graph) == core
        };
        let next = |group: usize, core: Core| reader_of(groups[group].root()).filter(|next| is(next, core));
        let softmax = Some(first).filter(|it| is(it, Core::BatchMatmul)).and_then(|it| next(it, Core::Softmax));
        let Some((softmax, last)) = softmax.and_then(|it| Some((it, next(it, Core::BatchMatmul)?))) else { continue };
        let (Some(scores), Some(blend)) = (groups[first].anchor, groups[last].anchor) else { continue };
        let shape = graph[scores].shape.clone();
        let weights = groups[softmax].root();
        let Some(&[keys]) = graph[blend].compute().map(|it| it.reduced()) else { continue };
        let is_left = graph[blend].loads().first().is_some_and(|(node, _)| *node == weights);
        let fits = is_left && graph[weights].shape == shape && shape.last() == Some(&keys);
        if fits && (keys.varies() || keys >= MIN_KEYS) {
            let result = groups[first].root();
            for joined in [first, softmax] {
                let members = std::mem::take(&mut groups[joined].members);
                groups[last].members.extend(members);
            }
            groups[last].members.sort();
            groups[last].feeder = Some(Feeder { anchor: scores, result, shape });
            taken.insert(last);
        }
    }
}
