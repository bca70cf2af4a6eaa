//! How definition 4 estimates a GPU's time. Released bundles may have been trained on it, and it must not change.

use foresee_program::{Access, Gpu, GpuPlan, Launch, Loop, Nest, Op, Stage, Storage, Task};

use super::estimate::{GpuBlock, GpuEstimate};
use super::work::{Addresses, SECTOR};
use crate::statement::Statement;

/// For each unit and cycle: warps' instructions, and accesses of a warp to shared memory or the first-level cache.
const INSTRUCTIONS_PER_CYCLE: f32 = 3.0;
const ACCESSES_PER_CYCLE: f32 = 1.0;
/// Again for each unit.
const CACHE_BYTES_PER_CYCLE: f32 = 32.0;
const MEMORY_BYTES_PER_CYCLE: f32 = 8.0;
/// The warps that a unit needs at hand to hide their waiting, if each has one instruction ready at a time.
const WARPS_TO_HIDE: f32 = 16.0;
const BARRIER_CYCLES: f32 = 30.0;
const LAUNCH_CYCLES: f32 = 4000.0;
/// What a thread needs beside its private buffers, and the most that it can have.
const REGISTERS: (f32, f32) = (28.0, 255.0);

/// What one access of the first warp takes: its distinct elements, their sectors, and the most words in one bank.
fn warp_access(nest: &Nest, access: &Access, plan: &GpuPlan, warp: i64) -> [f32; 3] {
    let addresses = Addresses::of(nest, access, plan, warp);
    [addresses.0.len() as f32, addresses.pieces(SECTOR), addresses.bank_turns()]
}

fn estimate(statement: &Statement, launch: Launch, gpu: &Gpu) -> GpuEstimate {
    let Statement { nest, id, block, .. } = *statement;
    let plan = GpuPlan::new(nest, id);
    let warp = gpu.warp.clamp(1, 128) as f32;
    let units = gpu.units.max(1) as f32;
    let blocks = launch.blocks as f32;
    let warps = (launch.threads as f32 / warp).ceil();
    let registers = REGISTERS.0 + launch.private_bytes as f32 / 4.0;
    let limits = [
        gpu.unit_threads as f32 / (warps * warp),
        gpu.unit_shared_bytes as f32 / launch.shared_bytes.max(1) as f32,
        gpu.unit_registers as f32 / (registers.min(REGISTERS.1) * warps * warp),
    ];
    let resident = limits.into_iter().fold(32.0, f32::min).floor().max(1.0);
    let at_hand = resident.min((blocks / units).ceil()) * warps;

    // Each thread runs every loop that is not bound, and the statement for each of its virtual threads.
    let walked = statement.loops.iter().filter(|l| !l.annotation.is_bound()).chain(&plan.virtual_loops);
    let runs = walked.map(|l| l.extent as f32).product::<f32>().min(1e24);
    let busy_warps = if plan.thread_loops.is_empty() { 1.0 } else { (plan.threads() as f32 / warp).ceil() };
    let unit_runs = runs * busy_warps * (blocks / units).ceil();
    let unrolled = (0..block.loops.len()).rev().filter(|&n| !block.loops[n].annotation.is_bound());
    let unrolled = unrolled.take_while(|&n| plan.is_unrolled(n)).map(|n| &block.loops[n]).chain(&plan.virtual_loops);
    let unrolled: Vec<&Loop> = unrolled.collect();

    let mut columns = GpuBlock::default();
    let mut turns = 0.0;
    let mut sectors = 0.0;
    let mut used = 0.0;
    let mut distinct = 0.0;
    for touch in statement.touches.iter() {
        let is_same = |l: &Loop| touch.depends & nest.atoms[l.counter].depends == 0;
        let kept = if touch.stored { block.loops.iter().filter(|l| l.reduce).collect() } else { unrolled.clone() };
        let reuse: f32 =
            kept.into_iter().filter(|l| is_same(l) && !l.annotation.is_thread()).map(|l| l.extent as f32).product();
        let count = touch.loads.max(1) as f32 / reuse.min(1e24) / plan.vector as f32;
        let buffer = &nest[touch.buffer];
        match buffer.storage {
            Storage::Cooperative => {
                let [_, _, conflicts] = warp_access(nest, touch.access, &plan, warp as i64);
                columns.shared_accesses += count;
                columns.bank_conflicts = columns.bank_conflicts.max(conflicts / plan.vector as f32);
                turns += count * conflicts;
            }
            Storage::Argument(_) | Storage::Shared => {
                let [elements, fetched, _] = warp_access(nest, touch.access, &plan, warp as i64);
                columns.global_accesses += count;
                used += count * elements * (plan.vector as usize * buffer.dtype.bytes()) as f32;
                sectors += count * fetched;
                turns += count * (fetched / 4.0).max(1.0);
                distinct += touch.footprints[0].bytes;
            }
            // What does not fit the registers goes through the first-level cache.
            _ => turns += (1.0 - REGISTERS.1 / registers).max(0.0),
        }
    }
    let operations = |op: &Op| match op {
        Op::Literal(_) | Op::Load(_) => 0.0,
        Op::Unary(..) => 8.0,
        _ => 1.0,
    };
    let arithmetic: f32 = nest.values[block.values.clone()].iter().map(|value| operations(&value.op)).sum();
    let loop_overhead = 3.0 / unrolled.iter().map(|l| l.extent as f32).product::<f32>();
    // An address in global memory takes a few instructions of its own.
    let instructions = arithmetic + loop_overhead + columns.shared_accesses + 5.0 * columns.global_accesses;

    let issue = unit_runs * instructions / INSTRUCTIONS_PER_CYCLE;
    let accesses = unit_runs * turns / ACCESSES_PER_CYCLE;
    let cache = unit_runs * sectors * SECTOR as f32 / CACHE_BYTES_PER_CYCLE;
    let memory = distinct / units / MEMORY_BYTES_PER_CYCLE;
    let hidden = (at_hand * (plan.statements as f32).min(4.0).sqrt() / WARPS_TO_HIDE).min(1.0);
    let barriers = match nest[block.store.buffer].storage {
        Storage::Cooperative => 1.0,
        _ if plan.across_threads => 2.0 + (plan.threads() as f32).log2(),
        _ => 0.0,
    };
    let outside = statement.loops[..block.depth].iter().filter(|l| !l.annotation.is_bound());
    let waves = blocks / (units * resident);
    let waiting =
        barriers * BARRIER_CYCLES * outside.map(|l| l.extent as f32).product::<f32>().min(1e24) * waves.ceil();
    let busy = issue.max(accesses).max(cache) + 0.1 * (issue + accesses + cache);
    let elapsed = (busy / hidden).max(memory) + waiting + if block.place.is_none() { LAUNCH_CYCLES } else { 0.0 };

    let block = GpuBlock {
        occupancy: at_hand * warp / gpu.unit_threads.max(1) as f32,
        waves,
        wave_use: blocks / units / (blocks / units).ceil(),
        warp_use: plan.threads() as f32 / (busy_warps * warp),
        shared_memory: launch.shared_bytes as f32 / gpu.block_shared_bytes.max(1) as f32,
        registers: registers / REGISTERS.1,
        coalescing: if sectors > 0.0 { (used / (sectors * SECTOR as f32)).min(1.0) } else { 1.0 },
        ..columns
    };
    GpuEstimate { block, plan, issue, accesses, cache, memory, elapsed }
}

pub(crate) fn estimates(statements: &[Statement], gpu: &Gpu) -> Vec<GpuEstimate> {
    let Some(Statement { nest, .. }) = statements.first() else { return Vec::new() };
    let launches: Vec<_> = nest.blocks_at(None).map(|root| (root, Launch::new(nest, root))).collect();
    let launch = |it: &Statement| launches.iter().find(|launch| launch.0 == nest.root_of(it.id)).map(|launch| launch.1);
    statements.iter().filter_map(|it| Some(estimate(it, launch(it)?, gpu))).collect()
}

/// The cycles that a task would take at the GPU's peak rates.
pub(crate) fn ideal_cycles(task: &Task, gpu: &Gpu) -> f32 {
    let computing = task.flops() as f32 / (2.0 * INSTRUCTIONS_PER_CYCLE * gpu.warp.max(1) as f32);
    let fetching = task.inputs().chain(task.outputs()).map(Stage::bytes).sum::<usize>() as f32 / MEMORY_BYTES_PER_CYCLE;
    computing.max(fetching) / gpu.units.max(1) as f32 + LAUNCH_CYCLES
}
