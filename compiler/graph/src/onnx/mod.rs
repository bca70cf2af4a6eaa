//! The pieces of ONNX's format: its messages, its element types, and its ways to store a tensor.

mod external;
mod format;
pub(crate) mod proto;
mod tensor;

pub use self::external::Folder;
pub(crate) use self::format::Format;
pub(crate) use self::tensor::Stored;
