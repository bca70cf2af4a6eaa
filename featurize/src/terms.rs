//! The terms of the analytic estimate, for a reader.

use foresee_program::{Machine, Nest, Plan, VectorNest};
use serde::Serialize;

use crate::Definition;
use crate::gpu::{self, GpuEstimate};
use crate::roofline::{CYCLES_PER_SECOND, Estimate};
use crate::statement::Statement;

/// How long one resource alone would hold up a statement.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Term {
    /// The resource.
    pub name: &'static str,
    /// Its time, with all threads at work.
    pub seconds: f64,
}

/// The estimate of one statement.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct StatementEstimate {
    /// The buffer that it stores to, as the loop nest calls it.
    pub statement: String,
    /// Its time. The resources overlap, so that is a little more than the longest term, and not their sum.
    pub seconds: f64,
    /// Each resource.
    pub terms: Vec<Term>,
}

fn terms<const N: usize>(cycles: [(&'static str, f32); N], per_second: f32) -> Vec<Term> {
    cycles.into_iter().map(|(name, cycles)| Term { name, seconds: f64::from(cycles / per_second) }).collect()
}

fn on_cpu(estimate: &Estimate) -> (f32, Vec<Term>) {
    let cycles = [
        ("arithmetic", estimate.arithmetic),
        ("load_store", estimate.load_store),
        ("front_end", estimate.front_end),
        ("latency", estimate.latency),
        ("l2", estimate.l2),
        ("l3", estimate.l3),
        ("memory", estimate.memory),
    ];
    (estimate.elapsed / CYCLES_PER_SECOND, terms(cycles, CYCLES_PER_SECOND * estimate.speedup))
}

/// The terms have the names of the columns that hold them.
fn on_gpu(estimate: &GpuEstimate) -> (f32, Vec<Term>) {
    let cycles = [
        ("load_store", estimate.accesses),
        ("front_end", estimate.issue),
        ("l2", estimate.cache),
        ("memory", estimate.memory),
    ];
    (estimate.elapsed / gpu::CYCLES_PER_SECOND, terms(cycles, gpu::CYCLES_PER_SECOND))
}

impl Definition {
    /// The estimate of each statement, in the order of the feature rows.
    pub fn statement_estimates(self, nest: &Nest, machine: &Machine) -> Vec<StatementEstimate> {
        let plans = Plan::all(nest, machine);
        let statements = Statement::all(nest, &plans);
        let times: Vec<_> = match &machine.gpu {
            Some(gpu) => self.gpu_estimates(nest, &statements, gpu).iter().map(on_gpu).collect(),
            None => {
                let code = VectorNest::on_cpu(nest, machine.isa, &plans);
                self.cpu_estimates(&code, &statements, machine).iter().map(on_cpu).collect()
            }
        };
        let named = |(statement, (seconds, terms)): (&Statement, (f32, _))| StatementEstimate {
            statement: nest[statement.block.store.buffer].name.clone(),
            seconds: seconds.into(),
            terms,
        };
        statements.iter().zip(times).map(named).collect()
    }

    /// An analytic estimate of the program's time in seconds, meant for ranking.
    pub fn roofline(self, nest: &Nest, machine: &Machine) -> f64 {
        self.statement_estimates(nest, machine).iter().map(|estimate| estimate.seconds).sum()
    }
}
