//! `GroupQueryAttention`, whose cache is filled to a length that each run gives.

use foresee_program::{DType, MAX_ELEMENTS, Size, UnaryOp};

use super::attention::{blended, in_heads, scores, thirds};
use super::plus;
use crate::error::{Lowered, require};
use crate::ir::{Formula, Graph, Index, Value};
use crate::ops::Op;
use crate::ops::attention::Rotation;
use crate::ops::indexing::check_ranges;
use crate::ops::movement::at_or;
use crate::shapes::{fixed, replaced, shape};

/// Refuses the settings for caches that are quantized or that slide, and for other softmaxes.
fn check_plain(op: &Op) -> Lowered<()> {
    op.only_default("causal", 1)?;
    op.only_default("qk_output", 0)?;
    op.only_default("sliding_window_cache", 0)?;
    require!(op.int("smooth_softmax", 0)? != 1, "smooth_softmax is not supported");
    op.choice("k_quant_type", &[("NONE", ())])?;
    op.choice("v_quant_type", &[("NONE", ())])?;
    // These act only with inputs that are refused.
    ["kv_cache_bit_width", "q_norm_epsilon", "k_norm_epsilon", "qk_norm_epsilon"]
        .iter()
        .for_each(|it| op.irrelevant(it));
    Ok(())
}

/// The new queries, keys and values, in heads.
fn projections(op: &Op) -> Lowered<[Value; 3]> {
    let heads = op.required_int("num_heads")?;
    let shared = op.required_int("kv_num_heads")?;
    require!(
        [heads, shared].iter().all(|count| (1..=MAX_ELEMENTS).contains(count)),
        "a count of heads is out of range"
    );
    let first = op.ranked(0, 3)?;
    let [q, k, v] = match op.optional(1) {
        Some(k) => [first, k, op.input(2)?],
        None => {
            let size = fixed(first.shape[2])? / (heads + 2 * shared);
            thirds(&first, [heads * size, shared * size, shared * size])?
        }
    };
    require!(k.shape == v.shape && k.shape.get(..2) == q.shape.get(..2), "the keys and values do not fit the queries");
    Ok([in_heads(&q, heads)?, in_heads(&k, shared)?, in_heads(&v, shared)?])
}

/// A cache of `capacity` tokens: the `earlier` ones of each sequence from `past`, then the `new` ones, then zeros.
fn cache(graph: &mut Graph, past: Option<Value>, new: &Value, earlier: &Value, capacity: Size) -> Lowered<Value> {
    let fits = |past: &Value| past.rank() == 4 && replaced(&past.shape, 2, 0) == replaced(&new.shape, 2, 0);
    require!(past.as_ref().is_none_or(fits), "the past does not fit new tokens of {:?}", new.shape);
    graph.generate("cache", &replaced(&new.shape, 2, capacity), |axes| {
        let token = Formula::from(&axes[2]) - earlier.at(&axes[..1]);
        let fresh = new.at(&replaced(axes, 2, Index::within(token.clone(), new.shape[2])));
        let kept = past.map_or(0.0.into(), |past| at_or(&past, axes, 0.0.into()));
        token.clone().lt(0).select(kept, token.lt(new.shape[2]).select(fresh, 0.0))
    })
}

pub(in crate::ops) fn group_query_attention(op: &mut Op) -> Lowered<Value> {
    check_plain(op)?;
    let [mut q, mut k, v] = projections(op)?;
    let batch = q.shape[0];
    let new = q.shape[2];
    let total = op.known_size(6)?;
    require!(total >= new && total <= MAX_ELEMENTS, "the total length {total} does not fit {new} new tokens");
    // The position of each sequence's last token. A prompt may end in padding, and later steps may not.
    let last = op.input(5)?.reshape(&[batch])?;
    require!(last.dtype == DType::I64, "the lengths are {}, but must be integers", last.dtype);
    let is_prompt = total == new;
    require!(is_prompt || total > new, "whether it reads a prompt changes with the sizes");
    check_ranges(op, &last, vec![(if is_prompt { 0.into() } else { new - 1 }, total - 1)])?;
    let earlier = op.graph.generate("earlier", &[batch], |axes| match is_prompt {
        true => 0.into(),
        false => (last.at(axes) + (-new + 1)).max(0).min(total - new),
    })?;
    let places = op.graph.generate("places", &[batch, new], |axes| earlier.at(&axes[..1]) + &axes[1])?;

    let interleaved = op.flag("rotary_interleaved", false)?;
    let tables = op.optional(7).zip(op.optional(8));
    let positions = op.optional(9).or(Some(places.clone()));
    if op.flag("do_rotary", false)? {
        require!(tables.is_some(), "do_rotary needs the tables of cosines and sines");
        let cos = op.ranked(7, 2)?;
        let rotation =
            Rotation { rotated: 2 * fixed(cos.shape[1])?, cos, sin: op.ranked(8, 2)?, positions, interleaved };
        q = rotation.apply(op.graph, &q)?;
        k = rotation.apply(op.graph, &k)?;
        rotation.check(op)?;
    }

    let [past_keys, past_values] = [3, 4].map(|position| op.optional(position));
    let capacity = past_keys.as_ref().and_then(|past| past.shape.get(2)).map_or(total, |&held| held.max(total));
    let keys = cache(op.graph, past_keys, &k, &earlier, capacity)?;
    let values = cache(op.graph, past_values, &v, &earlier, capacity)?;

    let mut scores = scores(op, &q, &keys.slice(2, 0, total, 1)?)?;
    let cap = op.float("softcap", 0.0)?;
    if cap > 0.0 {
        scores = op.graph.map("cap", [&scores], |[x]| (x / cap).unary(UnaryOp::Tanh) * cap)?;
    }
    let bias = op.optional(10);
    let scores = plus(op.graph, &scores, bias)?;
    let window = op.int("local_window_size", -1)?.min(MAX_ELEMENTS);
    let hidden = op.graph.generate("mask", &shape![batch, 1, new, total], |axes| {
        let key = Formula::from(&axes[3]);
        let query = places.at(&[axes[0].clone(), axes[2].clone()]).min(last.at(&axes[..1]).max(0));
        let is_near = if window > 0 { (&query - window).lt(&key) } else { true.into() };
        is_near.and(key.le(query)).select(0.0, f32::NEG_INFINITY)
    })?;
    let scores = plus(op.graph, &scores, Some(hidden))?;
    let y = blended(op.graph, &scores, &values.slice(2, 0, total, 1)?)?;
    op.extra_outputs = vec![keys, values];
    Ok(y)
}
