//! What every block of columns needs to know about one statement.

use foresee_program::{Block, BlockId, Loop, Nest, Plan, ReduceOp, ValueId};
use smallvec::SmallVec;

use crate::footprint::Touch;

/// A statement with the loops around it. A *level* is a depth among those loops, and stands for that loop and all
/// inside it; the last level is the statement alone.
pub(crate) struct Statement<'a> {
    pub nest: &'a Nest,
    pub id: BlockId,
    pub block: &'a Block,
    pub plan: &'a Plan,
    /// Outermost first, those of enclosing blocks included.
    pub loops: SmallVec<[Loop; 24]>,
    /// How many times each level is entered.
    pub entries: SmallVec<[f32; 24]>,
    /// The stored buffer first.
    pub touches: Vec<Touch<'a>>,
}

impl<'a> Statement<'a> {
    pub fn all(nest: &'a Nest, plans: &'a [Plan]) -> Vec<Self> {
        plans.iter().enumerate().map(|(id, plan)| Self::new(nest, BlockId(id), plan)).collect()
    }

    fn new(nest: &'a Nest, id: BlockId, plan: &'a Plan) -> Self {
        let block = &nest[id];
        let loops = nest.loops_around(id);
        let mut entries = SmallVec::from_elem(1.0, loops.len() + 1);
        for (level, l) in loops.iter().enumerate() {
            // An absurd schedule must not reach infinity, which would turn ratios into NaN.
            entries[level + 1] = f32::min(entries[level] * l.extent as f32, 1e24);
        }
        let loads = &nest.loads[block.loads.clone()];
        let mut touches = Vec::with_capacity(4);
        touches.push(Touch::new(nest, &block.store, true, &[], loops.len()));
        for (position, load) in loads.iter().enumerate() {
            if touches.iter().all(|touch| touch.buffer != load.buffer) {
                touches.push(Touch::new(nest, load, false, &loads[position + 1..], loops.len()));
            }
        }
        Self { nest, id, block, plan, loops, entries, touches }
    }

    /// How many times the statement is reached, counting tail tiles as whole.
    pub fn iterations(&self) -> f32 {
        self.entries[self.loops.len()]
    }

    /// The iterations of one run of a level.
    pub fn iterations_inside(&self, level: usize) -> f32 {
        self.iterations() / self.entries[level]
    }

    /// The distinct bytes that one run of a level touches for this statement.
    pub fn bytes_inside(&self, level: usize) -> f32 {
        self.touches.iter().map(|touch| touch.footprints[level].bytes).sum()
    }

    /// Whether the value is a float product, which an addition takes in as one multiply-add.
    pub fn is_product(&self, value: ValueId) -> bool {
        self.nest[value].is_product()
    }

    /// Whether the statement adds a product to its element.
    pub fn accumulates_product(&self) -> bool {
        self.block.reduce == Some(ReduceOp::Sum) && self.is_product(self.block.value)
    }
}
