//! Training the trees of all families, and then each family's own on what those get wrong.

use std::collections::BTreeMap;

use foresee_featurize::Features;
use rand::Rng;

use super::stopping::{Stopping, mean_merit};
use super::{LearningCurve, Split, TrainProgress, Trainer};
use crate::Bundle;
use crate::error::Result;
use crate::examples::Examples;
use crate::gbdt::{BoostParams, Gbdt, Packs};

/// The watched tasks are scored after every so many trees.
const CHECK: usize = 10;
/// The last stretch adds one tree for every so many.
const LAST_STRETCH: usize = 8;
const LEARNING_RATE: f32 = 0.08;

/// How one layer is trained.
#[derive(Clone, Copy)]
struct Layer {
    /// The most trees, with tasks to watch and without.
    watched: usize,
    blind: usize,
    depth: usize,
    tolerance: f64,
    patience: usize,
}

const SHARED: Layer = Layer { watched: 600, blind: 200, depth: 6, tolerance: 0.001, patience: 150 };
/// A family keeps trees of its own only as far as they measurably help.
const OWN: Layer = Layer { watched: 150, blind: 30, depth: 5, tolerance: 0.0, patience: 50 };

impl Trainer<'_> {
    /// Gives the bundle as it was before the last stretch.
    pub(super) fn train_trees(&mut self, split: &Split) -> Result<Bundle> {
        let (shared, curve) = self.boost("trees of all families", split, SHARED)?;
        self.curves.push(curve);
        let mut last_stretches = BTreeMap::from([(None, shared.len() / LAST_STRETCH)]);
        self.bundle.fallback.absorb(shared);

        let mut families: BTreeMap<String, Split> = BTreeMap::new();
        for (groups, watched) in [(&split.learnt, false), (&split.watched, true)] {
            for &examples in groups {
                let own = families.entry(self.bundle.rule.family(examples.task)).or_default();
                own.keeps_apart = split.keeps_apart;
                if watched { &mut own.watched } else { &mut own.learnt }.push(examples);
            }
        }
        for (family, own) in &families {
            let (trees, curve) = self.boost(&format!("trees of {family}"), own, OWN)?;
            let curve = LearningCurve { family: Some(family.clone()), ..curve };
            self.curves.extend((!curve.points.is_empty()).then_some(curve));
            last_stretches
                .insert(Some(family), if own.learnt.is_empty() { OWN.blind } else { trees.len() / LAST_STRETCH });
            self.bundle.families.entry(family.clone()).or_default().pretrained.absorb(trees);
        }
        let before = self.bundle.clone();

        for (family, blind) in last_stretches {
            let (part, layer) = family.map_or((split, SHARED), |family| (&families[family], OWN));
            if part.has_last_stretch() {
                let (trees, _) =
                    self.boost("trees with the validation tasks", &part.joined(), Layer { blind, ..layer })?;
                match family {
                    Some(family) => self.bundle.families.entry(family.clone()).or_default().pretrained.absorb(trees),
                    None => self.bundle.fallback.absorb(trees),
                }
            }
        }
        Ok(before)
    }

    /// Trees for what the bundle now gets wrong.
    fn boost<'a>(&mut self, stage: &str, split: &Split<'a>, layer: Layer) -> Result<(Gbdt, LearningCurve)> {
        let mut curve = LearningCurve::new(stage);
        let most = if split.watched.is_empty() { layer.blind } else { layer.watched };
        let most =
            self.options.rounds.map_or(most, |rounds| if split.watched.is_empty() { most.min(rounds) } else { rounds });
        if most == 0 || split.learnt.is_empty() {
            return Ok((Gbdt::new(Features::WIDTH), curve));
        }
        let packs = |groups: &[&'a Examples]| -> Vec<Packs<'a>> {
            groups.iter().map(|examples| examples.packs(self.frozen_scores(examples))).collect()
        };
        let learnt = packs(&split.learnt);
        let mut watched = packs(&split.watched);
        let mut probed = packs(&split.probed());
        let programs: usize = learnt.iter().map(|packs| packs.labels.len()).sum();
        let params = BoostParams {
            criterion: self.options.loss.unwrap_or_default().into(),
            rounds: most,
            depth: self.options.depth.unwrap_or(layer.depth),
            learning_rate: self.options.tree_rate.map_or(LEARNING_RATE, |rate| rate as f32),
            l2: 10.0,
            min_leaf_weight: (programs as f64 / 1000.0).clamp(1.0, 10.0),
            seed: self.rng.random(),
            ..BoostParams::default()
        };
        let merit = |watched: &[Packs]| mean_merit(watched.iter().map(|packs| (&packs.scores, packs.labels)));
        let mut stopping = Stopping::new(layer.tolerance, layer.patience);
        stopping.goes_on(0, merit(&watched));
        curve.add(0, merit(&probed), merit(&watched));
        let mut done = 0;
        let mut scored = 0;
        let mut trees = self.trees.boost(&learnt, &params, &mut |trees| {
            done += 1;
            if done % CHECK != 0 && done < most {
                return true;
            }
            for packs in watched.iter_mut().chain(&mut probed) {
                trees.add_from(scored, &packs.programs, &mut packs.scores);
            }
            scored = trees.len();
            curve.add(scored, merit(&probed), merit(&watched));
            let merit = merit(&watched);
            (self.progress)(TrainProgress { stage, done, most, merit });
            stopping.goes_on(scored, merit)
        })?;
        trees.truncate(stopping.kept);
        Ok((trees, LearningCurve { kept: stopping.kept, ..curve }))
    }
}
