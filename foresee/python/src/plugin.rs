//! A cost model that is written in Python.

use crate::arrays::Rows;
use crate::caller::Caller;
use crate::programs::{Measured, describe};
use foresee_featurize::Features;
use foresee_models::{CostModel, Group, ModelError};
use foresee_program::{FamilyRule, Machine, Schedule, Task};
use numpy::PyReadonlyArray1;
use pyo3::prelude::*;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

/// Calls the `_Adapter` that the package puts around a user's model.
pub struct Plugin {
    adapter: Arc<Py<PyAny>>,
    rule: FamilyRule,
    machine: OnceLock<Machine>,
    caller: Caller,
    failed: AtomicBool,
}

impl Plugin {
    pub fn new(adapter: Py<PyAny>, rule: FamilyRule, caller: Caller) -> Self {
        Self { adapter: Arc::new(adapter), rule, machine: OnceLock::new(), caller, failed: false.into() }
    }

    fn ask<T: Send + 'static>(
        &self,
        call: impl FnOnce(&Bound<'_, PyAny>) -> PyResult<T> + Send + 'static,
    ) -> Option<T> {
        let adapter = Arc::clone(&self.adapter);
        let answer = self.caller.ask(move |py| call(adapter.bind(py)));
        self.failed.fetch_or(answer.is_none(), Ordering::Relaxed);
        answer
    }
}

impl CostModel for Plugin {
    fn score(&self, task: &Task, schedules: &[Schedule], features: &[Features]) -> Option<Vec<f32>> {
        let task = describe(task, self.machine.get()?, self.rule);
        let rows = Rows::of(features);
        let schedules = serde_json::to_string(schedules).ok()?;
        self.ask(move |adapter| {
            let scores = adapter.call_method1("score", (task, rows.into_tuple(adapter.py())?, schedules))?;
            Ok(scores.extract::<Option<PyReadonlyArray1<'_, f32>>>()?.map(|scores| scores.as_array().to_vec()))
        })?
    }

    fn fine_tune(&mut self, family: &str, groups: &[Group]) {
        let family: String = family.into();
        let groups: Vec<_> = groups.iter().map(|group| Measured::of(group, self.rule)).collect();
        self.ask(move |adapter| {
            let groups = groups.into_iter().map(|group| group.into_tuple(adapter.py()));
            adapter.call_method1("fine_tune", (family, groups.collect::<PyResult<Vec<_>>>()?)).map(drop)
        });
    }

    fn note_machine(&self, machine: &Machine) {
        self.machine.get_or_init(|| machine.clone());
    }

    fn take_error(&mut self) -> Option<ModelError> {
        std::mem::take(self.failed.get_mut()).then(|| ModelError::Failed("Python raised an exception".into()))
    }
}
