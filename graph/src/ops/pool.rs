//! Pooling, with channels last.

use foresee_program::{DType, ReduceOp, Scalar, UnaryOp};

use super::Op;
use super::movement::guard;
use super::window::{self, Slide, channels_first, output_shape, tap_indices};
use crate::error::{Lowered, refuse, require};
use crate::ir::{Formula, Graph, Index, Role, Value, permuted};

fn windows(op: &Op) -> Lowered<(Value, Vec<Slide>)> {
    let x = op.ranked(0, 3)?;
    let Some(kernel) = op.ints("kernel_shape")? else { refuse!("the attribute \"kernel_shape\" is missing") };
    let slides = window::slides(op, &x, &kernel, op.flag("ceil_mode", false)?)?;
    Ok((x, slides))
}

/// Reduces `term` of each element over each window.
fn pool(
    graph: &mut Graph,
    x: &Value,
    slides: &[Slide],
    op: ReduceOp,
    term: impl FnOnce(Formula) -> Formula,
) -> Lowered<Value> {
    let padded = window::padded_for(graph, x, slides, Formula::Literal(Scalar::identity(op, x.dtype)))?;
    let (shape, kernel) = (output_shape(x.shape[0], slides, &[x.shape[1]]), slides.iter().map(|slide| slide.kernel));
    let reduction = Some((op, &kernel.collect::<Vec<_>>()[..]));
    channels_first(&graph.stage("pool", Role::Anchor("pool"), &shape, reduction, |axes, taps| {
        term(padded.at(&tap_indices(slides, axes, taps, axes[axes.len() - 1].clone())))
    })?)
}

pub(super) fn max(op: &mut Op) -> Lowered<Value> {
    let ((x, slides), column_major) = (windows(op)?, op.flag("storage_order", false)?);
    let y = pool(op.graph, &x, &slides, ReduceOp::Max, |x| x)?;
    if op.output_count() > 1 {
        let positions = positions_of(op.graph, &y, &x, &slides, column_major)?;
        op.extra_outputs.push(positions);
    }
    Ok(y)
}

/// Where in the flattened `x` each of its windows' maxima `y` first occurs.
fn positions_of(graph: &mut Graph, y: &Value, x: &Value, slides: &[Slide], column_major: bool) -> Lowered<Value> {
    let kernel: Vec<i64> = slides.iter().map(|slide| slide.kernel).collect();
    let search = Some((ReduceOp::Min, &kernel[..]));
    let first = graph.laid_out("position", Role::Sweep("pool"), (&y.shape, &y.order()), search, |axes, taps| {
        let spatial = slides.iter().enumerate().map(|(k, slide)| slide.tap(&axes[k + 2], &taps[k]) - slide.before);
        let source: Vec<Index> = axes[..2].iter().cloned().chain(spatial).collect();
        let (inside, guarded) = guard(x, &source);
        inside.select(x.at(&guarded).lt(y.at(axes)).select(i64::MAX, Index::flat(&source, &x.shape)), i64::MAX)
    })?;
    if !column_major {
        return Ok(first);
    }
    let order: Vec<usize> = (0..2).chain((2..x.rank()).rev()).collect();
    graph.map("position", [&first], |[first]| {
        let digits = Index::within(first, x.elements()).digits(&x.shape);
        Index::flat(&permuted(&digits, &order), &permuted(&x.shape, &order)).into()
    })
}

pub(super) fn average(op: &mut Op) -> Lowered<Value> {
    let ((x, slides), count_pads) = (windows(op)?, op.flag("count_include_pad", false)?);
    let sum = pool(op.graph, &x, &slides, ReduceOp::Sum, |x| x)?;
    // Where counted positions start in the padded input, and how many there are.
    let counted = |s: &Slide| if count_pads { (0, s.before + s.input + s.after) } else { (s.before, s.input) };
    let kernel: Vec<i64> = slides.iter().map(|slide| slide.kernel).collect();
    if slides.iter().all(|slide| counted(slide).0 == 0 && slide.covered() <= counted(slide).1) {
        return op.graph.map("mean", [&sum], |[sum]| sum * (1.0 / kernel.iter().product::<i64>() as f32));
    }
    let count =
        op.graph.stage("count", Role::Light, &sum.shape[2..], Some((ReduceOp::Sum, &kernel)), |axes, taps| {
            let counts = |(k, slide): (usize, &Slide)| {
                let position: Index = slide.tap(&axes[k], &taps[k]) - counted(slide).0;
                Formula::inside(&position, counted(slide).1)
            };
            Formula::all(slides.iter().enumerate().map(counts)).cast(DType::F32)
        })?;
    let share = op.graph.map("share", [&count], |[count]| Formula::from(1.0) / count)?;
    op.graph.map("mean", [&sum, &share], |[sum, share]| sum * share)
}

/// The attribute `p` of an Lp norm.
pub(super) fn lp_order(op: &Op) -> Lowered<i64> {
    let p = op.int("p", 2)?;
    require!(p > 0, "p is {p}, but must be positive");
    Ok(p)
}

pub(super) fn lp_term(x: Formula, p: i64) -> Formula {
    match p {
        1 => x.unary(UnaryOp::Abs),
        2 => &x * &x,
        _ => x.unary(UnaryOp::Abs).pow(p as f32),
    }
}

fn lp_root(sum: Formula, p: i64) -> Formula {
    match p {
        1 => sum,
        2 => sum.unary(UnaryOp::Sqrt),
        _ => sum.pow(1.0 / p as f32),
    }
}

/// The Lp norm over `axes`, which keep extent 1.
pub(super) fn lp_norm(graph: &mut Graph, core: &'static str, x: &Value, axes: &[usize], p: i64) -> Lowered<Value> {
    let terms = graph.map("power", [x], |[x]| lp_term(x, p))?;
    let sum = graph.reduce(core, ReduceOp::Sum, &terms, axes)?;
    graph.map("root", [&sum], |[sum]| lp_root(sum, p))
}

pub(super) fn lp(op: &mut Op) -> Lowered<Value> {
    let ((x, slides), p) = (windows(op)?, lp_order(op)?);
    let sum = pool(op.graph, &x, &slides, ReduceOp::Sum, |x| lp_term(x, p))?;
    op.graph.map("root", [&sum], |[sum]| lp_root(sum, p))
}

fn whole_image(op: &Op) -> Lowered<(Value, Vec<usize>)> {
    let x = op.ranked(0, 2)?;
    let axes = (2..x.rank()).collect();
    Ok((x, axes))
}

pub(super) fn global_average(op: &mut Op) -> Lowered<Value> {
    let (x, axes) = whole_image(op)?;
    op.graph.mean("pool", &x, &axes)
}

pub(super) fn global_max(op: &mut Op) -> Lowered<Value> {
    let (x, axes) = whole_image(op)?;
    op.graph.reduce("pool", ReduceOp::Max, &x, &axes)
}

pub(super) fn global_lp(op: &mut Op) -> Lowered<Value> {
    let ((x, axes), p) = (whole_image(op)?, lp_order(op)?);
    lp_norm(op.graph, "pool", &x, &axes, p)
}
