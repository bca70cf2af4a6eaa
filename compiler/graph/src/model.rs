//! A graph of ONNX operators with fixed input shapes, and its way to a [`Network`]: sort, lower, fuse, wire.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use foresee_program::{DType, Tensor};
use xxhash_rust::xxh3::Xxh3;

use crate::error::{Fault, Lowered, refuse, require};
use crate::onnx::proto::{Attribute, NodeProto};
use crate::onnx::{Envelope, Folder, Format};
use crate::ops::{self, Context};
use crate::{Constant, GraphError, Network, wiring};

/// What the caller supplies.
#[derive(Clone)]
#[allow(missing_docs, reason = "the names say it")]
pub struct Input {
    pub name: String,
    pub dtype: DType,
    pub shape: Vec<i64>,
}

/// What a file and a built-in network have in common.
#[derive(Clone, Default)]
#[allow(missing_docs, reason = "the rest are ONNX's own")]
pub struct Model {
    pub name: String,
    /// The path or built-in name, for messages.
    pub source: String,
    pub opset: i64,
    pub folder: Arc<Folder>,
    pub envelope: Arc<Envelope>,
    pub inputs: Vec<Input>,
    pub constants: Vec<(String, Constant)>,
    /// In any order.
    pub nodes: Vec<NodeProto>,
    pub outputs: Vec<String>,
    pub notices: BTreeSet<String>,
}

impl Model {
    /// Lowers, fuses and wires it.
    pub fn into_network(self) -> Result<Network, GraphError> {
        wiring::network(&self, self.lower()?).map_err(|fault| self.invalid(fault))
    }

    pub(crate) fn lower(&self) -> Result<Context<'_>, GraphError> {
        let nodes = self.needed_nodes()?;
        let invalid = |fault| self.invalid(fault);
        let mut context = Context::new(self.opset, self.folder.clone(), &nodes, &self.outputs);
        for input in &self.inputs {
            context.values.insert(&input.name, context.graph.input(&input.shape, input.dtype));
            let declared = self.envelope.format(&input.name).filter(|format| format.dtype == input.dtype);
            context.formats.insert(&input.name, declared.unwrap_or(Format::plain(input.dtype)));
        }
        for (name, constant) in &self.constants {
            context.values.insert(name, context.graph.constant(constant.clone()).map_err(invalid)?);
            context.formats.insert(name, constant.format());
        }
        for node in &nodes {
            ops::lower(&mut context, node).map_err(|Fault(cause)| GraphError::Node {
                network: self.source.clone(),
                node: node.label(),
                operator: node.op_type.clone(),
                cause,
            })?;
        }
        Ok(context)
    }

    /// The nodes that the outputs need, producers first, and otherwise in the file's order.
    pub(crate) fn sorted_nodes(&self) -> Lowered<Vec<&NodeProto>> {
        require!(!self.outputs.is_empty(), "the graph has no outputs");
        let given = self.inputs.iter().map(|input| &input.name).chain(self.constants.iter().map(|(name, _)| name));
        let computed =
            self.nodes.iter().enumerate().flat_map(|(k, node)| node.output.iter().map(move |name| (name, Some(k))));
        let mut producers = HashMap::new();
        for (name, producer) in given.map(|name| (name, None)).chain(computed) {
            require!(!name.is_empty() || producer.is_some(), "an input or initializer has no name");
            require!(name.is_empty() || producers.insert(name, producer).is_none(), "{name:?} is defined twice");
        }
        let producer = |name: &String| match producers.get(name) {
            Some(producer) => Ok(*producer),
            None => refuse!("{name:?} is used, but nothing defines it"),
        };
        let mut pending =
            self.outputs.iter().filter_map(|name| producer(name).transpose()).collect::<Lowered<Vec<_>>>()?;
        let mut waits_for: HashMap<usize, usize> = HashMap::new();
        let mut readers = vec![Vec::new(); self.nodes.len()];
        while let Some(node) = pending.pop() {
            if waits_for.contains_key(&node) {
                continue;
            }
            let names = self.nodes[node].input.iter().filter(|name| !name.is_empty());
            let sources = names.filter_map(|name| producer(name).transpose()).collect::<Lowered<Vec<_>>>()?;
            sources.iter().for_each(|&source| readers[source].push(node));
            waits_for.insert(node, sources.len());
            pending.extend(sources);
        }
        let mut ready: BTreeSet<usize> = waits_for.iter().filter(|(_, waits)| **waits == 0).map(|(k, _)| *k).collect();
        let mut sorted = Vec::new();
        while let Some(node) = ready.pop_first() {
            sorted.push(&self.nodes[node]);
            for reader in &readers[node] {
                if *waits_for.entry(*reader).and_modify(|waits| *waits -= 1).or_default() == 0 {
                    ready.insert(*reader);
                }
            }
        }
        require!(sorted.len() == waits_for.len(), "the graph has a cycle");
        Ok(sorted)
    }

    /// A hash of what the file says, without names and without the values of weights. `context` holds its lowering.
    pub(crate) fn graph_hash(&self, context: &Context) -> Lowered<String> {
        let mut hash = Xxh3::new();
        // A value is known by the order in which it first appears, and is described then.
        let mut numbers: HashMap<&str, usize> = HashMap::new();
        let mut add_value = |hash: &mut Xxh3, name: &'_ str| {
            let Some((&name, value)) = context.values.get_key_value(name) else { return hash.update(b"absent;") };
            let next = numbers.len();
            let number = *numbers.entry(name).or_insert(next);
            hash.update(format!("{number} {} {:?};", context.formats[name].name, value.shape).as_bytes());
        };
        self.inputs.iter().for_each(|input| add_value(&mut hash, &input.name));
        let stored: HashMap<&str, &Constant> = self.constants.iter().map(|(name, it)| (name.as_str(), it)).collect();
        for node in self.sorted_nodes()? {
            hash.update(node.op_type.as_bytes());
            for Attribute { name, f, i, s, floats, ints, .. } in &node.attribute {
                hash.update(format!("{name} {f} {i} {s:?} {floats:?} {ints:?};").as_bytes());
            }
            node.input.iter().chain(&node.output).for_each(|name| add_value(&mut hash, name));
            // Single numbers and short lists of integers are settings, and not weights.
            let given = node.input.iter().filter(|name| stored.contains_key(name.as_str()));
            let made = node.output.iter().filter(|_| node.op_type == "Constant");
            for value in given.chain(made).filter_map(|name| context.values.get(name.as_str())) {
                let tensor = context.graph[value.node].constant().and_then(Constant::in_memory);
                let setting = tensor.filter(|tensor| tensor.elements() == 1 || tensor.dtype() == DType::I64);
                hash.update(setting.map_or(&[], Tensor::bytes));
            }
        }
        self.outputs.iter().for_each(|name| add_value(&mut hash, name));
        Ok(format!("{:016x}", hash.digest()))
    }
}
