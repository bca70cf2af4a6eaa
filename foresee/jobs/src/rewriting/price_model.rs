//! Predicting a task's tuned latency.
//!
//! A bundle only ranks the programs of one task. Here it picks the best of a task's first guesses, and a regression
//! turns that program's analytic estimate, its score and the task's sizes into the seconds that measured tasks had at
//! their best.

use super::evidence::{Evidence, WIDTH};
use crate::Error;
use foresee_dataset::{Dataset, HoldOut, Record, Toolchain, programs};
use foresee_models::Bundle;
use foresee_program::{Machine, Task};
use foresee_tune::WithCompiler;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

const VERSION: u32 = 1;
/// A task with fewer programs has not been tuned.
const LEAST_PROGRAMS: usize = 32;
/// So many of a task's best ratios are passed over.
const LUCKY_RATIOS: usize = 2;
/// The default kernel's quiet time is that which this share of its timings beat.
const QUIET_SHARE: f64 = 0.15;
/// How hard a core operator's own weights are pulled towards those of all.
const SHRINK: f64 = 0.3;
/// How hard the shared weights are pulled towards zero: only enough to keep the system solvable.
const SHARED_SHRINK: f64 = 0.01;
/// How often the fit is repeated with outliers weighed down.
const REFITS: usize = 8;
/// In a refit, an example that is missed by this much, as a logarithm, has a weight of 1.
const USUAL_MISS: f64 = 0.2;
/// A smaller miss counts as this one, or an exact fit would take all the weight.
const LEAST_MISS: f64 = 0.1;
/// Weights are rounded to four decimals, which keeps the shipped file short.
const PRECISION: f64 = 1e4;

/// What the best of a task's `records` takes on a quiet machine, if they have ratios to the default kernel.
///
/// A machine's speed moves by a third while it measures, and ratios do not. Every record also timed the default kernel, so
/// that one's quiet time is well known. The very best ratios are partly luck.
fn undisturbed_best(records: &[&Record]) -> Option<f64> {
    let timing = |record: &&Record| {
        let ratio = record.measurement.versus_default.filter(|ratio| ratio.is_normal())?;
        Some((ratio, record.seconds()? / ratio))
    };
    let (mut ratios, mut defaults): (Vec<f64>, Vec<f64>) = records.iter().filter_map(timing).unzip();
    ratios.sort_by(f64::total_cmp);
    defaults.sort_by(f64::total_cmp);
    Some(ratios.get(LUCKY_RATIOS)? * defaults[(defaults.len() as f64 * QUIET_SHARE) as usize])
}

/// The seconds of the best program of each task that `dataset` has tuned on `machine`, by any toolchain.
pub(crate) fn tuned<'a>(dataset: &'a Dataset, machine: &Machine, least_programs: usize) -> Vec<(&'a Task, f64)> {
    let key = machine.key();
    let best = |task: &'a Task| {
        let records: Vec<&Record> = dataset.records_of(task.key()).filter(|record| record.machine == key).collect();
        let programs = Some(programs(&records)).filter(|programs| programs.len() >= least_programs)?;
        let fastest = || programs.iter().filter_map(|program| program.seconds).reduce(f64::min);
        // Each toolchain has a default kernel of its own.
        let toolchains: BTreeSet<&Toolchain> = records.iter().map(|record| &record.toolchain).collect();
        let best_of = |by: &Toolchain| {
            undisturbed_best(&Vec::from_iter(records.iter().copied().filter(|it| it.toolchain == *by)))
        };
        Some((task, toolchains.iter().copied().filter_map(best_of).reduce(f64::min).or_else(fastest)?))
    };
    dataset.tasks().iter().filter_map(best).collect()
}

/// The weights of the regression that predicts a task's tuned latency. They go with the bundle that they were fitted
/// for.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PriceModel {
    version: u32,
    /// The weight of each column for all tasks.
    shared: [f64; WIDTH],
    /// What each core operator adds to the shared weights.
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
        let sum: f64 =
            weights.flat_map(|weights| weights.iter().zip(evidence.columns.in_order()).map(|(a, b)| a * b)).sum();
        (evidence.estimate + sum + self.machines.get(machine).unwrap_or(&0.0)).exp()
    }

    /// Fits to the tasks of every CPU in `dataset` but for those of the networks `hold_out`, and gives the errors on
    /// those. With none held out, the errors are on what it was fitted to.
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
        for _ in 0..REFITS {
            let miss = |it: &Example| (model.seconds(&it.evidence, &it.machine) / it.seconds).ln().abs();
            model = Self::regress(
                &training,
                &training.iter().map(|it| USUAL_MISS / miss(it).max(LEAST_MISS)).collect::<Vec<_>>(),
            );
        }
        let errors = model.errors(if hold_out.is_empty() { &training } else { &testing });
        Ok((model, errors))
    }

    /// Ridge regression by its normal equations. The unknowns are the shared weights, those of each core operator, and
    /// an offset for each machine.
    fn regress(examples: &[Example], importance: &[f64]) -> Self {
        let mut cores: BTreeMap<_, _> = examples.iter().map(|it| (it.evidence.core.clone(), 0)).collect();
        let mut machines: BTreeMap<_, _> = examples.iter().map(|it| (it.machine.clone(), 0)).collect();
        cores.values_mut().zip(1..).for_each(|(first, n)| *first = n * WIDTH);
        machines.values_mut().zip((1 + cores.len()) * WIDTH..).for_each(|(place, n)| *place = n);
        let count = (1 + cores.len()) * WIDTH + machines.len();
        let mut system = vec![vec![0.0; count + 1]; count];
        (0..count).for_each(|n| system[n][n] = if n < WIDTH { SHARED_SHRINK } else { SHRINK });
        for (Example { evidence, machine, seconds }, importance) in examples.iter().zip(importance) {
            let mut row: Vec<_> =
                [0, cores[&evidence.core]].into_iter().flat_map(|at| (at..).zip(evidence.columns.in_order())).collect();
            row.extend([(machines[machine], 1.0), (count, seconds.ln() - evidence.estimate)]);
            for &(i, a) in &row[..row.len() - 1] {
                row.iter().for_each(|&(j, b)| system[i][j] += importance * a * b);
            }
        }
        let weights: Vec<f64> =
            solve(system).into_iter().map(|weight| (weight * PRECISION).round() / PRECISION).collect();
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

#[cfg(test)]
mod tests {
    use super::*;
    use foresee_dataset::{Measurement, Origin};
    use foresee_program::{Isa, Schedule};
    use std::time::Duration;

    #[test]
    fn a_tasks_best_ignores_slow_spells_and_lucky_timings() {
        let task = foresee_graph::generated(0).unwrap().tasks[0].key();
        let record = |ratio: f64, default_seconds: f64| {
            let timings = vec![Duration::from_secs_f64(ratio * default_seconds)];
            Record {
                task,
                schedule: Schedule::direct(Vec::new()),
                machine: Machine::generic(Isa::Avx2, 2).key(),
                toolchain: Toolchain { compiler: "cc".into(), codegen: 1 },
                origin: Origin::Search,
                measurement: Measurement { timings, versus_default: Some(ratio), ..Measurement::default() },
            }
        };
        // The good programs were all timed while the machine ran at half its speed.
        let records = [record(0.1, 2.0), record(0.5, 2.0), record(0.5, 2.0), record(3.0, 1.0), record(1.0, 1.0)];
        assert_eq!(undisturbed_best(&Vec::from_iter(&records)), Some(0.5));
        assert_eq!(undisturbed_best(&Vec::from_iter(&records[..2])), None);
    }
}
