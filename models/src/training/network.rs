//! Training a neural network.

use std::f64::consts::PI;

use rand::Rng;
use rand::seq::SliceRandom;

use super::stopping::{Stopping, mean_merit};
use super::{LearningCurve, Split, TrainProgress, Trainer};
use crate::error::{ModelError, Result};
use crate::examples::Examples;
use crate::loss::{Criterion, scale};
use crate::neural::{Architecture, Learner, List, Network};
use crate::{Bundle, Loss};

/// The most programs that are compared with each other in a step.
const LIST: usize = 64;
/// A small dataset gets more epochs, so that training takes at least this many steps.
const MIN_STEPS: usize = 200;
/// The last stretch has one epoch for every so many, at this share of the learning rate.
const LAST_STRETCH: usize = 10;
const LAST_RATE: f64 = 0.1;
/// The share of the learning rate for a network that is already trained, and should keep what it knows.
const ADAPTING_RATE: f64 = 0.3;

#[derive(Clone, Copy)]
struct Recipe {
    criterion: Criterion,
    epochs: usize,
    /// Programs in a step.
    batch: usize,
    learning_rate: f64,
    /// Whether the rate rises over the first steps and then falls along a cosine.
    annealed: bool,
    weight_decay: f32,
    /// The share of lists that hide their family, so that the model of all families stays good alone.
    anonymous: f64,
}

impl Recipe {
    fn new(architecture: Architecture, loss: Option<Loss>) -> Self {
        match architecture {
            // As TenSet trains it.
            Architecture::Mlp => Self {
                criterion: if loss == Some(Loss::Regression) { Criterion::Regression } else { Criterion::HardRanking },
                epochs: 50,
                batch: 512,
                learning_rate: 7e-4,
                annealed: false,
                weight_decay: 0.0,
                anonymous: 0.0,
            },
            Architecture::Trunk => Self {
                criterion: loss.unwrap_or_default().into(),
                epochs: 12,
                batch: 384,
                learning_rate: 2e-3,
                annealed: true,
                weight_decay: 0.1,
                anonymous: 0.3,
            },
        }
    }

    /// The rate when this share of training is done.
    fn rate(&self, share: f64) -> f64 {
        let factor = (share / 0.05).min(1.0) * (1.0 + (PI * share).cos()) / 2.0;
        self.learning_rate * if self.annealed { factor } else { 1.0 }
    }
}

impl Trainer<'_> {
    /// Gives the bundle as it was before the last stretch.
    pub(super) fn train_network(&mut self, architecture: Architecture, split: &Split) -> Result<Bundle> {
        let mut recipe = Recipe::new(architecture, self.options.loss);
        let all = split.joined();
        let programs = split.learnt.iter().map(|examples| examples.len()).sum::<usize>();
        let least = MIN_STEPS.div_ceil(programs.div_ceil(recipe.batch));
        recipe.epochs = self.options.rounds.unwrap_or(recipe.epochs.max(least));
        if self.bundle.network.is_some() {
            recipe.learning_rate *= ADAPTING_RATE;
        }
        recipe.learning_rate = self.options.network_rate.unwrap_or(recipe.learning_rate);
        let width = self.options.width.unwrap_or(architecture.usual_width());
        let features = split.learnt.iter().flat_map(|examples| &examples.features);
        let network =
            self.bundle.network.get_or_insert_with(|| Network::new(architecture, width, features, &mut self.rng));
        all.learnt.iter().for_each(|examples| network.add_family(&self.bundle.rule.family(examples.task)));

        let curve = self.descend("epochs of the network", split, recipe)?;
        let kept = curve.kept;
        self.curves.push(curve);
        let before = self.bundle.clone();
        if split.has_last_stretch() {
            let epochs = kept.div_ceil(LAST_STRETCH);
            let learning_rate = recipe.learning_rate * LAST_RATE;
            self.descend("epochs with the validation tasks", &all, Recipe { epochs, learning_rate, ..recipe })?;
        }
        if recipe.criterion == Criterion::HardRanking {
            let factor = scale(all.learnt.iter().map(|it| (self.frozen_scores(it), &it.labels[..])));
            self.bundle.network.iter_mut().for_each(|network| network.scale_output(factor));
        }
        Ok(before)
    }

    fn merit_on(&self, groups: &[&Examples]) -> Option<f64> {
        mean_merit(groups.iter().map(|it| (self.frozen_scores(it), &it.labels[..])))
    }

    /// Trains the bundle's network, and keeps that of its best epoch.
    fn descend(&mut self, stage: &str, split: &Split, recipe: Recipe) -> Result<LearningCurve> {
        let mut curve = LearningCurve::new(stage);
        let Some(mut kept) = self.bundle.network.clone() else { return Ok(curve) };
        let probed = split.probed();
        curve.add(0, self.merit_on(&probed), self.merit_on(&split.watched));
        let offsets: Vec<Vec<f32>> = split.learnt.iter().map(|examples| self.tree_scores(examples)).collect();
        let device = self.options.device;
        let mut learner = Learner::new(&kept, recipe.criterion, recipe.weight_decay, &self.networks);
        let mut stopping = Stopping::new(0.003, (recipe.epochs / 2).max(4));
        for epoch in 1..=recipe.epochs {
            let steps = self.steps(&kept, split, &offsets, recipe);
            for (n, lists) in steps.iter().enumerate() {
                let done = (epoch - 1) as f64 + (n as f64 + 0.5) / steps.len() as f64;
                learner.step(lists, recipe.rate(done / recipe.epochs as f64)).map_err(|cause| device.refusal(cause))?;
            }
            let network = learner.network().clone();
            if !network.is_finite() {
                return Err(ModelError::Diverged);
            }
            self.bundle.network = Some(network.clone());
            let merit = self.merit_on(&split.watched);
            curve.add(epoch, self.merit_on(&probed), merit);
            (self.progress)(TrainProgress { stage, done: epoch, most: recipe.epochs, merit });
            if !stopping.goes_on(epoch, merit) {
                break;
            }
            if stopping.kept == epoch {
                kept = network;
            }
        }
        self.bundle.network = Some(kept);
        Ok(LearningCurve { kept: stopping.kept, ..curve })
    }

    /// What the trees of earlier tuning runs add to the network's scores.
    fn tree_scores(&self, examples: &Examples) -> Vec<f32> {
        let mut scores = vec![0.0; examples.len()];
        self.bundle.add_frozen_trees(&self.bundle.rule.family(examples.task), &examples.all_features(), &mut scores);
        scores
    }

    /// One epoch: each group is shuffled and cut into lists, and the lists of all groups are dealt into steps.
    fn steps<'a>(
        &mut self,
        network: &Network,
        split: &Split<'a>,
        offsets: &[Vec<f32>],
        recipe: Recipe,
    ) -> Vec<Vec<List<'a>>> {
        let mut lists = Vec::new();
        for (examples, offsets) in split.learnt.iter().zip(offsets) {
            let family = network.family(&self.bundle.rule.family(examples.task));
            let mut order: Vec<usize> = (0..examples.len()).collect();
            order.shuffle(&mut self.rng);
            lists.extend(order.chunks(order.len().div_ceil(order.len().div_ceil(LIST))).map(|part| List {
                family: family.filter(|_| !self.rng.random_bool(recipe.anonymous)),
                programs: part.iter().map(|&n| &examples.features[n]).collect(),
                offsets: part.iter().map(|&n| offsets[n]).collect(),
                labels: part.iter().map(|&n| examples.labels[n]).collect(),
            }));
        }
        lists.shuffle(&mut self.rng);
        let mut steps: Vec<Vec<List>> = Vec::new();
        for list in lists {
            match steps.last_mut() {
                Some(step) if step.iter().map(|it| it.labels.len()).sum::<usize>() < recipe.batch => step.push(list),
                _ => steps.push(vec![list]),
            }
        }
        steps
    }
}
