//! Networks: ONNX import, built-in networks, and fusion into tasks.
//!
//! ```
//! use foresee_graph::Network;
//! use foresee_program::FamilyRule;
//!
//! let dims = [("batch".to_owned(), 4)].into();
//! let network = Network::open("resnet18", &dims)?; // or the path of an ONNX file
//! assert_eq!(network.inputs[0].shape, [4, 3, 224, 224]);
//!
//! let is_conv = |&task: &usize| FamilyRule::CoreOp.family(&network.tasks[task]) == "conv";
//! let convolutions: u32 = (0..network.tasks.len()).filter(is_conv).map(|task| network.weight(task)).sum();
//! assert_eq!(convolutions, 20);
//! # Ok::<(), foresee_graph::GraphError>(())
//! ```
//!
//! # Reading guide
//!
//! | module | its job |
//! |---|---|
//! | `network` | the result: [`Network`], its tasks, tensors and calls |
//! | `opening` | from what a user types to networks: names, sizes, and the identity of a graph |
//! | `onnx` | decodes a file, binds its dimensions and bounds its external data |
//! | `builtin` | writes the built-in networks as ONNX operators |
//! | `generate` | draws single tasks of every family, to broaden a dataset |
//! | `model` | takes any of them through the steps below |
//! | `operators` | the same as ONNX operators, to edit and to write out |
//! | `ops` | lowers each operator to views and tensor expressions; holds the one table of operators |
//! | `ir` | the unfused graph: index algebra, layout, constant folding, fusion, and emitting tasks |
//! | `wiring` | turns the fused graph into a network's tensors and calls |
//! | `routine` | the steps that are no tensor expressions: scans, sorts, scatters and checks of indices |
//! | `constant` | weights as recipes, followed only when a library is built |
//! | `outline` | a network without its weights, for timing on another machine |
//!
//! There is no pass for layout and none for folding. An operator's result is a *view* of a buffer, so a convolution
//! writes channels last and a transpose costs nothing; and a node that reads only constants becomes one as it is
//! added. Fusion then sees only tensor expressions, and knows no operator by name.

mod builtin;
mod constant;
mod error;
mod generate;
mod ir;
mod model;
mod network;
mod onnx;
mod opening;
pub mod operators;
mod ops;
mod outline;
mod routine;
mod strided;
mod wiring;

pub use builtin::builtin_names;
pub use constant::Constant;
pub use error::GraphError;
pub use generate::generated;
pub use network::{Call, Check, Guard, Network, Port, RoutineCall, Step, TensorId, TensorInfo};
pub use opening::NetworkSource;
pub use ops::operator_names;
pub use outline::Outline;
pub use routine::Routine;
