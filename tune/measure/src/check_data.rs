//! The test that every kernel of a task must pass.

use crate::MeasureError;
use crate::compare::{Conditioning, Expected, spot_check};
use crate::inputs::{made_positive, random_inputs};
use crate::worker::{Attempt, Job, Worker};
use foresee_codegen::Scheduled;
use foresee_dataset::{Failure, FailureKind};
use foresee_program::{Task, TaskKey, Tensor, Variant};
use rand::SeedableRng;
use rand_pcg::Pcg64Mcg;
use std::collections::{HashMap, VecDeque};
use std::sync::OnceLock;
use std::time::Duration;

/// Inputs and expected outputs are kept for the most recent tasks up to this size, and made again for others.
const MAX_RECENT_BYTES: usize = 320 << 20;

/// Products of bfloat16 are off by 0.3% of a typical sum, and the worst of millions by five times that.
const COARSE_SLACK: f64 = 100.0;

/// A task's seeded inputs, and what its default kernel makes of them.
pub(crate) struct CheckData {
    task: TaskKey,
    inputs: Vec<Tensor>,
    /// Inputs as other variants take them.
    transformed: HashMap<String, Vec<OnceLock<Option<Tensor>>>>,
    expected: Vec<Expected>,
    pub default_time: Duration,
}

impl CheckData {
    /// `run_default` gives the default kernel's outputs and time, and those are checked against the interpreter.
    pub fn new(
        task: &Task,
        seed: u64,
        mut run_default: impl FnMut(&[&Tensor]) -> Result<(Vec<Tensor>, Duration), MeasureError>,
    ) -> Attempt<Self> {
        let mut rng = Pcg64Mcg::seed_from_u64(seed ^ task.key().bits());
        let mut detail = String::new();
        let mut is_positive = false;
        // Rounding can tip one element over a threshold, but hardly again on other inputs.
        for tries_left in (0..3).rev() {
            let mut inputs = random_inputs(task, &mut rng);
            if is_positive {
                inputs = inputs.into_iter().map(made_positive).collect();
            }
            let (outputs, default_time) = run_default(&inputs.iter().collect::<Vec<_>>())?;
            let expected: Vec<_> = outputs.into_iter().map(|output| Expected::of_task(task, output)).collect();
            match spot_check(task, &inputs, &expected, &mut rng) {
                // Sound candidates would fail on these inputs. Sums of positive terms do not cancel.
                Ok(Conditioning::Poor) if tries_left > 0 => is_positive = true,
                Ok(_) => {
                    let unmade = |variant: &Variant| (variant.name.clone(), vec![OnceLock::new(); inputs.len()]);
                    let transformed = task.variants().iter().map(unmade).collect();
                    return Ok(Ok(Self { task: task.key(), inputs, transformed, expected, default_time }));
                }
                Err(error) => detail = error.to_string(),
            }
        }
        Ok(Err(Failure { kind: FailureKind::Wrong, detail }))
    }

    fn bytes(&self) -> usize {
        let outputs = self.expected.iter().map(|output| &output.tensor);
        self.inputs
            .iter()
            .chain(self.transformed.values().flatten().filter_map(|made| made.get()?.as_ref()))
            .chain(outputs)
            .map(|tensor| tensor.bytes().len())
            .sum()
    }

    /// Far beyond any useful candidate, with room for a busy machine and for first touches of memory.
    pub fn deadline(&self) -> Duration {
        self.default_time * 30 + Duration::from_millis(400) + Duration::from_nanos(self.bytes() as u64 * 10)
    }

    /// Runs a kernel once and compares its whole output.
    pub fn check(&self, worker: &mut Worker, program: &Scheduled<'_>, job: &Job) -> Attempt<Duration> {
        let ran = worker.run(job, self.deadline(), |input, argument| {
            let transform = || program.task.transform_input(program.variant, input, &self.inputs[input]);
            let transformed = self.transformed[&program.variant.name][input].get_or_init(transform);
            program.pack(input, transformed.as_ref().unwrap_or(&self.inputs[input]), argument);
        })?;
        Ok(ran.and_then(|time| {
            let slack = if program.variant.is_coarse() { COARSE_SLACK } else { 1.0 };
            let mut outputs = self.expected.iter().zip(worker.output_bytes(job));
            match outputs.find_map(|(expected, actual)| expected.mismatches(actual, slack)) {
                Some(mismatch) => Err(Failure { kind: FailureKind::Wrong, detail: mismatch.to_string() }),
                None => Ok(time),
            }
        }))
    }
}

/// The check data of the latest tasks, the most recently used last.
#[derive(Default)]
pub(crate) struct RecentChecks(VecDeque<CheckData>);

impl RecentChecks {
    pub fn take(&mut self, task: TaskKey) -> Option<CheckData> {
        self.0.remove(self.0.iter().position(|data| data.task == task)?)
    }

    /// Keeps `data` however large it is, and as many earlier ones as fit beside it.
    pub fn put(&mut self, data: CheckData) {
        self.0.push_back(data);
        while self.0.len() > 1 && self.0.iter().map(CheckData::bytes).sum::<usize>() > MAX_RECENT_BYTES {
            self.0.pop_front();
        }
    }
}
