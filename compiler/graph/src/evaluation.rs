//! Running a network call by call, with each tensor on its own: the reference for a library's arena and tables.

use std::borrow::Cow;
use std::collections::HashMap;

use foresee_program::{Stage, Task, Tensor, interpret};

use crate::GraphError;
use crate::network::{Check, Network, Port, Step, Stretch, TensorId, TensorInfo, Window};

/// What a run gave.
pub struct Evaluated<'a> {
    /// One for each of the network's outputs.
    pub outputs: Vec<Tensor>,
    /// The first test of indices that failed.
    pub failed: Option<&'a Check>,
}

/// The tensors that are alive.
struct Memory<'a> {
    network: &'a Network,
    tensors: HashMap<TensorId, Tensor>,
    /// The bytes of those that are written a window at a time.
    pieces: HashMap<TensorId, Vec<u8>>,
}

impl Memory<'_> {
    /// The bytes of its whole that a window has at this step.
    fn span(&self, id: TensorId, step: i64) -> std::ops::Range<usize> {
        let TensorInfo { dtype, elements, .. } = self.network.tensors[id.0];
        let Window { offset, stride, .. } = self.network.place(id);
        let start = (offset + stride * step) as usize * dtype.bytes();
        start..start + elements as usize * dtype.bytes()
    }

    fn read(&self, id: TensorId, step: i64) -> Cow<'_, Tensor> {
        let TensorInfo { dtype, elements, window, .. } = self.network.tensors[id.0];
        let Some(Window { whole, .. }) = window else { return Cow::Borrowed(&self.tensors[&id]) };
        let bytes = self.pieces.get(&whole).map_or_else(|| self.tensors[&whole].bytes(), Vec::as_slice);
        Cow::Owned(Tensor::from_bytes(&[elements], dtype, &bytes[self.span(id, step)]))
    }

    fn write(&mut self, id: TensorId, step: i64, tensor: Tensor) {
        let Some(Window { whole, .. }) = self.network.tensors[id.0].window else {
            self.tensors.insert(id, tensor);
            return;
        };
        let span = self.span(id, step);
        let TensorInfo { dtype, elements, .. } = self.network.tensors[whole.0];
        let bytes = self.pieces.entry(whole).or_insert_with(|| vec![0; elements as usize * dtype.bytes()]);
        bytes[span].copy_from_slice(tensor.bytes());
    }
}

/// An argument, or for an empty one the elements that its stage has though nothing reads them.
fn or_unread<'a>((tensor, stage): (&&'a Tensor, &Stage)) -> Cow<'a, Tensor> {
    match tensor.elements() {
        0 => Cow::Owned(Tensor::from_bytes(&stage.shape, stage.dtype, &vec![0; stage.bytes()])),
        _ => Cow::Borrowed(*tensor),
    }
}

impl Network {
    /// Runs the network on `inputs`, which must fit its ports, with `run` for each call of a task.
    pub fn evaluate<E: From<GraphError>>(
        &self,
        inputs: &[Tensor],
        mut run: impl FnMut(&Task, &[&Tensor]) -> Result<Vec<Tensor>, E>,
    ) -> Result<Evaluated<'_>, E> {
        let tensors = self.inputs.iter().map(|port| port.tensor).zip(inputs.iter().cloned()).collect();
        let mut memory = Memory { network: self, tensors, pieces: HashMap::new() };
        let stretches = self.stretches();
        let mut last_use = HashMap::new();
        for (number, stretch) in stretches.iter().enumerate() {
            let read = stretch.steps.iter().flat_map(|step| step.inputs());
            last_use.extend(read.map(|&id| (self.place(id).whole, number)));
        }
        let kept = self.outputs.iter().map(|port| port.tensor).chain(self.checks.iter().map(|check| check.flag));
        last_use.extend(kept.map(|id| (id, usize::MAX)));

        for (number, Stretch { steps, times }) in stretches.iter().enumerate() {
            for &id in steps.iter().flat_map(|step| step.inputs()) {
                if let Some(constant) = &self.tensors[id.0].constant {
                    memory.tensors.insert(id, constant.load()?);
                }
            }
            for (time, &step) in (0..*times).flat_map(|time| steps.iter().map(move |step| (time, step))) {
                let arguments: Vec<Cow<Tensor>> = step.inputs().iter().map(|&id| memory.read(id, time)).collect();
                let arguments: Vec<&Tensor> = arguments.iter().map(Cow::as_ref).collect();
                let results = match step {
                    Step::Task(_, call) => {
                        let task = &self.tasks[call.task];
                        let filled: Vec<_> = arguments.iter().zip(task.inputs()).map(or_unread).collect();
                        run(task, &Vec::from_iter(filled.iter().map(Cow::as_ref)))?
                    }
                    Step::Routine(call) => vec![call.routine.run(&arguments)],
                };
                step.outputs().iter().zip(results).for_each(|(&id, result)| memory.write(id, time, result));
            }
            // Weights are loaded again when they are next read, so that few are in memory at once.
            let is_needed = |id: &TensorId| last_use.get(id).is_some_and(|&last| last > number);
            memory.tensors.retain(|id, _| is_needed(id) && self.tensors[id.0].constant.is_none());
            memory.pieces.retain(|id, _| is_needed(id));
        }

        let failed = self.checks.iter().find(|check| memory.tensors[&check.flag].at(0).to_bool());
        let output = |Port { shape, dtype, tensor, .. }: &Port| match memory.tensors.remove(tensor) {
            Some(tensor) => Tensor { shape: shape.clone(), ..tensor },
            None => Tensor::from_bytes(shape, *dtype, &[]),
        };
        Ok(Evaluated { outputs: self.outputs.iter().map(output).collect(), failed })
    }

    /// Runs the network with the plain interpreter, which is slow: this is for tests.
    pub fn interpret(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>, GraphError> {
        let fail = |cause: String| GraphError::Interpret(format!("{}: {cause}", self.name));
        if inputs.len() != self.inputs.len() {
            return Err(fail(format!("{} inputs given, {} needed", inputs.len(), self.inputs.len())));
        }
        for (Port { name, dtype, shape, .. }, given) in self.inputs.iter().zip(inputs) {
            if given.dtype() != *dtype || given.shape != *shape {
                return Err(fail(format!("{name:?} is {dtype} {shape:?}, not {} {:?}", given.dtype(), given.shape)));
            }
        }
        let run =
            |task: &Task, arguments: &[&Tensor]| interpret(task.dag(), arguments).map_err(|it| fail(it.to_string()));
        match self.evaluate(inputs, run)? {
            Evaluated { failed: Some(check), .. } => Err(GraphError::OutOfRange(check.message.clone())),
            Evaluated { outputs, .. } => Ok(outputs),
        }
    }
}
