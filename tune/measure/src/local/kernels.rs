//! The compiled kernels that a measurer keeps for each task.

use crate::MeasureError;
use crate::kernel_compiler::{Built, KernelCompiler};
use crate::pool::BuiltProgram;
use foresee_codegen::Scheduled;
use foresee_dataset::{Failure, FailureKind};
use foresee_program::{Machine, Schedule, Task};

/// Which of a task's kernels to run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KernelChoice {
    /// The kernel of its default schedule.
    Default,
    /// The one that was last found best or verified, or else the default.
    Best,
}

/// The kernels of one task that are worth keeping.
pub(super) struct Kernels {
    pub default: (Schedule, Built),
    /// It has passed its check.
    pub best: Option<(Schedule, Built)>,
}

impl Kernels {
    pub fn kept(&self, schedule: &Schedule) -> Option<&Built> {
        self.best.iter().chain([&self.default]).find(|kept| kept.0 == *schedule).map(|kept| &kept.1)
    }

    pub fn chosen(&self, choice: KernelChoice) -> &(Schedule, Built) {
        self.best.as_ref().filter(|_| choice == KernelChoice::Best).unwrap_or(&self.default)
    }

    /// Lowers and compiles `schedules` of these kernels' `task`, except for those whose kernels are kept.
    pub fn build<'a>(
        &self,
        compiler: &mut KernelCompiler,
        task: &'a Task,
        schedules: &[&Schedule],
    ) -> Result<Vec<BuiltProgram<'a>>, MeasureError> {
        let lower =
            |schedule: &&Schedule| Ok((lowered(task, schedule, &compiler.machine)?, self.kept(schedule).cloned()));
        let programs: Vec<_> = schedules.iter().map(lower).collect();
        let missing: Vec<_> = programs.iter().flatten().filter(|p| p.1.is_none()).map(|p| &p.0).collect();
        let mut built = compiler.build(&missing, "candidates")?.into_iter();
        let mut next = || built.next().expect("the kernel compiler answers for every program");
        let finish = |program: Result<(Scheduled<'a>, Option<Built>), Failure>| {
            let (program, kept) = program?;
            Ok((program, kept.map_or_else(&mut next, Ok)?))
        };
        Ok(programs.into_iter().map(finish).collect())
    }
}

/// The program of `schedule`, if it lowers and `machine` can run it.
pub(super) fn lowered<'a>(task: &'a Task, schedule: &Schedule, machine: &Machine) -> Result<Scheduled<'a>, Failure> {
    let checked = Scheduled::new(task, schedule).and_then(|program| program.nest.check(machine).map(|()| program));
    let fits =
        |program: Scheduled<'a>| task.instance().map_or(Ok(()), |_| program.nest.check_memory()).map(|()| program);
    checked.and_then(fits).map_err(|error| Failure { kind: FailureKind::Invalid, detail: error.to_string() })
}
