//! A quick price for a small graph, operator by operator, with a guess at which of them fuse.

use super::export::export_alone;
use super::graph::{Arena, Id, Kind, Layout, Node, volume};
use crate::Prices;
use std::collections::HashMap;

/// What an elementwise operator costs inside another's task, as a share of a pass of its own.
const FUSED: f64 = 0.15;
/// Few measured tasks have the other layout, so its prices are less sure, and it must promise more.
const UNUSUAL: f64 = 1.25;

pub(super) struct Estimator<'a> {
    prices: &'a dyn Prices,
    /// Operators on leaves, and their seconds.
    alone: Arena,
    seconds: HashMap<Id, f64>,
}

/// The multiply-adds of all products and convolutions among `nodes`.
pub(super) fn work(arena: &Arena, nodes: &[Id]) -> f64 {
    let terms = |node: &Node| match node.kind {
        _ if node.is_constant => 0,
        Kind::MatMul { .. } => arena[node.inputs[0]].shape.last().copied().unwrap_or(1),
        Kind::Conv { .. } => volume(&arena[node.inputs[1]].shape[1..]),
        Kind::Pool(pool) => volume(&pool.kernel),
        Kind::Leaf(_) => 0,
        _ => 1,
    };
    nodes.iter().map(|&id| volume(&arena[id].shape) as f64 * terms(&arena[id]) as f64).sum()
}

impl<'a> Estimator<'a> {
    pub fn new(prices: &'a dyn Prices) -> Self {
        Self { prices, alone: Arena::default(), seconds: HashMap::new() }
    }

    /// The seconds of `kind` as a task of its own, on operands like these.
    fn alone(&mut self, kind: Kind, operands: &[&Node]) -> f64 {
        let leaf = |(n, node): (usize, &&Node)| {
            let layout = if node.is_constant { Layout::Rows } else { node.layout };
            self.alone.intern(Node { kind: Kind::Leaf(n), inputs: Vec::new(), layout, ..(*node).clone() })
        };
        let leaves: Vec<Id> = operands.iter().enumerate().map(leaf).collect();
        let Some(id) = self.alone.make(kind, &leaves) else { return f64::INFINITY };
        *self.seconds.entry(id).or_insert_with(|| {
            export_alone(&self.alone, id)
                .into_network()
                .map_or(f64::INFINITY, |network| self.prices.of_network(&network))
        })
    }

    /// One read and one write of so many elements. Sizes are rounded, so that few tasks are priced.
    fn pass(&mut self, elements: i64) -> f64 {
        let rounded = (elements.max(64) as u64).next_power_of_two() as i64;
        let shape = vec![rounded];
        let inputs = Vec::new();
        let like =
            Node { kind: Kind::Relu, inputs, stored: shape.clone(), shape, is_constant: false, layout: Layout::Rows };
        self.alone(Kind::Relu, &[&like]) * elements.max(64) as f64 / rounded as f64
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
            total += match node.kind {
                kind @ (Kind::MatMul { flipped: true } | Kind::Conv { flipped: true, .. }) => {
                    UNUSUAL * self.alone(kind, &operands.collect::<Vec<_>>())
                }
                kind if kind.is_anchor() => self.alone(kind, &operands.collect::<Vec<_>>()),
                // It copies, and an inner one of a chain is the same copy as the outer.
                Kind::Concat(_) => {
                    let inner = node.inputs.iter().filter(|id| is_private(id) && arena[**id].kind == node.kind);
                    self.pass(elements - inner.map(|&id| volume(&arena[id].stored)).sum::<i64>())
                }
                kind if kind.is_elementwise() => {
                    let joins =
                        |id: &Id| is_private(id) && (arena[*id].kind.is_anchor() || arena[*id].kind.is_elementwise());
                    let joined = node.inputs.iter().position(joins);
                    let read =
                        operands.enumerate().filter(|(at, _)| Some(*at) != joined).map(|it| volume(&it.1.stored));
                    let moved = read.sum::<i64>() + if joined.is_some() { 0 } else { elements };
                    self.pass(moved / 2) + FUSED * self.pass(elements)
                }
                // It is only a view, but what reads it across its rows is slower than its price says.
                Kind::Transpose => self.pass(elements),
                _ => 0.0,
            };
        }
        // What reads a root was made for its layout, and could fuse with its task unless a slice now stands between.
        for (&root, layout) in roots.iter().zip(layouts) {
            let is_slice = matches!(arena[root].kind, Kind::Slice { .. });
            let passes = f64::from(arena[root].layout != *layout) + 0.3 * f64::from(is_slice);
            total += if passes > 0.0 { passes * self.pass(volume(&arena[root].shape)) } else { 0.0 };
        }
        total
    }
}
