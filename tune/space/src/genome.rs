//! The choices that complete a sketch, and their translation to and from steps.

use crate::skeleton::{Layout, Node, Skeleton};
use foresee_program::{Annotation, Schedule, Step};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) enum Location {
    #[default]
    Root,
    Inline,
    /// Inside a stage's loop, counted before any are fused.
    At(usize, usize),
}

/// The choices for one stage.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Gene {
    /// For each axis, the lengths of all its loops but the outermost.
    pub tiles: Vec<Vec<i64>>,
    pub location: Location,
    /// How many outer loops run in parallel, as far as the stages computed inside them allow.
    pub parallel: usize,
    pub unroll: i64,
    pub pack: bool,
    pub prefetch: bool,
}

/// One point of a [`Space`](crate::Space): a sketch, and the choices for each of its stages.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Genome {
    pub(crate) sketch: usize,
    pub(crate) genes: Vec<Gene>,
}

impl Skeleton {
    /// Where a stage runs; a tiled stage with a host has no choice.
    pub fn location(&self, genes: &[Gene], stage: usize) -> Location {
        match self.nodes[stage].layout {
            Layout::Tiled { host: Some(host) } => Location::At(host, self.nodes[host].outer_loops().saturating_sub(1)),
            _ => genes[stage].location,
        }
    }

    /// The length of a stage's n-th loop when the stage is computed whole.
    pub fn loop_length(&self, genes: &[Gene], stage: usize, n: usize) -> i64 {
        let node = &self.nodes[stage];
        let (axis, level) = self.nodes[stage].order[n];
        let tiles = &genes[if let Layout::Host(tiled) = node.layout { tiled } else { stage }].tiles[axis];
        match (&node.layout, level) {
            (Layout::Tiled { host: Some(_) }, _) if n < node.outer_loops() => 1,
            (_, 0) => (node.extent(axis) - 1) / tiles.iter().product::<i64>() + 1,
            (Layout::Host(_), 2) => tiles[1] * tiles[2],
            _ => tiles[level - 1],
        }
    }

    /// The loops that enclose every read of `stage`, outermost first, without those of one iteration.
    pub fn enclosing(&self, genes: &[Gene], stage: usize) -> Vec<Location> {
        let around = |reader: usize| match self.location(genes, reader) {
            Location::Inline => self.enclosing(genes, reader),
            _ => self.path(genes, reader, usize::MAX),
        };
        let common = |a: Vec<Location>, b: Vec<Location>| {
            a.into_iter().zip(b).map_while(|(a, b)| (a == b).then_some(a)).collect()
        };
        self.nodes[stage].readers.iter().map(|&reader| around(reader)).reduce(common).unwrap_or_default()
    }

    /// The loops down to a stage's loop `last`.
    fn path(&self, genes: &[Gene], stage: usize, last: usize) -> Vec<Location> {
        let mut path = match self.location(genes, stage) {
            Location::At(host, n) => self.path(genes, host, n),
            _ => Vec::new(),
        };
        if self.nodes[stage].has_genes() {
            let own =
                (0..self.nodes[stage].hosting_loops()).filter(|&n| n <= last && self.loop_length(genes, stage, n) > 1);
            path.extend(own.map(|n| Location::At(stage, n)));
        }
        path
    }

    pub fn encode(&self, genes: &[Gene]) -> Schedule {
        let mut steps = Vec::with_capacity(48);
        steps.extend_from_slice(&self.prefix);
        let mut first_split = vec![0; self.nodes.len()];
        let looped = |stage: &usize| self.nodes[*stage].has_genes() && genes[*stage].location != Location::Inline;
        for (stage, node) in self.nodes.iter().enumerate() {
            if let Layout::Custom(own) = &node.layout {
                steps.extend(own.iter().map(|step| on_stage(step, stage)));
            } else if looped(&stage) {
                first_split[stage] = steps.len();
                shape_loops(node, &genes[stage], stage, &first_split, &mut steps);
            }
        }
        for stage in 0..self.nodes.len() {
            match self.location(genes, stage) {
                Location::At(target, iter) => steps.push(Step::ComputeAt { stage, target, iter }),
                Location::Inline => steps.push(Step::Inline { stage }),
                Location::Root => {}
            }
        }
        for stage in (0..self.nodes.len()).filter(looped) {
            self.annotate(genes, stage, &mut steps);
        }
        Schedule { variant: self.variant.clone(), steps }
    }

    fn annotate(&self, genes: &[Gene], stage: usize, steps: &mut Vec<Step>) {
        let node = &self.nodes[stage];
        let gene = &genes[stage];
        if let Layout::Unrolled(axes) = &node.layout {
            let inner = node.order.iter().enumerate().skip(node.outer_loops()).filter(|(_, l)| axes.contains(&l.0));
            steps.extend(inner.map(|(iter, _)| Step::Annotate { stage, iter, annotation: Annotation::Unroll }));
        }
        // Vectors run along the last axis that has any length.
        let along_rows = node.layout == Layout::Rows;
        let candidate = |&(axis, level): &(usize, usize)| {
            node.extent(axis) > 1 && level + 1 == node.levels(axis) && (axis >= node.shape.len()) == along_rows
        };
        if let Some(iter) = node.order.iter().rposition(candidate) {
            steps.push(Step::Annotate { stage, iter, annotation: Annotation::Vectorize });
        }
        if self.location(genes, stage) == Location::Root {
            let hosted = (0..stage).filter_map(|inner| match self.location(genes, inner) {
                Location::At(host, n) if host == stage => Some(n + 1),
                _ => None,
            });
            let parallel = hosted.fold(gene.parallel.min(node.outer_loops()), usize::min);
            if parallel > 0 {
                steps.push(Step::Fuse { stage, iters: (0..parallel).collect() });
                steps.push(Step::Annotate { stage, iter: 0, annotation: Annotation::Parallel });
            }
        }
        if !node.order.is_empty() {
            steps.push(Step::AutoUnroll { stage, iter: 0, limit: gene.unroll });
        }
        for &stage in node.constants.iter().filter(|_| gene.pack) {
            steps.push(Step::Pack { stage });
            steps.extend(gene.prefetch.then_some(Step::Prefetch { stage }));
        }
    }

    /// The genes that encode to `schedule`, if any do.
    pub fn decode(&self, schedule: &Schedule) -> Option<Vec<Gene>> {
        let steps = schedule.steps.strip_prefix(&self.prefix[..]).filter(|_| schedule.variant == self.variant)?;
        let unsplit = |node: &Node| Gene {
            tiles: node.axes().map(|axis| vec![1; node.levels(axis) - 1]).collect(),
            ..Gene::default()
        };
        let mut genes: Vec<Gene> = self.nodes.iter().map(unsplit).collect();
        let reader = |constant: &usize| self.nodes.iter().position(|node| node.constants.contains(constant));
        for step in steps {
            match step {
                Step::Split { stage, iter, lengths, .. } if self.nodes.get(*stage)?.has_genes() => {
                    let sound = lengths.iter().all(|length| (1..1 << 20).contains(length));
                    *genes[*stage].tiles.get_mut(*iter).filter(|own| sound && own.len() == lengths.len())? =
                        lengths.clone();
                }
                Step::ComputeAt { stage, target, iter }
                    if stage < target && *iter < self.nodes.get(*target)?.order.len() =>
                {
                    genes[*stage].location = Location::At(*target, *iter);
                }
                Step::Inline { stage } => genes.get_mut(*stage)?.location = Location::Inline,
                Step::Fuse { stage, iters } => genes.get_mut(*stage)?.parallel = iters.len(),
                Step::AutoUnroll { stage, limit, .. } => genes.get_mut(*stage)?.unroll = *limit,
                Step::Pack { stage } => genes[reader(stage)?].pack = true,
                Step::Prefetch { stage } => genes[reader(stage)?].prefetch = true,
                _ => {}
            }
        }
        if self.encode(&genes) != *schedule {
            return None;
        }
        // A stage that is not at the top level states no parallel loops; should it move there, it wants some.
        for (gene, node) in genes.iter_mut().zip(&self.nodes).filter(|(gene, _)| gene.location != Location::Root) {
            gene.parallel = node.outer_loops();
        }
        Some(genes)
    }
}

/// Splits each axis, from the last so that an axis's position is still its loop's, and orders the loops.
fn shape_loops(node: &Node, gene: &Gene, stage: usize, first_split: &[usize], steps: &mut Vec<Step>) {
    for iter in node.axes().rev().filter(|&axis| node.levels(axis) > 1) {
        steps.push(match node.layout {
            // The tiled stage's spatial splits come right before the reorder that ends its steps.
            Layout::Host(tiled) => {
                let reorder = steps[first_split[tiled]..].iter().position(|step| matches!(step, Step::Reorder { .. }));
                Step::FollowSplit { stage, iter, step: first_split[tiled] + reorder.unwrap_or(1) - 1 - iter, parts: 2 }
            }
            _ => Step::Split { stage, iter, lengths: gene.tiles[iter].clone(), inner_first: true },
        });
    }
    let position = |&(axis, level): &(usize, usize)| (0..axis).map(|before| node.levels(before)).sum::<usize>() + level;
    steps.push(Step::Reorder { stage, order: node.order.iter().map(position).collect() });
}

pub(crate) fn on_stage(step: &Step, position: usize) -> Step {
    let mut step = step.clone();
    if let Step::Split { stage, .. }
    | Step::Reorder { stage, .. }
    | Step::Fuse { stage, .. }
    | Step::Annotate { stage, .. }
    | Step::AutoUnroll { stage, .. }
    | Step::AlignStorage { stage, .. } = &mut step
    {
        *stage = position;
    }
    step
}
