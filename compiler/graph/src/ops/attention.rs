//! Attention and rotary embeddings, in the same products and softmax that an unfused export would give.

use foresee_program::{BinaryOp, DType, MAX_ELEMENTS, Size, UnaryOp};

use super::Op;
use super::arithmetic::combine;
use super::indexing::check_ranges;
use super::matmul::{order_wanted, product, scaled};
use super::movement::{at_or, join};
use super::norm::exponentials;
use crate::error::{Lowered, refuse, require};
use crate::ir::{Formula, Graph, Index, Value};
use crate::shapes::{fixed, replaced, shape};

/// Swaps heads and sequence, in either direction.
pub(super) const SWAP: [usize; 4] = [0, 2, 1, 3];

/// An input as `[batch, heads, sequence, size]`. With three axes, the attribute `heads` parts its last.
fn in_heads(op: &Op, position: usize, heads: &str) -> Lowered<Value> {
    let x = op.input(position)?;
    match (&x.shape[..], op.optional_int(heads)?) {
        (&[_, count, _, _], stated) if x.elements() > 0 && stated.is_none_or(|n| count == n || n == 0) => Ok(x),
        (&[batch, sequence, hidden], Some(count @ 1..)) if x.elements() > 0 => {
            x.reshape(&shape![batch, sequence, count, hidden / count])?.permute(&SWAP)
        }
        (shape, stated) => refuse!("input {position} is {shape:?}, which does not fit {heads} = {stated:?}"),
    }
}

/// The inverse of [`in_heads`], if the first input has three axes.
pub(super) fn as_given(op: &Op, y: Value) -> Lowered<Value> {
    if op.input(0)?.rank() == 4 {
        return Ok(y);
    }
    y.permute(&SWAP)?.reshape(&[y.shape[0], y.shape[2], y.shape[1] * y.shape[3]])
}

/// Keys or values after those of earlier steps.
fn after_past(op: &mut Op, position: usize, past: usize) -> Lowered<Value> {
    let current = in_heads(op, position, "kv_num_heads")?;
    if op.optional(past).is_none() {
        return Ok(current);
    }
    let parts = [op.ranked(past, 4)?, current];
    join(op.graph, &parts, 2)
}

/// Keys or values with each head repeated for the query heads that share it.
pub(super) fn shared(x: &Value, heads: Size) -> Lowered<Value> {
    require!(heads % x.shape[1] == 0, "{heads} query heads cannot share {} heads of keys or values", x.shape[1]);
    x.view(&replaced(&x.shape, 1, heads), |axes| replaced(axes, 1, axes[1].div_mod(heads / x.shape[1]).0))
}

/// The scores with the mask added, and minus infinity where a key is out of sight. `None` if nothing masks.
fn masked(op: &mut Op, scores: &Value, past: Size) -> Lowered<Option<Value>> {
    let shape = &scores.shape;
    let causal = op.flag("is_causal", false)?;
    let window = |name| op.int(name, -1).map(|size| (size >= 0).then_some(size.min(MAX_ELEMENTS)));
    let left = window("left_window_size")?;
    let right = window("right_window_size")?;
    let right = if causal { Some(0) } else { right };
    let valid = op.optional(6).map(|counts| counts.reshape(&shape[..1])).transpose()?;
    let widen = |mask: Value| {
        mask.broadcast(&replaced(shape, 3, mask.shape.last().map_or(shape[3], |&keys| keys.min(shape[3]))))
    };
    let mask = op.optional(3).map(widen).transpose()?;
    if mask.is_none() && valid.is_none() && left.is_none() && right.is_none() {
        return Ok(None);
    }
    let masked = op.graph.compute("mask", shape, &scores.order(), |axes| {
        let key = Formula::from(&axes[3]);
        let valid = valid.map(|counts| counts.at(&axes[..1]));
        let query = valid.as_ref().map_or((axes[2].clone() + past).into(), |valid| valid - shape[2] + &axes[2]);
        let mut seen = vec![];
        seen.extend(valid.map(|valid| key.clone().lt(valid)));
        seen.extend(left.map(|size| (&query - size).le(&key)));
        seen.extend(right.map(|size| key.le(&query + size)));
        let mut score = scores.at(axes);
        match mask {
            Some(mask) if mask.dtype == DType::Bool => seen.push(at_or(&mask, axes, false.into())),
            Some(mask) => score = score + at_or(&mask, axes, f32::NEG_INFINITY.into()),
            None => {}
        }
        Formula::all(seen).select(score, f32::NEG_INFINITY)
    });
    masked.map(Some)
}

pub(super) fn attention(op: &mut Op) -> Lowered<Value> {
    // The softmax is as wide as the scores are held, which is never less than float32.
    op.irrelevant("softmax_precision");
    let q = in_heads(op, 0, "q_num_heads")?;
    let k = after_past(op, 1, 4)?;
    let v = after_past(op, 2, 5)?;
    let heads = q.shape[1];
    let past = op.optional(4).map_or(0.into(), |past| past.shape[2]);
    let scale = op.optional_float("scale")?.map_or(1.0 / (fixed(q.shape[3])? as f64).sqrt(), f64::from);
    let cap = op.float("softcap", 0.0)?;
    let raw = product(op.graph, &q, &shared(&k, heads)?.permute(&[0, 1, 3, 2])?, None)?;
    let raw = scaled(op.graph, &raw, scale)?;
    let capped = if cap == 0.0 {
        raw.clone()
    } else {
        op.graph.map("cap", [&raw], |[x]| (x / cap).unary(UnaryOp::Tanh) * cap)?
    };
    let masked = masked(op, &capped, past)?;
    let scores = masked.clone().unwrap_or_else(|| capped.clone());
    let [max, terms, sum] = exponentials(op.graph, &scores, 3)?;
    let weights = match masked {
        // Unlike Softmax, this operator gives zeros for a row that sees no key.
        Some(_) => op.graph.map("weights", [&terms, &sum, &max], |[term, sum, max]| {
            max.equals(f32::NEG_INFINITY).select(0.0, term / sum)
        })?,
        None => combine(op.graph, BinaryOp::Div, &terms, &sum)?,
    };
    let merges = op.input(0)?.rank() == 3;
    let order = if merges { Some(SWAP.to_vec()) } else { order_wanted(op, 4) };
    let y = product(op.graph, &weights, &shared(&v, heads)?, order)?;
    let shown = match op.int("qk_matmul_output_mode", 0)? {
        mode @ 0..4 => [raw, capped, scores, weights][mode as usize].clone(),
        mode => refuse!("qk_matmul_output_mode is {mode}, but must be 0 to 3"),
    };
    op.extra_outputs = vec![k, v, shown];
    as_given(op, y)
}

/// How the elements of each head are turned in pairs.
pub(super) struct Rotation {
    pub cos: Value,
    pub sin: Value,
    /// The row of the tables for each token. Without them, the tables have a row for each token.
    pub positions: Option<Value>,
    /// How many of a head's elements are turned.
    pub rotated: i64,
    pub interleaved: bool,
}

impl Rotation {
    /// Checks that the positions are rows of the tables.
    pub fn check(&self, op: &mut Op) -> Lowered<()> {
        let Some(ids) = &self.positions else { return Ok(()) };
        require!(ids.dtype == DType::I64, "the positions are {}, but must be integers", ids.dtype);
        check_ranges(op, ids, vec![(0.into(), self.cos.shape[0].min(self.sin.shape[0]) - 1)])
    }

    /// Turns `[batch, heads, sequence, size]`.
    pub fn apply(&self, graph: &mut Graph, x: &Value) -> Lowered<Value> {
        let Self { rotated, interleaved, .. } = *self;
        let size = fixed(x.shape[3])?;
        require!((2..=size).contains(&rotated) && rotated % 2 == 0, "cannot rotate {rotated} of {size} elements");
        let half = rotated / 2;
        let tokens = [x.shape[0], x.shape[2]];
        let positions = self.positions.as_ref().map(|ids| ids.broadcast(&tokens)).transpose()?;
        let table = |table: &Value| {
            require!(table.elements() > 0, "a table of angles is empty");
            let rows = if positions.is_some() { &table.shape[..1] } else { &tokens[..] };
            table.broadcast(&[rows, &shape![half]].concat())
        };
        let cos = table(&self.cos)?;
        let sin = table(&self.sin)?;
        graph.compute("rotate", &x.shape, &x.order(), |axes| {
            let within = axes[3].guarded(rotated);
            // Which pair an element is in, and whether it is the pair's second.
            let (high, low) = within.div_mod(if interleaved { 2 } else { half });
            let (pair, second, step) = if interleaved { (high, low, 1) } else { (low, high, half) };
            let token = [axes[0].clone(), axes[2].clone()];
            let angle = |table: &Value| match &positions {
                Some(ids) => table.at(&[Index::within(ids.at(&token), table.shape[0]), pair.clone()]),
                None => table.at(&[&token[..], std::slice::from_ref(&pair)].concat()),
            };
            let partner = |distance: i64| x.at(&replaced(axes, 3, (axes[3].clone() + distance).guarded(size)));
            let across = Formula::from(second).lt(1).select(partner(step).unary(UnaryOp::Neg), partner(-step));
            Formula::inside(&axes[3], rotated).select(x.at(axes) * angle(&cos) + across * angle(&sin), x.at(axes))
        })
    }
}

pub(super) fn rotary_embedding(op: &mut Op) -> Lowered<Value> {
    let x = in_heads(op, 0, "num_heads")?;
    let rotation = Rotation {
        cos: op.ranked(1, 2)?,
        sin: op.ranked(2, 2)?,
        positions: op.optional(3),
        rotated: Some(op.int("rotary_embedding_dim", 0)?).filter(|&size| size != 0).unwrap_or(fixed(x.shape[3])?),
        interleaved: op.flag("interleaved", false)?,
    };
    let y = rotation.apply(op.graph, &x)?;
    rotation.check(op)?;
    as_given(op, y)
}
