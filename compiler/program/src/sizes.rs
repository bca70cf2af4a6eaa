//! The sizes of a task, for people and for models outside Foresee.

use crate::{Stage, Task};
use serde::Serialize;

/// Every size of a task's plain form. Axes are in the kernel's order, so an image has its channels last.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct TaskSizes {
    /// The shape of each input, weights included.
    pub input_shapes: Vec<Vec<i64>>,
    /// The shape of each output.
    pub output_shapes: Vec<Vec<i64>>,
    /// The extents that its [core stage](Task::core_stage) reduces over.
    pub reduction: Vec<i64>,
}

impl Task {
    /// Its shapes, and the extents of its main reduction.
    pub fn sizes(&self) -> TaskSizes {
        let shape = |stage: &Stage| stage.shape.clone();
        TaskSizes {
            input_shapes: self.inputs().map(shape).collect(),
            output_shapes: self.outputs().map(shape).collect(),
            reduction: self.core_stage().map_or(Vec::new(), |stage| stage.reduce_extents().to_vec()),
        }
    }
}

fn product(extents: &[i64]) -> String {
    if extents.is_empty() { "1".into() } else { Vec::from_iter(extents.iter().map(i64::to_string)).join("×") }
}

impl std::fmt::Display for TaskSizes {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let list = |shapes: &[Vec<i64>]| Vec::from_iter(shapes.iter().map(|shape| product(shape))).join(", ");
        write!(f, "{} → {}", list(&self.input_shapes), list(&self.output_shapes))?;
        if self.reduction.is_empty() { Ok(()) } else { write!(f, " over {}", product(&self.reduction)) }
    }
}
