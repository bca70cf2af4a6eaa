//! The hashes by which a graph is known again. Datasets and output folders store them, so none may change.

use std::collections::HashMap;

use foresee_program::{DType, Tensor};
use xxhash_rust::xxh3::{Xxh3, xxh3_64};

use crate::constant::Constant;
use crate::error::{GraphError, Lowered};
use crate::model::Model;
use crate::onnx::proto::{Attribute, NodeProto};
use crate::ops::Context;

fn text(hash: u64) -> String {
    format!("{hash:016x}")
}

/// Adds the operator, and the activations that it names.
fn add_operator(hash: &mut Xxh3, node: &NodeProto) {
    hash.update(node.operator().as_bytes());
    node.attribute.iter().flat_map(|attribute| &attribute.strings).for_each(|text| hash.update(text));
}

/// The graph id of a network that Foresee defines. Its layers and tables follow its size, so only its name stays the
/// same.
pub(crate) fn id_of_name(name: &str) -> String {
    text(xxh3_64(name.as_bytes()))
}

/// The graph id of a file: a hash of the operators, their attributes and wiring, and the shapes of the weights.
///
/// It leaves out the extents of inputs and the values of constants, where an exporter writes the batch, the length and
/// the image size.
pub(crate) fn id_of_model(model: &Model) -> Result<String, GraphError> {
    let mut hash = Xxh3::new();
    let constants: HashMap<&str, _> = model.constants.iter().map(|(name, it)| (name.as_str(), it)).collect();
    // A value is known by the order in which it first appears.
    let mut numbers: HashMap<String, usize> = HashMap::new();
    let mut add_value = |hash: &mut Xxh3, name: &str| {
        let next = numbers.len();
        let number = *numbers.entry(name.into()).or_insert(next);
        let shape = constants.get(name).map(|constant| constant.shape());
        hash.update(format!("{number} {shape:?};").as_bytes());
    };
    for input in &model.inputs {
        add_value(&mut hash, &input.name);
        hash.update(format!("{} {};", input.dtype, input.shape.len()).as_bytes());
    }
    for node in model.needed_nodes()? {
        add_operator(&mut hash, node);
        for Attribute { name, f, i, s, t, floats, ints, .. } in &node.attribute {
            let shape = t.as_ref().map(|tensor| &tensor.dims);
            hash.update(format!("{name} {shape:?};").as_bytes());
            if node.op_type != "Constant" {
                hash.update(format!("{f} {i} {:?} {floats:?} {ints:?};", &s[..]).as_bytes());
            }
        }
        node.input.iter().chain(&node.output).for_each(|name| add_value(&mut hash, name));
        for graph in node.subgraphs().map_err(|fault| model.invalid(fault))? {
            graph.node.iter().for_each(|inner| add_operator(&mut hash, inner));
            graph.initializer.iter().for_each(|tensor| hash.update(format!("{:?};", tensor.dims).as_bytes()));
        }
    }
    model.functions.iter().flat_map(|function| &function.node).for_each(|inner| add_operator(&mut hash, inner));
    model.outputs.iter().for_each(|name| add_value(&mut hash, name));
    Ok(text(hash.digest()))
}

/// A hash of what `model` says, without names and without the values of weights. `context` holds its lowering.
pub(crate) fn graph_hash(model: &Model, context: &Context) -> Lowered<String> {
    let mut hash = Xxh3::new();
    // A value is known by the order in which it first appears, and is described then.
    let mut numbers: HashMap<&str, usize> = HashMap::new();
    let mut add_value = |hash: &mut Xxh3, name: &'_ str| {
        let Some((name, value)) = context.values.get_key_value(name) else { return hash.update(b"absent;") };
        let next = numbers.len();
        let number = *numbers.entry(name.as_str()).or_insert(next);
        hash.update(format!("{number} {} {:?};", context.formats[name].name, value.shape).as_bytes());
    };
    model.inputs.iter().for_each(|input| add_value(&mut hash, &input.name));
    model.dimensions.iter().for_each(|it| hash.update(format!("{}..{};", it.min, it.max).as_bytes()));
    model.limits.iter().for_each(|it| hash.update(format!("{it:?};").as_bytes()));
    let stored: HashMap<&str, &Constant> = model.constants.iter().map(|(name, it)| (name.as_str(), it)).collect();
    for node in model.sorted_nodes()? {
        add_operator(&mut hash, node);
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
    model.outputs.iter().for_each(|name| add_value(&mut hash, name));
    Ok(text(hash.digest()))
}
