//! The pieces of ONNX's format: its messages, its element types, its ways to store a tensor, and the order of nodes.

mod external;
mod format;
pub(crate) mod nodes;
pub(crate) mod proto;
mod tensor;

pub use self::external::Folder;
pub(crate) use self::format::Format;
pub(crate) use self::tensor::Stored;
