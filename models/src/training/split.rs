//! Which groups a training learns from, and which it watches.

use std::collections::{BTreeMap, BTreeSet};

use foresee_dataset::TwinKey;
use foresee_program::Task;
use rand::seq::SliceRandom;
use rand_pcg::Pcg64Mcg;

use crate::examples::Examples;

/// A core operator with fewer layers than this sets none aside, and one with as many at least one.
const MIN_TO_VALIDATE: usize = 5;
/// The groups whose merit stands for all that are learnt from.
const PROBED: usize = 48;

#[derive(Default)]
pub(super) struct Split<'a> {
    pub learnt: Vec<&'a Examples<'a>>,
    pub watched: Vec<&'a Examples<'a>>,
    /// Whether the user chose the watched groups, which then are never learnt from.
    pub keeps_apart: bool,
}

impl<'a> Split<'a> {
    /// Sets a `share` of the tasks aside with their twins. Splitting records within a task would say nothing about a new
    /// network.
    pub fn draw(examples: &'a [Examples<'a>], share: f64, rng: &mut Pcg64Mcg) -> Self {
        let mut tasks: Vec<&Task> = examples.iter().map(|it| it.task).collect();
        // The draw must not depend on the order of the dataset's tasks.
        tasks.sort_by_cached_key(|task| task.core_key());
        let mut cores: BTreeMap<&str, Vec<TwinKey>> = BTreeMap::new();
        let mut listed = BTreeSet::new();
        for task in tasks {
            let key = TwinKey::of(task).into_iter().next().filter(|key| listed.insert(key.clone()));
            cores.entry(task.core()).or_default().extend(key);
        }
        let mut aside = BTreeSet::new();
        for mut keys in cores.into_values().filter(|keys| keys.len() >= MIN_TO_VALIDATE && share > 0.0) {
            let count = ((keys.len() as f64 * share) as usize).max(1);
            aside.extend(keys.partial_shuffle(rng, count).0.iter().cloned());
        }
        let (watched, learnt) =
            examples.iter().partition(|it| TwinKey::of(it.task).iter().any(|key| aside.contains(key)));
        Self { learnt, watched, keeps_apart: false }
    }

    /// Whether training ends by learning from the watched groups too.
    pub fn has_last_stretch(&self) -> bool {
        !self.watched.is_empty() && !self.keeps_apart
    }

    /// Everything that is learnt from in the end, and nothing to watch.
    pub fn joined(&self) -> Self {
        let later = if self.keeps_apart { &[][..] } else { &self.watched };
        Self { learnt: [&self.learnt[..], later].concat(), ..Self::default() }
    }

    /// An even sample of the groups that are learnt from, for the learning curves.
    pub fn probed(&self) -> Vec<&'a Examples<'a>> {
        self.learnt.iter().copied().step_by(self.learnt.len().div_ceil(PROBED).max(1)).collect()
    }
}
