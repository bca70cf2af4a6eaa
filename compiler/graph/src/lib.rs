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
//! Each module uses only those above it. Most readers can start at `network`, and then go to `opening`.
//!
//! | module | its job |
//! |---|---|
//! | `error` | what can go wrong, and how a lowering refuses |
//! | `shapes` | checks shapes and axes |
//! | `onnx` | the pieces of the format: messages, element types, stored tensors, and the order of nodes |
//! | `refusal` | the one message that names every node that cannot be compiled |
//! | `routine` | the steps that are no tensor expressions: scans, sorts, scatters and checks of indices |
//! | `strided` | quick loops for transposing, scaling and multiplying weights |
//! | `narrowing` | quick loops for weights as bytes, halves and words |
//! | `constant` | weights as recipes, followed only when a library is built |
//! | `network` | the result: [`Network`], its tasks, tensors and calls |
//! | `ranges` | how a network changes with dimensions that have ranges |
//! | `evaluation` | runs a network call by call, as a reference |
//! | `outline` | a network without its weights, for timing on another machine |
//! | `ir` | the unfused graph: index algebra, layout, constant folding, fusion, and emitting tasks |
//! | `ops` | lowers each operator to views and tensor expressions; holds the one table of operators |
//! | `model` | a graph of ONNX operators, whether from a file or built in |
//! | `bindings` | what a user fixes: sizes, and the values of inputs |
//! | `lowering` | takes a model through `ops` |
//! | `structure` | writes out branches, loops, functions and sequences |
//! | `identity` | the hashes by which a graph is known again |
//! | `wiring` | turns the lowered and fused graph into a network's tensors and calls |
//! | `file` | reads a model from a file and binds its dimensions, and writes one |
//! | `builtin` | writes the built-in networks as models |
//! | `generate` | draws single tasks of every family, to broaden a dataset |
//! | `opening` | from what a user types to networks |
//! | `operators` | exports the model, for those who edit it |
//!
//! There is no pass for layout and none for folding. An operator's result is a *view* of a buffer, so a convolution
//! writes channels last and a transpose costs nothing; and a node that reads only constants becomes one as it is
//! added. Fusion then sees only tensor expressions, and knows no operator by name.

mod bindings;
mod builtin;
mod constant;
mod error;
mod evaluation;
mod file;
mod generate;
mod identity;
mod ir;
mod lowering;
mod model;
mod narrowing;
mod network;
mod onnx;
mod opening;
pub mod operators;
mod ops;
mod outline;
mod ranges;
mod refusal;
mod routine;
mod samples;
mod shapes;
mod strided;
mod structure;
mod wiring;

pub use bindings::{Bindings, Precision};
pub use builtin::builtin_names;
pub use constant::Constant;
pub use error::GraphError;
pub use evaluation::Evaluated;
pub use generate::{GENERATED, generated};
pub use network::{
    Call, Check, Guard, Network, Port, Repeat, RoutineCall, Step, Stretch, TensorId, TensorInfo, Window,
};
pub use opening::NetworkSource;
pub use ops::operator_names;
pub use outline::Outline;
pub use ranges::{Cache, Limit, Ranges, Signature};
pub use routine::Routine;
pub use structure::structure_names;
