//! Evolutionary search: finds the schedules that a cost model likes best.

use crate::history::{History, program_hash};
use foresee_dataset::Origin;
use foresee_featurize::{Features, featurize_schedule};
use foresee_models::CostModel;
use foresee_program::Schedule;
use foresee_space::Genome;
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;
use rayon::prelude::*;
use std::collections::HashSet;

const GENERATIONS: usize = 4;
/// The share of the first generation that descends from the best measured schedules, and again from the space's guesses.
const SEEDED: f64 = 0.2;
const CROSSED: f64 = 0.15;
/// The share of a round kept for close neighbours of the best, which a coarse model cannot tell from it.
const NEIGHBOURS: f64 = 0.25;
/// Random draws for one new program before the space counts as exhausted.
const DRAWS: usize = 200;

struct Individual {
    genome: Genome,
    program: u64,
    score: f32,
}

/// Picks the candidates of one round.
pub(crate) struct Picker<'a> {
    history: &'a History,
    model: &'a dyn CostModel,
    rng: &'a mut Pcg64Mcg,
    picked: Vec<(Schedule, Origin)>,
    programs: HashSet<u64>,
}

impl<'a> Picker<'a> {
    pub fn new(history: &'a History, model: &'a dyn CostModel, rng: &'a mut Pcg64Mcg) -> Self {
        Self { history, model, rng, picked: Vec::new(), programs: HashSet::new() }
    }

    /// Up to `count` programs that were never measured, of which about the share `random` are drawn blindly.
    /// The search scores about `effort` programs. Fewer than `count` means that the space is exhausted.
    pub fn pick(mut self, count: usize, random: f64, effort: usize) -> Vec<(Schedule, Origin)> {
        for schedule in self.history.openings() {
            let origin =
                if schedule == *self.history.space.default_schedule() { Origin::Default } else { Origin::Search };
            self.offer(schedule, origin, count);
        }
        let searched = (self.picked.len()..count).filter(|_| !self.rng.random_bool(random)).count();
        if searched > 0 {
            let until = self.picked.len() + searched;
            let evolved = self.evolve(effort / GENERATIONS);
            self.try_each_variant(&evolved, count);
            if let Some(best) = self.history.latency().and(self.history.space.genome(&self.history.best)) {
                let space = &self.history.space;
                let neighbours = self.breed(effort / 16, |_, rng| space.mutate(&best, rng));
                self.take_best(
                    neighbours,
                    until.min(self.picked.len() + (searched as f64 * NEIGHBOURS).round() as usize),
                );
            }
            self.take_best(evolved, until);
        }
        for _ in 0..DRAWS * count {
            if self.picked.len() >= count {
                break;
            }
            let space = &self.history.space;
            let mut genome = space.sample(self.rng);
            // Some choices are only ever reached by mutation.
            while self.rng.random_bool(0.3) {
                genome = space.mutate(&genome, self.rng);
            }
            self.offer(space.schedule(&genome), Origin::Random, count);
        }
        self.picked
    }

    /// A model may misjudge a whole variant, so each gets a trial. Until a model has learnt anything, the space's own
    /// guess is better than what the analytic estimate likes most.
    fn try_each_variant(&mut self, ranked: &[Individual], limit: usize) {
        let History { task, space, variants, .. } = self.history;
        let trained = self.model.score(task, &[], &[]).is_some();
        for name in task.variants().iter().map(|variant| &variant.name).filter(|&name| !variants.contains(name)) {
            let mut genomes =
                ranked.iter().map(|individual| &individual.genome).filter(|_| trained).chain(space.starters());
            if let Some(genome) = genomes.find(|genome| space.variant(genome) == name)
                && self.picked.iter().all(|picked| picked.0.variant != *name)
            {
                self.offer(space.schedule(genome), Origin::Search, limit);
            }
        }
    }

    fn offer(&mut self, schedule: Schedule, origin: Origin, limit: usize) {
        if self.picked.len() < limit
            && let Ok(features) = featurize_schedule(&self.history.task, &schedule, &self.history.machine)
            && self.is_new(program_hash(&features))
        {
            self.picked.push((schedule, origin));
        }
    }

    fn is_new(&mut self, program: u64) -> bool {
        !self.history.programs.contains(&program) && self.programs.insert(program)
    }

    /// Programs that the model scores exactly alike differ in nothing that it knows of, so one stands for all.
    fn take_best(&mut self, mut individuals: Vec<Individual>, limit: usize) {
        individuals.sort_by(|a, b| b.score.total_cmp(&a.score));
        let mut last_score = None;
        for Individual { genome, program, score } in individuals {
            if self.picked.len() < limit && last_score != Some(score) && self.is_new(program) {
                self.picked.push((self.history.space.schedule(&genome), Origin::Search));
                last_score = Some(score);
            }
        }
    }

    /// Makes and scores `count` genomes in parallel. Each has its own seed, so threads do not change the result.
    fn breed(&mut self, count: usize, make: impl Fn(usize, &mut Pcg64Mcg) -> Genome + Sync) -> Vec<Individual> {
        let History { task, space, machine, .. } = self.history;
        let seed: u64 = self.rng.random();
        let child = |n: usize| {
            let genome = make(n, &mut Pcg64Mcg::seed_from_u64(seed.wrapping_add(n as u64)));
            let schedule = space.schedule(&genome);
            let features = featurize_schedule(task, &schedule, machine).ok()?;
            Some(((genome, program_hash(&features)), (schedule, features)))
        };
        let (genomes, (schedules, features)): (Vec<_>, (Vec<_>, Vec<_>)) =
            (0..count).into_par_iter().filter_map(child).unzip();
        let analytic = || features.iter().map(Features::efficiency).collect();
        let scores = self.model.score(task, &schedules, &features).unwrap_or_else(analytic);
        genomes
            .into_iter()
            .zip(scores)
            .map(|((genome, program), score)| Individual { genome, program, score })
            .collect()
    }

    /// Everyone who lived in any generation, each program once, the best-scored first.
    fn evolve(&mut self, population: usize) -> Vec<Individual> {
        let History { space, elites, .. } = self.history;
        // Scores have no fixed scale, so parents are drawn by rank.
        let by_rank = |count: usize, rng: &mut Pcg64Mcg| (rng.random::<f64>().powi(3) * count as f64) as usize;
        let (mut all, mut seen): (Vec<Individual>, _) = (Vec::new(), HashSet::new());
        for _ in 0..GENERATIONS {
            let parents = &all[..all.len().min(population.div_ceil(2))];
            let children = self.breed(population, |n, rng| {
                if parents.is_empty() {
                    let starters = space.starters();
                    return match (starters.get(n), rng.random::<f64>()) {
                        (Some(starter), _) => starter.clone(),
                        (_, draw) if draw < SEEDED && !elites.is_empty() => {
                            space.mutate(&elites[by_rank(elites.len(), rng)].1, rng)
                        }
                        (_, draw) if draw < 2.0 * SEEDED => space.mutate(&starters[n % starters.len()], rng),
                        _ => space.sample(rng),
                    };
                }
                let [one, other] = [(); 2].map(|()| &parents[by_rank(parents.len(), rng)].genome);
                let crossed = if rng.random_bool(CROSSED) { space.crossover(one, other, rng) } else { None };
                crossed.unwrap_or_else(|| space.mutate(one, rng))
            });
            all.extend(children.into_iter().filter(|child| seen.insert(child.program)));
            all.sort_by(|a, b| b.score.total_cmp(&a.score));
        }
        all
    }
}
