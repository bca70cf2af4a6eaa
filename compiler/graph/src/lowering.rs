//! Takes a model through its operators' lowerings, and tells what that shows of each value.

use std::collections::{HashMap, HashSet};

use foresee_program::DType;

use crate::constant::{Constant, Recipe};
use crate::error::GraphError;
use crate::ir::Role;
use crate::model::Model;
use crate::onnx::Format;
use crate::onnx::proto::NodeProto;
use crate::ops::{self, Context};
use crate::refusal::{self, Refusal};
use crate::shapes::{all_fixed, sized};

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
        let (context, refusals) = self.lower_most()?;
        refusal::check(&self.source, &refusals).map(|()| context)
    }

    /// The nodes that cannot be compiled. Behind one of them, only an unknown operator shows.
    pub fn refused(&self) -> Result<Vec<Refusal>, GraphError> {
        Ok(self.lower_most()?.1)
    }

    /// Lowers every node that can be, so that a refusal names all those that cannot.
    fn lower_most(&self) -> Result<(Context<'_>, Vec<Refusal>), GraphError> {
        let nodes = self.needed_nodes()?;
        let mut context = Context::new(self.opset, self.folder.clone(), &nodes, &self.outputs);
        context.dimensions = self.dimensions.len();
        context.graph.allows_bfloat = self.allows_bfloat;
        self.add_inputs(&mut context);
        for (name, constant) in &self.constants {
            context.add_constant(name, constant).map_err(|fault| self.invalid(fault))?;
        }
        let mut refusals = Vec::new();
        let mut missing = HashSet::new();
        for node in nodes {
            let is_blocked = node.input.iter().any(|name| missing.contains(name));
            let own = if is_blocked { self.refusals_before_lowering(node) } else { self.try_node(&mut context, node) };
            if is_blocked || !own.is_empty() {
                missing.extend(node.output.iter().filter(|name| !name.is_empty()));
            }
            refusals.extend(own);
        }
        Ok((context, refusals))
    }

    pub(crate) fn add_inputs(&self, context: &mut Context) {
        for input in &self.inputs {
            let shape = self.varying.get(&input.name).cloned().unwrap_or_else(|| sized(&input.shape));
            context.values.insert(input.name.clone(), context.graph.input(&shape, input.dtype));
            context.inputs.insert(input.name.clone());
            let declared = self.envelope.format(&input.name).filter(|format| format.dtype == input.dtype);
            context.formats.insert(input.name.clone(), declared.unwrap_or(Format::plain(input.dtype)));
        }
    }

    /// What can be said against `node` without its inputs.
    fn refusals_before_lowering(&self, node: &NodeProto) -> Vec<Refusal> {
        match node.output.first().and_then(|name| self.refusals.get(name)) {
            Some(refusals) => refusals.clone(),
            None if ops::supports(node) => Vec::new(),
            None => vec![Refusal::of_operator(node)],
        }
    }

    /// Adds `node`, whose inputs are all in `context`, or gives the reasons why not.
    pub(crate) fn try_node(&self, context: &mut Context, node: &NodeProto) -> Vec<Refusal> {
        let refusals = self.refusals_before_lowering(node);
        if !refusals.is_empty() {
            return refusals;
        }
        Vec::from_iter(ops::lower(context, node).err().map(|fault| Refusal::new(node, fault)))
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
            let shape = all_fixed(&value.shape).map_err(|fault| self.invalid(fault))?;
            let constant = graph[whole].constant().map(|it| Constant::new(&shape, Recipe::Reshaped(it.clone())));
            let form = Form { dtype: value.dtype, shape, order: value.order(), constant };
            forms.insert(name.clone(), form);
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
