//! Small tensors of integers that follow from sizes which vary, such as what `Shape` gives and a `Reshape` takes.
//!
//! They are worked out as they are added, as constants are. So the operators between those two need nothing of their
//! own, and an element that is a number after all becomes a constant.

use std::collections::HashSet;

use foresee_program::{BinaryOp, DType, Scalar, Size, Tensor, UnaryOp};

use super::formula::{Atom, Formula, Index, NodeId};
use super::graph::{Compute, Definition, Graph, Role};
use super::value::Value;
use crate::error::Lowered;
use crate::shapes::all_fixed;

/// The most elements that are worked out. The pads of a tensor with the most axes are fewer.
const MAX_ELEMENTS: i64 = 32;
/// Integers wrap and sizes saturate, so a size that could come near either is left to a kernel.
const MAX_MAGNITUDE: i64 = 1 << 48;

/// Whether `a op b` holds, if that is the same at all sizes.
fn compared(op: BinaryOp, a: Size, b: Size) -> Option<bool> {
    let (holds, fails) = match op {
        BinaryOp::Lt => (a < b, a >= b),
        BinaryOp::Le => (a <= b, a > b),
        BinaryOp::Eq => (a == b, a.partial_cmp(&b).is_some_and(|order| order.is_ne())),
        _ => return compared(BinaryOp::Eq, a, b).map(|equal| !equal),
    };
    (holds || fails).then_some(holds)
}

fn combined(op: BinaryOp, a: Size, b: Size) -> Option<Size> {
    let result = match (op, a, b) {
        _ if op.is_comparison() => i64::from(compared(op, a, b)?).into(),
        (_, Size::Fixed(a), Size::Fixed(b)) => return Some(Scalar::I64(a).binary(op, Scalar::I64(b)).to_i64().into()),
        (BinaryOp::Add, ..) => a + b,
        (BinaryOp::Sub, ..) => a - b,
        (BinaryOp::Mul, ..) => a * b,
        (BinaryOp::Div, ..) if b > 0 => a / b,
        (BinaryOp::Mod, ..) if b > 0 => a % b,
        (BinaryOp::Min, ..) => a.min(b),
        (BinaryOp::Max, ..) => a.max(b),
        _ => return None,
    };
    (result.least() > -MAX_MAGNITUDE && result.most() < MAX_MAGNITUDE).then_some(result)
}

/// The element of `sizes`, which start at position `first`, that lies at `position`.
fn chosen(sizes: &[Size], first: i64, position: &Index) -> Formula {
    if let [size] = sizes {
        return (*size).into();
    }
    let (low, high) = sizes.split_at(sizes.len() / 2);
    let middle = first + low.len() as i64;
    Formula::from(position).lt(middle).select(chosen(low, first, position), chosen(high, middle, position))
}

impl Graph {
    /// Adds a tensor of integers, or of truths that are given as 0 and 1.
    pub fn known_sizes(&mut self, shape: &[Size], dtype: DType, sizes: Vec<Size>) -> Lowered<Value> {
        if let Ok(numbers) = all_fixed(&sizes) {
            return self.known(Tensor::collect(&all_fixed(shape)?, dtype, numbers.into_iter().map(Scalar::I64)));
        }
        let body = chosen(&sizes, 0, &Index::identity(shape));
        let compute = Compute { name: "sizes", role: Role::Light, body, reduction: None };
        let value = self.push(shape, DType::I64, Definition::Compute(compute));
        self.sizes.insert(value.node, sizes);
        Ok(self.inline(value))
    }

    /// `value` as a tensor of its own if it is a view of sizes, so that the numbers among them become constants.
    pub fn settled(&mut self, value: Value) -> Lowered<Value> {
        if self.sizes.contains_key(&value.node) && value.elements() <= MAX_ELEMENTS {
            self.whole(&value)
        } else {
            Ok(value)
        }
    }

    /// The integers of `value`, which may vary with the sizes but not with the data.
    pub fn read_sizes(&mut self, value: &Value) -> Lowered<Vec<Size>> {
        let whole = self.whole(value)?;
        match self.sizes.get(&whole.node) {
            Some(sizes) => Ok(sizes.clone()),
            None => Ok(self.read(&whole)?.scalars().map(|number| number.to_i64().into()).collect()),
        }
    }

    /// Whether the elements of any input reach `node`.
    pub fn reads_inputs(&self, node: NodeId) -> bool {
        let mut seen = HashSet::new();
        let mut pending = vec![node];
        while let Some(id) = pending.pop() {
            let sources = match &self[id].definition {
                Definition::Input | Definition::Space => return true,
                Definition::Routine(_, sources) | Definition::Window(_, sources) => sources.clone(),
                _ => self[id].loads().into_iter().map(|(source, _)| source).collect(),
            };
            pending.extend(sources.into_iter().filter(|&source| seen.insert(source)));
        }
        false
    }

    /// The elements of a node of this shape and `body`, if it is one of this module's.
    pub(super) fn of_sizes(&self, shape: &[Size], body: &Formula) -> Option<Vec<Size>> {
        let count = shape.iter().product::<Size>().fixed().filter(|count| (1..=MAX_ELEMENTS).contains(count))?;
        (body.varies() || body.loads().iter().any(|(node, _)| self.sizes.contains_key(node))).then_some(())?;
        (0..count).map(|position| self.evaluated(&body.substitute(&Index::from(position).digits(shape)))).collect()
    }

    /// The value of a `formula` without axes. A truth is 0 or 1.
    fn evaluated(&self, formula: &Formula) -> Option<Size> {
        let whole = |number: Scalar| matches!(number.dtype(), DType::I64 | DType::Bool).then(|| number.to_i64().into());
        let truth = |operand: &Formula| compared(BinaryOp::Ne, self.evaluated(operand)?, 0.into());
        let of_truth = |truth: bool| Size::from(i64::from(truth));
        match formula {
            Formula::Literal(number) => whole(*number),
            Formula::Index(index) => self.position(index),
            Formula::Load(node, index) => {
                let position = usize::try_from(self.position(index)?.fixed()?).ok()?;
                match self.sizes.get(node) {
                    Some(sizes) => sizes.get(position).copied(),
                    None => {
                        whole(self[*node].constant()?.in_memory().filter(|it| position < it.elements())?.at(position))
                    }
                }
            }
            Formula::Unary(UnaryOp::Neg, a) => combined(BinaryOp::Sub, 0.into(), self.evaluated(a)?),
            Formula::Unary(UnaryOp::Abs, a) => self.evaluated(a).map(Size::abs),
            Formula::Unary(UnaryOp::Not, a) => truth(a).map(|truth| of_truth(!truth)),
            Formula::Binary(op @ (BinaryOp::And | BinaryOp::Or), a, b) => {
                // One side may decide it though the other changes with the sizes.
                let deciding = Some(*op == BinaryOp::Or);
                let sides = [truth(a), truth(b)];
                if sides.contains(&deciding) { deciding } else { sides[0].and(sides[1]) }.map(of_truth)
            }
            Formula::Binary(op, a, b) => combined(*op, self.evaluated(a)?, self.evaluated(b)?),
            Formula::Select(condition, a, b) => self.evaluated(if truth(condition)? { a } else { b }),
            Formula::Cast(DType::I64, a) => self.evaluated(a),
            Formula::Cast(DType::Bool, a) => truth(a).map(of_truth),
            Formula::Number(_) | Formula::Unary(..) | Formula::Cast(..) => None,
        }
    }

    fn position(&self, index: &Index) -> Option<Size> {
        let term = |(atom, scale): &(Atom, Size)| {
            let value = match atom {
                Atom::Axis { .. } => return None,
                Atom::Div(inner, divisor) => self.position(inner)? / *divisor,
                Atom::Mod(inner, divisor) => self.position(inner)? % *divisor,
                Atom::Within(formula, _) => self.evaluated(formula)?,
            };
            Some(value * *scale)
        };
        Some(index.terms.iter().map(term).collect::<Option<Vec<Size>>>()?.iter().sum::<Size>() + index.offset)
    }
}
