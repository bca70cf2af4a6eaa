//! Convolution in any number of dimensions, with channels last.

use foresee_program::{BinaryOp, ReduceOp, Size};

use super::arithmetic::combine;
use super::contraction::Contraction;
use super::slide::{Convolution, Slide};
use super::window::{self, channels_first, channels_last, output_shape, tap_indices};
use super::{Op, conv_transpose, winograd};
use crate::error::{Lowered, require};
use crate::ir::{Core, Formula, Graph, Role, Value};
use crate::shapes::{all_fixed, fixed, shape, volume};

/// The data, the weights and the number of groups.
fn operands(op: &Op) -> Lowered<(Value, Value, i64)> {
    let x = op.ranked(0, 3)?;
    let weight = op.input(1)?;
    let groups = op.int("group", 1)?;
    require!(x.dtype.is_float() && weight.dtype == x.dtype, "the data and the weights must be floats of one type");
    all_fixed(&weight.shape)?;
    let fits = weight.rank() == x.rank() && weight.elements() > 0 && groups > 0 && weight.shape[0] % groups == 0;
    require!(fits, "weights of {:?} in {groups} groups do not fit an input of {:?}", weight.shape, x.shape);
    let grouped = [&shape![groups, weight.shape[0] / groups], &weight.shape[1..]].concat();
    Ok((x, weight.reshape(&grouped)?, groups))
}

pub(super) fn conv(op: &mut Op) -> Lowered<Value> {
    let (x, mut weight, _) = operands(op)?;
    let mut slides = window::slides(op, &x, &all_fixed(&weight.shape[3..])?, false)?;
    for (axis, slide) in slides.iter_mut().enumerate() {
        let first = slide.drop_dead_taps();
        weight = weight.slice(axis + 3, first, slide.kernel, 1)?;
    }
    Convolution { x, weight, bias: op.optional(2), slides, transposed: false }.finish(op)
}

pub(super) fn conv_transpose(op: &mut Op) -> Lowered<Value> {
    let (x, weight, _) = operands(op)?;
    let weight = weight.permute(&[0, 2, 1].into_iter().chain(3..weight.rank()).collect::<Vec<_>>())?;
    let (mut slides, mode) = window::declared(op, &x, &all_fixed(&weight.shape[3..])?)?;
    let rank = slides.len();
    let asked = op.ints("output_shape")?;
    let extra = window::setting(op, "output_padding", rank, 0)?;
    if let Some(asked) = &asked {
        require!(asked.len() >= rank && volume(asked)? > 0, "output_shape is {asked:?}, for {rank} spatial axes");
    }
    for (k, slide) in slides.iter_mut().enumerate() {
        let full = (slide.input - 1) * slide.stride + slide.span() + extra[k];
        // Padding only ever takes away, so a kernel that is shorter than its stride leaves the output short.
        let same = mode.keeps_size().then_some(full.min(slide.input * slide.stride));
        slide.output = full - slide.before - slide.after;
        if let Some(output) = asked.as_ref().map(|asked| asked[asked.len() - rank + k].into()).or(same) {
            let total = fixed((full - output).max(0))?;
            slide.before = mode.before(total.into());
            slide.output = output;
        }
        require!(slide.output > 0, "the pads leave no output");
        if slide.input == 1 {
            // With one input the stride is moot, and this one leaves a single tap for each output.
            slide.stride = slide.span().max(fixed(slide.output + slide.before)?);
        }
    }
    volume(&slides.iter().map(|slide| slide.output).collect::<Vec<_>>())?;
    Convolution { x, weight, bias: op.optional(2), slides, transposed: true }.finish(op)
}

impl Convolution {
    /// Lowers the convolution, and offers it to the next node.
    pub fn finish(self, op: &mut Op) -> Lowered<Value> {
        let given = self.x.shape[1];
        let needed = self.weight.shape[0] * self.weight.shape[2];
        require!(given == needed, "the input has {given} channels, but the weights take {needed}");
        let result = self.lower(op.graph)?;
        // A scale in quantized weights would make floats of them.
        op.convolution = op.graph.encoding(&self.weight).is_none().then_some(self);
        Ok(result)
    }

    pub fn channels(&self) -> Size {
        self.weight.shape[0] * self.weight.shape[1]
    }

    pub fn lower(&self, graph: &mut Graph) -> Lowered<Value> {
        let is_pointwise =
            |slide: &Slide| (slide.kernel, slide.stride) == (1, 1) && slide.before == 0 && slide.output == slide.input;
        let sums = match all_fixed(&self.weight.shape[..3])?[..] {
            _ if self.transposed => conv_transpose::sums(graph, self)?,
            [1, ..] if self.slides.iter().all(is_pointwise) => self.pointwise(graph)?,
            [1, ..] => self.dense(graph)?,
            [_, 1, 1] => self.depthwise(graph)?,
            _ => self.grouped(graph)?,
        };
        let y = channels_first(&sums.reshape(&output_shape(self.x.shape[0], &self.slides, &[self.channels()]))?)?;
        let Some(bias) = &self.bias else { return Ok(y) };
        combine(graph, BinaryOp::Add, &y, &bias.reshape(&[self.channels()])?.along(1, y.rank())?.as_weight())
    }

    /// The weights as `[kernel.., groups, inputs, outputs]`.
    fn weights_last(&self) -> Lowered<Value> {
        self.weight.permute(&(3..self.weight.rank()).chain([0, 2, 1]).collect::<Vec<_>>())
    }

    /// Those in row-major order, with these extents after the kernel's.
    fn weights(&self, graph: &mut Graph, channels: &[Size]) -> Lowered<Value> {
        graph.operand("weights", &self.weights_last()?)?.reshape(&[self.kernel(), channels].concat())
    }

    fn kernel(&self) -> &[Size] {
        &self.weight.shape[3..]
    }

    fn padded(&self, graph: &mut Graph) -> Lowered<Value> {
        window::padded_for(graph, &self.x, &self.slides, Formula::number(self.x.dtype, 0.0))
    }

    /// A matrix product with a row for each position.
    fn pointwise(&self, graph: &mut Graph) -> Lowered<Value> {
        let outputs = self.weight.shape[1];
        let inputs = self.weight.shape[2];
        let rows = self.x.elements() / inputs;
        let x = channels_last(&self.x)?;
        let as_rows = x.reshape(&[rows, inputs])?;
        let matrix = self.weights_last()?.reshape(&[inputs, outputs])?;
        let given = Contraction { name: "conv", core: Core::Conv, x: &as_rows, weight: &matrix, slides: &[] };
        if let Some(encodings) = given.encodings(graph) {
            return given.in_words(graph, &encodings);
        }
        let x = graph.operand("rows", &x)?.reshape(&[rows, inputs])?;
        let weight = self.weights(graph, &[inputs, outputs])?.reshape(&[inputs, outputs])?;
        Contraction { weight: &weight, ..given }.in_floats(graph, &x, false)
    }

    fn dense(&self, graph: &mut Graph) -> Lowered<Value> {
        let channels = [self.weight.shape[2], self.weight.shape[1]];
        let weight = self.weights_last()?.reshape(&[self.kernel(), &channels].concat())?;
        let given = Contraction { name: "conv", core: Core::Conv, x: &self.x, weight: &weight, slides: &self.slides };
        if let Some(encodings) = given.encodings(graph) {
            return given.in_words(graph, &encodings);
        }
        let x = self.padded(graph)?;
        let weight = self.weights(graph, &channels)?;
        let is_transformed = winograd::fits(graph, self, &weight);
        let sums = Contraction { weight: &weight, ..given }.in_floats(graph, &x, is_transformed)?;
        winograd::offer(graph, self, &weight, &sums)?;
        Ok(sums)
    }

    fn depthwise(&self, graph: &mut Graph) -> Lowered<Value> {
        let channels = self.channels();
        let rank = self.slides.len();
        let x = self.padded(graph)?;
        let weight = self.weights(graph, &[channels])?;
        let role = Role::Anchor(Core::DepthwiseConv);
        let shape = output_shape(x.shape[0], &self.slides, &[channels]);
        graph.stage("conv", role, &shape, Some((ReduceOp::Sum, self.kernel())), |axes, taps| {
            let channel = &axes[rank + 1..];
            x.at(&tap_indices(&self.slides, axes, taps, channel[0].clone())) * weight.at(&[taps, channel].concat())
        })
    }

    /// The output's channels are two axes, group and channel, so that no index divides.
    fn grouped(&self, graph: &mut Graph) -> Lowered<Value> {
        let groups = self.weight.shape[0];
        let outputs = self.weight.shape[1];
        let inputs = self.weight.shape[2];
        let x = self.padded(graph)?;
        let weight = self.weights(graph, &[groups, inputs, outputs])?;
        let shape = output_shape(x.shape[0], &self.slides, &[groups, outputs]);
        let rank = self.slides.len();
        let extents = [self.kernel(), &[inputs]].concat();
        graph.stage("conv", Role::Anchor(Core::GroupedConv), &shape, Some((ReduceOp::Sum, &extents)), |axes, taps| {
            let group = axes[rank + 1].clone();
            let input = taps[rank].clone();
            let output = axes[rank + 2].clone();
            let element = x.at(&tap_indices(&self.slides, axes, taps, group.clone() * inputs + input.clone()));
            element * weight.at(&[&taps[..rank], &[group, input, output]].concat())
        })
    }
}
