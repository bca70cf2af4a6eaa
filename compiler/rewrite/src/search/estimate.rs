//! A quick price for a small graph, operator by operator, with a guess at which of them fuse.

use super::arena::Arena;
use super::export::export_alone;
use super::node::{Id, Layout, Node, Operator, volume};
use crate::Prices;
use std::collections::HashMap;

/// What an elementwise operator costs inside another's task, as a share of a pass of its own.
const FUSED: f64 = 0.15;
/// Few measured tasks have the other layout, so its prices are less sure, and it must promise more.
const UNUSUAL: f64 = 1.25;
/// What a root's readers lose when a slice keeps them out of its task, as a share of a pass.
const SLICED: f64 = 0.3;
/// A shorter pass costs as much as one of so many elements, since the call is then all of it.
const LEAST_ELEMENTS: i64 = 64;

pub(super) struct Estimator<'a> {
    prices: &'a dyn Prices,
    /// Operators on leaves, and their seconds.
    alone: Arena,
    seconds: HashMap<Id, f64>,
}

/// The multiply-adds of all products and convolutions among `nodes`.
pub(super) fn work(arena: &Arena, nodes: &[Id]) -> f64 {
    let terms = |node: &Node| match node.operator {
        _ if node.is_constant => 0,
        Operator::MatMul { .. } => arena[node.inputs[0]].shape.last().copied().unwrap_or(1),
        Operator::Conv { .. } => volume(&arena[node.inputs[1]].shape[1..]),
        Operator::Pool(pool) => volume(&pool.kernel),
        Operator::Leaf(_) => 0,
        _ => 1,
    };
    nodes.iter().map(|&id| volume(&arena[id].shape) as f64 * terms(&arena[id]) as f64).sum()
}

impl<'a> Estimator<'a> {
    pub fn new(prices: &'a dyn Prices) -> Self {
        Self { prices, alone: Arena::default(), seconds: HashMap::new() }
    }

    /// The seconds of `operator` as a task of its own, on operands like these.
    fn alone(&mut self, operator: Operator, operands: &[&Node]) -> f64 {
        let leaf = |(n, node): (usize, &&Node)| {
            let layout = if node.is_constant { Layout::Rows } else { node.layout };
            self.alone.intern(Node { operator: Operator::Leaf(n), inputs: Vec::new(), layout, ..(*node).clone() })
        };
        let leaves: Vec<Id> = operands.iter().enumerate().map(leaf).collect();
        let Some(id) = self.alone.make(operator, &leaves) else { return f64::INFINITY };
        *self.seconds.entry(id).or_insert_with(|| {
            export_alone(&self.alone, id)
                .into_network()
                .map_or(f64::INFINITY, |network| self.prices.of_network(&network))
        })
    }

    /// One read and one write of so many elements. Sizes are rounded, so that few tasks are priced.
    fn pass(&mut self, elements: i64) -> f64 {
        let rounded = (elements.max(LEAST_ELEMENTS) as u64).next_power_of_two() as i64;
        let shape = vec![rounded];
        let inputs = Vec::new();
        let like = Node {
            operator: Operator::Relu,
            inputs,
            stored: shape.clone(),
            shape,
            is_constant: false,
            layout: Layout::Rows,
        };
        self.alone(Operator::Relu, &[&like]) * elements.max(LEAST_ELEMENTS) as f64 / rounded as f64
    }

    /// The seconds of the graph that has `nodes`, if its `roots` are wanted in the `layouts`.
    pub fn of(&mut self, arena: &Arena, nodes: &[Id], roots: &[Id], layouts: &[Layout]) -> f64 {
        let mut readers: HashMap<Id, usize> = HashMap::new();
        nodes
            .iter()
            .flat_map(|&id| &arena[id].inputs)
            .chain(roots)
            .for_each(|&id| *readers.entry(id).or_default() += 1);
        let is_private = |id: &Id| readers[id] == 1 && !arena[*id].is_constant;
        let mut total = 0.0;
        for node in nodes.iter().map(|&id| &arena[id]).filter(|node| !node.is_constant) {
            let operands = node.inputs.iter().map(|&id| &arena[id]);
            let elements = volume(&node.stored);
            total += match node.operator {
                operator @ (Operator::MatMul { flipped: true } | Operator::Conv { flipped: true, .. }) => {
                    UNUSUAL * self.alone(operator, &operands.collect::<Vec<_>>())
                }
                operator if operator.is_anchor() => self.alone(operator, &operands.collect::<Vec<_>>()),
                // It copies, and an inner one of a chain is the same copy as the outer.
                Operator::Concat(_) => {
                    let inner = node.inputs.iter().filter(|id| is_private(id) && arena[**id].operator == node.operator);
                    self.pass(elements - inner.map(|&id| volume(&arena[id].stored)).sum::<i64>())
                }
                operator if operator.is_elementwise() => {
                    let joins = |id: &Id| {
                        is_private(id) && (arena[*id].operator.is_anchor() || arena[*id].operator.is_elementwise())
                    };
                    let joined = node.inputs.iter().position(joins);
                    let read =
                        operands.enumerate().filter(|(at, _)| Some(*at) != joined).map(|it| volume(&it.1.stored));
                    let moved = read.sum::<i64>() + if joined.is_some() { 0 } else { elements };
                    // A pass moves each element twice, in and out.
                    self.pass(moved / 2) + FUSED * self.pass(elements)
                }
                // It is only a view, but what reads it across its rows is slower than its price says.
                Operator::Transpose => self.pass(elements),
                _ => 0.0,
            };
        }
        // What reads a root was made for its layout, and could fuse with its task unless a slice now stands between.
        for (&root, layout) in roots.iter().zip(layouts) {
            let is_slice = matches!(arena[root].operator, Operator::Slice { .. });
            let passes = f64::from(arena[root].layout != *layout) + SLICED * f64::from(is_slice);
            total += if passes > 0.0 { passes * self.pass(volume(&arena[root].shape)) } else { 0.0 };
        }
        total
    }
}
