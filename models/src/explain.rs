//! Why a bundle scores a program as it does.

use foresee_featurize::{Features, Schema};
use foresee_program::Task;
use rand::SeedableRng;
use rand_pcg::Pcg64Mcg;
use rayon::prelude::*;
use serde::Serialize;

use crate::bundle::{log_efficiency, prior};
use crate::{Bundle, Model};

/// The orders of the columns that a network is asked about, for one program and for each of many.
const ORDERS: usize = 32;
const QUICK_ORDERS: usize = 2;

/// The names of the two parts that belong to no column.
const ESTIMATE: &str = "roofline estimate";
const BASELINE: &str = "baseline";

/// A named share of a score.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Part {
    /// A column of the features, a layer of the bundle, `roofline estimate` or `baseline`.
    pub name: String,
    /// What it adds.
    pub value: f64,
}

impl Part {
    fn new(name: &str, value: f64) -> Self {
        Self { name: name.into(), value }
    }
}

/// A score, split in two ways. Each list adds up to it.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Breakdown {
    /// The score.
    pub score: f64,
    /// The analytic estimate's part, a baseline for the number of statements, and each column's Shapley value over all
    /// statements. The largest come first, and those of zero are left out.
    pub parts: Vec<Part>,
    /// The estimate's part, and what each layer of the bundle adds to it.
    pub layers: Vec<Part>,
}

fn largest_first(parts: impl IntoIterator<Item = Part>) -> Vec<Part> {
    let mut parts: Vec<Part> = parts.into_iter().filter(|part| part.value != 0.0).collect();
    parts.sort_by(|a, b| b.value.abs().total_cmp(&a.value.abs()));
    parts
}

fn subtract(own: &[Part], other: &[Part]) -> Vec<Part> {
    let mut parts = own.to_vec();
    for Part { name, value } in other {
        match parts.iter_mut().find(|part| part.name == *name) {
            Some(part) => part.value -= value,
            None => parts.push(Part::new(name, -value)),
        }
    }
    parts
}

impl Breakdown {
    /// This score less `other`'s, part by part.
    pub fn less(&self, other: &Self) -> Self {
        Self {
            score: self.score - other.score,
            parts: largest_first(subtract(&self.parts, &other.parts)),
            layers: subtract(&self.layers, &other.layers),
        }
    }
}

/// A score's parts by position: one for each column, then the estimate's and the baseline.
struct Split {
    values: Vec<f64>,
    layers: Vec<Part>,
}

fn named(values: impl IntoIterator<Item = f64>) -> Vec<Part> {
    let names = Schema::current().columns.into_iter().chain([ESTIMATE, BASELINE].map(String::from));
    largest_first(names.zip(values).map(|(name, value)| Part { name, value }))
}

impl Bundle {
    /// The part of a score that the analytic estimate gives. A trunk starts from that estimate too.
    fn estimate_part(&self, program: &Features) -> f64 {
        f64::from(match self.model {
            Model::Gbdt => prior(program),
            Model::Mlp => 0.0,
            Model::Trunk => log_efficiency(program),
            Model::Blend => (prior(program) + log_efficiency(program)) / 2.0,
        })
    }

    fn split(&self, task: &Task, program: &Features, orders: usize) -> Split {
        let family = self.rule.family(task);
        let estimate = self.estimate_part(program);
        let mut values = vec![0.0; Features::WIDTH];
        let mut baseline = 0.0;
        let mut layers = vec![Part::new(ESTIMATE, estimate)];
        let mut add_layer = |name: &str, weight: f64, contribute: &dyn Fn(&mut [f64]) -> f64| {
            let mut own = vec![0.0; Features::WIDTH];
            let rest = contribute(&mut own);
            values.iter_mut().zip(&own).for_each(|(value, own)| *value += weight * own);
            baseline += weight * rest;
            layers.push(Part::new(name, weight * (rest + own.iter().sum::<f64>())));
        };
        if let Some(network) = &self.network {
            let start = if self.model == Model::Mlp { 0.0 } else { log_efficiency(program).into() };
            add_layer("network", if self.model == Model::Blend { 0.5 } else { 1.0 }, &|own| {
                // A task's programs get the same orders, so that the errors of their parts mostly cancel.
                let mut rng = Pcg64Mcg::seed_from_u64(task.key().bits());
                network.contribute(&family, program, orders, &mut rng, own) - start
            });
        }
        let of_family = self.families.get(&family);
        let forests = [
            ("trees of all families", Some(&self.fallback)),
            ("trees of the family", of_family.map(|it| &it.pretrained)),
            ("online trees", of_family.map(|it| &it.online)),
        ];
        for (name, trees) in forests {
            if let Some(trees) = trees.filter(|trees| !trees.is_empty()) {
                add_layer(name, 1.0, &|own| trees.contribute(program.values(), own));
            }
        }
        values.extend([estimate, baseline]);
        Split { values, layers }
    }

    /// The [score](Self::score) of one program in parts, unless it has none.
    pub fn break_down(&self, task: &Task, program: &Features) -> Option<Breakdown> {
        let score = self.score(task, std::slice::from_ref(program))?[0].into();
        let Split { values, layers } = self.split(task, program, ORDERS);
        Some(Breakdown { score, parts: named(values), layers })
    }

    /// How much each part sets apart the programs of one task: its mean distance from its mean in that task, over all
    /// `groups`. What a task's programs share changes no ranking, however large it is.
    pub fn importances(&self, groups: &[(&Task, Vec<Features>)]) -> Vec<Part> {
        let count: usize = groups.iter().map(|(_, programs)| programs.len()).sum();
        let mut totals = vec![0.0; Features::WIDTH + 2];
        for (task, programs) in groups {
            let splits: Vec<Split> = programs.par_iter().map(|it| self.split(task, it, QUICK_ORDERS)).collect();
            for (position, total) in totals.iter_mut().enumerate() {
                let values = || splits.iter().map(|split| split.values[position]);
                let mean = values().sum::<f64>() / splits.len() as f64;
                *total += values().map(|value| (value - mean).abs()).sum::<f64>() / count as f64;
            }
        }
        named(totals)
    }
}
