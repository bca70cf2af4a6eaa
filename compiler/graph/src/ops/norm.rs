//! Normalizations and softmax. Each is spelt in light nodes and sweeps, which fusion gathers into one task.

use foresee_program::{BinaryOp, DType, ReduceOp, Size, UnaryOp};

use super::Op;
use super::arithmetic::combine;
use super::element::convert;
use super::movement::at_or;
use super::pool::{lp_norm, lp_order};
use super::reduce::position_of;
use super::shape::as_matrix;
use super::slide::Convolution;
use crate::error::{Lowered, require};
use crate::ir::{Core, Formula, Graph, Role, Value};
use crate::onnx::Format;
use crate::shapes::{axes_in, replaced, shape};

/// `x * scale + bias`, where both broadcast to `x`.
pub(super) fn affine(graph: &mut Graph, x: &Value, scale: &Value, bias: Option<&Value>) -> Lowered<Value> {
    let scaled = combine(graph, BinaryOp::Mul, x, &scale.as_weight())?;
    let y = bias.map_or(Ok(scaled.clone()), |bias| combine(graph, BinaryOp::Add, &scaled, &bias.as_weight()))?;
    require!(y.shape == x.shape, "the scale or the bias is larger than the input, {:?}", x.shape);
    Ok(y)
}

/// An input with a number for each of `channels`, along axis 1 of a tensor of this rank.
fn per_channel(op: &Op, position: usize, channels: Size, rank: usize) -> Lowered<Value> {
    let value = op.input(position)?;
    require!(value.shape == [channels], "input {position} is {:?}, but there are {channels} channels", value.shape);
    value.along(1, rank)
}

pub(super) fn batch(op: &mut Op) -> Lowered<Value> {
    require!(!op.flag("training_mode", false)?, "training mode is not supported");
    // Only training updates the running statistics.
    op.irrelevant("momentum");
    let x = op.ranked(0, 1)?;
    let epsilon = op.float("epsilon", 1e-5)?;
    let is_spatial = op.flag("spatial", true)?;
    let statistic = |position: usize| match x.shape[..] {
        // A single axis is a batch of one channel.
        [_] => op.input(position)?.reshape(&shape![1]),
        _ if is_spatial => per_channel(op, position, x.shape[1], x.rank()),
        _ => op.input(position)?.reshape(&x.shape[1..]),
    };
    let [gamma, beta, mean, variance] = [1, 2, 3, 4].map(statistic);
    let scale = op.graph.map("scale", [&gamma?, &variance?], |[g, v]| g / (v + epsilon).unary(UnaryOp::Sqrt))?;
    let shift = op.graph.map("shift", [&beta?, &mean?, &scale], |[beta, mean, scale]| beta - mean * scale)?;
    let producer = op.producer.take().filter(|_| is_spatial);
    match producer.filter(|conv| op.graph.is_constant(&conv.weight) && op.graph.is_constant(&shift)) {
        Some(conv) => {
            let mut names = op.graph.operators[op.graph[x.node].origin].names.clone();
            names.push(op.node.label());
            op.graph.begin_operator(if conv.transposed { "ConvTranspose" } else { "Conv" }, names);
            absorbed(op.graph, conv, &scale, &shift)
        }
        None => affine(op.graph, &x, &scale, Some(&shift)),
    }
}

/// Lowers the convolution again with the scale in its weights. Nothing reads the first lowering any more.
fn absorbed(graph: &mut Graph, mut conv: Convolution, scale: &Value, shift: &Value) -> Lowered<Value> {
    let by_output = scale.reshape(&[&conv.weight.shape[..2], &vec![Size::from(1); conv.weight.rank() - 2]].concat())?;
    conv.weight = graph.map("weights", [&conv.weight, &by_output], |[weight, scale]| weight * scale)?;
    conv.bias = Some(match &conv.bias {
        Some(bias) => affine(graph, &bias.reshape(&scale.shape)?, scale, Some(shift))?,
        None => shift.clone(),
    });
    conv.lower(graph)
}

/// The root of the mean square over `axes`, plus `epsilon` under the root.
pub(super) fn spread(graph: &mut Graph, x: &Value, axes: &[usize], epsilon: f32) -> Lowered<Value> {
    let squares = graph.map("square", [x], |[x]| &x * &x)?;
    let mean = graph.mean(Core::Norm, &squares, axes)?;
    graph.map("deviation", [&mean], |[mean]| (mean + epsilon).unary(UnaryOp::Sqrt))
}

/// The standardized values, the mean and the deviation. The variance is taken about the mean, in a second pass,
/// because the one-pass form cancels badly on the large activations of transformers.
pub(super) fn standardize(graph: &mut Graph, x: &Value, axes: &[usize], epsilon: f32) -> Lowered<[Value; 3]> {
    let mean = graph.mean(Core::Norm, x, axes)?;
    let centred = combine(graph, BinaryOp::Sub, x, &mean)?;
    let deviation = spread(graph, &centred, axes, epsilon)?;
    Ok([combine(graph, BinaryOp::Div, &centred, &deviation)?, mean, deviation])
}

/// The input, its trailing axes and epsilon.
fn trailing(op: &Op) -> Lowered<(Value, Vec<usize>, f32)> {
    // Statistics are as wide as the input is held, which is never less than float32.
    op.irrelevant("stash_type");
    let x = op.input(0)?;
    let axes = (op.axis(-1, x.rank())?..x.rank()).collect();
    Ok((x, axes, op.float("epsilon", 1e-5)?))
}

pub(super) fn inverse(graph: &mut Graph, deviation: &Value) -> Lowered<Value> {
    graph.map("inverse", [deviation], |[deviation]| Formula::from(1.0) / deviation)
}

/// Makes these the outputs after the first. They are float32, whatever the input is.
pub(super) fn give_statistics(op: &mut Op, statistics: &[Value]) -> Lowered<()> {
    for statistic in statistics {
        op.extra_outputs.push(convert(op.graph, statistic, DType::F32)?);
        op.output_formats.insert(op.extra_outputs.len(), Format::plain(DType::F32));
    }
    Ok(())
}

pub(super) fn layer(op: &mut Op) -> Lowered<Value> {
    let (x, axes, epsilon) = trailing(op)?;
    let scale = op.input(1)?;
    let bias = op.optional(2);
    let [standard, mean, deviation] = standardize(op.graph, &x, &axes, epsilon)?;
    let inverse = inverse(op.graph, &deviation)?;
    give_statistics(op, &[mean, inverse])?;
    affine(op.graph, &standard, &scale, bias.as_ref())
}

pub(super) fn root_mean_square(op: &mut Op) -> Lowered<Value> {
    let (x, axes, epsilon) = trailing(op)?;
    let scale = op.input(1)?;
    let spread = spread(op.graph, &x, &axes, epsilon)?;
    let standard = combine(op.graph, BinaryOp::Div, &x, &spread)?;
    let inverse = inverse(op.graph, &spread)?;
    give_statistics(op, &[inverse])?;
    affine(op.graph, &standard, &scale, None)
}

/// Normalizes each of `groups` sets of channels; the scale and the bias have `parameters` entries.
fn in_groups(op: &mut Op, x: &Value, groups: Size, parameters: Size) -> Lowered<Value> {
    require!(groups > 0 && x.shape[1] % groups == 0, "{} channels do not make {groups} groups", x.shape[1]);
    let grouped = x.reshape(&[&[x.shape[0], groups, x.shape[1] / groups], &x.shape[2..]].concat())?;
    let axes: Vec<usize> = (2..grouped.rank()).collect();
    let epsilon = op.float("epsilon", 1e-5)?;
    let shape = [&[groups, parameters / groups], &vec![Size::from(1); x.rank() - 2][..]].concat();
    let [scale, bias] = [1, 2].map(|position| per_channel(op, position, parameters, 2)?.reshape(&shape));
    let [standard, ..] = standardize(op.graph, &grouped, &axes, epsilon)?;
    affine(op.graph, &standard, &scale?, Some(&bias?))?.reshape(&x.shape)
}

pub(super) fn instance(op: &mut Op) -> Lowered<Value> {
    let x = op.ranked(0, 2)?;
    // Exporters spell a group norm as this operator on a view that merges a group's channels and positions.
    in_groups(op, &x.unmerged()?, x.shape[1], x.shape[1])?.reshape(&x.shape)
}

pub(super) fn group(op: &mut Op) -> Lowered<Value> {
    op.irrelevant("stash_type");
    let x = op.ranked(0, 2)?;
    let groups = op.required_int("num_groups")?.into();
    in_groups(op, &x, groups, if op.opset < 21 { groups } else { x.shape[1] })
}

pub(super) fn mean_variance(op: &mut Op) -> Lowered<Value> {
    let x = op.input(0)?;
    let axes = axes_in(&op.ints("axes")?.unwrap_or_else(|| vec![0, 2, 3]), x.rank())?;
    let axes = if axes.is_empty() { (0..x.rank()).collect() } else { axes };
    let epsilon = op.float("epsilon", 1e-9)?;
    let [_, mean, deviation] = standardize(op.graph, &x, &axes, 0.0)?;
    op.graph.map("standard", [&x, &mean, &deviation], |[x, mean, deviation]| (x - mean) / (deviation + epsilon))
}

pub(super) fn lp(op: &mut Op) -> Lowered<Value> {
    let x = op.input(0)?;
    let axis = op.axis(-1, x.rank())?;
    let p = lp_order(op)?;
    let norm = lp_norm(op.graph, Core::Norm, &x, &[axis], p)?;
    op.graph.map("unit", [&x, &norm], |[x, norm]| norm.clone().equals(0.0).select(0.0, x / norm))
}

pub(super) fn local_response(op: &mut Op) -> Lowered<Value> {
    let x = op.ranked(0, 2)?;
    let size = op.required_int("size")?;
    let alpha = op.float("alpha", 1e-4)?;
    let beta = op.float("beta", 0.75)?;
    let bias = op.float("bias", 1.0)?;
    require!((1..=1 << 16).contains(&size), "the size {size} is out of range");
    let shape = replaced(&x.shape, 1, x.shape[1] + size - 1);
    let order = x.order();
    let squares = op.graph.compute("squares", &shape, &order, |axes| {
        let element = at_or(&x, &replaced(axes, 1, axes[1].clone() - (size - 1) / 2), 0.0.into());
        &element * &element
    })?;
    let sum = op.graph.laid_out(
        "sum",
        Role::Sweep(Core::Norm),
        (&x.shape, &order),
        Some((ReduceOp::Sum, &shape![size])),
        |axes, k| squares.at(&replaced(axes, 1, axes[1].clone() + k[0].clone())),
    )?;
    op.graph.map("response", [&x, &sum], |[x, sum]| x * (sum * (f64::from(alpha) / size as f64) + bias).pow(-beta))
}

/// Applies `rows` along the softmax axis. Before opset 13, that is all the axes from `axis` on.
fn along_rows(op: &mut Op, rows: impl FnOnce(&mut Graph, &Value, usize) -> Lowered<Value>) -> Lowered<Value> {
    let x = op.input(0)?;
    let axis = op.axis(if op.opset < 13 { 1 } else { -1 }, x.rank())?;
    if op.opset >= 13 || axis + 1 == x.rank() {
        return rows(op.graph, &x, axis);
    }
    rows(op.graph, &as_matrix(&x, axis)?, 1)?.reshape(&x.shape)
}

/// The row's maximum, the exponentials of the distances below it, and their sum.
pub(super) fn exponentials(graph: &mut Graph, x: &Value, axis: usize) -> Lowered<[Value; 3]> {
    let max = graph.reduce(Core::Softmax, ReduceOp::Max, x, &[axis])?;
    let terms = graph.map("exp", [x, &max], |[x, max]| (x - max).unary(UnaryOp::Exp))?;
    let sum = graph.reduce(Core::Softmax, ReduceOp::Sum, &terms, &[axis])?;
    Ok([max, terms, sum])
}

pub(super) fn softmax(op: &mut Op) -> Lowered<Value> {
    along_rows(op, shares)
}

/// The softmax along `axis`.
pub(super) fn shares(graph: &mut Graph, x: &Value, axis: usize) -> Lowered<Value> {
    let [_, terms, sum] = exponentials(graph, x, axis)?;
    combine(graph, BinaryOp::Div, &terms, &sum)
}

pub(super) fn log_softmax(op: &mut Op) -> Lowered<Value> {
    along_rows(op, |graph, x, axis| {
        let [max, _, sum] = exponentials(graph, x, axis)?;
        let log = graph.map("log", [&sum], |[sum]| sum.unary(UnaryOp::Log))?;
        graph.map("log_softmax", [x, &max, &log], |[x, max, log]| x - max - log)
    })
}

pub(super) fn hardmax(op: &mut Op) -> Lowered<Value> {
    along_rows(op, |graph, x, axis| {
        let best = position_of(graph, ReduceOp::Max, x, axis, false)?;
        graph.compute("hardmax", &x.shape, &x.order(), |axes| best.at(axes).equals(&axes[axis]).cast(x.dtype))
    })
}
