//! Working sets, and the bytes that they make each level of cache fetch.

use foresee_program::{BufferId, Machine, Storage};
use smallvec::SmallVec;

use crate::footprint::{LINE, Touch};
use crate::statement::Statement;

/// Caches are not fully associative, so a working set stops fitting before it fills one.
const USABLE_SHARE: f32 = 0.8;

/// What one cache makes of a statement.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct CacheUse {
    /// Bytes fetched from further out.
    pub fetched: f32,
    /// The largest working set that fits, over the cache's size.
    pub fill: f32,
    /// The smallest that does not fit, over the cache's size; 0 if all do.
    pub overflow: f32,
}

pub(crate) struct Traffic {
    /// For each level of loops, the bytes of all lines that one run touches.
    pub working_sets: SmallVec<[f32; 24]>,
    pub l1: CacheUse,
    pub l2: CacheUse,
    pub l3: CacheUse,
    /// Bytes of constants. The rest of the network has evicted them since the last run, so they come from memory.
    pub constants: f32,
    /// The bytes of the largest that are read in a row.
    pub constant_run: f32,
    /// Whether the constants are rearranged into the order of reading.
    pub packed: bool,
    pub prefetched: bool,
}

impl Traffic {
    /// `threads` is how many run the statement.
    pub fn new(statement: &Statement, all: &[Statement], machine: &Machine, threads: f32) -> Self {
        let nest = statement.nest;
        let working_sets = working_sets(statement, all);
        let cache = |bytes: u64, threads| cache_use(statement, &working_sets, (bytes as f32).max(LINE), threads);
        let l1 = cache(machine.l1_bytes, threads);
        let l2 = cache(machine.l2_bytes, threads);
        let mut l3 = cache(machine.l3_bytes.max(machine.l2_bytes), 1.0);

        let size = |touch: &Touch| touch.footprints[0].lines * LINE;
        let constants = || statement.touches.iter().filter(|touch| nest[touch.buffer].constant);
        let constant_bytes: f32 = constants().map(size).sum();
        if l3.overflow == 0.0 {
            // Activations that fit are still there from the kernel that wrote them.
            l3.fetched = constant_bytes;
        }
        let largest = constants().max_by(|a, b| size(a).total_cmp(&size(b)));
        Self {
            working_sets,
            l1,
            l2,
            l3,
            constants: constant_bytes,
            constant_run: largest.map_or(0.0, |touch| contiguous_run(statement, touch)),
            packed: largest.is_some_and(|touch| nest[touch.buffer].packing.is_some()),
            prefetched: largest.is_some_and(|touch| nest[touch.buffer].prefetch),
        }
    }
}

/// Other statements in the same loops compete for the cache, so their buffers count too.
fn working_sets(statement: &Statement, all: &[Statement]) -> SmallVec<[f32; 24]> {
    let mut sets = SmallVec::from_elem(0.0, statement.entries.len());
    let mut counted: SmallVec<[BufferId; 16]> = SmallVec::new();
    let mut count = |touches: &[Touch], levels: usize| {
        for touch in touches.iter().filter(|_| levels > 0) {
            if !counted.contains(&touch.buffer) {
                counted.push(touch.buffer);
                sets[..levels].iter_mut().zip(&touch.footprints).for_each(|(set, it)| *set += it.lines * LINE);
            }
        }
    };
    count(&statement.touches, statement.entries.len());
    for other in all.iter().filter(|other| other.id != statement.id) {
        let common = other.loops.iter().zip(&statement.loops).take_while(|(a, b)| a.counter == b.counter);
        count(&other.touches, common.count());
    }
    sets
}

fn cache_use(statement: &Statement, working_sets: &[f32], size: f32, threads: f32) -> CacheUse {
    let fits = working_sets.iter().position(|&set| set <= size * USABLE_SHARE).unwrap_or(working_sets.len() - 1);
    // While one iteration of a loop fits, the next finds whatever they share, so the whole loop fetches a line once.
    let level = fits.saturating_sub(1);
    let fetched = |touch: &Touch| {
        let private = statement.nest[touch.buffer].storage == Storage::Local;
        // Threads divide the outermost loop. Each fetches its own copy of what that loop does not move through.
        let copies = if level == 0 && (private || touch.depends & 1 == 0) { threads } else { 1.0 };
        touch.footprints[level].lines * LINE * statement.entries[level] * copies
    };
    CacheUse {
        fetched: statement.touches.iter().map(fetched).sum(),
        fill: working_sets[fits] / size,
        overflow: if fits == 0 { 0.0 } else { working_sets[level] / size },
    }
}

/// The bytes that are read front to back before the walk jumps, which decides whether the hardware can fetch ahead.
pub(crate) fn contiguous_run(statement: &Statement, touch: &Touch) -> f32 {
    let nest = statement.nest;
    let mut run = 1.0;
    for (_, l) in statement.loops.iter().enumerate().rev().filter(|(level, _)| touch.depends >> level & 1 == 1) {
        match nest.atoms.stride(&touch.access.offset, l.counter) {
            Some(stride) if stride.unsigned_abs() as f32 <= run => {
                run += stride.unsigned_abs() as f32 * (l.extent - 1) as f32
            }
            _ => break,
        }
    }
    run * nest[touch.buffer].dtype.bytes() as f32
}
