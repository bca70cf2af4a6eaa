//! Block 4: what a GPU makes of a statement, and an analytic estimate of its time.
//!
//! `work` counts what each statement does, and `kernel` turns the counts of a launch into time, at the `rates`.
//! `version4` takes the place of all three for bundles of that definition.

mod estimate;
mod kernel;
mod rates;
pub(crate) mod version4;
mod work;

use foresee_program::{BlockId, Gpu, GpuPlan, Launch, Machine, Nest, Plan, Stage, Task, VectorNest};

use crate::statement::Statement;
use kernel::{Kernel, MOST_REGISTERS, Placed};
use work::{SECTOR, Work};

pub(crate) use estimate::{GpuBlock, GpuEstimate};
pub(crate) use rates::CYCLES_PER_SECOND;
pub use rates::GpuRates;

/// The counts of a whole program, which can be timed at any rates.
#[derive(Clone, Debug)]
pub struct GpuProgram {
    gpu: Gpu,
    kernels: Vec<Kernel>,
    /// For each statement: its plan, its kernel's position, and its own position in that.
    places: Vec<(GpuPlan, usize, usize)>,
}

impl GpuProgram {
    /// Nothing, unless `machine` is a GPU.
    pub fn of(nest: &Nest, machine: &Machine) -> Option<Self> {
        Some(Self::new(nest, &Statement::all(nest, &Plan::all(nest, machine)), machine.gpu.as_ref()?))
    }

    pub(crate) fn new(nest: &Nest, statements: &[Statement], gpu: &Gpu) -> Self {
        let roots: Vec<BlockId> = nest.blocks_at(None).collect();
        let mut kernels: Vec<Kernel> =
            roots.iter().map(|&root| Kernel { launch: Launch::new(nest, root), statements: Vec::new() }).collect();
        let plans = GpuPlan::all(nest);
        let code = VectorNest::on_gpu(nest, &plans);
        let place = |(statement, plan): (&Statement, GpuPlan)| {
            let kernel = roots.iter().position(|&root| root == nest.root_of(statement.id))?;
            let own = &mut kernels[kernel].statements;
            own.push(Work::new(statement, &code, &plan, gpu.warp.clamp(1, 128).into()));
            Some((plan, kernel, own.len() - 1))
        };
        let places = statements.iter().zip(plans).filter_map(place).collect();
        Self { gpu: gpu.clone(), kernels, places }
    }

    /// Its estimated time.
    pub fn seconds(&self, rates: &GpuRates) -> f64 {
        let cycles: f32 = self.kernels.iter().map(|kernel| Placed::new(kernel, &self.gpu, rates).cycles()).sum();
        f64::from(cycles / CYCLES_PER_SECOND)
    }

    /// One for each statement. A kernel's time is shared out among its statements by what they demand.
    pub(crate) fn estimates(self) -> Vec<GpuEstimate> {
        let Self { gpu, kernels, places } = self;
        let estimate = |(plan, kernel, position): (GpuPlan, usize, usize)| {
            let Kernel { launch, statements } = &kernels[kernel];
            let placed = Placed::new(&kernels[kernel], &gpu, &GpuRates::FITTED);
            let work = &statements[position];
            let at_hand = placed.resident.min(placed.unit_blocks);
            let weight = |work: &Work| {
                let demand = placed.demand(work);
                1.0 + demand.issue + demand.accesses + demand.cache + demand.latency / at_hand
            };
            let blocks = launch.blocks as f32 / gpu.units.max(1) as f32;
            let fetched = (work.loaded_sectors + work.stored_sectors) * SECTOR as f32;
            let block = GpuBlock {
                occupancy: at_hand * placed.threads / gpu.unit_threads.max(1) as f32,
                waves: blocks / placed.resident,
                wave_use: blocks / placed.unit_blocks,
                warp_use: plan.threads() as f32 / (work.warps * gpu.warp.max(1) as f32),
                shared_memory: launch.shared_bytes as f32 / gpu.block_shared_bytes.max(1) as f32,
                registers: placed.registers / MOST_REGISTERS,
                coalescing: if fetched > 0.0 { (work.used_bytes / fetched).min(1.0) } else { 1.0 },
                bank_conflicts: work.worst_conflict,
                global_accesses: (work.global_loads + work.global_stores) / work.runs,
                shared_accesses: work.shared_accesses / work.runs,
            };
            let demand = placed.demand(work);
            GpuEstimate {
                block,
                plan,
                issue: placed.unit_blocks * demand.issue,
                accesses: placed.unit_blocks * demand.accesses,
                cache: placed.unit_blocks * demand.cache,
                memory: placed.memory(work),
                elapsed: placed.cycles() * (weight(work) / statements.iter().map(weight).sum::<f32>()),
            }
        };
        places.into_iter().map(estimate).collect()
    }
}

/// The cycles that a task would take at the GPU's peak rates.
pub(crate) fn ideal_cycles(task: &Task, gpu: &Gpu) -> f32 {
    let computing = task.flops() as f32 / (2.0 * rates::float_lanes(gpu));
    let bytes = task.inputs().chain(task.outputs()).map(Stage::bytes).sum::<usize>() as f32;
    computing.max(bytes / rates::memory_bytes_per_cycle(gpu)) / gpu.units.max(1) as f32 + GpuRates::FITTED.launch_cycles
}
