//! One regression tree, laid out to be walked without branches.

use rayon::prelude::*;

use super::bins::Column;

/// Rows that walk a tree together. One walk is a chain of dependent loads; several chains overlap.
const WALKERS: usize = 8;

/// A split or a leaf. A leaf is its own left child and nothing passes its threshold, so a walk may overshoot it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Node {
    pub column: u32,
    /// Values at or above this go right; the others, NaN included, go left.
    pub threshold: f32,
    /// The right child comes next.
    pub left: u32,
    pub value: f32,
}

impl Node {
    pub fn leaf(index: usize, value: f32) -> Self {
        Self { column: 0, threshold: f32::NAN, left: index as u32, value }
    }

    pub fn split(column: usize, threshold: f32, left: usize) -> Self {
        Self { column: column as u32, threshold, left: left as u32, value: 0.0 }
    }

    pub fn is_leaf(&self) -> bool {
        self.threshold.is_nan()
    }
}

impl PartialEq for Node {
    fn eq(&self, other: &Self) -> bool {
        let bits = |node: &Self| (node.column, node.threshold.to_bits(), node.left, node.value.to_bits());
        bits(self) == bits(other)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Tree {
    nodes: Vec<Node>,
    depth: usize,
}

impl Tree {
    /// The root comes first, and children come after their parent.
    pub fn new(nodes: Vec<Node>) -> Self {
        let mut depths = vec![0; nodes.len()];
        for (index, node) in nodes.iter().enumerate().filter(|(_, node)| !node.is_leaf()) {
            let below = depths[index] + 1;
            depths[node.left as usize..][..2].fill(below);
        }
        Self { nodes, depth: depths.into_iter().max().unwrap_or(0) }
    }

    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    pub fn scale(&mut self, factor: f32) {
        self.nodes.iter_mut().for_each(|node| node.value *= factor);
    }

    pub fn move_columns(&mut self, positions: &[usize]) {
        for split in self.nodes.iter_mut().filter(|node| !node.is_leaf()) {
            split.column = positions[split.column as usize] as u32;
        }
    }

    /// Writes the leaf value of each row that `columns` were binned from. Bins are a quarter the size of the rows and
    /// lie in the order of reading, so this walk waits far less for memory than [`add_to`](Self::add_to).
    pub fn leaves_of_binned(&self, columns: &[Column], leaves: &mut [f32]) {
        const BLOCK: usize = 4096;
        let binned = |node: &Node| match columns.binary_search_by_key(&(node.column as usize), |it| it.index) {
            Ok(at) if !node.is_leaf() => {
                let last_left = columns[at].cuts.partition_point(|&cut| cut < node.threshold);
                (&columns[at].bins[..], last_left as u8, node.left)
            }
            _ => (&columns[0].bins[..], u8::MAX, node.left),
        };
        let nodes: Vec<(&[u8], u8, u32)> = self.nodes.iter().map(binned).collect();
        leaves.par_chunks_mut(BLOCK).enumerate().for_each(|(block, leaves)| {
            let mut at = vec![0; leaves.len()];
            for _ in 0..self.depth {
                for (at, row) in at.iter_mut().zip(block * BLOCK..) {
                    let (bins, last_left, left) = nodes[*at as usize];
                    *at = left + u32::from(bins[row] > last_left);
                }
            }
            leaves.iter_mut().zip(at).for_each(|(leaf, at)| *leaf = self.nodes[at as usize].value);
        });
    }

    /// Adds each row's leaf value to its entry of `sums`.
    pub fn add_to(&self, rows: &[&[f32]], sums: &mut [f32]) {
        for (rows, sums) in rows.chunks(WALKERS).zip(sums.chunks_mut(WALKERS)) {
            let rows: [&[f32]; WALKERS] = std::array::from_fn(|walker| rows[walker.min(rows.len() - 1)]);
            let mut at = [0; WALKERS];
            for _ in 0..self.depth {
                for walker in 0..WALKERS {
                    let node = &self.nodes[at[walker]];
                    at[walker] = node.left as usize + usize::from(rows[walker][node.column as usize] >= node.threshold);
                }
            }
            for (sum, leaf) in sums.iter_mut().zip(at) {
                *sum += self.nodes[leaf].value;
            }
        }
    }
}
