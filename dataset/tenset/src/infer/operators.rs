//! The operators that a task may be built around, with their stages and axes in the order that Ansor's steps expect.

use foresee_program::{Expr, ReduceOp, StageId, UnaryOp};

use super::draft::Draft;
use super::epilogue::map;
use super::outline::Role;
use super::windows::{self, Layout};
use super::winograd;

#[derive(Clone, Copy)]
pub(super) enum Operator {
    Dense,
    BatchMatmul,
    Conv(Layout),
    GroupedConv(Layout),
    Depthwise(Layout),
    Winograd,
    /// With the side of its window, or none if the windows tile the image.
    Pool(Layout, Option<i64>),
    Softmax,
    Mean,
    Variance,
}

impl Operator {
    /// Of several that fit a workload equally well, the first is the likeliest.
    pub fn all(output: &[i64]) -> Vec<Self> {
        let mut all = vec![Self::Dense, Self::BatchMatmul, Self::Winograd, Self::Softmax, Self::Mean, Self::Variance];
        for layout in Layout::likeliest_first(output) {
            all.extend([Self::Conv(layout), Self::Depthwise(layout), Self::GroupedConv(layout)]);
            all.extend([None, Some(3), Some(2), Some(5), Some(7)].map(|side| Self::Pool(layout, side)));
        }
        all
    }

    pub fn core(self) -> &'static str {
        match self {
            Self::Dense => "dense",
            Self::BatchMatmul => "batch_matmul",
            Self::Conv(_) | Self::Winograd => "conv",
            Self::GroupedConv(_) => "grouped_conv",
            Self::Depthwise(_) => "depthwise_conv",
            Self::Pool(..) => "pool",
            Self::Softmax => "softmax",
            Self::Mean | Self::Variance => "reduce",
        }
    }

    /// Adds its inputs and stages and gives the last, unless the shapes are not its own.
    pub fn write(self, draft: &mut Draft<'_>) -> Option<StageId> {
        match self {
            Self::Dense => matmul(draft, self.core(), 0),
            Self::BatchMatmul => matmul(draft, self.core(), 1),
            Self::Conv(layout) => windows::conv(draft, layout, false),
            Self::GroupedConv(layout) => windows::conv(draft, layout, true),
            Self::Depthwise(layout) => windows::depthwise(draft, layout),
            Self::Winograd => winograd::conv(draft),
            Self::Pool(layout, side) => windows::pool(draft, layout, side),
            Self::Softmax => softmax(draft),
            Self::Mean => {
                let data = draft.input()?;
                row_mean(draft, data)
            }
            Self::Variance => variance(draft),
        }
    }
}

fn matmul(draft: &mut Draft<'_>, name: &str, batch_axes: usize) -> Option<StageId> {
    let (batch, &[rows, depth]) = draft.input_ahead(0)?.split_at_checked(batch_axes)? else { return None };
    let columns = *draft.output.last()?;
    let weight_shape = draft.input_ahead(1)?.strip_prefix(batch)?;
    // A square weight is taken to be transposed, as it is in a dense layer.
    let transposed = weight_shape == [columns, depth];
    if !transposed && weight_shape != [depth, columns] {
        return None;
    }
    let data = draft.input()?;
    let weight = draft.weight()?;
    let shape = [batch, &[rows, columns]].concat();
    Some(draft.dag.reduce(name, &shape, ReduceOp::Sum, &[depth], |i, k| {
        let (batch, i) = i.split_at(batch_axes);
        let (row, column) = i.split_at(1);
        let weight_index = if transposed { [batch, column, k] } else { [batch, k, column] };
        data.at([batch, row, k].concat()) * weight.at(weight_index.concat())
    }))
}

fn softmax(draft: &mut Draft<'_>) -> Option<StageId> {
    let shape = draft.input_ahead(0)?;
    let (&length, rows) = shape.split_last()?;
    let row = |i: &[Expr]| i[..rows.len()].to_vec();
    let data = draft.input()?;
    let dag = &mut draft.dag;
    let max = dag.reduce("softmax_max", rows, ReduceOp::Max, &[length], |i, k| data.at([i, k].concat()));
    let exp = dag.compute("softmax_exp", shape, |i| (data.at(i.to_vec()) - max.at(row(i))).unary(UnaryOp::Exp));
    let sum = dag.reduce("softmax_sum", rows, ReduceOp::Sum, &[length], |i, k| exp.at([i, k].concat()));
    Some(dag.compute("softmax", shape, |i| exp.at(i.to_vec()) / sum.at(row(i))))
}

/// Over the last axis, which the output may keep with an extent of 1. Without a stage to divide in, it is the sum.
fn row_mean(draft: &mut Draft<'_>, data: StageId) -> Option<StageId> {
    let shape = draft.shape(data);
    let (&length, rows) = shape.split_last()?;
    if !matches!(draft.output.strip_prefix(rows)?, [] | [1]) {
        return None;
    }
    let term = |i: &[Expr], k: &[Expr]| data.at([&i[..rows.len()], k].concat());
    let sum = draft.dag.reduce("sum", draft.output, ReduceOp::Sum, &[length], term);
    Some(if draft.next_is(Role::Elementwise) { map(draft, "divide", sum, |x| x / length as f32) } else { sum })
}

/// A layer normalization's second task, which takes the rows and their means.
fn variance(draft: &mut Draft<'_>) -> Option<StageId> {
    let shape = draft.input_ahead(0)?;
    let (_, rows) = shape.split_last()?;
    if draft.input_ahead(1)?.strip_prefix(rows)? != [1] {
        return None;
    }
    let data = draft.input()?;
    let mean = draft.input()?;
    let mean_at = |i: &[Expr]| mean.at([&i[..rows.len()], &[Expr::Int(0)]].concat());
    let centred = draft.dag.compute("subtract", shape, |i| data.at(i.to_vec()) - mean_at(i));
    let squared = map(draft, "multiply", centred, |x| x.clone() * x);
    row_mean(draft, squared)
}
