//! What a library's `run` does: which kernels it has, and in which order it calls them on what.
//!
//! Some calls set a flag, which is one byte. That of an index check fails the run. That of a guard chooses between the
//! next two calls: the tuned variant of a task, and its plain form.

use crate::{CodegenError, Kernel, Regions, Scheduled, routines};
use foresee_graph::{Call, Guard, Network, Repeat, Routine, RoutineCall, Step, Stretch, TensorId};
use foresee_program::{Machine, Schedule, Size, Task, TaskKey, WeightTransform};
use std::collections::HashMap;
use std::ops::Range;

/// What a kernel is made from.
pub(crate) enum Source<'a> {
    /// A program for each of the regions, in their order.
    Task(Regions, Vec<Scheduled<'a>>),
    Routine(Routine<Size>),
}

impl Source<'_> {
    /// One kernel for each region.
    pub fn emit(&self, machine: &Machine) -> Vec<Kernel> {
        match self {
            Self::Task(_, programs) => programs.iter().map(|program| Kernel::emit(&program.nest, machine)).collect(),
            Self::Routine(routine) => vec![routines::kernel(routine, machine)],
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
    pub repeats: Vec<(Range<usize>, Size)>,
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
    pub fn repeat_of(&self, position: usize) -> Option<&(Range<usize>, Size)> {
        self.repeats.iter().find(|(invocations, _)| invocations.contains(&position))
    }

    /// `schedules` has one for each task. Guards and the plain forms behind them get their `default_schedule`.
    pub fn new(
        network: &'a Network,
        schedules: &[Regions],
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
        let formulas = network.formulas();
        let mut routines = formulas.routines.into_iter();
        for Stretch { steps, .. } in network.stretches() {
            let first = builder.sequence.invocations.len();
            let is_this =
                |(repeat, _): &(&Repeat, &Size)| matches!(steps[0], Step::Task(n, _) if n == repeat.calls.start);
            let times = network.repeats.iter().zip(&formulas.repeats).find(is_this).map_or(1.into(), |it| *it.1);
            for step in steps {
                match step {
                    Step::Routine(call) => builder.add_routine(call, routines.next().expect("each call has one")),
                    Step::Task(position, call) => {
                        let task = &network.tasks[call.task];
                        // A guard watches over Winograd's forms, which are those that multiply their weights.
                        let transforms =
                            task.variant(&schedules[call.task].first.variant).map_or(&[][..], |it| &it.transforms);
                        let is_plain = !transforms.iter().any(|it| matches!(it, WeightTransform::Matrix { .. }));
                        match network.guards.get(&position).filter(|_| !is_plain) {
                            Some(guard) => builder.add_guarded(task, call, guard)?,
                            None => builder.invoke(call.task, operands(call), Condition::Always),
                        }
                    }
                }
            }
            if times != 1 {
                builder.sequence.repeats.push((first..builder.sequence.invocations.len(), times));
            }
        }
        Ok(builder.sequence)
    }
}

fn lowered<'a>(task: &'a Task, regions: &Regions, machine: &Machine) -> Result<Source<'a>, CodegenError> {
    let invalid = |source| CodegenError::Lower { task: task.key(), source };
    let checked = |schedule| Scheduled::new(task, schedule).and_then(|it| it.nest.check(machine).map(|()| it));
    let programs = regions.schedules().map(checked).collect::<Result<Vec<_>, _>>().map_err(invalid)?;
    if !programs.iter().all(|program| program.shares_weights_with(&programs[0])) {
        return Err(CodegenError::Layouts { task: task.key() });
    }
    Ok(Source::Task(regions.clone(), programs))
}

fn operands(call: &Call) -> Vec<Operand> {
    call.inputs.iter().chain(&call.outputs).copied().map(Operand::Tensor).collect()
}

impl<'a> Builder<'a, '_> {
    fn invoke(&mut self, kernel: usize, operands: Vec<Operand>, condition: Condition) {
        self.sequence.invocations.push(Invocation { kernel, operands, condition });
    }

    fn add_routine(&mut self, call: &RoutineCall, routine: Routine<Size>) {
        let output =
            self.check_flags.get(&call.output).map_or(Operand::Tensor(call.output), |&flag| Operand::Flag(flag));
        let operands = call.inputs.iter().copied().map(Operand::Tensor).chain([output]).collect();
        self.sequence.sources.push(Source::Routine(routine));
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
            sources.push(lowered(task, &(self.default_schedule)(task).into(), self.machine)?);
        }
        Ok(kernel)
    }
}
