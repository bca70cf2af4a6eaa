//! A network as ONNX operators, for those who edit it and write it out again.

pub use crate::lowering::Form;
pub use crate::model::{Envelope, Input, Model};
pub use crate::onnx::Folder;
pub use crate::onnx::proto::{Attribute, Entry, FunctionProto, NodeProto, OperatorSetId, TensorProto, int, ints};
pub use crate::refusal::Refusal;
