//! What is known of the block that is being emitted.

use crate::text::Operand;
use foresee_program::{
    Block, BlockId, DType, GpuPlan, Guard, Loop, ReduceOp, Scalar, Storage, VectorNest, VectorStatement,
};

/// The level of a guard that is tested at the statement, inside the virtual-thread loops.
pub(super) const STATEMENT: usize = usize::MAX;

pub(super) struct GpuBlock<'a> {
    pub id: BlockId,
    pub block: &'a Block,
    pub plan: &'a GpuPlan,
    pub statement: VectorStatement,
    pub dtype: DType,
    /// Each guard, with how many of the block's loops are open where it is tested.
    pub guards: Vec<(usize, &'a Guard)>,
    /// The test that keeps spare threads from storing what another does, and its level.
    pub own_threads: Option<(usize, String)>,
    /// The plans of all blocks, for those inside this one.
    pub plans: &'a [GpuPlan],
    /// The threads that are launched together, which may be more than this block has work for.
    pub launched: i64,
}

impl<'a> GpuBlock<'a> {
    pub fn new(code: &VectorNest<'a>, plans: &'a [GpuPlan], id: BlockId, launched: i64) -> Self {
        let nest = code.nest;
        let block = &nest[id];
        let plan = &plans[id.0];
        let stored = &nest[block.store.buffer];
        let earliest = if plan.across_threads { STATEMENT } else { plan.last_place };
        let level = |guard: &'a Guard| {
            let moves = |l: &Loop| nest.atoms.depends(&guard.slack) & nest.atoms[l.counter].depends != 0;
            let needed = block.loops.iter().rposition(|l| moves(l) && !l.annotation.is_bound()).map_or(0, |n| n + 1);
            (if plan.virtual_loops.iter().any(moves) { STATEMENT } else { needed.max(earliest) }, guard)
        };
        let guards = block.guards.iter().filter(|guard| guard.reduce || !(guard.edge && plan.ignores_edges));
        let has_spare = launched > plan.threads();
        let own_threads = (has_spare && (plan.across_threads || stored.storage != Storage::Local))
            .then(|| (earliest, format!("thread < {}", plan.threads())));
        let guards = guards.map(level).collect();
        Self { id, block, plan, statement: code[id], dtype: stored.dtype, guards, own_threads, plans, launched }
    }

    pub fn operation(&self) -> ReduceOp {
        self.block.reduce.unwrap_or(ReduceOp::Sum)
    }

    pub fn identity(&self) -> Operand {
        Operand::literal(Scalar::identity(self.operation(), self.dtype))
    }
}
