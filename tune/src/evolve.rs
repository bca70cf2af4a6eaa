//! Evolutionary search: finds the schedules that a cost model likes best.

use crate::history::{History, program_hash};
use foresee_featurize::Features;
use foresee_models::CostModel;
use foresee_space::Genome;
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;
use rayon::prelude::*;
use std::collections::{HashMap, HashSet};

/// Ansor's number. The effort is fixed, so more generations would each be smaller.
const GENERATIONS: usize = 4;
/// The share of the first generation that descends from the best measured schedules, and again from the guesses.
const SEEDED: f64 = 0.2;
/// The share of later children that mix two parents. The rest are mutations, since only those bring new tile sizes.
const CROSSED: f64 = 0.15;
/// The parents of a generation have at least this many outlines between them, so that one does not take over.
const NICHES: usize = 16;

pub(crate) struct Individual {
    pub genome: Genome,
    pub outline: u64,
    pub program: u64,
    /// The logarithm of its speed, up to a constant.
    pub score: f32,
}

/// Makes and scores the programs of one task.
pub(crate) struct Breeder<'a> {
    pub history: &'a History,
    pub model: &'a dyn CostModel,
    pub rng: &'a mut Pcg64Mcg,
}

impl Breeder<'_> {
    /// Scores those of `genomes` that lower, keeping their order.
    pub fn score(&mut self, genomes: &[Genome]) -> Vec<Individual> {
        self.breed(genomes.len(), |n, _| genomes[n].clone())
    }

    /// Makes and scores `count` genomes in parallel. Each has its own seed, so threads do not change the result.
    pub fn breed(&mut self, count: usize, make: impl Fn(usize, &mut Pcg64Mcg) -> Genome + Sync) -> Vec<Individual> {
        let History { task, space, machine, definition, .. } = self.history;
        let seed: u64 = self.rng.random();
        let child = |n: usize| {
            let genome = make(n, &mut Pcg64Mcg::seed_from_u64(seed.wrapping_add(n as u64)));
            let schedule = space.schedule(&genome);
            let features = definition.featurize_schedule(task, &schedule, machine).ok()?;
            Some(((genome, program_hash(&features)), (schedule, features)))
        };
        let (genomes, (schedules, features)): (Vec<_>, (Vec<_>, Vec<_>)) =
            (0..count).into_par_iter().filter_map(child).unzip();
        // An untrained model gives no scores. The floor keeps the logarithm finite.
        let analytic = || features.iter().map(|it: &Features| it.efficiency().max(1e-6).ln()).collect();
        let scores = self.model.score(task, &schedules, &features).unwrap_or_else(analytic);
        let individual =
            |((genome, program), score)| Individual { outline: space.outline(&genome), genome, program, score };
        genomes.into_iter().zip(scores).map(individual).collect()
    }

    /// Everyone who lived in any generation, each program once, the best-scored first. About `effort` are scored.
    pub fn evolve(&mut self, effort: usize) -> Vec<Individual> {
        let History { space, elites, suggested, is_seeded, .. } = self.history;
        let population = effort / GENERATIONS;
        let guesses = if *is_seeded { [space.starters(), suggested].concat() } else { Vec::new() };
        // Scores have no fixed scale, so parents are drawn by rank. The cube gives the best eighth half of the draws.
        let by_rank = |count: usize, rng: &mut Pcg64Mcg| (rng.random::<f64>().powi(3) * count as f64) as usize;
        let mut all: Vec<Individual> = Vec::new();
        let mut seen = HashSet::new();
        for _ in 0..GENERATIONS {
            // The parents are the best so far, up to half a population, with only so many of each outline.
            let most = population.div_ceil(2);
            let mut niches = HashMap::<u64, usize>::new();
            let room = most.div_ceil(NICHES);
            let has_room = |it: &&Individual| {
                let held = niches.entry(it.outline).or_default();
                *held += 1;
                *held <= room
            };
            let parents: Vec<&Genome> = all.iter().filter(has_room).take(most).map(|it| &it.genome).collect();
            let children = self.breed(population, |n, rng| {
                if parents.is_empty() {
                    // The first generation: each guess as it is, then mutants of elites and of guesses, and random
                    // ones.
                    return match (guesses.get(n), rng.random::<f64>()) {
                        (Some(guess), _) => guess.clone(),
                        (_, draw) if draw < SEEDED && !elites.is_empty() => {
                            space.mutate(&elites[by_rank(elites.len(), rng)].1, rng)
                        }
                        (_, draw) if draw < 2.0 * SEEDED && *is_seeded => {
                            space.mutate(&guesses[n % guesses.len()], rng)
                        }
                        _ => space.sample(rng),
                    };
                }
                let [one, other] = [(); 2].map(|()| parents[by_rank(parents.len(), rng)]);
                let crossed = if rng.random_bool(CROSSED) { space.crossover(one, other, rng) } else { None };
                crossed.unwrap_or_else(|| space.mutate(one, rng))
            });
            all.extend(children.into_iter().filter(|child| seen.insert(child.program)));
            all.sort_by(|a, b| b.score.total_cmp(&a.score));
        }
        all
    }
}
