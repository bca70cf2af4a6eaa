//! The vector IR: each statement as typed instructions, with loads, broadcasts, gathers and lane loops spelt out.
//!
//! The code generator prints it and the featurizer counts it, so the two agree on what is vectorized. `lower` builds
//! it, and the tables in `rules` say what is legal.
//!
//! Its loops stay rolled, which keeps scoring fast: they are those of the [`Nest`], and a [`Plan`](crate::Plan) says
//! which the printer writes out. A vector's lanes are those of the plan. The end of a loop runs the same instructions
//! on narrower vectors, and then the statement's scalar form.

mod lower;
mod print;
mod rules;

pub(crate) use rules::VectorRules;

use crate::{
    Access, Affine, AtomKind, BinaryOp, BlockId, DType, Depths, Float, Nest, ReduceOp, Scalar, UnaryOp, ValueId,
};
use smallvec::SmallVec;

/// A position in [`VectorNest::instructions`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct InstructionId(pub usize);

/// The type of an instruction's result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Type {
    /// What one lane holds. A vector of booleans is a mask.
    pub element: DType,
    /// Consecutive iterations of the block's innermost loop; 1 for a scalar.
    pub lanes: i64,
}

impl Type {
    /// Whether it has several lanes.
    pub fn is_vector(self) -> bool {
        self.lanes > 1
    }
}

/// What an instruction does. Unless noted, its operands have as many lanes as its result.
#[derive(Clone, Copy, Debug)]
pub enum Operation<'a> {
    /// A literal.
    Literal(Scalar),
    /// An integer made of loop counters.
    Index(&'a Affine),
    /// Whether such an integer is at least 0.
    NonNegative(&'a Affine),
    /// One element, or a vector of neighbours.
    Load(&'a Access),
    /// One entry of a table. It becomes a literal wherever unrolling fixes its position.
    Lookup(&'a Access, &'a [Float]),
    /// A vector of elements that lie a fixed step apart, loaded one by one.
    Gather(&'a Access),
    /// A scalar in every lane.
    Broadcast(InstructionId),
    /// An operation on one value.
    Unary(UnaryOp, InstructionId),
    /// An operation on two values.
    Binary(BinaryOp, InstructionId, InstructionId),
    /// A product that is rounded before a sum takes it, so that the two do not become one multiply-add. A compiler
    /// would fuse them in some copies of a statement and not in others, and equal inputs would then give unequal
    /// results.
    Rounded(InstructionId),
    /// A conversion to the result's element type.
    Convert(InstructionId),
    /// The first side if a scalar condition holds, and else the second. Only that side is evaluated.
    Branch(InstructionId, [InstructionId; 2]),
    /// Both sides, of which a mask picks one for each lane.
    Blend(InstructionId, [InstructionId; 2]),
    /// A choice that changes once as the innermost loop runs, as between the parts of a concatenation.
    Boundary(Boundary<'a>),
    /// A vector whose lanes a loop computes one at a time, with a scalar instruction and all that this needs.
    LaneLoop(InstructionId),
}

/// The operands of [`Operation::Boundary`].
#[derive(Clone, Copy, Debug)]
pub struct Boundary<'a> {
    /// The first side is taken where this is at least 0.
    pub slack: &'a Affine,
    /// How far each lane moves the slack.
    pub stride: i64,
    /// The vectors that lie wholly on either side.
    pub sides: [InstructionId; 2],
    /// The lane loop for a vector that lies across it.
    pub across: InstructionId,
    /// The boundary falls between vectors whose width divides this. It is 1 if no width is sure to.
    pub alignment: i64,
}

/// One typed value.
#[derive(Clone, Copy, Debug)]
pub struct Instruction<'a> {
    /// What it does.
    pub operation: Operation<'a>,
    /// The result's type.
    pub ty: Type,
    /// The loops that the result changes with.
    pub depends: Depths,
}

/// What a statement does with its value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    /// Stores it.
    Store,
    /// Combines it with the element's partial result.
    Reduce(ReduceOp),
    /// Adds it to that result. It is a float32 product or a dot product, and the two are one instruction.
    MultiplyAdd,
}

/// One block's statement.
#[derive(Clone, Copy, Debug)]
pub struct VectorStatement {
    /// Its value for one iteration.
    pub scalar: InstructionId,
    /// Its value for a vector of iterations, if its innermost loop is vectorized.
    pub vector: Option<InstructionId>,
    /// What becomes of the value.
    pub effect: Effect,
    /// Whether the lanes of a vector lie apart in memory, and so are stored one by one.
    pub scatters: bool,
}

impl VectorStatement {
    /// The form that does the bulk of the work.
    pub fn widest(&self) -> InstructionId {
        self.vector.unwrap_or(self.scalar)
    }
}

/// The statements of a [`Nest`] for one machine. It displays as a listing.
#[derive(Clone, Debug)]
pub struct VectorNest<'a> {
    /// The loops around the statements.
    pub nest: &'a Nest,
    /// Operands come before their users. Some serve only a loop's end, or nothing.
    pub instructions: Vec<Instruction<'a>>,
    /// The scalar form of each of the nest's values.
    scalars: Vec<InstructionId>,
    statements: Vec<VectorStatement>,
}

impl<'a> std::ops::Index<InstructionId> for VectorNest<'a> {
    type Output = Instruction<'a>;

    fn index(&self, id: InstructionId) -> &Instruction<'a> {
        &self.instructions[id.0]
    }
}

impl std::ops::Index<BlockId> for VectorNest<'_> {
    type Output = VectorStatement;

    fn index(&self, id: BlockId) -> &VectorStatement {
        &self.statements[id.0]
    }
}

type Operands = SmallVec<[InstructionId; 4]>;

impl VectorNest<'_> {
    /// The instruction that computes `value` for one iteration.
    pub fn scalar(&self, value: ValueId) -> InstructionId {
        self.scalars[value.0]
    }

    /// Every instruction that the [widest](VectorStatement::widest) form of a block's statement runs, in order, each
    /// with the share of that form's runs that reach it. The share is 1 but for the lane loop of a [`Boundary`].
    pub fn executed(&self, block: BlockId) -> impl Iterator<Item = (InstructionId, f32)> + use<> {
        let mut shares: SmallVec<[f32; 64]> = SmallVec::from_elem(0.0, self.instructions.len());
        let mut roots = Operands::from_slice(&[self[block].widest()]);
        self.add_data(&self.nest[block].store.offset, &mut roots);
        for root in roots {
            self.reach(root, 1.0, &mut shares);
        }
        (0..).map(InstructionId).zip(shares).filter(|(_, share)| *share > 0.0)
    }

    fn reach(&self, id: InstructionId, share: f32, shares: &mut [f32]) {
        if shares[id.0] >= share {
            return;
        }
        shares[id.0] = share;
        for operand in self.operands(id) {
            self.reach(operand, share, shares);
        }
        let lanes = self[id].ty.lanes;
        if let Operation::Boundary(boundary) = self[id].operation
            && boundary.alignment % lanes != 0
        {
            // Of the vectors that cover the slack's range, one lies across zero.
            let (low, high) = self.nest.atoms.range(boundary.slack);
            let vectors = (high as f32 - low as f32 + 1.0) / (boundary.stride.abs() as f32 * lanes as f32);
            self.reach(boundary.across, share / vectors.max(1.0), shares);
        }
    }

    /// What an instruction reads, the data in its indices included. A boundary's lane loop is left out.
    fn operands(&self, id: InstructionId) -> Operands {
        let mut operands = Operands::new();
        match self[id].operation {
            Operation::Literal(_) => {}
            Operation::Index(sum) | Operation::NonNegative(sum) => self.add_data(sum, &mut operands),
            Operation::Load(access) | Operation::Lookup(access, _) | Operation::Gather(access) => {
                self.add_data(&access.offset, &mut operands);
            }
            Operation::Broadcast(a)
            | Operation::Unary(_, a)
            | Operation::Rounded(a)
            | Operation::Convert(a)
            | Operation::LaneLoop(a) => operands.push(a),
            Operation::Binary(_, a, b) => operands.extend([a, b]),
            Operation::Branch(condition, [a, b]) | Operation::Blend(condition, [a, b]) => {
                operands.extend([condition, a, b]);
            }
            Operation::Boundary(boundary) => {
                operands.extend(boundary.sides);
                self.add_data(boundary.slack, &mut operands);
            }
        }
        operands
    }

    /// Adds the instructions whose results `sum` uses as an index.
    fn add_data(&self, sum: &Affine, operands: &mut Operands) {
        for &(atom, _) in sum.terms() {
            match &self.nest.atoms[atom].kind {
                AtomKind::Loop | AtomKind::Size(_) => {}
                AtomKind::Div(inner, _) | AtomKind::Mod(inner, _) | AtomKind::Sized(_, inner, _) => {
                    self.add_data(inner, operands)
                }
                AtomKind::Data(value) => operands.push(self.scalar(*value)),
            }
        }
    }
}
