//! From an ONNX file to a [`Model`]: decoding, initializers and the binding of named dimensions.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use prost::Message;

use crate::constant::Constant;
use crate::dims::check_dims;
use crate::error::{Fault, GraphError, Lowered, refuse, require};
use crate::model::{Envelope, Input, Model};
use crate::onnx::proto::{GraphProto, ModelProto, TensorProto, ValueInfo};
use crate::onnx::{Folder, Format};
use crate::ops::{self, OPSETS};
use crate::shapes::volume;

/// Protobuf's own limit.
const MAX_FILE_BYTES: u64 = 2 << 30;

pub(crate) fn read(path: &Path, dims: &BTreeMap<String, i64>) -> Result<Model, GraphError> {
    let source = path.display().to_string();
    let unreadable = |cause| GraphError::Read { path: path.to_owned(), cause };
    let invalid = |Fault(cause)| GraphError::Invalid { network: source.clone(), cause };
    let (header, graph, opset) = load(path)?;
    ops::check_support(&source, &graph.node)?;
    let format = |port: &ValueInfo| Some((port.name.clone(), port.r#type.as_ref()?.tensor_type.as_ref()?.elem_type));
    // An element type of 0 is undefined.
    let formats = graph.input.iter().chain(&graph.output).filter_map(format).filter(|it| it.1 != 0).collect();
    let mut model = Model {
        envelope: Arc::new(Envelope { header, formats }),
        name: path.file_stem().unwrap_or_default().to_string_lossy().into_owned(),
        source: source.clone(),
        opset,
        folder: Arc::new(Folder::of(path).map_err(unreadable)?),
        outputs: graph.output.into_iter().map(|output| output.name).collect(),
        nodes: graph.node,
        ..Model::default()
    };
    let inputs = supplied(&graph.input, &graph.initializer);
    let declared = inputs.iter().map(|input| declaration(input)).collect::<Lowered<Vec<_>>>().map_err(invalid)?;
    let sizes = bind(&source, &declared, dims, &mut model.notices)?;
    for (input, (format, extents)) in inputs.iter().zip(declared) {
        let size = |extent| match extent {
            Extent::Fixed(size) => size,
            Extent::Named(name) => sizes[&name],
        };
        let shape: Vec<i64> = extents.into_iter().map(size).collect();
        volume(&shape).map_err(|Fault(cause)| invalid(Fault(format!("input {:?}: {cause}", input.name))))?;
        model.notices.extend(format.notice());
        model.inputs.push(Input { name: input.name.clone(), dtype: format.dtype, shape });
    }
    for tensor in &graph.initializer {
        let constant = Constant::stored(tensor, &model.folder)
            .map_err(|Fault(cause)| invalid(Fault(format!("initializer {:?}: {cause}", tensor.name))))?;
        model.notices.extend(constant.format().notice());
        model.constants.push((tensor.name.clone(), constant));
    }
    Ok(model)
}

/// The named dimensions of a file's inputs, each with whether it only ever leads.
pub(crate) fn dimensions(path: &Path) -> Result<BTreeMap<String, bool>, GraphError> {
    let invalid = |Fault(cause)| GraphError::Invalid { network: path.display().to_string(), cause };
    let (_, graph, _) = load(path)?;
    let declared = supplied(&graph.input, &graph.initializer).into_iter().map(declaration);
    let declared = declared.collect::<Lowered<Vec<_>>>().map_err(invalid)?;
    Ok(leads(&declared).into_iter().map(|(name, only_leads)| (name.into(), only_leads)).collect())
}

/// The inputs that a caller supplies. Before IR version 4 every initializer was listed as an input too.
fn supplied<'a>(inputs: &'a [ValueInfo], initializers: &[TensorProto]) -> Vec<&'a ValueInfo> {
    let initialized: HashSet<&str> = initializers.iter().map(|tensor| tensor.name.as_str()).collect();
    inputs.iter().filter(|input| !initialized.contains(input.name.as_str())).collect()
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
    // A graph of nothing but foreign operators names no standard opset, and is refused for its operators.
    let standard = model.opset_import.iter().find(|set| ops::is_standard(&set.domain));
    let opset = standard.map_or(*OPSETS.end(), |set| set.version);
    let first = OPSETS.start();
    let last = OPSETS.end();
    require!(opset <= *last, "its opset {opset} is newer than this version of Foresee, which reads {first} to {last}");
    require!(opset >= *first, "its opset {opset} is older than {first}; upgrade it with onnx.version_converter");
    Ok((model, graph, opset))
}

enum Extent {
    Fixed(i64),
    Named(String),
}

fn declaration(input: &ValueInfo) -> Lowered<(Format, Vec<Extent>)> {
    let name = &input.name;
    let Some(tensor) = input.r#type.as_ref().and_then(|kind| kind.tensor_type.as_ref()) else {
        refuse!("input {name:?} is not a tensor; sequences, maps and optionals are not supported");
    };
    let Some(shape) = &tensor.shape else { refuse!("input {name:?} has no declared shape") };
    let format =
        Format::of(tensor.elem_type.into()).map_err(|Fault(cause)| Fault(format!("input {name:?}: {cause}")))?;
    let extents = shape.dim.iter().enumerate().map(|(axis, dim)| match (dim.dim_value, &dim.dim_param) {
        (Some(size @ 0..), _) => Extent::Fixed(size),
        (_, Some(label)) if !label.is_empty() => Extent::Named(label.clone()),
        // A dimension without a name needs one, or nobody could bind it.
        _ => Extent::Named(format!("{name}:{axis}")),
    });
    Ok((format, extents.collect()))
}

/// For each named dimension, whether it is only ever an input's first.
fn leads(inputs: &[(Format, Vec<Extent>)]) -> BTreeMap<&str, bool> {
    let mut leads = BTreeMap::new();
    for (axis, extent) in inputs.iter().flat_map(|(_, extents)| extents.iter().enumerate()) {
        if let Extent::Named(name) = extent {
            *leads.entry(name.as_str()).or_insert(true) &= axis == 0;
        }
    }
    leads
}

/// A size for every named dimension.
fn bind(
    network: &str,
    inputs: &[(Format, Vec<Extent>)],
    dims: &BTreeMap<String, i64>,
    notices: &mut BTreeSet<String>,
) -> Result<BTreeMap<String, i64>, GraphError> {
    let leads = leads(inputs);
    check_dims(network, dims, &leads.keys().copied().collect::<Vec<_>>())?;
    let mut sizes = dims.clone();
    let mut unbound = Vec::new();
    for (name, only_leads) in leads.into_iter().filter(|(name, _)| !dims.contains_key(*name)) {
        if only_leads {
            notices.insert(format!("the dimension {name:?} is taken as 1; set it with --dim {name}=SIZE"));
            sizes.insert(name.to_owned(), 1);
        } else {
            unbound.push(format!("--dim {name}=SIZE"));
        }
    }
    if !unbound.is_empty() {
        let cause = format!("an input has a dimension without a size; bind it with {}", unbound.join(" "));
        return Err(GraphError::Dimension { network: network.to_owned(), cause });
    }
    Ok(sizes)
}
