//! The instructions that a statement's plan comes to, over the whole kernel.

use foresee_program::{Access, Affine, AtomKind, BinaryOp, DType, Depths, Machine, Op, RegisterTile, Storage, UnaryOp};
use foresee_program::{Loop, Value, vector_pieces};
use smallvec::SmallVec;

use crate::statement::Statement;

/// Issue slots, where an addition takes one, of a division or a square root.
const DIVISION_SLOTS: f32 = 8.0;
/// Of a function that is a polynomial over whole vectors, such as `exp`.
const POLYNOMIAL_SLOTS: f32 = 20.0;
/// Of a call into the C library, which takes one lane at a time.
const CALL_SLOTS: f32 = 50.0;
/// Scalar instructions for a quotient or remainder by a literal.
const INDEX_DIVISION: f32 = 4.0;

/// Counts of executed instructions and, from `live_vectors` on, the facts behind them.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Instructions {
    /// Runs of the statement, each on a vector or a scalar.
    pub statements: f32,
    /// Issue slots of float arithmetic.
    pub arithmetic: f32,
    /// Loads of whole vectors.
    pub vector_loads: f32,
    /// Loads of one element, broadcast or used as it is.
    pub scalar_loads: f32,
    /// Lanes loaded one at a time.
    pub gathered: f32,
    /// Lanes stored one at a time.
    pub scattered: f32,
    pub stores: f32,
    /// Loads of partial results.
    pub reloads: f32,
    /// Values that go to the stack and back for want of registers.
    pub spills: f32,
    /// Choices made by an integer condition, as for padding.
    pub selects: f32,
    pub guards: f32,
    pub index_divisions: f32,
    /// Iterations of loops that are not written out.
    pub branches: f32,
    /// Integer instructions other than those for guards, divisions and loops.
    pub integer: f32,
    /// The vectors that a register tile keeps alive.
    pub live_vectors: f32,
    /// Partial results that do not wait for each other.
    pub chains: f32,
    /// The terms that an accumulator takes in before it is stored.
    pub accumulate_length: f32,
    /// The mean lanes of a vector.
    pub lanes: f32,
    /// The share of iterations that pass the guards.
    pub useful_share: f32,
    /// Loads from tables that become literals.
    pub folded_tables: f32,
}

impl Instructions {
    pub fn loads(&self) -> f32 {
        self.vector_loads + self.scalar_loads + self.gathered + self.reloads + self.spills
    }

    /// Everything that passes through the core's front end.
    pub fn total(&self) -> f32 {
        // A lane needs an insertion or an extraction besides its load or store.
        let shuffles = self.gathered + self.scattered;
        let scalar = self.integer + 2.0 * (self.selects + self.guards + self.branches);
        self.arithmetic
            + self.loads()
            + self.stores
            + self.spills
            + shuffles
            + scalar
            + INDEX_DIVISION * self.index_divisions
    }

    pub fn new(statement: &Statement, machine: &Machine) -> Self {
        let mut counter = Counter::new(statement);
        let Statement { nest, block, plan, .. } = statement;
        nest.values[block.values.clone()].iter().for_each(|value| counter.value(value));
        match &plan.tile {
            Some(tile) => counter.accumulate_in_registers(tile, machine),
            None => counter.store_each_result(),
        }
        counter.control();
        counter.counts
    }
}

struct Counter<'a> {
    statement: &'a Statement<'a>,
    /// For each loop, its iterations, or for the vectorized loop its vectors.
    copies: SmallVec<[f32; 24]>,
    /// The vectorized loop, if any.
    vector: Depths,
    /// The loops across which a value that they do not change stays in a register.
    shared: Depths,
    counts: Instructions,
}

impl<'a> Counter<'a> {
    fn new(statement: &'a Statement<'a>) -> Self {
        let Statement { nest, block, plan, loops, .. } = statement;
        let mut copies: SmallVec<[f32; 24]> = loops.iter().map(|l| l.extent as f32).collect();
        let (mut vector, mut lanes) = (0, 1.0);
        if let Some(last) = loops.last().filter(|_| plan.lanes > 1) {
            let pieces = last.extent / plan.lanes + vector_pieces(last.extent % plan.lanes, plan.lanes).count() as i64;
            copies[loops.len() - 1] = pieces as f32;
            (vector, lanes) = (1 << (loops.len() - 1), last.extent as f32 / pieces as f32);
        }
        let unrolled = plan.unrolled << block.depth;
        let straight_from = match &plan.tile {
            Some(tile) => block.depth + tile.tile_from,
            // The innermost loop shares too, rolled or not, since the compiler hoists what it does not change.
            None => (block.depth..loops.len().saturating_sub(1))
                .rfind(|it| unrolled >> it & 1 == 0)
                .map_or(block.depth, |it| it + 1),
        };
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
                if statement.accumulates_product() {
                    let kept = values.iter().filter(|value| value.get() != 0.0).count().max(1);
                    counts.statements *= kept as f32 / values.len() as f32;
                }
            }
        }
        Self { statement, copies, vector, shared, counts }
    }

    fn product(&self, mut loops: Depths) -> f32 {
        let mut product = 1.0;
        while loops != 0 {
            product *= self.copies[loops.trailing_zeros() as usize];
            loops &= loops - 1;
        }
        product
    }

    /// How often a value that changes with these loops is computed, a vector at a time.
    fn times(&self, depends: Depths) -> f32 {
        self.counts.statements / self.product(self.shared & !depends)
    }

    /// The same for a value that is computed a lane at a time.
    fn lane_times(&self, depends: Depths) -> f32 {
        self.times(depends) * if depends & self.vector == 0 { 1.0 } else { self.counts.lanes }
    }

    /// Whether the lanes of a vector lie apart in memory.
    fn is_strided(&self, access: &Access) -> bool {
        let stride = |last: &Loop| self.statement.nest.atoms.stride(&access.offset, last.counter);
        self.vector != 0 && self.statement.loops.last().is_some_and(|last| !matches!(stride(last), Some(0 | 1)))
    }

    /// Whether `value` is a test that whole vectors pass or fail.
    fn is_boundary(&self, value: &Value) -> bool {
        self.statement.loops.last().is_some_and(|last| self.statement.nest.boundary(value, last.counter).is_some())
    }

    fn index(&mut self, index: &Affine) {
        for &(id, _) in index.terms() {
            let atom = &self.statement.nest.atoms[id];
            if matches!(atom.kind, AtomKind::Div(..) | AtomKind::Mod(..)) {
                // The compiler hoists pure arithmetic out of every loop that does not change it.
                let hoisted = self.statement.entries[(Depths::BITS - atom.depends.leading_zeros()) as usize];
                self.counts.index_divisions += self.lane_times(atom.depends).min(hoisted);
            }
        }
    }

    fn value(&mut self, value: &Value) {
        let Statement { nest, block, plan, .. } = self.statement;
        let (times, lane_times) = (self.times(value.depends), self.lane_times(value.depends));
        match value.op {
            Op::Literal(_) => {}
            Op::Load(load) => {
                let access = &nest[load];
                let folds = value.depends & !(plan.unrolled << block.depth) == 0;
                match nest[access.buffer].storage {
                    Storage::Table(_) if folds => return,
                    _ if self.is_strided(access) => self.counts.gathered += lane_times,
                    _ if value.depends & self.vector != 0 => self.counts.vector_loads += times,
                    _ => self.counts.scalar_loads += times,
                }
                self.index(&access.offset);
            }
            Op::Index(ref index) | Op::NonNegative(ref index) => {
                self.counts.integer += if self.is_boundary(value) { times } else { lane_times };
                self.index(index);
            }
            Op::Select(condition, ..) if self.is_on_integers(&nest[condition]) => {
                let by_vector = nest[condition].depends & self.vector == 0 || self.is_boundary(&nest[condition]);
                self.counts.selects += if by_vector { times } else { lane_times };
            }
            _ if value.dtype != DType::F32 && self.is_on_integers(value) => self.counts.integer += lane_times,
            Op::Binary(BinaryOp::Add | BinaryOp::Sub, a, b)
                if self.statement.is_product(a) || self.statement.is_product(b) => {}
            Op::Binary(BinaryOp::Div, ..) => self.counts.arithmetic += DIVISION_SLOTS * times,
            Op::Unary(UnaryOp::Sqrt, _) => self.counts.arithmetic += DIVISION_SLOTS * lane_times,
            Op::Unary(UnaryOp::Exp | UnaryOp::Erf | UnaryOp::Tanh, _) if value.depends & self.vector != 0 => {
                self.counts.arithmetic += POLYNOMIAL_SLOTS * times;
            }
            // A comparison and a blend, since NaN must get through.
            Op::Binary(BinaryOp::Min | BinaryOp::Max, ..) => self.counts.arithmetic += 2.0 * times,
            Op::Unary(UnaryOp::Neg | UnaryOp::Abs | UnaryOp::Not, _) => self.counts.arithmetic += times,
            Op::Unary(..) | Op::Binary(BinaryOp::Pow | BinaryOp::Mod, ..) => {
                self.counts.arithmetic += CALL_SLOTS * lane_times
            }
            Op::Binary(..) | Op::Select(..) | Op::Cast(_) => self.counts.arithmetic += times,
        }
    }

    /// Follows first operands only, which is enough to tell padding from a comparison of floats.
    fn is_on_integers(&self, value: &Value) -> bool {
        match value.op {
            _ if value.dtype == DType::F32 => false,
            Op::Binary(_, operand, _) | Op::Unary(_, operand) => self.is_on_integers(&self.statement.nest[operand]),
            _ => true,
        }
    }

    fn store(&mut self, times: f32) {
        let Statement { block, .. } = self.statement;
        let stores = if self.is_strided(&block.store) { times * self.counts.lanes } else { times };
        self.counts.stores += stores;
        self.counts.scattered += if stores > times { stores } else { 0.0 };
        if block.reduce.is_some() {
            self.counts.reloads += stores;
            self.counts.arithmetic += self.counts.statements * f32::from(!self.statement.accumulates_product());
        }
    }

    fn store_each_result(&mut self) {
        let Statement { block, loops, .. } = self.statement;
        self.store(self.counts.statements);
        self.index(&block.store.offset);
        if block.reduce.is_some() {
            let inside = loops.iter().rposition(|l| l.reduce).map_or(0, |level| level + 1);
            self.counts.chains = self.copies[inside..].iter().product::<f32>().min(1e9);
            self.counts.accumulate_length = 1.0;
        }
    }

    fn accumulate_in_registers(&mut self, tile: &RegisterTile, machine: &Machine) {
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
        (self.counts.live_vectors, self.counts.chains, self.counts.accumulate_length) = (live, accumulators, length);
    }

    fn control(&mut self) {
        let Statement { nest, block, plan, loops, entries, .. } = self.statement;
        let iterations = |level: usize| entries[level] * self.copies[level] * self.counts.useful_share;
        let rolled = (block.depth..loops.len()).filter(|level| !plan.is_unrolled(level - block.depth));
        let branches = rolled.map(iterations).sum();
        let is_tail = |guard| plan.tile.as_ref().is_some_and(|tile| tile.tails.iter().any(|tail| tail.guard == guard));
        let guards = block.guards.iter().enumerate().filter(|(position, _)| !is_tail(*position));
        let deepest = guards.filter_map(|(_, guard)| nest.atoms.depends(&guard.slack).checked_ilog2());
        (self.counts.guards, self.counts.branches) = (deepest.map(|level| iterations(level as usize)).sum(), branches);
    }
}
