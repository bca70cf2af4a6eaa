//! The best schedules that a bundle has seen, and which of them suit a new task.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use foresee_dataset::{Dataset, MeasuredProgram, Origin, Record};
use foresee_program::{Machine, MachineKey, Schedule, Stage, Task, TaskKey};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3;

use crate::{CompilerServices, Suggestion};

/// The schedules that are kept for one task on one machine, and how much slower than its best they may be.
const KEPT: usize = 3;
const MAX_SLOWDOWN: f64 = 1.15;
/// The most tasks that one training stores schedules for.
pub(crate) const MAX_TASKS: usize = 2048;
/// The most in a bundle. Tuning and adapting have room of their own, and so push out nothing that was pretrained.
const ROOM: usize = 2 * MAX_TASKS;
/// The stored tasks that a new one takes schedules from.
const NEAREST: usize = 8;
/// What other differences count for, where an extent of e times the size counts 1.
const OTHER_FUSION: f64 = 0.3;
const OTHER_MACHINE: f64 = 0.2;
const OTHER_VECTORS: f64 = 1.5;
const RUNNER_UP: f64 = 0.6;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Kept {
    schedule: Schedule,
    /// Its time over the default kernel's, which compares between runs.
    versus_default: f64,
}

/// One task on one machine, with its fastest schedules, the best first.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct TaskSchedules {
    task: Task,
    machine: Machine,
    best: Vec<Kept>,
}

impl TaskSchedules {
    pub fn single(task: &Task, machine: &Machine, schedule: &Schedule, versus_default: f64) -> Self {
        let best = vec![Kept { schedule: schedule.clone(), versus_default }];
        Self { task: task.clone(), machine: machine.clone(), best }
    }

    /// The fastest of `programs`, no two of them with one outline. Of a tuner's records, the last to beat the best
    /// comes first, or else the default, since it was timed against its rivals, where the shortest timing is partly
    /// luck.
    pub fn of(
        dataset: &Dataset,
        task: &Task,
        machine: &Machine,
        programs: &[MeasuredProgram],
        services: &dyn CompilerServices,
    ) -> Option<Self> {
        let records = dataset.records();
        let mut ranked: Vec<(f64, &MeasuredProgram)> =
            programs.iter().filter_map(|it| Some((it.seconds?, it))).collect();
        ranked.sort_by(|a, b| a.0.total_cmp(&b.0));
        let won = |&n: &usize| records[n].won();
        let last_win = |n: usize| Some((ranked[n].1.records.iter().copied().rfind(won)?, n));
        let any = |n: usize, test: fn(&Record) -> bool| ranked[n].1.records.iter().any(|&at| test(&records[at]));
        let challenged = (0..ranked.len()).any(|n| any(n, |record| record.measurement.versus_best.is_some()));
        let unbeaten = (0..ranked.len()).find(|&n| challenged && any(n, |record| record.origin == Origin::Default));
        let champion = (0..ranked.len()).filter_map(last_win).max().map(|(_, n)| n).or(unbeaten).unwrap_or(0);
        ranked.get_mut(..=champion)?.rotate_right(1);

        let outline = services.outliner(task, machine);
        let mut outlines = HashSet::new();
        let (least, first) = ranked[0];
        let ratio = records[first.records[0]].measurement.versus_default.filter(|ratio| ratio.is_normal());
        let keep = |&(seconds, program): &(f64, &MeasuredProgram)| {
            let schedule = &records[program.records[0]].schedule;
            let versus_default = ratio.unwrap_or(1.0) * (seconds / least).max(1.0);
            let differs = outline(schedule).is_none_or(|outline| outlines.insert(outline));
            differs.then(|| Kept { schedule: schedule.clone(), versus_default })
        };
        let best = ranked.iter().take_while(|it| it.0 <= least * MAX_SLOWDOWN).filter_map(keep).take(KEPT).collect();
        Some(Self { task: task.clone(), machine: machine.clone(), best })
    }

    /// How unlike `task` on `machine` this is; 0 if it is the same, and nothing if it has another kind of core.
    fn distance(&self, task: &Task, machine: &Machine) -> Option<f64> {
        let own = self.task.core_stage()?;
        let other = task.core_stage()?;
        let extents = |stage: &Stage| [&stage.shape[..], stage.reduce_extents()].concat();
        let ranks = |stage: &Stage| (stage.shape.len(), stage.reduce_extents().len());
        let apart = |a: f64, b: f64| (a / b).ln().abs();
        (self.machine.is_same_kind(machine) && self.task.core() == task.core() && ranks(own) == ranks(other)).then(
            || {
                let sizes: f64 =
                    extents(own).into_iter().zip(extents(other)).map(|(a, b)| apart(a as f64, b as f64)).sum();
                let differences = [
                    (self.task.key() != task.key(), OTHER_FUSION),
                    (self.machine != *machine, OTHER_MACHINE),
                    (self.machine.isa != machine.isa, OTHER_VECTORS),
                ];
                let threads = apart(self.machine.threads.max(1) as f64, machine.threads.max(1) as f64) / 2.0;
                sizes + threads + differences.iter().filter(|it| it.0).map(|it| it.1).sum::<f64>()
            },
        )
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(into = "Vec<Arc<TaskSchedules>>", from = "Vec<Arc<TaskSchedules>>")]
pub(crate) struct StoredSchedules(BTreeMap<(TaskKey, MachineKey), Arc<TaskSchedules>>);

impl From<StoredSchedules> for Vec<Arc<TaskSchedules>> {
    fn from(stored_schedules: StoredSchedules) -> Self {
        stored_schedules.0.into_values().collect()
    }
}

impl From<Vec<Arc<TaskSchedules>>> for StoredSchedules {
    fn from(all: Vec<Arc<TaskSchedules>>) -> Self {
        Self(all.into_iter().map(|it| ((it.task.key(), it.machine.key()), it)).collect())
    }
}

impl StoredSchedules {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn tasks(&self) -> impl Iterator<Item = (&Task, &Machine)> {
        self.0.values().map(|it| (&it.task, &it.machine))
    }

    /// Adds each schedule's task, machine and ratio to `hash`. Measured ratios tell schedules apart, and hash faster.
    pub fn add_to_hash(&self, hash: &mut Xxh3) {
        for ((task, machine), stored) in &self.0 {
            hash.update(&task.bits().to_le_bytes());
            hash.update(machine.0.as_bytes());
            stored.best.iter().for_each(|kept| hash.update(&kept.versus_default.to_le_bytes()));
        }
    }

    pub fn retain(&mut self, keep: impl Fn(&Task, &Machine) -> bool) {
        self.0.retain(|_, it| keep(&it.task, &it.machine));
    }

    /// Of a task that is here already, the faster schedules stay. Past `ROOM`, older tasks make room, in the order
    /// of their keys, which is a random one.
    pub fn extend(&mut self, added: Vec<TaskSchedules>) {
        let mut new = Self::default();
        for mut of_task in added {
            let key = (of_task.task.key(), of_task.machine.key());
            let earlier = new.0.remove(&key).or_else(|| self.0.remove(&key));
            for kept in earlier.iter().flat_map(|earlier| &earlier.best) {
                if of_task.best.iter().all(|own| own.schedule != kept.schedule) {
                    of_task.best.push(kept.clone());
                }
            }
            of_task.best.sort_by(|a, b| a.versus_default.total_cmp(&b.versus_default));
            of_task.best.truncate(KEPT);
            new.0.insert(key, Arc::new(of_task));
        }
        self.0 = new.0.into_iter().chain(std::mem::take(&mut self.0)).take(ROOM).collect();
    }

    /// The schedules of the tasks most like `task`, the most promising first.
    pub fn suggest(&self, task: &Task, machine: &Machine) -> Vec<Suggestion> {
        let mut near: Vec<_> = self.0.values().filter_map(|it| Some((it.distance(task, machine)?, it))).collect();
        near.sort_by(|a, b| a.0.total_cmp(&b.0));
        let mut all = Vec::new();
        for (distance, stored) in near.into_iter().take(NEAREST) {
            for (rank, kept) in stored.best.iter().enumerate() {
                let suggestion = Suggestion {
                    task: stored.task.clone(),
                    machine: stored.machine.clone(),
                    schedule: kept.schedule.clone(),
                };
                all.push((distance + RUNNER_UP * rank as f64, suggestion));
            }
        }
        all.sort_by(|a, b| a.0.total_cmp(&b.0));
        all.into_iter().map(|(_, suggestion)| suggestion).collect()
    }
}
