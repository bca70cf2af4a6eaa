//! A session's graph after ONNX Runtime's first optimizations, in ONNX's own messages.

use crate::Outcome;
use crate::ort::{Borrowed, Owned, ask, call, element_code, list, text};
use foresee_graph::operators::{Attribute, NodeProto, OperatorSetId, TensorProto, attribute_kind as kind};
use ort_sys::{OrtGraph, OrtNode, OrtOpAttr, OrtOpAttrType, OrtValueInfo};
use prost::Message;
use std::collections::{BTreeMap, HashSet};
use std::hash::{Hash, Hasher};
use std::ptr::{null, null_mut};

/// One axis of a value.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Extent {
    Fixed(i64),
    /// The name is empty if it has none.
    Named(String),
}

/// What ONNX Runtime knows of a tensor before a run. One whose rank it does not know has no axes here.
#[derive(Clone, Debug, Hash)]
pub struct Value {
    pub code: i32,
    pub shape: Vec<Extent>,
}

pub struct Node {
    pub proto: NodeProto,
    /// The values that its subgraphs read.
    pub captured: Vec<String>,
    /// Why it cannot be taken, if that shows before any lowering.
    pub objection: Option<String>,
}

#[derive(Default)]
pub struct Graph<'a> {
    pub opsets: Vec<OperatorSetId>,
    /// Producers first. Each has a name of its own.
    pub nodes: Vec<Node>,
    /// Whether it is a branch of an `If`.
    pub is_branch: bool,
    /// Those of a branch are the values that it reads from the graphs around it.
    pub inputs: Vec<String>,
    pub outputs: Vec<String>,
    pub constants: BTreeMap<String, Borrowed<'a>>,
    /// The tensors that are no constants.
    pub values: BTreeMap<String, Value>,
}

pub unsafe fn name_of(value: *const OrtValueInfo) -> Outcome<String> {
    if value.is_null() { Ok(String::new()) } else { Ok(text(ask!(GetValueInfoName(value))?)) }
}

unsafe fn type_of(value: *const OrtValueInfo) -> Outcome<Value> {
    let info = ask!(CastTypeInfoToTensorInfo(ask!(GetValueInfoTypeInfo(value))?))?;
    if info.is_null() {
        return Err("it is no tensor".into());
    }
    let sizes: Vec<i64> = list!(GetDimensionsCount, GetDimensions, info)?;
    let names = list!(GetDimensionsCount, GetSymbolicDimensions, info)?;
    let extent = |(size, name)| if size < 0 { Extent::Named(text(name)) } else { Extent::Fixed(size) };
    Ok(Value { code: element_code(info)?, shape: sizes.into_iter().zip(names).map(extent).collect() })
}

unsafe fn attribute(given: *const OrtOpAttr) -> Outcome<Attribute> {
    let name = text(ask!(OpAttr_GetName(given))?);
    let mut it = Attribute { name, ..Attribute::default() };
    let form = ask!(OpAttr_GetType(given))?;
    let bytes = || {
        let mut length = 0;
        // This first call fails for want of room, and says how much is needed.
        let _ = call!(ReadOpAttr(given, form, null_mut(), 0, &raw mut length));
        let mut words = vec![0_u64; length / 8 + 1];
        call!(ReadOpAttr(given, form, words.as_mut_ptr().cast(), size_of_val(&words[..]), &raw mut length))?;
        Outcome::Ok(bytemuck::cast_slice::<u64, u8>(&words)[..length].to_vec())
    };
    let ints = || bytes().map(|it| Vec::from_iter(it.as_chunks().0.iter().map(|&it| i64::from_ne_bytes(it))));
    let floats = || bytes().map(|it| Vec::from_iter(it.as_chunks().0.iter().map(|&it| f32::from_ne_bytes(it))));
    match form {
        OrtOpAttrType::ORT_OP_ATTR_INT => (it.kind, it.i) = (kind::INT, ints()?[0]),
        OrtOpAttrType::ORT_OP_ATTR_INTS => (it.kind, it.ints) = (kind::INTS, ints()?),
        OrtOpAttrType::ORT_OP_ATTR_FLOAT => (it.kind, it.f) = (kind::FLOAT, floats()?[0]),
        OrtOpAttrType::ORT_OP_ATTR_FLOATS => (it.kind, it.floats) = (kind::FLOATS, floats()?),
        OrtOpAttrType::ORT_OP_ATTR_STRING => (it.kind, it.s) = (kind::STRING, bytes()?.into()),
        OrtOpAttrType::ORT_OP_ATTR_STRINGS => {
            let bytes = bytes()?;
            let ended = bytes.split_inclusive(|&byte| byte == 0);
            (it.kind, it.strings) = (kind::STRINGS, ended.map(|it| it[..it.len() - 1].to_vec().into()).collect());
        }
        OrtOpAttrType::ORT_OP_ATTR_TENSOR => {
            let value = Owned(ask!(OpAttr_GetTensorAttributeAsOrtValue(given))?);
            let Borrowed { code, shape, bytes } = Borrowed::of(value.0)?;
            let raw_data = bytes.to_vec().into();
            (it.kind, it.t) =
                (kind::TENSOR, Some(TensorProto { dims: shape, data_type: code, raw_data, ..TensorProto::default() }));
        }
        _ => return Err("it has a subgraph".into()),
    }
    Ok(it)
}

impl Graph<'_> {
    /// The graph, and ONNX Runtime's handle of each node. Its constants last as long as `graph`.
    pub unsafe fn read(graph: *const OrtGraph) -> Outcome<(Self, Vec<*const OrtNode>)> {
        let count = ask!(Graph_GetNumOperatorSets(graph))?;
        let (mut domains, mut versions) = (vec![null(); count], vec![0; count]);
        call!(Graph_GetOperatorSets(graph, domains.as_mut_ptr(), versions.as_mut_ptr(), count))?;
        let opset = |(domain, version)| OperatorSetId { domain: text(domain), version };
        let mut read = Self { opsets: domains.into_iter().zip(versions).map(opset).collect(), ..Self::default() };
        read.inputs = read.note(list!(Graph_GetNumInputs, Graph_GetInputs, graph)?)?;
        read.outputs = read.note(list!(Graph_GetNumOutputs, Graph_GetOutputs, graph)?)?;
        let handles = list!(Graph_GetNumNodes, Graph_GetNodes, graph)?;
        let mut names = HashSet::new();
        for &handle in &handles {
            let mut node = read.node(handle)?;
            while node.proto.name.is_empty() || !names.insert(node.proto.name.clone()) {
                node.proto.name += &format!("#{}", read.nodes.len());
            }
            read.nodes.push(node);
        }
        read.is_branch = owner(graph)?.is_some();
        if read.is_branch {
            read.inputs = read.outer_values();
        }
        Ok((read, handles))
    }

    fn outer_values(&self) -> Vec<String> {
        let made: HashSet<&String> = self.nodes.iter().flat_map(|node| &node.proto.output).collect();
        self.values.keys().filter(|name| !made.contains(name)).cloned().collect()
    }

    /// Keeps what is known of `values`, and gives their names.
    unsafe fn note(&mut self, values: Vec<*const OrtValueInfo>) -> Outcome<Vec<String>> {
        let mut names = Vec::new();
        for value in values {
            let name = name_of(value)?;
            if !value.is_null() && ask!(ValueInfo_IsConstantInitializer(value))? {
                let constant = ask!(ValueInfo_GetInitializerValue(value)).and_then(|it| Borrowed::of(it));
                self.constants.extend(constant.map(|constant| (name.clone(), constant)));
            } else if !value.is_null() {
                self.values.extend(type_of(value).map(|it| (name.clone(), it)));
            }
            names.push(name);
        }
        Ok(names)
    }

    unsafe fn node(&mut self, node: *const OrtNode) -> Outcome<Node> {
        let attributes = list!(Node_GetNumAttributes, Node_GetAttributes, node)?;
        let (mut attribute, mut objection) =
            match attributes.into_iter().map(|it| attribute(it)).collect::<Outcome<Vec<_>>>() {
                Ok(attributes) => (attributes, None),
                Err(cause) => (Vec::new(), Some(cause.to_string())),
            };
        // They come from a hash table, whose order must not reach the cache's key.
        attribute.sort_by(|a, b| a.name.cmp(&b.name));
        if !text(ask!(Node_GetEpName(node))?).is_empty() {
            objection = Some("another provider has taken it".into());
        }
        let proto = NodeProto {
            name: text(ask!(Node_GetName(node))?),
            op_type: text(ask!(Node_GetOperatorType(node))?),
            domain: text(ask!(Node_GetDomain(node))?),
            input: self.note(list!(Node_GetNumInputs, Node_GetInputs, node)?)?,
            output: self.note(list!(Node_GetNumOutputs, Node_GetOutputs, node)?)?,
            attribute,
            overload: String::new(),
        };
        let captured = list!(Node_GetNumImplicitInputs, Node_GetImplicitInputs, node)?;
        Ok(Node { proto, captured: captured.into_iter().map(|it| name_of(it)).collect::<Outcome<_>>()?, objection })
    }

    pub fn hash(&self, hasher: &mut impl Hasher) {
        self.opsets.iter().map(|it| (&it.domain, it.version)).collect::<BTreeMap<_, _>>().hash(hasher);
        self.nodes.iter().for_each(|it| (it.proto.encode_to_vec(), &it.captured, &it.objection).hash(hasher));
        self.constants.iter().for_each(|(name, it)| (name, it.code, &it.shape, it.bytes).hash(hasher));
        (self.is_branch, &self.inputs, &self.outputs, &self.values).hash(hasher);
    }
}

/// The operator and the name of the node whose branch or body `graph` is.
pub unsafe fn owner(graph: *const OrtGraph) -> Outcome<Option<(String, String)>> {
    let node = ask!(Graph_GetParentNode(graph))?;
    if node.is_null() {
        return Ok(None);
    }
    Ok(Some((text(ask!(Node_GetOperatorType(node))?), text(ask!(Node_GetName(node))?))))
}

/// Whether the provider of this name has a node in `graph` already.
pub unsafe fn has_node_of(graph: *const OrtGraph, provider: &str) -> Outcome<bool> {
    for node in list!(Graph_GetNumNodes, Graph_GetNodes, graph)? {
        if text(ask!(Node_GetEpName(node))?) == provider {
            return Ok(true);
        }
    }
    Ok(false)
}
