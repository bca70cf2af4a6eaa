//! What nodes read, their subgraphs included, and the order that follows from it.

use std::collections::{BTreeSet, HashMap, HashSet};

use prost::Message;

use super::proto::{Attribute, GraphProto, NodeProto};
use crate::error::{Fault, Lowered, refuse, require};

/// How deeply subgraphs and calls of functions may nest.
pub(crate) const MAX_DEPTH: usize = 64;

pub(crate) fn check_depth(depth: usize) -> Lowered<()> {
    require!(depth <= MAX_DEPTH, "subgraphs and functions nest more than {MAX_DEPTH} deep");
    Ok(())
}

impl Attribute {
    pub(crate) fn graph(&self) -> Lowered<Option<GraphProto>> {
        let damaged = |error| Fault(format!("the subgraph {:?} is damaged ({error})", self.name));
        self.g.clone().map(GraphProto::decode).transpose().map_err(damaged)
    }
}

impl NodeProto {
    /// Its subgraphs, and theirs.
    pub(crate) fn subgraphs(&self) -> Lowered<Vec<GraphProto>> {
        let mut all = Vec::new();
        let mut pending: Vec<(Attribute, usize)> = graph_attributes(self).map(|it| (it.clone(), 1)).collect();
        while let Some((attribute, depth)) = pending.pop() {
            check_depth(depth)?;
            let graph = attribute.graph()?.unwrap_or_default();
            pending.extend(graph.node.iter().flat_map(graph_attributes).map(|it| (it.clone(), depth + 1)));
            all.push(graph);
        }
        Ok(all)
    }

    /// The names that its subgraphs take from the graphs around them.
    pub(crate) fn captured(&self, depth: usize) -> Lowered<Vec<String>> {
        let mut captured = Vec::new();
        for attribute in graph_attributes(self) {
            check_depth(depth + 1)?;
            let graph = attribute.graph()?.unwrap_or_default();
            let mut read: Vec<String> = graph.output.iter().map(|output| output.name.clone()).collect();
            for node in &graph.node {
                read.extend(node.input.iter().cloned());
                read.extend(node.captured(depth + 1)?);
            }
            let own: HashSet<&String> = graph.given().chain(graph.node.iter().flat_map(|node| &node.output)).collect();
            captured.extend(read.into_iter().filter(|name| !own.contains(name)));
        }
        Ok(captured)
    }
}

fn graph_attributes(node: &NodeProto) -> impl Iterator<Item = &Attribute> {
    node.attribute.iter().filter(|attribute| attribute.g.is_some())
}

impl GraphProto {
    /// The names of its inputs and initializers, each once.
    pub(crate) fn given(&self) -> impl Iterator<Item = &String> {
        let inputs = self.input.iter().map(|input| &input.name);
        inputs.chain(self.initializer.iter().map(|tensor| &tensor.name)).collect::<BTreeSet<_>>().into_iter()
    }
}

/// What a name that a graph reads and does not define is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Undefined {
    Error,
    /// A value of a graph around it.
    Captured,
}

/// Those of `nodes` that `outputs` need, producers first, and otherwise in the order in which they stand.
pub(crate) fn needed<'n>(
    nodes: &'n [NodeProto],
    given: impl Iterator<Item = &'n String>,
    outputs: &[String],
    undefined: Undefined,
) -> Lowered<Vec<&'n NodeProto>> {
    let computed = nodes.iter().enumerate().flat_map(|(k, node)| node.output.iter().map(move |name| (name, Some(k))));
    let mut producers = HashMap::new();
    for (name, producer) in given.map(|name| (name, None)).chain(computed) {
        require!(!name.is_empty() || producer.is_some(), "an input or initializer has no name");
        require!(name.is_empty() || producers.insert(name, producer).is_none(), "{name:?} is defined twice");
    }
    let producer = |name: &String| match producers.get(name) {
        Some(producer) => Ok(*producer),
        None if undefined == Undefined::Captured => Ok(None),
        None => refuse!("{name:?} is used, but nothing defines it"),
    };
    let mut pending = outputs.iter().filter_map(|name| producer(name).transpose()).collect::<Lowered<Vec<_>>>()?;
    let mut waits_for: HashMap<usize, usize> = HashMap::new();
    let mut readers = vec![Vec::new(); nodes.len()];
    while let Some(node) = pending.pop() {
        if waits_for.contains_key(&node) {
            continue;
        }
        let captured = nodes[node].captured(0)?;
        let names = nodes[node].input.iter().chain(&captured).filter(|name| !name.is_empty());
        let sources = names.filter_map(|name| producer(name).transpose()).collect::<Lowered<Vec<_>>>()?;
        sources.iter().for_each(|&source| readers[source].push(node));
        waits_for.insert(node, sources.len());
        pending.extend(sources);
    }
    let mut ready: BTreeSet<usize> = waits_for.iter().filter(|(_, waits)| **waits == 0).map(|(k, _)| *k).collect();
    let mut sorted = Vec::new();
    while let Some(node) = ready.pop_first() {
        sorted.push(&nodes[node]);
        for reader in &readers[node] {
            if *waits_for.entry(*reader).and_modify(|waits| *waits -= 1).or_default() == 0 {
                ready.insert(*reader);
            }
        }
    }
    require!(sorted.len() == waits_for.len(), "the graph has a cycle");
    Ok(sorted)
}
