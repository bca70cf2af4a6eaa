//! Boosting with pack-sums: a program's score is the sum over its rows, and each row gets the program's slope.

use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;
use rayon::prelude::*;

use super::Gbdt;
use super::bins::{Column, bin};
use super::grow::{Row, grow};
use super::tree::Tree;
use crate::loss::{Criterion, Slope};

/// The programs of one group.
#[derive(Clone, Debug)]
pub(crate) struct Packs<'a> {
    /// Each program's feature rows, laid end to end.
    pub programs: Vec<&'a [f32]>,
    /// What the layers underneath score them.
    pub scores: Vec<f32>,
    pub labels: &'a [f32],
}

impl<'a> Packs<'a> {
    /// The rows of all programs of `groups`, in order.
    pub(super) fn rows(groups: &[Self], width: usize) -> Vec<&'a [f32]> {
        groups.iter().flat_map(|group| &group.programs).flat_map(|rows| rows.chunks_exact(width)).collect()
    }
}

/// How trees are grown. The defaults suit a few thousand noisy records, and predictions for tasks never seen.
#[derive(Clone, Debug)]
pub(crate) struct BoostParams {
    /// What the trees minimize.
    pub criterion: Criterion,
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
            criterion: Criterion::Regression,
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
    /// Trees that correct the scores of `groups`. `watch` sees the model after each round, and ends it with `false`.
    pub(crate) fn boost(
        width: usize,
        groups: &[Packs],
        params: &BoostParams,
        watch: &mut dyn FnMut(&Gbdt) -> bool,
    ) -> Gbdt {
        let all_columns = bin(&Packs::rows(groups, width), width, params.bins);
        let mut columns: Vec<&Column> = all_columns.iter().collect();
        let Ok(model) = Self::boost_by(width, groups, params, watch, |chosen, leaves, rng| {
            let tree = grow(sample_columns(&mut columns, params, rng), chosen, params);
            if tree.nodes().len() > 1 {
                tree.leaves_of_binned(&all_columns, leaves);
            }
            Ok::<_, std::convert::Infallible>(tree)
        });
        model
    }

    /// Boosts with any way to `grow` a tree for the slopes of some rows, which also writes every row's leaf value.
    pub(super) fn boost_by<E>(
        width: usize,
        groups: &[Packs],
        params: &BoostParams,
        watch: &mut dyn FnMut(&Gbdt) -> bool,
        mut grow: impl FnMut(&mut [Row], &mut [f32], &mut Pcg64Mcg) -> Result<Tree, E>,
    ) -> Result<Gbdt, E> {
        let programs: Vec<&[f32]> = groups.iter().flat_map(|group| &group.programs).copied().collect();
        let rows: usize = programs.iter().map(|rows| rows.len() / width).sum();
        let mut scores: Vec<Vec<f32>> = groups.iter().map(|group| group.scores.clone()).collect();
        let mut slopes: Vec<Vec<Slope>> = scores.iter().map(|it| vec![Slope::default(); it.len()]).collect();

        let mut rng = Pcg64Mcg::seed_from_u64(params.seed);
        let mut chosen = Vec::new();
        let mut leaves = vec![0.0; rows];
        let mut moves = Vec::new();
        let mut model = Gbdt::new(width);
        for _ in 0..params.rounds {
            (groups, &scores, &mut slopes)
                .into_par_iter()
                .with_min_len(8)
                .for_each(|(group, scores, slopes)| params.criterion.slopes(scores, group.labels, slopes));
            chosen.clear();
            let mut first = 0;
            for (program, &Slope { gradient, hessian }) in programs.iter().zip(slopes.iter().flatten()) {
                let end = first + (program.len() / width) as u32;
                if rng.random::<f64>() < params.program_share {
                    chosen.extend((first..end).map(|index| Row { index, gradient, hessian }));
                }
                first = end;
            }
            let mut tree = grow(&mut chosen, &mut leaves, &mut rng)?;
            if tree.nodes().len() > 1 {
                let mut leaves = leaves.iter();
                moves.clear();
                moves.extend(programs.iter().map(|rows| leaves.by_ref().take(rows.len() / width).sum::<f32>()));
                let step = params.learning_rate * best_step(&slopes, &moves);
                if step > 0.0 {
                    scores.iter_mut().flatten().zip(&moves).for_each(|(score, moved)| *score += step * moved);
                    tree.scale(step);
                    model.trees.push(tree);
                }
            }
            if !watch(&model) {
                break;
            }
        }
        Ok(model)
    }
}

/// The columns that one tree sees.
pub(super) fn sample_columns<'a, T>(columns: &'a mut [T], params: &BoostParams, rng: &mut Pcg64Mcg) -> &'a [T] {
    // Among a handful of columns, a sample would too often miss the one that matters.
    let count = ((columns.len() as f64 * params.column_share) as usize).max(8).min(columns.len());
    columns.partial_shuffle(rng, count).0
}

/// The multiple of `moves` that leaves the least loss, up to 1. Moving a whole group alike changes nothing.
///
/// Each row is fitted to its program's whole error, so a program of n rows may move n times too far. Left
/// uncorrected, that diverges once n times the learning rate passes 2.
fn best_step(groups: &[Vec<Slope>], moves: &[f32]) -> f32 {
    let mut slope = 0.0;
    let mut curvature = 0.0;
    let mut moves = moves.iter();
    for group in groups {
        let mut weight = 0.0;
        let mut sum = 0.0;
        let mut squares = 0.0;
        for (own, &moved) in group.iter().zip(&mut moves) {
            let hessian = f64::from(own.hessian);
            let moved = f64::from(moved);
            slope += f64::from(own.gradient) * moved;
            weight += hessian;
            sum += hessian * moved;
            squares += hessian * moved * moved;
        }
        curvature += if weight > 0.0 { squares - sum * sum / weight } else { 0.0 };
    }
    if curvature > 1e-12 { (-slope / curvature).clamp(0.0, 1.0) as f32 } else { 0.0 }
}
