//! What tasks cost on one machine: as measured where they have been, and else as predicted.

use super::evidence::Evidence;
use super::price_model::{PriceModel, tuned};
use foresee_dataset::Dataset;
use foresee_graph::Network;
use foresee_models::Bundle;
use foresee_program::{Machine, Task, TaskKey};
use foresee_rewrite::Prices;
use rayon::prelude::*;
use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

/// A task of an earlier run counts as tuned with so many programs.
const LEAST_PROGRAMS: usize = 8;
/// In a core operator's correction, that of all tasks counts as so many of its own, so that one outlier does not set
/// it.
const PRIOR_TASKS: f64 = 2.0;

struct Measured {
    core: String,
    seconds: f64,
    /// The logarithm of the seconds over the prediction.
    miss: f64,
}

/// The seconds that tasks take once tuned.
pub(super) struct TaskPrices<'a> {
    model: &'a PriceModel,
    bundle: &'a Bundle,
    machine: &'a Machine,
    predicted: Mutex<HashMap<TaskKey, f64>>,
    measured: HashMap<TaskKey, Measured>,
}

impl<'a> TaskPrices<'a> {
    /// `model` should have been fitted for `bundle`.
    pub fn new(model: &'a PriceModel, bundle: &'a Bundle, machine: &'a Machine) -> Self {
        Self { model, bundle, machine, predicted: Mutex::default(), measured: HashMap::new() }
    }

    fn prediction(&self, task: &Task) -> f64 {
        let known = || self.predicted.lock().unwrap_or_else(PoisonError::into_inner);
        let cached = known().get(&task.key()).copied();
        cached.unwrap_or_else(|| {
            let evidence = Evidence::of(task, self.machine, self.bundle);
            let seconds = evidence.map_or(f64::INFINITY, |it| self.model.seconds(&it, &self.machine.key().0));
            *known().entry(task.key()).or_insert(seconds)
        })
    }

    /// Replaces the prediction for `task`, and corrects those for other tasks.
    pub fn record(&mut self, task: &Task, seconds: f64) {
        let miss = (seconds.max(1e-9) / self.prediction(task)).ln();
        let miss = if miss.is_finite() { miss } else { 0.0 };
        self.measured.insert(task.key(), Measured { core: task.core().into(), seconds, miss });
    }

    /// Records each task that `dataset` has tuned on this machine. Gives their number.
    pub fn learn_from(&mut self, dataset: &Dataset) -> usize {
        let tuned = tuned(dataset, self.machine, LEAST_PROGRAMS);
        tuned.iter().for_each(|&(task, seconds)| self.record(task, seconds));
        tuned.len()
    }

    /// The measured seconds of `task`; or its prediction, corrected by how far off that was for the measured ones, and
    /// most for those of its core operator.
    pub fn of(&self, task: &Task) -> f64 {
        if let Some(measured) = self.measured.get(&task.key()) {
            return measured.seconds;
        }
        let overall = self.measured.values().map(|it| it.miss).sum::<f64>() / self.measured.len().max(1) as f64;
        let kin = self.measured.values().filter(|it| it.core == task.core());
        let (sum, count) =
            kin.fold((PRIOR_TASKS * overall, PRIOR_TASKS), |(sum, count), it| (sum + it.miss, count + 1.0));
        self.prediction(task) * (sum / count).exp()
    }
}

impl Prices for TaskPrices<'_> {
    fn of_network(&self, network: &Network) -> f64 {
        let tasks: Vec<f64> = network.tasks.par_iter().map(|task| self.of(task)).collect();
        network.total(|task| tasks[task])
    }
}
