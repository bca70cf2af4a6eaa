//! A sound schedule for any sketch, chosen from the machine's sizes without measuring.

use crate::genome::{Gene, Location};
use crate::lengths::{div_ceil, even_length, fitting_length};
use crate::skeleton::{Layout, Node, Skeleton};
use foresee_program::{BlockId, Machine, Plan, Task, Variant, lower};
use std::ops::RangeInclusive;

/// Below this many iterations, waking other threads costs more than it saves.
const MIN_PARALLEL_WORK: i64 = 8192;
/// Computing a stage inside its reader may repeat this much of its work.
const MAX_RECOMPUTATION: f64 = 1.3;

/// A block that passes between two stages takes at most this part of the second-level cache.
const BLOCK_SHARE: i64 = 4;

/// The rows of `vectors` accumulators that fit beside one row of operands and a broadcast value.
pub(crate) fn row_budget(vectors: i64, machine: &Machine) -> i64 {
    ((machine.isa.registers() - vectors - 1) / vectors).clamp(1, 14)
}

/// Vectors in a row, and rows, that need the fewest cycles by a count of loads, multiplies and their latency.
fn register_tile(node: &Node, vectors: RangeInclusive<i64>, machine: &Machine) -> (i64, Vec<i64>) {
    let axis = node.vector_axis();
    let lanes = machine.isa.lanes();
    let columns = div_ceil(node.shape[axis], lanes);
    let tile = |vectors: i64| {
        let budget = if node.shares_operands { row_budget(vectors, machine) } else { (8 / vectors).max(1) };
        let mut rows = vec![1; node.shape.len()];
        // One axis alone keeps the tile to one kind of tail; a second helps only if the first is very short.
        if let Some(&first) = node.row_axes.first() {
            rows[first] = even_length(node.shape[first], budget);
            if let Some(&second) = node.row_axes.get(1).filter(|_| rows[first] == node.shape[first]) {
                rows[second] = fitting_length(node.shape[second], budget / rows[first]);
            }
        }
        (vectors, rows)
    };
    let cycles = |(vectors, rows): &(i64, Vec<i64>)| {
        let tiles: i64 = (0..axis).map(|outer| div_ceil(node.shape[outer], rows[outer])).product();
        let tiles = tiles as f64;
        let all_rows = node.shape[..axis].iter().product::<i64>() as f64;
        let rows = all_rows / tiles;
        let width = columns as f64 / div_ceil(columns, *vectors) as f64;
        // Eight multiply-adds are in flight at once, so fewer take as long. A row costs a broadcast, and a vector a
        // load.
        tiles * div_ceil(columns, *vectors) as f64 * ((rows * width).max(8.0) + 0.5 * rows + width)
    };
    let tiles = vectors.filter(|&vectors| vectors <= columns).map(tile);
    tiles.min_by(|a, b| cycles(a).total_cmp(&cycles(b))).unwrap_or_else(|| tile(1))
}

/// One panel of weights stays in cache while a block of rows passes over it, and that block while the panels do.
fn tiled(node: &Node, machine: &Machine) -> Vec<Vec<i64>> {
    let axis = node.vector_axis();
    let (vectors, rows) = register_tile(node, 1..=4, machine);
    let width = (vectors * machine.isa.lanes()).min(node.shape[axis]);
    let mut tiles: Vec<Vec<i64>> = rows.iter().map(|&length| vec![1, 1, length]).collect();
    tiles[axis][2] = width;

    let cache_floats = machine.l2_bytes as i64 / 4;
    // A panel of weights takes an eighth of the cache, and a block of rows half.
    let mut depth = (cache_floats / 8 / width).max(1);
    let mut reduce: Vec<Vec<i64>> = Vec::new();
    for &extent in node.reduce.iter().rev() {
        reduce.insert(0, vec![fitting_length(extent, depth)]);
        depth /= reduce[0][0];
    }
    let row_floats = node.reduce.last().copied().unwrap_or(1) + width;
    let all_tiles: i64 = tiles.iter().zip(&node.shape).map(|(tile, &extent)| div_ceil(extent, tile[2])).product();
    let mut budget =
        (cache_floats / 2 / row_floats / rows.iter().product::<i64>()).min(all_tiles / (4 * machine.threads as i64));
    if node.shares_operands {
        for &outer in &node.row_axes {
            tiles[outer][1] = fitting_length(div_ceil(node.shape[outer], rows[outer]), budget);
            budget /= tiles[outer][1];
        }
    }
    tiles.extend(reduce);
    tiles
}

/// The inner tile of the vector axis for a stage that is not tiled.
fn plain_width(node: &Node, machine: &Machine) -> i64 {
    let extent = node.shape[node.vector_axis()];
    let lanes = machine.isa.lanes();
    let in_blocks = node.blocks.iter().any(|&block| block > 1);
    match node.layout {
        Layout::Rows => 1,
        Layout::Unrolled(_) => extent.min(2 * lanes),
        _ if in_blocks || !node.reduce.is_empty() => extent.min(2 * lanes),
        _ if extent <= 4096 => extent,
        _ => 1024,
    }
}

pub(crate) fn default_gene(node: &Node, machine: &Machine) -> Gene {
    let mut gene = Gene { pack: true, prefetch: true, parallel: node.outer_loops(), ..Gene::default() };
    if node.is_tiled() {
        gene.tiles = tiled(node, machine);
        gene.unroll = if node.shares_operands { 0 } else { 64 };
        gene.prefetch = node.shares_operands;
    } else {
        gene.tiles =
            node.axes().map(|axis| vec![node.blocks.get(axis).copied().unwrap_or(1); node.levels(axis) - 1]).collect();
        if !node.shape.is_empty() && !matches!(node.layout, Layout::Host(_)) {
            gene.tiles[node.vector_axis()][0] = plain_width(node, machine).max(node.blocks[node.vector_axis()]);
        }
    }
    gene
}

impl Skeleton {
    pub fn default_genes(&self, task: &Task, machine: &Machine) -> Vec<Gene> {
        let mut genes: Vec<Gene> = self.nodes.iter().map(|node| default_gene(node, machine)).collect();
        if lower(task, &self.encode(&genes)).is_err() {
            genes.iter_mut().for_each(|gene| gene.pack = false);
        }
        let blend = self.fused_blend();
        if let Some(blend) = blend {
            // A softmax needs its whole row, so a sum in parts would compute the scores for each.
            let Node { shape, reduce, .. } = &self.nodes[blend];
            genes[blend].tiles[shape.len()..].iter_mut().zip(reduce).for_each(|(tile, &keys)| tile[0] = keys);
        }
        for stage in (0..self.nodes.len()).rev().filter(|&stage| self.is_movable(stage)) {
            if let Some(blend) = blend.filter(|_| self.nodes[stage].is_scores && self.nodes[stage].is_tiled()) {
                self.score_in_tiles(&mut genes, stage, blend, machine);
                continue;
            }
            match self.feeder_of(stage) {
                Some(feeder) => self.pass_in_blocks(&mut genes, feeder, stage, machine),
                None if !self.nodes[stage].is_tiled() => self.sink(&mut genes, stage, task, machine),
                None => {}
            }
        }
        for stage in (0..self.nodes.len()).filter(|&stage| self.nodes[stage].has_genes()) {
            genes[stage].parallel = self.enough_parallel(&genes, stage, machine);
        }
        genes
    }

    pub fn is_movable(&self, stage: usize) -> bool {
        let node = &self.nodes[stage];
        node.has_genes() && !node.is_output && !matches!(node.layout, Layout::Host(_) | Layout::Tiled { host: Some(_) })
    }

    /// The product with the values, if this is an attention that does not store its scores.
    fn fused_blend(&self) -> Option<usize> {
        let scores = self.nodes.iter().position(|node| node.is_scores).filter(|_| self.variant != Variant::UNFUSED)?;
        (scores + 1..self.nodes.len()).rfind(|&stage| self.nodes[stage].is_tiled())
    }

    /// Computes the `scores` for the rows of one register tile of the `blend` at a time.
    fn score_in_tiles(&self, genes: &mut [Gene], scores: usize, blend: usize, machine: &Machine) {
        let mut rows = self.nodes[scores].clone();
        let tile = &genes[blend].tiles[..self.nodes[blend].vector_axis()];
        let mut left: i64 = tile.iter().map(|lengths| lengths[2]).product();
        for &axis in &self.nodes[scores].row_axes {
            rows.shape[axis] = rows.shape[axis].min(left);
            left = div_ceil(left, rows.shape[axis]);
        }
        genes[scores].tiles = tiled(&rows, machine);
        let is_outer = |location: &Location| matches!(*location, Location::At(host, _) if host >= blend);
        genes[scores].location = self.enclosing(genes, scores).into_iter().rfind(is_outer).unwrap_or_default();
    }

    /// The convolution that `copy` pads for a window over each channel, such as a depthwise convolution.
    fn feeder_of(&self, copy: usize) -> Option<usize> {
        let node = Some(&self.nodes[copy]).filter(|node| node.layout == Layout::Plain)?;
        let [window] = node.readers[..] else { return None };
        let fits = |other: &Node| other.is_tiled() && other.shape.last() == node.shape.last();
        let feeds = |&stage: &usize| {
            let feeder = &self.nodes[stage];
            fits(feeder) && feeder.shares_operands && feeder.readers == [copy] && self.is_movable(stage)
        };
        (0..copy).find(feeds).filter(|_| fits(&self.nodes[window]) && !self.nodes[window].shares_operands)
    }

    /// Cuts the reader of `copy` into blocks, each of one weight panel's channels and as many rows as the cache holds.
    /// `copy` is computed for each block, and `feeder` for each of its rows.
    fn pass_in_blocks(&self, genes: &mut [Gene], feeder: usize, copy: usize, machine: &Machine) {
        let window = self.nodes[copy].readers[0];
        let node = &self.nodes[window];
        let axis = node.vector_axis();
        let width = genes[feeder].tiles[self.nodes[feeder].vector_axis()][2];
        let vectors = div_ceil(width, machine.isa.lanes());
        let (_, rows) = register_tile(node, vectors..=vectors, machine);
        let elements = |node: &Node| node.shape.iter().product::<i64>();
        // A stride makes the input larger than the output.
        let input_floats = width * elements(&self.nodes[copy]) / elements(node);
        let cached = machine.l2_bytes as i64 / 4 / BLOCK_SHARE / input_floats.max(1);
        let mut positions = cached.min(div_ceil(elements(node) / width, 2 * machine.threads as i64));
        genes[window].tiles[axis] = vec![1, 1, width];
        for outer in (0..axis).rev() {
            let tiles = even_length(div_ceil(node.shape[outer], rows[outer]), positions / rows[outer]);
            genes[window].tiles[outer] = vec![tiles, 1, rows[outer]];
            positions /= tiles * rows[outer];
        }
        let host = if let Layout::Tiled { host: Some(host) } = node.layout { host } else { window };
        let walks_blocks = |location: &Location| matches!(*location, Location::At(at, n) if at == host && n <= axis);
        genes[copy].location = self.enclosing(genes, copy).into_iter().rfind(walks_blocks).unwrap_or_default();
        let walks_rows = |location: &Location| !matches!(*location, Location::At(at, n) if at == copy && n + 1 >= axis);
        genes[feeder].location = self.enclosing(genes, feeder).into_iter().rfind(walks_rows).unwrap_or_default();
    }

    /// Moves a stage to the innermost loop where it repeats little work and leaves the threads enough to share.
    fn sink(&self, genes: &mut [Gene], stage: usize, task: &Task, machine: &Machine) {
        let survey = |genes: &[Gene]| {
            let nest = lower(task, &self.encode(genes)).ok()?;
            let blocks = || (0..nest.blocks.len()).map(BlockId);
            let work =
                blocks().map(|id| nest.loops_around(id).iter().map(|l| l.extent as f64).product::<f64>()).sum::<f64>();
            let chunks = |id: BlockId| {
                nest[id].loops[..Plan::new(&nest, id, machine).parallel].iter().map(|l| l.extent).product::<i64>()
            };
            let chunks: Vec<_> = nest.blocks_at(None).map(|id| (nest[id].store.buffer, chunks(id))).collect();
            Some((work, chunks))
        };
        let Some((work, chunks)) = survey(genes) else { return };
        let node = &self.nodes[stage];
        let own: f64 = node.axes().map(|axis| node.extent(axis) as f64).product();
        for location in self.enclosing(genes, stage).into_iter().rev() {
            genes[stage].location = location;
            let fits = survey(genes).is_some_and(|(moved_work, moved_chunks)| {
                let before = |buffer| chunks.iter().find(|old| old.0 == buffer).map_or(1, |old| old.1);
                let shared =
                    moved_chunks.iter().all(|&(buffer, now)| now >= before(buffer).min(4 * machine.threads as i64));
                shared && moved_work - work <= (MAX_RECOMPUTATION - 1.0) * own
            });
            if fits {
                return;
            }
        }
        genes[stage].location = Location::Root;
    }

    /// The fewest outer loops that give each thread many chunks; more would only add index arithmetic.
    pub fn enough_parallel(&self, genes: &[Gene], stage: usize, machine: &Machine) -> usize {
        let node = &self.nodes[stage];
        let work = |node: &Node| node.axes().fold(1i64, |work, axis| work.saturating_mul(node.extent(axis)));
        let hosts =
            (0..stage).any(|inner| matches!(self.location(genes, inner), Location::At(host, _) if host == stage));
        if work(node) < MIN_PARALLEL_WORK && !hosts {
            return 0;
        }
        let mut chunks = 1;
        let wanted = |&n: &usize| {
            let more = chunks < 32 * machine.threads as i64;
            chunks *= self.loop_length(genes, stage, n);
            more
        };
        (0..node.outer_loops()).take_while(wanted).count()
    }
}
