//! Which tasks are one layer at another batch, length or image size.
//!
//! A task has only plain extents, so which of them are channels is read from how its core stage indexes its operands.

use foresee_program::{BinaryOp, Expr, Stage, Task};
use serde::{Deserialize, Serialize};

/// A core operator with its channels and reduction, such as `conv [128] [3, 3, 64]`. Tasks that share one are *twins*.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct TwinKey(String);

/// The extents that stay the same at every size.
#[derive(Default)]
struct Layer {
    channels: Vec<i64>,
    reduction: Vec<i64>,
}

impl Layer {
    fn of_channels(channels: i64) -> Self {
        Self { channels: vec![channels], ..Self::default() }
    }

    fn of_reduction(terms: i64) -> Self {
        Self { reduction: vec![terms], ..Self::default() }
    }
}

impl TwinKey {
    /// The keys of `task`: one, or more if it has two layers or its extents can be read in two ways. Holding out too
    /// much is the safe error.
    pub fn of(task: &Task) -> Vec<Self> {
        let layers = match (task.core(), core_stage(task)) {
            (_, None) => vec![Layer::default()],
            ("conv" | "depthwise_conv" | "grouped_conv" | "conv_transpose" | "dense", Some(stage)) => {
                vec![weighted(task, stage)]
            }
            ("batch_matmul", Some(stage)) => attention(stage),
            ("pool", Some(stage)) => pool(stage),
            (_, Some(stage)) => sweep(stage),
        };
        let own = layers.into_iter().map(|layer| Self::new(task.core(), layer));
        own.chain(expansion(task).map(|stage| Self::new("conv", weighted(task, stage)))).collect()
    }

    fn new(core: &str, layer: Layer) -> Self {
        Self(format!("{core} {:?} {:?}", without_ones(layer.channels), without_ones(layer.reduction)))
    }
}

/// Lowering drops or keeps axes of extent 1 as the size and the strides have it.
fn without_ones(extents: Vec<i64>) -> Vec<i64> {
    extents.into_iter().filter(|&extent| extent != 1).collect()
}

fn reductions(task: &Task) -> impl Iterator<Item = &Stage> {
    task.dag().stages().iter().filter(|stage| stage.reduction().is_some())
}

fn core_stage(task: &Task) -> Option<&Stage> {
    // The stage that does most work may be its expansion.
    reductions(task).last().filter(|_| task.core() == "depthwise_conv").or(task.core_stage())
}

/// The pointwise convolution that is fused in front of a depthwise one.
fn expansion(task: &Task) -> Option<&Stage> {
    reductions(task).next().filter(|_| task.core() == "depthwise_conv" && reductions(task).count() > 1)
}

fn innermost(stage: &Stage) -> i64 {
    stage.shape.last().copied().unwrap_or(1)
}

fn factors(stage: &Stage) -> Option<(&Expr, &Expr)> {
    match stage.body()? {
        Expr::Binary(BinaryOp::Mul, left, right) => Some((left, right)),
        _ => None,
    }
}

fn uses(expr: &Expr, axis: usize) -> bool {
    expr.any(&|node| *node == Expr::Axis(axis))
}

/// The extents of the stage's own axes that pass `test`.
fn extents(stage: &Stage, test: impl Fn(usize) -> bool) -> Vec<i64> {
    (0..stage.shape.len()).filter(|&axis| test(axis)).map(|axis| stage.shape[axis]).collect()
}

/// A product with weights. Those have no batch, length or image, so the axes that index them are the channels.
fn weighted(task: &Task, stage: &Stage) -> Layer {
    let is_constant =
        |expr: &Expr| expr.any(&|it| matches!(it, Expr::Load(from, _) if task.dag()[*from].is_constant()));
    let channels = match factors(stage) {
        Some((left, right)) if is_constant(left) && !is_constant(right) => extents(stage, |axis| uses(left, axis)),
        Some((_, right)) => extents(stage, |axis| uses(right, axis)),
        None => vec![innermost(stage)],
    };
    let mut reduction = stage.reduce_extents().to_vec();
    let channels = match (task.core(), &channels[..], &reduction[..]) {
        // An imported task may be Winograd's form of a 3 by 3 window, with a product for each place in a tile.
        ("conv", &[side, other_side, filters], &[_]) if side == other_side => {
            reduction.extend([3, 3]);
            filters
        }
        _ => channels.iter().product(),
    };
    // Layouts differ in the order of the window and the input channels.
    reduction.sort_unstable();
    Layer { channels: vec![channels], reduction }
}

/// A product of two activations, known by the width of a head. The length is the extent that it has twice, and heads
/// count as batch.
fn attention(stage: &Stage) -> Vec<Layer> {
    let terms: i64 = stage.reduce_extents().iter().product();
    let Some((left, right)) = factors(stage) else {
        return vec![Layer::of_reduction(terms), Layer::of_channels(innermost(stage))];
    };
    let only_of = |own, other| extents(stage, |axis| uses(own, axis) && !uses(other, axis)).iter().product::<i64>();
    let rows = only_of(left, right);
    let columns = only_of(right, left);
    match (rows == columns, rows == terms) {
        (true, false) => vec![Layer::of_reduction(terms)],
        (false, true) => vec![Layer::of_channels(columns)],
        _ => vec![Layer::of_reduction(terms), Layer::of_channels(columns)],
    }
}

fn pool(stage: &Stage) -> Vec<Layer> {
    let rank = stage.shape.len();
    let is_windowed = |axis: usize| {
        let slides = |index: &Expr| uses(index, axis) && index.any(&|it| matches!(it, Expr::Axis(n) if *n >= rank));
        let reads = |node: &Expr| matches!(node, Expr::Load(_, indices) if indices.iter().any(slides));
        stage.body().is_some_and(|body| body.any(&reads))
    };
    // Foresee has the channels innermost, and an imported task may have them second.
    let is_second = rank >= 3 && !is_windowed(1) && (2..rank).all(|axis| is_windowed(axis) || stage.shape[axis] == 1);
    let axes = is_second.then_some(1).into_iter().chain([rank.saturating_sub(1)]);
    axes.flat_map(|axis| pool_with_channels_at(stage, axis)).collect()
}

fn pool_with_channels_at(stage: &Stage, axis: usize) -> Vec<Layer> {
    let channels = stage.shape.get(axis).copied().unwrap_or(1);
    let mut layers = vec![Layer { channels: vec![channels], reduction: stage.reduce_extents().to_vec() }];
    // With one pixel left beside the batch and the channels, the window may be the whole image.
    if (1..stage.shape.len()).all(|other| other == axis || stage.shape[other] == 1) {
        layers.insert(0, Layer::of_channels(channels));
    }
    layers
}

/// A softmax, a normalization, a reduction or a map. The innermost axis of its data has the channels.
fn sweep(stage: &Stage) -> Vec<Layer> {
    let rank = stage.shape.len();
    let reduced = stage.reduce_extents();
    let is_reduced = |index: &Expr| (rank..rank + reduced.len()).any(|axis| uses(index, axis));
    let reads_along = |node: &Expr| matches!(node, Expr::Load(_, indices) if indices.last().is_some_and(is_reduced));
    let reduces_channels = stage.body().is_some_and(|body| body.any(&reads_along));
    let (layer, data) = match reduced.last() {
        Some(&terms) if reduces_channels => (Layer::of_reduction(terms), [&stage.shape[..], &[terms][..]].concat()),
        _ => (Layer::of_channels(innermost(stage)), stage.shape.clone()),
    };
    match data[..] {
        // Attention's scores and masks have the length twice, and no channels.
        [.., rows, columns] if rows == columns => vec![Layer::default(), layer],
        _ => vec![layer],
    }
}
