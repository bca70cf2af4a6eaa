//! One regression tree, laid out to be walked without branches.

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
