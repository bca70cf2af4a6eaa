//! The rounds at other sizes than the typical one, for a network with ranges.

use super::Tuner;
use crate::regions::{SizedResult, Sweep, work};
use crate::{Budget, TaskResult, TuneError};
use foresee_codegen::Regions;
use foresee_dataset::{Origin, Record};
use foresee_graph::Network;
use foresee_measure::Batch;
use foresee_program::{Schedule, Task, TaskKey};
use rayon::prelude::*;
use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

/// A task with less than this share of the network's work at every size keeps one schedule.
const NEGLIGIBLE: f64 = 0.002;
/// With no budget, rounds end when none may save this share of the network's time at its size.
const LEAST_HOPE: f64 = 0.002;

/// A task of the network that may get several schedules.
struct Member {
    position: usize,
    sweep: Sweep,
    /// Its share of the network's work at each point.
    shares: Vec<f64>,
}

impl Tuner<'_> {
    /// Chooses the schedules of `network`, which is one of this tuner's, for all its sizes. It starts from the `results`
    /// at the typical size. The trials of `budget` count the records at other sizes alone.
    pub fn choose_regions(
        &mut self,
        network: &Network,
        results: &HashMap<TaskKey, TaskResult>,
        budget: Budget,
        stop: &AtomicBool,
    ) -> Result<SizedResult, TuneError> {
        let best = |task: &Task| &results[&task.key()].best;
        let mut result = SizedResult {
            regions: network.tasks.iter().map(|task| Regions::from(best(task).clone())).collect(),
            trials: vec![0; network.tasks.len()],
            samples: Vec::new(),
        };
        let Some(ranges) = &network.ranges else { return Ok(result) };
        let started = Instant::now();
        let samples = ranges.signature.samples();
        let mut members = self.members(network, &samples);
        self.recall(&mut members)?;
        let (model, histories) = (&*self.model, &self.histories);
        members.par_iter_mut().for_each(|Member { position, sweep, .. }| {
            let task = &network.tasks[*position];
            histories
                .iter()
                .filter(|it| it.task.key() == task.key())
                .for_each(|it| sweep.propose(it, best(task), model));
        });
        self.overhead.searching += started.elapsed();
        self.try_doubts(&mut members, budget, stop)?;

        let typical = network.tasks.iter().map(|task| results[&task.key()].trials).sum();
        result.samples = samples.into_iter().map(|values| (values, 0)).collect();
        result.samples[0].1 = typical;
        for Member { position, sweep, .. } in &members {
            result.regions[*position] = sweep.regions();
            for point in &sweep.points {
                result.trials[*position] += point.trials;
                result.samples.iter_mut().filter(|it| it.0 == point.values).for_each(|it| it.1 += point.trials);
            }
        }
        Ok(result)
    }

    fn members(&self, network: &Network, samples: &[Vec<i64>]) -> Vec<Member> {
        let work_at = |values: &Vec<i64>| {
            let sized = network.at(values);
            let of_task = |(n, task): (usize, &Task)| f64::from(sized.weight(n)) * work(task);
            (values.clone(), Vec::from_iter(sized.tasks.iter().enumerate().map(of_task)))
        };
        let works: HashMap<Vec<i64>, Vec<f64>> = samples.par_iter().map(work_at).collect();
        let (model, histories) = (&*self.model, &self.histories);
        let member = |(position, task): (usize, &Task)| {
            let share = |values: &Vec<i64>| works[values][position] / works[values].iter().sum::<f64>();
            task.instance().filter(|_| samples.iter().any(|values| share(values) > NEGLIGIBLE))?;
            let sweep = Sweep::new(histories.iter().find(|it| it.task.key() == task.key())?, samples, model);
            Some(Member { position, shares: sweep.points.iter().map(|point| share(&point.values)).collect(), sweep })
        };
        network.tasks.par_iter().enumerate().filter_map(member).collect()
    }

    /// Takes in the records of earlier calls.
    fn recall(&self, members: &mut [Member]) -> Result<(), TuneError> {
        let points = members.iter_mut().flat_map(|member| &mut member.sweep.points[1..]);
        let mut points: HashMap<TaskKey, _> = points.map(|point| (point.task().key(), point)).collect();
        let machine = self.measurer.machine().key();
        let is_own = |record: &&Record| record.machine == machine && record.toolchain == *self.measurer.toolchain();
        Ok(self.writer.replay(&mut |records| {
            for record in records.iter().filter(is_own) {
                points.get_mut(&record.task).into_iter().for_each(|point| point.learn(record));
            }
        })?)
    }

    /// Gives each round to the task and the size where a wrong choice may cost the network most.
    fn try_doubts(&mut self, members: &mut [Member], budget: Budget, stop: &AtomicBool) -> Result<(), TuneError> {
        let mut trials: usize = members.iter().flat_map(|member| &member.sweep.points).map(|it| it.trials).sum();
        let mut is_catalogued = false;
        while !stop.load(Ordering::Relaxed) && budget.deadline.is_none_or(|deadline| Instant::now() < deadline) {
            let rounds = members.iter().enumerate().flat_map(|(n, Member { sweep, shares, .. })| {
                (0..shares.len())
                    .filter_map(move |at| sweep.round(at).map(|(round, hope)| (n, at, round, hope * shares[at])))
            });
            let Some((n, at, mut round, hope)) = rounds.max_by(|(.., a), (.., b)| a.total_cmp(b)) else { break };
            round.truncate(budget.trials.map_or(usize::MAX, |most| most.saturating_sub(trials)));
            if round.is_empty() || (budget.is_open() && hope < LEAST_HOPE) {
                break;
            }
            // The catalogue is written whole, so it gets all tasks at once.
            if !std::mem::replace(&mut is_catalogued, true) {
                let tried = members.iter().flat_map(|it| {
                    it.sweep
                        .points
                        .iter()
                        .enumerate()
                        .filter(|(at, _)| it.sweep.is_cheap(*at))
                        .map(|(_, point)| point.task().clone())
                });
                self.writer.add_catalog(&[], &tried.collect::<Vec<_>>())?;
            }
            let point = &mut members[n].sweep.points[at];
            let records = self.time_round(point.task(), round)?;
            records.iter().for_each(|record| point.learn(record));
            trials += records.len();
            self.pace.trials += records.len();
            self.writer.append(records)?;
        }
        Ok(())
    }

    fn time_round(&mut self, task: &Task, candidates: Vec<Schedule>) -> Result<Vec<Record>, TuneError> {
        let measurements = self.measurer.measure(&Batch {
            task,
            candidates: &candidates,
            best: None,
            weight_bytes: self.weight_bytes,
        })?;
        if measurements.len() != candidates.len() {
            return Err(TuneError::Miscount { found: measurements.len(), expected: candidates.len() });
        }
        let record = |(schedule, measurement)| Record {
            task: task.key(),
            schedule,
            machine: self.measurer.machine().key(),
            toolchain: self.measurer.toolchain().clone(),
            origin: Origin::Search,
            measurement,
        };
        Ok(candidates.into_iter().zip(measurements).map(record).collect())
    }
}
