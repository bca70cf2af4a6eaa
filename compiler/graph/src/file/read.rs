//! From an ONNX file to a [`Model`]: decoding, inputs and initializers.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use prost::Message;

use super::sizes::{self, Declared, Given};
use crate::bindings::Bindings;
use crate::constant::Constant;
use crate::error::{Fault, GraphError, Lowered, refuse, require};
use crate::model::{Envelope, Model};
use crate::onnx::Folder;
use crate::onnx::nodes::{Undefined, needed};
use crate::onnx::proto::{GraphProto, ModelProto, ValueInfo, is_standard};
use crate::ops::OPSETS;
use crate::shapes::volume;
use crate::{refusal, structure};

/// Protobuf's own limit.
const MAX_FILE_BYTES: u64 = 2 << 30;

/// The model as its file has it, with any branches, loops and functions.
pub(crate) fn read(path: &Path, bindings: &Bindings) -> Result<Model, GraphError> {
    let (mut header, mut graph, opset) = load(path)?;
    let format = |port: &ValueInfo| Some((port.name.clone(), port.r#type.as_ref()?.tensor_type.as_ref()?.elem_type));
    // An element type of 0 is undefined.
    let formats = graph.input.iter().chain(&graph.output).filter_map(format).filter(|it| it.1 != 0).collect();
    let mut model = Model {
        functions: std::mem::take(&mut header.functions),
        envelope: Arc::new(Envelope { header, formats }),
        name: path.file_stem().unwrap_or_default().to_string_lossy().into_owned(),
        source: path.display().to_string(),
        opset,
        folder: Arc::new(Folder::of(path).map_err(|cause| GraphError::Read { path: path.to_owned(), cause })?),
        outputs: graph.output.iter().map(|output| output.name.clone()).collect(),
        nodes: std::mem::take(&mut graph.node),
        ..Model::default()
    };
    if let Err(error) = add_sources(&mut model, &graph, bindings) {
        // Nobody should have to find the right sizes for a file that is refused at any size.
        let needed = needed(&model.nodes, graph.given(), &model.outputs, Undefined::Captured).unwrap_or_default();
        refusal::check(&model.source, &structure::unsupported(needed, &model.functions))?;
        return Err(error);
    }
    Ok(model)
}

/// Gives `model` the inputs and the initializers of `graph`.
fn add_sources(model: &mut Model, graph: &GraphProto, bindings: &Bindings) -> Result<(), GraphError> {
    let declared = declared(graph, bindings).map_err(|fault| model.invalid(fault))?;
    let mut given = Given::new(&declared, bindings);
    let shapes = sizes::bind(&model.source, &declared, &mut given, &mut model.notices)?;
    model.dimensions = given.dimensions;
    model.limits = given.limits;
    for (Declared { name, format, .. }, shape) in declared.into_iter().zip(shapes) {
        volume(&shape).map_err(|Fault(cause)| model.invalid(Fault(format!("input {name:?}: {cause}"))))?;
        model.notices.extend(format.port_notice());
        model.add_input(name, format.dtype, shape);
    }
    // Of two initializers of one name, ONNX Runtime takes the later.
    let last: HashMap<&String, usize> = graph.initializer.iter().enumerate().map(|(k, it)| (&it.name, k)).collect();
    for (_, tensor) in graph.initializer.iter().enumerate().filter(|(k, tensor)| last[&tensor.name] == *k) {
        let constant = Constant::stored(tensor, &model.folder)
            .map_err(|Fault(cause)| model.invalid(Fault(format!("initializer {:?}: {cause}", tensor.name))))?;
        model.notices.extend(constant.format().notice());
        model.constants.push((tensor.name.clone(), constant));
    }
    Ok(())
}

/// Sizes with which the file opens: those of `dims` that it has, and `other` of each remaining name. That is told
/// whether the name only ever leads an input.
pub(crate) fn completed_dims(
    path: &Path,
    dims: &BTreeMap<String, i64>,
    other: impl Fn(bool) -> i64,
) -> Result<BTreeMap<String, i64>, GraphError> {
    let invalid = |Fault(cause)| GraphError::Invalid { network: path.display().to_string(), cause };
    let (_, graph, _) = load(path)?;
    let declared = declared(&graph, &dims.clone().into()).map_err(invalid)?;
    let free = sizes::free_names(&declared).into_iter().map(|(name, only_leads)| (name, other(only_leads)));
    Ok(free.chain(dims.clone().into_iter().filter(|(name, _)| sizes::has_dimension(&declared, name))).collect())
}

/// The inputs that a caller supplies. Before IR version 4 every initializer was listed as an input too.
fn declared(graph: &GraphProto, bindings: &Bindings) -> Lowered<Vec<Declared>> {
    let initialized: HashSet<&str> = graph.initializer.iter().map(|tensor| tensor.name.as_str()).collect();
    let supplied = graph.input.iter().filter(|input| !initialized.contains(input.name.as_str()));
    supplied.map(|input| Declared::of(input, bindings)).collect()
}

/// Reads and [`decode`]s a file.
fn load(path: &Path) -> Result<(ModelProto, GraphProto, i64), GraphError> {
    let unreadable = |cause| GraphError::Read { path: path.to_owned(), cause };
    let invalid = |Fault(cause)| GraphError::Invalid { network: path.display().to_string(), cause };
    let metadata = path.metadata().map_err(unreadable)?;
    if !metadata.is_file() || metadata.len() > MAX_FILE_BYTES {
        return Err(invalid(Fault("not an ONNX file, which is a regular file of at most 2 GiB".into())));
    }
    decode(std::fs::read(path).map_err(unreadable)?.into()).map_err(invalid)
}

/// The model without its graph, the graph, and its opset.
fn decode(bytes: Bytes) -> Lowered<(ModelProto, GraphProto, i64)> {
    require!(!bytes.is_empty(), "the file is empty");
    require!(!bytes.starts_with(b"version https://git-lfs"), "this is a Git LFS pointer; run `git lfs pull`");
    let mut model = match ModelProto::decode(bytes) {
        Ok(model) => model,
        Err(error) => refuse!("the file is truncated, or is not ONNX ({error})"),
    };
    let Some(graph) = model.graph.take() else { refuse!("the file is truncated, or is not ONNX (it holds no graph)") };
    require!(!model.opset_import.is_empty(), "the file is truncated, or is not ONNX (it names no opset)");
    require!(graph.sparse_initializer.is_empty(), "sparse initializers are not supported");
    // The nodes of functions will be the graph's own.
    for set in model.functions.iter().flat_map(|function| &function.opset_import) {
        if model.opset_import.iter().all(|known| known.domain != set.domain) {
            model.opset_import.push(set.clone());
        }
    }
    // A graph of nothing but foreign operators names no standard opset.
    let standard = model.opset_import.iter().find(|set| is_standard(&set.domain));
    let opset = standard.map_or(*OPSETS.end(), |set| set.version);
    let first = OPSETS.start();
    let last = OPSETS.end();
    require!(opset <= *last, "its opset {opset} is newer than this version of Foresee, which reads {first} to {last}");
    require!(opset >= *first, "its opset {opset} is older than {first}; upgrade it with onnx.version_converter");
    Ok((model, graph, opset))
}
