//! The points that lie one step from another along one coordinate.

use crate::annotate::trim;
use crate::genome::{Gene, Location};
use crate::lengths::{div_ceil, even_length};
use crate::skeleton::Skeleton;
use foresee_program::Machine;

/// The next shorter and the next longer length that cut `extent` evenly. A long tile moves by halves and doubles.
fn steps(extent: i64, length: i64) -> [i64; 2] {
    let (shorter, longer) = if length > 8 { (length / 2, length * 2) } else { (length - 1, length + 1) };
    let count = div_ceil(extent, longer).min(div_ceil(extent, length) - 1).max(1);
    [even_length(extent, shorter), div_ceil(extent, count)]
}

impl Skeleton {
    pub fn neighbours(&self, genes: &[Gene], machine: &Machine) -> Vec<Vec<Gene>> {
        let mut all = Vec::new();
        for (stage, node) in self.nodes.iter().enumerate().filter(|(_, node)| node.has_genes()) {
            let mut change = |edit: &dyn Fn(&mut Gene)| {
                let mut changed = genes.to_vec();
                edit(&mut changed[stage]);
                self.repair_all(&mut changed);
                all.extend((changed != genes).then_some(changed));
            };
            for (axis, tiles) in genes[stage].tiles.iter().enumerate() {
                for level in 0..tiles.len() {
                    let innermost = level + 1 == tiles.len() && axis < node.shape.len();
                    let unit = match axis == node.vector_axis() {
                        _ if !innermost => 1,
                        true => machine.isa.lanes(),
                        false => node.blocks[axis],
                    };
                    let rest = div_ceil(node.extent(axis), unit * tiles[level + 1..].iter().product::<i64>());
                    for length in steps(rest, div_ceil(tiles[level], unit)) {
                        change(&|gene| {
                            gene.tiles[axis][level] = length * unit;
                            trim(node.extent(axis), &mut gene.tiles[axis]);
                        });
                    }
                }
            }
            [0, 16, 48, 96].into_iter().for_each(|limit| change(&|gene| gene.unroll = limit));
            change(&|gene| gene.prefetch ^= !node.constants.is_empty());
            change(&|gene| gene.parallel = gene.parallel.saturating_sub(1));
            change(&|gene| gene.parallel = node.outer_loops().min(gene.parallel + 1));
            if self.is_movable(stage) {
                let places = self.enclosing(genes, stage).into_iter().chain([Location::Root]);
                places.for_each(|location| change(&|gene| gene.location = location));
            }
        }
        all
    }
}
