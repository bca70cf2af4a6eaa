//! Replays steps: which stages exist, where they run, and how their loops derive from their axes.

use crate::dag::checked_volume;
use crate::error::ScheduleRule;
use crate::{Annotation, Dag, Size, Source, Stage, StageId, Step};
use smallvec::SmallVec;
use std::borrow::Cow;

/// A position in [`StageState::iters`].
pub(crate) type IterId = usize;
pub(crate) type Lengths = SmallVec<[i64; 4]>;

/// The most loops that a stage may ever have had.
const MAX_ITERS: usize = 256;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Iter {
    pub reduce: bool,
    pub annotation: Annotation,
}

#[derive(Clone, Debug)]
pub(crate) enum Relation {
    /// The parts are `first` and the `lengths.len()` iterators after it.
    Split {
        parent: IterId,
        first: IterId,
        lengths: Lengths,
        inner_first: bool,
    },
    Fuse {
        parts: SmallVec<[IterId; 8]>,
        fused: IterId,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Location {
    Root,
    Inline,
    At(StageId, IterId),
}

#[derive(Clone, Debug)]
pub(crate) struct StageState<'a> {
    pub def: Cow<'a, Stage>,
    /// The axes, then every iterator derived from them.
    pub iters: Vec<Iter>,
    pub relations: Vec<Relation>,
    /// The current loops, outermost first.
    pub leaves: Vec<IterId>,
    pub location: Location,
    pub unroll_limit: Option<i64>,
    /// Axis, factor and offset.
    pub alignments: Vec<(usize, i64, i64)>,
    pub packed: bool,
    pub prefetch: bool,
}

impl<'a> StageState<'a> {
    pub fn new(def: Cow<'a, Stage>) -> Self {
        let rank = def.shape.len();
        let axes = def.shape.len() + def.reduce_extents().len();
        let axes = if def.body().is_some() { axes } else { 0 };
        let mut iters = Vec::with_capacity(axes * 6);
        let mut leaves = Vec::with_capacity(axes * 4);
        iters.extend((0..axes).map(|axis| Iter { reduce: axis >= rank, annotation: Annotation::Serial }));
        leaves.extend(0..axes);
        Self {
            def,
            iters,
            relations: Vec::new(),
            leaves,
            location: Location::Root,
            unroll_limit: None,
            alignments: Vec::new(),
            packed: false,
            prefetch: false,
        }
    }

    pub fn leaf(&self, position: usize) -> Result<IterId, ScheduleRule> {
        let missing = || ScheduleRule::NoLoop { stage: self.def.name.clone(), loops: self.leaves.len(), position };
        self.leaves.get(position).copied().ok_or_else(missing)
    }

    /// The extent of every iterator when the spatial axes have the extents `region`.
    pub fn extents(&self, region: &[i64]) -> Result<SmallVec<[i64; 48]>, ScheduleRule> {
        let mut extents = SmallVec::from_slice(region);
        extents.extend_from_slice(self.def.reduce_extents());
        extents.resize(self.iters.len(), 1);
        for relation in &self.relations {
            match relation {
                Relation::Split { parent, first, lengths, inner_first } => {
                    let mut rest = extents[*parent];
                    for n in 0..lengths.len() {
                        let at = if *inner_first { lengths.len() - 1 - n } else { n };
                        let length = lengths[at].min(rest);
                        extents[first + at + usize::from(*inner_first)] = length;
                        if length > 1 {
                            rest = (rest + length - 1) / length;
                        }
                    }
                    extents[first + if *inner_first { 0 } else { lengths.len() }] = rest;
                }
                Relation::Fuse { parts, fused } => {
                    let parts: SmallVec<[i64; 8]> = parts.iter().map(|&part| extents[part]).collect();
                    extents[*fused] = checked_volume(&parts).ok_or(ScheduleRule::FuseTooLong)?;
                }
            }
        }
        Ok(extents)
    }

    /// How many of its [`extents`](Self::extents) each iterator needs in a run, when the spatial axes need `region`.
    pub fn live_extents(&self, region: &[Size], extents: &[i64]) -> Vec<Size> {
        let mut live = [region, &self.def.reduce_sizes()].concat();
        live.extend(extents[live.len()..].iter().copied().map(Size::from));
        for relation in &self.relations {
            let Relation::Split { parent, first, lengths, .. } = relation else { continue };
            let mut rest = live[*parent];
            for part in (*first..=first + lengths.len()).rev() {
                live[part] = rest.min(extents[part]);
                rest = rest.div_ceil(extents[part]);
            }
        }
        live
    }
}

/// The stages of a variant part-way through a schedule. A stage keeps its id while its position changes.
#[derive(Clone, Debug)]
pub(crate) struct State<'a> {
    pub stages: Vec<StageState<'a>>,
    /// Producers first; steps name stages by their position here.
    pub order: Vec<StageId>,
    pub outputs: &'a [StageId],
}

impl<'a> State<'a> {
    pub fn new(dag: &'a Dag) -> Self {
        let mut stages = Vec::with_capacity(dag.stages().len() + 1);
        stages.extend(dag.stages().iter().map(|stage| StageState::new(Cow::Borrowed(stage))));
        Self { stages, order: dag.ids().collect(), outputs: dag.outputs() }
    }

    pub fn id(&self, position: usize) -> Result<StageId, ScheduleRule> {
        let missing = || ScheduleRule::NoStage { stages: self.order.len(), position };
        self.order.get(position).copied().ok_or_else(missing)
    }

    pub fn computed(&mut self, position: usize) -> Result<&mut StageState<'a>, ScheduleRule> {
        let id = self.id(position)?;
        let stage = &mut self.stages[id.0];
        if stage.def.body().is_some() { Ok(stage) } else { Err(ScheduleRule::NotComputed(stage.def.name.clone())) }
    }

    /// Applies `step`, which comes after the steps `earlier`.
    pub fn apply(&mut self, step: &Step, earlier: &[Step]) -> Result<(), ScheduleRule> {
        let lengths_of = |step: usize| match earlier.get(step) {
            Some(Step::Split { lengths, .. }) => Ok(&lengths[..]),
            _ => Err(ScheduleRule::NoSplit(step)),
        };
        match step {
            Step::Split { stage, iter, lengths, inner_first } => {
                self.split(*stage, *iter, Lengths::from_slice(lengths), *inner_first)?;
            }
            Step::FollowSplit { stage, iter, step, parts } => {
                let source = lengths_of(*step)?;
                if !(1..=source.len() + 1).contains(parts) {
                    return Err(ScheduleRule::TooManyParts { parts: *parts, lengths: source.into() });
                }
                let mut lengths = Lengths::from_slice(&source[..parts - 1]);
                lengths.push(source[parts - 1..].iter().product());
                self.split(*stage, *iter, lengths, true)?;
            }
            Step::FollowFusedSplit { stage, iter, steps, level, as_factor } => {
                let mut length = 1i64;
                for &step in steps {
                    let factor = lengths_of(step)?.get(*level).ok_or(ScheduleRule::NoLevel { step, level: *level })?;
                    length = length.saturating_mul(*factor);
                }
                self.split(*stage, *iter, Lengths::from_slice(&[length]), *as_factor)?;
            }
            Step::Reorder { stage, order } => {
                let stage = self.computed(*stage)?;
                let mut seen = [false; MAX_ITERS];
                let count = stage.leaves.len();
                let fresh = |&at: &usize| at < count.min(MAX_ITERS) && !std::mem::replace(&mut seen[at], true);
                if order.len() != count || !order.iter().all(fresh) {
                    return Err(ScheduleRule::NotAnOrder { order: order.clone(), loops: count });
                }
                stage.leaves = order.iter().map(|&position| stage.leaves[position]).collect();
            }
            Step::Fuse { stage, iters } => self.fuse(*stage, iters)?,
            Step::Annotate { stage, iter, annotation } => {
                let stage = self.computed(*stage)?;
                let iter = stage.leaf(*iter)?;
                if stage.iters[iter].reduce && *annotation == Annotation::Parallel {
                    return Err(ScheduleRule::ParallelReduction);
                }
                stage.iters[iter].annotation = *annotation;
            }
            Step::AutoUnroll { stage, limit, .. } => self.computed(*stage)?.unroll_limit = Some(*limit),
            Step::AlignStorage { stage, iter, factor, offset } => {
                let stage = self.computed(*stage)?;
                let axis = stage.leaf(*iter)?;
                if axis >= stage.def.shape.len() || !(1..=4096).contains(factor) || !(0..*factor).contains(offset) {
                    return Err(ScheduleRule::BadAlignment);
                }
                stage.alignments.push((axis, *factor, *offset));
            }
            Step::ComputeAt { stage, target, iter } => {
                if target <= stage {
                    return Err(ScheduleRule::TargetNotLater { stage: *stage, target: *target });
                }
                let iter = self.computed(*target)?.leaf(*iter)?;
                self.relocate(*stage, Location::At(self.order[*target], iter))?;
            }
            // A table is folded into its readers anyway.
            Step::Inline { stage } if matches!(self.stages[self.id(*stage)?.0].def.source, Source::Table(_)) => {}
            Step::Inline { stage } => self.relocate(*stage, Location::Inline)?,
            Step::ComputeRoot { stage } => self.relocate(*stage, Location::Root)?,
            Step::CacheRead { stage, scope, readers } => self.cache_read(*stage, scope, readers)?,
            Step::CacheWrite { stage, scope } => self.cache_write(*stage, scope)?,
            Step::Rfactor { stage, iter, position } => self.rfactor(*stage, *iter, *position)?,
            Step::Pack { stage } | Step::Prefetch { stage } => {
                let id = self.id(*stage)?;
                let stage = &mut self.stages[id.0];
                if stage.def.source != (Source::Input { constant: true }) {
                    return Err(ScheduleRule::NotConstant(stage.def.name.clone()));
                }
                match step {
                    Step::Pack { .. } => stage.packed = true,
                    _ if stage.packed => stage.prefetch = true,
                    _ => return Err(ScheduleRule::NotPacked(stage.def.name.clone())),
                }
            }
        }
        Ok(())
    }

    fn relocate(&mut self, position: usize, location: Location) -> Result<(), ScheduleRule> {
        let is_output = self.outputs.contains(&self.id(position)?);
        let stage = self.computed(position)?;
        if is_output && location != Location::Root {
            return Err(ScheduleRule::OutputMoved(stage.def.name.clone()));
        }
        if location == Location::Inline && stage.def.reduction().is_some() {
            return Err(ScheduleRule::ReductionInlined(stage.def.name.clone()));
        }
        stage.location = location;
        Ok(())
    }

    /// Stages computed at any of `old` follow to `new`.
    fn move_attached(&mut self, stage: StageId, old: &[IterId], new: IterId) {
        for other in &mut self.stages {
            if matches!(other.location, Location::At(target, iter) if target == stage && old.contains(&iter)) {
                other.location = Location::At(stage, new);
            }
        }
    }

    fn split(&mut self, position: usize, iter: usize, lengths: Lengths, inner_first: bool) -> Result<(), ScheduleRule> {
        let stage = self.computed(position)?;
        let parent = stage.leaf(iter)?;
        let first = stage.iters.len();
        let last = first + lengths.len();
        if checked_volume(&lengths).is_none() || last >= MAX_ITERS {
            return Err(ScheduleRule::BadLengths(lengths.to_vec()));
        }
        stage.iters.resize(last + 1, Iter { annotation: Annotation::Serial, ..stage.iters[parent] });
        stage.leaves.splice(iter..=iter, first..last + 1);
        stage.relations.push(Relation::Split { parent, first, lengths, inner_first });
        self.move_attached(self.order[position], &[parent], last);
        Ok(())
    }

    fn fuse(&mut self, position: usize, iters: &[usize]) -> Result<(), ScheduleRule> {
        let stage = self.computed(position)?;
        let parts = iters.iter().map(|&iter| stage.leaf(iter)).collect::<Result<SmallVec<[IterId; 8]>, _>>()?;
        if parts.is_empty() || iters.windows(2).any(|pair| pair[0] + 1 != pair[1]) {
            return Err(ScheduleRule::NotNeighbours(iters.into()));
        }
        let fused = stage.iters.len();
        let reduce = stage.iters[parts[0]].reduce;
        if parts.iter().any(|&part| stage.iters[part].reduce != reduce) {
            return Err(ScheduleRule::MixedFuse);
        }
        stage.iters.push(Iter { reduce, annotation: Annotation::Serial });
        stage.leaves.splice(iters[0]..iters[0] + iters.len(), [fused]);
        stage.relations.push(Relation::Fuse { parts: parts.clone(), fused });
        self.move_attached(self.order[position], &parts, fused);
        Ok(())
    }
}
