//! What tasks cost on one machine: as measured where they have been, and else as predicted.

use super::price_model::{Evidence, PriceModel, tuned};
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

/// The seconds that tasks take once tuned.
pub(super) struct TaskPrices<'a> {
    model: &'a PriceModel,
    bundle: &'a Bundle,
    machine: &'a Machine,
    predicted: Mutex<HashMap<TaskKey, f64>>,
    /// Each measured task's core operator and seconds, and those over its prediction.
    measured: HashMap<TaskKey, (String, f64, f64)>,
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
        self.measured.insert(task.key(), (task.core().into(), seconds, if miss.is_finite() { miss } else { 0.0 }));
    }

    /// Records each task that `dataset` has tuned on this machine. Gives their number.
    pub fn learn_from(&mut self, dataset: &Dataset) -> usize {
        let tuned = tuned(dataset, self.machine, LEAST_PROGRAMS);
        tuned.iter().for_each(|&(task, seconds)| self.record(task, seconds));
        tuned.len()
    }

    /// The measured seconds of `task`; or its prediction, corrected by how far off that was for the measured ones, and most
    /// for those of its core operator.
    pub fn of(&self, task: &Task) -> f64 {
        if let Some(&(_, seconds, _)) = self.measured.get(&task.key()) {
            return seconds;
        }
        let overall = self.measured.values().map(|it| it.2).sum::<f64>() / self.measured.len().max(1) as f64;
        let kin = self.measured.values().filter(|it| it.0 == task.core());
        let (sum, count) = kin.fold((2.0 * overall, 2.0), |(sum, count), it| (sum + it.2, count + 1.0));
        self.prediction(task) * (sum / count).exp()
    }
}

impl Prices for TaskPrices<'_> {
    fn of_network(&self, network: &Network) -> f64 {
        let tasks: Vec<f64> = network.tasks.par_iter().map(|task| self.of(task)).collect();
        network.calls.iter().map(|call| tasks[call.task]).sum()
    }
}
