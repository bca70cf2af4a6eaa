//! An analytic estimate of a statement's time: the slowest of the resources that it needs.
//!
//! The rates are those of a typical recent core. They need only put programs in a sensible order, and the learned
//! models see each term apart.

use foresee_program::{Machine, Stage, Task};

use crate::instructions::Instructions;
use crate::statement::Statement;
use crate::traffic::Traffic;

pub(crate) const CYCLES_PER_SECOND: f32 = 3e9;
const ARITHMETIC_PER_CYCLE: f32 = 2.0;
const LOADS_PER_CYCLE: f32 = 2.0;
const INSTRUCTIONS_PER_CYCLE: f32 = 4.0;
/// A loop body of more instructions than this must be decoded again in each iteration, at half the rate.
pub(crate) const DECODED_INSTRUCTIONS: f32 = 3000.0;
const FMA_LATENCY: f32 = 4.0;
/// The latency of a multiply-add whose total goes through a store and a load.
const MEMORY_ACCUMULATE_LATENCY: f32 = 10.0;
/// The core looks far enough ahead to overlap chains that are this short.
const OVERLAPPED_CHAIN: f32 = 16.0;
const L2_BYTES_PER_CYCLE: f32 = 24.0;
const L3_BYTES_PER_CYCLE: f32 = 12.0;
const MEMORY_BYTES_PER_CYCLE: f32 = 4.0;
/// Each jump in a walk through memory stalls it for as long as streaming this many bytes takes.
const JUMP_BYTES: f32 = 128.0;
/// The share of the shorter of computing and fetching that the longer does not hide.
const EXPOSED_SHARE: f32 = 0.3;
/// Handing a loop to the thread pool and waiting for it.
const LAUNCH_CYCLES: f32 = 3000.0;

/// Everything that is known of a statement's cost. Times are in cycles, summed over threads unless noted.
pub(crate) struct Estimate {
    pub instructions: Instructions,
    pub traffic: Traffic,
    /// Iterations that the thread pool shares out.
    pub chunks: f32,
    /// How many times faster the threads finish than one would.
    pub speedup: f32,
    /// Instructions in one version of the unrolled code.
    pub code_size: f32,
    pub arithmetic: f32,
    pub load_store: f32,
    pub front_end: f32,
    pub latency: f32,
    pub l2: f32,
    pub l3: f32,
    pub memory: f32,
    /// The longest of the first four.
    pub computing: f32,
    /// The longest of the other three.
    pub fetching: f32,
    /// From start to finish, on all threads.
    pub elapsed: f32,
}

impl Estimate {
    pub fn new(statement: &Statement, all: &[Statement], counts: Instructions, machine: &Machine) -> Self {
        let root = &all[statement.nest.root_of(statement.id).0];
        let chunks = root.entries[root.plan.parallel];
        let threads = machine.threads.max(1);
        let speedup = chunks / (chunks as u128).div_ceil(threads as u128) as f32;
        let traffic = Traffic::new(statement, all, machine, chunks.min(threads as f32));

        let code_size = statement.plan.statements as f32 * counts.total() / counts.statements;
        let arithmetic = counts.arithmetic / ARITHMETIC_PER_CYCLE;
        let load_store = (counts.loads() / LOADS_PER_CYCLE).max(counts.stores + counts.spills);
        let front_end =
            counts.total() / INSTRUCTIONS_PER_CYCLE * if code_size > DECODED_INSTRUCTIONS { 2.0 } else { 1.0 };
        let latency = match (statement.block.reduce, &statement.plan.tile) {
            (None, _) => 0.0,
            (_, None) => counts.statements * MEMORY_ACCUMULATE_LATENCY / counts.chains,
            (_, Some(_)) => {
                let exposed = (counts.accumulate_length / OVERLAPPED_CHAIN).min(1.0);
                counts.statements * FMA_LATENCY / counts.chains * exposed
            }
        };
        let l2 = traffic.l1.fetched / L2_BYTES_PER_CYCLE;
        let l3 = traffic.l2.fetched / L3_BYTES_PER_CYCLE;
        let jumps = traffic.constants / traffic.constant_run.max(JUMP_BYTES / 2.0);
        let memory = (traffic.l3.fetched + jumps * JUMP_BYTES) / MEMORY_BYTES_PER_CYCLE;

        let computing = arithmetic.max(load_store).max(front_end).max(latency);
        let fetching = l2.max(l3).max(memory);
        // No core keeps every unit busy, so of two programs with one bottleneck, that with less to do besides wins.
        let friction = 0.1 * (load_store + front_end + latency + l2 + l3);
        let exposed = if traffic.prefetched { EXPOSED_SHARE / 2.0 } else { EXPOSED_SHARE };
        let busy = computing.max(fetching) + exposed * computing.min(fetching) + friction;
        let launches = statement.id == root.id && chunks > 1.0 && threads > 1;
        let elapsed = busy / speedup + if launches { LAUNCH_CYCLES } else { 0.0 };
        Self {
            instructions: counts,
            traffic,
            chunks,
            speedup,
            code_size,
            arithmetic,
            load_store,
            front_end,
            latency,
            l2,
            l3,
            memory,
            computing,
            fetching,
            elapsed,
        }
    }
}

/// The cycles that a task would take at the machine's peak rates. It is the same for every variant and schedule,
/// so that a time over it compares both within a task and between tasks.
pub(crate) fn ideal_cycles(task: &Task, machine: &Machine) -> f32 {
    let computing = task.dag().lane_flops() as f32 / (2.0 * ARITHMETIC_PER_CYCLE * machine.isa.lanes() as f32);
    let fetch = |stage: &Stage| {
        stage.bytes() as f32 / if stage.is_constant() { MEMORY_BYTES_PER_CYCLE } else { L3_BYTES_PER_CYCLE }
    };
    let fetching: f32 = task.inputs().chain(task.outputs()).map(fetch).sum();
    let alone = computing.max(fetching);
    let threads = machine.threads.max(1) as f32;
    alone.min(alone / threads + LAUNCH_CYCLES)
}
