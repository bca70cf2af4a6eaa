//! Winograd forms of a 3×3 convolution, which trade multiplications for additions.
//!
//! A tile of `m`×`m` outputs is `At [(G w Gt) * (Bt d B)] A`, where `d` is the `m + 2` square of inputs under it.
//! The matrices come from interpolating at `m + 1` points and at infinity.
//!
//! Every input of a tile takes part in every output, and cancels out again where it does not belong. A NaN does not
//! cancel, and a huge number leaves its rounding behind. A guard looks for those, and then has the plain form run.

use foresee_program::{DType, ReduceOp, Size, UnaryOp};

use super::slide::{Convolution, Slide};
use super::window::{self, channels_last};
use crate::error::Lowered;
use crate::ir::{Alternative, Formula, Graph, Index, Rewrite, Role, Value};
use crate::shapes::shape;

/// With fewer channels the transforms cost more than the multiplications that they save.
const MIN_CHANNELS: i64 = 16;

/// The usual ±1 and ±2 spread the matrices' entries over a wider range, and lose more digits for it.
/// The points here are exact in binary too, and their symmetry leaves as many zeros.
const FORMS: [(&str, &[f64]); 2] = [("winograd2", &[0.0, 1.0, -1.0]), ("winograd4", &[0.0, 0.625, -0.625, 1.5, -1.5])];

/// The most that the largest pixel's norm may be, as a multiple of the least that a window's can be. The rounding that
/// it leaves beside it is then some 1e-5 of the values there.
const MAX_CONTRAST: f32 = 64.0;

type Matrix = Vec<Vec<f32>>;

/// `At`, `G` and `Bt`.
fn matrices(points: &[f64]) -> [Matrix; 3] {
    let finite = points.len();
    let size = points.len() + 1;
    let others = |j: usize| points.iter().enumerate().filter(move |(l, _)| *l != j).map(|(_, point)| *point);
    // A polynomial's value at infinity is its leading coefficient.
    let power = |j: usize, exponent: usize, degree: usize| match points.get(j) {
        Some(point) => point.powi(exponent as i32),
        None => f64::from(exponent == degree),
    };
    let scale = |j: usize| if j < finite { others(j).map(|other| points[j] - other).product() } else { 1.0 };
    let with_roots = |j: usize| {
        let one: Vec<f64> = (0..size).map(|k| f64::from(k == 0)).collect();
        others(j).fold(one, |p, root| (0..size).map(|k| if k > 0 { p[k - 1] } else { 0.0 } - root * p[k]).collect())
    };
    let matrix = |rows: usize, columns: usize, entry: &dyn Fn(usize, usize) -> f64| {
        (0..rows).map(|row| (0..columns).map(|column| (entry(row, column) + 0.0) as f32).collect()).collect()
    };
    [
        matrix(size - 2, size, &|i, j| power(j, i, size - 3)),
        matrix(size, 3, &|j, k| power(j, k, 2) / scale(j)),
        matrix(size, size, &|j, k| with_roots(j)[k]),
    ]
}

/// Whether `conv` has these forms. `weight` is `[kernel.., inputs, outputs]`.
pub(super) fn fits(graph: &Graph, conv: &Convolution, weight: &Value) -> bool {
    let is_plain = |slide: &Slide| (slide.kernel, slide.stride, slide.dilation) == (3, 1, 1);
    conv.slides.len() == 2
        && conv.x.dtype == DType::F32
        && conv.slides.iter().all(is_plain)
        && weight.shape[2].min(weight.shape[3]) >= MIN_CHANNELS
        && graph.is_constant(weight)
        && !graph.is_constant(&conv.x)
}

/// Registers the Winograd forms of `sums`, if it has any.
pub(super) fn offer(graph: &mut Graph, conv: &Convolution, weight: &Value, sums: &Value) -> Lowered<()> {
    if fits(graph, conv, weight) {
        let strict_guard = guard(graph, &conv.x, true)?.node;
        let guard = guard(graph, &conv.x, false)?.node;
        for (name, points) in FORMS {
            let [output, matrix, input] = matrices(points);
            let result = stages(graph, conv, weight, &input, &output)?.node;
            let rewrite = Rewrite::Winograd { matrix, guard, strict_guard };
            graph.alternatives.push(Alternative { name, anchor: sums.node, result, weight: weight.node, rewrite });
        }
    }
    Ok(())
}

/// Whether some image of `x` holds a NaN, an infinity, or a pixel that dwarfs others. A strict guard also refuses an
/// image with a region of zeros, and one that is flat.
fn guard(graph: &mut Graph, x: &Value, is_strict: bool) -> Lowered<Value> {
    let x = channels_last(x)?;
    let images = &x.shape[..1];
    let pixels = &x.shape[1..3];
    let squares =
        graph.stage("squares", Role::Operand, &x.shape[..3], Some((ReduceOp::Sum, &x.shape[3..])), |at, c| {
            let element = x.at(&[at, c].concat());
            &element * &element
        })?;
    let mut extreme = |name, op| {
        graph
            .stage(name, Role::Operand, images, Some((op, pixels)), |image, pixel| squares.at(&[image, pixel].concat()))
    };
    let least = extreme("least", ReduceOp::Min)?;
    let greatest = extreme("greatest", ReduceOp::Max)?;
    let room = graph.stage("room", Role::Operand, &shape![1], Some((ReduceOp::Min, images)), |_, image| {
        if is_strict {
            let room = least.at(image) * 9.0 * MAX_CONTRAST.powi(2) - greatest.at(image);
            return least.at(image).lt(greatest.at(image)).select(room, -1.0);
        }
        // The 1 lets ordinary values pass beside a region of zeros, where their rounding is small in absolute terms.
        (least.at(image) * 9.0 + 1.0) * MAX_CONTRAST.powi(2) - greatest.at(image)
    })?;
    // NaN gets through every step above, and fails this comparison.
    graph
        .stage("guard", Role::Operand, &shape![1], None, |at, _| Formula::from(0.0).le(room.at(at)).unary(UnaryOp::Not))
}

fn sum(
    graph: &mut Graph,
    name: &'static str,
    shape: [Size; 4],
    terms: Size,
    term: impl FnOnce([Index; 5]) -> Formula,
) -> Lowered<Value> {
    graph.stage(name, Role::Operand, &shape, Some((ReduceOp::Sum, &[terms])), |axes, k| {
        term(std::array::from_fn(|position| axes.get(position).unwrap_or(&k[0]).clone()))
    })
}

fn stages(graph: &mut Graph, conv: &Convolution, weight: &Value, input: &Matrix, output: &Matrix) -> Lowered<Value> {
    let m = Size::from(output.len() as i64);
    let size = Size::from(input.len() as i64);
    let batch = conv.x.shape[0];
    let inputs = weight.shape[2];
    let outputs = weight.shape[3];
    let rows = conv.slides[0];
    let columns = conv.slides[1];
    let grid = [batch, (rows.output + m - 1) / m, (columns.output + m - 1) / m];
    let tiles: Size = grid.iter().product();
    let frame = [(rows.before, grid[1] * m + 2), (columns.before, grid[2] * m + 2)];
    let x = window::padded(graph, &conv.x, &frame, 0.0.into())?;
    let bt = graph.table("bt", &[size, size], input.concat());
    let at = graph.table("at", &[m, size], output.concat());
    // The same node as it will be once transformed.
    let shape = vec![size, size, inputs, outputs];
    let u = Value { index: Index::identity(&shape), shape, ..weight.clone() };

    let half = sum(graph, "input_rows", [size, size, tiles, inputs], size, |[a, s, p, c, r]| {
        let tile = p.digits(&grid);
        bt.at(&[a, r.clone()]) * x.at(&[tile[0].clone(), tile[1].clone() * m + r, tile[2].clone() * m + s, c])
    })?;
    let v = sum(graph, "input_tiles", [size, size, tiles, inputs], size, |[a, b, p, c, s]| {
        bt.at(&[b, s.clone()]) * half.at(&[a, s, p, c])
    })?;
    let product = sum(graph, "product", [size, size, tiles, outputs], inputs, |[a, b, p, o, c]| {
        v.at(&[a.clone(), b.clone(), p, c.clone()]) * u.at(&[a, b, c, o])
    })?;
    let half = sum(graph, "output_rows", [m, size, tiles, outputs], size, |[i, b, p, o, a]| {
        at.at(&[i, a.clone()]) * product.at(&[a, b, p, o])
    })?;
    let y = sum(graph, "output_tiles", [m, m, tiles, outputs], size, |[i, j, p, o, b]| {
        at.at(&[j, b.clone()]) * half.at(&[i, b, p, o])
    })?;
    graph.stage("conv", Role::Operand, &[batch, rows.output, columns.output, outputs], None, |axes, _| {
        let (row, i) = axes[1].div_mod(m);
        let (column, j) = axes[2].div_mod(m);
        y.at(&[i, j, Index::flat(&[axes[0].clone(), row, column], &grid), axes[3].clone()])
    })
}
