//! How often the loops around a statement run each part of it.

use foresee_program::{
    Access, Affine, AtomKind, Depths, Effect, Machine, RegisterTile, Storage, VectorStatement, vector_pieces,
};
use smallvec::SmallVec;

use super::counts::Instructions;
use crate::statement::Statement;

pub(super) struct Counter<'a> {
    pub statement: &'a Statement<'a>,
    code: VectorStatement,
    /// For each loop, its iterations, or for the vectorized loop its vectors.
    copies: SmallVec<[f32; 24]>,
    /// The vectorized loop, if any.
    pub vector: Depths,
    /// The loops across which a value that they do not change stays in a register.
    shared: Depths,
    pub counts: Instructions,
}

impl<'a> Counter<'a> {
    pub fn new(statement: &'a Statement<'a>, code: VectorStatement) -> Self {
        let Statement { nest, block, plan, loops, .. } = statement;
        let mut copies: SmallVec<[f32; 24]> = loops.iter().map(|l| l.extent as f32).collect();
        let mut vector = 0;
        let mut lanes = 1.0;
        if let Some(last) = loops.last().filter(|_| plan.lanes > 1) {
            let pieces = last.extent / plan.lanes + vector_pieces(last.extent % plan.lanes, plan.lanes).count() as i64;
            copies[loops.len() - 1] = pieces as f32;
            vector = 1 << (loops.len() - 1);
            lanes = last.extent as f32 / pieces as f32;
        }
        let unrolled = plan.unrolled << block.depth;
        let straight_from = match &plan.tile {
            Some(tile) => block.depth + tile.tile_from,
            // The innermost loop shares too, rolled or not, since the compiler hoists what it does not change.
            None => (block.depth..loops.len().saturating_sub(1))
                .rfind(|it| unrolled >> it & 1 == 0)
                .map_or(block.depth, |it| it + 1),
        };
        // The loops from `straight_from` inwards.
        let shared = ((1 << loops.len()) - 1) & !0 << straight_from;

        let passes = |slack: &Affine| {
            let (low, high) = nest.atoms.range(slack);
            ((high as f32 + 1.0) / (high as f32 - low as f32 + 1.0)).clamp(1e-3, 1.0)
        };
        let useful_share: f32 = block.guards.iter().map(|guard| passes(&guard.slack)).product::<f32>().max(1e-6);
        let mut counts = Instructions { lanes, useful_share, ..Instructions::default() };
        counts.statements = statement.iterations() / lanes * useful_share;
        for load in &nest.loads[block.loads.clone()] {
            if let Storage::Table(values) = &nest[load.buffer].storage
                && nest.atoms.depends(&load.offset) & !unrolled == 0
            {
                counts.folded_tables += 1.0;
                // Terms with a literal factor of zero are dropped.
                if code.effect == Effect::MultiplyAdd {
                    let kept = values.iter().filter(|value| value.get() != 0.0).count().max(1);
                    counts.statements *= kept as f32 / values.len() as f32;
                }
            }
        }
        Self { statement, code, copies, vector, shared, counts }
    }

    fn product(&self, mut loops: Depths) -> f32 {
        let mut product = 1.0;
        while loops != 0 {
            product *= self.copies[loops.trailing_zeros() as usize];
            // Clears the lowest bit.
            loops &= loops - 1;
        }
        product
    }

    /// How often a value that changes with these loops is computed, a vector at a time.
    pub fn times(&self, depends: Depths) -> f32 {
        self.counts.statements / self.product(self.shared & !depends)
    }

    /// How often such a value is computed, a lane at a time.
    pub fn lane_times(&self, depends: Depths) -> f32 {
        self.times(depends) * if depends & self.vector == 0 { 1.0 } else { self.counts.lanes }
    }

    /// Counts the divisions in an index that is computed in this `share` of the statement's runs.
    pub fn index(&mut self, index: &Affine, share: f32) {
        for &(id, _) in index.terms() {
            let atom = &self.statement.nest.atoms[id];
            if matches!(atom.kind, AtomKind::Div(..) | AtomKind::Mod(..)) {
                // The compiler hoists pure arithmetic out of every loop that does not change it.
                let hoisted = self.statement.entries[(Depths::BITS - atom.depends.leading_zeros()) as usize];
                self.counts.index_divisions += (share * self.lane_times(atom.depends)).min(hoisted);
            }
        }
    }

    fn store(&mut self, times: f32) {
        let Statement { block, .. } = self.statement;
        let stores = if self.code.scatters { times * self.counts.lanes } else { times };
        self.counts.stores += stores;
        self.counts.scattered += if stores > times { stores } else { 0.0 };
        if block.reduce.is_some() {
            self.counts.reloads += stores;
            self.counts.arithmetic += self.counts.statements * f32::from(self.code.effect != Effect::MultiplyAdd);
        }
    }

    pub fn store_each_result(&mut self) {
        let Statement { block, loops, .. } = self.statement;
        self.store(self.counts.statements);
        self.index(&block.store.offset, 1.0);
        if block.reduce.is_some() {
            let inside = loops.iter().rposition(|l| l.reduce).map_or(0, |level| level + 1);
            self.counts.chains = self.copies[inside..].iter().product::<f32>().min(1e9);
            self.counts.accumulate_length = 1.0;
        }
    }

    pub fn accumulate_in_registers(&mut self, tile: &RegisterTile, machine: &Machine) {
        let Statement { nest, block, loops, .. } = self.statement;
        let accumulators = tile.accumulators as f32;
        let length: f32 = self.copies[block.depth..][tile.accumulate_from..tile.tile_from].iter().product();
        let flushes = self.counts.statements / length;
        self.store(flushes);
        if self.vector != 0 && loops.last().is_some_and(|l| l.reduce) {
            // The lanes of a vectorized reduction are combined at the end.
            self.counts.arithmetic += flushes * self.counts.lanes;
        }
        // An operand is held for as long as a tile loop that does not change it runs.
        let held = |load: &Access| match nest.atoms.depends(&load.offset) {
            _ if matches!(nest[load.buffer].storage, Storage::Table(_)) => 0.0,
            depends if self.shared & !depends == 0 => 0.0,
            depends => self.product(self.shared & depends & !0 << (self.shared & !depends).trailing_zeros()),
        };
        let live = accumulators + nest.loads[block.loads.clone()].iter().map(held).sum::<f32>().max(1.0);
        self.counts.spills = (live - machine.isa.registers() as f32).max(0.0) * self.counts.statements / accumulators;
        self.counts.live_vectors = live;
        self.counts.chains = accumulators;
        self.counts.accumulate_length = length;
    }

    pub fn control(&mut self) {
        let Statement { nest, block, plan, loops, entries, .. } = self.statement;
        let iterations = |level: usize| entries[level] * self.copies[level] * self.counts.useful_share;
        let rolled = (block.depth..loops.len()).filter(|level| !plan.is_unrolled(level - block.depth));
        let branches = rolled.map(iterations).sum();
        let is_tail = |guard| plan.tile.as_ref().is_some_and(|tile| tile.tails.iter().any(|tail| tail.guard == guard));
        let guards = block.guards.iter().enumerate().filter(|(position, _)| !is_tail(*position));
        let deepest = guards.filter_map(|(_, guard)| nest.atoms.depends(&guard.slack).checked_ilog2());
        self.counts.guards = deepest.map(|level| iterations(level as usize)).sum();
        self.counts.branches = branches;
    }
}
