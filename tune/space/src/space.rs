//! The schedules of one task on one machine.

use crate::adapt::SourceGenes;
use crate::genome::{Gene, Genome, Location};
use crate::gpu::{self, Template};
use crate::rules::BUILT_IN;
use crate::skeleton::Skeleton;
use crate::sketch::{Sketch, SketchRule, derive};
use foresee_program::{Gpu, Machine, Schedule, Task, lower_for};
use rand::Rng;
use std::hash::{DefaultHasher, Hash, Hasher};

/// One sketch, ready for choices.
#[derive(Clone, Debug)]
enum Shape {
    Cpu(Skeleton),
    Gpu(Template, Gpu),
}

impl Shape {
    fn new(sketch: &Sketch<'_>, task: &Task, machine: &Machine) -> Self {
        machine
            .gpu
            .clone()
            .map_or_else(|| Self::Cpu(Skeleton::new(sketch, task)), |gpu| Self::Gpu(Template::new(sketch), gpu))
    }

    fn default_genes(&self, task: &Task, machine: &Machine) -> Vec<Gene> {
        match self {
            Self::Cpu(skeleton) => skeleton.default_genes(task, machine),
            Self::Gpu(template, gpu) => template.default_genes(gpu),
        }
    }

    fn encode(&self, genes: &[Gene]) -> Schedule {
        match self {
            Self::Cpu(skeleton) => skeleton.encode(genes),
            Self::Gpu(template, _) => template.encode(genes),
        }
    }
}

/// The search space of one task. Its points are [`Genome`]s; a few of them make schedules that do not lower, or that
/// the machine cannot run.
#[derive(Clone, Debug)]
pub struct Space {
    machine: Machine,
    shapes: Vec<Shape>,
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
        let rules = [rules, if machine.gpu.is_some() { &gpu::BUILT_IN } else { &BUILT_IN }].concat();
        let start = |sketch: Sketch<'_>| {
            let shape = Shape::new(&sketch, task, machine);
            (shape.default_genes(task, machine), shape)
        };
        let mut all: Vec<_> =
            task.variants().iter().flat_map(|variant| derive(variant, &rules, machine)).map(start).collect();
        let runs = |(genes, shape): &(Vec<Gene>, Shape)| {
            Some(shape.encode(genes)).filter(|it| lower_for(task, it, machine).is_ok())
        };
        let mut default = runs(&all[0]);
        // With no rules, each stage is a launch with a thread for each element, which any GPU can run.
        if default.is_none() && machine.gpu.is_some() {
            all.splice(..0, derive(&task.variants()[0], &[], machine).into_iter().map(start));
            default = runs(&all[0]);
        }
        let (starters, shapes) =
            all.into_iter().enumerate().map(|(sketch, (genes, it))| (Genome { sketch, genes }, it)).unzip();
        Self { machine: machine.clone(), shapes, starters, default: default.unwrap_or(Schedule::direct(Vec::new())) }
    }

    /// A schedule of the plain form that lowers, and is a fair guess at a fast one.
    pub fn default_schedule(&self) -> &Schedule {
        &self.default
    }

    /// An unmeasured guess for every sketch of every variant, the default first.
    pub fn starters(&self) -> &[Genome] {
        &self.starters
    }

    /// The steps of `genome`, which must come from this space.
    pub fn schedule(&self, genome: &Genome) -> Schedule {
        self.shapes[genome.sketch].encode(&genome.genes)
    }

    /// The name of the variant that `genome` schedules.
    pub fn variant(&self, genome: &Genome) -> &str {
        match &self.shapes[genome.sketch] {
            Shape::Cpu(skeleton) => &skeleton.variant,
            Shape::Gpu(template, _) => &template.schedule.variant,
        }
    }

    /// The point that has this schedule, if the space holds one.
    pub fn genome(&self, schedule: &Schedule) -> Option<Genome> {
        let decode = |shape: &Shape| match shape {
            Shape::Cpu(skeleton) => skeleton.decode(schedule),
            Shape::Gpu(template, _) => template.decode(schedule),
        };
        self.shapes.iter().enumerate().find_map(|(sketch, shape)| Some(Genome { sketch, genes: decode(shape)? }))
    }

    /// A random sketch with random choices.
    pub fn sample(&self, rng: &mut impl Rng) -> Genome {
        let sketch = rng.random_range(0..self.shapes.len());
        let genes = match &self.shapes[sketch] {
            Shape::Cpu(skeleton) => skeleton.random_genes(&self.starters[sketch].genes, &self.machine, rng),
            Shape::Gpu(template, gpu) => template.random_genes(gpu, rng),
        };
        Genome { sketch, genes }
    }

    /// `genome` with one choice drawn again, which may leave it the same.
    pub fn mutate(&self, genome: &Genome, rng: &mut impl Rng) -> Genome {
        let mut child = genome.clone();
        match &self.shapes[child.sketch] {
            Shape::Cpu(skeleton) => skeleton.mutate(&mut child.genes, &self.machine, rng),
            Shape::Gpu(template, gpu) => template.mutate(&mut child.genes, gpu, rng),
        }
        child
    }

    /// The point most like `genome` of the space `from`, which belongs to another task or machine. There is none if the
    /// two have no such variant or no kind of stage in common.
    pub fn adapt(&self, from: &Space, genome: &Genome) -> Option<Genome> {
        let adapted = self.shapes.iter().zip(&self.starters).filter_map(|(shape, starter)| {
            let (genes, unpaired) = match (shape, &from.shapes[genome.sketch]) {
                (Shape::Cpu(own), Shape::Cpu(skeleton)) => own.adapt(
                    &starter.genes,
                    &self.machine,
                    &SourceGenes { skeleton, genes: &genome.genes, machine: &from.machine },
                ),
                (Shape::Gpu(own, _), Shape::Gpu(template, _)) => own.adapt(&starter.genes, (template, &genome.genes)),
                _ => None,
            }?;
            Some((Genome { sketch: starter.sketch, genes }, unpaired))
        });
        adapted.min_by_key(|(_, unpaired)| *unpaired).map(|(genome, _)| genome)
    }

    /// A hash of the choices that matter most: the sketch, the register tiles, and which stages run inside others.
    /// Points that share it tend to be about as fast, and a model tends to misjudge them alike.
    pub fn outline(&self, genome: &Genome) -> u64 {
        let mut hasher = DefaultHasher::new();
        genome.sketch.hash(&mut hasher);
        match &self.shapes[genome.sketch] {
            Shape::Cpu(skeleton) => {
                for (stage, (node, gene)) in skeleton.nodes.iter().zip(&genome.genes).enumerate() {
                    (skeleton.location(&genome.genes, stage) == Location::Root).hash(&mut hasher);
                    if node.is_tiled() {
                        gene.tiles[..node.shape.len()].iter().for_each(|tiles| tiles.last().hash(&mut hasher));
                    }
                }
            }
            Shape::Gpu(template, _) => template.outline(&genome.genes).hash(&mut hasher),
        }
        hasher.finish()
    }

    /// A mix of two points, or `None` if their sketches differ.
    pub fn crossover(&self, a: &Genome, b: &Genome, rng: &mut impl Rng) -> Option<Genome> {
        let mut child = (a.sketch == b.sketch).then(|| a.clone())?;
        match &self.shapes[child.sketch] {
            Shape::Cpu(skeleton) => skeleton.cross(&mut child.genes, &b.genes, rng),
            Shape::Gpu(..) => Template::cross(&mut child.genes, &b.genes, rng),
        }
        Some(child)
    }
}
