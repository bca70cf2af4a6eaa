//! Resizing, one axis at a time, from tables of positions and weights that are worked out on import.
//!
//! Coordinates are worked out in float32, step by step as ONNX Runtime and PyTorch do. A scale such as 1/3 is stored
//! a little off, and only the same rounding picks the same pixels.

use foresee_program::{ReduceOp, Scalar, Size, Tensor, UnaryOp};

use super::Op;
use super::element::in_floats;
use crate::error::{Lowered, refuse, require};
use crate::ir::{Core, Formula, Graph, Index, Role, Value};
use crate::onnx::Format;
use crate::shapes::{axes_in, fixed, replaced, shape};

/// The most entries in one axis's table.
const MAX_TABLE: f64 = (1 << 22) as f64;

/// A coordinate this near to the middle between two pixels counts as a tie.
const TIE: f64 = 1e-6;

/// The filter.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Mode {
    Nearest,
    Linear,
    Cubic,
}

const MODES: &[(&str, Mode)] = &[("nearest", Mode::Nearest), ("linear", Mode::Linear), ("cubic", Mode::Cubic)];

const UPSAMPLE_MODES: &[(&str, Mode)] = &[("nearest", Mode::Nearest), ("linear", Mode::Linear)];

/// How an output's position maps to one in the input.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Coordinates {
    HalfPixel,
    HalfPixelSymmetric,
    PytorchHalfPixel,
    AlignCorners,
    Asymmetric,
    TfHalfPixelForNn,
    TfCropAndResize,
}

const COORDINATES: &[(&str, Coordinates)] = &[
    ("half_pixel", Coordinates::HalfPixel),
    ("half_pixel_symmetric", Coordinates::HalfPixelSymmetric),
    ("pytorch_half_pixel", Coordinates::PytorchHalfPixel),
    ("align_corners", Coordinates::AlignCorners),
    ("asymmetric", Coordinates::Asymmetric),
    ("tf_half_pixel_for_nn", Coordinates::TfHalfPixelForNn),
    ("tf_crop_and_resize", Coordinates::TfCropAndResize),
];

/// Which pixel is the nearest.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Rounding {
    RoundPreferFloor,
    RoundPreferCeil,
    Floor,
    Ceil,
    /// Up when shrinking, and down otherwise. Only Upsample has it.
    ByDirection,
}

const ROUNDINGS: &[(&str, Rounding)] = &[
    ("round_prefer_floor", Rounding::RoundPreferFloor),
    ("round_prefer_ceil", Rounding::RoundPreferCeil),
    ("floor", Rounding::Floor),
    ("ceil", Rounding::Ceil),
];

/// Whether given sizes may change the aspect ratio.
#[derive(Clone, Copy, PartialEq, Eq)]
enum AspectPolicy {
    Stretch,
    NotLarger,
    NotSmaller,
}

const POLICIES: &[(&str, AspectPolicy)] = &[
    ("stretch", AspectPolicy::Stretch),
    ("not_larger", AspectPolicy::NotLarger),
    ("not_smaller", AspectPolicy::NotSmaller),
];

struct Method {
    mode: Mode,
    coordinates: Coordinates,
    rounding: Rounding,
    cubic: f64,
    antialias: bool,
    exclude_outside: bool,
    extrapolation: f32,
}

/// What happens to one axis.
#[derive(Clone, Copy)]
struct Stretch {
    axis: usize,
    input: i64,
    output: i64,
    scale: f32,
    region: (f32, f32),
}

impl Stretch {
    /// The shape of the result. Along an axis that varies, `input` and `output` are the most that it has.
    fn shape(&self, x: &Value) -> Vec<Size> {
        replaced(&x.shape, self.axis, x.shape[self.axis] * self.output / self.input)
    }
}

/// A table's `position` along an axis of this extent. The table is for the longest.
fn inside(position: Formula, extent: Size) -> Index {
    Index::within(if extent.varies() { position.min(extent - 1) } else { position }, extent)
}

impl Method {
    /// Where in the input an output comes from.
    fn source(&self, stretch: &Stretch, output: i64) -> f64 {
        let Stretch { scale, region: (start, end), .. } = *stretch;
        let x = output as f32;
        let input = stretch.input as f32;
        let length = stretch.output as f32;
        f64::from(match self.coordinates {
            Coordinates::Asymmetric => x / scale,
            Coordinates::TfHalfPixelForNn => (x + 0.5) / scale,
            Coordinates::HalfPixelSymmetric => {
                let offset = input / 2.0 * (1.0 - length / (scale * input));
                (f64::from(offset) + (f64::from(x) + 0.5) / f64::from(scale) - 0.5) as f32
            }
            Coordinates::AlignCorners | Coordinates::PytorchHalfPixel if stretch.output == 1 => 0.0,
            Coordinates::AlignCorners => x * (input - 1.0) / (length - 1.0),
            Coordinates::TfCropAndResize if stretch.output == 1 => (start + end) / 2.0 * (input - 1.0),
            Coordinates::TfCropAndResize => start * (input - 1.0) + x * (end - start) * (input - 1.0) / (length - 1.0),
            Coordinates::HalfPixel | Coordinates::PytorchHalfPixel => (x + 0.5) / scale - 0.5,
        })
    }

    fn nearest(&self, stretch: &Stretch, source: f64) -> i64 {
        let position = match self.rounding {
            Rounding::RoundPreferFloor => (source - 0.5 - TIE).ceil(),
            Rounding::RoundPreferCeil => (source + 0.5 + TIE).floor(),
            Rounding::Ceil => source.ceil(),
            Rounding::ByDirection if stretch.output < stretch.input => source.ceil(),
            Rounding::Floor | Rounding::ByDirection => source.floor(),
        };
        (position as i64).clamp(0, stretch.input - 1)
    }

    /// The filter's weight at this distance from its centre.
    fn filter(&self, distance: f64) -> f64 {
        let d = distance.abs();
        let a = self.cubic;
        match self.mode {
            Mode::Linear => (1.0 - d).max(0.0),
            _ if d <= 1.0 => ((a + 2.0) * d - (a + 3.0)) * d * d + 1.0,
            _ if d < 2.0 => a * (((d - 5.0) * d + 8.0) * d - 4.0),
            _ => 0.0,
        }
    }

    fn pick(&self, graph: &mut Graph, x: &Value, stretch: &Stretch, sources: &[f64]) -> Lowered<Value> {
        let Stretch { axis, input, output, .. } = *stretch;
        let picks: Vec<i64> = sources.iter().map(|&source| self.nearest(stretch, source)).collect();
        let shape = stretch.shape(x);
        let times = output / input;
        if times > 0 && picks.iter().zip(0..).all(|(&pick, position)| pick == position / times) {
            return x.view(&shape, |axes| replaced(axes, axis, axes[axis].div_mod(times).0));
        }
        let picks = graph.known(Tensor::i64(&[output], picks))?;
        let source = |axes: &[Index]| inside(picks.at(&axes[axis..=axis]), x.shape[axis]);
        graph.compute("resize", &shape, &x.order(), |axes| x.at(&replaced(axes, axis, source(axes))))
    }

    fn blend(&self, graph: &mut Graph, x: &Value, stretch: &Stretch, sources: &[f64]) -> Lowered<Value> {
        let Stretch { axis, input, output, scale, .. } = *stretch;
        // Shrinking without aliasing widens the filter by as much.
        let width = if self.antialias { f64::from(1.0 / scale).max(1.0) } else { 1.0 };
        let reach = (if self.mode == Mode::Linear { width } else { 2.0 * width }).ceil();
        require!(2.0 * reach * output as f64 <= MAX_TABLE, "the filter for axis {axis} is too large");
        let taps = 2 * reach as i64;
        let mut positions = Vec::new();
        let mut weights = Vec::new();
        for &source in sources {
            let row: Vec<f64> = (0..taps).map(|tap| source.floor() - reach + 1.0 + tap as f64).collect();
            let counts = |position: f64| !self.exclude_outside || (0.0..input as f64).contains(&position);
            let weight =
                |&position: &f64| if counts(position) { self.filter((position - source) / width) } else { 0.0 };
            let total: f64 = row.iter().map(weight).sum();
            weights.extend(row.iter().map(|position| Scalar::F64(weight(position) / total)));
            positions.extend(row.iter().map(|&position| (position as i64).clamp(0, input - 1)));
        }
        let positions = graph.known(Tensor::i64(&[output, taps], positions))?;
        let weights = graph.known(Tensor::collect(&[output, taps], x.dtype, weights.into_iter()))?;
        let term = |axes: &[Index], tap: Index| {
            let entry = [axes[axis].clone(), tap];
            x.at(&replaced(axes, axis, inside(positions.at(&entry), x.shape[axis]))) * weights.at(&entry)
        };
        let shape = stretch.shape(x);
        let order = x.order();
        if taps > 4 {
            let reduction = Some((ReduceOp::Sum, &shape![taps][..]));
            return graph.laid_out("resize", Role::Sweep(Core::Pool), (&shape, &order), reduction, |axes, k| {
                term(axes, k[0].clone())
            });
        }
        graph.compute("resize", &shape, &order, |axes| {
            (1..taps).fold(term(axes, 0.into()), |sum, k| sum + term(axes, k.into()))
        })
    }

    /// Whether the table for the longest input serves any shorter one: the scale is whole, and no position depends on
    /// the length. Only the last pixels then differ, and a kernel keeps those inside the input.
    fn repeats_itself(&self, stretch: &Stretch) -> bool {
        use Coordinates::{Asymmetric, HalfPixel, PytorchHalfPixel, TfHalfPixelForNn};
        let is_plain = matches!(self.coordinates, Asymmetric | HalfPixel | PytorchHalfPixel | TfHalfPixelForNn);
        let is_whole = stretch.scale >= 1.0 && stretch.scale.fract() == 0.0 && !self.exclude_outside;
        stretch.region == (0.0, 1.0)
            && (stretch.scale == 1.0 || is_plain && is_whole)
            && self.coordinates != Coordinates::TfCropAndResize
    }

    /// Resizes the node's first input.
    fn apply(&self, op: &mut Op, stretches: &[Stretch]) -> Lowered<Value> {
        let x = op.input(0)?;
        let format = op.format(0)?;
        for stretch in stretches.iter().filter(|stretch| !self.repeats_itself(stretch)) {
            fixed(x.shape[stretch.axis])?;
        }
        // Runtimes copy an input whose shape stays, even if its scales are not quite 1.
        if stretches.iter().all(|stretch| stretch.output == stretch.input && stretch.region == (0.0, 1.0)) {
            return Ok(x);
        }
        if self.mode == Mode::Nearest || x.dtype.is_float() {
            return self.stretched(op.graph, &x, stretches);
        }
        in_floats(op.graph, (&x, format), |graph, x| {
            let y = self.stretched(graph, x, stretches)?;
            graph.map("whole", [&y], |[y]| self.whole_number(y, format))
        })
    }

    /// A blend of integers, ready to be cut to one. As in ONNX Runtime, a plain linear one is not rounded first.
    fn whole_number(&self, blend: Formula, format: Format) -> Formula {
        if self.mode == Mode::Linear && !self.antialias {
            // Equal integers must not blend to just short of themselves.
            return blend * (1.0 + 8.0 * f64::EPSILON);
        }
        let rounded = blend.unary(UnaryOp::Round);
        format
            .narrow_range()
            .map_or(rounded.clone(), |range| rounded.max(*range.start() as f64).min(*range.end() as f64))
    }

    fn stretched(&self, graph: &mut Graph, x: &Value, stretches: &[Stretch]) -> Lowered<Value> {
        let mut y = x.clone();
        for stretch in stretches {
            let Stretch { axis, input, output, .. } = *stretch;
            require!(
                input > 0 && output > 0 && output as f64 <= MAX_TABLE,
                "cannot resize {input} elements to {output}"
            );
            let sources: Vec<f64> = (0..output).map(|position| self.source(stretch, position)).collect();
            if stretch.scale == 1.0 && stretch.region == (0.0, 1.0) {
                continue;
            }
            y = if self.mode == Mode::Nearest {
                self.pick(graph, &y, stretch, &sources)?
            } else {
                self.blend(graph, &y, stretch, &sources)?
            };
            if self.coordinates == Coordinates::TfCropAndResize {
                let inside = sources.iter().map(|source| (0.0..=(input - 1) as f64).contains(source)).collect();
                let inside = graph.known(Tensor::bool(&[output], inside))?.along(axis, y.rank())?;
                let outside = Formula::number(y.dtype, self.extrapolation);
                y = graph.map("crop", [&inside, &y], |[inside, y]| inside.select(y, outside))?;
            }
        }
        Ok(y)
    }
}

fn by_scale(x: &Value, axis: usize, scale: f64) -> Stretch {
    let input = x.shape[axis].most();
    // The product is rounded as runtimes round it: 0.7 is stored a little low, yet 10 elements become 7.
    let output = (input as f32 * scale as f32) as i64;
    Stretch { axis, input, output, scale: scale as f32, region: (0.0, 1.0) }
}

/// The stretches that give `axes` these sizes, or with a `policy` other than `Stretch` one scale that fits them.
fn by_sizes(x: &Value, axes: &[usize], sizes: &[f64], policy: AspectPolicy) -> Vec<Stretch> {
    let scales = sizes.iter().zip(axes).map(|(&size, &axis)| size as f32 / x.shape[axis].most() as f32);
    let common = match policy {
        AspectPolicy::NotLarger => scales.clone().reduce(f32::min),
        AspectPolicy::NotSmaller => scales.clone().reduce(f32::max),
        AspectPolicy::Stretch => None,
    };
    let stretch = |((&axis, &size), own): ((&usize, &f64), f32)| {
        let input = x.shape[axis].most();
        let output = common.map_or(size as i64, |scale| (scale * input as f32).round() as i64);
        Stretch { axis, input, output, scale: common.unwrap_or(own), region: (0.0, 1.0) }
    };
    axes.iter().zip(sizes).zip(scales).map(stretch).collect()
}

/// Upsample, and Resize at opset 10.
pub(super) fn upsample(op: &mut Op) -> Lowered<Value> {
    let x = op.input(0)?;
    let mode = op.choice("mode", UPSAMPLE_MODES)?;
    let scales = match op.floats("scales")? {
        Some(scales) => scales.into_iter().map(f64::from).collect(),
        None => op.known_numbers(1)?,
    };
    require!(scales.len() == x.rank(), "there are {} scales for {} axes", scales.len(), x.rank());
    let coordinates = Coordinates::Asymmetric;
    let rounding = Rounding::ByDirection;
    let method = Method {
        mode,
        coordinates,
        rounding,
        cubic: 0.0,
        antialias: false,
        exclude_outside: false,
        extrapolation: 0.0,
    };
    method.apply(op, &scales.iter().enumerate().map(|(axis, &scale)| by_scale(&x, axis, scale)).collect::<Vec<_>>())
}

pub(super) fn resize(op: &mut Op) -> Lowered<Value> {
    if op.opset < 11 {
        return upsample(op);
    }
    let method = Method {
        mode: op.choice("mode", MODES)?,
        coordinates: op.choice("coordinate_transformation_mode", COORDINATES)?,
        rounding: op.choice("nearest_mode", ROUNDINGS)?,
        cubic: op.float("cubic_coeff_a", -0.75)?.into(),
        antialias: op.flag("antialias", false)?,
        exclude_outside: op.flag("exclude_outside", false)?,
        extrapolation: op.float("extrapolation_value", 0.0)?,
    };
    let policy = op.choice("keep_aspect_ratio_policy", POLICIES)?;
    let x = op.input(0)?;
    let axes = op.ints("axes")?.map_or_else(|| Ok((0..x.rank()).collect()), |axes| axes_in(&axes, x.rank()))?;
    let region = op.known_numbers(1)?;
    let scales = op.known_numbers(2)?;
    let asked = op.known_sizes(3)?.unwrap_or_default();
    for (&axis, &size) in axes.iter().zip(&asked).filter(|&(&axis, size)| size.varies() || x.shape[axis].varies()) {
        let times =
            size.exact_quotient(x.shape[axis]).filter(|times| !times.varies() && policy == AspectPolicy::Stretch);
        require!(times.is_some(), "it cannot resize {} elements to {size}, which is no whole multiple", x.shape[axis]);
    }
    let sizes: Vec<f64> = asked.iter().map(|size| size.most() as f64).collect();
    let mut stretches: Vec<Stretch> = if scales.is_empty() && sizes.len() == axes.len() {
        by_sizes(&x, &axes, &sizes, policy)
    } else if sizes.is_empty() && scales.len() == axes.len() {
        axes.iter().zip(scales).map(|(&axis, scale)| by_scale(&x, axis, scale)).collect()
    } else {
        refuse!("either the scales or the sizes must be given, one for each of {} axes", axes.len());
    };
    if method.coordinates == Coordinates::TfCropAndResize {
        require!(region.len() == 2 * axes.len(), "the region has {} numbers for {} axes", region.len(), axes.len());
        stretches
            .iter_mut()
            .enumerate()
            .for_each(|(k, stretch)| stretch.region = (region[k] as f32, region[axes.len() + k] as f32));
    }
    method.apply(op, &stretches)
}
