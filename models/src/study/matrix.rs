//! Each task's model, scored on each task.

use foresee_dataset::{Dataset, NetworkOpener};
use foresee_featurize::Features;
use foresee_program::TaskKey;
use rayon::prelude::*;
use serde::Serialize;

use super::{StudyOptions, Subject, Trial};
use crate::Scores;
use crate::error::Result;
use crate::gbdt::Gbdt;
use crate::interval::{Interval, Share, ratio};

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
    /// The interval of `own_task`.
    pub own_task_interval: Option<Interval>,
    /// The interval of `same_family`.
    pub same_family_interval: Option<Interval>,
    /// The interval of `other_family`.
    pub other_family_interval: Option<Interval>,
    /// The interval of `roofline`.
    pub roofline_interval: Option<Interval>,
}

/// The mean of all accuracies, given for each scored task, and its interval over those tasks.
fn mean(by_task: impl Iterator<Item = Vec<f64>>) -> (Option<f64>, Option<Interval>) {
    let share = |own: Vec<f64>| Share { earned: own.iter().sum(), possible: own.len() as f64 };
    let shares: Vec<Share> = by_task.filter(|own| !own.is_empty()).map(share).collect();
    (!shares.is_empty()).then(|| (ratio(&shares), Interval::of(&shares))).unzip()
}

/// Trains a model on each task alone, and scores it on a fifth of the programs of every task.
pub fn matrix(dataset: &Dataset, options: &StudyOptions, opener: &dyn NetworkOpener) -> Result<Matrix> {
    let mut trial = Trial::new(dataset, options, opener)?;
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
        let cells = |column: usize| -> Vec<f64> {
            (0..tasks.len()).filter(|&row| wanted(row, column)).map(|row| pairwise[row][column]).collect()
        };
        mean((0..tasks.len()).map(cells))
    };
    let (own_task, own_task_interval) = over(&|row, column| row == column);
    let (same_family, same_family_interval) =
        over(&|row, column| row != column && tasks[row].family == tasks[column].family);
    let (other_family, other_family_interval) = over(&|row, column| tasks[row].family != tasks[column].family);
    let (roofline, roofline_interval) = mean(tasks.iter().map(|task| vec![task.roofline]));
    Ok(Matrix {
        own_task,
        same_family,
        other_family,
        roofline,
        own_task_interval,
        same_family_interval,
        other_family_interval,
        roofline_interval,
        tasks,
        pairwise,
    })
}
