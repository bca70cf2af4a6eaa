//! Measuring whether one network is faster than another that computes the same.

use super::prices::TaskPrices;
use crate::Error;
use crate::library_check::{compile_unchecked, verify};
use crate::race::medians;
use crate::tuned::seeded_inputs;
use foresee_codegen::{Ports, Regions};
use foresee_dataset::{DatasetWriter, median};
use foresee_graph::{Call, Network};
use foresee_measure::{KernelChoice, LocalMeasurer, Scratch};
use foresee_models::Bundle;
use foresee_program::{Task, TaskKey, Tensor};
use foresee_tune::{Budget, Objective, Strategy, Tuner};
use std::collections::HashMap;
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

/// The trials that a task which only one side has gets on average, if the time allows.
const TRIALS: usize = 20;
/// How often each task is timed in turns with the others, for a median.
const PASSES: usize = 7;
/// The two libraries take turns for so long, and at least `PASSES` times.
const RACE: Duration = Duration::from_secs(2);
/// The relative distance that rounding in another order may put between two outputs.
const TOLERANCE: f64 = 1e-4;

pub(super) struct Judge<'a> {
    measurer: LocalMeasurer,
    bundle: Bundle,
    writer: DatasetWriter,
    seed: u64,
    stop: &'a AtomicBool,
}

/// Two libraries timed in turns.
pub(super) struct Race {
    pub before: Duration,
    pub after: Duration,
    /// The largest relative distance between their outputs.
    pub error: f64,
}

/// A network of the tasks that `old` and `new` do not call equally often. Only its tasks and their weights mean
/// anything.
fn differences(old: &Network, new: &Network) -> Network {
    let weights = |it: &Network| -> HashMap<TaskKey, u32> {
        it.tasks.iter().enumerate().map(|(n, task)| (task.key(), it.weight(n))).collect()
    };
    let weights = [weights(old), weights(new)];
    let mut tasks = Vec::<Task>::new();
    let mut calls = Vec::new();
    for task in old.tasks.iter().chain(&new.tasks) {
        let [a, b] = weights.each_ref().map(|weights| weights.get(&task.key()).copied().unwrap_or(0));
        if a != b && tasks.iter().all(|known| known.key() != task.key()) {
            calls.extend((0..a.abs_diff(b)).map(|_| Call { task: tasks.len(), ..Call::default() }));
            tasks.push(task.clone());
        }
    }
    Network {
        name: format!("{} rewritten", old.name),
        tasks,
        calls,
        tensors: old.tensors.clone(),
        ..Network::default()
    }
}

/// The norm of the difference, relative to that of `expected`.
fn distance(expected: &Tensor, actual: &Tensor) -> f64 {
    let Some((expected, actual)) = expected.as_f32().zip(actual.as_f32()) else {
        // Rounding may tip a few comparisons, so one element in a hundred may differ.
        let differing = expected.bytes().iter().zip(actual.bytes()).filter(|(a, b)| a != b).count();
        return if differing * 100 > expected.elements() { 1.0 } else { 0.0 };
    };
    let unequal = expected.iter().zip(actual).filter(|(a, b)| a != b && !(a.is_nan() && b.is_nan()));
    let apart: f64 = unequal.map(|(&a, &b)| (f64::from(a) - f64::from(b)).powi(2)).sum();
    // The huge numbers of a mask would hide every difference beside them.
    let size: f64 = expected.iter().filter(|it| it.abs() < 1e18).map(|&it| f64::from(it).powi(2)).sum();
    if apart.is_nan() { f64::INFINITY } else { (apart / size.max(1e-30)).sqrt() }
}

/// The largest relative distance between any two outputs.
fn largest_distance(expected: &[Tensor], actual: &[Tensor]) -> f64 {
    expected.iter().zip(actual).map(|(a, b)| distance(a, b)).fold(0.0, f64::max)
}

/// Whether the two have the same ports, and agree on seeded inputs as a network and its rewritten form must.
pub(super) fn compute_alike(a: &Network, b: &Network, measurer: &mut LocalMeasurer) -> Result<bool, Error> {
    let ports = Ports::of(a);
    if ports != Ports::of(b) {
        return Ok(false);
    }
    let inputs = seeded_inputs(&ports.inputs);
    let expected = measurer.evaluate(a, KernelChoice::Default, &inputs)?;
    Ok(largest_distance(&expected, &measurer.evaluate(b, KernelChoice::Default, &inputs)?) <= TOLERANCE)
}

impl<'a> Judge<'a> {
    /// What it measures goes into a new dataset at `records`.
    pub fn new(
        measurer: LocalMeasurer,
        bundle: Bundle,
        records: &Path,
        seed: u64,
        stop: &'a AtomicBool,
    ) -> Result<Self, Error> {
        Ok(Self { measurer, bundle, writer: DatasetWriter::open_to_append(records, true)?, seed, stop })
    }

    /// The best schedule for each task of `network`, after tuning it until `deadline` if there is one.
    fn schedules(&mut self, network: &Network, deadline: Option<Instant>) -> Result<Vec<Regions>, Error> {
        let Self { measurer, bundle, writer, seed, stop } = self;
        let mut tuner = Tuner::new(&[network], bundle.rule(), measurer, bundle, writer, *seed)?;
        let budget = Budget { deadline, trials: Some(deadline.map_or(0, |_| TRIALS * network.tasks.len())) };
        tuner.run(Strategy::default(), Objective::TotalLatency, budget, stop, &mut |_| {})?;
        let results = tuner.results();
        let best = network.tasks.iter().map(|task| results[&task.key()].best.clone().into()).collect();
        Ok(verify(network, best, measurer)?.0)
    }

    /// Tunes the tasks in which the two differ for about `time`, and gives `prices` what they then take, timed in
    /// turns.
    pub fn measure(
        &mut self,
        old: &Network,
        new: &Network,
        time: Duration,
        prices: &mut TaskPrices<'_>,
    ) -> Result<(), Error> {
        let network = differences(old, new);
        let deadline = Instant::now() + time;
        self.measurer.prepare(&network.tasks)?;
        self.schedules(&network, Some(deadline))?;
        let passes = (0..PASSES).map(|_| self.measurer.time_best(&network, 3)).collect::<Result<Vec<_>, _>>()?;
        for (task, time) in network.tasks.iter().zip(medians(&passes)) {
            prices.record(task, time.as_secs_f64());
        }
        Ok(())
    }

    /// Builds a library of each with the best schedules known, compares their outputs on seeded inputs, and times them.
    pub fn race(&mut self, old: &Network, new: Option<&Network>) -> Result<Race, Error> {
        let inputs = seeded_inputs(&Ports::of(old).inputs);
        let mut built = Vec::new();
        for network in std::iter::once(old).chain(new) {
            let folder = Scratch::new()?;
            let schedules = self.schedules(network, None)?;
            built.push((compile_unchecked(folder.path(), network, &schedules, &self.measurer)?, folder));
        }
        let placement = self.measurer.hand_over()?;
        let libraries = built.iter().map(|(function, folder)| function.load(folder.path(), placement));
        let mut libraries = libraries.collect::<Result<Vec<_>, _>>()?;
        let outputs = libraries.iter_mut().map(|it| it.run_clamping(&inputs)).collect::<Result<Vec<_>, _>>()?;
        let error = largest_distance(&outputs[0], &outputs[outputs.len() - 1]);
        let started = Instant::now();
        let mut turns = Vec::new();
        while turns.len() < PASSES || started.elapsed() < RACE {
            // The first run of a turn brings the library's own data back into the caches.
            let times = libraries.iter_mut().map(|it| Ok(it.time(&inputs, 2)?[1]));
            turns.push(times.collect::<Result<Vec<Duration>, Error>>()?);
        }
        let before = medians(&turns)[0];
        let scaled =
            |turn: &Vec<Duration>| before.mul_f64(turn[turn.len() - 1].as_secs_f64() / turn[0].as_secs_f64().max(1e-9));
        Ok(Race { before, after: median(&turns.iter().map(scaled).collect::<Vec<_>>()).unwrap_or_default(), error })
    }
}

impl Race {
    pub fn agrees(&self) -> bool {
        self.error <= TOLERANCE
    }
}
