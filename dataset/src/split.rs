//! Keeping networks out of training.

use std::collections::HashSet;

use foresee_program::{Task, TaskKey};

use crate::Dataset;
use crate::error::Result;

/// The tasks that a model must not see if some networks are to be new to it.
///
/// Leaving out a network's own tasks is not enough. Another network often has the same convolution with a different
/// activation fused to it, and its records would give the answer away.
#[derive(Clone, Debug, Default)]
pub struct HoldOut {
    core_keys: HashSet<TaskKey>,
}

impl HoldOut {
    /// Holds out these networks at every size. A name that the dataset lacks is an error.
    pub fn new(dataset: &Dataset, networks: &[String]) -> Result<Self> {
        let mut core_keys = HashSet::new();
        for name in networks {
            let tasks = dataset.networks_called(name)?.into_iter().flat_map(|network| &network.tasks);
            core_keys.extend(tasks.filter_map(|&(key, _)| dataset.task(key)).map(Task::core_key));
        }
        Ok(Self { core_keys })
    }

    /// Whether the task's core operator and shapes match those of a task of a held-out network.
    pub fn contains(&self, task: &Task) -> bool {
        self.core_keys.contains(&task.core_key())
    }
}
