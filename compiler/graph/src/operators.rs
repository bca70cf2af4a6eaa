//! A network as ONNX operators, for those who edit it and write it out again.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use foresee_program::DType;

use crate::constant::Recipe;
use crate::error::Fault;
use crate::ir::Role;
pub use crate::model::{Input, Model};
pub use crate::onnx::proto::{Attribute, Entry, NodeProto, TensorProto, int, ints};
pub use crate::onnx::{Envelope, Folder};
use crate::{Constant, GraphError, builtin, onnx};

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
    /// Opens what [`Network::open`](crate::Network::open) does.
    pub fn open(name_or_path: &str, dims: &BTreeMap<String, i64>) -> Result<Self, GraphError> {
        let path = Path::new(name_or_path);
        match builtin::find(name_or_path) {
            // An output folder is often named after its network, and must not hide it.
            Some(builtin) if !path.is_file() => builtin.model(dims),
            _ if path.extension().is_none() && matches!(path.try_exists(), Ok(false)) => {
                Err(GraphError::NotFound { name: name_or_path.to_owned() })
            }
            _ => onnx::read(path, dims),
        }
    }

    pub(crate) fn invalid(&self, Fault(cause): Fault) -> GraphError {
        GraphError::Invalid { network: self.source.clone(), cause }
    }

    /// The nodes that the outputs need, producers first.
    pub fn needed_nodes(&self) -> Result<Vec<&NodeProto>, GraphError> {
        self.sorted_nodes().map_err(|fault| self.invalid(fault))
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
