//! The schedules of one task on one machine.

use crate::adapt::Model;
use crate::genome::{Genome, Location};
use crate::rules::BUILT_IN;
use crate::skeleton::Skeleton;
use crate::sketch::{SketchRule, derive};
use foresee_program::{Machine, Schedule, Task, lower};
use rand::Rng;
use std::hash::{DefaultHasher, Hash, Hasher};

/// The search space of one task. Its points are [`Genome`]s; a few of them make schedules that do not lower.
#[derive(Clone, Debug)]
pub struct Space {
    machine: Machine,
    skeletons: Vec<Skeleton>,
    /// The unmeasured choice for each sketch.
    starters: Vec<Genome>,
    default: Schedule,
}

impl Space {
    /// The space that the built-in rules give.
    pub fn new(task: &Task, machine: &Machine) -> Self {
        Self::with_rules(task, machine, &[])
    }

    /// The space when `rules` are asked before the built-in ones.
    pub fn with_rules(task: &Task, machine: &Machine, rules: &[&dyn SketchRule]) -> Self {
        let rules = [rules, &BUILT_IN].concat();
        let sketches = task.variants().iter().flat_map(|variant| derive(variant, &rules, machine));
        let skeletons: Vec<Skeleton> = sketches.map(|sketch| Skeleton::new(&sketch)).collect();
        let starter =
            |(sketch, skeleton): (usize, &Skeleton)| Genome { sketch, genes: skeleton.default_genes(task, machine) };
        let starters: Vec<Genome> = skeletons.iter().enumerate().map(starter).collect();
        let default = Some(skeletons[0].encode(&starters[0].genes)).filter(|schedule| lower(task, schedule).is_ok());
        Self { machine: machine.clone(), skeletons, starters, default: default.unwrap_or(Schedule::direct(Vec::new())) }
    }

    /// A schedule of the plain form that lowers, and is a fair guess at a fast one.
    pub fn default_schedule(&self) -> &Schedule {
        &self.default
    }

    /// The same guess for every sketch of every variant, the default first.
    pub fn starters(&self) -> &[Genome] {
        &self.starters
    }

    /// The steps of `genome`, which must come from this space.
    pub fn schedule(&self, genome: &Genome) -> Schedule {
        self.skeletons[genome.sketch].encode(&genome.genes)
    }

    /// The name of the variant that `genome` schedules.
    pub fn variant(&self, genome: &Genome) -> &str {
        &self.skeletons[genome.sketch].variant
    }

    /// The point that has this schedule, if the space holds one.
    pub fn genome(&self, schedule: &Schedule) -> Option<Genome> {
        let decode =
            |(sketch, skeleton): (usize, &Skeleton)| Some(Genome { sketch, genes: skeleton.decode(schedule)? });
        self.skeletons.iter().enumerate().find_map(decode)
    }

    /// A random sketch with random choices.
    pub fn sample(&self, rng: &mut impl Rng) -> Genome {
        let sketch = rng.random_range(0..self.skeletons.len());
        Genome { sketch, genes: self.skeletons[sketch].random_genes(&self.starters[sketch].genes, &self.machine, rng) }
    }

    /// `genome` with one choice drawn again, which may leave it the same.
    pub fn mutate(&self, genome: &Genome, rng: &mut impl Rng) -> Genome {
        let mut child = genome.clone();
        self.skeletons[child.sketch].mutate(&mut child.genes, &self.machine, rng);
        child
    }

    /// The point most like `genome` of the space `from`, which belongs to another task or machine. There is none if the
    /// two have no such variant or no kind of stage in common.
    pub fn adapt(&self, from: &Space, genome: &Genome) -> Option<Genome> {
        let model = Model { skeleton: &from.skeletons[genome.sketch], genes: &genome.genes, machine: &from.machine };
        let adapted = self.skeletons.iter().zip(&self.starters).filter_map(|(skeleton, starter)| {
            let (genes, unpaired) = skeleton.adapt(&starter.genes, &self.machine, &model)?;
            Some((Genome { sketch: starter.sketch, genes }, unpaired))
        });
        adapted.min_by_key(|(_, unpaired)| *unpaired).map(|(genome, _)| genome)
    }

    /// A hash of the choices that matter most: the sketch, the register tiles, and which stages run inside others.
    /// Points that share it tend to be about as fast, and a model tends to misjudge them alike.
    pub fn outline(&self, genome: &Genome) -> u64 {
        let mut hasher = DefaultHasher::new();
        genome.sketch.hash(&mut hasher);
        for (node, gene) in self.skeletons[genome.sketch].nodes.iter().zip(&genome.genes) {
            matches!(gene.location, Location::Root).hash(&mut hasher);
            if node.is_tiled() {
                gene.tiles[..node.shape.len()].iter().for_each(|tiles| tiles.last().hash(&mut hasher));
            }
        }
        hasher.finish()
    }

    /// A mix of two points, or `None` if their sketches differ.
    pub fn crossover(&self, a: &Genome, b: &Genome, rng: &mut impl Rng) -> Option<Genome> {
        let mut child = (a.sketch == b.sketch).then(|| a.clone())?;
        self.skeletons[child.sketch].cross(&mut child.genes, &b.genes, rng);
        Some(child)
    }
}
