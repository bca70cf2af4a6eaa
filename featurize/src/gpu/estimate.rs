//! The columns of a GPU, and the times behind them.

use foresee_program::GpuPlan;

use crate::columns::{Log, Raw, columns};

columns! {
    struct GpuBlock {
        /// The threads that a unit holds at once, over the most that it could.
        occupancy: Raw,
        /// How many times the blocks fill the device, and the share of the units' time that is not idle.
        waves: Log,
        wave_use: Raw,
        /// The share of a warp's threads that have work.
        warp_use: Raw,
        /// A block's shared memory, and a thread's registers, over the limits.
        shared_memory: Raw,
        registers: Raw,
        /// The share of the bytes that a warp fetches from global memory, or stores there, that it uses.
        coalescing: Raw,
        /// The turns that a warp's worst access to shared memory takes.
        bank_conflicts: Log,
        /// Accesses for each run of the statement, after those that registers serve.
        global_accesses: Log,
        shared_accesses: Log,
    }
}

/// Everything that is known of a statement's cost. Times are in cycles, from start to finish.
pub(crate) struct GpuEstimate {
    pub block: GpuBlock,
    pub plan: GpuPlan,
    pub issue: f32,
    pub accesses: f32,
    pub cache: f32,
    pub memory: f32,
    pub elapsed: f32,
}
