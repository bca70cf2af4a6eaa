//! Random choices: fresh ones for a sketch, and mutations and crossings of existing ones.

use crate::default::{default_gene, row_budget};
use crate::genome::{Gene, Location};
use crate::lengths::{div_ceil, even_length, random_length};
use crate::skeleton::{Layout, Node, Skeleton};
use foresee_program::Machine;
use rand::Rng;
use rand::seq::IndexedRandom;

/// Statement limits. Ansor goes to 512, but compile time grows with the code and that rarely pays.
const UNROLL_LIMITS: [i64; 8] = [0, 0, 0, 0, 16, 48, 48, 96];
/// The share of innermost tiles drawn without regard to the registers, so that models also see what fails.
const UNGUIDED: f64 = 0.06;
/// Ansor's limit on an innermost tile.
const MAX_INNERMOST: i64 = 64;

/// Draws the innermost tile of every spatial axis, so that together they nearly fill the registers.
fn draw_register_tile(node: &Node, tiles: &mut [Vec<i64>], machine: &Machine, rng: &mut impl Rng) {
    let axis = node.vector_axis();
    let lanes = machine.isa.lanes();
    let guided = !rng.random_bool(UNGUIDED);
    let columns = div_ceil(node.shape[axis], lanes);
    let vectors = even_length(columns, rng.random_range(1..=machine.isa.registers() / 8 + 2));
    let width = if guided { vectors * lanes } else { random_length(node.shape[axis], MAX_INNERMOST, rng) };
    tiles[axis][2] = width.min(node.shape[axis]);
    let mut budget = if guided { row_budget(vectors, machine) } else { 16 };
    for outer in (0..axis).rev() {
        let extent = node.shape[outer];
        tiles[outer][2] = match rng.random_range(0..10) {
            _ if guided && !node.row_axes.contains(&outer) => 1,
            0..5 if node.shares_operands => even_length(extent, budget),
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
    let whole = if axis < node.shape.len() { 0.2 } else { 0.6 };
    tiles[level] = match rng.random::<f64>() {
        draw if draw < whole && rest < 1 << 16 => rest,
        draw if draw > 0.65 && axis < node.shape.len() => 1,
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
                gene.pack = rng.random_bool(0.93);
                gene.prefetch = rng.random_bool(0.5);
                gene.unroll = *UNROLL_LIMITS.choose(rng).unwrap_or(&0);
            } else if !matches!(node.layout, Layout::Host(_)) {
                for axis in (0..node.shape.len()).filter(|&axis| node.shape[axis] > 1) {
                    if rng.random_bool(if axis == node.vector_axis() { 0.4 } else { 0.1 }) {
                        gene.tiles[axis][0] = draw_plain_tile(node, axis, machine, rng);
                    }
                }
            }
            if node.is_tiled() || matches!(node.layout, Layout::Host(_)) {
                gene.parallel = node.outer_loops();
            }
        }
        for stage in (0..genes.len()).rev().filter(|&stage| self.is_movable(stage)) {
            // Stages that a table drives, and tiled ones, are rarely better off anywhere else.
            let settled = self.nodes[stage].is_tiled() || matches!(self.nodes[stage].layout, Layout::Unrolled(_));
            if rng.random_bool(if settled { 0.1 } else { 0.6 }) {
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
        let weight = |&stage: &usize| if self.nodes[stage].is_tiled() { 6 } else { 1 };
        let Ok(&stage) = stages.choose_weighted(rng, weight) else { return };
        let node = &self.nodes[stage];
        let tile_share = match node.layout {
            Layout::Tiled { .. } => 82,
            Layout::Host(_) => 0,
            _ => 40,
        };
        if rng.random_range(0..100) < tile_share {
            mutate_tiles(node, &mut genes[stage].tiles, machine, rng);
        } else {
            match rng.random_range(0..10) {
                0..6 if self.is_movable(stage) && (!node.is_tiled() || rng.random_bool(0.3)) => {
                    genes[stage].location = self.random_location(genes, stage, rng);
                    if rng.random_bool(0.5) && !node.is_tiled() {
                        genes[stage].tiles = default_gene(node, machine).tiles;
                    }
                }
                0..4 if !node.constants.is_empty() => {
                    genes[stage].prefetch ^= true;
                    genes[stage].pack = rng.random_bool(0.9);
                }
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
            for axis in node.axes().filter(|_| node.is_tiled() && rng.random_bool(0.3)) {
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
    } else if rng.random_bool(0.25) {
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
