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

/// What training saw at a node. Scores do not depend on it, but explanations do.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Evidence {
    /// The weight of the rows that reached it.
    pub cover: f32,
    /// How far its split lowered the loss; 0 for a leaf.
    pub gain: f32,
}

impl Evidence {
    pub fn leaf(cover: f64) -> Self {
        Self { cover: cover as f32, gain: 0.0 }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Tree {
    nodes: Vec<Node>,
    /// One for each node, kept apart so that a walk does not load it. It is empty if a file did not tell.
    evidence: Vec<Evidence>,
    depth: usize,
}

impl Tree {
    /// The root comes first, and children come after their parent.
    pub fn new(nodes: Vec<Node>, evidence: Vec<Evidence>) -> Self {
        let mut depths = vec![0; nodes.len()];
        for (index, node) in nodes.iter().enumerate().filter(|(_, node)| !node.is_leaf()) {
            let below = depths[index] + 1;
            depths[node.left as usize..][..2].fill(below);
        }
        Self { nodes, evidence, depth: depths.into_iter().max().unwrap_or(0) }
    }

    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    pub fn evidence(&self) -> &[Evidence] {
        &self.evidence
    }

    /// The child that `row` goes to from the node at `index`.
    #[inline]
    pub fn next(&self, index: usize, row: &[f32]) -> usize {
        let node = &self.nodes[index];
        node.left as usize + usize::from(row[node.column as usize] >= node.threshold)
    }

    /// The share of a split's cover that each of its children has.
    pub fn shares(&self, split: &Node) -> [f64; 2] {
        let [left, right] = [0, 1].map(|side| f64::from(self.evidence[split.left as usize + side].cover));
        [left / (left + right), right / (left + right)]
    }

    /// For each node, the mean of the leaves below it, weighted by their covers.
    pub fn means(&self) -> Vec<f64> {
        let mut means: Vec<f64> = self.nodes.iter().map(|node| node.value.into()).collect();
        for (index, split) in self.nodes.iter().enumerate().rev().filter(|(_, node)| !node.is_leaf()) {
            let [left, right] = self.shares(split);
            means[index] = left * means[split.left as usize] + right * means[split.left as usize + 1];
        }
        means
    }

    /// Takes the evidence from `rows`: how many reach each node, and how much of the leaves' variance a split explains.
    pub fn count(&mut self, rows: &[&[f32]]) {
        // Each leaf starts with one row, since a cover is divided by.
        self.evidence = vec![Evidence::leaf(1.0); self.nodes.len()];
        for row in rows {
            let leaf = (0..self.depth).fold(0, |at, _| self.next(at, row));
            self.evidence[leaf].cover += 1.0;
        }
        let splits = || self.nodes.iter().enumerate().rev().filter(|(_, node)| !node.is_leaf());
        for (index, split) in splits() {
            self.evidence[index].cover = self.evidence[split.left as usize..][..2].iter().map(|it| it.cover).sum();
        }
        let means = self.means();
        for (index, split) in splits() {
            let [left, right] = self.shares(split);
            let gap = means[split.left as usize] - means[split.left as usize + 1];
            self.evidence[index].gain = self.evidence[index].cover * (left * right * gap * gap) as f32;
        }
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
                    at[walker] = self.next(at[walker], rows[walker]);
                }
            }
            for (sum, leaf) in sums.iter_mut().zip(at) {
                *sum += self.nodes[leaf].value;
            }
        }
    }
}
