//! A few measured programs that a bundle carries, so that it can show its accuracy without its dataset.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::time::Duration;

use foresee_dataset::{Dataset, FailureKind, Measurement, Origin, Prediction, Record, StoredNetwork, Toolchain};
use foresee_featurize::Features;
use foresee_program::{Machine, Schedule, Task};
use serde::{Deserialize, Serialize};

use crate::error::{ModelError, Result};
use crate::examples::{Examples, spread};
use crate::gbdt::Gbdt;
use crate::{Bundle, packed};

const TASKS: usize = 24;
const PROGRAMS: usize = 120;
/// Of a family that the sample lacks, so many tasks and programs are kept without times, for up to so many families.
const UNTIMED_TASKS: usize = 4;
const UNTIMED_PROGRAMS: usize = 16;
const UNTIMED_FAMILIES: usize = 32;

#[derive(Serialize, Deserialize)]
struct Scored {
    schedule: Schedule,
    origin: Origin,
    seconds: Option<f64>,
    score: f32,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    machine: Machine,
    held_aside: bool,
    tasks: Vec<(Task, Vec<Scored>)>,
    #[serde(default)]
    untimed: Vec<UntimedPrograms>,
}

/// Some programs of one task.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct UntimedPrograms {
    /// The task.
    pub task: Task,
    /// The machine that they are for.
    pub machine: Machine,
    /// The programs.
    pub schedules: Vec<Schedule>,
}

/// Programs of a bundle's training data, with its scores for them.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ValidationSample {
    /// The programs, with one record each.
    pub dataset: Dataset,
    /// One for each record.
    pub predictions: Vec<Prediction>,
    /// Whether these were validation tasks, scored before the bundle learnt from them.
    pub held_aside: bool,
    /// Programs of the other families, which show what the bundle goes by there.
    pub untimed: Vec<UntimedPrograms>,
}

impl Bundle {
    /// Some programs from `groups` of each family that is not `covered`. The largest groups have the widest choice.
    fn untimed_programs(&self, groups: &[&Examples], covered: &BTreeSet<String>) -> Vec<UntimedPrograms> {
        let mut families: BTreeMap<String, Vec<&Examples>> = BTreeMap::new();
        groups.iter().for_each(|it| families.entry(self.rule.family(it.task)).or_default().push(it));
        families.retain(|family, _| !covered.contains(family));
        let mut untimed = Vec::new();
        for mut groups in families.into_values().take(UNTIMED_FAMILIES) {
            groups.sort_by_key(|it| std::cmp::Reverse(it.len()));
            for examples in groups.into_iter().take(UNTIMED_TASKS) {
                let spaced = (0..examples.len()).step_by(examples.len().div_ceil(UNTIMED_PROGRAMS));
                let schedules = spaced.map(|n| examples.record(n).schedule.clone()).collect();
                untimed.push(UntimedPrograms {
                    task: examples.task.clone(),
                    machine: examples.machine.clone(),
                    schedules,
                });
            }
        }
        untimed
    }

    /// The packed validation sample of some of `groups` that were measured on the bundle's machine, as it scores them
    /// now. Families that those lack come from `learnt`.
    pub(crate) fn draw_validation_sample(
        &self,
        groups: &[&Examples],
        held_aside: bool,
        learnt: &[&Examples],
    ) -> Option<Vec<u8>> {
        let own = groups.iter().filter(|it| *it.machine == self.machine).collect();
        let mut tasks: Vec<(Task, Vec<Scored>)> = Vec::new();
        for examples in spread(own, TASKS, |it| it.task) {
            let scores = self.frozen_scores(&self.rule.family(examples.task), &examples.all_features());
            let scored = |n: usize| {
                let Record { schedule, origin, .. } = examples.record(n);
                let seconds = examples.programs[n].seconds;
                Scored { schedule: schedule.clone(), origin: *origin, seconds, score: scores[n] }
            };
            let count = examples.len().min(PROGRAMS);
            // Each toolchain of a task is a group of its own.
            if tasks.iter().all(|(task, _)| task.key() != examples.task.key()) {
                tasks.push((examples.task.clone(), (0..count).map(|n| scored(n * examples.len() / count)).collect()));
            }
        }
        let untimed = self.untimed_programs(learnt, &tasks.iter().map(|(task, _)| self.rule.family(task)).collect());
        let stored = Stored { machine: self.machine.clone(), held_aside, tasks, untimed };
        packed::pack(&stored).ok().filter(|_| !stored.tasks.is_empty())
    }

    /// Gives trees that were stored without covers and gains those of the validation sample.
    pub(crate) fn fill_evidence(&mut self) {
        let own_trees = self.families.values().flat_map(|family| [&family.pretrained, &family.online]);
        if !own_trees.chain([&self.fallback]).any(Gbdt::lacks_evidence) {
            return;
        }
        // A damaged sample is an error only for the report, which cannot do without it.
        let stored = self.validation_sample.as_ref().and_then(|content| packed::unpack::<Stored>(content).ok());
        let mut programs: Vec<(String, Features)> = Vec::new();
        if let Some(Stored { machine, tasks, .. }) = &stored {
            for (task, scored) in tasks {
                let schedules: Vec<Schedule> = scored.iter().map(|it| it.schedule.clone()).collect();
                let features = self.definition.featurize_all(task, &schedules, machine).into_iter().flatten();
                programs.extend(features.map(|features| (self.rule.family(task), features)));
            }
        }
        let rows = |family: Option<&String>| -> Vec<&[f32]> {
            let own = programs.iter().filter(|program| family.is_none_or(|family| *family == program.0));
            own.flat_map(|program| program.1.rows()).collect()
        };
        self.fallback.fill_evidence(&rows(None));
        for (name, family) in &mut self.families {
            family.pretrained.fill_evidence(&rows(Some(name)));
            family.online.fill_evidence(&rows(Some(name)));
        }
    }

    /// What [`train`](crate::train) kept to show the bundle's accuracy. One that was only ever fine-tuned has nothing.
    pub fn validation_sample(&self) -> Result<Option<ValidationSample>> {
        let Some(content) = &self.validation_sample else { return Ok(None) };
        let Stored { machine, held_aside, tasks, untimed } = packed::unpack(content)
            .map_err(|cause| ModelError::corrupt(Path::new("the bundle's validation sample"), cause))?;
        let mut records = Vec::new();
        let mut predictions = Vec::new();
        let programs = tasks.iter().flat_map(|(task, programs)| programs.iter().map(move |program| (task, program)));
        for (record, (task, &Scored { ref schedule, origin, seconds, score })) in programs.enumerate() {
            let measurement = match seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()) {
                Some(timing) => Measurement { timings: vec![timing], ..Measurement::default() },
                None => Measurement::failed(FailureKind::Crash, "it failed when it was measured"),
            };
            let family = self.rule.family(task);
            let task = task.key();
            let schedule = schedule.clone();
            let toolchain = Toolchain { compiler: "unknown".into(), codegen: 0 };
            records.push(Record { task, schedule, machine: machine.key(), toolchain, origin, measurement });
            predictions.push(Prediction { record, program: record, task, family, weight: 1.0, origin, seconds, score });
        }
        let tasks: Vec<Task> = tasks.into_iter().map(|(task, _)| task).collect();
        let network = StoredNetwork::new("specimen", tasks.iter().map(|it| (it.key(), 1)).collect());
        let dataset = Dataset::new(tasks, vec![network], vec![machine], records)?;
        Ok(Some(ValidationSample { dataset, predictions, held_aside, untimed }))
    }
}
