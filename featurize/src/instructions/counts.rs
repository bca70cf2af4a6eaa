//! What is counted.

/// Issue slots, where an addition takes one, of a division or a square root.
pub(super) const DIVISION_SLOTS: f32 = 8.0;
/// Of a function that is a polynomial over whole vectors, such as `exp`.
pub(super) const POLYNOMIAL_SLOTS: f32 = 20.0;
/// Of a call into the C library, which takes one lane at a time.
pub(super) const CALL_SLOTS: f32 = 50.0;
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
    /// Iterations of lane loops.
    pub lane_steps: f32,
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
        // A lane loop inserts its lane, counts and jumps.
        let scalar = self.integer + 2.0 * (self.selects + self.guards + self.branches) + 3.0 * self.lane_steps;
        self.arithmetic
            + self.loads()
            + self.stores
            + self.spills
            + shuffles
            + scalar
            + INDEX_DIVISION * self.index_divisions
    }
}
