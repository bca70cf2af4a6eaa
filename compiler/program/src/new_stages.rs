//! The steps that add a stage: cache read, cache write and reduction factoring.

use crate::dag::checked_volume;
use crate::error::ScheduleRule;
use crate::state::{Location, Relation, StageState, State};
use crate::{BinaryOp, Expr, Reduction, Scalar, Size, Source, Stage, StageId};
use std::borrow::Cow;

fn copy_of(id: StageId, rank: usize) -> Source {
    Source::Compute { body: id.at((0..rank).map(Expr::Axis)), reduction: None }
}

impl State<'_> {
    fn insert(&mut self, position: usize, def: Stage) -> StageId {
        let id = StageId(self.stages.len());
        self.stages.push(StageState::new(Cow::Owned(def)));
        self.order.insert(position, id);
        id
    }

    /// Gives a stage a new definition, and so fresh loops.
    fn redefine(&mut self, id: StageId, reduced: &[Size], source: Source) -> Result<(), ScheduleRule> {
        let old = &self.stages[id.0];
        if self.stages.iter().any(|other| matches!(other.location, Location::At(target, _) if target == id)) {
            return Err(ScheduleRule::ReplacedWhileTarget(old.def.name.clone()));
        }
        let def = Stage::new(&old.def.name, &old.def.sizes(), reduced, old.def.dtype, source);
        self.stages[id.0] = StageState { location: old.location, ..StageState::new(Cow::Owned(def)) };
        Ok(())
    }

    pub(crate) fn cache_read(&mut self, position: usize, scope: &str, readers: &[usize]) -> Result<(), ScheduleRule> {
        let source = self.id(position)?;
        let copy = StageId(self.stages.len());
        for &reader in readers {
            let reader = self.computed(reader)?;
            if !reader.def.reads(source) {
                return Err(ScheduleRule::NotAReader { reader: reader.def.name.clone(), stage: position });
            }
            if let Source::Compute { body, .. } = &mut reader.def.to_mut().source {
                *body = body.rewrite(&mut |node| match node {
                    Expr::Load(from, indices) if from == source => Expr::Load(copy, indices),
                    other => other,
                });
            }
        }
        let plain = &*self.stages[source.0].def;
        let name = format!("{}.{scope}", plain.name);
        let def = Stage::new(&name, &plain.sizes(), &[], plain.dtype, copy_of(source, plain.shape.len()));
        self.insert(position + 1, def);
        Ok(())
    }

    pub(crate) fn cache_write(&mut self, position: usize, scope: &str) -> Result<(), ScheduleRule> {
        let stage = self.computed(position)?;
        if !stage.relations.is_empty() {
            return Err(ScheduleRule::CacheTooLate(stage.def.name.clone()));
        }
        let def = Stage { name: format!("{}.{scope}", stage.def.name), ..Stage::clone(&stage.def) };
        let id = self.order[position];
        let rank = def.shape.len();
        let cache = self.insert(position, def);
        self.redefine(id, &[], copy_of(cache, rank))
    }

    pub(crate) fn rfactor(&mut self, position: usize, iter: usize, axis: usize) -> Result<(), ScheduleRule> {
        let stage = self.computed(position)?;
        let factored = stage.leaf(iter)?;
        let rank = stage.def.shape.len();
        let (Some(body), Some(&Reduction { op, .. }), true) =
            (stage.def.body(), stage.def.reduction(), stage.iters[factored].reduce && axis <= rank)
        else {
            return Err(ScheduleRule::BadFactoring { stage: stage.def.name.clone(), rank });
        };
        if stage.def.reduce_sizes().iter().any(|size| size.varies()) {
            return Err(ScheduleRule::FactoredVarying);
        }
        let extents = stage.extents(&stage.def.shape)?;
        let kept: Vec<_> = stage.leaves.iter().filter(|&&leaf| stage.iters[leaf].reduce && leaf != factored).collect();

        // Every old iterator in terms of the new stage's axes.
        let mut values = vec![Expr::Int(0); stage.iters.len()];
        (0..rank).for_each(|old| values[old] = Expr::Axis(old + usize::from(old >= axis)));
        values[factored] = Expr::Axis(axis);
        kept.iter().enumerate().for_each(|(n, &&leaf)| values[leaf] = Expr::Axis(rank + 1 + n));
        let mut in_range = Vec::new();
        for relation in stage.relations.iter().rev() {
            match relation {
                Relation::Split { parent, first, lengths, .. } if stage.iters[*parent].reduce => {
                    let parts = *first..=first + lengths.len();
                    let value =
                        parts.clone().fold(Expr::Int(0), |sum, part| sum * extents[part] + values[part].clone());
                    if extents[parts].iter().product::<i64>() > extents[*parent] {
                        in_range.push(value.clone().binary(BinaryOp::Lt, extents[*parent]));
                    }
                    values[*parent] = value;
                }
                Relation::Fuse { parts, fused } if stage.iters[*fused].reduce => {
                    let mut rest = values[*fused].clone();
                    for &part in parts[1..].iter().rev() {
                        values[part] = rest.clone() % extents[part];
                        rest = rest / extents[part];
                    }
                    values[parts[0]] = rest;
                }
                _ => {}
            }
        }
        let identity = Expr::from(Scalar::identity(op, stage.def.dtype));
        let body =
            in_range.into_iter().fold(body.substitute(&values), |body, test| test.select(body, identity.clone()));

        let parts = Size::from(extents[factored]);
        let mut shape = stage.def.sizes();
        shape.insert(axis, parts);
        let reduced: Vec<Size> = kept.iter().map(|&&leaf| extents[leaf].into()).collect();
        let reduction = Some(Reduction { op, extents: Vec::new() });
        let source = Source::Compute { body, reduction: reduction.clone().filter(|_| !kept.is_empty()) };
        let def = Stage::new(&format!("{}.rf", stage.def.name), &shape, &reduced, stage.def.dtype, source);
        checked_volume(&def.shape).ok_or(ScheduleRule::FactoredTooLarge)?;
        let id = self.order[position];
        let partial = self.insert(position, def);

        let mut indices: Vec<Expr> = (0..rank).map(Expr::Axis).collect();
        indices.insert(axis, Expr::Axis(rank));
        self.redefine(id, &[parts], Source::Compute { body: partial.at(indices), reduction })
    }
}
