//! Counts the vector IR of a statement: the very instructions that the code generator prints.

use foresee_program::{Access, BinaryOp, DType, Instruction, Operation, UnaryOp, VectorNest};

use super::counter::Counter;
use super::counts::{CALL_SLOTS, DIVISION_SLOTS, POLYNOMIAL_SLOTS};
use crate::statement::Statement;

/// Issue slots of rounding to a narrower float, which is a few operations on its bits.
const NARROWING_SLOTS: f32 = 8.0;

fn unary_slots(op: UnaryOp, element: DType) -> f32 {
    match (op, element) {
        (UnaryOp::Neg | UnaryOp::Abs | UnaryOp::Not, _) | (UnaryOp::Round, DType::F32) => 1.0,
        (UnaryOp::Sqrt, _) => DIVISION_SLOTS,
        (UnaryOp::ToHalf | UnaryOp::ToBfloat, _) => NARROWING_SLOTS,
        // A single float goes through the same polynomial as a vector.
        (UnaryOp::Exp | UnaryOp::Erf | UnaryOp::Tanh, DType::F32) => POLYNOMIAL_SLOTS,
        _ => CALL_SLOTS,
    }
}

fn binary_slots(op: BinaryOp, element: DType) -> f32 {
    match op {
        BinaryOp::Mod if element.is_float() => CALL_SLOTS,
        BinaryOp::Pow => CALL_SLOTS,
        BinaryOp::Div | BinaryOp::UnsignedDiv | BinaryOp::Mod => DIVISION_SLOTS,
        // A comparison and a blend, since NaN must get through.
        BinaryOp::Min | BinaryOp::Max => 2.0,
        // A shift and a lookup.
        BinaryOp::Nibble => 2.0,
        BinaryOp::Pair => NARROWING_SLOTS,
        _ => 1.0,
    }
}

impl Counter<'_> {
    pub fn count_operations(&mut self, code: &VectorNest) {
        for (id, share) in code.executed(self.statement.id) {
            self.count(code, &code[id], share);
        }
    }

    /// Counts an instruction that this `share` of the statement's runs reach.
    fn count(&mut self, code: &VectorNest, instruction: &Instruction, share: f32) {
        let Instruction { operation, ty, depends } = *instruction;
        let lane_times = share * self.lane_times(depends);
        // A scalar that changes from lane to lane lies in a lane loop.
        let times = if ty.is_vector() { share * self.times(depends) } else { lane_times };
        match operation {
            // A broadcast is part of its load, or is hoisted. Rounding only forbids a fusion.
            Operation::Literal(_) | Operation::Broadcast(_) | Operation::Rounded(_) => {}
            Operation::Lookup(access, _) if self.is_fixed_by_unrolling(access) => {}
            Operation::Load(access) if ty.is_vector() => {
                self.counts.vector_loads += times;
                self.index(&access.offset, share);
            }
            Operation::Load(access) | Operation::Lookup(access, _) if depends & self.vector == 0 => {
                self.counts.scalar_loads += times;
                self.index(&access.offset, share);
            }
            Operation::Load(access) | Operation::Lookup(access, _) | Operation::Gather(access) => {
                self.counts.gathered += lane_times;
                self.index(&access.offset, share);
            }
            Operation::Index(sum) | Operation::NonNegative(sum) => {
                self.counts.integer += times;
                self.index(sum, share);
            }
            Operation::Unary(op, a) => self.compute(&code[a], times * unary_slots(op, code[a].ty.element)),
            Operation::Binary(op, a, _) => self.compute(&code[a], times * binary_slots(op, code[a].ty.element)),
            // Two bounds, a rounding, and what packs the bytes for their store.
            Operation::Convert(_) if ty.element == DType::U8 => self.counts.arithmetic += 5.0 * times,
            Operation::Convert(_) | Operation::Blend(..) => self.counts.arithmetic += times,
            Operation::Branch(..) => self.counts.selects += times,
            Operation::Boundary(boundary) => {
                self.counts.integer += times;
                self.counts.selects += times;
                self.index(boundary.slack, share);
            }
            Operation::LaneLoop(_) => self.counts.lane_steps += lane_times,
        }
    }

    /// Floats and masks are worked on by the vector units, and other values by the integer ones.
    fn compute(&mut self, operand: &Instruction, slots: f32) {
        if operand.ty.is_vector() || operand.ty.element.is_float() {
            self.counts.arithmetic += slots;
        } else {
            self.counts.integer += slots;
        }
    }

    /// Whether every loop that moves `access` is written out. A lane loop never is.
    fn is_fixed_by_unrolling(&self, access: &Access) -> bool {
        let Statement { nest, block, plan, .. } = self.statement;
        let unrolled = (plan.unrolled << block.depth) & !self.vector;
        nest.atoms.depends(&access.offset) & !unrolled == 0
    }
}
