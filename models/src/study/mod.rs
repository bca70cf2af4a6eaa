//! FamilySeer's studies of accuracy, on any dataset.
//!
//! [`rules`] and [`matrix`] follow the paper: models are trained from nothing, and scored on other programs of tasks
//! that they have seen. [`transfer`] asks what the paper left open: whether families help on a new network.

mod matrix;
mod rules;
mod transfer;

use foresee_dataset::{Dataset, NetworkOpener, RecordIndex};
use foresee_featurize::{Definition, Features};
use foresee_program::{FamilyRule, Machine, Task};
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_pcg::Pcg64Mcg;

use crate::Bundle;
use crate::error::{ModelError, Result};
use crate::examples::{Examples, choose_machine, most_measured, spread, weights};
use crate::gbdt::{BoostParams, Gbdt};
use crate::metrics::Ranking;
pub use matrix::{Matrix, MatrixTask, matrix};
pub use rules::{RuleScores, Rules, rules};
pub use transfer::{Transfer, transfer};

/// One program in this many is kept for scoring.
const TEST_STEP: usize = 5;

/// Which records a study uses.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct StudyOptions {
    /// Only the tasks of these networks. With none, all tasks; in [`transfer`], those that the bundle held out.
    pub networks: Vec<String>,
    /// The programs of a task to learn from: by default 256, or 64 in [`transfer`].
    pub samples: Option<usize>,
    /// At most this many tasks, spread over the core operators.
    pub tasks: Option<usize>,
    /// The machine whose records are used, as in [`EvalOptions`](crate::EvalOptions).
    pub machine: Option<String>,
    /// Seeds the split and the trees.
    pub seed: u64,
}

/// A task, with programs to learn from and others to be scored on.
struct Subject<'a> {
    weight: f64,
    pool: Examples<'a>,
    test: Examples<'a>,
}

impl Subject<'_> {
    fn rank(&self, scores: &[f32]) -> Option<(Ranking, f64)> {
        Some((Ranking::new(scores, &self.test.seconds())?, self.weight))
    }
}

/// The tasks of `networks` that `divide` can make a pool and a test of, given their programs' positions.
fn subjects<'a>(
    dataset: &'a Dataset,
    opener: &dyn NetworkOpener,
    (networks, most): (&[String], Option<usize>),
    machine: &'a Machine,
    definition: Definition,
    mut divide: impl FnMut(Vec<usize>) -> [Vec<usize>; 2],
) -> Result<Vec<Subject<'a>>> {
    let weights = weights(dataset.networks_among(networks, opener)?);
    let key = machine.key();
    let measured = |task: &&Task| dataset.records_of(task.key()).any(|record| record.machine == key);
    let mut tasks: Vec<&Task> = dataset.tasks().iter().filter(|task| weights.contains_key(&task.key())).collect();
    if let Some(most) = most {
        tasks = spread(tasks.into_iter().filter(measured).collect(), most, |task| task);
    }
    let subjects = tasks.into_iter().filter_map(|task| {
        let weight = *weights.get(&task.key())?;
        let all = Examples::new(dataset, task, most_measured(dataset, task, machine), machine, definition)?;
        let [pool, test] = divide((0..all.len()).collect());
        Some(Subject { weight, pool: all.part(pool)?, test: all.part(test)? })
    });
    Some(subjects.collect::<Vec<_>>()).filter(|all| !all.is_empty()).ok_or(ModelError::TooFewToStudy)
}

/// The paper's setting: each task's programs are split at random, and models start from nothing.
struct Trial<'a> {
    subjects: Vec<Subject<'a>>,
    untrained: Bundle,
    seed: u64,
}

impl<'a> Trial<'a> {
    fn new(dataset: &'a Dataset, options: &StudyOptions, opener: &dyn NetworkOpener) -> Result<Self> {
        let machine = choose_machine(&RecordIndex::of(dataset)?, options.machine.as_deref(), None)?
            .ok_or(ModelError::TooFewToStudy)?;
        let mut rng = Pcg64Mcg::seed_from_u64(options.seed);
        let subjects = subjects(
            dataset,
            opener,
            (&options.networks, options.tasks),
            machine,
            Definition::default(),
            |mut positions| {
                positions.shuffle(&mut rng);
                let (test, rest) = positions.split_at(positions.len() / TEST_STEP);
                [rest.iter().copied().take(options.samples.unwrap_or(256)).collect(), test.to_vec()]
            },
        )?;
        Ok(Self { subjects, untrained: Bundle::scratch(FamilyRule::Single, machine), seed: options.seed })
    }

    fn estimate(&self, examples: &Examples) -> Vec<f32> {
        self.untrained.frozen_scores("", &examples.all_features())
    }

    /// One model, which has seen `groups` and nothing else.
    fn fit<'b>(&self, groups: impl Iterator<Item = &'b Examples<'b>>) -> Gbdt {
        let packs: Vec<_> = groups.map(|examples| examples.packs(self.estimate(examples))).collect();
        let params = BoostParams {
            rounds: 150,
            learning_rate: 0.1,
            min_leaf_weight: 1.0,
            seed: self.seed,
            ..BoostParams::default()
        };
        Gbdt::boost(Features::WIDTH, &packs, &params, &mut |_| true)
    }

    fn rank(&self, model: &Gbdt, subject: &Subject) -> Option<(Ranking, f64)> {
        let mut packs = subject.test.packs(self.estimate(&subject.test));
        model.add_to(&packs.programs, &mut packs.scores);
        subject.rank(&packs.scores)
    }
}
