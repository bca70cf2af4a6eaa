//! The operators of quantized models.
//!
//! Each decodes its inputs, applies the float operator, and encodes the result. Nothing is computed for a decoding: a
//! product finds the bytes behind it and sums integers, and any other reader widens them as it loads them. So a QDQ
//! file and a QOperator file become the same tasks.

mod coding;
mod dynamic;
mod layers;
mod nibbles;
mod products;

pub(super) use self::coding::{dequantize_linear, quantize_linear, through_bytes};
pub(super) use self::dynamic::dynamic_quantize_linear;
pub(super) use self::layers::{binary, choice, concat, embed_layer_norm, pool, softmax, unary};
pub(super) use self::nibbles::matmul_nbits;
pub(super) use self::products::{
    attention, conv, conv_integer, dynamic_matmul, gemm, matmul, matmul_integer, matmul_to_float,
};
