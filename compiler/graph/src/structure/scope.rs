//! What the names of one graph stand for.

use std::collections::HashMap;

use crate::error::{Lowered, refuse};
use crate::model::Model;
use crate::onnx::nodes::check_depth;
use crate::onnx::proto::{Attribute, NodeProto};

/// What a name stands for. Tensors go by their names in the plain model.
#[derive(Clone, Debug)]
pub(super) enum Binding {
    Tensor(String),
    Sequence(Vec<String>),
    /// An input that is left out, or an empty optional.
    Absent,
}

pub(super) struct Scope<'a> {
    pub names: HashMap<String, Binding>,
    /// The graph around a subgraph. A function sees none.
    outer: Option<&'a Scope<'a>>,
    /// The attributes of the call that this lies in.
    attributes: &'a [Attribute],
    /// What the labels of its nodes start with: the calls that lead to them.
    pub prefix: String,
    pub depth: usize,
}

impl<'a> Scope<'a> {
    pub fn main(model: &Model) -> Self {
        let given = model.inputs.iter().map(|input| &input.name).chain(model.constants.iter().map(|(name, _)| name));
        let names = given.map(|name| (name.clone(), Binding::Tensor(name.clone()))).collect();
        Scope { names, outer: None, attributes: &[], prefix: String::new(), depth: 0 }
    }

    pub fn subgraph(&'a self, names: HashMap<String, Binding>) -> Lowered<Self> {
        let depth = self.depth + 1;
        check_depth(depth)?;
        Ok(Scope { names, outer: Some(self), attributes: self.attributes, prefix: self.prefix.clone(), depth })
    }

    /// The scope of a function that the node `label` calls with these `attributes`.
    pub fn call(&self, label: &str, attributes: &'a [Attribute], names: HashMap<String, Binding>) -> Lowered<Self> {
        let depth = self.depth + 1;
        check_depth(depth)?;
        Ok(Scope { names, outer: None, attributes, prefix: format!("{label}/"), depth })
    }

    pub fn get(&self, name: &str) -> Lowered<Binding> {
        match (self.names.get(name), self.outer) {
            _ if name.is_empty() => Ok(Binding::Absent),
            (Some(binding), _) => Ok(binding.clone()),
            (None, Some(outer)) => outer.get(name),
            (None, None) => refuse!("{name:?} is used, but nothing defines it"),
        }
    }

    /// `node` under its whole label, with the call's values in the attributes that refer to those. One that the call
    /// lacks is left out.
    pub fn resolved(&self, node: &NodeProto) -> NodeProto {
        let resolve = |attribute: &Attribute| {
            if attribute.ref_attr_name.is_empty() {
                return Some(attribute.clone());
            }
            let given = self.attributes.iter().find(|given| given.name == attribute.ref_attr_name)?;
            Some(Attribute { name: attribute.name.clone(), ..given.clone() })
        };
        let name = if self.depth == 0 { node.name.clone() } else { self.prefix.clone() + &node.label() };
        NodeProto { name, attribute: node.attribute.iter().filter_map(resolve).collect(), ..node.clone() }
    }
}
