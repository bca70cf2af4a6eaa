//! Operators that slide a window over an image: convolutions and pools.

use foresee_program::{BinaryOp, Expr, ReduceOp, StageId};

use super::draft::Draft;
use super::epilogue::map;
use super::outline::Role;

const MAX_STRIDE: i64 = 32;
const MAX_UNUSUAL_PADDING: i64 = 32;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Layout {
    Nchw,
    Nhwc,
}

/// Extents or indices of an image, whatever its layout.
pub(super) struct Image<T> {
    pub batch: T,
    pub channel: T,
    pub y: T,
    pub x: T,
}

impl Layout {
    /// Images are mostly square.
    pub fn likeliest_first(output: &[i64]) -> [Self; 2] {
        let is_square = Self::Nchw.image(output).is_some_and(|image| image.y == image.x);
        if is_square { [Self::Nchw, Self::Nhwc] } else { [Self::Nhwc, Self::Nchw] }
    }

    pub fn image(self, shape: &[i64]) -> Option<Image<i64>> {
        Some(self.named(shape.try_into().ok()?))
    }

    /// The axes of a stage that is an image.
    pub fn axes(self) -> Image<Expr> {
        self.named([0, 1, 2, 3].map(Expr::Axis))
    }

    fn named<T>(self, axes: [T; 4]) -> Image<T> {
        match (self, axes) {
            (Self::Nchw, [batch, channel, y, x]) | (Self::Nhwc, [batch, y, x, channel]) => {
                Image { batch, channel, y, x }
            }
        }
    }

    fn ordered<T>(self, Image { batch, channel, y, x }: Image<T>) -> [T; 4] {
        match self {
            Self::Nchw => [batch, channel, y, x],
            Self::Nhwc => [batch, y, x, channel],
        }
    }
}

/// How a window moves along one axis.
#[derive(Clone, Copy)]
struct Slide {
    stride: i64,
    /// On both sides together.
    padding: i64,
}

impl Slide {
    /// The smallest stride that gives `output` with one of `paddings`, and the first such padding.
    fn find(input: i64, window: i64, output: i64, paddings: &[i64]) -> Option<Self> {
        let mut slides =
            (1..=MAX_STRIDE).flat_map(|stride| paddings.iter().map(move |&padding| Self { stride, padding }));
        slides.find(|slide| (input + slide.padding - window).div_euclid(slide.stride) + 1 == output)
    }

    /// Most convolutions pad to keep the size, or not at all.
    fn of_conv(input: i64, window: i64, output: i64) -> Option<Self> {
        let unusual: Vec<i64> = (2..=window.min(MAX_UNUSUAL_PADDING)).step_by(2).collect();
        Self::find(input, window, output, &[window - 1, 0]).or_else(|| Self::find(input, window, output, &unusual))
    }

    fn index(self, output: Expr, offset: &Expr) -> Expr {
        let start = if self.stride == 1 { output } else { output * self.stride };
        start + offset.clone()
    }
}

/// A copy of the image `data` in a border of `fill`. For rows and columns, `before` is the border's width at the start,
/// and `added` at both ends together.
pub(super) fn pad(
    draft: &mut Draft<'_>,
    layout: Layout,
    data: StageId,
    before: [i64; 2],
    added: [i64; 2],
    fill: f32,
) -> Option<StageId> {
    if added == [0, 0] {
        return Some(map(draft, "pad", data, |x| x));
    }
    let size = layout.image(&draft.shape(data))?;
    let shape = layout.ordered(Image { y: size.y + added[0], x: size.x + added[1], ..size });
    let at = layout.axes();
    let inside_rows = at.y.clone().within(before[0], before[0] + size.y);
    let inside_columns = at.x.clone().within(before[1], before[1] + size.x);
    let element = data.at(layout.ordered(Image { y: at.y - before[0], x: at.x - before[1], ..at }));
    Some(draft.dag.compute("pad", &shape, |_| inside_rows.binary(BinaryOp::And, inside_columns).select(element, fill)))
}

/// An input image, padded if the task has a stage for that, and how a window moves over it.
struct Windows {
    layout: Layout,
    data: StageId,
    slides: [Slide; 2],
}

impl Windows {
    fn new(draft: &mut Draft<'_>, layout: Layout, slides: [Slide; 2], fill: f32) -> Option<Self> {
        let mut data = draft.input()?;
        let added = slides.map(|slide| slide.padding);
        if draft.next_is(Role::Elementwise) {
            data = pad(draft, layout, data, added.map(|both| both / 2), added, fill)?;
        } else if added != [0, 0] {
            return None;
        }
        Some(Self { layout, data, slides })
    }

    fn of_conv(draft: &mut Draft<'_>, layout: Layout, window: [i64; 2]) -> Option<Self> {
        let (input, output) = images(draft, layout)?;
        let slides = [Slide::of_conv(input.y, window[0], output.y)?, Slide::of_conv(input.x, window[1], output.x)?];
        Self::new(draft, layout, slides, 0.0)
    }

    /// The element at row `dy` and column `dx` of the window of the stage's own element.
    fn at(&self, channel: Expr, dy: &Expr, dx: &Expr) -> Expr {
        let Image { batch, y, x, .. } = self.layout.axes();
        let y = self.slides[0].index(y, dy);
        let x = self.slides[1].index(x, dx);
        self.data.at(self.layout.ordered(Image { batch, channel, y, x }))
    }
}

/// The sizes of the next input and of the output, if both are images of one batch.
pub(super) fn images(draft: &Draft<'_>, layout: Layout) -> Option<(Image<i64>, Image<i64>)> {
    let input = layout.image(draft.input_ahead(0)?)?;
    let output = layout.image(draft.output)?;
    (input.batch == output.batch).then_some((input, output))
}

pub(super) fn conv(draft: &mut Draft<'_>, layout: Layout, grouped: bool) -> Option<StageId> {
    let (input, output) = images(draft, layout)?;
    let ((Layout::Nchw, &[filters, depth, rows, columns]) | (Layout::Nhwc, &[rows, columns, depth, filters])) =
        (layout, draft.input_ahead(1)?)
    else {
        return None;
    };
    let groups = input.channel / depth;
    if filters != output.channel || input.channel % depth != 0 || filters % groups != 0 || grouped != (groups > 1) {
        return None;
    }
    let windows = Windows::of_conv(draft, layout, [rows, columns])?;
    let filter = layout.axes().channel;
    let channel = |c: &Expr| if grouped { filter.clone() / (filters / groups) * depth + c.clone() } else { c.clone() };
    let shape = draft.output;
    Some(match layout {
        Layout::Nchw => {
            // TVM's layout rewrite leaves these weights alone.
            let weight = draft.input()?;
            draft.dag.reduce("conv", shape, ReduceOp::Sum, &[depth, rows, columns], |_, r| {
                windows.at(channel(&r[0]), &r[1], &r[2]) * weight.at([std::slice::from_ref(&filter), r].concat())
            })
        }
        Layout::Nhwc => {
            let weight = draft.weight()?;
            draft.dag.reduce("conv", shape, ReduceOp::Sum, &[rows, columns, depth], |_, r| {
                windows.at(channel(&r[2]), &r[0], &r[1]) * weight.at([r, std::slice::from_ref(&filter)].concat())
            })
        }
    })
}

pub(super) fn depthwise(draft: &mut Draft<'_>, layout: Layout) -> Option<StageId> {
    let (input, output) = images(draft, layout)?;
    let ((Layout::Nchw, &[channels, copies, rows, columns]) | (Layout::Nhwc, &[rows, columns, channels, copies])) =
        (layout, draft.input_ahead(1)?)
    else {
        return None;
    };
    if channels != input.channel || channels * copies != output.channel {
        return None;
    }
    let windows = Windows::of_conv(draft, layout, [rows, columns])?;
    let weight = draft.input()?;
    let own = layout.axes().channel;
    let filter = if copies == 1 { [own, Expr::Int(0)] } else { [own.clone() / copies, own % copies] };
    Some(draft.dag.reduce("depthwise_conv", draft.output, ReduceOp::Sum, &[rows, columns], |_, r| {
        let index = if layout == Layout::Nchw { [&filter[..], r] } else { [r, &filter[..]] };
        windows.at(filter[0].clone(), &r[0], &r[1]) * weight.at(index.concat())
    }))
}

pub(super) fn pool(draft: &mut Draft<'_>, layout: Layout, side: Option<i64>) -> Option<StageId> {
    let (input, output) = images(draft, layout)?;
    if input.channel != output.channel {
        return None;
    }
    // Unlike a convolution, a pool has a stage for padding only if it pads.
    let ahead = draft.roles_ahead().get(1..)?;
    let pads = ahead.first() == Some(&Role::Elementwise);
    // An average divides in a stage of its own.
    let averages = ahead.get(usize::from(pads) + 1) == Some(&Role::Elementwise);
    let along = |input: i64, output: i64| match side {
        None if pads || input % output != 0 => None,
        None => Some((input / output, Slide { stride: input / output, padding: 0 })),
        Some(side) => Some((side, Slide::find(input, side, output, &[if pads { side - 1 } else { 0 }])?)),
    };
    let (rows, down) = along(input.y, output.y)?;
    let (columns, across) = along(input.x, output.x)?;
    if rows * columns == 1 {
        return None;
    }
    let (op, fill) = if averages { (ReduceOp::Sum, 0.0) } else { (ReduceOp::Max, f32::MIN) };
    let windows = Windows::new(draft, layout, [down, across], fill)?;
    let term = |_: &[Expr], r: &[Expr]| windows.at(layout.axes().channel, &r[0], &r[1]);
    let pooled = draft.dag.reduce("pool", draft.output, op, &[rows, columns], term);
    Some(if averages { map(draft, "divide", pooled, |x| x / (rows * columns) as f32) } else { pooled })
}
