//! What a library's `run` does: which kernels it has, and in which order it calls them on what.
//!
//! Some calls set a flag, which is one byte. That of an index check fails the run. That of a guard chooses between the
//! next two calls: the tuned variant of a task, and its plain form.

use crate::{CodegenError, Kernel, Scheduled, routines};
use foresee_graph::{Call, Guard, Network, Routine, RoutineCall, Step, Stretch, TensorId};
use foresee_program::{Machine, Schedule, Task, TaskKey, WeightTransform};
use std::collections::HashMap;
use std::ops::Range;

/// What a kernel is made from.
pub(crate) enum Source<'a> {
    Task(Box<Scheduled<'a>>),
    Routine(&'a Routine),
}

impl Source<'_> {
    pub fn emit(&self, machine: &Machine) -> Kernel {
        match self {
            Self::Task(scheduled) => Kernel::emit(&scheduled.nest, machine),
            Self::Routine(routine) => routines::kernel(routine, machine),
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Operand {
    Tensor(TensorId),
    Flag(usize),
}

#[derive(Clone, Copy)]
pub(crate) enum Condition {
    Always,
    IfClear(usize),
    IfSet(usize),
}

/// One call of a kernel.
pub(crate) struct Invocation {
    /// The position in [`Sequence::sources`].
    pub kernel: usize,
    /// The inputs, and then the outputs.
    pub operands: Vec<Operand>,
    pub condition: Condition,
}

pub(crate) struct Sequence<'a> {
    /// First one for each of the network's tasks, in their order.
    pub sources: Vec<Source<'a>>,
    pub invocations: Vec<Invocation>,
    /// The runs of invocations that are repeated, and how often.
    pub repeats: Vec<(Range<usize>, i64)>,
    /// The message of each index check. Their flags come first, and those of the guards after them.
    pub messages: Vec<&'a str>,
    pub flags: usize,
}

struct Builder<'a, 'b> {
    sequence: Sequence<'a>,
    machine: &'b Machine,
    default_schedule: &'b dyn Fn(&Task) -> Schedule,
    check_flags: HashMap<TensorId, usize>,
    /// The kernels of guards and of plain forms.
    untuned: HashMap<TaskKey, usize>,
}

impl<'a> Sequence<'a> {
    /// The repeat that the invocation at `position` is a part of.
    pub fn repeat_of(&self, position: usize) -> Option<&(Range<usize>, i64)> {
        self.repeats.iter().find(|(invocations, _)| invocations.contains(&position))
    }

    /// `schedules` has one for each task. Guards and the plain forms behind them get their `default_schedule`.
    pub fn new(
        network: &'a Network,
        schedules: &[Schedule],
        default_schedule: &dyn Fn(&Task) -> Schedule,
        machine: &Machine,
    ) -> Result<Self, CodegenError> {
        let tuned = network.tasks.iter().zip(schedules).map(|(task, schedule)| lowered(task, schedule, machine));
        let sources = tuned.collect::<Result<_, _>>()?;
        let mut messages = Vec::new();
        let mut check_flags = HashMap::new();
        for check in &network.checks {
            check_flags.entry(check.flag).or_insert_with(|| {
                messages.push(check.message.as_str());
                messages.len() - 1
            });
        }
        let sequence = Self { sources, invocations: Vec::new(), repeats: Vec::new(), flags: messages.len(), messages };
        let mut builder = Builder { sequence, machine, default_schedule, check_flags, untuned: HashMap::new() };
        for Stretch { steps, times } in network.stretches() {
            let first = builder.sequence.invocations.len();
            for step in steps {
                match step {
                    Step::Routine(call) => builder.add_routine(call),
                    Step::Task(position, call) => {
                        let task = &network.tasks[call.task];
                        // A guard watches over Winograd's forms, which are those that multiply their weights.
                        let transforms =
                            task.variant(&schedules[call.task].variant).map_or(&[][..], |it| &it.transforms);
                        let is_plain = !transforms.iter().any(|it| matches!(it, WeightTransform::Matrix { .. }));
                        match network.guards.get(&position).filter(|_| !is_plain) {
                            Some(guard) => builder.add_guarded(task, call, guard)?,
                            None => builder.invoke(call.task, operands(call), Condition::Always),
                        }
                    }
                }
            }
            if times > 1 {
                builder.sequence.repeats.push((first..builder.sequence.invocations.len(), times));
            }
        }
        Ok(builder.sequence)
    }
}

fn lowered<'a>(task: &'a Task, schedule: &Schedule, machine: &Machine) -> Result<Source<'a>, CodegenError> {
    let invalid = |source| CodegenError::Lower { task: task.key(), source };
    let scheduled = Scheduled::new(task, schedule).map_err(invalid)?;
    scheduled.nest.check(machine).map_err(invalid)?;
    Ok(Source::Task(Box::new(scheduled)))
}

fn operands(call: &Call) -> Vec<Operand> {
    call.inputs.iter().chain(&call.outputs).copied().map(Operand::Tensor).collect()
}

impl<'a> Builder<'a, '_> {
    fn invoke(&mut self, kernel: usize, operands: Vec<Operand>, condition: Condition) {
        self.sequence.invocations.push(Invocation { kernel, operands, condition });
    }

    fn add_routine(&mut self, call: &'a RoutineCall) {
        let output =
            self.check_flags.get(&call.output).map_or(Operand::Tensor(call.output), |&flag| Operand::Flag(flag));
        let operands = call.inputs.iter().copied().map(Operand::Tensor).chain([output]).collect();
        self.sequence.sources.push(Source::Routine(&call.routine));
        self.invoke(self.sequence.sources.len() - 1, operands, Condition::Always);
    }

    fn add_guarded(&mut self, task: &'a Task, call: &Call, guard: &'a Guard) -> Result<(), CodegenError> {
        let flag = self.sequence.flags;
        self.sequence.flags += 1;
        let test = self.untuned_kernel(&guard.task)?;
        let plain = self.untuned_kernel(task)?;
        let tested = guard.inputs.iter().copied().map(Operand::Tensor).chain([Operand::Flag(flag)]).collect();
        self.invoke(test, tested, Condition::Always);
        self.invoke(call.task, operands(call), Condition::IfClear(flag));
        self.invoke(plain, operands(call), Condition::IfSet(flag));
        Ok(())
    }

    fn untuned_kernel(&mut self, task: &'a Task) -> Result<usize, CodegenError> {
        let sources = &mut self.sequence.sources;
        let kernel = *self.untuned.entry(task.key()).or_insert(sources.len());
        if kernel == sources.len() {
            sources.push(lowered(task, &(self.default_schedule)(task), self.machine)?);
        }
        Ok(kernel)
    }
}
