//! The operators of `com.microsoft`, into which Optimum and ONNX Runtime fuse a graph.
//!
//! Each is taken apart into the stages that its unfused export would give. Fusion then cuts both files alike, and they
//! share their tasks.

mod attention;
mod grouped;
mod norm;
mod products;

pub(super) use self::attention::{attention, multi_head_attention, rotary_embedding};
pub(super) use self::grouped::group_query_attention;
pub(super) use self::norm::{embed_layer_norm, skip_layer_norm, skip_root_mean_square};
pub(super) use self::products::{conv, gelu, gemm, matmul, quick_gelu};

use foresee_program::BinaryOp;

use super::arithmetic::combine;
use crate::error::Lowered;
use crate::ir::{Graph, Value};

/// `x` plus an optional `addend`, which must broadcast to it.
pub(super) fn plus(graph: &mut Graph, x: &Value, addend: Option<Value>) -> Lowered<Value> {
    let Some(addend) = addend else { return Ok(x.clone()) };
    addend.broadcast(&x.shape)?;
    combine(graph, BinaryOp::Add, x, &addend.as_weight())
}
