//! From a [`Model`] to an ONNX file.

use std::collections::HashSet;
use std::fs::Permissions;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use foresee_program::DType;
use prost::Message;
use prost::encoding::{bytes, float, int64};
use tempfile::NamedTempFile;

use super::storage::Storage;
use crate::GraphError;
use crate::model::Model;
use crate::onnx::Format;
use crate::onnx::proto::{
    Attribute, Dimension, EXTERNAL, Entry, ModelProto, NodeProto, OperatorSetId, ShapeProto, TensorProto,
};
use crate::onnx::proto::{TensorType, TypeProto, ValueInfo, attribute_kind as kind};

/// A model with more bytes of weights keeps all but its small ones in a file beside it.
const MAX_INLINE: u64 = 1 << 30;
/// A tensor of at most so many bytes stays inline, where tools that infer shapes can read it.
const SMALL: usize = 1024;
const PRODUCER: &str = "foresee";
/// The IR version of a built-in network's file, which is the one that goes with its opset.
const IR_VERSION: i64 = 9;

/// The numbers of the fields that are encoded by hand, from ONNX's schema.
mod field {
    pub const ATTRIBUTE_FLOAT: u32 = 2;
    pub const ATTRIBUTE_INT: u32 = 3;
    pub const NODE_ATTRIBUTE: u32 = 5;
    pub const GRAPH_NODE: u32 = 1;
    pub const GRAPH_NAME: u32 = 2;
    pub const GRAPH_INITIALIZER: u32 = 5;
    pub const GRAPH_INPUT: u32 = 11;
    pub const GRAPH_OUTPUT: u32 = 12;
    pub const MODEL_GRAPH: u32 = 7;
}

/// Adds `message` to `into` as the field `tag`.
fn nest(tag: u32, message: Vec<u8>, into: &mut Vec<u8>) {
    bytes::encode(tag, &message, into);
}

/// ONNX tells a zero from an absent value, which the derived encoder does not.
fn attribute(attribute: &Attribute) -> Vec<u8> {
    let mut encoded = attribute.encode_to_vec();
    match attribute.kind {
        kind::INT => int64::encode(field::ATTRIBUTE_INT, &attribute.i, &mut encoded),
        kind::FLOAT => float::encode(field::ATTRIBUTE_FLOAT, &attribute.f, &mut encoded),
        _ => {}
    }
    encoded
}

fn node(node: &NodeProto) -> Vec<u8> {
    let mut encoded = NodeProto { attribute: Vec::new(), ..node.clone() }.encode_to_vec();
    node.attribute.iter().for_each(|it| nest(field::NODE_ATTRIBUTE, attribute(it), &mut encoded));
    encoded
}

impl ModelProto {
    /// The content of its file.
    pub fn encoded(mut self) -> Vec<u8> {
        let mut graph = self.graph.take().unwrap_or_default();
        let nodes = std::mem::take(&mut graph.node);
        let mut of_graph = graph.encode_to_vec();
        nodes.iter().for_each(|it| nest(field::GRAPH_NODE, node(it), &mut of_graph));
        let mut encoded = self.encode_to_vec();
        nest(field::MODEL_GRAPH, of_graph, &mut encoded);
        encoded
    }
}

/// The passes of a loop share their nodes' names, which ONNX Runtime does not allow.
fn with_distinct_names(nodes: &[&NodeProto]) -> Vec<NodeProto> {
    let mut taken = HashSet::new();
    let distinct = |(position, &node): (usize, &&NodeProto)| {
        let mut name = node.name.clone();
        while !name.is_empty() && !taken.insert(name.clone()) {
            name = format!("{name}#{position}");
        }
        NodeProto { name, ..node.clone() }
    };
    nodes.iter().enumerate().map(distinct).collect()
}

/// A file that takes its name only when it is complete, and is removed if it never does.
struct Pending {
    path: PathBuf,
    file: NamedTempFile,
}

impl Pending {
    fn failed(path: &Path) -> impl Fn(std::io::Error) -> GraphError {
        move |cause| GraphError::Write { path: path.into(), cause }
    }

    fn create(path: PathBuf) -> Result<Self, GraphError> {
        // Renaming would put a file in the place of a device or a pipe.
        if path.exists() && !path.is_file() {
            return Err(Self::failed(&path)(std::io::Error::other("it is not a regular file")));
        }
        // The umask narrows these, as it does for any new file.
        let usual = Permissions::from_mode(0o666);
        let folder = path.parent().unwrap_or(&path);
        let file = tempfile::Builder::new().prefix(".foresee-pending").permissions(usual).tempfile_in(folder);
        Ok(Self { file: file.map_err(Self::failed(&path))?, path })
    }

    fn write(&mut self, content: &[u8]) -> Result<(), GraphError> {
        self.file.write_all(content).map_err(Self::failed(&self.path))
    }

    fn keep(self) -> Result<(), GraphError> {
        let failed = Self::failed(&self.path);
        self.file.as_file().sync_all().map_err(&failed)?;
        self.file.persist(&self.path).map(drop).map_err(|failure| failed(failure.error))
    }
}

impl Model {
    fn port(&self, name: &str, dtype: DType, shape: &[i64]) -> Vec<u8> {
        let elem_type = self.envelope.formats.get(name).copied().unwrap_or(Format::code_of(dtype));
        let dim = shape.iter().map(|&extent| Dimension { dim_value: Some(extent), dim_param: None }).collect();
        let tensor_type = Some(TensorType { elem_type, shape: Some(ShapeProto { dim }) });
        ValueInfo { name: name.into(), r#type: Some(TypeProto { tensor_type }) }.encode_to_vec()
    }

    /// Writes what the outputs need, with every dimension fixed. Over 1 GiB of weights go into `PATH.data`, or
    /// into `PATH.2.data` and so on if another file has that name.
    pub fn save(&self, path: &Path) -> Result<(), GraphError> {
        self.save_with_limit(path, MAX_INLINE)
    }

    /// A name for the weights of the file `path`. It is free, or holds the weights of an earlier save to `path` that
    /// this model does not come from.
    fn data_file(&self, path: &Path) -> Result<PathBuf, GraphError> {
        let earlier = Storage::of(path).ok().filter(|earlier| earlier.producer == PRODUCER);
        let earlier = earlier.map(|earlier| earlier.data_files).unwrap_or_default();
        let sources: Vec<PathBuf> = self.files()?.iter().filter_map(|file| file.canonicalize().ok()).collect();
        let is_source = |file: &Path| file.canonicalize().is_ok_and(|real| sources.contains(&real));
        let mut file = path.with_added_extension("data");
        for number in 2_u64.. {
            if file.symlink_metadata().is_err() || (earlier.contains(&file) && !is_source(&file)) {
                break;
            }
            file = path.with_added_extension(format!("{number}.data"));
        }
        Ok(file)
    }

    fn save_with_limit(&self, path: &Path, max_inline: u64) -> Result<(), GraphError> {
        let nodes = self.needed_nodes()?;
        let forms = self.forms()?;
        let mut graph = Vec::new();
        let read: HashSet<&String> = nodes.iter().flat_map(|node| &node.input).chain(&self.outputs).collect();
        let constants: Vec<_> = self.constants.iter().filter(|(name, _)| read.contains(name)).collect();
        let size =
            constants.iter().map(|(_, it)| it.shape().iter().product::<i64>() as u64 * it.dtype().bytes() as u64);
        let mut file = Pending::create(path.into())?;
        let mut data = (size.sum::<u64>() > max_inline).then(|| Pending::create(self.data_file(path)?)).transpose()?;

        with_distinct_names(&nodes).iter().for_each(|it| nest(field::GRAPH_NODE, node(it), &mut graph));
        nest(field::GRAPH_NAME, format!("{}.graph", self.name).into_bytes(), &mut graph);
        let mut offset = 0;
        for (name, constant) in constants {
            let (data_type, values) = constant.encoded()?;
            let mut tensor =
                TensorProto { name: name.clone(), dims: constant.shape().to_vec(), data_type, ..Default::default() };
            if let Some(data) = data.as_mut().filter(|_| values.len() > SMALL) {
                let location = data.path.file_name().unwrap_or_default().to_string_lossy().into_owned();
                let place =
                    [("location", location), ("offset", offset.to_string()), ("length", values.len().to_string())];
                tensor.external_data = place.map(|(key, value)| Entry { key: key.into(), value }).into();
                tensor.data_location = EXTERNAL;
                offset += values.len();
                data.write(&values)?;
            } else {
                tensor.raw_data = values;
            }
            nest(field::GRAPH_INITIALIZER, tensor.encode_to_vec(), &mut graph);
        }
        self.inputs
            .iter()
            .for_each(|it| nest(field::GRAPH_INPUT, self.port(&it.name, it.dtype, &it.shape), &mut graph));
        self.outputs
            .iter()
            .for_each(|it| nest(field::GRAPH_OUTPUT, self.port(it, forms[it].dtype, &forms[it].shape), &mut graph));

        let mut header = ModelProto { producer_name: PRODUCER.into(), ..self.envelope.header.clone() };
        // Before version 4 an initializer had to be an input too.
        header.ir_version = if header.opset_import.is_empty() { IR_VERSION } else { header.ir_version.max(4) };
        if header.opset_import.is_empty() {
            header.opset_import.push(OperatorSetId { domain: String::new(), version: self.opset });
        }
        let mut start = header.encode_to_vec();
        prost::encoding::encode_key(field::MODEL_GRAPH, prost::encoding::WireType::LengthDelimited, &mut start);
        prost::encoding::encode_varint(graph.len() as u64, &mut start);
        file.write(&start).and_then(|()| file.write(&graph))?;
        data.map_or(Ok(()), Pending::keep).and_then(|()| file.keep())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Network;

    fn small_model() -> Model {
        Model::open("squeezenet", &std::collections::BTreeMap::from([("size".to_owned(), 32)]).into()).unwrap()
    }

    #[test]
    fn a_saved_model_opens_with_the_same_tasks_and_weights_wherever_those_lie() {
        let folder = tempfile::tempdir().unwrap();
        let model = small_model();
        let weights = |network: &Network| {
            network.tensors.iter().filter_map(|it| Some(it.constant.as_ref()?.load().unwrap().data)).collect::<Vec<_>>()
        };
        for (limit, files) in [(MAX_INLINE, 1), (0, 2)] {
            let path = folder.path().join("net.onnx");
            model.save_with_limit(&path, limit).unwrap();
            let [saved, original] = [Model::open(path.to_str().unwrap(), &Default::default()).unwrap(), model.clone()]
                .map(|model| model.into_network().unwrap());
            assert!(saved.fingerprint() == original.fingerprint() && weights(&saved) == weights(&original));
            assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), files);
        }
    }

    #[test]
    fn saving_replaces_no_weights_but_those_of_the_file_that_it_replaces() {
        let folder = tempfile::tempdir().unwrap();
        let path = |name: &str| folder.path().join(name);
        let open = |name: &str| Model::open(path(name).to_str().unwrap(), &Default::default()).unwrap();
        let model = small_model();
        for _ in 0..2 {
            model.save_with_limit(&path("model.onnx"), 0).unwrap();
            assert_eq!(open("model.onnx").files().unwrap(), [path("model.onnx"), path("model.onnx.data")]);
        }

        std::fs::copy(path("model.onnx"), path("original.onnx")).unwrap();
        std::fs::write(path("model.onnx.2.data"), "mine").unwrap();
        open("original.onnx").save_with_limit(&path("model.onnx"), 0).unwrap();
        assert_eq!(open("model.onnx").files().unwrap(), [path("model.onnx"), path("model.onnx.3.data")]);
        assert_eq!(std::fs::read(path("model.onnx.2.data")).unwrap(), b"mine");
    }
}
