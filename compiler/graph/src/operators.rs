//! A network as ONNX operators, for those who edit it and write it out again.

pub use crate::lowering::Form;
pub use crate::model::{Envelope, Input, Model};
pub use crate::onnx::Folder;
pub use crate::onnx::proto::{
    Attribute, Dimension, EXTERNAL, Entry, FunctionProto, GraphProto, ModelProto, NodeProto, OperatorSetId, ShapeProto,
    TensorProto, TensorType, TypeProto, ValueInfo, attribute_kind, int, ints,
};
pub use crate::refusal::Refusal;
