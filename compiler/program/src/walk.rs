//! From a stage's splits and fuses to its loops, and from their counters back to its axes.

use crate::error::ScheduleRule;
use crate::state::{IterId, Relation, StageState};
use crate::{Affine, Atoms, Binding, Guard, Loop, Size};
use smallvec::SmallVec;

/// The deepest nest, set by the width of [`Depths`](crate::Depths).
const MAX_DEPTH: usize = 63;

/// A stage's loops, and each of its axes in terms of them.
pub(crate) struct Walk<'a> {
    stage: &'a StageState<'a>,
    extents: SmallVec<[i64; 48]>,
    /// What a run needs of each extent. It is empty if none varies.
    live: Vec<Size>,
    depth: usize,
    pub loops: Vec<Loop>,
    /// How many of the loops are open at each of the schedule's own.
    pub open_loops: SmallVec<[u8; 32]>,
    pub guards: Vec<Guard>,
    /// The value of each iterator, the axes first.
    pub values: Vec<Affine>,
}

impl<'a> Walk<'a> {
    pub fn new(
        stage: &'a StageState<'a>,
        region: &[Size],
        depth: usize,
        atoms: &mut Atoms,
    ) -> Result<Self, ScheduleRule> {
        let most: SmallVec<[i64; 6]> = region.iter().map(|size| size.most()).collect();
        let extents = stage.extents(&most)?;
        let varies = !stage.def.varying.is_empty() || region.iter().any(|size| size.varies());
        let mut walk = Self {
            stage,
            live: if varies { stage.live_extents(region, &extents) } else { Vec::new() },
            extents,
            depth,
            loops: Vec::with_capacity(stage.leaves.len() + 4),
            open_loops: SmallVec::new(),
            guards: Vec::new(),
            values: stage.iters.iter().map(|_| Affine::default()).collect(),
        };
        // Fuses whose parts became loops of their own need no division.
        let mut opened: SmallVec<[IterId; 8]> = SmallVec::new();
        for &leaf in &stage.leaves {
            let before = walk.loops.len();
            walk.open(leaf, leaf, &mut opened, atoms)?;
            if let Some(last) = walk.loops[before..].last_mut() {
                last.fused_with_next = false;
            }
            walk.open_loops.push(walk.loops.len() as u8);
        }
        let axes = region.len() + stage.def.reduce_extents().len();
        for relation in stage.relations.iter().rev() {
            match relation {
                Relation::Split { parent, first, lengths, .. } => {
                    let mut value = Affine::default();
                    let mut stride = 1;
                    for part in (*first..=first + lengths.len()).rev() {
                        value.add_scaled(&walk.values[part], stride);
                        stride *= walk.extents[part];
                    }
                    walk.values[*parent] = value;
                    // An axis that varies is confined below.
                    if stride > walk.extents[*parent] && !(*parent < axes && walk.live(*parent).varies()) {
                        walk.confine(*parent, walk.extents[*parent].into(), false, atoms);
                    }
                }
                Relation::Fuse { parts, fused } if !opened.contains(fused) => {
                    let mut rest = std::mem::take(&mut walk.values[*fused]);
                    for &part in parts[1..].iter().rev() {
                        (rest, walk.values[part]) = atoms.divide(&rest, walk.extents[part]);
                    }
                    walk.values[parts[0]] = rest;
                }
                Relation::Fuse { .. } => {}
            }
        }
        for axis in 0..axes {
            if walk.live(axis).varies() {
                walk.confine(axis, walk.live(axis), false, atoms);
            }
        }
        Ok(walk)
    }

    fn live(&self, iter: IterId) -> Size {
        self.live.get(iter).copied().unwrap_or(self.extents[iter].into())
    }

    /// Makes the loops for `iter`, which is `leaf` or was fused into it.
    fn open(
        &mut self,
        iter: IterId,
        leaf: IterId,
        opened: &mut SmallVec<[IterId; 8]>,
        atoms: &mut Atoms,
    ) -> Result<(), ScheduleRule> {
        if self.extents[iter] == 1 {
            return Ok(());
        }
        for relation in &self.stage.relations {
            if let Relation::Fuse { parts, fused } = relation
                && *fused == iter
            {
                opened.push(iter);
                return parts.iter().try_for_each(|&part| self.open(part, leaf, opened, atoms));
            }
        }
        let depth = self.depth + self.loops.len();
        if depth >= MAX_DEPTH {
            return Err(ScheduleRule::TooDeep(MAX_DEPTH));
        }
        let extent = self.extents[iter];
        let own = self.stage.iters[leaf];
        let counter = atoms.new_loop(depth, extent, self.live(iter));
        self.loops.push(Loop {
            counter,
            extent,
            reduce: own.reduce,
            annotation: own.annotation,
            fused_with_next: true,
        });
        self.values[iter] = counter.into();
        Ok(())
    }

    /// The stage's own bound loops.
    pub fn bindings(&self) -> impl Iterator<Item = Binding> {
        self.stage.leaves.iter().filter(|&&leaf| self.stage.iters[leaf].annotation.is_bound()).map(|&leaf| {
            let length = |relation: &Relation| match relation {
                Relation::Split { first, lengths, inner_first, .. } => {
                    lengths.get(leaf.checked_sub(first + usize::from(*inner_first))?).copied()
                }
                Relation::Fuse { .. } => None,
            };
            let own = self.stage.iters[leaf];
            let extent = self.extents[leaf];
            let asked = self.stage.relations.iter().find_map(length).unwrap_or(extent);
            Binding { annotation: own.annotation, reduce: own.reduce, extent, asked }
        })
    }

    /// Adds the guards that keep `iter` from 0 up to `extent`, unless its range already does.
    pub fn confine(&mut self, iter: IterId, extent: Size, edge: bool, atoms: &mut Atoms) {
        let value = &self.values[iter];
        let reduce = self.stage.iters[iter].reduce;
        let (low, high) = atoms.range(value);
        let below = (low < 0).then(|| value.clone());
        let above = (high >= extent.least()).then(|| atoms.size(extent).plus(&1.into(), -1).plus(value, -1));
        for slack in below.into_iter().chain(above) {
            if !self.guards.iter().any(|guard| guard.slack == slack) {
                self.guards.push(Guard { slack, reduce, edge });
            }
        }
    }
}
