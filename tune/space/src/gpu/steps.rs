//! The steps of a GPU's sketch, with every length 1.

use super::rules::{host_of, row_axes};
use super::{LaunchKind, Part, Template};
use crate::genome::on_stage;
use crate::rules::table_axes;
use crate::sketch::{Form, Sketch, direct_reads, shared_rows, uses_axis};
use foresee_program::{Annotation, Expr, Schedule, Source, StageId, Step};
use std::ops::Range;

/// A stage of the variant, or one that a step adds.
#[derive(Clone, Copy, PartialEq)]
enum Slot {
    Own(StageId),
    /// The private sums that a stage is copied out of.
    Sums(StageId),
    /// The copy in shared memory that the first stage has of the second.
    Copy(StageId, StageId),
}

struct Writer<'a> {
    sketch: &'a Sketch<'a>,
    order: Vec<Slot>,
    steps: Vec<Step>,
}

impl Template {
    pub fn new(sketch: &Sketch<'_>) -> Self {
        let dag = sketch.dag();
        let mut writer = Writer { sketch, order: dag.ids().map(Slot::Own).collect(), steps: Vec::new() };
        let computed = || dag.ids().filter(|&id| dag[id].body().is_some());
        computed().filter(|&id| is_tiled(sketch, id)).for_each(|id| writer.add_caches(id));
        let parts = computed().rev().filter_map(|id| writer.launch(id)).collect();
        Self { schedule: Schedule { variant: sketch.variant.name.clone(), steps: writer.steps }, parts }
    }
}

fn is_tiled(sketch: &Sketch<'_>, id: StageId) -> bool {
    let def = &sketch.dag()[id];
    def.reduction().is_some()
        && !def.shape.is_empty()
        && matches!(sketch.form(id), Form::Fused(_) | Form::CacheWrite | Form::Tiled)
}

impl Writer<'_> {
    fn position(&self, slot: Slot) -> Option<usize> {
        self.order.iter().position(|&own| own == slot)
    }

    fn own(&self, id: StageId) -> usize {
        self.position(Slot::Own(id)).expect("no stage is ever removed")
    }

    /// Where the stage's computing happens.
    fn computing(&self, id: StageId) -> usize {
        self.position(Slot::Sums(id)).unwrap_or(self.own(id))
    }

    fn push(&mut self, step: Step) -> usize {
        self.steps.push(step);
        self.steps.len() - 1
    }

    /// Sums in registers, and a copy in shared memory of each operand that moves with the reduction.
    fn add_caches(&mut self, id: StageId) {
        let dag = self.sketch.dag();
        if host_of(self.sketch.form(id)).is_none() {
            self.push(Step::CacheWrite { stage: self.own(id), scope: "local".into() });
            self.order.insert(self.own(id), Slot::Sums(id));
        }
        for (source, indices) in direct_reads(dag, id) {
            let moves = (0..dag[id].reduce_extents().len()).any(|n| uses_axis(&indices, dag[id].shape.len() + n));
            let by_data = indices.iter().any(|index| index.any(&|node| matches!(node, Expr::Load(..))));
            let is_table = matches!(dag[source].source, Source::Table(_));
            if moves && !by_data && !is_table && self.position(Slot::Copy(id, source)).is_none() {
                let stage = self.own(source);
                let readers = vec![self.computing(id)];
                self.push(Step::CacheRead { stage, scope: "shared".into(), readers });
                self.order.insert(stage + 1, Slot::Copy(id, source));
            }
        }
    }

    fn fuse(&mut self, stage: usize, iters: Range<usize>) {
        self.push(Step::Fuse { stage, iters: iters.collect() });
    }

    fn annotate(&mut self, stage: usize, iter: usize, annotation: Annotation) {
        self.push(Step::Annotate { stage, iter, annotation });
    }

    /// Fuses loops and splits the result in two, with threads for the inner. Gives the step of the split.
    fn share_out(&mut self, stage: usize, iters: Range<usize>) -> usize {
        let iter = iters.start;
        self.fuse(stage, iters);
        let split = self.push(Step::Split { stage, iter, lengths: vec![1], inner_first: true });
        self.annotate(stage, iter + 1, Annotation::ThreadX);
        split
    }

    fn unroll(&mut self, stage: usize) -> Option<usize> {
        Some(self.push(Step::AutoUnroll { stage, iter: 0, limit: 0 }))
    }

    /// The steps of a stage and those inside it, unless it is itself inside another. Gives their blanks, if any.
    fn launch(&mut self, id: StageId) -> Option<Part> {
        let sketch = self.sketch;
        let stage = self.own(id);
        let guests: Vec<StageId> = sketch.dag().ids().filter(|&it| host_of(sketch.form(it)) == Some(id)).collect();
        match (sketch.form(id), guests.last().map(|&guest| sketch.form(guest))) {
            _ if is_tiled(sketch, id) => return Some(self.tiled(id)),
            (Form::Inline, _) => drop(self.push(Step::Inline { stage })),
            (Form::Custom(steps), _) => self.steps.extend(steps.iter().map(|step| on_stage(step, stage))),
            (Form::PerThread(_) | Form::AcrossThreads(Some(_)), _) | (_, Some(Form::Fused(_))) => {}
            (Form::AcrossThreads(None), _) if sketch.dag()[id].reduction().is_some() => return Some(self.terms(id)),
            (_, Some(Form::AcrossThreads(_))) => return Some(self.rows(id, &guests)),
            _ => return self.elements(id, &guests),
        }
        None
    }

    /// A thread for each element, or for each group of them that a table mixes.
    fn elements(&mut self, id: StageId, guests: &[StageId]) -> Option<Part> {
        let stage = self.own(id);
        let def = &self.sketch.dag()[id];
        let rank = def.shape.len();
        let mut inner = Vec::new();
        if *self.sketch.form(id) == Form::Unrolled {
            inner = table_axes(self.sketch.dag(), id);
            inner.iter().for_each(|&iter| self.annotate(stage, iter, Annotation::Unroll));
        }
        let (inner, outer): (Vec<_>, Vec<_>) = (0..rank).partition(|axis| inner.contains(axis));
        let extent = outer.iter().map(|&axis| def.shape[axis]).product();
        if outer.is_empty() {
            return None;
        }
        let order = outer.iter().copied().chain(inner).chain(rank..rank + def.reduce_extents().len()).collect();
        self.push(Step::Reorder { stage, order });
        let split = self.share_out(stage, 0..outer.len());
        self.annotate(stage, 0, Annotation::BlockX);
        for &guest in guests {
            self.push(Step::ComputeAt { stage: self.own(guest), target: stage, iter: 1 });
        }
        let unroll = if def.reduction().is_some() || !guests.is_empty() { self.unroll(stage) } else { None };
        Some(Part { kind: LaunchKind::Elements, extents: vec![extent], splits: vec![vec![split]], unroll })
    }

    /// Shares a reduction's terms among threads. Gives their number, and the step of the split.
    fn share_terms(&mut self, id: StageId) -> (i64, usize) {
        let def = &self.sketch.dag()[id];
        let rank = def.shape.len();
        let extents = def.reduce_extents();
        (extents.iter().product(), self.share_out(self.own(id), rank..rank + extents.len()))
    }

    /// A block for each element.
    fn terms(&mut self, id: StageId) -> Part {
        let stage = self.own(id);
        let rank = self.sketch.dag()[id].shape.len();
        let (terms, split) = self.share_terms(id);
        if rank > 0 {
            self.fuse(stage, 0..rank);
            self.annotate(stage, 0, Annotation::BlockX);
        }
        Part { kind: LaunchKind::Terms, extents: vec![terms], splits: vec![vec![split]], unroll: self.unroll(stage) }
    }

    /// A block for each row, whose threads share first the terms of each of `guests`, and then the row's elements.
    fn rows(&mut self, id: StageId, guests: &[StageId]) -> Part {
        let stage = self.own(id);
        let rank = self.sketch.dag()[id].shape.len();
        let rows = guests.iter().rev().find_map(|&guest| row_axes(self.sketch, id, guest)).unwrap_or_default();
        let order = rows.iter().copied().chain((0..rank).filter(|axis| !rows.contains(axis))).collect();
        self.push(Step::Reorder { stage, order });
        let mut splits = Vec::from_iter((rows.len() < rank).then(|| self.share_out(stage, rows.len()..rank)));
        self.fuse(stage, 0..rows.len());
        self.annotate(stage, 0, Annotation::BlockX);
        let mut most = 1;
        for &guest in guests {
            let (terms, split) = self.share_terms(guest);
            self.push(Step::ComputeAt { stage: self.own(guest), target: stage, iter: 0 });
            splits.push(split);
            most = most.max(terms);
        }
        Part { kind: LaunchKind::Terms, extents: vec![most], splits: vec![splits], unroll: self.unroll(stage) }
    }

    /// Orders the loops of a stage whose axes have these numbers of loops, by `levels`: each some axes and a depth.
    fn interleave(&mut self, stage: usize, loops: &[usize], levels: &[(Range<usize>, usize)]) {
        let position = |axis: usize, level: usize| loops[..axis].iter().sum::<usize>() + level;
        let order = levels.iter().flat_map(|(axes, level)| axes.clone().map(|axis| position(axis, *level))).collect();
        self.push(Step::Reorder { stage, order });
    }

    /// Ansor's spatial, spatial, spatial, reduction, reduction, spatial, reduction, spatial. The first three levels are
    /// the host's blocks, virtual threads and threads.
    fn tiled(&mut self, id: StageId) -> Part {
        let dag = self.sketch.dag();
        let stage = self.computing(id);
        let host = self.own(host_of(self.sketch.form(id)).unwrap_or(id));
        let mut extents = [&dag[id].shape[..], dag[id].reduce_extents()].concat();
        let rank = dag[id].shape.len();
        let axes = extents.len();
        let loops: Vec<usize> = (0..axes).map(|axis| if axis < rank { 5 } else { 3 }).collect();
        let split = |iter: usize| Step::Split { stage, iter, lengths: vec![1; loops[iter] - 1], inner_first: true };
        let mut splits: Vec<usize> = (0..axes).rev().map(|iter| self.push(split(iter))).collect();
        splits.reverse();
        let s = |level| (0..rank, level);
        let r = |level| (rank..axes, level);
        self.interleave(stage, &loops, &[s(0), s(1), s(2), r(0), r(1), s(3), r(2), s(4)]);

        for iter in (0..rank).rev() {
            self.push(Step::FollowSplit { stage: host, iter, step: splits[iter], parts: 3 });
        }
        self.interleave(host, &vec![4; rank], &[s(0), s(1), s(2), s(3)]);
        for (iter, annotation) in
            [Annotation::BlockX, Annotation::VirtualThread, Annotation::ThreadX].into_iter().enumerate()
        {
            self.fuse(host, iter..iter + rank);
            self.annotate(host, iter, annotation);
        }
        self.push(Step::ComputeAt { stage, target: host, iter: 2 });

        for source in dag.ids() {
            let Some(copy) = self.position(Slot::Copy(id, source)) else { continue };
            self.push(Step::ComputeAt { stage: copy, target: stage, iter: 3 * rank + (axes - rank) - 1 });
            self.fuse(copy, 0..dag[source].shape.len());
            let vector = self.push(Step::Split { stage: copy, iter: 0, lengths: vec![1], inner_first: true });
            self.annotate(copy, 1, Annotation::Vectorize);
            let steps = splits[..rank].to_vec();
            self.push(Step::FollowFusedSplit { stage: copy, iter: 0, steps, level: 1, as_factor: true });
            self.annotate(copy, 1, Annotation::ThreadX);
            splits.push(vector);
            extents.push(dag[source].shape.iter().rfind(|&&extent| extent > 1).copied().unwrap_or(1));
        }
        let kind = LaunchKind::Tiled { rank, axes, rows: shared_rows(&dag[id].shape, &direct_reads(dag, id)).1 };
        Part { kind, extents, splits: splits.into_iter().map(|step| vec![step]).collect(), unroll: self.unroll(stage) }
    }
}
