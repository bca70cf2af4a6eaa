//! Which nodes may be rounded loosely.
//!
//! Winograd's forms turn a sum that is exactly 3 into 2.9999998, and an exact zero into noise. Most networks never
//! show that. A cast, a comparison or a logarithm anywhere downstream does, so the need for exactness is passed from
//! each of those back to everything that it depends on.

use foresee_program::{BinaryOp, DType, UnaryOp};

use super::formula::{Atom, Formula, Index, NodeId};
use super::graph::{Alternative, Definition, Graph, Rewrite};
use crate::Routine;

/// An offset this large hides the noise around a zero from a root, a logarithm or a quotient.
const LARGE_OFFSET: f64 = 1e-2;
/// One below this is lost in the noise itself.
const LEAST_OFFSET: f64 = 1e-7;

/// What a node's readers ask of its floats.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Need {
    /// It has no reader.
    Nothing,
    Close,
    /// Noise may not stand where a whole region is zero or flat, since it is divided by little more than an epsilon.
    QuietRegions,
    /// A zero must be exactly zero, as under a root or in a divisor.
    Zeros,
    Exact,
}

struct Needs<'a> {
    graph: &'a Graph,
    of_nodes: Vec<Need>,
    /// Whether the node being read is continuous in spite of its comparisons.
    is_seamless: bool,
}

impl Graph {
    /// Removes the alternatives whose rounding could show in `outputs`, and returns their anchors. Those whose
    /// rounding could show only in a quiet region get their strict guard.
    pub fn withdraw_loose_alternatives(&mut self, outputs: &[NodeId]) -> Vec<NodeId> {
        let mut needs = Needs { graph: self, of_nodes: vec![Need::Nothing; self.nodes.len()], is_seamless: false };
        outputs.iter().for_each(|&output| needs.raise(output, Need::Close));
        (0..self.nodes.len()).rev().for_each(|id| needs.pass_back(NodeId(id)));
        let of_nodes = needs.of_nodes;
        for alternative in self.alternatives.iter_mut().filter(|it| of_nodes[it.anchor.0] == Need::QuietRegions) {
            if let Rewrite::Winograd { guard, strict_guard, .. } = &mut alternative.rewrite {
                *guard = *strict_guard;
            }
        }
        // Whoever allows bfloat16 has accepted its rounding.
        let is_unasked = |it: &Alternative| matches!(it.rewrite, Rewrite::Winograd { .. });
        let loose = self.alternatives.extract_if(.., |it| is_unasked(it) && of_nodes[it.anchor.0] > Need::QuietRegions);
        loose.map(|alternative| alternative.anchor).collect()
    }
}

impl Needs<'_> {
    fn raise(&mut self, node: NodeId, need: Need) {
        self.of_nodes[node.0] = self.of_nodes[node.0].max(need);
    }

    fn pass_back(&mut self, id: NodeId) {
        let need = self.of_nodes[id.0];
        self.is_seamless = self.graph.seamless.contains(&id);
        match &self.graph[id].definition {
            _ if need == Need::Nothing => {}
            Definition::Compute(compute) => self.formula(&compute.body, need),
            Definition::Routine(routine, inputs) => {
                let need = if matches!(routine, Routine::TopK { .. }) { Need::Exact } else { need };
                inputs.iter().for_each(|&input| self.raise(input, need));
            }
            Definition::Window(_, sources) => sources.iter().for_each(|&source| self.raise(source, need)),
            _ => {}
        }
    }

    fn formula(&mut self, formula: &Formula, need: Need) {
        let of_operands = if need == Need::Exact { need } else { self.of_operands(formula, need) };
        match formula {
            Formula::Literal(_) | Formula::Number(_) => {}
            Formula::Index(index) => self.index(index),
            Formula::Load(node, index) => {
                self.raise(*node, need);
                self.index(index);
            }
            Formula::Unary(_, a) | Formula::Cast(_, a) => self.formula(a, of_operands),
            Formula::Binary(BinaryOp::Div, dividend, divisor) => {
                self.formula(dividend, need);
                self.formula(divisor, need.max(Need::Zeros));
            }
            Formula::Binary(_, a, b) => [a, b].into_iter().for_each(|operand| self.formula(operand, of_operands)),
            Formula::Select(c, a, b) => [c, a, b].into_iter().for_each(|operand| self.formula(operand, need)),
        }
    }

    fn index(&mut self, index: &Index) {
        for (atom, _) in &index.terms {
            match atom {
                Atom::Axis { .. } => {}
                Atom::Div(inner, _) | Atom::Mod(inner, _) => self.index(inner),
                Atom::Within(formula, _) => self.formula(formula, Need::Close),
            }
        }
    }

    /// What an operation asks of its operands, if `need` is asked of it.
    fn of_operands(&self, formula: &Formula, need: Need) -> Need {
        let is_float = |operand: &Formula| self.graph.type_of(operand).is_float();
        let literal = |operand: &Formula| if let Formula::Literal(it) = operand { Some(it.to_f64()) } else { None };
        let beside = |offset: Option<f64>| match offset.map(f64::abs) {
            Some(LARGE_OFFSET..) => Need::Close,
            Some(LEAST_OFFSET..) => need.min(Need::QuietRegions),
            _ => need,
        };
        let is_infinite = |operand: &Formula| literal(operand).is_some_and(f64::is_infinite);
        let step = if self.is_seamless { need } else { Need::Exact };
        match formula {
            Formula::Cast(DType::I64 | DType::Bool | DType::U8, a) if is_float(a) => step,
            Formula::Unary(UnaryOp::Floor | UnaryOp::Ceil | UnaryOp::Round, _) => step,
            Formula::Unary(UnaryOp::ToHalf | UnaryOp::ToBfloat, _) => step,
            Formula::Binary(BinaryOp::Mod, a, _) if is_float(a) => step,
            // No rounding tips a test for NaN or for infinity.
            Formula::Binary(op, a, b) if op.is_comparison() && is_float(a) && a != b && !is_infinite(b) => step,
            Formula::Binary(BinaryOp::Pow, _, power) if literal(power).is_some_and(|power| power >= 2.0) => {
                need.min(Need::QuietRegions)
            }
            Formula::Unary(UnaryOp::Sqrt | UnaryOp::Log, _) | Formula::Binary(BinaryOp::Pow, ..) => Need::Zeros,
            // These move a zero away from the noise, or shrink the noise as much as a root then grows it.
            Formula::Unary(UnaryOp::Exp, _) => Need::Close,
            Formula::Binary(BinaryOp::Add, a, b) => beside(literal(a).or(literal(b))),
            Formula::Binary(BinaryOp::Max, _, b) => beside(literal(b).filter(|&floor| floor > 0.0)),
            Formula::Binary(BinaryOp::Mul, a, b) if a == b => need.min(Need::QuietRegions),
            _ => need,
        }
    }
}
