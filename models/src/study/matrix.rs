//! Each task's model, scored on each task.

use foresee_dataset::Dataset;
use foresee_featurize::Features;
use foresee_program::TaskKey;
use rayon::prelude::*;
use serde::Serialize;

use super::{StudyOptions, Subject, Trial};
use crate::Scores;
use crate::error::Result;
use crate::gbdt::Gbdt;

/// A row and a column of a [`Matrix`].
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct MatrixTask {
    /// The task.
    pub key: TaskKey,
    /// Its core operator.
    pub family: String,
    /// The pairwise accuracy of the analytic estimate, which every model starts from.
    pub roofline: f64,
}

/// The result of [`matrix`].
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Matrix {
    /// The tasks, by core operator.
    pub tasks: Vec<MatrixTask>,
    /// The pairwise accuracy of each row's model on each column's task.
    pub pairwise: Vec<Vec<f64>>,
    /// The mean of the diagonal.
    pub own_task: Option<f64>,
    /// The mean over pairs of tasks with one core operator.
    pub same_family: Option<f64>,
    /// The mean over the other pairs.
    pub other_family: Option<f64>,
    /// The mean of the estimate's accuracies.
    pub roofline: Option<f64>,
}

fn mean(values: impl Iterator<Item = f64>) -> Option<f64> {
    let (sum, count) = values.fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
    (count > 0.0).then(|| sum / count)
}

/// Trains a model on each task alone, and scores it on a fifth of the programs of every task.
pub fn matrix(dataset: &Dataset, options: &StudyOptions) -> Result<Matrix> {
    let mut trial = Trial::new(dataset, options)?;
    trial.subjects.sort_by_key(|subject| subject.pool.task.core());
    let row = |model: &Gbdt| -> Vec<f64> {
        let accuracy = |subject| Scores::of(trial.rank(model, subject).as_slice()).map_or(0.5, |it| it.pairwise);
        trial.subjects.iter().map(accuracy).collect()
    };
    let pairwise: Vec<_> = trial.subjects.par_iter().map(|it| row(&trial.fit([&it.pool].into_iter()))).collect();
    let describe = |(Subject { pool, .. }, roofline): (&Subject, f64)| MatrixTask {
        key: pool.task.key(),
        family: pool.task.core().into(),
        roofline,
    };
    let tasks: Vec<_> = trial.subjects.iter().zip(row(&Gbdt::new(Features::WIDTH))).map(describe).collect();
    let over = |wanted: &dyn Fn(usize, usize) -> bool| {
        let cells = (0..tasks.len()).flat_map(|row| (0..tasks.len()).map(move |column| (row, column)));
        mean(cells.filter(|&(row, column)| wanted(row, column)).map(|(row, column)| pairwise[row][column]))
    };
    Ok(Matrix {
        own_task: over(&|row, column| row == column),
        same_family: over(&|row, column| row != column && tasks[row].family == tasks[column].family),
        other_family: over(&|row, column| tasks[row].family != tasks[column].family),
        roofline: mean(tasks.iter().map(|task| task.roofline)),
        tasks,
        pairwise,
    })
}
