//! What each column adds to the trees' score: its exact Shapley value, as XGBoost's `pred_contribs` gives it.
//!
//! A column that is not known sends a row down both sides of its splits, in the shares of their covers. If each column
//! is known with the chance t, a leaf is reached with a product of one factor for each column on its path. A column's
//! Shapley value is the integral, over t from 0 to 1, of the score's derivative by that column's own chance.

use std::array::from_fn;

use super::Gbdt;
use super::tree::Tree;

/// The points and weights of Gauss and Legendre's rule on 0 to 1. It is exact for paths of up to twelve columns.
const POINTS: [(f64, f64); 6] = [
    (0.033_765_242_898_424, 0.085_662_246_189_585),
    (0.169_395_306_766_868, 0.180_380_786_524_069),
    (0.380_690_406_958_402, 0.233_956_967_286_346),
    (0.619_309_593_041_598, 0.233_956_967_286_346),
    (0.830_604_693_233_132, 0.180_380_786_524_069),
    (0.966_234_757_101_576, 0.085_662_246_189_585),
];

/// A function of t, at each of the points.
type Sampled = [f64; POINTS.len()];

/// The chance of passing all splits on one column so far, if the column is not known and if it is.
#[derive(Clone, Copy)]
struct Passage {
    unknown: f64,
    known: f64,
}

impl Passage {
    const FREE: Self = Self { unknown: 1.0, known: 1.0 };

    fn chances(self) -> Sampled {
        POINTS.map(|(t, _)| self.unknown + t * self.slope())
    }

    fn slope(self) -> f64 {
        self.known - self.unknown
    }
}

struct Walk<'a> {
    row: &'a [f32],
    /// For each column, on the path to the present node.
    passages: Vec<Passage>,
    contributions: &'a mut [f64],
}

impl Walk<'_> {
    /// Credits the columns of the splits below the node at `index`, which is reached with the chances `reach`. Gives what
    /// the leaves below it add to the score.
    fn descend(&mut self, tree: &Tree, index: usize, reach: Sampled) -> Sampled {
        let node = &tree.nodes()[index];
        if node.is_leaf() {
            return reach.map(|chance| chance * f64::from(node.value));
        }
        let column = node.column as usize;
        let before = self.passages[column];
        let old = before.chances();
        let mut total = Sampled::default();
        for (child, share) in (node.left as usize..).zip(tree.shares(node)) {
            let is_taken = child == tree.next(index, self.row);
            let after = Passage { unknown: before.unknown * share, known: if is_taken { before.known } else { 0.0 } };
            let new = after.chances();
            self.passages[column] = after;
            let below = self.descend(tree, child, from_fn(|n| reach[n] * new[n] / old[n]));
            for (n, (_, weight)) in POINTS.into_iter().enumerate() {
                // An earlier split on this column credits these leaves under its own passage, which is taken back here.
                self.contributions[column] += weight * below[n] * (after.slope() / new[n] - before.slope() / old[n]);
                total[n] += below[n];
            }
        }
        self.passages[column] = before;
        total
    }
}

impl Gbdt {
    /// Adds each column's part of a program's score to `contributions`. Gives the rest: the score of as many average rows.
    pub(crate) fn contribute(&self, program: &[f32], contributions: &mut [f64]) -> f64 {
        for row in program.chunks_exact(self.width) {
            let mut walk = Walk { row, passages: vec![Passage::FREE; self.width], contributions };
            for tree in &self.trees {
                walk.descend(tree, 0, [1.0; POINTS.len()]);
            }
        }
        let average_row: f64 = self.trees.iter().map(|tree| tree.means()[0]).sum();
        average_row * (program.len() / self.width) as f64
    }
}
