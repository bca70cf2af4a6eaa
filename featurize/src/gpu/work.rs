//! What one statement asks of a GPU. These are counts, which no rate enters.

use foresee_program::{Access, Affine, AtomKind, GpuPlan, Loop, Nest, Operation, Storage, VectorNest};

use crate::footprint::Touch;
use crate::statement::Statement;

/// Global memory is read in pieces of this size, and the first-level cache gives one line in a turn.
pub(super) const SECTOR: i64 = 32;
const LINE: i64 = 128;
const BANKS: usize = 32;
/// The instructions of an exponential, a root or the like.
const FUNCTION: f32 = 8.0;

/// The counts are for one warp over the whole kernel.
#[derive(Clone, Debug, Default)]
pub(super) struct Work {
    /// How often a thread runs the statement.
    pub runs: f32,
    /// The warps of a block that have a part in it.
    pub warps: f32,
    /// The copies of it in the code.
    pub copies: f32,
    pub arithmetic: f32,
    /// Tests of an index, for edges and padding.
    pub tests: f32,
    /// Divisions of an index.
    pub divisions: f32,
    /// Iterations of loops that are not unrolled.
    pub iterations: f32,
    pub barriers: f32,
    pub uses_private: bool,
    pub shared_accesses: f32,
    /// Of shared memory's banks, and the most for one access.
    pub bank_turns: f32,
    pub worst_conflict: f32,
    pub global_loads: f32,
    pub global_stores: f32,
    /// Of the first-level cache.
    pub line_turns: f32,
    pub loaded_sectors: f32,
    pub stored_sectors: f32,
    /// The bytes in those sectors that the threads want.
    pub used_bytes: f32,
    /// The bytes of global memory that a block reads, and that the whole grid touches.
    pub block_bytes: f32,
    pub grid_bytes: f32,
}

/// The value of `sum` in thread number `thread`, at the start of all other loops.
fn in_thread(nest: &Nest, sum: &Affine, thread_loops: &[Loop], thread: i64) -> i64 {
    let atom = |id| match &nest.atoms[id].kind {
        AtomKind::Loop => thread_loops.iter().position(|l| l.counter == id).map_or(0, |n| {
            thread_loops[n + 1..].iter().fold(thread, |rest, l| rest / l.extent) % thread_loops[n].extent
        }),
        AtomKind::Div(inner, divisor) => in_thread(nest, inner, thread_loops, thread).div_euclid(*divisor),
        AtomKind::Mod(inner, divisor) => in_thread(nest, inner, thread_loops, thread).rem_euclid(*divisor),
        AtomKind::Data(_) | AtomKind::Size(_) | AtomKind::Sized(..) => 0,
    };
    sum.terms().iter().fold(sum.constant, |total, &(id, factor)| total.wrapping_add(atom(id).wrapping_mul(factor)))
}

/// The distinct addresses that the first warp touches at once, in order.
pub(super) struct Addresses(pub Vec<i64>);

impl Addresses {
    pub fn of(nest: &Nest, access: &Access, plan: &GpuPlan, warp: i64) -> Self {
        let width = nest[access.buffer].dtype.bytes() as i64;
        let byte = |thread| in_thread(nest, &access.offset, &plan.thread_loops, thread).wrapping_mul(width);
        let mut bytes: Vec<i64> = (0..plan.threads().min(warp)).map(byte).collect();
        bytes.sort_unstable();
        bytes.dedup();
        Self(bytes)
    }

    /// The aligned pieces of this size that they lie in.
    pub fn pieces(&self, size: i64) -> f32 {
        self.0.chunk_by(|a, b| a.div_euclid(size) == b.div_euclid(size)).count() as f32
    }

    /// The most that start in one bank.
    pub fn bank_turns(&self) -> f32 {
        let mut banks = [0; BANKS];
        self.0.iter().for_each(|byte| banks[(byte / 4).rem_euclid(BANKS as i64) as usize] += 1);
        banks.into_iter().max().unwrap_or(1) as f32
    }
}

fn volume<'a>(loops: impl IntoIterator<Item = &'a Loop>) -> f32 {
    loops.into_iter().map(|l| l.extent as f32).product::<f32>().min(1e24)
}

/// The floats that the compiler fetches from shared memory at once, since unrolled copies read neighbours.
fn merged_width(nest: &Nest, touch: &Touch, unrolled: &[&Loop]) -> f32 {
    let fits = |&width: &i64| {
        unrolled.iter().any(|l| l.extent % width == 0 && nest.is_aligned(&touch.access.offset, l.counter, width))
    };
    [4, 2].into_iter().find(fits).unwrap_or(1) as f32
}

fn divisions(nest: &Nest, sum: &Affine) -> f32 {
    let atom = |id| match &nest.atoms[id].kind {
        AtomKind::Div(inner, _) | AtomKind::Mod(inner, _) => 1.0 + divisions(nest, inner),
        _ => 0.0,
    };
    sum.terms().iter().map(|&(id, _)| atom(id)).sum()
}

impl Work {
    pub fn new(statement: &Statement, code: &VectorNest, plan: &GpuPlan, warp: i64) -> Self {
        let Statement { nest, block, .. } = *statement;
        // Each thread runs every loop that is not bound, and the statement for each of its virtual threads.
        let is_walked = |l: &&Loop| !l.annotation.is_bound();
        let runs = volume(statement.loops.iter().filter(is_walked).chain(&plan.virtual_loops));
        let walked = block.loops.iter().enumerate().rev().filter(|(_, l)| is_walked(l));
        let unrolled = walked.take_while(|&(n, _)| plan.is_unrolled(n)).map(|(_, l)| l);
        let unrolled: Vec<&Loop> = unrolled.chain(&plan.virtual_loops).collect();
        let vectors = runs / plan.vector as f32;

        let mut arithmetic = 0.0;
        let mut tests = if plan.ignores_edges { 0.0 } else { block.guards.len() as f32 };
        for (id, _) in code.executed(statement.id) {
            match code[id].operation {
                Operation::Literal(_) | Operation::Load(_) | Operation::Lookup(..) => {}
                Operation::Broadcast(_) | Operation::Rounded(_) => {}
                Operation::NonNegative(_) => tests += 1.0,
                Operation::Unary(..) => arithmetic += FUNCTION,
                _ => arithmetic += 1.0,
            }
        }
        let barriers = match nest[block.store.buffer].storage {
            Storage::Cooperative => 1.0,
            _ if plan.across_threads => 2.0 + (plan.threads() as f32).log2(),
            _ => 0.0,
        };
        let mut work = Self {
            runs,
            warps: (plan.threads() as f32 / warp as f32).ceil(),
            copies: plan.statements as f32,
            arithmetic: runs * arithmetic,
            tests: vectors * tests,
            iterations: runs / volume(unrolled.iter().copied()),
            barriers: barriers * volume(statement.loops[..block.depth].iter().filter(is_walked)),
            ..Self::default()
        };
        for touch in &statement.touches {
            // A register serves the runs that differ only in loops which the element does not change with.
            let kept = if touch.stored { block.loops.iter().filter(|l| l.reduce).collect() } else { unrolled.clone() };
            let is_same = |l: &&Loop| touch.depends & nest.atoms[l.counter].depends == 0 && !l.annotation.is_thread();
            let accesses = vectors * touch.loads.max(1) as f32 / volume(kept.into_iter().filter(is_same));
            let addresses = || Addresses::of(nest, touch.access, plan, warp);
            match nest[touch.buffer].storage {
                Storage::Cooperative => {
                    let merged = if plan.vector > 1 { 1.0 } else { merged_width(nest, touch, &unrolled) };
                    let turns = addresses().bank_turns();
                    work.shared_accesses += accesses / merged;
                    work.bank_turns += accesses / merged * turns;
                    work.worst_conflict = work.worst_conflict.max(turns / merged / plan.vector as f32);
                }
                Storage::Argument(_) | Storage::Shared => {
                    work.add_global(statement, touch, accesses, &addresses(), plan.vector);
                }
                _ => work.uses_private = true,
            }
        }
        work
    }

    fn add_global(&mut self, statement: &Statement, touch: &Touch, accesses: f32, addresses: &Addresses, vector: i64) {
        let nest = statement.nest;
        let sectors = accesses * addresses.pieces(SECTOR);
        if touch.stored {
            self.global_stores += accesses;
            self.stored_sectors += sectors;
        } else {
            self.global_loads += accesses;
            self.loaded_sectors += sectors;
            let in_block = statement.loops.iter().take_while(|l| l.annotation.is_block()).count();
            self.block_bytes += touch.footprints[in_block].bytes;
        }
        self.line_turns += accesses * addresses.pieces(LINE);
        self.divisions += accesses * divisions(nest, &touch.access.offset);
        self.used_bytes += accesses * (addresses.0.len() * vector as usize * nest[touch.buffer].dtype.bytes()) as f32;
        self.grid_bytes += touch.footprints[0].bytes;
    }
}
