//! Measuring all runs' best schedules side by side, with timings that had no say in choosing them.

use super::interrupted;
use super::trace::Trace;
use foresee_graph::Network;
use foresee_jobs::Error;
use foresee_measure::{Batch, Measurer};
use foresee_program::{Schedule, Task, TaskKey};
use foresee_space::Space;
use rand::seq::SliceRandom;
use rand_pcg::Pcg64Mcg;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

/// Every program is timed this often, so that its median outlasts a disturbed timing.
const LEAST_TIMINGS: usize = 3;
/// Each task is visited this often after its first pass, so that it meets the machine in several states.
const SWEEPS: u32 = 6;

pub(crate) fn median(values: &[f64]) -> Option<f64> {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    let upper = *sorted.get(sorted.len() / 2)?;
    Some((upper + sorted[(sorted.len() - 1) / 2]) / 2.0)
}

/// One task's programs, the default first, each with its ratios to the default kernel.
struct Case {
    key: TaskKey,
    weight: f64,
    programs: Vec<(Schedule, Vec<f64>)>,
    /// The default kernel's time at each timing.
    default_ms: Vec<f64>,
    /// What its passes took, but for the first.
    spent: Duration,
}

impl Case {
    /// A program that fails now would be replaced by the default.
    fn ratio(&self, program: usize) -> f64 {
        median(&self.programs[program].1).filter(|_| program > 0).unwrap_or(1.0)
    }

    fn fastest(&self) -> usize {
        (0..self.programs.len()).min_by(|&a, &b| self.ratio(a).total_cmp(&self.ratio(b))).unwrap_or(0)
    }

    /// What all calls of the task take with this program.
    fn ms(&self, program: usize) -> f64 {
        self.weight * self.ratio(program) * median(&self.default_ms).unwrap_or(0.0)
    }

    /// Times every program, even one that has looked slow: it may be fast in the machine's other states.
    fn pass(&mut self, task: &Task, bytes: u64, measurer: &mut dyn Measurer, rng: &mut Pcg64Mcg) -> Result<(), Error> {
        let mut chosen: Vec<usize> = (0..self.programs.len()).collect();
        chosen.shuffle(rng);
        let candidates: Vec<Schedule> = chosen.iter().map(|&n| self.programs[n].0.clone()).collect();
        let measured = measurer.measure(&Batch { task, candidates: &candidates, best: None, weight_bytes: bytes })?;
        for (n, measurement) in chosen.into_iter().zip(measured) {
            if let Some((latency, ratio)) = measurement.latency().zip(measurement.versus_default) {
                self.programs[n].1.push(ratio);
                self.default_ms.push(latency.as_secs_f64() * 1e3 / ratio);
            }
        }
        Ok(())
    }
}

/// A case for each task, in the network's order.
pub(crate) struct Verdict(Vec<Case>);

/// Times everything a few times, and for about `time` after the first, which tasks share by what they add to the
/// latency.
pub(crate) fn judge(
    network: &Network,
    traces: &[Trace],
    time: Duration,
    measurer: &mut dyn Measurer,
    rng: &mut Pcg64Mcg,
    stop: &AtomicBool,
) -> Result<Verdict, Error> {
    let case = |(n, task): (usize, &Task)| {
        let mut programs = vec![(Space::new(task, measurer.machine()).default_schedule().clone(), Vec::new())];
        for win in traces.iter().flat_map(|trace| &trace.wins).filter(|win| win.task == task.key()) {
            if programs.iter().all(|known| known.0 != win.schedule) {
                programs.push((win.schedule.clone(), Vec::new()));
            }
        }
        Case {
            key: task.key(),
            weight: network.weight(n).into(),
            programs,
            default_ms: Vec::new(),
            spent: Duration::ZERO,
        }
    };
    let mut verdict = Verdict(network.tasks.iter().enumerate().map(case).collect());
    let mut pass = |case: &mut Case, task: &Task| match stop.load(Ordering::Relaxed) {
        true => Err(interrupted()),
        false => case.pass(task, network.weight_bytes(), measurer, rng),
    };
    verdict.0.iter_mut().zip(&network.tasks).try_for_each(|(case, task)| pass(case, task))?;
    let total = verdict.best_known_ms().max(f64::MIN_POSITIVE);
    for sweep in 1..=SWEEPS {
        for (case, task) in verdict.0.iter_mut().zip(&network.tasks).filter(|it| it.0.programs.len() > 1) {
            let share = time.mul_f64(case.ms(case.fastest()) / total) * sweep / SWEEPS;
            let mut owed = (sweep as usize) < LEAST_TIMINGS;
            while std::mem::take(&mut owed) || case.spent < share {
                let started = Instant::now();
                pass(case, task)?;
                case.spent += started.elapsed();
            }
        }
    }
    Ok(verdict)
}

impl Verdict {
    pub fn best_known_ms(&self) -> f64 {
        self.0.iter().map(|case| case.ms(case.fastest())).sum()
    }

    /// The fastest schedule of each task.
    pub fn best_known(&self) -> Vec<Schedule> {
        self.0.iter().map(|case| case.programs[case.fastest()].0.clone()).collect()
    }

    /// The schedules that a run held to be best after so many seconds.
    pub fn schedules(&self, trace: &Trace, seconds: f64) -> Vec<Schedule> {
        self.0.iter().map(|case| trace.best(case.key, seconds).unwrap_or(&case.programs[0].0).clone()).collect()
    }

    /// The position of a task in the network, and what all its calls take with `schedule`.
    pub fn ms_of(&self, task: TaskKey, schedule: &Schedule) -> Option<(usize, f64)> {
        let (position, case) = self.0.iter().enumerate().find(|(_, case)| case.key == task)?;
        Some((position, case.ms(case.programs.iter().position(|known| known.0 == *schedule).unwrap_or(0))))
    }

    /// What all calls of each task take with its default schedule.
    pub fn default_ms(&self) -> Vec<f64> {
        self.0.iter().map(|case| case.ms(0)).collect()
    }

    /// The sum of a run's kernels at its start, and after each of its wins.
    pub fn curve(&self, trace: &Trace) -> Vec<(f64, f64)> {
        let mut held = self.default_ms();
        // Six digits are far more than were measured, and keep the stored curves short.
        let total = |held: &[f64]| format!("{:.5e}", held.iter().sum::<f64>()).parse().unwrap_or(0.0);
        let mut curve = vec![(0.0, total(&held))];
        for win in &trace.wins {
            if let Some((position, ms)) = self.ms_of(win.task, &win.schedule) {
                held[position] = ms;
                curve.push((win.seconds, total(&held)));
            }
        }
        curve
    }
}
