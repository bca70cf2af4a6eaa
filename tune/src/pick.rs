//! Choosing what a round measures, and what to ship for a task that had no round.

use crate::evolve::{Breeder, Individual};
use crate::history::{History, program_hash};
use foresee_dataset::Origin;
use foresee_models::{Bundle, CostModel};
use foresee_program::Schedule;
use foresee_space::Genome;
use rand::Rng;
use rand_pcg::Pcg64Mcg;
use rayon::prelude::*;
use std::collections::{HashMap, HashSet};

/// The share of a round kept for close neighbours of the best, which a coarse model cannot tell from it.
const NEIGHBOURS: f64 = 0.25;
/// Random draws for one new program before the space counts as exhausted.
const DRAWS: usize = 200;
/// The chance of each further mutation of a blind draw. Some choices are only ever reached by mutation.
const MUTATE_DRAW: f64 = 0.3;
/// Half of each round goes to stored schedules until a task has had this many trials.
const STORED_TRIALS: usize = 12;
/// What each place in the order of the stored schedules takes off the score.
const STORED_RANK: f32 = 0.001;
/// The most of a round that goes to what other tasks have found, and how far below the best's score that may be.
const BORROWED: f64 = 0.25;
const BORROWED_MARGIN: f32 = 0.08;
/// What an outline that was never tried adds to the score. It shrinks with the root of the trials of that outline.
const NOVELTY: f32 = 0.1;
/// The programs that are scored for a task that is built without measuring.
const GUESS_EFFORT: usize = 512;
/// A search's favourite is the program that the model overrates most, so this comes off its score in a guess.
const EVOLVED_MARGIN: f32 = 0.03;
/// The default is the safe bet, which a guess gives up only for a gain of more than this.
const DEFAULT_MARGIN: f32 = 0.04;

pub(crate) struct Picker<'a> {
    breeder: Breeder<'a>,
    borrowed: &'a [Genome],
    picked: Vec<(Schedule, Origin)>,
    programs: HashSet<u64>,
    outlines: HashMap<u64, u32>,
}

impl<'a> Picker<'a> {
    pub fn new(history: &'a History, model: &'a dyn CostModel, rng: &'a mut Pcg64Mcg) -> Self {
        let breeder = Breeder { history, model, rng };
        Self { breeder, borrowed: &[], picked: Vec::new(), programs: HashSet::new(), outlines: HashMap::new() }
    }

    /// Also considers what other tasks of the run have found.
    pub fn borrowing(self, borrowed: &'a [Genome]) -> Self {
        Self { borrowed, ..self }
    }

    fn is_trained(&self) -> bool {
        self.breeder.model.score(&self.breeder.history.task, &[], &[]).is_some()
    }

    /// The stored schedules, scored by the model if it has learnt anything, and by how like this task theirs were.
    fn stored(&mut self) -> Vec<Individual> {
        let mut stored = self.breeder.score(&self.breeder.history.suggested);
        let trained = self.is_trained();
        for (rank, individual) in stored.iter_mut().enumerate() {
            individual.score = if trained { individual.score } else { 0.0 } - STORED_RANK * rank as f32;
        }
        stored
    }

    /// The schedule that is most likely the fastest, when none has been measured.
    pub fn guess(mut self) -> Schedule {
        let History { space, proven, warm, .. } = self.breeder.history;
        if let Some(proven) = proven {
            return proven.clone();
        }
        let mut pool = self.stored();
        if *warm {
            let elsewhere: Vec<_> = self.breeder.history.best_elsewhere().filter_map(|it| space.genome(it)).collect();
            pool.extend(self.breeder.score(&elsewhere));
            let shifted = |by: f32| move |it: Individual| Individual { score: it.score + by, ..it };
            pool.extend(self.breeder.score(&space.starters()[..1]).into_iter().map(shifted(DEFAULT_MARGIN)));
            pool.extend(self.breeder.evolve(GUESS_EFFORT).into_iter().map(shifted(-EVOLVED_MARGIN)));
        }
        // Reversed, so that the first of equal scores wins.
        let best = pool.into_iter().rev().max_by(|a, b| a.score.total_cmp(&b.score));
        best.map_or_else(|| space.default_schedule().clone(), |best| space.schedule(&best.genome))
    }

    /// Up to `count` programs that were never measured, of which about the share `random` are drawn blindly.
    /// The search scores about `effort` programs. Fewer than `count` means that the space is exhausted.
    pub fn pick(mut self, count: usize, random: f64, effort: usize) -> Vec<(Schedule, Origin)> {
        let history = self.breeder.history;
        let space = &history.space;
        history.postponed.iter().for_each(|(schedule, origin)| self.offer(schedule.clone(), *origin, count));
        // Every candidate meets the default kernel anyway, so a task's only trial is better spent on a good guess.
        if count > 1 || history.trials > 0 || (!history.warm && history.suggested.is_empty()) {
            self.offer(space.default_schedule().clone(), Origin::Default, count);
        }
        history.best_elsewhere().for_each(|schedule| self.offer(schedule.clone(), Origin::Search, count));
        if history.trials < STORED_TRIALS {
            let stored = self.stored();
            self.take_best(&stored, count.min(self.picked.len() + count.div_ceil(2)));
        }
        self.take_borrowed(count.min(self.picked.len() + (count as f64 * BORROWED).round() as usize));
        let searched = (self.picked.len()..count).filter(|_| !self.breeder.rng.random_bool(random)).count();
        if searched > 0 {
            let until = self.picked.len() + searched;
            let evolved = self.breeder.evolve(effort);
            self.try_each_variant(&evolved, count);
            if let Some(best) = history.latency().and(space.genome(&history.best)) {
                let neighbours = self.breeder.breed(effort / 16, |_, rng| space.mutate(&best, rng));
                let share = (searched as f64 * NEIGHBOURS).round() as usize;
                self.take_best(&neighbours, until.min(self.picked.len() + share));
            }
            self.take_best(&evolved, until);
        }
        self.fill_at_random(count)
    }

    /// As Ansor picks: the model's favourites, and the share `random` blindly. An untrained model has no favourites.
    pub fn pick_plainly(mut self, count: usize, random: f64, effort: usize) -> Vec<(Schedule, Origin)> {
        if self.is_trained() {
            let space = &self.breeder.history.space;
            let searched = count - (count as f64 * random) as usize;
            for favourite in self.breeder.evolve(effort) {
                self.offer(space.schedule(&favourite.genome), Origin::Search, searched);
            }
        }
        self.fill_at_random(count)
    }

    /// The default if it is new, and programs that are drawn blindly.
    pub fn pick_at_random(mut self, count: usize) -> Vec<(Schedule, Origin)> {
        self.offer(self.breeder.history.space.default_schedule().clone(), Origin::Default, count);
        self.fill_at_random(count)
    }

    /// The default if it is new, and of all programs that a search meets, those that `bundle` is least sure of.
    pub fn pick_unsure(mut self, count: usize, bundle: &Bundle, effort: usize) -> Vec<(Schedule, Origin)> {
        let History { task, machine, space, definition, .. } = self.breeder.history;
        self.offer(space.default_schedule().clone(), Origin::Default, count);
        let featurized = |individual: Individual| {
            let features = definition.featurize_schedule(task, &space.schedule(&individual.genome), machine).ok()?;
            Some((individual, features))
        };
        let (mut met, features): (Vec<_>, Vec<_>) =
            self.breeder.evolve(effort).into_par_iter().filter_map(featurized).unzip();
        for (individual, doubt) in met.iter_mut().zip(bundle.doubts(task, &features)) {
            individual.score = doubt;
        }
        self.take_best(&met, count);
        self.fill_at_random(count)
    }

    fn fill_at_random(mut self, count: usize) -> Vec<(Schedule, Origin)> {
        let space = &self.breeder.history.space;
        for _ in 0..DRAWS * count {
            if self.picked.len() >= count {
                break;
            }
            let mut genome = space.sample(self.breeder.rng);
            while self.breeder.rng.random_bool(MUTATE_DRAW) {
                genome = space.mutate(&genome, self.breeder.rng);
            }
            self.offer(space.schedule(&genome), Origin::Random, count);
        }
        self.picked
    }

    fn take_borrowed(&mut self, limit: usize) {
        let history = self.breeder.history;
        let best = history.space.genome(&history.best).filter(|_| history.trials > 0 && !self.borrowed.is_empty());
        if let Some(best) = best.and_then(|best| self.breeder.score(&[best]).pop()) {
            let mut borrowed = self.breeder.score(self.borrowed);
            borrowed.retain(|it| it.score >= best.score - BORROWED_MARGIN);
            self.take_best(&borrowed, limit);
        }
    }

    /// A model may misjudge a whole variant, so each gets a trial. Until a model has learnt anything, the space's own
    /// guess is better than what the analytic estimate likes most.
    fn try_each_variant(&mut self, ranked: &[Individual], limit: usize) {
        let History { task, space, variants, .. } = self.breeder.history;
        let trained = self.is_trained();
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
        let History { task, machine, space, definition, .. } = self.breeder.history;
        if self.picked.len() < limit
            && let Ok(features) = definition.featurize_schedule(task, &schedule, machine)
            && self.is_new(program_hash(&features))
        {
            self.programs.insert(program_hash(&features));
            if let Some(genome) = space.genome(&schedule) {
                *self.outlines.entry(space.outline(&genome)).or_default() += 1;
            }
            self.picked.push((schedule, origin));
        }
    }

    fn is_new(&self, program: u64) -> bool {
        !self.breeder.history.programs.contains(&program) && !self.programs.contains(&program)
    }

    /// A model's favourites are near copies that it misjudges alike, so an outline with few trials gets a bonus.
    /// Programs that it scores exactly alike differ in nothing that it knows of, and one stands for all.
    fn take_best(&mut self, individuals: &[Individual], limit: usize) {
        let history = self.breeder.history;
        let mut taken = Vec::new();
        while self.picked.len() < limit {
            let worth = |it: &Individual| {
                let trials: u32 =
                    [&history.outlines, &self.outlines].iter().filter_map(|all| all.get(&it.outline)).sum();
                it.score + NOVELTY / (1.0 + trials as f32).sqrt()
            };
            let open = individuals.iter().filter(|it| self.is_new(it.program) && !taken.contains(&it.score));
            let Some((_, best)) = open.map(|it| (worth(it), it)).max_by(|a, b| a.0.total_cmp(&b.0)) else { return };
            taken.push(best.score);
            self.programs.insert(best.program);
            *self.outlines.entry(best.outline).or_default() += 1;
            self.picked.push((history.space.schedule(&best.genome), Origin::Search));
        }
    }
}
