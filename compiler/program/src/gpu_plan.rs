//! The second level of lowering on a GPU: how one block's loops map onto threads, registers and vectors.
//!
//! A loop that is bound to blocks or threads is no loop, but a coordinate. One that is bound to virtual threads moves
//! inside all others, and each private buffer under it gets a copy for every iteration.

use crate::vector::VectorRules;
use crate::{Affine, Annotation, AtomId, Block, BlockId, Loop, Nest, Op, Storage, ValueId};
use smallvec::SmallVec;

/// The most copies of a statement that unrolling makes, whatever the schedule asks.
const MAX_STATEMENTS: i64 = 2048;

type Loops = SmallVec<[Loop; 4]>;

pub(crate) fn volume<'a>(loops: impl IntoIterator<Item = &'a Loop>) -> i64 {
    loops.into_iter().fold(1, |product, l| product.saturating_mul(l.extent))
}

/// What a GPU makes of one block. Loops are counted within the block.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct GpuPlan {
    /// The loops that its threads stand for, the last changing fastest: its own, or else those around it.
    pub thread_loops: Loops,
    /// The virtual-thread loops around it that its buffer has copies for.
    pub copy_loops: Loops,
    /// Those and its own, which all run around the statement alone.
    pub virtual_loops: Loops,
    /// Whether its threads share out a reduction, and combine their results.
    pub across_threads: bool,
    /// How many of its loops are open at the last block inside it. A barrier may lie there, which every thread must
    /// reach.
    pub last_place: usize,
    /// Bit n is set if the n-th loop is unrolled.
    pub unrolled: u64,
    /// Copies of the statement in the code.
    pub statements: i64,
    /// Floats that one load fetches for the innermost loop.
    pub vector: i64,
    /// Whether it may go on past its stage's edge, since it touches no global memory and nothing reads those results.
    pub ignores_edges: bool,
}

impl GpuPlan {
    /// Plans each block of `nest`.
    pub fn all(nest: &Nest) -> Vec<Self> {
        (0..nest.blocks.len()).map(|id| Self::new(nest, BlockId(id))).collect()
    }

    /// Plans block `id` of `nest`.
    pub fn new(nest: &Nest, id: BlockId) -> Self {
        let block = &nest[id];
        let own = |test: fn(Annotation) -> bool| block.loops.iter().copied().filter(move |l| test(l.annotation));
        let cooperates = nest[block.store.buffer].storage == Storage::Cooperative;
        let outer = block.place.filter(|_| !cooperates).map(|place| Self::new(nest, place.block));
        let encloses = |l: &Loop| (nest.atoms[l.counter].depends.trailing_zeros() as usize) < block.depth;
        let around =
            |loops: fn(&Self) -> &Loops| outer.iter().flat_map(loops).copied().filter(encloses).collect::<Loops>();

        let copy_loops = around(|outer| &outer.virtual_loops);
        let virtual_loops: Loops =
            copy_loops.iter().copied().chain(own(|it| it == Annotation::VirtualThread)).collect();
        let threads: Loops = own(Annotation::is_thread).collect();
        let inner_places = nest.blocks.iter().filter_map(|inner| inner.place).filter(|place| place.block == id);
        let mut plan = Self {
            across_threads: threads.iter().any(|l| l.reduce),
            thread_loops: if threads.is_empty() { around(|outer| &outer.thread_loops) } else { threads },
            last_place: inner_places.map(|place| place.loops).max().unwrap_or(0),
            unrolled: 0,
            statements: volume(&virtual_loops),
            vector: 1,
            ignores_edges: ignores_edges(nest, block),
            copy_loops,
            virtual_loops,
        };
        if plan.virtual_loops.is_empty() && plan.last_place < block.loops.len() {
            plan.vector = vector_width(nest, block);
        }
        plan.unroll(nest, block);
        plan
    }

    /// A private buffer stays in registers only if every loop that indexes it is unrolled.
    fn unroll(&mut self, nest: &Nest, block: &Block) {
        let accesses = nest.loads[block.loads.clone()].iter().chain([&block.store]);
        let private = accesses.filter(|access| nest[access.buffer].storage == Storage::Local);
        let indexing = private.fold(0, |depths, access| depths | nest.atoms.depends(&access.offset));
        let mut inside = self.statements;
        for (n, l) in
            block.loops.iter().enumerate().skip(self.last_place).rev().filter(|(_, l)| !l.annotation.is_bound())
        {
            inside = inside.saturating_mul(l.extent);
            let wanted = matches!(l.annotation, Annotation::Unroll | Annotation::Vectorize)
                || nest.atoms[l.counter].depends & indexing != 0
                || inside <= block.unroll_limit;
            if wanted && self.statements.saturating_mul(l.extent) <= MAX_STATEMENTS {
                self.unrolled |= 1 << n;
                self.statements *= l.extent;
            }
        }
    }

    /// Whether the block's n-th loop is unrolled.
    pub fn is_unrolled(&self, n: usize) -> bool {
        self.unrolled >> n & 1 == 1
    }

    /// The threads that have different work.
    pub fn threads(&self) -> i64 {
        volume(&self.thread_loops)
    }

    /// How many times its buffer is there for each thread.
    pub fn copies(&self) -> i64 {
        volume(&self.copy_loops)
    }
}

fn ignores_edges(nest: &Nest, block: &Block) -> bool {
    let is_safe = |load: &crate::Access| {
        let buffer = &nest[load.buffer];
        let (low, high) = nest.atoms.range(&load.offset);
        matches!(buffer.storage, Storage::Local | Storage::Cooperative) && low >= 0 && high < buffer.elements
    };
    nest[block.store.buffer].storage == Storage::Local && nest.loads[block.loads.clone()].iter().all(is_safe)
}

impl Nest {
    /// Whether `sum` is a multiple of `width` at the start of loop `counter`, and goes up by one with it.
    pub fn is_aligned(&self, sum: &Affine, counter: AtomId, width: i64) -> bool {
        self.atoms.stride(sum, counter) == Some(1)
            && sum.constant % width == 0
            && sum.terms().iter().all(|&(atom, factor)| atom == counter || factor % width == 0)
    }
}

fn vector_width(nest: &Nest, block: &Block) -> i64 {
    let wanted = |last: &&Loop| last.annotation == Annotation::Vectorize && [2, 4].contains(&last.extent);
    let Some(last) = block.loops.last().filter(wanted) else { return 1 };
    let same_for_all_lanes = |slack: &Affine| {
        let shortfall = Affine::from(-1).plus(slack, -1);
        nest.atoms.stride(slack, last.counter) == Some(0)
            || [slack, &shortfall].into_iter().any(|sum| nest.is_aligned(sum, last.counter, last.extent))
    };
    let fits = block.reduce.is_none()
        && VectorRules::GPU.holds(nest[block.value].dtype)
        && is_vector_fetch(nest, block.value, last)
        && block.guards.iter().all(|guard| same_for_all_lanes(&guard.slack));
    if fits { last.extent } else { 1 }
}

/// An aligned load from global memory, which padding may stand in for.
fn is_vector_fetch(nest: &Nest, id: ValueId, last: &Loop) -> bool {
    let varies = |id: ValueId| nest[id].depends & nest.atoms[last.counter].depends != 0;
    match nest[id].op {
        _ if !varies(id) => true,
        Op::Load(load) => {
            matches!(nest[nest[load].buffer].storage, Storage::Argument(_) | Storage::Shared)
                && nest.is_aligned(&nest[load].offset, last.counter, last.extent)
        }
        Op::Select(condition, a, b) => {
            !varies(condition) && [a, b].iter().all(|&side| is_vector_fetch(nest, side, last))
        }
        _ => false,
    }
}
