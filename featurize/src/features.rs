//! A program's rows, and the schema that names their columns.

use foresee_program::{LowerError, Machine, Nest, Schedule, Task, lower};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::ansor::AnsorBlock;
use crate::columns::Columns;
use crate::hardware::{HardwareBlock, Program};
use crate::placement::PlacementBlock;
use crate::roofline::{CYCLES_PER_SECOND, Estimate, ideal_cycles};
use crate::statement::Statement;

/// What the columns of a row mean. A model is valid only under the schema that it was trained with.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Schema {
    /// The name of this set of columns.
    pub name: String,
    /// Raised whenever a column's value changes for any program.
    pub version: u32,
    /// The name of each column, in order.
    pub columns: Vec<String>,
}

impl Schema {
    /// The schema of what [`featurize`] computes.
    pub fn current() -> Self {
        let mut columns = Vec::with_capacity(Features::WIDTH);
        AnsorBlock::names("", &mut columns);
        HardwareBlock::names("", &mut columns);
        PlacementBlock::names("", &mut columns);
        Self { name: "ansor+machine".into(), version: 2, columns }
    }
}

impl std::fmt::Display for Schema {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} version {} ({} columns)", self.name, self.version, self.columns.len())
    }
}

/// One program: a row for each statement, consumers first.
#[derive(Clone, Debug, PartialEq)]
pub struct Features {
    values: Vec<f32>,
    efficiency: f32,
}

impl Features {
    /// The columns of a row.
    pub const WIDTH: usize = AnsorBlock::WIDTH + HardwareBlock::WIDTH + PlacementBlock::WIDTH;

    /// How many of them, from the first, are Ansor's.
    pub const ANSOR_WIDTH: usize = AnsorBlock::WIDTH;

    /// The rows.
    pub fn rows(&self) -> std::slice::ChunksExact<'_, f32> {
        self.values.chunks_exact(Self::WIDTH)
    }

    /// The rows, end to end.
    pub fn values(&self) -> &[f32] {
        &self.values
    }

    /// The task's ideal time over the program's [`roofline`] estimate. It ranks programs before any model is trained.
    pub fn efficiency(&self) -> f32 {
        self.efficiency
    }
}

/// The rows of `nest`, which was lowered from `task`.
pub fn featurize(task: &Task, nest: &Nest, machine: &Machine) -> Features {
    let statements = Statement::all(nest, machine);
    let estimates: Vec<Estimate> = statements.iter().map(|it| Estimate::new(it, &statements, machine)).collect();
    let longest = estimates.iter().enumerate().max_by(|a, b| a.1.elapsed.total_cmp(&b.1.elapsed));
    let program = Program {
        ideal: ideal_cycles(task, machine),
        elapsed: estimates.iter().map(|estimate| estimate.elapsed).sum(),
        statements: statements.len(),
        dominant: longest.map_or(0, |(position, _)| position),
    };
    let mut values = Vec::with_capacity(statements.len() * Features::WIDTH);
    for (statement, estimate) in statements.iter().zip(&estimates) {
        AnsorBlock::write(&AnsorBlock::new(statement), &mut values);
        HardwareBlock::write(&HardwareBlock::new(statement, estimate, &program, machine), &mut values);
        PlacementBlock::write(&PlacementBlock::new(statement, estimate, machine), &mut values);
    }
    Features { values, efficiency: program.ideal / program.elapsed }
}

/// Lowers and featurizes one schedule.
pub fn featurize_schedule(task: &Task, schedule: &Schedule, machine: &Machine) -> Result<Features, LowerError> {
    Ok(featurize(task, &lower(task, schedule)?, machine))
}

/// Lowers and featurizes schedules on all threads, keeping their order.
pub fn featurize_all(task: &Task, schedules: &[Schedule], machine: &Machine) -> Vec<Result<Features, LowerError>> {
    schedules.par_iter().map(|schedule| featurize_schedule(task, schedule, machine)).collect()
}

/// An analytic estimate of the program's time in seconds, meant for ranking.
pub fn roofline(nest: &Nest, machine: &Machine) -> f64 {
    let statements = Statement::all(nest, machine);
    let cycles: f32 = statements.iter().map(|it| Estimate::new(it, &statements, machine).elapsed).sum();
    f64::from(cycles / CYCLES_PER_SECOND)
}
