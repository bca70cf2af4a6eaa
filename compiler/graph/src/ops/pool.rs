//! Pooling, with channels last.

use foresee_program::{DType, ReduceOp, Scalar, Size, Tensor, UnaryOp};

use super::Op;
use super::movement::guard;
use super::quantized::through_bytes;
use super::slide::Slide;
use super::window::{self, channels_first, output_shape};
use crate::error::{Lowered, refuse, require};
use crate::ir::{Core, Formula, Graph, Index, Role, Value, averages_exactly};
use crate::shapes::permuted;

/// The most outputs along one axis of an average, whose terms are counted one output at a time.
const MAX_AVERAGED: i64 = 1 << 24;

/// The input, and the windows as the node states them.
fn stated_windows(op: &Op) -> Lowered<(Value, Vec<Slide>)> {
    let x = op.ranked(0, 3)?;
    let Some(kernel) = op.ints("kernel_shape")? else { refuse!("the attribute \"kernel_shape\" is missing") };
    let slides = window::slides(op, &x, &kernel, op.flag("ceil_mode", false)?)?;
    Ok((x, slides))
}

fn without_dead_taps(mut slides: Vec<Slide>) -> Vec<Slide> {
    for slide in &mut slides {
        slide.drop_dead_taps();
    }
    slides
}

fn windows(op: &Op) -> Lowered<(Value, Vec<Slide>)> {
    stated_windows(op).map(|(x, slides)| (x, without_dead_taps(slides)))
}

/// An input, ready to be read under its windows.
struct Windows<'a> {
    /// With channels last.
    padded: Value,
    slides: &'a [Slide],
    fill: Formula,
}

/// Whether a window is mostly padding. Its axis then gets none, and a term is one of the input's positions, not a tap.
fn is_wide(slide: &Slide) -> bool {
    slide.input * 2 < slide.kernel
}

impl<'a> Windows<'a> {
    fn new(graph: &mut Graph, x: &Value, slides: &'a [Slide], fill: Formula) -> Lowered<Self> {
        let side =
            |slide: &Slide| if is_wide(slide) { (0.into(), slide.input) } else { (slide.before, slide.covered()) };
        let padded = window::padded(graph, x, &slides.iter().map(side).collect::<Vec<_>>(), fill.clone())?;
        Ok(Self { padded, slides, fill })
    }

    /// The element at these terms of the window at `axes`, which are those of the result with channels last.
    fn element(&self, axes: &[Index], terms: &[Index]) -> Formula {
        let mut indices = axes.to_vec();
        let mut conditions = Vec::new();
        for (k, slide) in self.slides.iter().enumerate() {
            if !is_wide(slide) {
                indices[k + 1] = slide.tap(&axes[k + 1], &terms[k]);
                continue;
            }
            indices[k + 1] = terms[k].clone();
            let offset = terms[k].clone() + slide.before - axes[k + 1].clone() * slide.stride;
            let (tap, gap) = offset.div_mod(slide.dilation);
            conditions.extend([Formula::inside(&tap, slide.kernel), Formula::inside(&gap, 1)]);
        }
        let element = self.padded.at(&indices);
        if conditions.is_empty() { element } else { Formula::all(conditions).select(element, self.fill.clone()) }
    }

    /// Reduces `term`, which takes the arguments of [`element`](Self::element), over each window.
    fn reduce(
        &self,
        graph: &mut Graph,
        role: Role,
        op: ReduceOp,
        term: impl FnOnce(&[Index], &[Index]) -> Formula,
    ) -> Lowered<Value> {
        let shape = output_shape(self.padded.shape[0], self.slides, &self.padded.shape[self.padded.rank() - 1..]);
        let extents: Vec<Size> =
            self.slides.iter().map(|it| if is_wide(it) { it.input } else { it.kernel.into() }).collect();
        graph.stage("pool", role, &shape, Some((op, &extents)), term)
    }
}

/// Reduces `term` of each element over each window.
fn pool(
    graph: &mut Graph,
    x: &Value,
    slides: &[Slide],
    op: ReduceOp,
    term: impl FnOnce(Formula) -> Formula,
) -> Lowered<Value> {
    let windows = Windows::new(graph, x, slides, Formula::Literal(Scalar::identity(op, x.dtype)))?;
    let term = |axes: &[Index], terms: &[Index]| term(windows.element(axes, terms));
    channels_first(&windows.reduce(graph, Role::Anchor(Core::Pool), op, term)?)
}

pub(super) fn max(op: &mut Op) -> Lowered<Value> {
    let (x, slides) = windows(op)?;
    let column_major = op.flag("storage_order", false)?;
    let format = op.format(0)?;
    let y = through_bytes(op.graph, (&x, format), |graph, x| pool(graph, x, &slides, ReduceOp::Max, |x| x))?;
    if op.output_count() > 1 {
        let positions = positions_of(op.graph, &y, &x, &slides, column_major)?;
        op.extra_outputs.push(positions);
        op.gives_positions(1);
    }
    Ok(y)
}

/// Where in the flattened `x` each of its windows' maxima `y` first occurs.
fn positions_of(graph: &mut Graph, y: &Value, x: &Value, slides: &[Slide], column_major: bool) -> Lowered<Value> {
    let kernel: Vec<Size> = slides.iter().map(|slide| slide.kernel.into()).collect();
    let search = Some((ReduceOp::Min, &kernel[..]));
    let first = graph.laid_out("position", Role::Sweep(Core::Pool), (&y.shape, &y.order()), search, |axes, taps| {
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

/// The taps of each output's window that fall in `low..high`, as [`Slide::taps_within`] has them.
fn taps_of_outputs(slide: &Slide, output: &Index, [low, high]: [Size; 2]) -> [Formula; 2] {
    let start = output.clone() * slide.stride - slide.before;
    [low, high]
        .map(|end| ((Formula::from(end + slide.dilation - 1) - &start) / slide.dilation).max(0).min(slide.kernel))
}

/// The product over the spatial axes of how many taps fall in the `counted` part, to broadcast with channels last.
fn tap_counts(
    graph: &mut Graph,
    slides: &[Slide],
    dtype: DType,
    counted: impl Fn(&Slide) -> [Size; 2],
) -> Lowered<Value> {
    let mut product = graph.known(Tensor::collect(&[], dtype, [Scalar::I64(1)].into_iter()))?;
    for (axis, slide) in slides.iter().enumerate() {
        let [low, high] = counted(slide);
        let count = |output: i64| {
            let taps = slide.taps_within(output.into(), low, high);
            (taps.end - taps.start).most()
        };
        let is_inside = slide.before + low <= 0 && slide.covered() - slide.before <= high;
        let counts = match slide.output.fixed().filter(|_| !is_inside && !slide.input.varies()) {
            Some(outputs) => Some(Vec::from_iter((0..outputs).map(count))),
            None => is_inside.then(|| vec![slide.kernel]),
        };
        let counts = match counts {
            // A single number becomes a literal.
            Some(counts) => {
                let length = if counts.iter().all(|&count| count == counts[0]) { 1 } else { counts.len() };
                graph.known(Tensor::collect(
                    &[length as i64],
                    dtype,
                    counts[..length].iter().copied().map(Scalar::I64),
                ))?
            }
            None => graph.generate("count", &[slide.output], |axes| {
                let [first, end] = taps_of_outputs(slide, &axes[0], [low, high]);
                (end - first).cast(dtype)
            })?,
        };
        let counts = counts.along(axis + 1, slides.len() + 2)?;
        product = graph.map("count", [&product, &counts], |[product, count]| product * count)?;
    }
    Ok(product)
}

/// For each output along an axis, a term that meets the input. It is one number if one term does for all.
fn real_terms(graph: &mut Graph, slide: &Slide) -> Lowered<Value> {
    let [first, last] = [0.into(), slide.output - 1].map(|output| slide.taps_within(output, 0.into(), slide.input));
    let is_common = !is_wide(slide) && last.start <= first.start && first.start < last.end;
    graph.generate("terms", &[if is_common { 1.into() } else { slide.output }], |axes| {
        let [tap, _] = taps_of_outputs(slide, &axes[0], [0.into(), slide.input]);
        let tap = tap.min(slide.kernel - 1);
        let position = tap.clone() * slide.dilation + (axes[0].clone() * slide.stride - slide.before);
        if is_wide(slide) { position.max(0).min(slide.input - 1) } else { tap }
    })
}

pub(super) fn average(op: &mut Op) -> Lowered<Value> {
    let (x, stated) = stated_windows(op)?;
    require!(x.dtype.is_float(), "the input must hold floats");
    let longest = stated.iter().map(|slide| slide.output.most()).max().unwrap_or(0);
    require!(longest <= MAX_AVERAGED, "an axis has {longest} outputs, and the most is {MAX_AVERAGED}");
    let count_pads = op.flag("count_include_pad", false)?;
    let counted =
        |slide: &Slide| if count_pads { [-slide.before, slide.input + slide.after] } else { [0.into(), slide.input] };
    let graph = &mut *op.graph;
    let counts = tap_counts(graph, &stated, x.dtype, counted)?;

    let slides = without_dead_taps(stated);
    let windows = Windows::new(graph, &x, &slides, Formula::number(x.dtype, 0.0))?;
    let element = |axes: &[Index], terms: &[Index]| windows.element(axes, terms);
    if counts.literal.is_some_and(|count| averages_exactly(count.to_i64().into())) {
        let sum = windows.reduce(graph, Role::Anchor(Core::Pool), ReduceOp::Sum, element)?;
        return channels_first(&graph.map("mean", [&sum, &counts], |[sum, count]| sum / count)?);
    }

    // The mean of equal values is that value, which their rounded sum may miss. So each window is compared with one
    // of its elements.
    let taps = slides.iter().map(|slide| real_terms(graph, slide)).collect::<Lowered<Vec<_>>>()?;
    let sample = |axes: &[Index]| {
        let tap = |k: usize| match taps[k].literal {
            Some(tap) => Index::from(tap.to_i64()),
            None => Index::within(taps[k].at(&axes[k + 1..=k + 1]), slides[k].kernel),
        };
        element(axes, &(0..slides.len()).map(tap).collect::<Vec<_>>())
    };
    let sum = windows.reduce(graph, Role::Sweep(Core::Pool), ReduceOp::Sum, element)?;
    let alike = windows.reduce(graph, Role::Sweep(Core::Pool), ReduceOp::Sum, |axes, taps| {
        element(axes, taps).equals(sample(axes)).select(1.0, Formula::number(x.dtype, 0.0))
    })?;
    let mean = graph.generate("mean", &sum.shape, |axes| {
        let count = counts.broadcast_at(axes);
        let quotient = sum.at(axes) / &count;
        // A zero is like the padding too, so its count means nothing. But the quotient of zeros is exact anyway.
        let exact = sample(axes).equals(0.0).select(quotient.clone(), sample(axes));
        alike.at(axes).equals(count).select(exact, quotient)
    })?;
    graph.seamless(alike);
    channels_first(&graph.seamless(mean))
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
        _ => x.unary(UnaryOp::Abs).pow(p as f64),
    }
}

fn lp_root(sum: Formula, p: i64) -> Formula {
    match p {
        1 => sum,
        2 => sum.unary(UnaryOp::Sqrt),
        _ => sum.pow(1.0 / p as f64),
    }
}

/// The Lp norm over `axes`, which keep extent 1.
pub(super) fn lp_norm(graph: &mut Graph, core: Core, x: &Value, axes: &[usize], p: i64) -> Lowered<Value> {
    let terms = graph.map("power", [x], |[x]| lp_term(x, p))?;
    let sum = graph.reduce(core, ReduceOp::Sum, &terms, axes)?;
    graph.map("root", [&sum], |[sum]| lp_root(sum, p))
}

pub(super) fn lp(op: &mut Op) -> Lowered<Value> {
    let (x, slides) = windows(op)?;
    let p = lp_order(op)?;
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
    op.graph.mean(Core::Pool, &x, &axes)
}

pub(super) fn global_max(op: &mut Op) -> Lowered<Value> {
    let (x, axes) = whole_image(op)?;
    op.graph.reduce(Core::Pool, ReduceOp::Max, &x, &axes)
}

pub(super) fn global_lp(op: &mut Op) -> Lowered<Value> {
    let (x, axes) = whole_image(op)?;
    let p = lp_order(op)?;
    lp_norm(op.graph, Core::Pool, &x, &axes, p)
}
