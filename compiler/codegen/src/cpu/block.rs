//! What is known of the block that is being emitted.

use crate::text::{Linear, Operand};
use foresee_program::{Block, BlockId, DType, Plan, ReduceOp, Scalar, VectorNest, VectorStatement};

pub(super) struct CpuBlock<'a> {
    pub id: BlockId,
    pub block: &'a Block,
    pub plan: &'a Plan,
    pub statement: VectorStatement,
    pub dtype: DType,
    /// The plans of all blocks, for those inside this one.
    pub plans: &'a [Plan],
}

impl<'a> CpuBlock<'a> {
    pub fn new(code: &VectorNest<'a>, plans: &'a [Plan], id: BlockId) -> Self {
        let block = &code.nest[id];
        Self { id, block, plan: &plans[id.0], statement: code[id], dtype: code.nest[block.store.buffer].dtype, plans }
    }

    /// What a reduction starts from. Compilers drop an addition to -0, but not one to 0.
    pub fn identity(&self) -> Operand {
        Operand::literal(match (self.block.reduce.unwrap_or(ReduceOp::Sum), self.dtype) {
            (ReduceOp::Sum, dtype) if dtype.is_float() => Scalar::F32(-0.0).cast(dtype),
            (op, dtype) => Scalar::identity(op, dtype),
        })
    }
}

/// What happens inside a run of loops.
#[derive(Clone, Copy)]
pub(super) enum Body<'a> {
    /// The statement; for a reduction, whichever of the three below comes first.
    Whole,
    /// Sets a reduction's elements in memory to its identity. Only spatial loops run.
    Clear,
    /// Combines one term with its element in memory.
    Update,
    /// Combines one term with each accumulator of a register tile.
    Accumulate(&'a [Accumulator]),
}

/// One variable of a register tile.
pub(super) struct Accumulator {
    /// The counter of each tile loop at its first element.
    pub position: Vec<Linear>,
    pub total: Operand,
}
