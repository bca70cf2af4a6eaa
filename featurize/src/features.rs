//! A program's rows.

use foresee_program::{Gpu, LowerError, Machine, Nest, Plan, Schedule, Task, VectorNest, lower_for};
use rayon::prelude::*;

use crate::ansor::AnsorBlock;
use crate::columns::Columns;
use crate::definition::Definition;
use crate::gpu::{self, GpuBlock, GpuEstimate, GpuProgram};
use crate::hardware::{HardwareBlock, ProgramTimes};
use crate::instructions::Instructions;
use crate::placement::PlacementBlock;
use crate::roofline::{Estimate, ideal_cycles};
use crate::statement::Statement;

/// One program: a row for each statement, consumers first.
#[derive(Clone, Debug, PartialEq)]
pub struct Features {
    values: Vec<f32>,
    efficiency: f32,
}

impl Features {
    /// The columns of a row.
    pub const WIDTH: usize = AnsorBlock::WIDTH + HardwareBlock::WIDTH + PlacementBlock::WIDTH + GpuBlock::WIDTH;

    /// How many of them, from the first, are Ansor's.
    pub const ANSOR_WIDTH: usize = AnsorBlock::WIDTH;

    /// A program with these [`values`](Self::values) and this [`efficiency`](Self::efficiency), unless the values are no
    /// whole number of rows.
    pub fn from_rows(values: Vec<f32>, efficiency: f32) -> Option<Self> {
        (!values.is_empty() && values.len().is_multiple_of(Self::WIDTH)).then_some(Self { values, efficiency })
    }

    /// The rows.
    pub fn rows(&self) -> std::slice::ChunksExact<'_, f32> {
        self.values.chunks_exact(Self::WIDTH)
    }

    /// The rows, end to end.
    pub fn values(&self) -> &[f32] {
        &self.values
    }

    /// The task's ideal time over the program's [roofline](Definition::roofline) estimate. It ranks programs before any
    /// model is trained.
    pub fn efficiency(&self) -> f32 {
        self.efficiency
    }
}

fn write_row(
    values: &mut Vec<f32>,
    ansor: AnsorBlock,
    hardware: HardwareBlock,
    placement: PlacementBlock,
    gpu: GpuBlock,
) {
    AnsorBlock::write(&ansor, values);
    HardwareBlock::write(&hardware, values);
    PlacementBlock::write(&placement, values);
    GpuBlock::write(&gpu, values);
}

impl Definition {
    /// The rows of `nest`, which was lowered from `task`.
    pub fn featurize(self, task: &Task, nest: &Nest, machine: &Machine) -> Features {
        let plans = Plan::all(nest, machine);
        let statements = Statement::all(nest, &plans);
        let mut values = Vec::with_capacity(statements.len() * Features::WIDTH);
        let times;
        if let Some(gpu) = &machine.gpu {
            let estimates = self.gpu_estimates(nest, &statements, gpu);
            times = ProgramTimes::new(self.ideal_gpu_cycles(task, gpu), estimates.iter().map(|it| it.elapsed));
            for (statement, estimate) in statements.iter().zip(&estimates) {
                let hardware = HardwareBlock::on_gpu(statement, estimate, &times);
                write_row(&mut values, AnsorBlock::new(statement, true), hardware, Default::default(), estimate.block);
            }
        } else {
            let estimates = self.cpu_estimates(&VectorNest::on_cpu(nest, machine.isa, &plans), &statements, machine);
            times = ProgramTimes::new(ideal_cycles(task, machine), estimates.iter().map(|it| it.elapsed));
            for (statement, estimate) in statements.iter().zip(&estimates) {
                let hardware = HardwareBlock::new(statement, estimate, &times, machine);
                let placement = PlacementBlock::new(statement, estimate, machine);
                write_row(&mut values, AnsorBlock::new(statement, false), hardware, placement, Default::default());
            }
        }
        Features { values, efficiency: times.ideal / times.elapsed }
    }

    /// Lowers and featurizes one schedule, unless `machine` cannot run it.
    pub fn featurize_schedule(
        self,
        task: &Task,
        schedule: &Schedule,
        machine: &Machine,
    ) -> Result<Features, LowerError> {
        Ok(self.featurize(task, &lower_for(task, schedule, machine)?, machine))
    }

    /// Lowers and featurizes schedules on all threads, keeping their order.
    pub fn featurize_all(
        self,
        task: &Task,
        schedules: &[Schedule],
        machine: &Machine,
    ) -> Vec<Result<Features, LowerError>> {
        schedules.par_iter().map(|schedule| self.featurize_schedule(task, schedule, machine)).collect()
    }

    pub(crate) fn cpu_estimates(self, code: &VectorNest, statements: &[Statement], machine: &Machine) -> Vec<Estimate> {
        let estimate = |statement| {
            Estimate::new(statement, statements, Instructions::new(statement, code, machine, self), machine)
        };
        statements.iter().map(estimate).collect()
    }

    pub(crate) fn gpu_estimates(self, nest: &Nest, statements: &[Statement], gpu: &Gpu) -> Vec<GpuEstimate> {
        match self {
            Self::Version4 => gpu::version4::estimates(statements, gpu),
            Self::Version6 => GpuProgram::new(nest, statements, gpu).estimates(),
        }
    }

    fn ideal_gpu_cycles(self, task: &Task, gpu: &Gpu) -> f32 {
        match self {
            Self::Version4 => gpu::version4::ideal_cycles(task, gpu),
            Self::Version6 => gpu::ideal_cycles(task, gpu),
        }
    }
}
