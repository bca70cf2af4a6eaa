//! Which files a model is stored in.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use prost::Message;

use crate::error::{Fault, GraphError, Lowered};
use crate::model::Model;
use crate::onnx::proto::{GraphProto, ModelProto, NodeProto, TensorProto};

/// What an ONNX file says of where it came from and where its weights lie.
pub(super) struct Storage {
    pub producer: String,
    /// The files of external data, whether or not they are there.
    pub data_files: BTreeSet<PathBuf>,
}

impl Storage {
    pub fn of(path: &Path) -> Result<Self, GraphError> {
        let unreadable = |cause| GraphError::Read { path: path.into(), cause };
        let content = bytes::Bytes::from(std::fs::read(path).map_err(unreadable)?);
        let model = ModelProto::decode(content).map_err(|error| unreadable(error.into()))?;
        let graph = model.graph.unwrap_or_default();
        let mut graphs = vec![graph];
        graphs.extend(model.functions.into_iter().map(|it| GraphProto { node: it.node, ..GraphProto::default() }));
        let nested = graphs.iter().flat_map(|graph| &graph.node).map(NodeProto::subgraphs).collect::<Lowered<Vec<_>>>();
        let nested = nested.map_err(|Fault(cause)| unreadable(std::io::Error::other(cause)))?;
        graphs.extend(nested.into_iter().flatten());
        let attributes = graphs.iter().flat_map(|graph| &graph.node).flat_map(|node| &node.attribute);
        let initializers = graphs.iter().flat_map(|graph| &graph.initializer);
        let tensors = initializers.chain(attributes.filter_map(|attribute| attribute.t.as_ref()));
        let data_file = |tensor: &TensorProto| {
            let location = tensor.external_data.iter().find(|entry| entry.key == "location")?;
            Some(path.with_file_name(&location.value))
        };
        Ok(Self { producer: model.producer_name, data_files: tensors.filter_map(data_file).collect() })
    }
}

impl Model {
    /// The ONNX file that it was read from, and that file's external data. A built-in network has no files.
    pub fn files(&self) -> Result<Vec<PathBuf>, GraphError> {
        let source = PathBuf::from(&self.source);
        if !source.is_file() {
            return Ok(Vec::new());
        }
        let data_files = Storage::of(&source)?.data_files;
        Ok([source].into_iter().chain(data_files).collect())
    }
}
