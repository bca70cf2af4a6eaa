//! How definition 4 counts a statement's operations. It guesses from the expression, so it differs from the code for
//! casts, integer loads and sums of products. Released bundles were trained on it, and it must not change.

use foresee_program::{Access, BinaryOp, DType, Loop, Op, Storage, UnaryOp, Value, ValueId};

use super::counter::Counter;
use super::counts::{CALL_SLOTS, DIVISION_SLOTS, POLYNOMIAL_SLOTS};
use crate::statement::Statement;

impl Counter<'_> {
    pub fn guess_operations(&mut self) {
        let Statement { nest, block, .. } = self.statement;
        nest.values[block.values.clone()].iter().for_each(|value| self.value(value));
    }

    fn is_product(&self, value: ValueId) -> bool {
        let value = &self.statement.nest[value];
        matches!(value.op, Op::Binary(BinaryOp::Mul, ..)) && value.dtype == DType::F32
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

    fn value(&mut self, value: &Value) {
        let Statement { nest, block, plan, .. } = self.statement;
        let times = self.times(value.depends);
        let lane_times = self.lane_times(value.depends);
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
                self.index(&access.offset, 1.0);
            }
            Op::Index(ref index) | Op::NonNegative(ref index) => {
                self.counts.integer += if self.is_boundary(value) { times } else { lane_times };
                self.index(index, 1.0);
            }
            Op::Select(condition, ..) if self.is_on_integers(&nest[condition]) => {
                let by_vector = nest[condition].depends & self.vector == 0 || self.is_boundary(&nest[condition]);
                self.counts.selects += if by_vector { times } else { lane_times };
            }
            _ if value.dtype != DType::F32 && self.is_on_integers(value) => self.counts.integer += lane_times,
            Op::Binary(BinaryOp::Add | BinaryOp::Sub, a, b) if self.is_product(a) || self.is_product(b) => {}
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
}
