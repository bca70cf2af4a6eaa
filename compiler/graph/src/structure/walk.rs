//! Goes through a graph's nodes, and into the subgraphs and functions that they run.

use std::collections::HashMap;

use super::flat::Flat;
use super::scope::{Binding, Scope};
use super::{callee, expansion, unsupported};
use crate::constant::Constant;
use crate::error::{Fault, Lowered, refuse, require};
use crate::onnx::nodes::{Undefined, needed};
use crate::onnx::proto::{FunctionProto, NodeProto, ValueInfo};
use crate::refusal::Refusal;

/// The most nodes that subgraphs and functions may be written out to. It also ends a loop that never would.
const MAX_NODES: usize = 1 << 17;

pub(super) struct Walker<'f> {
    pub flat: Flat,
    functions: &'f [FunctionProto],
    nodes_left: usize,
}

/// A node that is being written out.
pub(super) struct Site<'a> {
    pub node: NodeProto,
    pub label: String,
    pub inputs: Vec<Binding>,
    scope: &'a Scope<'a>,
}

/// A subgraph that is ready to run any number of times.
pub(super) struct Body {
    pub inputs: Vec<ValueInfo>,
    pub outputs: Vec<ValueInfo>,
    initializers: HashMap<String, Binding>,
    /// Those that the outputs need, producers first.
    nodes: Vec<NodeProto>,
}

impl Site<'_> {
    pub fn input(&self, position: usize) -> Binding {
        self.inputs.get(position).cloned().unwrap_or(Binding::Absent)
    }

    pub fn optional_tensor(&self, position: usize) -> Lowered<Option<String>> {
        match self.input(position) {
            Binding::Tensor(name) => Ok(Some(name)),
            Binding::Sequence(_) => refuse!("input {position} is a sequence, but must be a tensor"),
            Binding::Absent => Ok(None),
        }
    }

    pub fn tensor(&self, position: usize) -> Lowered<String> {
        self.optional_tensor(position)?.ok_or_else(|| Fault(format!("input {position} is missing")))
    }

    pub fn int(&self, name: &str) -> Option<i64> {
        self.node.find(name).map(|attribute| attribute.i)
    }
}

impl<'f> Walker<'f> {
    pub fn new(flat: Flat, functions: &'f [FunctionProto]) -> Self {
        Self { flat, functions, nodes_left: MAX_NODES }
    }

    /// Counts nodes that are about to be written.
    pub fn spend(&mut self, nodes: usize) -> Lowered<()> {
        self.nodes_left = self.nodes_left.saturating_sub(nodes);
        require!(self.nodes_left > 0, "writing out loops and functions takes more than {MAX_NODES} nodes");
        Ok(())
    }

    /// Writes out `nodes`, whose producers come first, and binds their outputs in `scope`.
    pub fn walk(&mut self, nodes: &[NodeProto], scope: &mut Scope) -> Lowered<()> {
        for node in nodes {
            let inputs = node.input.iter().map(|name| scope.get(name)).collect::<Lowered<_>>()?;
            let resolved = scope.resolved(node);
            let site = Site { label: resolved.label(), node: resolved, inputs, scope };
            let outputs = match self.outputs(&site) {
                Ok(outputs) => outputs,
                // The outermost node answers for a loop that is too long.
                Err(fault) if self.nodes_left == 0 && scope.depth > 0 => return Err(fault),
                Err(fault) => self.refuse(&site, fault),
            };
            scope.names.extend(node.output.iter().cloned().zip(outputs));
        }
        Ok(())
    }

    fn outputs(&mut self, site: &Site) -> Lowered<Vec<Binding>> {
        let outputs = if let Some(function) = callee(&site.node, self.functions) {
            self.call(site, &self.functions[function])?
        } else if let Some(expand) = expansion(&site.node) {
            expand(self, site)?
        } else if site.node.operator() == "Identity" {
            // It passes sequences on too.
            vec![site.input(0)]
        } else {
            let tensor = |position| Ok(site.optional_tensor(position)?.unwrap_or_default());
            let input = (0..site.inputs.len()).map(tensor).collect::<Lowered<_>>()?;
            self.write(site, NodeProto { input, ..site.node.clone() })
        };
        let wanted = site.node.output.len();
        require!(outputs.len() >= wanted, "it has {wanted} outputs, but gives only {}", outputs.len());
        Ok(outputs)
    }

    fn write(&mut self, site: &Site, node: NodeProto) -> Vec<Binding> {
        let outputs = if site.scope.depth > 0 {
            self.flat.add(node)
        } else {
            self.flat.push(node);
            site.node.output.clone()
        };
        outputs.into_iter().map(Binding::Tensor).collect()
    }

    /// Leaves a stand-in for a node that cannot be written out. It is an error only if an output turns out to need it.
    fn refuse(&mut self, site: &Site, fault: Fault) -> Vec<Binding> {
        let mut refusals = std::mem::take(&mut self.flat.refusals);
        refusals.push(Refusal::new(&site.node, fault));
        // What a function holds is named where it is written out, and under its call's label.
        if callee(&site.node, self.functions).is_none() {
            refusals.extend(unsupported([&site.node], self.functions));
        }

        let tensors = |binding: &Binding| match binding {
            Binding::Tensor(name) => vec![name.clone()],
            Binding::Sequence(names) => names.clone(),
            Binding::Absent => Vec::new(),
        };
        let captured = site.node.captured(0).unwrap_or_default();
        let captured: Vec<Binding> = captured.iter().filter_map(|name| site.scope.get(name).ok()).collect();
        let input = site.inputs.iter().chain(&captured).flat_map(tensors).collect();
        let output: Vec<String> = site.node.output.iter().map(|_| self.flat.fresh_name("refused")).collect();
        self.flat.model.refusals.extend(output.first().map(|first| (first.clone(), refusals)));
        self.flat.push(NodeProto { input, output: output.clone(), attribute: Vec::new(), ..site.node.clone() });
        output.into_iter().map(Binding::Tensor).collect()
    }

    fn call(&mut self, site: &Site, function: &FunctionProto) -> Lowered<Vec<Binding>> {
        let given = site.inputs.len();
        require!(
            given <= function.input.len(),
            "it has {given} inputs, but its function takes {}",
            function.input.len()
        );
        self.spend(function.node.len() + 1)?;
        // The call's own attributes come first, and so hide the defaults.
        let attributes = [&site.node.attribute[..], &function.attribute_proto].concat();
        let names = function.input.iter().enumerate().map(|(k, name)| (name.clone(), site.input(k))).collect();
        let mut scope = site.scope.call(&site.label, &attributes, names)?;
        let nodes = needed(&function.node, function.input.iter(), &function.output, Undefined::Error)?;
        self.walk(&nodes.into_iter().cloned().collect::<Vec<_>>(), &mut scope)?;
        function.output.iter().map(|name| scope.get(name)).collect()
    }

    /// The subgraph in the attribute `name`.
    pub fn body(&mut self, site: &Site, name: &str) -> Lowered<Body> {
        let graph = site.node.find(name).map(|attribute| attribute.graph()).transpose()?.flatten();
        let Some(graph) = graph else { refuse!("the subgraph {name:?} is missing") };
        require!(graph.sparse_initializer.is_empty(), "sparse initializers are not supported");
        self.spend(graph.initializer.len())?;
        let mut initializers = HashMap::new();
        for tensor in &graph.initializer {
            let constant = Constant::stored(tensor, &self.flat.model.folder)
                .map_err(|Fault(cause)| Fault(format!("initializer {:?}: {cause}", tensor.name)))?;
            initializers.insert(tensor.name.clone(), Binding::Tensor(self.flat.constant(&tensor.name, constant)));
        }
        let outputs: Vec<String> = graph.output.iter().map(|output| output.name.clone()).collect();
        let nodes = needed(&graph.node, graph.given(), &outputs, Undefined::Captured)?.into_iter().cloned().collect();
        let inputs = graph.input.into_iter().filter(|input| !initializers.contains_key(&input.name));
        Ok(Body { inputs: inputs.collect(), outputs: graph.output, initializers, nodes })
    }

    /// Writes out one pass through `body`, and gives its outputs.
    pub fn run(&mut self, site: &Site, body: &Body, inputs: Vec<Binding>) -> Lowered<Vec<Binding>> {
        let taken = body.inputs.len();
        require!(inputs.len() == taken, "its subgraph takes {taken} inputs, but is given {}", inputs.len());
        self.spend(body.nodes.len() + 1)?;
        let names =
            body.initializers.clone().into_iter().chain(body.inputs.iter().map(|input| input.name.clone()).zip(inputs));
        let mut scope = site.scope.subgraph(names.collect())?;
        self.walk(&body.nodes, &mut scope)?;
        body.outputs.iter().map(|output| scope.get(&output.name)).collect()
    }
}
