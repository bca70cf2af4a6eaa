//! The plain model so far, and what is known of its values.

use std::collections::{BTreeSet, HashMap, HashSet};

use foresee_program::{Scalar, Tensor};
use prost::Message;

use super::scope::{Binding, Scope};
use crate::constant::Constant;
use crate::error::{Lowered, refuse, require};
use crate::ir::Value;
use crate::model::Model;
use crate::onnx::proto::{Attribute, NodeProto, int, ints};
use crate::ops::Context;
use crate::refusal::Refusal;

pub(super) struct Flat {
    pub model: Model,
    /// The refusals that were met on the way to a value, since they were last taken.
    pub refusals: Vec<Refusal>,
    /// The position of the node or of the constant that gives each name.
    producers: HashMap<String, usize>,
    constants: HashMap<String, usize>,
    taken: HashSet<String>,
    /// The outputs of each node inside a subgraph, by what it computes.
    computed: HashMap<Vec<u8>, Vec<String>>,
    /// The nodes that something has been asked of.
    lowered: Context<'static>,
}

impl Flat {
    /// Starts from the inputs and the constants of `model`. The names of its nodes' outputs stay theirs.
    pub fn new(mut model: Model) -> Self {
        let nodes = std::mem::take(&mut model.nodes);
        let constants: HashMap<_, _> = model.constants.iter().enumerate().map(|(k, it)| (it.0.clone(), k)).collect();
        let given = model.inputs.iter().map(|input| &input.name).chain(constants.keys());
        let taken = given.cloned().chain(nodes.into_iter().flat_map(|node| node.output)).collect();
        let mut lowered = Context::new(model.opset, model.folder.clone(), &[], &[]);
        model.add_inputs(&mut lowered);
        let (refusals, producers, computed) = Default::default();
        Self { model, refusals, producers, constants, taken, computed, lowered }
    }

    pub fn into_model(self) -> Model {
        self.model
    }

    pub fn fresh_name(&mut self, stem: &str) -> String {
        let mut name = stem.to_owned();
        while !self.taken.insert(name.clone()) {
            name = format!("{name}#{}", self.taken.len());
        }
        name
    }

    pub fn constant(&mut self, stem: &str, constant: Constant) -> String {
        let name = self.fresh_name(stem);
        self.model.notices.extend(constant.format().notice());
        self.constants.insert(name.clone(), self.model.constants.len());
        self.model.constants.push((name.clone(), constant));
        name
    }

    pub fn integer(&mut self, value: i64) -> String {
        self.constant("integer", Constant::known(Tensor::i64(&[], vec![value])))
    }

    pub fn integers(&mut self, values: &[i64]) -> String {
        self.constant("integers", Constant::known(Tensor::i64(&[values.len() as i64], values.to_vec())))
    }

    pub fn truth(&mut self, value: bool) -> String {
        self.constant("truth", Constant::known(Tensor::bool(&[], vec![value])))
    }

    /// Adds `node` as it is.
    pub fn push(&mut self, node: NodeProto) {
        self.producers.extend(node.output.iter().map(|name| (name.clone(), self.model.nodes.len())));
        self.model.nodes.push(node);
    }

    /// Adds `node` with outputs of fresh names, and gives those. A node that computes what an earlier one does is left
    /// out, so a loop's invariants are computed once.
    pub fn add(&mut self, mut node: NodeProto) -> Vec<String> {
        // An output's name only says whether it is wanted.
        let wanted = node.output.iter().map(|name| if name.is_empty() { "" } else { "wanted" }.to_owned()).collect();
        let meaning = NodeProto { name: String::new(), output: wanted, ..node.clone() }.encode_to_vec();
        if let Some(outputs) = self.computed.get(&meaning) {
            return outputs.clone();
        }
        for name in node.output.iter_mut().filter(|name| !name.is_empty()) {
            *name = self.fresh_name(name);
        }
        let outputs = node.output.clone();
        self.computed.insert(meaning, outputs.clone());
        self.push(node);
        outputs
    }

    /// Adds a standard node with one output, as a part of the node `label`.
    pub fn operator(&mut self, label: &str, op_type: &str, input: Vec<String>, attribute: Vec<Attribute>) -> String {
        let output = vec![op_type.to_owned()];
        let node =
            NodeProto { name: label.into(), op_type: op_type.into(), input, output, attribute, ..Default::default() };
        self.add(node).swap_remove(0)
    }

    /// Element `index` along `axis`, without that axis.
    pub fn element(&mut self, label: &str, tensor: &str, axis: usize, index: i64) -> String {
        let index = self.integer(index);
        self.operator(label, "Gather", vec![tensor.into(), index], vec![int("axis", axis as i64)])
    }

    /// The tensors side by side along a new `axis`.
    pub fn stack(&mut self, label: &str, tensors: &[String], axis: i64) -> String {
        // The axes became an input at opset 13.
        let axes = (self.model.opset >= 13).then(|| self.integers(&[axis]));
        let attributes = Vec::from_iter(axes.is_none().then(|| ints("axes", &[axis])));
        let widen = |tensor: &String| {
            let inputs = [tensor].into_iter().chain(&axes).cloned().collect();
            self.operator(label, "Unsqueeze", inputs, attributes.clone())
        };
        let parts = tensors.iter().map(widen).collect();
        self.operator(label, "Concat", parts, vec![int("axis", axis)])
    }

    /// Lowers what `name` needs, and gives its value.
    pub fn value(&mut self, name: &str) -> Lowered<Value> {
        let mut nodes = BTreeSet::new();
        let mut pending = vec![name];
        while let Some(name) = pending.pop() {
            if name.is_empty() || self.lowered.values.contains_key(name) {
                continue;
            }
            match self.producers.get(name) {
                Some(&node) if nodes.insert(node) => {
                    pending.extend(self.model.nodes[node].input.iter().map(String::as_str))
                }
                Some(_) => {}
                None => self.lowered.add_constant(name, &self.model.constants[self.constants[name]].1)?,
            }
        }
        for node in nodes {
            let node = &self.model.nodes[node];
            let is_given = |name: &String| name.is_empty() || self.lowered.values.contains_key(name);
            require!(node.input.iter().all(is_given), "it depends on an output that is not supported");
            let refusals = self.model.try_node(&mut self.lowered, node);
            let is_refused = !refusals.is_empty();
            self.refusals.extend(refusals);
            require!(!is_refused, "it depends on a node that cannot be compiled");
        }
        let Some(value) = self.lowered.values.get(name) else { refuse!("the output {name:?} is not supported") };
        Ok(value.clone())
    }

    /// The elements of `name`, which a message calls `role`. They must not depend on the network's inputs.
    pub fn known(&mut self, name: &str, role: &str) -> Lowered<Tensor> {
        let value = self.value(name)?;
        if value.elements() == 0 || self.lowered.graph.is_constant(&value) {
            return self.lowered.graph.read(&value);
        }
        match self.deciding_inputs(name)[..] {
            [] => refuse!("{role} changes with the sizes, but must be the same over their ranges"),
            [input] => refuse!("{role} depends on the input {input:?}; fix that with --const {input}=VALUE"),
            ref inputs => refuse!("{role} depends on the inputs {inputs:?}; fix those with --const INPUT=VALUE"),
        }
    }

    /// The one element of what [`known`](Self::known) gives.
    pub fn scalar(&mut self, name: &str, role: &str) -> Lowered<Scalar> {
        let tensor = self.known(name, role)?;
        require!(tensor.elements() == 1, "{role} is {:?}, but must be one value", tensor.shape);
        Ok(tensor.at(0))
    }

    /// The network's inputs whose elements reach `name`, which has been lowered.
    fn deciding_inputs(&self, name: &str) -> Vec<&str> {
        let mut seen = HashSet::new();
        let mut pending = vec![name];
        while let Some(name) = pending.pop() {
            let varies = self.lowered.values.get(name).is_some_and(|value| !self.lowered.graph.is_constant(value));
            if varies && seen.insert(name) {
                let producer = self.producers.get(name).map(|&node| &self.model.nodes[node]);
                pending.extend(producer.into_iter().flat_map(|node| &node.input).map(String::as_str));
            }
        }
        self.model.inputs.iter().map(|input| input.name.as_str()).filter(|name| seen.contains(name)).collect()
    }

    /// Gives each of the model's outputs its name. A sequence becomes an output for each of its tensors.
    pub fn give_outputs(&mut self, scope: &Scope) -> Lowered<()> {
        for name in std::mem::take(&mut self.model.outputs) {
            let named: Vec<(String, String)> = match scope.get(&name)? {
                Binding::Tensor(tensor) => vec![(name, tensor)],
                Binding::Sequence(tensors) => {
                    self.model
                        .notices
                        .insert(format!("the sequence {name:?} is returned as {name}.0, {name}.1 and so on"));
                    let name = |(k, tensor)| (self.fresh_name(&format!("{name}.{k}")), tensor);
                    tensors.into_iter().enumerate().map(name).collect()
                }
                Binding::Absent => refuse!("the output {name:?} is an empty optional"),
            };
            for (name, tensor) in named {
                if name != tensor && !self.producers.contains_key(&name) {
                    let output = vec![name.clone()];
                    self.push(NodeProto {
                        op_type: "Identity".into(),
                        input: vec![tensor],
                        output,
                        ..Default::default()
                    });
                }
                self.model.outputs.push(name);
            }
        }
        Ok(())
    }
}
