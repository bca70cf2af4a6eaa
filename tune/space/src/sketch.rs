//! Sketches: the form that each stage's loops take, before any size is chosen.

use foresee_program::{Dag, Expr, Machine, StageId, Step, Variant};

/// The structure of one stage's loops.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Form {
    /// One level of tiles around any reduction. Where the stage is computed is left to the search.
    Plain,
    /// Substituted into its readers.
    Inline,
    /// Tiles in the order spatial, spatial, reduction, spatial, reduction, spatial.
    Tiled,
    /// `Tiled`, inside the outer tiles of this element-wise reader.
    Fused(StageId),
    /// `Tiled` into a buffer of its own, which is copied out tile by tile.
    CacheWrite,
    /// The reduction is cut into this many parts that can run in parallel.
    Factored(i64),
    /// The axes that index a table are unrolled, so that its entries fold into the code.
    Unrolled,
    /// On a GPU: each element inside the thread of this reader that needs it.
    PerThread(StageId),
    /// On a GPU: a block's threads share the terms of one element; with a reader, inside its block for each row.
    AcrossThreads(Option<StageId>),
    /// Exactly these steps, which may change only this stage and add none. Their stage numbers are ignored.
    Custom(Vec<Step>),
}

/// A variant with a form for each stage. Rules fill it in from the last stage to the first.
#[derive(Clone, Debug)]
pub struct Sketch<'a> {
    pub(crate) variant: &'a Variant,
    pub(crate) forms: Vec<Form>,
}

/// A load, in terms of the reading stage's axes.
pub(crate) type Read = (StageId, Vec<Expr>);

/// Analysis looks no further than this many loads of one stage, which bounds its time.
const MAX_READS: usize = 64;

impl<'a> Sketch<'a> {
    /// The stages.
    pub fn dag(&self) -> &'a Dag {
        &self.variant.dag
    }

    /// The form of `stage`; `Plain` until a rule has decided it.
    pub fn form(&self, stage: StageId) -> &Form {
        &self.forms[stage.0]
    }

    /// The stages with loops of their own that read `stage`, directly or through inlined ones.
    pub fn readers(&self, stage: StageId) -> Vec<StageId> {
        let mut carriers = vec![stage];
        let mut readers = Vec::new();
        for id in self.dag().ids().skip(stage.0 + 1) {
            if carriers.iter().any(|&carrier| self.dag()[id].reads(carrier)) {
                if self.forms[id.0] == Form::Inline { &mut carriers } else { &mut readers }.push(id);
            }
        }
        readers
    }

    /// The distinct loads of `stage` once inlined stages are substituted.
    pub(crate) fn reads(&self, stage: StageId) -> Vec<Read> {
        let mut reads = direct_reads(self.dag(), stage);
        // The latest first, so that each inlined stage is expanded once for each way that it is read.
        while let Some(next) =
            (0..reads.len()).filter(|&n| *self.form(reads[n].0) == Form::Inline).max_by_key(|&n| reads[n].0)
        {
            let (inlined, at) = reads.swap_remove(next);
            for (from, indices) in direct_reads(self.dag(), inlined) {
                let read = (from, indices.iter().map(|index| index.substitute(&at)).collect());
                if reads.len() < MAX_READS && !reads.contains(&read) {
                    reads.push(read);
                }
            }
        }
        reads
    }
}

pub(crate) fn direct_reads(dag: &Dag, stage: StageId) -> Vec<Read> {
    let mut reads = Vec::new();
    if let Some(body) = dag[stage].body() {
        body.walk(&mut |node| {
            if let Expr::Load(from, indices) = node {
                reads.push((*from, indices.clone()));
            }
        });
    }
    reads
}

pub(crate) fn uses_axis(indices: &[Expr], axis: usize) -> bool {
    indices.iter().any(|index| index.any(&|node| *node == Expr::Axis(axis)))
}

/// Whether one element that a reduction of this shape reads serves a whole row of results, as in a convolution, and the
/// axes along which rows use the same vectors, innermost first. Those along a batch or group axis do not.
pub(crate) fn shared_rows(shape: &[i64], reads: &[Read]) -> (bool, Vec<usize>) {
    let last = shape.iter().rposition(|&extent| extent > 1).unwrap_or(0);
    let (vectors, broadcast): (Vec<_>, Vec<_>) = reads.iter().partition(|read| uses_axis(&read.1, last));
    let shared = |&axis: &usize| broadcast.is_empty() || !vectors.iter().any(|read| uses_axis(&read.1, axis));
    (!broadcast.is_empty(), (0..last).rev().filter(|&axis| shape[axis] > 1).filter(shared).collect())
}

/// What a rule says of one stage.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// The rule does not apply.
    Pass,
    /// This form is worth a sketch, and later rules may offer others.
    Offer(Form),
    /// This form is worth a sketch, and later rules are not asked.
    Settle(Form),
}

/// Proposes a form for a computed stage. All later stages of the sketch are already decided.
pub trait SketchRule {
    /// The rule's verdict on `stage`.
    fn apply(&self, sketch: &Sketch<'_>, stage: StageId, machine: &Machine) -> Verdict;
}

impl<F: Fn(&Sketch<'_>, StageId, &Machine) -> Verdict> SketchRule for F {
    fn apply(&self, sketch: &Sketch<'_>, stage: StageId, machine: &Machine) -> Verdict {
        self(sketch, stage, machine)
    }
}

/// The most sketches of one variant.
const MAX_SKETCHES: usize = 8;

/// Every sketch of `variant`. The first takes the form that settled each stage.
pub(crate) fn derive<'a>(variant: &'a Variant, rules: &[&dyn SketchRule], machine: &Machine) -> Vec<Sketch<'a>> {
    let mut sketches = vec![Sketch { variant, forms: vec![Form::Plain; variant.dag.stages().len()] }];
    for stage in variant.dag.ids().rev().filter(|&id| variant.dag[id].body().is_some()) {
        let mut offered = Vec::new();
        for sketch in &mut sketches {
            for rule in rules {
                match rule.apply(sketch, stage, machine) {
                    Verdict::Pass => {}
                    Verdict::Offer(form) => {
                        let mut other = sketch.clone();
                        other.forms[stage.0] = form;
                        offered.push(other);
                    }
                    Verdict::Settle(form) => {
                        sketch.forms[stage.0] = form;
                        break;
                    }
                }
            }
        }
        sketches.extend(offered);
        sketches.truncate(MAX_SKETCHES);
    }
    sketches
}
