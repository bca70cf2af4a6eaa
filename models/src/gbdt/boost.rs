//! Boosting under the pack-sum objective.

use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;
use rayon::prelude::*;

use super::Gbdt;
use super::bins::{Column, bin};
use super::grow::{Row, grow};

/// One program to learn from.
#[derive(Clone, Copy, Debug)]
pub struct Pack<'a> {
    /// Its feature rows, laid end to end.
    pub rows: &'a [f32],
    /// What the scores of its rows should add up to. It may be negative, as a residual often is.
    pub target: f32,
    /// Its share of the loss. A program whose weight is not positive is ignored.
    pub weight: f32,
}

/// How trees are grown. The defaults suit a few thousand noisy records, and predictions for tasks never seen.
#[derive(Clone, Debug)]
pub struct BoostParams {
    /// Trees to add.
    pub rounds: usize,
    /// The most splits on the way to a leaf.
    pub depth: usize,
    /// The share of each tree's best step that is taken.
    pub learning_rate: f32,
    /// The penalty on squared leaf values.
    pub l2: f64,
    /// The least total weight of a leaf's rows.
    pub min_leaf_weight: f64,
    /// The least fall in squared error that earns a split.
    pub min_gain: f64,
    /// The share of programs that each tree sees.
    pub program_share: f64,
    /// The share of columns that each tree sees.
    pub column_share: f64,
    /// The most bins of a column, up to 256.
    pub bins: usize,
    /// Decides which programs and columns each tree sees.
    pub seed: u64,
}

impl Default for BoostParams {
    fn default() -> Self {
        Self {
            rounds: 300,
            depth: 6,
            learning_rate: 0.05,
            l2: 5.0,
            min_leaf_weight: 3.0,
            min_gain: 1e-4,
            program_share: 0.7,
            column_share: 0.3,
            bins: 64,
            seed: 0,
        }
    }
}

impl Gbdt {
    /// Adds trees that fit what the present ones leave unexplained.
    ///
    /// The loss is the weighted squared difference between the sum over a program's rows and its target, up to a
    /// free constant for each group. Scores are compared only within a group, and without the constant the trees
    /// would spend their splits on recognizing tasks.
    pub fn boost(&mut self, groups: &[Vec<Pack>], params: &BoostParams) {
        let width = self.width;
        let usable = |pack: &&Pack| pack.weight > 0.0 && (pack.weight * pack.target).is_finite();
        let sizes: Vec<usize> = groups.iter().map(|group| group.iter().filter(usable).count()).collect();
        let packs: Vec<&Pack> = groups.iter().flatten().filter(usable).collect();
        let programs: Vec<&[f32]> = packs.iter().map(|pack| pack.rows).collect();
        let weights: Vec<f32> = packs.iter().map(|pack| pack.weight).collect();
        let rows: Vec<&[f32]> = programs.iter().flat_map(|rows| rows.chunks_exact(width)).collect();

        let mut errors: Vec<f32> = packs.iter().map(|pack| -pack.target).collect();
        self.add_to(&programs, &mut errors);
        center(&mut errors, &weights, &sizes);

        let columns = bin(&rows, width, params.bins);
        let mut columns: Vec<&Column> = columns.iter().collect();
        // Among a handful of columns, a sample would too often miss the one that matters.
        let sampled = ((columns.len() as f64 * params.column_share) as usize).max(8).min(columns.len());
        let mut rng = Pcg64Mcg::seed_from_u64(params.seed.wrapping_add(self.len() as u64));
        let (mut chosen, mut leaves, mut moves) = (Vec::new(), vec![0.0; rows.len()], Vec::new());
        for _ in 0..params.rounds {
            chosen.clear();
            let mut first = 0;
            for ((program, error), &weight) in programs.iter().zip(&errors).zip(&weights) {
                let end = first + (program.len() / width) as u32;
                if rng.random::<f64>() < params.program_share {
                    chosen.extend((first..end).map(|index| Row { index, gradient: weight * error, hessian: weight }));
                }
                first = end;
            }
            let mut tree = grow(columns.partial_shuffle(&mut rng, sampled).0, &mut chosen, params);
            if tree.nodes().len() == 1 {
                continue;
            }

            leaves.fill(0.0);
            rows.par_chunks(4096).zip(leaves.par_chunks_mut(4096)).for_each(|(rows, sums)| tree.add_to(rows, sums));
            let mut leaves = leaves.iter();
            moves.clear();
            moves.extend(programs.iter().map(|rows| leaves.by_ref().take(rows.len() / width).sum::<f32>()));
            center(&mut moves, &weights, &sizes);

            let step = params.learning_rate * best_step(&errors, &moves, &weights);
            if step > 0.0 {
                errors.iter_mut().zip(&moves).for_each(|(error, moved)| *error += step * moved);
                tree.scale(step);
                self.trees.push(tree);
            }
        }
    }
}

/// Subtracts from each value the weighted mean of its group.
fn center(values: &mut [f32], weights: &[f32], sizes: &[usize]) {
    let mut start = 0;
    for size in sizes {
        let (values, weights) = (&mut values[start..start + size], &weights[start..start + size]);
        let sum: f64 = values.iter().zip(weights).map(|(value, weight)| f64::from(value * weight)).sum();
        let mean = (sum / weights.iter().copied().map(f64::from).sum::<f64>()) as f32;
        values.iter_mut().for_each(|value| *value -= mean);
        start += size;
    }
}

/// The multiple of `moves` that leaves the least error, up to 1.
///
/// Each row is fitted to its program's whole error, so a program of n rows may move n times too far. Left
/// uncorrected, that diverges once n times the learning rate passes 2.
fn best_step(errors: &[f32], moves: &[f32], weights: &[f32]) -> f32 {
    let (mut slope, mut curvature) = (0.0, 0.0);
    for ((error, moved), weight) in errors.iter().zip(moves).zip(weights) {
        slope += f64::from(weight * error * moved);
        curvature += f64::from(weight * moved * moved);
    }
    if curvature > 0.0 { (-slope / curvature).clamp(0.0, 1.0) as f32 } else { 0.0 }
}
