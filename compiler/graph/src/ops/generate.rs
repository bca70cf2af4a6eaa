//! Operators whose results are constants.

use foresee_program::{DType, MAX_ELEMENTS, Size, Tensor};

use super::Op;
use crate::error::{Lowered, refuse, require};
use crate::ir::{Formula, Value};
use crate::onnx::Format;
use crate::shapes::shape;

pub(super) fn constant(op: &mut Op) -> Lowered<Value> {
    let tensor = if let Some(value) = op.tensor("value")? {
        return Ok(value);
    } else if let Some(value) = op.optional_float("value_float")? {
        Tensor::f32(&[], vec![value])
    } else if let Some(value) = op.optional_int("value_int")? {
        Tensor::i64(&[], vec![value])
    } else if let Some(values) = op.floats("value_floats")? {
        Tensor::f32(&[values.len() as i64], values)
    } else if let Some(values) = op.ints("value_ints")? {
        Tensor::i64(&[values.len() as i64], values)
    } else {
        refuse!("only dense numeric constants are supported");
    };
    op.graph.known(tensor)
}

pub(super) fn constant_of_shape(op: &mut Op) -> Lowered<Value> {
    let shape = op.required_sizes(0)?;
    let value = match op.tensor("value")? {
        Some(value) => value,
        None => op.graph.known(Tensor::f32(&[], vec![0.0]))?,
    };
    value.reshape(&[])?.broadcast(&shape)
}

pub(super) fn shape(op: &mut Op) -> Lowered<Value> {
    op.gives_positions(0);
    let shape = op.input(0)?.shape;
    let rank = shape.len() as i64;
    let clamp = |axis: i64| (if axis < 0 { axis + rank } else { axis }).clamp(0, rank) as usize;
    let extents = shape.get(clamp(op.int("start", 0)?)..clamp(op.int("end", rank)?)).unwrap_or_default();
    op.graph.known_sizes(&shape![extents.len() as i64], DType::I64, extents.to_vec())
}

pub(super) fn size(op: &mut Op) -> Lowered<Value> {
    op.gives_positions(0);
    let elements = op.input(0)?.elements();
    op.graph.known_sizes(&[], DType::I64, vec![elements])
}

/// How many steps a Range takes, or less than none.
fn range_steps(op: &mut Op) -> Lowered<f64> {
    if op.input(0)?.dtype == DType::I64 {
        // A float64 would lose the last digits of large integers.
        let [start, limit, delta] = [op.known_int(0)?, op.known_int(1)?, op.known_int(2)?].map(i128::from);
        require!(delta != 0, "delta is 0");
        return Ok(((limit - start) * delta.signum() + delta.abs() - 1).div_euclid(delta.abs()) as f64);
    }
    let numbers = [op.known_numbers(0)?, op.known_numbers(1)?, op.known_numbers(2)?];
    let [&[start], &[limit], &[delta]] = numbers.each_ref().map(Vec::as_slice) else {
        refuse!("start, limit and delta must each be one number");
    };
    require!(delta != 0.0, "delta is 0");
    Ok(((limit - start) / delta).ceil())
}

fn fixed_steps(op: &mut Op) -> Lowered<Size> {
    let count = range_steps(op)?;
    require!(count <= MAX_ELEMENTS as f64, "{count} is too many steps");
    Ok((count.max(0.0) as i64).into())
}

/// How many steps a Range takes, if it runs between integers of which one varies.
fn varying_steps(op: &mut Op) -> Lowered<Option<Size>> {
    if op.input(0)?.dtype != DType::I64 {
        return Ok(None);
    }
    let ends = [op.known_size(0)?, op.known_size(1)?];
    if !ends.iter().any(|end| end.varies()) {
        return Ok(None);
    }
    let delta = op.known_int(2)?;
    require!((1..=MAX_ELEMENTS.unsigned_abs()).contains(&delta.unsigned_abs()), "delta is {delta}");
    Ok(Some(((ends[1] - ends[0]) * delta.signum()).max(0).div_ceil(delta.abs())))
}

pub(super) fn range(op: &mut Op) -> Lowered<Value> {
    op.irrelevant("stash_type");
    let shape = [if let Some(count) = varying_steps(op)? { count } else { fixed_steps(op)? }];
    let start = op.input(0)?.reshape(&[])?;
    let delta = op.input(2)?.reshape(&[])?;
    op.graph.generate("range", &shape, |axes| Formula::from(&axes[0]).cast(start.dtype) * delta.at(&[]) + start.at(&[]))
}

pub(super) fn eye_like(op: &mut Op) -> Lowered<Value> {
    let x = op.input(0)?;
    let diagonal = op.int("k", 0)?;
    require!(x.rank() == 2, "the input is {:?}, but must be a matrix", x.shape);
    let format = op.optional_int("dtype")?.map_or(op.format(0), Format::of)?;
    op.gives(format);
    op.graph.generate("eye", &x.shape, |axes| (Formula::from(&axes[1]) - &axes[0]).equals(diagonal).cast(format.dtype))
}
