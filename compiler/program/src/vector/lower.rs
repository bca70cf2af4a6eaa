//! From the operations of a nest to instructions. This is the one place that decides what is vectorized.

use super::{Boundary, Effect, Instruction, InstructionId, Operation, Type, VectorNest, VectorRules, VectorStatement};
use crate::affine::gcd;
use crate::{Affine, AtomId, BinaryOp, Block, GpuPlan, Isa, Nest, Op, Plan, ReduceOp, Storage, UnaryOp, ValueId};
use smallvec::SmallVec;

impl<'a> VectorNest<'a> {
    /// The statements of `nest` on a CPU, given the plan of each block.
    pub fn on_cpu(nest: &'a Nest, isa: Isa, plans: &[Plan]) -> Self {
        Self::new(nest, VectorRules::of(isa), plans.iter().map(|plan| plan.lanes))
    }

    /// The statements of `nest` on a GPU, given the plan of each block.
    pub fn on_gpu(nest: &'a Nest, plans: &[GpuPlan]) -> Self {
        Self::new(nest, VectorRules::GPU, plans.iter().map(|plan| plan.vector))
    }

    fn new(nest: &'a Nest, rules: &'static VectorRules, lanes: impl Iterator<Item = i64>) -> Self {
        let mut code = Self {
            nest,
            // Most values get a scalar form and a vector form.
            instructions: Vec::with_capacity(2 * nest.values.len() + 4),
            scalars: Vec::with_capacity(nest.values.len()),
            statements: Vec::with_capacity(nest.blocks.len()),
        };
        for value in (0..nest.values.len()).map(ValueId) {
            let scalar = code.lower_scalar(value);
            code.scalars.push(scalar);
        }
        for (block, lanes) in nest.blocks.iter().zip(lanes) {
            let statement = code.lower_statement(block, rules, lanes);
            code.statements.push(statement);
        }
        code
    }

    /// Adds an instruction that stands for `value`.
    fn push(&mut self, operation: Operation<'a>, value: ValueId, lanes: i64) -> InstructionId {
        let value = &self.nest[value];
        self.instructions.push(Instruction {
            operation,
            ty: Type { element: value.dtype, lanes },
            depends: value.depends,
        });
        InstructionId(self.instructions.len() - 1)
    }

    fn lower_scalar(&mut self, value: ValueId) -> InstructionId {
        let nest = self.nest;
        let operation = match nest[value].op {
            Op::Literal(literal) => Operation::Literal(literal),
            Op::Index(ref sum) => Operation::Index(sum),
            Op::NonNegative(ref slack) => Operation::NonNegative(slack),
            Op::Load(load) => match &nest[nest[load].buffer].storage {
                Storage::Table(entries) => Operation::Lookup(&nest[load], entries),
                _ => Operation::Load(&nest[load]),
            },
            Op::Unary(op, a) => Operation::Unary(op, self.scalar(a)),
            Op::Binary(op, a, b) if is_float_sum(nest, value) => {
                Operation::Binary(op, self.scalar_term(a), self.scalar_term(b))
            }
            Op::Binary(op, a, b) => Operation::Binary(op, self.scalar(a), self.scalar(b)),
            Op::Select(condition, a, b) => Operation::Branch(self.scalar(condition), [self.scalar(a), self.scalar(b)]),
            Op::Cast(a) => Operation::Convert(self.scalar(a)),
        };
        self.push(operation, value, 1)
    }

    /// `value` as an operand of a sum or a difference.
    fn scalar_term(&mut self, value: ValueId) -> InstructionId {
        self.rounded(self.scalar(value), value)
    }

    /// `form`, which computes `value`, kept from fusing into a sum. Only the terms of reductions are left to fuse.
    fn rounded(&mut self, form: InstructionId, value: ValueId) -> InstructionId {
        if may_be_product(self.nest, value) {
            self.push(Operation::Rounded(form), value, self[form].ty.lanes)
        } else {
            form
        }
    }

    fn lower_statement(&mut self, block: &'a Block, rules: &'static VectorRules, lanes: i64) -> VectorStatement {
        let nest = self.nest;
        let value = &nest[block.value];
        let effect = match block.reduce {
            None => Effect::Store,
            Some(ReduceOp::Sum) if value.is_product() => Effect::MultiplyAdd,
            Some(op) => Effect::Reduce(op),
        };
        let mut statement = VectorStatement { scalar: self.scalar(block.value), vector: None, effect, scatters: false };
        if let Some(last) = block.loops.last().filter(|_| lanes > 1) {
            let vectors = SmallVec::from_elem(None, block.values.len());
            let mut vectorizer = Vectorizer { code: self, block, rules, counter: last.counter, lanes, vectors };
            statement.vector = Some(vectorizer.vector(block.value));
            // The lanes of a vectorized reduction loop are combined into one element.
            statement.scatters = !last.reduce && nest.atoms.stride(&block.store.offset, last.counter) != Some(1);
        }
        statement
    }
}

fn is_float_sum(nest: &Nest, value: ValueId) -> bool {
    matches!(nest[value].op, Op::Binary(BinaryOp::Add | BinaryOp::Sub, ..)) && nest[value].dtype.is_float()
}

fn may_be_product(nest: &Nest, value: ValueId) -> bool {
    match nest[value].op {
        Op::Binary(BinaryOp::Mul, ..) => true,
        Op::Unary(UnaryOp::Neg, a) => may_be_product(nest, a),
        // Unrolling may decide a choice.
        Op::Select(_, a, b) => may_be_product(nest, a) || may_be_product(nest, b),
        _ => false,
    }
}

/// Makes the vector form of one statement.
struct Vectorizer<'a, 'c> {
    code: &'c mut VectorNest<'a>,
    block: &'a Block,
    rules: &'static VectorRules,
    /// The counter of the vectorized loop.
    counter: AtomId,
    lanes: i64,
    /// The vector form of each of the block's values, once it is made.
    vectors: SmallVec<[Option<InstructionId>; 16]>,
}

impl<'a> Vectorizer<'a, '_> {
    fn varies(&self, value: ValueId) -> bool {
        let nest = self.code.nest;
        nest[value].depends & nest.atoms[self.counter].depends != 0
    }

    fn vector(&mut self, value: ValueId) -> InstructionId {
        let position = value.0 - self.block.values.start;
        if let Some(made) = self.vectors[position] {
            return made;
        }
        let scalar = self.code.scalar(value);
        let operation = match self.varies(value) {
            true => self.whole_vector(value).unwrap_or(Operation::LaneLoop(scalar)),
            false => Operation::Broadcast(scalar),
        };
        *self.vectors[position].insert(self.code.push(operation, value, self.lanes))
    }

    /// The operation that gives all lanes of `value` at once, if the instruction set has one.
    fn whole_vector(&mut self, value: ValueId) -> Option<Operation<'a>> {
        let nest = self.code.nest;
        let holds = self.rules.holds(nest[value].dtype);
        Some(match nest[value].op {
            Op::Load(load) if holds => match nest.atoms.stride(&nest[load].offset, self.counter)? {
                1 => Operation::Load(&nest[load]),
                _ => Operation::Gather(&nest[load]),
            },
            Op::Unary(op, a) if self.rules.has_unary(op, nest[a].dtype) || self.is_mask(value) => {
                Operation::Unary(op, self.vector(a))
            }
            Op::Binary(op, a, b) if self.rules.has_binary(op, nest[a].dtype) && is_float_sum(nest, value) => {
                Operation::Binary(op, self.term(a), self.term(b))
            }
            Op::Binary(op, a, b) if self.rules.has_binary(op, nest[a].dtype) || self.is_mask(value) => {
                Operation::Binary(op, self.vector(a), self.vector(b))
            }
            Op::Cast(a) if self.rules.has_conversion(nest[a].dtype, nest[value].dtype) => {
                Operation::Convert(self.vector(a))
            }
            Op::Select(condition, a, b) if holds => self.select(value, condition, [a, b])?,
            _ => return None,
        })
    }

    /// Whether `value` is a mask that comes from comparing vectors.
    fn is_mask(&self, value: ValueId) -> bool {
        let nest = self.code.nest;
        self.varies(value)
            && match nest[value].op {
                Op::Unary(UnaryOp::Not, a) => self.is_mask(a),
                Op::Binary(BinaryOp::And | BinaryOp::Or, a, b) => self.is_mask(a) && self.is_mask(b),
                Op::Binary(op, a, _) => op.is_comparison() && self.rules.has_binary(op, nest[a].dtype),
                _ => false,
            }
    }

    /// `value` as an operand of a sum or a difference.
    fn term(&mut self, value: ValueId) -> InstructionId {
        let vector = self.vector(value);
        self.code.rounded(vector, value)
    }

    fn select(&mut self, value: ValueId, condition: ValueId, sides: [ValueId; 2]) -> Option<Operation<'a>> {
        let nest = self.code.nest;
        if !self.varies(condition) {
            return Some(Operation::Branch(self.code.scalar(condition), sides.map(|side| self.vector(side))));
        }
        if self.is_mask(condition) {
            return Some(Operation::Blend(self.vector(condition), sides.map(|side| self.vector(side))));
        }
        let (slack, stride) = nest.boundary(&nest[condition], self.counter)?;
        let sides = sides.map(|side| self.vector(side));
        let across = self.code.push(Operation::LaneLoop(self.code.scalar(value)), value, self.lanes);
        Some(Operation::Boundary(Boundary { slack, stride, sides, across, alignment: self.alignment(slack, stride) }))
    }

    /// What the position of a boundary in the vectorized loop is always a multiple of, up to the lanes of a vector.
    fn alignment(&self, slack: &Affine, stride: i64) -> i64 {
        // Vectors start at multiples of their width, unless a guard moves the start of the loop.
        let mut guards = self.code.nest.blocks.iter().flat_map(|block| &block.guards);
        if stride.abs() != 1 || guards.any(|guard| guard.slack.factor(self.counter) > 0) {
            return 1;
        }
        // A falling slack is negative from one iteration after its zero.
        let offset = slack.constant + i64::from(stride < 0);
        let outer = slack.terms().iter().filter(|(atom, _)| *atom != self.counter);
        outer.fold(gcd(offset, self.lanes), |common, &(_, factor)| gcd(factor, common))
    }
}
