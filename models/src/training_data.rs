//! What a bundle has seen, and so what it may claim to hold out.

use std::collections::{BTreeMap, BTreeSet};

use foresee_dataset::{HoldOut, TwinKey};
use foresee_program::{Machine, Task, TaskKey};
use serde::{Deserialize, Serialize};

use crate::Bundle;

/// What a bundle has learnt from.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TrainingData {
    /// The records that [`train`](crate::train) used, those of an initial bundle included.
    pub records: usize,
    /// The networks that those records came from.
    pub networks: BTreeSet<String>,
    /// The networks that the last training held out, and of whose tasks the bundle has never seen a twin.
    pub held_out: Vec<String>,
    /// The twin keys of each of those, by which later learning ends the claim.
    #[serde(default)]
    held_out_keys: BTreeMap<String, BTreeSet<TwinKey>>,
    /// The processors that it has learnt from.
    #[serde(default)]
    pub processors: BTreeSet<String>,
    /// The processors that the last training held out, and that the bundle has never learnt from.
    #[serde(default)]
    pub held_out_processors: BTreeSet<String>,
    /// The key of every task seen, in training or fine-tuning.
    pub tasks: BTreeSet<TaskKey>,
    /// Their core keys.
    pub core_keys: BTreeSet<TaskKey>,
    /// Their twin keys.
    #[serde(default)]
    twin_keys: BTreeSet<TwinKey>,
    /// How many of them have no twin keys here. Any network may have a twin of such a task.
    #[serde(default)]
    untraced_tasks: usize,
    /// The seed of the last training.
    pub seed: u64,
}

impl TrainingData {
    /// Whether the bundle is known to have seen `task` or a twin of it.
    pub fn has_seen_twin_of(&self, task: &Task) -> bool {
        self.core_keys.contains(&task.core_key()) || TwinKey::of(task).iter().any(|key| self.twin_keys.contains(key))
    }

    /// Notes that `task` was learnt from, and stops claiming the networks that have a twin of it.
    pub(crate) fn note(&mut self, task: &Task) {
        if !self.tasks.insert(task.key()) {
            return;
        }
        let keys = TwinKey::of(task);
        self.held_out_keys.retain(|_, held| !keys.iter().any(|key| held.contains(key)));
        // A claim without keys cannot be checked, so it ends too.
        self.held_out.retain(|name| self.held_out_keys.contains_key(name));
        self.core_keys.insert(task.core_key());
        self.twin_keys.extend(keys);
    }

    /// Notes that timings from `machine` were learnt from.
    pub(crate) fn note_machine(&mut self, machine: &Machine) {
        self.held_out_processors.remove(&machine.processor());
        self.processors.insert(machine.processor());
    }

    /// Claims to hold out those of `networks` and `processors` that are unseen. `names` gives the networks' order.
    pub(crate) fn claim(&mut self, names: &[String], networks: &HoldOut, processors: &BTreeSet<String>) {
        self.held_out_keys = networks.networks().clone();
        self.held_out_keys.retain(|_, keys| self.untraced_tasks == 0 && keys.is_disjoint(&self.twin_keys));
        self.held_out = names.iter().filter(|name| self.held_out_keys.contains_key(*name)).cloned().collect();
        self.held_out_processors = processors - &self.processors;
    }
}

impl Bundle {
    /// Twin keys and processors are optional in a manifest. Where they are absent, the stored schedules tell them.
    pub(crate) fn trace_training(&mut self) {
        let training = &mut self.training;
        if !training.twin_keys.is_empty() || training.tasks.is_empty() {
            return;
        }
        let mut untraced = training.tasks.clone();
        training.processors.insert(self.machine.processor());
        for (task, machine) in self.stored_schedules.tasks() {
            untraced.remove(&task.key());
            training.twin_keys.extend(TwinKey::of(task));
            training.processors.insert(machine.processor());
        }
        training.untraced_tasks = untraced.len();
    }
}
