//! A 3 by 3 convolution in NHWC by Winograd's method, on weights that are transformed already.

use foresee_program::{Expr, ReduceOp, StageId};

use super::draft::Draft;
use super::windows::{Layout, images, pad};

/// Neighbouring tiles of the input share so many rows, for a window of 3.
const OVERLAP: i64 = 2;

/// The transforms of the input and of the output for a tile of this side, with a row for each of its positions.
/// They interpolate at 0, 1, -1 and infinity, and for the larger tile also at 2 and -2.
#[rustfmt::skip]
fn transforms(side: i64) -> Option<(&'static [f32], &'static [f32])> {
    match side {
        4 => Some((
            &[ 1.0, 0.0,  0.0,  0.0,
               0.0, 1.0, -1.0,  1.0,
              -1.0, 1.0,  1.0,  0.0,
               0.0, 0.0,  0.0, -1.0],
            &[1.0,  0.0,
              1.0,  1.0,
              1.0, -1.0,
              0.0, -1.0],
        )),
        6 => Some((
            &[ 4.0,  0.0,  0.0,  0.0,  0.0,  0.0,
               0.0, -4.0,  4.0, -2.0,  2.0,  4.0,
              -5.0, -4.0, -4.0, -1.0, -1.0,  0.0,
               0.0,  1.0, -1.0,  2.0, -2.0, -5.0,
               1.0,  1.0,  1.0,  1.0,  1.0,  0.0,
               0.0,  0.0,  0.0,  0.0,  0.0,  1.0],
            &[1.0,  0.0, 0.0,  0.0,
              1.0,  1.0, 1.0,  1.0,
              1.0, -1.0, 1.0, -1.0,
              1.0,  2.0, 4.0,  8.0,
              1.0, -2.0, 4.0, -8.0,
              0.0,  0.0, 0.0,  1.0],
        )),
        _ => None,
    }
}

pub(super) fn conv(draft: &mut Draft<'_>) -> Option<StageId> {
    let (input, output) = images(draft, Layout::Nhwc)?;
    let side = *draft.input_ahead(1)?.first()?;
    let (forward, backward) = transforms(side)?;
    let padding = [output.y + OVERLAP - input.y, output.x + OVERLAP - input.x];
    let pads_evenly = padding.iter().all(|both| [0, OVERLAP].contains(both));
    if !pads_evenly || draft.input_ahead(1)? != [side, side, output.channel, input.channel] {
        return None;
    }
    let step = side - OVERLAP;
    let down = (output.y + step - 1) / step;
    let across = (output.x + step - 1) / step;
    let tiles = input.batch * down * across;

    let data = draft.input()?;
    // The last tiles may reach past the convolution's own padding.
    let added = [down * step + OVERLAP - input.y, across * step + OVERLAP - input.x];
    let padded = pad(draft, Layout::Nhwc, data, padding.map(|both| both / 2), added, 0.0)?;
    let tiled_shape = [side, side, tiles, input.channel];
    let tiled = draft.dag.compute("tile", &tiled_shape, |i| {
        let batch = i[2].clone() / (down * across);
        let y = i[2].clone() / across % down * step + i[0].clone();
        let x = i[2].clone() % across * step + i[1].clone();
        padded.at([batch, y, x, i[3].clone()])
    });
    let packed = transform(draft, "winograd_input", tiled, forward, side);

    let weight = draft.weight()?;
    let product_shape = [side, side, tiles, output.channel];
    let product = draft.dag.reduce("winograd_product", &product_shape, ReduceOp::Sum, &[input.channel], |i, r| {
        packed.at([&i[..3], r].concat()) * weight.at([&i[..2], &i[3..], r].concat())
    });
    let unpacked = transform(draft, "winograd_output", product, backward, step);
    let at = Layout::Nhwc.axes();
    let tile = (at.batch * down + at.y.clone() / step) * across + at.x.clone() / step;
    Some(draft.dag.compute("conv", draft.output, |_| unpacked.at([at.y % step, at.x % step, tile, at.channel])))
}

/// Multiplies each tile by `matrix` from both sides, which makes tiles of `new_side`.
fn transform(draft: &mut Draft<'_>, name: &str, tiles: StageId, matrix: &[f32], new_side: i64) -> StageId {
    let old = draft.shape(tiles);
    let matrix = draft.dag.table("matrix", &[old[0], new_side], matrix);
    let shape = [new_side, new_side, old[2], old[3]];
    draft.dag.reduce(name, &shape, ReduceOp::Sum, &old[..2], |i, r| {
        let factor = |axis: usize| -> Expr { matrix.at([r[axis].clone(), i[axis].clone()]) };
        tiles.at([r, &i[2..]].concat()) * factor(0) * factor(1)
    })
}
