//! A graph of ONNX operators, with the sizes of its inputs bound.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use foresee_program::{DType, Dimension, Size};

use crate::constant::Constant;
use crate::error::{Fault, GraphError, Lowered, require};
use crate::onnx::nodes::{Undefined, needed};
use crate::onnx::proto::{FunctionProto, ModelProto, NodeProto};
use crate::onnx::{Folder, Format};
use crate::ranges::Limit;
use crate::refusal::Refusal;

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
    /// The most that each extent can be.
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
    /// For each branch, loop or call that could not be written out, why not, by the name of its first output.
    pub refusals: HashMap<String, Vec<Refusal>>,
    /// The file's functions, until their calls have been written out.
    pub functions: Vec<FunctionProto>,
    /// The dimensions that were given ranges, what they must meet together, and the shapes of the inputs that vary.
    pub dimensions: Vec<Dimension>,
    pub limits: Vec<Limit>,
    pub varying: HashMap<String, Vec<Size>>,
    /// Whether products may round to bfloat16.
    pub allows_bfloat: bool,
}

impl Model {
    pub(crate) fn add_input(&mut self, name: String, dtype: DType, sizes: Vec<Size>) {
        let shape = sizes.iter().map(|extent| extent.most()).collect();
        if sizes.iter().any(|extent| extent.varies()) {
            self.varying.insert(name.clone(), sizes);
        }
        self.inputs.push(Input { name, dtype, shape });
    }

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
        needed(&self.nodes, given, &self.outputs, Undefined::Error)
    }
}
