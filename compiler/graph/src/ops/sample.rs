//! GridSample: interpolation at positions that are known only at run time.

use foresee_program::{DType, ReduceOp, Size, UnaryOp};

use super::Op;
use super::element::convert;
use crate::error::{Lowered, require};
use crate::ir::{Core, Formula, Graph, Index, Role, Value};
use crate::shapes::{fixed, replaced};

/// The coefficient of the cubic filter, which the operator fixes.
const CUBIC: f64 = -0.75;

/// What lies outside the image.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Padding {
    Zeros,
    Border,
    Reflection,
}

const PADDINGS: &[(&str, Padding)] =
    &[("zeros", Padding::Zeros), ("border", Padding::Border), ("reflection", Padding::Reflection)];

struct Sampler {
    /// Taps along each axis: 1 for the nearest, 2 for linear, 4 for cubic.
    taps: i64,
    padding: Padding,
    align_corners: bool,
}

impl Sampler {
    /// From -1..1 to pixels.
    fn pixel(&self, coordinate: Formula, extent: f64) -> Formula {
        if self.align_corners {
            (coordinate + 1.0) * ((extent - 1.0) / 2.0)
        } else {
            ((coordinate + 1.0) * extent - 1.0) * 0.5
        }
    }

    /// Brings a position into the image, unless what lies outside is zeros.
    fn brought_in(&self, position: Formula, extent: f64) -> Formula {
        let (low, width) = if self.align_corners { (0.0, extent - 1.0) } else { (-0.5, extent) };
        let position = match self.padding {
            Padding::Zeros => return position,
            Padding::Reflection if width > 0.0 => {
                let phase = (position - low).unary(UnaryOp::Abs) % (2.0 * width);
                Formula::from(low + width) - (phase - width).unary(UnaryOp::Abs)
            }
            _ => position,
        };
        position.max(0.0).min(extent - 1.0)
    }

    fn weight(&self, distance: Formula) -> Formula {
        let d = distance.unary(UnaryOp::Abs);
        match self.taps {
            1 => 1.0.into(),
            2 => Formula::from(1.0) - d,
            _ => {
                let near = (&d * (CUBIC + 2.0) - (CUBIC + 3.0)) * &d * &d + 1.0;
                let far = (((&d - 5.0) * &d + 8.0) * &d - 4.0) * CUBIC;
                d.le(1.0).select(near, far)
            }
        }
    }

    /// For coordinates `[.., 1]` along one axis, the position and the weight of each tap, as `[.., taps]`. The
    /// weights are of `dtype`.
    fn taps_along(&self, graph: &mut Graph, coordinates: &Value, extent: i64, dtype: DType) -> Lowered<(Value, Value)> {
        let size = extent as f64;
        let last = coordinates.rank() - 1;
        let centre = graph.map("centre", [coordinates], |[coordinate]| {
            let pixel = self.pixel(coordinate, size);
            // ONNX picks the nearest pixel before it reflects, which decides where a tie goes.
            if self.taps == 2 { self.brought_in(pixel, size) } else { pixel }
        })?;
        let taps = graph.generate("taps", &replaced(&centre.shape, last, self.taps), |axes| {
            let start = centre.at(axes).unary(if self.taps == 1 { UnaryOp::Round } else { UnaryOp::Floor });
            start + Formula::from(axes[last].clone() - (self.taps - 1) / 2).cast(centre.dtype)
        })?;
        let weights = graph.map("weights", [&taps, &centre], |[tap, centre]| self.weight(tap - centre))?;
        let weights = convert(graph, &weights, dtype)?;
        Ok((graph.map("positions", [&taps], |[tap]| self.brought_in(tap, size).cast(DType::I64))?, weights))
    }
}

pub(super) fn grid_sample(op: &mut Op) -> Lowered<Value> {
    let taps = op.choice("mode", &[("linear", 2), ("bilinear", 2), ("nearest", 1), ("cubic", 4), ("bicubic", 4)])?;
    let padding = op.choice("padding_mode", PADDINGS)?;
    let sampler = Sampler { taps, padding, align_corners: op.flag("align_corners", false)? };
    let x = op.ranked(0, 3)?;
    let grid = op.input(1)?;
    let rank = x.rank() - 2;
    let last = x.rank() - 1;
    let fits = grid.rank() == x.rank() && grid.shape[0] == x.shape[0] && grid.shape[last] == rank as i64;
    require!(fits && x.elements() > 0, "a grid of {:?} does not fit an input of {:?}", grid.shape, x.shape);
    // The grid lists the innermost axis first.
    let along = |k: usize| {
        sampler.taps_along(op.graph, &grid.slice(last, (rank - 1 - k) as i64, 1, 1)?, fixed(x.shape[k + 2])?, x.dtype)
    };
    let tables = (0..rank).map(along).collect::<Lowered<Vec<_>>>()?;
    let shape = [&x.shape[..2], &grid.shape[1..last]].concat();
    let kernel = vec![Size::from(taps); rank];
    let reduction = Some((ReduceOp::Sum, &kernel[..]));
    op.graph.laid_out("sample", Role::Anchor(Core::Pool), (&shape, &x.order()), reduction, |axes, taps| {
        let mut source = axes[..2].to_vec();
        let mut inside = Vec::new();
        let mut weight = Formula::from(1.0);
        for (k, (positions, weights)) in tables.iter().enumerate() {
            let entry = [&axes[..1], &axes[2..], &taps[k..=k]].concat();
            let extent = x.shape[k + 2];
            inside.extend([Formula::from(0).le(positions.at(&entry)), positions.at(&entry).lt(extent)]);
            source.push(Index::within(positions.at(&entry), extent));
            weight = weight * weights.at(&entry);
        }
        Formula::all(inside).select(x.at(&source) * weight, 0.0)
    })
}
