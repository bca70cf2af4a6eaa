//! Takes a model through its operators' lowerings, and tells what that shows of each value.

use std::collections::HashMap;

use foresee_program::DType;

use crate::constant::{Constant, Recipe};
use crate::error::{Fault, GraphError};
use crate::ir::Role;
use crate::model::Model;
use crate::onnx::Format;
use crate::ops::{self, Context};

/// What lowering finds out about one value.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Form {
    /// The element type, after widening.
    pub dtype: DType,
    /// The extent of each axis.
    pub shape: Vec<i64>,
    /// The axes from outermost to innermost in memory.
    pub order: Vec<usize>,
    /// The values, if no input changes them.
    pub constant: Option<Constant>,
}

impl Model {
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

    /// The form of each input, each constant, and each output of a needed node, by name.
    pub fn forms(&self) -> Result<HashMap<String, Form>, GraphError> {
        let mut context = self.lower()?;
        let mut forms = HashMap::new();
        for (name, value) in &context.values {
            let graph = &mut context.graph;
            let whole = match graph.is_constant(value) && !graph.is_whole(value) {
                true => graph.copy("copy", Role::Light, value).map_err(|fault| self.invalid(fault))?.node,
                false => value.node,
            };
            let constant = graph[whole].constant().map(|it| Constant::new(&value.shape, Recipe::Reshaped(it.clone())));
            let form = Form { dtype: value.dtype, shape: value.shape.clone(), order: value.order(), constant };
            forms.insert((*name).to_owned(), form);
        }
        Ok(forms)
    }

    /// The model with a constant in place of each node that computes one, if `is_chosen` takes its name.
    pub fn folded(mut self, is_chosen: impl Fn(&str) -> bool) -> Result<Self, GraphError> {
        let mut forms = self.forms()?;
        let mut nodes = Vec::new();
        for node in std::mem::take(&mut self.nodes) {
            let name =
                Some(&node.output).filter(|names| names.len() == 1 && is_chosen(&names[0])).map(|names| &names[0]);
            match name.and_then(|name| Some((name.clone(), forms.remove(name)?.constant?))) {
                Some(constant) => self.constants.push(constant),
                None => nodes.push(node),
            }
        }
        Ok(Self { nodes, ..self })
    }
}
