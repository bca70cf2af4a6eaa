//! From a lowered graph to a [`Network`]: a task for each group of nodes, and a tensor for each node between them.

use std::collections::{HashMap, HashSet};

use foresee_program::{Size, Task, TaskKey};

use crate::error::{GraphError, Lowered, require};
use crate::identity::graph_hash;
use crate::ir::{Definition, Graph, Group, NodeId, Part, fuse};
use crate::model::Model;
use crate::ops::{Context, Growing};
use crate::{
    Cache, Call, Check, Guard, Network, Port, Ranges, Repeat, RoutineCall, Signature, TensorId, TensorInfo, Window,
};

/// The most terms that one run may add up. A core takes minutes over them, and tuning runs a network dozens of times.
const MAX_TERMS: f64 = 1e13;
/// The most distinct tasks. Each is compiled and checked.
const MAX_TASKS: usize = 4096;

struct Wiring<'a> {
    graph: &'a Graph,
    network: Network,
    tensors: HashMap<NodeId, TensorId>,
    tasks: HashMap<TaskKey, usize>,
    /// The network gets its numbers from these at the end.
    ranges: Ranges,
}

impl Model {
    /// Lowers, fuses and wires it.
    pub fn into_network(self) -> Result<Network, GraphError> {
        network(&self, self.lower()?).map_err(|fault| self.invalid(fault))
    }
}

/// The network that `model` has been lowered to in `context`.
fn network(model: &Model, mut context: Context) -> Lowered<Network> {
    let graph_hash = graph_hash(model, &context)?;
    let has_half_floats = context.formats.values().any(|format| format.rounding().is_some());
    let outputs = output_nodes(model, &mut context)?;
    let Context { mut graph, values, formats, checks, mut notices, caches, .. } = context;
    notices.extend(model.outputs.iter().filter_map(|name| formats[name.as_str()].port_notice()));
    let roots: Vec<NodeId> = outputs.iter().copied().chain(checks.iter().map(|check| check.0)).collect();
    let exact_anchors = graph.withdraw_loose_alternatives(&roots);
    notices.extend(model.notices.iter().cloned());

    let notices = notices.into_iter().collect();
    let network = Network { name: model.name.clone(), graph_hash, has_half_floats, notices, ..Network::default() };
    let shapes = |names: Vec<&String>| names.into_iter().map(|name| values[name.as_str()].shape.clone()).collect();
    let cache = |cache: &Growing| {
        let input = model.inputs.iter().position(|input| input.name == cache.input)?;
        Some(Cache { input, output: model.outputs.iter().position(|name| *name == cache.output)?, axis: cache.axis })
    };
    let signature = Signature {
        dimensions: model.dimensions.clone(),
        limits: model.limits.clone(),
        inputs: shapes(model.inputs.iter().map(|input| &input.name).collect()),
        outputs: shapes(model.outputs.iter().collect()),
        caches: caches.iter().filter_map(cache).collect(),
    };
    let ranges = Ranges { values: signature.typical(), signature, ..Ranges::default() };
    require!(ranges.signature.allows(&ranges.values), "hardly any sizes lie in all of its ranges at once");
    let mut wiring = Wiring { graph: &graph, network, tensors: HashMap::new(), tasks: HashMap::new(), ranges };
    let mut port = |name: &String, node: NodeId| {
        let value = &values[name.as_str()];
        Port { name: name.clone(), dtype: value.dtype, shape: Vec::new(), tensor: wiring.tensor(node) }
    };
    let inputs = model.inputs.iter().map(|input| port(&input.name, values[input.name.as_str()].node)).collect();
    let outputs = model.outputs.iter().zip(outputs).map(|(name, node)| port(name, node)).collect();
    let mut results = Vec::new();
    for part in fuse(&graph, &roots) {
        match part {
            Part::Group(group) => {
                wiring.add_call(&group, &exact_anchors)?;
                results.push(group.root());
            }
            Part::Routine(id) => wiring.add_routine(id),
        }
    }
    require!(!results.is_empty(), "every output is empty");
    let repeats;
    (repeats, wiring.ranges.repeats) = self::repeats(&graph, &results);
    let checks = checks.into_iter().map(|(flag, message)| Check { flag: wiring.tensor(flag), message }).collect();
    let values = wiring.ranges.values.clone();
    let mut network = Network { inputs, outputs, repeats, checks, ranges: Some(wiring.ranges), ..wiring.network };
    network.resize(&values);
    network.ranges.take_if(|_| values.is_empty());
    check_work(&network).map(|()| network)
}

/// The graph's repeats as runs of calls, and how often each runs. `results` has the node that each call writes, in order.
fn repeats(graph: &Graph, results: &[NodeId]) -> (Vec<Repeat>, Vec<Size>) {
    let calls_before = |node: NodeId| results.partition_point(|&result| result < node);
    let repeats = graph
        .repeats
        .iter()
        .map(|(nodes, times)| (Repeat { calls: calls_before(nodes.start)..calls_before(nodes.end), times: 0 }, *times));
    repeats.filter(|(repeat, _)| !repeat.calls.is_empty()).unzip()
}

/// For each output a node of its own, in ONNX's layout and rounded to its type.
fn output_nodes(model: &Model, context: &mut Context) -> Lowered<Vec<NodeId>> {
    let Context { graph, values, formats, caches, .. } = context;
    let mut nodes = Vec::new();
    let mut taken = HashSet::new();
    for name in &model.outputs {
        let mut value = values[name.as_str()].clone();
        if caches.iter().any(|cache| cache.output == *name) && taken.insert(value.node) {
            nodes.push(value.node);
            continue;
        }
        if value.elements() == 0 {
            nodes.push(graph.space(&value.shape, value.dtype)?.node);
            continue;
        }
        let producer = || model.nodes.iter().filter(|node| node.output.contains(name)).map(|it| it.label()).collect();
        if let Some(rounding) = formats[name.as_str()].rounding() {
            graph.begin_operator("Cast", producer());
            let rounded = graph.map("round", [&value], |[x]| x.unary(rounding))?;
            value = graph.seamless(rounded);
        }
        if graph.is_whole(&value) && graph[value.node].compute().is_some() && taken.insert(value.node) {
            nodes.push(value.node);
        } else {
            graph.begin_operator("Copy", producer());
            nodes.push(graph.written_copy(&value)?);
        }
    }
    Ok(nodes)
}

fn check_work(network: &Network) -> Lowered<()> {
    let of_task = |task: &Task| -> f64 {
        let stages = task.dag().stages().iter();
        stages.map(|stage| stage.elements() as f64 * stage.reduce_extents().iter().product::<i64>() as f64).sum()
    };
    let of_tasks: Vec<f64> = network.tasks.iter().map(of_task).collect();
    let terms: f64 = network.total(|task| of_tasks[task]);
    require!(terms <= MAX_TERMS, "one run adds up {terms:.1e} terms, and the most is {MAX_TERMS:.0e}");
    Ok(())
}

impl Wiring<'_> {
    fn tensor(&mut self, id: NodeId) -> TensorId {
        if let Some(&tensor) = self.tensors.get(&id) {
            return tensor;
        }
        let node = &self.graph[id];
        let window = match &node.definition {
            Definition::Window(window, _) => Some(window),
            _ => self.graph.placed.get(&id),
        };
        let window = window.map(|&Window { whole, offset, stride }| {
            // The whole may be a window itself.
            let whole = self.tensor(whole);
            let outer = self.ranges.windows[whole.0].unwrap_or(Window { whole, offset: 0.into(), stride: 0.into() });
            Window { whole: outer.whole, offset: outer.offset + offset, stride: outer.stride + stride }
        });
        let constant = node.constant().cloned();
        self.network.tensors.push(TensorInfo { dtype: node.dtype, elements: 0, constant, window: None });
        self.ranges.elements.push(node.elements());
        self.ranges.windows.push(window);
        let tensor = TensorId(self.network.tensors.len() - 1);
        self.tensors.insert(id, tensor);
        tensor
    }

    fn all_tensors(&mut self, nodes: &[NodeId]) -> Vec<TensorId> {
        nodes.iter().map(|&id| self.tensor(id)).collect()
    }

    /// `exact_anchors` are those that have lost their alternatives.
    fn add_call(&mut self, group: &Group, exact_anchors: &[NodeId]) -> Lowered<()> {
        let (task, sources) = group.task(self.graph)?;
        let is_exact = group.anchor.is_some_and(|anchor| exact_anchors.contains(&anchor));
        let task = if is_exact { task.exact() } else { task }.at(&self.ranges.values);
        let task = *self.tasks.entry(task.key()).or_insert_with(|| {
            self.network.tasks.push(task);
            self.network.tasks.len() - 1
        });
        require!(task < MAX_TASKS, "it has more than {MAX_TASKS} distinct tasks, which is the most");
        let inputs = self.all_tensors(&sources);
        let outputs = vec![self.tensor(group.root())];
        let call = Call { task, inputs, outputs, nodes: group.node_names(self.graph) };
        if let Some((task, sources)) = group.guard(self.graph)? {
            let guard = Guard { task: task.at(&self.ranges.values), inputs: self.all_tensors(&sources) };
            self.network.guards.insert(self.network.calls.len(), guard);
        }
        self.network.calls.push(call);
        Ok(())
    }

    fn add_routine(&mut self, id: NodeId) {
        let Definition::Routine(routine, sources) = &self.graph[id].definition else { return };
        let inputs = self.all_tensors(sources);
        let output = self.tensor(id);
        let call = RoutineCall { after: self.network.calls.len(), routine: routine.at(&[]), inputs, output };
        self.ranges.routines.push(routine.clone());
        self.network.routines.push(call);
    }
}
