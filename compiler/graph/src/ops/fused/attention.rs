//! `Attention`, which projects its own input, `MultiHeadAttention`, which is given the projections, and rotation.

use foresee_program::{DType, MAX_ELEMENTS, Size};

use super::plus;
use crate::error::{Lowered, refuse, require};
use crate::ir::{Formula, Graph, Index, Value};
use crate::ops::Op;
use crate::ops::attention::{Rotation, SWAP, as_given, shared};
use crate::ops::matmul::{product, scaled};
use crate::ops::movement::join;
use crate::ops::norm::shares;
use crate::shapes::{fixed, shape};

/// `[batch, sequence, heads * size]` as `[batch, heads, sequence, size]`.
pub(super) fn in_heads(x: &Value, heads: i64) -> Lowered<Value> {
    let fits = x.rank() == 3 && x.elements() > 0 && heads > 0 && x.shape[2] % heads == 0;
    require!(fits, "cannot part {:?} into {heads} heads", x.shape);
    x.reshape(&shape![x.shape[0], x.shape[1], heads, x.shape[2] / heads])?.permute(&SWAP)
}

/// The scaled products of queries and keys, `[batch, heads, queries, keys]`.
pub(super) fn scores(op: &mut Op, q: &Value, k: &Value) -> Lowered<Value> {
    let stated = op.optional_float("scale")?.filter(|&scale| scale != 0.0);
    let scale = stated.map_or(1.0 / (fixed(q.shape[3])? as f64).sqrt(), f64::from);
    require!(k.rank() == 4 && k.elements() > 0 && k.shape[0] == q.shape[0], "the keys are {:?}", k.shape);
    let products = product(op.graph, q, &shared(k, q.shape[1])?.permute(&[0, 1, 3, 2])?, None)?;
    scaled(op.graph, &products, scale)
}

/// The values, blended by the softmax of `scores`, as `[batch, queries, heads * size]`.
pub(super) fn blended(graph: &mut Graph, scores: &Value, v: &Value) -> Lowered<Value> {
    let [batch, heads, queries, _] = scores.shape[..] else { unreachable!("scores have four axes") };
    require!(v.rank() == 4 && v.elements() > 0 && v.shape[0] == batch, "the values are {:?}", v.shape);
    let weights = shares(graph, scores, 3)?;
    let y = product(graph, &weights, &shared(v, heads)?, Some(SWAP.to_vec()))?;
    y.permute(&SWAP)?.reshape(&[batch, queries, heads * v.shape[3]])
}

/// What the mask at `position` adds to scores of this shape.
fn padding(op: &mut Op, position: usize, shape: &[Size]) -> Lowered<Option<Value>> {
    let filter = op.float("mask_filter_value", -10_000.0)?;
    let Some(mask) = op.optional(position) else { return Ok(None) };
    require!(mask.dtype == DType::I64, "the mask is {}, but must be integers", mask.dtype);
    let [batch, _, queries, keys] = shape[..] else { unreachable!("scores have four axes") };
    let added = |is_seen: Formula| is_seen.select(0.0, filter);
    let addend = match mask.shape[..] {
        // The end of each sequence, and perhaps the start of each after those.
        [count] if count == batch || count == batch * 2 => {
            op.graph.generate("mask", &shape![batch, 1, 1, keys], |axes| {
                let key = Formula::from(&axes[3]);
                let is_started =
                    if count == batch { true.into() } else { mask.at(&[axes[0].clone() + batch]).le(&key) };
                added(is_started.and(key.lt(mask.at(&axes[..1]))))
            })?
        }
        [_, _] | [_, _, _] => {
            let rows = if mask.rank() == 2 { 1.into() } else { queries };
            let mask = if mask.rank() == 2 { mask.reshape(&shape![mask.shape[0], 1, mask.shape[1]])? } else { mask };
            let mask = mask.broadcast(&[batch, rows, keys])?.reshape(&shape![batch, 1, rows, keys])?;
            op.graph.generate("mask", &mask.shape, |axes| added(Formula::from(0).lt(mask.at(axes))))?
        }
        _ => refuse!("a mask of shape {:?} is not supported", mask.shape),
    };
    Ok(Some(addend))
}

/// The scores with the mask and the bias at these positions, after `past` earlier tokens.
fn masked(op: &mut Op, scores: &Value, [mask, bias]: [usize; 2], past: Size) -> Lowered<Value> {
    let padding = padding(op, mask, &scores.shape)?;
    let bias = op.optional(bias);
    let scores = plus(op.graph, scores, bias)?;
    let scores = plus(op.graph, &scores, padding)?;
    if !op.flag("unidirectional", false)? || scores.shape[2] == 1 {
        return Ok(scores);
    }
    // A single query sees every key, also where a range allows more.
    let beyond = (-scores.shape[2] + 2).max(0) * scores.shape[3];
    op.graph.compute("causal", &scores.shape, &scores.order(), |axes| {
        Formula::from(&axes[3]).le(axes[2].clone() + past + beyond).select(scores.at(axes), f32::MIN)
    })
}

/// `current` after those of earlier steps.
fn after(graph: &mut Graph, past: Option<Value>, current: Value) -> Lowered<Value> {
    match past {
        Some(past) if past.rank() == 4 => join(graph, &[past, current], 2),
        Some(past) => refuse!("the past is {:?}, but must have 4 axes", past.shape),
        None => Ok(current),
    }
}

/// The three parts of the last axis of `x`, which have these `widths`.
pub(super) fn thirds(x: &Value, widths: [i64; 3]) -> Lowered<[Value; 3]> {
    let are_sound = widths.iter().all(|width| (1..=MAX_ELEMENTS).contains(width));
    require!(
        are_sound && x.shape.last() == Some(&widths.iter().sum::<i64>().into()),
        "cannot part {:?} into {widths:?}",
        x.shape
    );
    let part = |k: usize| x.slice(x.rank() - 1, widths[..k].iter().sum::<i64>(), widths[k], 1);
    Ok([part(0)?, part(1)?, part(2)?])
}

/// The three parts of the optional bias at `position`, each laid out alone.
fn biases(op: &mut Op, position: usize, widths: [i64; 3]) -> Lowered<[Option<Value>; 3]> {
    let Some(bias) = op.optional(position) else { return Ok([None, None, None]) };
    let [q, k, v] = thirds(&bias, widths)?.map(|part| op.graph.whole(&part));
    Ok([Some(q?), Some(k?), Some(v?)])
}

pub(in crate::ops) fn attention(op: &mut Op) -> Lowered<Value> {
    op.only_default("do_rotary", 0)?;
    op.irrelevant("rotary_embedding_dim");
    op.only_default("past_present_share_buffer", 0)?;
    let heads = op.required_int("num_heads")?;
    let x = op.ranked(0, 3)?;
    let weights = op.ranked(1, 2)?;
    let widths = match op.ints("qkv_hidden_sizes")?.unwrap_or_default()[..] {
        [] => [fixed(weights.shape[1])? / 3; 3],
        [q, k, v] => [q, k, v],
        ref other => refuse!("qkv_hidden_sizes is {other:?}, but must be three sizes"),
    };
    let mut projections = Vec::new();
    for (weights, bias) in thirds(&weights, widths)?.iter().zip(biases(op, 2, widths)?) {
        let products = product(op.graph, &x, weights, None)?;
        projections.push(in_heads(&plus(op.graph, &products, bias)?, heads)?);
    }

    // The past and the present each hold the keys and then the values.
    let past = op.optional(4);
    require!(past.as_ref().is_none_or(|past| past.rank() == 5 && past.shape[0] == 2), "the past must be [2, ..]");
    let half = |k: i64| past.as_ref().map(|past| past.slice(0, k, 1, 1)?.reshape(&past.shape[1..])).transpose();
    let k = after(op.graph, half(0)?, projections[1].clone())?;
    let v = after(op.graph, half(1)?, projections[2].clone())?;
    if k.shape == v.shape {
        let shape = [&shape![1], &k.shape[..]].concat();
        op.extra_outputs.push(join(op.graph, &[k.reshape(&shape)?, v.reshape(&shape)?], 0)?);
    }
    let scores = scores(op, &projections[0], &k)?;
    let scores = masked(op, &scores, [3, 5], k.shape[2] - x.shape[1])?;
    blended(op.graph, &scores, &v)
}

pub(in crate::ops) fn multi_head_attention(op: &mut Op) -> Lowered<Value> {
    let heads = op.required_int("num_heads")?;
    let inputs = [op.ranked(0, 3)?, op.ranked(1, 3)?, op.ranked(2, 3)?];
    let width = |x: &Value| if x.rank() == 4 { x.shape[1] * x.shape[3] } else { x.shape[2] }.most();
    let [q_bias, k_bias, v_bias] = biases(op, 3, inputs.each_ref().map(width))?;
    let q = in_heads(&plus(op.graph, &inputs[0], q_bias)?, heads)?;
    // Keys and values that come in heads are a cache, and have had their bias.
    let mut parted =
        |x: &Value, bias| if x.rank() == 4 { Ok(x.clone()) } else { in_heads(&plus(op.graph, x, bias)?, heads) };
    let new_keys = parted(&inputs[1], k_bias)?;
    let new_values = parted(&inputs[2], v_bias)?;
    let [past_keys, past_values] = [6, 7].map(|position| op.optional(position));
    let new = new_keys.shape[2];
    let k = after(op.graph, past_keys, new_keys)?;
    let v = after(op.graph, past_values, new_values)?;
    let scores = scores(op, &q, &k)?;
    let scores = masked(op, &scores, [4, 5], k.shape[2] - new)?;
    let y = blended(op.graph, &scores, &v)?;
    op.extra_outputs = vec![k, v, scores];
    Ok(y)
}

pub(in crate::ops) fn rotary_embedding(op: &mut Op) -> Lowered<Value> {
    op.only_default("is_packed_batching", 0)?;
    // ONNX Runtime reads it, and scales nothing.
    op.irrelevant("scale");
    let cos = op.ranked(2, 2)?;
    let rotated =
        Some(op.int("rotary_embedding_dim", 0)?).filter(|&size| size != 0).unwrap_or(2 * fixed(cos.shape[1])?);
    let heads = Some(op.int("num_heads", 0)?).filter(|&heads| heads != 0);
    let x = op.ranked(0, 3)?;
    let x = if x.rank() == 4 { x } else { in_heads(&x, heads.unwrap_or(fixed(x.shape[2])? / rotated.max(1)))? };
    let ids = op.input(1)?;
    let positions = match ids.rank() {
        // One number is the position of the first token.
        0 | 1 => {
            let first = ids.reshape(&[])?;
            op.graph.generate("positions", &x.shape[2..3], |axes: &[Index]| first.at(&[]) + &axes[0])?
        }
        _ => ids,
    };
    let interleaved = op.flag("interleaved", false)?;
    let rotation = Rotation { cos, sin: op.ranked(3, 2)?, positions: Some(positions), rotated, interleaved };
    let y = rotation.apply(op.graph, &x)?;
    rotation.check(op)?;
    as_given(op, y)
}
