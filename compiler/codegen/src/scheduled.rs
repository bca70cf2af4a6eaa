//! A task with its schedule, and the form in which its kernel takes constants.

use foresee_program::{LowerError, Nest, Packing, Schedule, Task, Tensor, Variant, lower};

/// A task lowered under one schedule.
#[derive(Clone, Debug)]
pub struct Scheduled<'a> {
    /// The task.
    pub task: &'a Task,
    /// The variant that the schedule chose.
    pub variant: &'a Variant,
    /// The loops, which are those of the open task if this one is an instance.
    pub nest: Nest,
}

impl<'a> Scheduled<'a> {
    /// Lowers `task` under `schedule`.
    pub fn new(task: &'a Task, schedule: &Schedule) -> Result<Self, LowerError> {
        let variant = task.variant(&schedule.variant).ok_or(LowerError::UnknownVariant(schedule.variant.clone()))?;
        Ok(Self { task, variant, nest: lower(task.compiled(), schedule)? })
    }

    /// Whether the kernel takes this input in another form than the task does.
    pub fn rearranges(&self, input: usize) -> bool {
        self.variant.transforms.iter().any(|transform| transform.input() == input)
            || self.nest.argument(input).is_some_and(|buffer| buffer.packing.is_some())
    }

    /// The size of the kernel's n-th argument.
    pub fn argument_bytes(&self, position: usize) -> usize {
        let dag = &self.variant.dag;
        match self.nest.argument(position).filter(|buffer| buffer.packing.is_some()) {
            Some(packed) => packed.bytes(),
            None => dag.inputs().chain(dag.outputs().iter().copied()).nth(position).map_or(0, |id| dag[id].bytes()),
        }
    }

    /// Whether the two kernels take their constants in the same form, so that one copy serves both.
    pub fn shares_weights_with(&self, other: &Self) -> bool {
        let layout = |it: &Self, input: usize| it.nest.argument(input)?.packing.as_ref().map(Packing::merged);
        self.variant.transforms == other.variant.transforms
            && (0..self.task.inputs().count()).all(|input| layout(self, input) == layout(other, input))
    }

    /// Fills `argument` from an input that has already been through the variant's transforms.
    pub fn pack(&self, input: usize, transformed: &Tensor, argument: &mut [u8]) {
        match self.nest.argument(input).and_then(|buffer| buffer.packing.as_ref()) {
            Some(packing) => packing.apply(transformed.bytes(), transformed.dtype().bytes(), argument),
            None => argument.copy_from_slice(transformed.bytes()),
        }
    }

    /// The task's input `tensor` as the kernel takes it.
    pub fn argument(&self, input: usize, tensor: Tensor) -> Vec<u8> {
        let transformed = self.task.transform_input(self.variant, input, &tensor).unwrap_or(tensor);
        let mut argument = vec![0; self.argument_bytes(input)];
        self.pack(input, &transformed, &mut argument);
        argument
    }
}
