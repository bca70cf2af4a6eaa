//! What each kind of work costs on a GPU.

use foresee_program::Gpu;
use serde::{Deserialize, Serialize};

pub(crate) const CYCLES_PER_SECOND: f32 = 1.5e9;

/// The costs that GPUs are taken to share.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct GpuRates {
    /// Instructions for a test of an index, a division of one, an iteration, and an address in global memory.
    pub(super) test: f32,
    pub(super) division: f32,
    pub(super) iteration: f32,
    pub(super) address: f32,
    /// Instructions that every warp starts with.
    pub(super) warp_instructions: f32,
    /// A unit's cycles for a turn of its banks or its first-level cache.
    pub(super) bank_cycles: f32,
    pub(super) line_cycles: f32,
    /// A unit's cycles for a sector that a warp asks for, that it stores, and that is new to its block.
    pub(super) load_cycles: f32,
    pub(super) store_cycles: f32,
    pub(super) miss_cycles: f32,
    /// A warp's own wait for an instruction, a turn of the banks, a sector, global memory, and a barrier.
    pub(super) instruction_wait: f32,
    pub(super) bank_wait: f32,
    pub(super) sector_wait: f32,
    pub(super) memory_wait: f32,
    pub(super) barrier_wait: f32,
    /// The most loads that wait for global memory together.
    pub(super) loads_in_flight: f32,
    /// What a thread needs beside its private buffers, and what it adds for each doubling of its unrolled code.
    pub(super) base_registers: f32,
    pub(super) unrolling_registers: f32,
    /// Turns of the first-level cache for a run whose value is in no register.
    pub(super) spill_turns: f32,
    /// The unrolled statements that double the cost of instructions, since they miss their cache.
    pub(super) code_size: f32,
    /// Scales the time of the grid's bytes at the device's bandwidth.
    pub(super) memory_cycles: f32,
    /// To start a block, and a kernel.
    pub(super) block_cycles: f32,
    pub(super) launch_cycles: f32,
    /// The orders of the norms that add up a unit's parts, arithmetic and other instructions, and units and memory.
    pub(super) overlap: f32,
    pub(super) issue_overlap: f32,
    pub(super) memory_overlap: f32,
    /// The powers with which unevenly loaded schedulers slow a unit, and idle units speed up the busy ones.
    pub(super) imbalance: f32,
    pub(super) idle_relief: f32,
}

impl GpuRates {
    /// Round figures from what is commonly known of GPUs. The fit starts from these, and is drawn towards them.
    pub const GUESSED: Self = Self {
        test: 2.0,
        division: 3.0,
        iteration: 3.0,
        address: 2.0,
        warp_instructions: 40.0,
        bank_cycles: 1.0,
        line_cycles: 1.0,
        load_cycles: 0.25,
        store_cycles: 1.0,
        miss_cycles: 1.0,
        instruction_wait: 2.0,
        bank_wait: 2.0,
        sector_wait: 1.0,
        memory_wait: 300.0,
        barrier_wait: 30.0,
        loads_in_flight: 8.0,
        base_registers: 28.0,
        unrolling_registers: 3.0,
        spill_turns: 2.0,
        code_size: 4096.0,
        memory_cycles: 1.0,
        block_cycles: 50.0,
        launch_cycles: 3000.0,
        overlap: 2.0,
        issue_overlap: 4.0,
        memory_overlap: 2.0,
        imbalance: 0.5,
        idle_relief: 0.1,
    };

    /// What `dataset/tenset/examples/fit_gpu_rates.rs` makes of an A100's records.
    pub const FITTED: Self = Self {
        test: 1.57,
        division: 2.4,
        iteration: 1.43,
        address: 2.0,
        warp_instructions: 42.0,
        bank_cycles: 0.552,
        line_cycles: 0.411,
        load_cycles: 0.145,
        store_cycles: 5.08,
        miss_cycles: 1.5,
        instruction_wait: 1.73,
        bank_wait: 0.967,
        sector_wait: 0.563,
        memory_wait: 40.2,
        barrier_wait: 40.0,
        loads_in_flight: 2.67,
        base_registers: 16.1,
        unrolling_registers: 3.0,
        spill_turns: 3.0,
        code_size: 5420.0,
        memory_cycles: 0.863,
        block_cycles: 183.0,
        launch_cycles: 3310.0,
        overlap: 1.81,
        issue_overlap: 5.11,
        memory_overlap: 1.74,
        imbalance: 0.58,
        idle_relief: 0.05,
    };
}

/// The float multiply-adds that a unit starts in a cycle, from the table of throughputs in CUDA's programming guide.
pub(super) fn float_lanes(gpu: &Gpu) -> f32 {
    match gpu.capability {
        30..50 => 192.0,
        60 | 70..=80 => 64.0,
        _ => 128.0,
    }
}

/// A unit's share of the memory's bandwidth. GPUs whose capability is a round number have stacked memory.
pub(super) fn memory_bytes_per_cycle(gpu: &Gpu) -> f32 {
    if gpu.capability >= 60 && gpu.capability.is_multiple_of(10) { 10.0 } else { 6.0 }
}
