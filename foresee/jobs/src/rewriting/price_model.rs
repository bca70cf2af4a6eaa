//! Predicting a task's tuned latency.
//!
//! A bundle only ranks the programs of one task. Here it picks the best of a task's first guesses, and a regression turns that
//! program's analytic estimate, its score and the task's sizes into the seconds that measured tasks had at their best.

use crate::Error;
use foresee_dataset::{Dataset, HoldOut, Record, programs};

use foresee_models::Bundle;
use foresee_program::{Machine, Task, lower_for};
use foresee_space::Space;
use foresee_tune::{WithCompiler, fitted_suggestions};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

const VERSION: u32 = 1;
/// A task with fewer programs has not been tuned.
const LEAST_PROGRAMS: usize = 32;
/// How hard a core operator's own weights are pulled towards those of all.
const SHRINK: f64 = 0.3;
const WIDTH: usize = 14;

/// What is known of a task before anything is measured.
pub(crate) struct Evidence {
    core: String,
    /// The logarithm of the analytic estimate, in seconds.
    estimate: f64,
    columns: [f64; WIDTH],
}

impl Evidence {
    pub fn of(task: &Task, machine: &Machine, bundle: &Bundle) -> Option<Self> {
        let space = Space::new(task, machine);
        let guesses = space.starters().iter().map(|genome| space.schedule(genome));
        let stored = fitted_suggestions(bundle, task, machine, &space).into_iter().map(|it| it.schedule);
        let lowered = |schedule| {
            lower_for(task, &schedule, machine)
                .ok()
                .map(|nest| (bundle.definition().featurize(task, &nest, machine), (schedule, nest)))
        };
        let (features, programs): (Vec<_>, Vec<_>) = guesses.chain(stored).filter_map(lowered).unzip();
        let efficiency = |n: usize| f64::from(features[n].efficiency().max(1e-6)).ln();
        let scores = bundle.score(task, &features);
        let score = |n: usize| scores.as_ref().map_or_else(|| efficiency(n), |scores| scores[n].into());
        let best = (0..features.len()).max_by(|&a, &b| score(a).total_cmp(&score(b)))?;
        let estimates: Vec<f64> =
            programs.iter().map(|(_, nest)| bundle.definition().roofline(nest, machine).max(1e-9).ln()).collect();
        let estimate = estimates[best];

        let bytes = |constant: bool| {
            let ports = task.inputs().chain(task.outputs()).filter(|stage| stage.is_constant() == constant);
            ports.map(|stage| stage.bytes() as f64).sum::<f64>()
        };
        // The share of the estimate that `amount` would take at a typical `rate`, which levels off near 1.
        let share = |amount: f64, rate: f64| (amount / rate / estimate.exp()).tanh();
        let threads = machine.threads as f64;
        let lanes = machine.isa.lanes() as f64;
        let columns = [
            1.0,
            (estimate + 8.0) / 3.0,
            efficiency(best),
            score(best),
            share(1.0, 2e5),
            share(bytes(true), 1e10 * threads),
            share(bytes(false), 2e10 * threads),
            share(task.flops(), 1.2e10 * lanes * threads),
            (bytes(false) / threads / machine.l2_bytes.max(1) as f64).tanh(),
            f64::from(programs[best].0.variant != foresee_program::Variant::DIRECT),
            (lanes / 16.0).log2() / 2.0,
            f64::from(machine.threads == 1),
            estimates.iter().copied().fold(estimate, f64::min) - estimate,
            (bytes(true) / 4e6).tanh(),
        ];
        // A dense layer in its other layout is called a batch product, and must not be priced as attention is.
        let is_dense = task.core() == "batch_matmul" && bytes(true) > bytes(false) / 8.0;
        Some(Self { core: if is_dense { "dense" } else { task.core() }.into(), estimate, columns })
    }
}

/// The seconds of the best program of each task that `dataset` has tuned on `machine`, by any toolchain.
pub(crate) fn tuned<'a>(dataset: &'a Dataset, machine: &Machine, least_programs: usize) -> Vec<(&'a Task, f64)> {
    let key = machine.key();
    let best = |task: &'a Task| {
        let records: Vec<&Record> = dataset.records_of(task.key()).filter(|record| record.machine == key).collect();
        let programs = Some(programs(&records)).filter(|programs| programs.len() >= least_programs)?;
        Some((task, programs.iter().filter_map(|program| program.seconds).reduce(f64::min)?))
    };
    dataset.tasks().iter().filter_map(best).collect()
}

/// The weights of that regression. They go with the bundle that they were fitted for.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PriceModel {
    version: u32,
    /// Those of all tasks, and what each core operator adds to them.
    shared: [f64; WIDTH],
    cores: BTreeMap<String, [f64; WIDTH]>,
    /// What each machine adds, by its key.
    machines: BTreeMap<String, f64>,
}

/// How far predictions are from measured latencies, as shares of the latter.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct PriceErrors {
    /// The tasks that were compared, once for each machine.
    pub tasks: usize,
    /// The median error.
    pub median: f64,
    /// The 90th percentile.
    pub p90: f64,
    /// The tasks and the median of each core operator.
    pub by_core: BTreeMap<String, (usize, f64)>,
}

struct Example {
    evidence: Evidence,
    machine: String,
    seconds: f64,
}

/// Solves a positive definite system, whose last column is its right side.
fn solve(mut rows: Vec<Vec<f64>>) -> Vec<f64> {
    for pivot in 0..rows.len() {
        let own: Vec<f64> = rows[pivot].iter().map(|value| value / rows[pivot][pivot]).collect();
        for row in &mut rows {
            let factor = row[pivot];
            row.iter_mut().zip(&own).for_each(|(value, own)| *value -= factor * own);
        }
        rows[pivot] = own;
    }
    rows.iter().map(|row| row[row.len() - 1]).collect()
}

impl PriceModel {
    /// Reads what [`to_json`](Self::to_json) wrote.
    pub fn from_json(text: &str) -> Result<Self, Error> {
        let model = serde_json::from_str::<Self>(text).ok().filter(|model| model.version == VERSION);
        model.ok_or_else(|| Error::Request(format!("not a price model of version {VERSION}")))
    }

    /// A line of JSON.
    pub fn to_json(&self) -> String {
        serde_json::to_string(self).unwrap_or_default() + "\n"
    }

    pub(crate) fn seconds(&self, evidence: &Evidence, machine: &str) -> f64 {
        let weights = [&self.shared].into_iter().chain(self.cores.get(&evidence.core));
        let sum: f64 = weights.flat_map(|weights| weights.iter().zip(&evidence.columns).map(|(a, b)| a * b)).sum();
        (evidence.estimate + sum + self.machines.get(machine).unwrap_or(&0.0)).exp()
    }

    /// Fits to the tasks of every CPU in `dataset` but for those of the networks `hold_out`, and gives the errors on those.
    /// With none held out, the errors are on what it was fitted to.
    pub fn fit(dataset: &Dataset, bundle: &Bundle, hold_out: &[String]) -> Result<(Self, PriceErrors), Error> {
        let held = HoldOut::new(dataset, hold_out, &WithCompiler)?;
        let mut training = Vec::new();
        let mut testing = Vec::new();
        for machine in dataset.machines().iter().filter(|machine| machine.gpu.is_none()) {
            let example = |&(task, seconds): &(&Task, f64)| {
                let evidence = Evidence::of(task, machine, bundle)?;
                Some((held.contains(task), Example { evidence, machine: machine.key().0, seconds }))
            };
            let examples: Vec<_> = tuned(dataset, machine, LEAST_PROGRAMS).par_iter().filter_map(example).collect();
            examples.into_iter().for_each(|(is_held, it)| if is_held { testing.push(it) } else { training.push(it) });
        }
        if training.is_empty() {
            return Err(Error::Request(format!("no task has {LEAST_PROGRAMS} programs measured on a CPU")));
        }
        let mut model = Self::regress(&training, &vec![1.0; training.len()]);
        // Weighing outliers down moves the fit from the mean towards the median.
        for _ in 0..8 {
            let miss = |it: &Example| (model.seconds(&it.evidence, &it.machine) / it.seconds).ln().abs();
            model = Self::regress(&training, &training.iter().map(|it| 0.2 / miss(it).max(0.1)).collect::<Vec<_>>());
        }
        let errors = model.errors(if hold_out.is_empty() { &training } else { &testing });
        Ok((model, errors))
    }

    fn regress(examples: &[Example], importance: &[f64]) -> Self {
        let mut cores: BTreeMap<_, _> = examples.iter().map(|it| (it.evidence.core.clone(), 0)).collect();
        let mut machines: BTreeMap<_, _> = examples.iter().map(|it| (it.machine.clone(), 0)).collect();
        cores.values_mut().zip(1..).for_each(|(first, n)| *first = n * WIDTH);
        machines.values_mut().zip((1 + cores.len()) * WIDTH..).for_each(|(place, n)| *place = n);
        let count = (1 + cores.len()) * WIDTH + machines.len();
        let mut system = vec![vec![0.0; count + 1]; count];
        (0..count).for_each(|n| system[n][n] = if n < WIDTH { 0.01 } else { SHRINK });
        for (Example { evidence, machine, seconds }, importance) in examples.iter().zip(importance) {
            let mut row: Vec<_> =
                [0, cores[&evidence.core]].into_iter().flat_map(|at| (at..).zip(evidence.columns)).collect();
            row.extend([(machines[machine], 1.0), (count, seconds.ln() - evidence.estimate)]);
            for &(i, a) in &row[..row.len() - 1] {
                row.iter().for_each(|&(j, b)| system[i][j] += importance * a * b);
            }
        }
        let weights: Vec<f64> = solve(system).into_iter().map(|weight| (weight * 1e4).round() / 1e4).collect();
        let from = |first: usize| std::array::from_fn(|n| weights[first + n]);
        Self {
            version: VERSION,
            shared: from(0),
            cores: cores.into_iter().map(|(core, first)| (core, from(first))).collect(),
            machines: machines.into_iter().map(|(machine, place)| (machine, weights[place])).collect(),
        }
    }

    fn errors(&self, examples: &[Example]) -> PriceErrors {
        let sorted = |core: Option<&str>| {
            let own = examples.iter().filter(|it| core.is_none_or(|core| it.evidence.core == core));
            let mut errors: Vec<f64> =
                own.map(|it| (self.seconds(&it.evidence, &it.machine) / it.seconds - 1.0).abs()).collect();
            errors.sort_by(f64::total_cmp);
            errors
        };
        let at = |errors: &[f64], percent: usize| errors.get(errors.len() * percent / 100).copied().unwrap_or(0.0);
        let of_core = |it: &Example| {
            let errors = sorted(Some(&it.evidence.core));
            (it.evidence.core.clone(), (errors.len(), at(&errors, 50)))
        };
        let all = sorted(None);
        PriceErrors {
            tasks: all.len(),
            median: at(&all, 50),
            p90: at(&all, 90),
            by_core: examples.iter().map(of_core).collect(),
        }
    }
}
