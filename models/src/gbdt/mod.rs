//! Gradient-boosted trees that score a program as the sum over its feature rows.

mod bins;
mod boost;
mod grow;
mod libxgboost;
mod on_gpu;
mod shapley;
mod tree;
mod xgboost;

pub(crate) use boost::{BoostParams, Packs};
pub(crate) use libxgboost::Xgboost;
pub(crate) use on_gpu::boost_on_gpu;
use rayon::prelude::*;
use tree::Tree;
use xxhash_rust::xxh3::Xxh3;

/// Programs that are scored together, so that a tree stays in the first-level cache while their rows pass through it.
const BLOCK: usize = 32;

/// A sum of regression trees over rows of `width` columns.
#[derive(Clone, Debug, PartialEq)]
pub struct Gbdt {
    width: usize,
    trees: Vec<Tree>,
}

impl Gbdt {
    /// A model with no trees, which scores everything 0.
    pub fn new(width: usize) -> Self {
        Self { width: width.max(1), trees: Vec::new() }
    }

    /// The number of trees.
    pub fn len(&self) -> usize {
        self.trees.len()
    }

    /// Whether nothing has been learnt.
    pub fn is_empty(&self) -> bool {
        self.trees.is_empty()
    }

    /// Adds the score of each program, given as its rows laid end to end, to its entry of `scores`.
    pub(crate) fn add_to(&self, programs: &[&[f32]], scores: &mut [f32]) {
        self.add_from(0, programs, scores);
    }

    /// Adds the scores of the trees from the `first` on.
    pub(crate) fn add_from(&self, first: usize, programs: &[&[f32]], scores: &mut [f32]) {
        if first >= self.len() {
            return;
        }
        programs.par_chunks(BLOCK).zip(scores.par_chunks_mut(BLOCK)).for_each(|(programs, scores)| {
            let rows: Vec<&[f32]> = programs.iter().flat_map(|rows| rows.chunks_exact(self.width)).collect();
            let mut sums = vec![0.0; rows.len()];
            for tree in &self.trees[first..] {
                tree.add_to(&rows, &mut sums);
            }
            let mut sums = sums.iter();
            for (program, score) in programs.iter().zip(scores) {
                *score += sums.by_ref().take(program.len() / self.width).sum::<f32>();
            }
        });
    }

    /// Multiplies every score by `factor`.
    pub(crate) fn scale(&mut self, factor: f32) {
        self.trees.iter_mut().for_each(|tree| tree.scale(factor));
    }

    /// These trees for rows of `width` columns, in which what was column n lies at `positions[n]`.
    pub(crate) fn moved_to(mut self, positions: &[usize], width: usize) -> Self {
        self.trees.iter_mut().for_each(|tree| tree.move_columns(positions));
        Self { width, ..self }
    }

    /// Whether some trees came from a file without covers and gains.
    pub(crate) fn lacks_evidence(&self) -> bool {
        self.trees.iter().any(|tree| tree.evidence().is_empty())
    }

    /// Gives such trees the covers and gains of `rows`.
    pub(crate) fn fill_evidence(&mut self, rows: &[&[f32]]) {
        self.trees.par_iter_mut().filter(|tree| tree.evidence().is_empty()).for_each(|tree| tree.count(rows));
    }

    /// Adds all that decides its scores to `hash`.
    pub(crate) fn add_to_hash(&self, hash: &mut Xxh3) {
        for node in self.trees.iter().flat_map(Tree::nodes) {
            let number = if node.is_leaf() { node.value } else { node.threshold };
            hash.update(&(u64::from(node.column) << 32 | u64::from(number.to_bits())).to_le_bytes());
        }
    }

    /// Keeps the first `count` trees.
    pub(crate) fn truncate(&mut self, count: usize) {
        self.trees.truncate(count);
    }

    /// Makes this model the sum of both.
    pub(crate) fn absorb(&mut self, other: Gbdt) {
        self.trees.extend(other.trees);
    }
}

#[cfg(test)]
mod tests;
