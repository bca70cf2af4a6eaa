//! Pieces of a graph as ONNX files, which share one file of weights.

use crate::Outcome;
use crate::graph::{Extent, Graph};
use crate::partition::Piece;
use foresee_graph::operators::{
    Dimension, EXTERNAL, Entry, GraphProto, ModelProto, ShapeProto, TensorProto, TensorType, TypeProto, ValueInfo,
};
use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

pub const WEIGHTS: &str = "weights.bin";
/// ONNX Runtime infers shapes only from constants that are in the model's own file.
const MAX_INLINE_BYTES: usize = 1024;
/// The latest version of ONNX's format that ONNX Runtime 1.23 reads.
const IR_VERSION: i64 = 11;

/// A graph whose weights have been written.
pub struct Writer<'a> {
    graph: &'a Graph<'a>,
    constants: BTreeMap<&'a String, TensorProto>,
}

impl<'a> Writer<'a> {
    pub fn new(graph: &'a Graph<'a>, folder: &Path) -> Outcome<Self> {
        let file = File::create(folder.join(WEIGHTS))?;
        let mut offset = 0;
        let mut constants = BTreeMap::new();
        for (name, it) in &graph.constants {
            let mut proto = TensorProto {
                name: name.clone(),
                dims: it.shape.clone(),
                data_type: it.code,
                ..TensorProto::default()
            };
            if it.bytes.len() <= MAX_INLINE_BYTES {
                proto.raw_data = it.bytes.to_vec().into();
            } else {
                file.write_all_at(it.bytes, offset as u64)?;
                let place = [
                    ("location", WEIGHTS.into()),
                    ("offset", offset.to_string()),
                    ("length", it.bytes.len().to_string()),
                ];
                proto.external_data = place.into_iter().map(|(key, value)| Entry { key: key.into(), value }).collect();
                proto.data_location = EXTERNAL;
                offset += it.bytes.len().next_multiple_of(64);
            }
            constants.insert(name, proto);
        }
        Ok(Self { graph, constants })
    }

    /// Writes `piece` at `path`, which must lie beside the weights.
    pub fn write(&self, piece: &Piece, path: &Path) -> Outcome<()> {
        self.write_with(piece, path, |_| true)
    }

    /// Writes it with only the shapes that the session enforces, so that it takes whatever a run brings.
    pub fn write_loosely(&self, piece: &Piece, path: &Path) -> Outcome<()> {
        let has_axes = |name: &String| self.graph.values.get(name).is_some_and(|it| !it.shape.is_empty());
        self.write_with(piece, path, |name| !self.graph.is_branch && self.graph.inputs.contains(name) && has_axes(name))
    }

    fn write_with(&self, piece: &Piece, path: &Path, has_shape: impl Fn(&String) -> bool) -> Outcome<()> {
        let node = Vec::from_iter(piece.nodes.iter().map(|&position| self.graph.nodes[position].proto.clone()));
        let read: BTreeSet<&String> = node.iter().flat_map(|node| &node.input).collect();
        let graph = GraphProto {
            initializer: read.into_iter().filter_map(|name| self.constants.get(name).cloned()).collect(),
            input: piece.inputs.iter().map(|name| self.port(name, has_shape(name))).collect(),
            output: piece.outputs.iter().map(|name| self.port(name, false)).collect(),
            node,
            ..GraphProto::default()
        };
        let opset_import = self.graph.opsets.clone();
        let model = ModelProto { ir_version: IR_VERSION, graph: Some(graph), opset_import, ..ModelProto::default() };
        Ok(std::fs::write(path, model.encoded())?)
    }

    fn port(&self, name: &String, with_shape: bool) -> ValueInfo {
        let dimension = |extent: &Extent| match extent {
            Extent::Fixed(size) => Dimension { dim_value: Some(*size), dim_param: None },
            Extent::Named(name) => {
                Dimension { dim_value: None, dim_param: Some(name.clone()).filter(|it| !it.is_empty()) }
            }
        };
        let tensor_type = self.graph.values.get(name).map(|value| TensorType {
            elem_type: value.code,
            shape: with_shape.then(|| ShapeProto { dim: value.shape.iter().map(dimension).collect() }),
        });
        ValueInfo { name: name.clone(), r#type: tensor_type.map(|it| TypeProto { tensor_type: Some(it) }) }
    }
}
