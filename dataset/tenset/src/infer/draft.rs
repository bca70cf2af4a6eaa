//! A task while it is written, with the shapes and stages that it must come to have.

use foresee_program::{DType, DagBuilder, StageId, Task};

use super::key::Shape;
use super::outline::Role;

/// Starts the name of every operator of an inferred task, which is how a dataset tells them from defined ones.
const MARK: &str = "inferred:";

pub(super) struct Draft<'a> {
    pub dag: DagBuilder,
    pub output: &'a [i64],
    /// The inputs that are yet to be added.
    inputs: &'a [Shape],
    outline: &'a [Role],
}

impl<'a> Draft<'a> {
    pub fn new(inputs: &'a [Shape], output: &'a [i64], outline: &'a [Role]) -> Self {
        Self { dag: DagBuilder::default(), output, inputs, outline }
    }

    /// The roles of the stages that are yet to be added.
    pub fn roles_ahead(&self) -> &'a [Role] {
        self.outline.get(self.dag.stages().len()..).unwrap_or_default()
    }

    pub fn next_is(&self, role: Role) -> bool {
        self.roles_ahead().first() == Some(&role)
    }

    /// The shape of the next input, or of a later one.
    pub fn input_ahead(&self, skipped: usize) -> Option<&'a [i64]> {
        self.inputs.get(skipped).map(Vec::as_slice)
    }

    pub fn shape(&self, stage: StageId) -> Shape {
        self.dag.stages()[stage.0].shape.clone()
    }

    /// Adds the next input.
    pub fn input(&mut self) -> Option<StageId> {
        let shape = self.inputs.split_off_first()?;
        Some(self.dag.input("input", shape, DType::F32))
    }

    /// Adds the next input as one that TVM's layout rewrite may pack.
    pub fn weight(&mut self) -> Option<StageId> {
        let shape = self.inputs.split_off_first()?;
        Some(self.dag.constant("weight", shape, DType::F32))
    }

    /// The task, if it has the stages and the output that it must.
    pub fn finish(self, core: &str, result: StageId) -> Option<Task> {
        let roles = self.dag.stages().iter().map(Role::of);
        if !roles.eq(self.outline.iter().copied()) || self.shape(result) != self.output {
            return None;
        }
        let dag = self.dag.finish(&[result]).ok()?;
        let computed = dag.stages().iter().filter(|stage| stage.body().is_some());
        let ops = computed.map(|stage| format!("{MARK}{}", stage.name)).collect();
        Some(Task::new(core, ops, dag))
    }
}
