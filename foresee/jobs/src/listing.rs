//! A network's tasks, with the way back to its graph.

use foresee_graph::Network;
use foresee_program::{FamilyRule, Task, TaskKey, TaskSizes};
use serde::Serialize;

/// One task of a network.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct TaskListing {
    /// The task.
    pub key: TaskKey,
    /// Its family.
    pub family: String,
    /// How often the network calls it.
    pub weight: u32,
    /// Float operations in one call of its plain form.
    pub flops: f64,
    /// The operators that were fused into it.
    pub ops: Vec<String>,
    /// Its shapes.
    #[serde(flatten)]
    pub sizes: TaskSizes,
    /// The ONNX nodes that its calls compute, in the order of the calls.
    pub nodes: Vec<String>,
}

/// Each task of `network`, in the order of first use.
pub fn list_tasks(network: &Network, rule: FamilyRule) -> Vec<TaskListing> {
    let listing = |(n, task): (usize, &Task)| TaskListing {
        key: task.key(),
        family: rule.family(task),
        weight: network.weight(n),
        flops: task.flops(),
        ops: task.ops().to_vec(),
        sizes: task.sizes(),
        nodes: network.nodes_of(n).concat(),
    };
    network.tasks.iter().enumerate().map(listing).collect()
}
