//! Carrying a schedule's choices over to a task of other sizes, or to another machine.

use crate::default::row_budget;
use crate::genome::{Gene, Location};
use crate::lengths::{div_ceil, even_length};
use crate::skeleton::{Layout, Node, Skeleton};
use foresee_program::Machine;
use std::mem::discriminant;

/// A tile that spanned its whole axis still does if that has grown by no more than this.
const MAX_STRETCH: i64 = 2;

/// Stands for a count of parallel loops that is worked out once all stages have their locations.
const UNDECIDED: usize = usize::MAX;

/// Choices, with the sketch and the machine that they were made for.
pub(crate) struct SourceGenes<'a> {
    pub skeleton: &'a Skeleton,
    pub genes: &'a [Gene],
    pub machine: &'a Machine,
}

fn alike(a: &Node, b: &Node) -> bool {
    let form = |node: &Node| (discriminant(&node.layout), node.shape.len(), node.reduce.len());
    form(a) == form(b)
}

/// Outer tiles for `extent` that span about as many elements as `old` did of `old_extent`, around a given innermost
/// one.
fn rescale(old: &[i64], old_extent: i64, extent: i64, innermost: i64) -> Vec<i64> {
    let mut tiles = old.to_vec();
    let mut span = 1;
    let mut old_span = 1_i64;
    for level in (0..old.len()).rev() {
        old_span = old_span.saturating_mul(old[level]);
        let rest = div_ceil(extent, span);
        tiles[level] = match old[level] {
            _ if level + 1 == old.len() => innermost.min(extent),
            1 => 1,
            _ if old_span >= old_extent && extent <= MAX_STRETCH.saturating_mul(old_span) => rest,
            _ => even_length(rest, div_ceil(old_span.min(extent), span)),
        };
        span *= tiles[level];
    }
    tiles
}

fn adapt_tiles(
    node: &Node,
    machine: &Machine,
    (old_node, old): (&Node, &Gene),
    old_machine: &Machine,
) -> Vec<Vec<i64>> {
    if node.shape == old_node.shape && node.reduce == old_node.reduce && machine.isa == old_machine.isa {
        return old.tiles.clone();
    }
    let vector_axis = node.vector_axis();
    let lanes = machine.isa.lanes();
    let last = |axis: usize| old.tiles[axis].last().copied().unwrap_or(1);
    let mut tiles = old.tiles.clone();
    let mut rows = i64::MAX;
    // The vector axis comes before those outside it, since its width decides how many rows the registers hold.
    for axis in node.axes().rev().filter(|&axis| !old.tiles[axis].is_empty()) {
        let extent = node.extent(axis);
        let old_extent = old_node.extent(axis);
        let innermost = if axis == vector_axis && axis < node.shape.len() && node.layout != Layout::Rows {
            let vectors = even_length(div_ceil(extent, lanes), div_ceil(last(axis), old_machine.isa.lanes()));
            if node.is_tiled() {
                let held = (0..axis).fold(1, |held: i64, outer| held.saturating_mul(last(outer)));
                rows = row_budget(vectors, machine).max(if machine.isa == old_machine.isa { held } else { 1 });
            }
            vectors * lanes
        } else if axis >= node.shape.len() {
            let stretches = last(axis) >= old_extent && extent <= MAX_STRETCH * old_extent;
            if stretches { extent } else { even_length(extent, last(axis)) }
        } else {
            let block = node.blocks[axis];
            let length = block * even_length(div_ceil(extent, block), div_ceil(last(axis).min(rows), block));
            rows = (rows / length).max(1);
            length
        };
        tiles[axis] = rescale(&old.tiles[axis], old_extent, extent, innermost);
    }
    tiles
}

impl Skeleton {
    /// For each stage here, the one that does the same job in `other`. The tiled stages are paired first, and the rest
    /// by their order on either side of those, since one task may have a padding or an epilogue that the other lacks.
    fn counterparts(&self, other: &Skeleton) -> Vec<Option<usize>> {
        let mut pairs = vec![None; self.nodes.len()];
        let side = |nodes: &[Node], stage: usize| nodes[..stage].iter().filter(|node| node.is_tiled()).count();
        for (stage, node) in self.nodes.iter().enumerate().rev().filter(|(_, node)| node.has_genes()) {
            let later = pairs.iter().flatten().copied().min().unwrap_or(other.nodes.len());
            let fits = |&n: &usize| alike(node, &other.nodes[n]) && side(&other.nodes, n) == side(&self.nodes, stage);
            pairs[stage] = (0..later).rev().find(fits);
        }
        pairs
    }

    /// `default` with the choices of `source` wherever a stage has a counterpart, and how many stages of either lack
    /// one.
    pub fn adapt(&self, default: &[Gene], machine: &Machine, source: &SourceGenes<'_>) -> Option<(Vec<Gene>, usize)> {
        let pairs = Some(self.counterparts(source.skeleton)).filter(|_| self.variant == source.skeleton.variant)?;
        let mut genes = default.to_vec();
        let paired = pairs.iter().flatten().count();
        for (stage, old) in pairs.iter().enumerate().filter_map(|(stage, old)| Some((stage, (*old)?))) {
            let node = &self.nodes[stage];
            let old_node = &source.skeleton.nodes[old];
            let old_gene = &source.genes[old];
            let location = match old_gene.location {
                _ if !self.is_movable(stage) || !source.skeleton.is_movable(old) => None,
                Location::At(host, n) => pairs.iter().position(|&it| it == Some(host)).map(|own| Location::At(own, n)),
                other => Some(other),
            };
            // A count of parallel loops that suited other extents may leave these with too few chunks to share.
            let same = node.shape == old_node.shape && machine.threads == source.machine.threads;
            genes[stage] = Gene {
                tiles: adapt_tiles(node, machine, (old_node, old_gene), source.machine),
                location: location.unwrap_or(default[stage].location),
                parallel: if same { old_gene.parallel } else { UNDECIDED },
                pack: old_gene.pack || old_node.constants.is_empty() && default[stage].pack,
                ..*old_gene
            };
        }
        self.repair_all(&mut genes);
        for stage in (0..genes.len()).filter(|&stage| pairs[stage].is_some()) {
            if genes[stage].parallel == UNDECIDED {
                genes[stage].parallel = self.enough_parallel(&genes, stage, machine);
            }
        }
        let looped = self.nodes.iter().chain(&source.skeleton.nodes).filter(|node| node.has_genes()).count();
        (paired > 0).then_some((genes, looped - 2 * paired))
    }
}
