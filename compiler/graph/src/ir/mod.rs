//! The graph that operators lower into: one node for each tensor expression, before any is fused.
//!
//! Each module uses only those above it.
//!
//! | module | its job |
//! |---|---|
//! | `formula` | the value of one element, and index arithmetic that simplifies as it goes |
//! | `value` | a tensor as a view of a node, which is all there is to layout |
//! | `graph` | the nodes, and their roles in fusion |
//! | `fuse` | which nodes share a task |
//! | `attention` | the two products and the softmax between them as one task |
//! | `emit` | from a group of nodes to a task |
//! | `fold` | the recipe for a node that reads only constants |
//! | `blocks` | cuts long sums, so that they keep their digits |
//! | `build` | adds nodes: what the lowering of an operator calls |
//! | `sizes` | shapes as tensors, where they vary |
//! | `inline` | nodes that are written into their readers |
//! | `encoding` | values that come from bytes or halves |
//! | `recurrence` | windows on a buffer, and steps that are repeated over them |
//! | `sums` | reductions and means over a value's axes |
//! | `rounding` | which nodes may be rounded loosely |

mod attention;
mod blocks;
mod build;
mod emit;
mod encoding;
mod fold;
mod formula;
mod fuse;
mod graph;
mod inline;
mod recurrence;
mod rounding;
mod sizes;
mod sums;
mod value;

pub(crate) use self::encoding::Encoding;
pub(crate) use self::formula::{Formula, Index, NodeId};
pub(crate) use self::fuse::{Group, MAX_LOADS, Part, fuse};
pub(crate) use self::graph::{Alternative, Core, Definition, Graph, Rewrite, Role};
pub(crate) use self::sums::averages_exactly;
pub(crate) use self::value::Value;
