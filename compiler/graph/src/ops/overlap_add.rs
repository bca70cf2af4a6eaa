//! Transposed convolution as a matrix product and a sum: each input pixel times the whole kernel gives a patch, and
//! each output adds up the patches that lie over it. No product is wasted, whatever the strides, dilations and sizes.

use foresee_program::{ReduceOp, Size};

use super::matmul::product;
use super::slide::{Convolution, Slide};
use super::window::{channels_last, output_shape};
use crate::error::Lowered;
use crate::ir::{Core, Formula, Graph, Index, Role, Value};
use crate::shapes::volume;

/// A patch that may lie over an output, along one axis.
struct Patch {
    input: Index,
    tap: Index,
    exists: Formula,
}

/// How many patches are tried for each output: those of nearby inputs, of all inputs, or one for each tap.
fn tries(slide: &Slide) -> i64 {
    let nearby = (slide.span() + slide.stride - 1) / slide.stride;
    nearby.min(slide.input.fixed().unwrap_or(i64::MAX)).min(slide.kernel)
}

/// Input `i` reaches output `o` through tap `k` when `i * stride + k * dilation == o + before`.
fn patch(slide: &Slide, output: &Index, attempt: &Index) -> Patch {
    let reach = output.clone() + slide.before;
    let (input, tap, gap) = if slide.input == tries(slide) {
        let (tap, gap) = (reach - attempt.clone() * slide.stride).div_mod(slide.dilation);
        (attempt.clone(), tap, gap)
    } else if tries(slide) == slide.kernel {
        let (input, gap) = (reach - attempt.clone() * slide.dilation).div_mod(slide.stride);
        (input, attempt.clone(), gap)
    } else {
        let (nearest, phase) = reach.div_mod(slide.stride);
        let (tap, gap) = (phase + attempt.clone() * slide.stride).div_mod(slide.dilation);
        (nearest - attempt.clone(), tap, gap)
    };
    let bounds = [(&input, slide.input), (&tap, slide.kernel.into()), (&gap, 1.into())];
    let exists = Formula::all(bounds.map(|(index, extent)| Formula::inside(index, extent)));
    Patch { input: input.guarded(slide.input), tap: tap.guarded(slide.kernel), exists }
}

/// The patches as `[groups, n, spatial.., kernel.., outputs]`.
fn patches(graph: &mut Graph, conv: &Convolution) -> Lowered<Value> {
    let groups = conv.weight.shape[0];
    let outputs = conv.weight.shape[1];
    let inputs = conv.weight.shape[2];
    let kernel = &conv.weight.shape[3..];
    let x = channels_last(&conv.x)?;
    let pixels = &x.shape[..x.rank() - 1];
    let rows = x.reshape(&[volume(pixels)?, groups, inputs])?.permute(&[1, 0, 2])?;
    let outputs_last: Vec<usize> = [0].into_iter().chain(2..conv.weight.rank()).chain([1]).collect();
    let columns = conv.weight.permute(&outputs_last)?.reshape(&[groups, inputs, volume(kernel)? * outputs])?;
    product(graph, &rows, &columns, None)?.reshape(&[&[groups], pixels, kernel, &[outputs]].concat())
}

/// The sums as `[n, spatial.., groups, outputs]`.
pub(super) fn sums(graph: &mut Graph, conv: &Convolution) -> Lowered<Value> {
    let patches = patches(graph, conv)?;
    let groups = conv.weight.shape[0];
    let outputs = conv.weight.shape[1];
    let channels = if groups == 1 { vec![outputs] } else { vec![groups, outputs] };
    let shape = output_shape(conv.x.shape[0], &conv.slides, &channels);
    let extents: Vec<Size> = conv.slides.iter().map(|slide| tries(slide).into()).collect();
    graph.stage("overlap", Role::Anchor(Core::Pool), &shape, Some((ReduceOp::Sum, &extents)), |at, attempts| {
        let along: Vec<Patch> =
            conv.slides.iter().enumerate().map(|(k, slide)| patch(slide, &at[k + 1], &attempts[k])).collect();
        let group = if groups == 1 { Index::from(0) } else { at[at.len() - 2].clone() };
        let mut indices = vec![group, at[0].clone()];
        indices.extend(along.iter().map(|patch| patch.input.clone()));
        indices.extend(along.iter().map(|patch| patch.tap.clone()));
        indices.push(at[at.len() - 1].clone());
        let exists = Formula::all(along.into_iter().map(|patch| patch.exists));
        exists.select(patches.at(&indices), Formula::number(conv.x.dtype, 0.0))
    })
}
