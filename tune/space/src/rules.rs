//! The built-in sketch rules for a CPU. A stage that none settles is skipped: it stays `Plain`.

use crate::sketch::{Form, Sketch, SketchRule, Verdict, direct_reads, uses_axis};
use foresee_program::{BinaryOp, Dag, Expr, Machine, ReduceOp, Source, Stage, StageId, Variant};

pub(crate) const BUILT_IN: [&dyn SketchRule; 6] =
    [&always_inline, &unroll_tables, &factor_reduction, &tile_with_reader, &add_cache_write, &tile];

fn iterations(stage: &Stage) -> i64 {
    stage.elements().saturating_mul(stage.reduce_extents().iter().product())
}

/// Inlines what one reader would compute no more often than the stage itself.
fn always_inline(sketch: &Sketch<'_>, stage: StageId, _: &Machine) -> Verdict {
    let dag = sketch.dag();
    let free = |reader: StageId| {
        let mut reads = sketch.reads(reader);
        reads.retain(|read| read.0 == stage);
        // A select reads one of several stages in each iteration, as a concatenation does.
        let selects = dag[reader].body().is_some_and(|body| matches!(body, Expr::Select(..)));
        reads.len() == 1 && !has_reuse(dag, reader) && (iterations(&dag[reader]) <= dag[stage].elements() || selects)
    };
    match sketch.readers(stage)[..] {
        [reader] if dag[stage].reduction().is_none() && !dag.outputs().contains(&stage) && free(reader) => {
            Verdict::Settle(Form::Inline)
        }
        _ => Verdict::Pass,
    }
}

/// The axes of `stage` that index a table.
pub(crate) fn table_axes(dag: &Dag, stage: StageId) -> Vec<usize> {
    let mut reads = direct_reads(dag, stage);
    reads.retain(|read| matches!(dag[read.0].source, Source::Table(_)));
    let axes = 0..dag[stage].shape.len() + dag[stage].reduce_extents().len();
    axes.filter(|&axis| reads.iter().any(|read| uses_axis(&read.1, axis))).collect()
}

pub(crate) fn unroll_tables(sketch: &Sketch<'_>, stage: StageId, _: &Machine) -> Verdict {
    let axes = table_axes(sketch.dag(), stage);
    let def = &sketch.dag()[stage];
    let extents = [&def.shape[..], def.reduce_extents()].concat();
    let copies = axes.iter().fold(1i64, |product, &axis| product.saturating_mul(extents[axis]));
    let leaves_vector_axis = def.shape.len().checked_sub(1).is_some_and(|last| !axes.contains(&last));
    if !axes.is_empty() && copies <= 256 && leaves_vector_axis {
        Verdict::Settle(Form::Unrolled)
    } else {
        Verdict::Pass
    }
}

/// A long reduction into few elements leaves threads idle unless the reduction itself is shared out.
fn factor_reduction(sketch: &Sketch<'_>, stage: StageId, machine: &Machine) -> Verdict {
    let def = &sketch.dag()[stage];
    let threads = machine.threads as i64;
    let Some(&extent) = def.reduce_extents().first() else { return Verdict::Pass };
    if def.elements() >= threads * machine.isa.lanes() || iterations(def) < 256 * def.elements() || extent < 2 {
        return Verdict::Pass;
    }
    let most = extent.min(4 * threads);
    Verdict::Offer(Form::Factored((2..=most).rev().find(|parts| extent % parts == 0).unwrap_or(most)))
}

/// Whether a reduction reads some element for several of its results, as a product of matrices does.
pub(crate) fn has_reuse(dag: &Dag, stage: StageId) -> bool {
    let def = &dag[stage];
    let reads = direct_reads(dag, stage);
    let reduced = |indices: &[Expr]| (0..def.reduce_extents().len()).any(|n| uses_axis(indices, def.shape.len() + n));
    let misses = |indices: &[Expr]| (0..def.shape.len()).any(|axis| def.shape[axis] > 1 && !uses_axis(indices, axis));
    reads.iter().any(|(_, indices)| reduced(indices) && misses(indices))
}

/// Whether `stage` is the scores of an attention: a product whose softmax goes into another.
pub(crate) fn is_scores(dag: &Dag, stage: StageId) -> bool {
    let reduces = |it: &Stage, op| it.reduction().is_some_and(|reduction| reduction.op == op);
    let is_product =
        |it: &Stage| reduces(it, ReduceOp::Sum) && matches!(it.body(), Some(Expr::Binary(BinaryOp::Mul, ..)));
    let mut from_softmax = dag.stages()[stage.0..].iter().skip_while(|it| !reduces(it, ReduceOp::Max));
    is_product(&dag[stage]) && from_softmax.any(is_product)
}

/// Whether the terms of a reduction lie side by side in memory, so that vectors should run along them.
pub(crate) fn reduces_rows(dag: &Dag, stage: StageId) -> bool {
    let def = &dag[stage];
    let Some(last) = def.reduce_extents().iter().rposition(|&extent| extent > 1) else { return false };
    let reads = direct_reads(dag, stage);
    let innermost = |(from, indices): &(StageId, Vec<Expr>)| {
        dag[*from]
            .shape
            .iter()
            .rposition(|&extent| extent > 1)
            .is_some_and(|n| uses_axis(&indices[n..=n], def.shape.len() + last))
    };
    // Keys that are read where they lie leave no axis of the scores for vectors.
    let reads_keys_in_place = is_scores(dag, stage) && reads.iter().all(innermost);
    def.elements() == 1 || reads_keys_in_place || (!has_reuse(dag, stage) && reads.iter().any(innermost))
}

fn wants_tiles(dag: &Dag, stage: StageId) -> bool {
    dag[stage].reduction().is_some() && !dag[stage].shape.is_empty() && !reduces_rows(dag, stage)
}

/// The one stage that reads `stage`, if that has plain loops of the same shape and reads it element by element.
pub(crate) fn sole_reader(sketch: &Sketch<'_>, stage: StageId) -> Option<StageId> {
    let dag = sketch.dag();
    let [reader] = sketch.readers(stage)[..] else { return None };
    let shape = &dag[stage].shape;
    let same_place = |indices: &[Expr]| indices.iter().enumerate().all(|(n, i)| *i == Expr::Axis(n) || shape[n] == 1);
    let fits = !dag.outputs().contains(&stage)
        && *sketch.form(reader) == Form::Plain
        && !sketch.forms.contains(&Form::Fused(reader))
        && dag[reader].reduction().is_none()
        && dag[reader].shape == *shape
        && sketch.reads(reader).iter().all(|(from, indices)| *from != stage || same_place(indices));
    fits.then_some(reader)
}

fn tile_with_reader(sketch: &Sketch<'_>, stage: StageId, _: &Machine) -> Verdict {
    // A stage that hosts another stays where it is, and fused scores must move into the loops of their reader.
    if is_scores(sketch.dag(), stage) && sketch.variant.name != Variant::UNFUSED {
        return Verdict::Pass;
    }
    let reader = wants_tiles(sketch.dag(), stage).then(|| sole_reader(sketch, stage)).flatten();
    reader.map_or(Verdict::Pass, |reader| Verdict::Settle(Form::Fused(reader)))
}

fn add_cache_write(sketch: &Sketch<'_>, stage: StageId, _: &Machine) -> Verdict {
    let dag = sketch.dag();
    let fits = wants_tiles(dag, stage) && has_reuse(dag, stage) && dag.outputs().contains(&stage);
    if fits { Verdict::Offer(Form::CacheWrite) } else { Verdict::Pass }
}

fn tile(sketch: &Sketch<'_>, stage: StageId, _: &Machine) -> Verdict {
    if wants_tiles(sketch.dag(), stage) { Verdict::Settle(Form::Tiled) } else { Verdict::Pass }
}
