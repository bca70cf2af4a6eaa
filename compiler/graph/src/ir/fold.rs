//! Constant folding: the recipe for a node that reads only constants.

use foresee_program::{BinaryOp, DType, Dag, ReduceOp};

use super::formula::{Formula, NodeId};
use super::graph::{Compute, Graph};
use crate::Constant;
use crate::constant::{Recipe, Strided};
use crate::error::{Lowered, require};
use crate::strided::Walk;

/// Constants up to this much work are loaded at once. Shape arithmetic is, and so never builds long chains.
const EAGER_WORK: i64 = 256;
/// The most work spent to learn a shape or a parameter.
pub(super) const MAX_READ_WORK: i64 = 1 << 22;
/// Recipes share no results, so a file could otherwise ask for exponential work, or for the whole stack.
const MAX_WORK: i64 = 1 << 35;
const MAX_CHAIN: usize = 200;
/// A reduction with more terms than these is left to a kernel, which is hundreds of times faster.
const MAX_INTERPRETED_TERMS: i64 = 1 << 26;
/// A product of two walks is folded without the interpreter, so it may have more terms.
const MAX_PRODUCT_TERMS: i64 = 1 << 32;

/// Whether a constant is better left to a kernel. An unrolled loop over a constant state makes a long chain, and one that
/// reads its state twice doubles the work at every pass.
pub(super) fn is_tangled(constant: &Constant) -> bool {
    let cost = constant.cost();
    cost.depth > MAX_CHAIN / 2 || (cost.work > MAX_READ_WORK && cost.work / MAX_CHAIN as i64 > cost.largest)
}

/// Loads a constant that is quick to load, and refuses one that could never be.
pub(super) fn settle(constant: Constant) -> Lowered<Constant> {
    let cost = constant.cost();
    require!(cost.work <= MAX_WORK && cost.depth <= MAX_CHAIN, "folding its constants would take too long");
    Ok(if cost.work <= EAGER_WORK && !cost.reads_files { Constant::known(constant.load()?) } else { constant })
}

/// The node whose emitted form is `dag` as a constant, if all its `inputs` are constants and that is quick.
pub(super) fn constant(graph: &Graph, compute: &Compute, dag: Dag, inputs: &[NodeId]) -> Option<Constant> {
    let constants: Vec<Constant> = inputs.iter().map(|&id| graph[id].constant().cloned()).collect::<Option<_>>()?;
    let result = Some(&dag[dag.outputs()[0]]).filter(|_| !dag.is_open())?;
    let shape = result.shape.clone();
    let summed = result.reduce_extents().to_vec();
    let walk = |formula: &Formula| match formula {
        Formula::Load(node, index) if index.is_inside(graph[*node].elements()) => {
            let source = graph[*node].constant()?.clone();
            let walk = Walk { offset: index.offset.fixed()?, strides: index.strides(shape.len() + summed.len())? };
            Some(Strided { source, walk })
        }
        _ => None,
    };
    let strided = |formula: &Formula| walk(formula).filter(|it| it.source.dtype() == DType::F32);
    let moved =
        |formula: &Formula| walk(formula).filter(|it| matches!(it.source.dtype(), DType::F32 | DType::U8 | DType::I32));
    let is_sum = compute.reduction.as_ref().is_some_and(|reduction| reduction.op == ReduceOp::Sum);
    let quick = match &compute.body {
        _ if shape.is_empty() => None,
        Formula::Binary(BinaryOp::Mul, a, b) if summed.len() == 1 && is_sum => {
            strided(a).zip(strided(b)).map(|(a, b)| Recipe::Products(a, b, summed[0]))
        }
        _ if compute.reduction.is_some() => None,
        Formula::Literal(value) => Some(Recipe::Fill(*value)),
        Formula::Binary(BinaryOp::Mul, a, b) => strided(a).zip(strided(b)).map(|(a, b)| Recipe::Strided(a, Some(b))),
        body => moved(body).map(|walk| Recipe::Strided(walk, None)),
    };
    let terms = shape.iter().chain(&summed).fold(1i64, |terms, &extent| terms.saturating_mul(extent));
    let limit = if quick.is_some() { MAX_PRODUCT_TERMS } else { MAX_INTERPRETED_TERMS };
    (summed.is_empty() || terms <= limit)
        .then(|| Constant::new(&shape, quick.unwrap_or(Recipe::Computed(dag, constants))))
}
