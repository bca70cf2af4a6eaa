//! Random choices: fresh ones for a sketch, and mutations and crossings of existing ones.
//!
//! The chances lean towards what is usually fast, and leave the rest within reach.

use crate::default::{default_gene, row_budget};
use crate::genome::{Gene, Location};
use crate::lengths::{div_ceil, even_length, random_length};
use crate::skeleton::{Layout, Node, Skeleton};
use foresee_program::Machine;
use rand::Rng;
use rand::seq::IndexedRandom;

/// Statement limits, each as often as it should be drawn. Ansor goes to 512, but compile time grows with the code and
/// that rarely pays.
const UNROLL_LIMITS: [i64; 8] = [0, 0, 0, 0, 16, 48, 48, 96];
/// The share of innermost tiles drawn without regard to the registers, so that models also see what fails.
const UNGUIDED: f64 = 0.06;
/// Ansor's limit on an innermost tile.
const MAX_INNERMOST: i64 = 64;

/// The chance that a tile spans all that is left of a spatial axis, which removes the loops outside it.
const WHOLE_SPATIAL: f64 = 0.2;
/// A reduction is more often left whole, since each cut stores the accumulators and loads them again.
const WHOLE_REDUCTION: f64 = 0.6;
/// A draw above this gives a spatial level the length 1. Most fast programs tile only some axes at each level.
const SKIPPED_LEVEL_FROM: f64 = 0.65;

/// Packed weights are read in order, which nearly always pays. The other draws show a model that it does.
const PACK: f64 = 0.93;
const PACK_ON_MUTATION: f64 = 0.9;
/// Whether prefetching pays depends on how cold the weights are, which a space does not know.
const PREFETCH: f64 = 0.5;
/// The chances that a stage that is not tiled leaves its default length on an axis. The vector axis matters most.
const REDRAW_VECTOR_AXIS: f64 = 0.4;
const REDRAW_OTHER_AXIS: f64 = 0.1;
/// The chances that a stage leaves its default location. Stages that a table drives, and tiled ones, are settled: they
/// are rarely better off anywhere else.
const MOVE_SETTLED: f64 = 0.1;
const MOVE_OTHER: f64 = 0.6;

/// A tiled stage takes most of a kernel's time, so it is mutated this many times as often as another.
const TILED_WEIGHT: i32 = 6;
/// The percentage of a stage's mutations that change a tile. Tiles are most of a tiled stage's choices, while for
/// another stage its location matters as much.
const TILED_TILE_PERCENT: i32 = 82;
const PLAIN_TILE_PERCENT: i32 = 40;
/// The share of a tiled stage's tile mutations that draw its register tile again. That changes the most, so the rest
/// keep it.
const REDRAW_REGISTER_TILE: f64 = 0.25;
/// The chance that an axis takes its tiles from the other parent. It is under half, so that a child stays near one.
pub(crate) const CROSS_AXIS: f64 = 0.3;

/// Draws the innermost tile of every spatial axis, so that together they nearly fill the registers.
fn draw_register_tile(node: &Node, tiles: &mut [Vec<i64>], machine: &Machine, rng: &mut impl Rng) {
    let axis = node.vector_axis();
    let lanes = machine.isa.lanes();
    let guided = !rng.random_bool(UNGUIDED);
    let columns = div_ceil(node.shape[axis], lanes);
    // At most 4 vectors with 16 registers, and 6 with 32. A wider tile leaves room for too few rows.
    let vectors = even_length(columns, rng.random_range(1..=machine.isa.registers() / 8 + 2));
    let width = if guided { vectors * lanes } else { random_length(node.shape[axis], MAX_INNERMOST, rng) };
    tiles[axis][2] = width.min(node.shape[axis]);
    let mut budget = if guided { row_budget(vectors, machine) } else { 16 };
    for outer in (0..axis).rev() {
        let extent = node.shape[outer];
        tiles[outer][2] = match rng.random_range(0..10) {
            _ if guided && !node.row_axes.contains(&outer) => 1,
            // Where rows share loads, half of the draws take as many as fit.
            0..5 if node.shares_operands => even_length(extent, budget),
            // Rows mostly lie along one axis, since each further one adds a kind of tail.
            0..8 if node.row_axes.first() != Some(&outer) => 1,
            _ => random_length(extent, budget, rng),
        };
        budget /= tiles[outer][2];
    }
}

/// Shortens an axis's outer tiles until they fit its extent.
pub(crate) fn trim(extent: i64, tiles: &mut [i64]) {
    let mut rest = extent;
    for length in tiles.iter_mut().rev() {
        *length = (*length).min(rest);
        rest = div_ceil(rest, *length);
    }
}

/// Draws the tile of one axis at one level above the innermost, or of a reduction axis.
fn draw_level(node: &Node, axis: usize, level: usize, tiles: &mut [i64], rng: &mut impl Rng) {
    let rest = div_ceil(node.extent(axis), tiles[level + 1..].iter().product());
    let whole = if axis < node.shape.len() { WHOLE_SPATIAL } else { WHOLE_REDUCTION };
    tiles[level] = match rng.random::<f64>() {
        // No cache holds a longer tile.
        draw if draw < whole && rest < 1 << 16 => rest,
        draw if draw > SKIPPED_LEVEL_FROM && axis < node.shape.len() => 1,
        _ => random_length(rest, rest, rng),
    };
    trim(node.extent(axis), tiles);
}

fn draw_plain_tile(node: &Node, axis: usize, machine: &Machine, rng: &mut impl Rng) -> i64 {
    let extent = node.shape[axis];
    let lanes = machine.isa.lanes();
    let block = node.blocks[axis];
    if axis != node.vector_axis() || node.layout == Layout::Rows {
        return extent.min(block * random_length(div_ceil(extent, block), 16, rng));
    }
    // A reduction keeps an accumulator for each vector, so only a few fit.
    let most = if node.reduce.is_empty() { 256 } else { 4 };
    extent.min(lanes * random_length(div_ceil(extent, lanes), most, rng))
}

impl Skeleton {
    pub fn random_genes(&self, default: &[Gene], machine: &Machine, rng: &mut impl Rng) -> Vec<Gene> {
        let mut genes = default.to_vec();
        for (node, gene) in self.nodes.iter().zip(&mut genes).filter(|(node, _)| node.has_genes()) {
            if node.is_tiled() {
                draw_register_tile(node, &mut gene.tiles, machine, rng);
                for (axis, tiles) in gene.tiles.iter_mut().enumerate() {
                    (0..tiles.len().min(2)).rev().for_each(|level| draw_level(node, axis, level, tiles, rng));
                }
                gene.pack = rng.random_bool(PACK);
                gene.prefetch = rng.random_bool(PREFETCH);
                gene.unroll = *UNROLL_LIMITS.choose(rng).unwrap_or(&0);
            } else if !matches!(node.layout, Layout::Host(_)) {
                for axis in (0..node.shape.len()).filter(|&axis| node.shape[axis] > 1) {
                    if rng.random_bool(if axis == node.vector_axis() { REDRAW_VECTOR_AXIS } else { REDRAW_OTHER_AXIS })
                    {
                        gene.tiles[axis][0] = draw_plain_tile(node, axis, machine, rng);
                    }
                }
            }
            if node.is_tiled() || matches!(node.layout, Layout::Host(_)) {
                gene.parallel = node.outer_loops();
            }
        }
        for stage in (0..genes.len()).rev().filter(|&stage| self.is_movable(stage)) {
            let settled = self.nodes[stage].is_tiled() || matches!(self.nodes[stage].layout, Layout::Unrolled(_));
            if rng.random_bool(if settled { MOVE_SETTLED } else { MOVE_OTHER }) {
                genes[stage].location = self.random_location(&genes, stage, rng);
            }
            self.repair(&mut genes, stage);
        }
        genes
    }

    fn random_location(&self, genes: &[Gene], stage: usize, rng: &mut impl Rng) -> Location {
        let mut choices = self.enclosing(genes, stage);
        choices.push(Location::Root);
        choices.extend(self.nodes[stage].reduce.is_empty().then_some(Location::Inline));
        *choices.choose(rng).unwrap_or(&Location::Root)
    }

    /// Moves a stage whose loop no longer encloses its readers to the nearest one that does.
    fn repair(&self, genes: &mut [Gene], stage: usize) {
        let Location::At(host, n) = genes[stage].location else { return };
        let outside = |location: &&Location| match **location {
            Location::At(other, m) => other > host || (other == host && m <= n),
            _ => false,
        };
        genes[stage].location = self.enclosing(genes, stage).iter().rfind(outside).copied().unwrap_or_default();
    }

    pub fn repair_all(&self, genes: &mut [Gene]) {
        (0..genes.len()).rev().filter(|&stage| self.is_movable(stage)).for_each(|stage| self.repair(genes, stage));
    }

    /// Changes one choice: mostly a tile size, sometimes a location, unrolling, parallel loops or prefetch.
    pub fn mutate(&self, genes: &mut [Gene], machine: &Machine, rng: &mut impl Rng) {
        let stages: Vec<usize> = (0..genes.len()).filter(|&stage| self.nodes[stage].has_genes()).collect();
        let weight = |&stage: &usize| if self.nodes[stage].is_tiled() { TILED_WEIGHT } else { 1 };
        let Ok(&stage) = stages.choose_weighted(rng, weight) else { return };
        let node = &self.nodes[stage];
        let tile_percent = match node.layout {
            Layout::Tiled { .. } => TILED_TILE_PERCENT,
            // It follows the tiles of the stage inside it.
            Layout::Host(_) => 0,
            _ => PLAIN_TILE_PERCENT,
        };
        if rng.random_range(0..100) < tile_percent {
            mutate_tiles(node, &mut genes[stage].tiles, machine, rng);
        } else {
            // The ranges overlap, so that a choice which this stage lacks leaves its draws to the next. A tiled stage
            // is seldom better off elsewhere, and gives most of its moves away too.
            match rng.random_range(0..10) {
                0..6 if self.is_movable(stage) && (!node.is_tiled() || rng.random_bool(0.3)) => {
                    genes[stage].location = self.random_location(genes, stage, rng);
                    // Tiles that suited the old place may not suit the new one.
                    if rng.random_bool(0.5) && !node.is_tiled() {
                        genes[stage].tiles = default_gene(node, machine).tiles;
                    }
                }
                0..4 if !node.constants.is_empty() => {
                    genes[stage].prefetch ^= true;
                    genes[stage].pack = rng.random_bool(PACK_ON_MUTATION);
                }
                // Without most of the zeros, which would often change nothing.
                0..8 => genes[stage].unroll = *UNROLL_LIMITS[3..].choose(rng).unwrap_or(&0),
                _ => genes[stage].parallel = rng.random_range(0..=node.outer_loops()),
            }
        }
        self.repair_all(genes);
    }

    /// Takes each stage's choices from one parent or the other; within a tiled stage, each axis's outer tiles.
    pub fn cross(&self, genes: &mut [Gene], other: &[Gene], rng: &mut impl Rng) {
        for ((node, gene), other) in self.nodes.iter().zip(genes.iter_mut()).zip(other) {
            let mut spare = other.clone();
            if rng.random_bool(0.5) {
                std::mem::swap(gene, &mut spare);
            }
            for axis in node.axes().filter(|_| node.is_tiled() && rng.random_bool(CROSS_AXIS)) {
                let outer = gene.tiles[axis].len().min(2);
                gene.tiles[axis][..outer].copy_from_slice(&spare.tiles[axis][..outer]);
                trim(node.extent(axis), &mut gene.tiles[axis]);
            }
        }
        self.repair_all(genes);
    }
}

fn mutate_tiles(node: &Node, tiles: &mut [Vec<i64>], machine: &Machine, rng: &mut impl Rng) {
    let axes: Vec<usize> = node.axes().filter(|&axis| node.extent(axis) > 1 && node.levels(axis) > 1).collect();
    let Some(&axis) = axes.choose(rng) else { return };
    if !node.is_tiled() {
        tiles[axis][0] = draw_plain_tile(node, axis, machine, rng);
    } else if rng.random_bool(REDRAW_REGISTER_TILE) {
        // The next level makes up for the change, so that what the caches hold stays the same.
        let spans: Vec<i64> = tiles[..node.shape.len()].iter().map(|tiles| tiles[1] * tiles[2]).collect();
        draw_register_tile(node, tiles, machine, rng);
        for (axis, span) in spans.into_iter().enumerate() {
            tiles[axis][1] = even_length(div_ceil(node.shape[axis], tiles[axis][2]), div_ceil(span, tiles[axis][2]));
            trim(node.shape[axis], &mut tiles[axis]);
        }
    } else {
        let level = rng.random_range(0..tiles[axis].len().min(2));
        draw_level(node, axis, level, &mut tiles[axis], rng);
    }
}
