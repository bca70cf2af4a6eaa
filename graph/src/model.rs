//! A graph of ONNX operators with fixed input shapes, and its way to a [`Network`]: sort, lower, fuse, wire.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use foresee_program::DType;

use crate::error::{Fault, Lowered, refuse, require};
use crate::ir::{Graph, NodeId, Value, fuse};
use crate::onnx::proto::NodeProto;
use crate::onnx::{Envelope, Folder};
use crate::ops::{self, Context};
use crate::{Call, Constant, GraphError, Network, Port, TensorId, TensorInfo};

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
        self.wire(self.lower()?).map_err(|fault| self.invalid(fault))
    }

    pub(crate) fn lower(&self) -> Result<Context<'_>, GraphError> {
        let (nodes, invalid) = (self.needed_nodes()?, |fault| self.invalid(fault));
        let mut context = Context::new(self.opset, self.folder.clone(), &nodes, &self.outputs);
        for input in &self.inputs {
            context.values.insert(&input.name, context.graph.input(&input.shape, input.dtype));
        }
        for (name, constant) in &self.constants {
            context.values.insert(name, context.graph.constant(constant.clone()).map_err(invalid)?);
        }
        for node in &nodes {
            ops::lower(&mut context, node).map_err(|Fault(cause)| GraphError::Node {
                network: self.source.clone(),
                node: if node.name.is_empty() { node.output.join(", ") } else { node.name.clone() },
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

    /// For each output a node of its own, in ONNX's layout.
    fn output_nodes(&self, graph: &mut Graph, values: &HashMap<&str, Value>) -> Lowered<Vec<NodeId>> {
        let (mut nodes, mut taken) = (Vec::new(), HashSet::new());
        for name in &self.outputs {
            let value = &values[name.as_str()];
            require!(value.elements() > 0, "the output {name:?} has the empty shape {:?}", value.shape);
            if graph.is_whole(value) && graph[value.node].compute().is_some() && taken.insert(value.node) {
                nodes.push(value.node);
            } else {
                graph.operators.push("Copy".to_owned());
                nodes.push(graph.written_copy(value)?);
            }
        }
        Ok(nodes)
    }

    fn wire(&self, context: Context) -> Lowered<Network> {
        let Context { mut graph, values, mut notices, .. } = context;
        let outputs = self.output_nodes(&mut graph, &values)?;
        let (mut tensors, mut ids) = (Vec::new(), HashMap::new());
        let mut tensor = |id: NodeId| {
            *ids.entry(id).or_insert_with(|| {
                let node = &graph[id];
                tensors.push(TensorInfo {
                    dtype: node.dtype,
                    elements: node.elements(),
                    constant: node.constant().cloned(),
                });
                TensorId(tensors.len() - 1)
            })
        };
        let mut port = |name: &String, node: NodeId| {
            let Value { dtype, shape, .. } = values[name.as_str()].clone();
            Port { name: name.clone(), dtype, shape, tensor: tensor(node) }
        };
        let inputs = self.inputs.iter().map(|input| port(&input.name, values[input.name.as_str()].node)).collect();
        let ports = self.outputs.iter().zip(&outputs).map(|(name, &node)| port(name, node)).collect();
        let (mut tasks, mut calls, mut positions) = (Vec::new(), Vec::new(), HashMap::new());
        for group in fuse(&graph, &outputs) {
            let (task, sources) = group.task(&graph)?;
            let task = *positions.entry(task.key()).or_insert_with(|| {
                tasks.push(task);
                tasks.len() - 1
            });
            let inputs = sources.into_iter().map(&mut tensor).collect();
            calls.push(Call { task, inputs, outputs: vec![tensor(group.root())] });
        }
        notices.extend(self.notices.iter().cloned());
        let notices = notices.into_iter().collect();
        Ok(Network { name: self.name.clone(), inputs, outputs: ports, tensors, tasks, calls, notices })
    }
}
