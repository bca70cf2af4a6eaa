//! A graph of ONNX operators with fixed input shapes.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use foresee_program::DType;

use crate::constant::Constant;
use crate::error::{Fault, GraphError, Lowered, refuse, require};
use crate::onnx::proto::{ModelProto, NodeProto};
use crate::onnx::{Folder, Format};

/// What a file says beside its graph, which a file written from it says again.
#[derive(Default)]
pub struct Envelope {
    pub(crate) header: ModelProto,
    /// The element type of each input and output.
    pub(crate) formats: HashMap<String, i32>,
}

impl Envelope {
    /// The element type that the file gives the input or output called `name`.
    pub(crate) fn format(&self, name: &str) -> Option<Format> {
        self.formats.get(name).and_then(|&code| Format::of(code.into()).ok())
    }
}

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
    pub(crate) fn invalid(&self, Fault(cause): Fault) -> GraphError {
        GraphError::Invalid { network: self.source.clone(), cause }
    }

    /// The nodes that the outputs need, producers first.
    pub fn needed_nodes(&self) -> Result<Vec<&NodeProto>, GraphError> {
        self.sorted_nodes().map_err(|fault| self.invalid(fault))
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
}
