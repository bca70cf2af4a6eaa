//! Nodes that are written into their readers as those are added.
//!
//! They widen narrow numbers. Fusion would give one that has several readers a buffer, and the wide numbers would then
//! pass between kernels in place of the narrow ones.

use foresee_program::{DType, Size};

use super::formula::{Formula, Index};
use super::graph::{Compute, Definition, Graph, Role};
use super::value::Value;
use crate::error::Lowered;

impl Graph {
    /// Makes `value`, the newest node, one of these. If its body is a cast, that must lose nothing.
    pub fn inline(&mut self, value: Value) -> Value {
        if !self.is_constant(&value) {
            self.inlined.insert(value.node);
        }
        value
    }

    pub fn is_inlined(&self, value: &Value) -> bool {
        self.inlined.contains(&value.node)
    }

    /// `value` as a type that holds each of its elements exactly.
    pub fn widened(&mut self, value: &Value, to: DType) -> Lowered<Value> {
        let wide = self.map("widen", [value], |[value]| value.cast(to))?;
        Ok(self.inline(wide))
    }

    /// An inlined float32 node that is not folded, even though it reads only constants. So they stay narrow in memory.
    pub(super) fn unfolded(&mut self, shape: &[Size], body: impl FnOnce(&[Index]) -> Formula) -> Value {
        let compute = Compute { name: "widen", role: Role::Light, body: body(&Index::axes(0, shape)), reduction: None };
        let value = self.push(shape, DType::F32, Definition::Compute(compute));
        self.inline(value)
    }

    /// What an inlined node gives for `formula`, if that is a load of one.
    fn written_in(&self, formula: &Formula) -> Option<Formula> {
        let Formula::Load(node, index) = formula else { return None };
        let compute = self[*node].compute().filter(|_| self.inlined.contains(node))?;
        Some(compute.body.substitute(&index.digits(&self[*node].shape)))
    }

    /// `formula` without loads of inlined nodes, but for those in its indices.
    pub(super) fn expanded(&self, formula: &Formula) -> Formula {
        match formula {
            Formula::Cast(to, operand) => match self.written_in(operand) {
                // Going by way of int64 or float64 would keep the loop from being vectorized.
                Some(Formula::Cast(_, exact)) if self.type_of(&exact) == *to => (*exact).clone(),
                Some(Formula::Cast(_, exact)) => Formula::Cast(*to, exact),
                _ => self.expanded(operand).cast(*to),
            },
            Formula::Unary(op, a) => self.expanded(a).unary(*op),
            Formula::Binary(op, a, b) => self.expanded(a).binary(*op, self.expanded(b)),
            Formula::Select(c, a, b) => self.expanded(c).select(self.expanded(a), self.expanded(b)),
            leaf => self.written_in(leaf).unwrap_or_else(|| leaf.clone()),
        }
    }
}
