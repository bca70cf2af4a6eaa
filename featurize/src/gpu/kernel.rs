//! The time of one launch. Its statements share the units, so they are timed together.

use foresee_program::{Gpu, Launch};

use super::rates::{GpuRates, float_lanes, memory_bytes_per_cycle};
use super::work::{SECTOR, Work};

/// The most registers of a thread, and the most blocks of a unit.
pub(super) const MOST_REGISTERS: f32 = 255.0;
const MOST_BLOCKS: f32 = 32.0;
/// A unit's warps are dealt out to this many schedulers, each of which issues an instruction in a cycle.
const SCHEDULERS: f32 = 4.0;
const ISSUE_CYCLES: f32 = 1.0 / SCHEDULERS;

/// Adds up times that overlap: an `order` of 1 gives their sum, and a high one the longest.
fn norm<const N: usize>(times: [f32; N], order: f32) -> f32 {
    let longest = times.into_iter().fold(1e-3, f32::max);
    let order = order.max(1.0);
    longest * times.into_iter().map(|time| (time / longest).powf(order)).sum::<f32>().powf(1.0 / order)
}

/// The cycles that one block keeps each part of its unit busy.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Demand {
    pub issue: f32,
    /// Shared memory and the first-level cache.
    pub accesses: f32,
    /// The path to the second-level cache.
    pub cache: f32,
    /// What one warp takes even if it has the unit to itself. Other warps' work hides it.
    pub latency: f32,
}

/// The statements of one launch.
#[derive(Clone, Debug)]
pub(super) struct Kernel {
    pub launch: Launch,
    pub statements: Vec<Work>,
}

/// A kernel on a device.
pub(super) struct Placed<'a> {
    kernel: &'a Kernel,
    gpu: &'a Gpu,
    rates: &'a GpuRates,
    /// What a thread would like to have, and the share of those that is spilled.
    pub registers: f32,
    spilled: f32,
    /// The blocks that a unit can hold at once, and those that the busiest one runs in all.
    pub resident: f32,
    pub unit_blocks: f32,
    /// Of a block, in whole warps.
    pub threads: f32,
}

impl<'a> Placed<'a> {
    pub fn new(kernel: &'a Kernel, gpu: &'a Gpu, rates: &'a GpuRates) -> Self {
        let Kernel { launch, statements } = kernel;
        let warp = gpu.warp.max(1) as f32;
        let threads = (launch.threads as f32 / warp).ceil() * warp;
        let copies = statements.iter().map(|work| work.copies).fold(1.0, f32::max);
        let registers =
            rates.base_registers + launch.private_bytes as f32 / 4.0 + rates.unrolling_registers * copies.log2();
        let granted = registers.min(MOST_REGISTERS).min(gpu.unit_registers as f32 / threads).max(1.0);
        let limits = [
            gpu.unit_threads as f32 / threads,
            gpu.unit_shared_bytes as f32 / launch.shared_bytes.max(1) as f32,
            gpu.unit_registers as f32 / (granted * threads),
        ];
        Self {
            kernel,
            gpu,
            rates,
            registers,
            spilled: 1.0 - granted / registers,
            resident: limits.into_iter().fold(MOST_BLOCKS, f32::min).floor().max(1.0),
            unit_blocks: (launch.blocks as f32 / gpu.units.max(1) as f32).ceil(),
            threads,
        }
    }

    pub fn demand(&self, work: &Work) -> Demand {
        let Self { rates, gpu, .. } = self;
        let spills = if work.uses_private { self.spilled * work.runs * rates.spill_turns } else { 0.0 };
        let indexing = rates.test * work.tests
            + rates.division * work.divisions
            + rates.iteration * work.iterations
            + rates.address * (work.global_loads + work.global_stores);
        let instructions =
            (work.arithmetic + indexing + work.shared_accesses + spills) * (1.0 + work.copies / rates.code_size);
        let computing = work.arithmetic * gpu.warp as f32 / float_lanes(gpu);
        let sectors = rates.load_cycles * work.loaded_sectors + rates.store_cycles * work.stored_sectors;
        // A thread waits once for all the loads of its unrolled code, up to a limit.
        let in_flight = (work.global_loads / work.iterations).clamp(1.0, rates.loads_in_flight.max(1.0));
        Demand {
            issue: work.warps * norm([computing, ISSUE_CYCLES * instructions], rates.issue_overlap),
            accesses: work.warps
                * (rates.bank_cycles * work.bank_turns + rates.line_cycles * (work.line_turns + spills)),
            cache: work.warps * sectors + rates.miss_cycles * work.block_bytes / SECTOR as f32,
            latency: rates.instruction_wait * instructions
                + rates.bank_wait * work.bank_turns
                + rates.sector_wait * (work.loaded_sectors + work.stored_sectors)
                + rates.memory_wait * work.global_loads / in_flight
                + rates.barrier_wait * work.barriers,
        }
    }

    /// The cycles that the memory takes to move a statement's bytes.
    pub fn memory(&self, work: &Work) -> f32 {
        self.rates.memory_cycles * work.grid_bytes / self.gpu.units.max(1) as f32 / memory_bytes_per_cycle(self.gpu)
    }

    /// How much longer so many blocks take to issue, since some schedulers get a warp more than others.
    fn imbalance(&self, blocks: f32) -> f32 {
        let warps = blocks * self.threads / self.gpu.warp.max(1) as f32 / SCHEDULERS;
        (warps.ceil() / warps).powf(self.rates.imbalance)
    }

    /// The cycles from start to finish. The busiest unit runs its blocks in waves, of which the last may be short.
    pub fn cycles(&self) -> f32 {
        let rates = self.rates;
        let starting = ISSUE_CYCLES * rates.warp_instructions * self.threads / self.gpu.warp.max(1) as f32;
        let mut all = Demand { issue: starting, ..Demand::default() };
        let mut memory = 0.0;
        for work in &self.kernel.statements {
            let own = self.demand(work);
            all.issue += own.issue;
            all.accesses += own.accesses;
            all.cache += own.cache;
            all.latency += own.latency;
            memory += self.memory(work);
        }
        let wave = |blocks: f32| {
            let issue = blocks * all.issue * self.imbalance(blocks);
            norm([issue, blocks * all.accesses, blocks * all.cache, all.latency], rates.overlap)
        };
        let whole = (self.unit_blocks / self.resident).floor();
        let left = self.unit_blocks % self.resident;
        let waves = whole * wave(self.resident) + if left > 0.0 { wave(left) } else { 0.0 };
        // Units that finish early take the waiting blocks, and leave the shared caches and memory to the others.
        let mean_blocks = self.kernel.launch.blocks as f32 / self.gpu.units.max(1) as f32;
        let waves = waves * (mean_blocks / self.unit_blocks).powf(rates.idle_relief);
        norm([waves, memory, self.unit_blocks * rates.block_cycles], rates.memory_overlap) + rates.launch_cycles
    }
}
