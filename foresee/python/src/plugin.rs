//! A cost model that is written in Python.

use crate::arrays::Rows;
use crate::caller::Caller;
use foresee_featurize::Features;
use foresee_models::{CostModel, Group, ModelError};
use foresee_program::{FamilyRule, Schedule, Task};
use numpy::{IntoPyArray, PyReadonlyArray1};
use pyo3::prelude::*;
use serde_json::json;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

/// Calls the `_Adapter` that the package puts around a user's model.
pub struct Plugin {
    adapter: Arc<Py<PyAny>>,
    rule: FamilyRule,
    caller: Caller,
    failed: AtomicBool,
}

impl Plugin {
    pub fn new(adapter: Py<PyAny>, rule: FamilyRule, caller: Caller) -> Self {
        Self { adapter: Arc::new(adapter), rule, caller, failed: false.into() }
    }

    /// The fields of `foresee.Task`.
    fn describe(&self, task: &Task) -> String {
        json!({"key": task.key(), "family": self.rule.family(task), "ops": task.ops(), "flops": task.flops()})
            .to_string()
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
        let task = self.describe(task);
        let rows = Rows::of(features);
        let schedules = serde_json::to_string(schedules).ok()?;
        self.ask(move |adapter| {
            let scores = adapter.call_method1("score", (task, rows.into_tuple(adapter.py())?, schedules))?;
            Ok(scores.extract::<Option<PyReadonlyArray1<'_, f32>>>()?.map(|scores| scores.as_array().to_vec()))
        })?
    }

    fn fine_tune(&mut self, family: &str, groups: &[Group]) {
        let copy = |group: &Group| {
            let seconds: Vec<f64> = group.samples.iter().map(|sample| sample.seconds.unwrap_or(f64::NAN)).collect();
            (self.describe(group.task), Rows::of(group.samples.iter().map(|sample| sample.features)), seconds)
        };
        let family: String = family.into();
        let groups: Vec<_> = groups.iter().map(copy).collect();
        self.ask(move |adapter| {
            let py = adapter.py();
            let groups = groups
                .into_iter()
                .map(|(task, rows, seconds)| Ok((task, rows.into_tuple(py)?, seconds.into_pyarray(py))));
            adapter.call_method1("fine_tune", (family, groups.collect::<PyResult<Vec<_>>>()?)).map(drop)
        });
    }

    fn take_error(&mut self) -> Option<ModelError> {
        std::mem::take(self.failed.get_mut()).then(|| ModelError::Failed("Python raised an exception".into()))
    }
}
