//! What a dataset holds besides tasks and machines.

use crate::{Measurement, Toolchain};
use foresee_featurize::{Definition, Features};
use foresee_program::{Machine, MachineKey, Schedule, Task, TaskKey, lower};
use serde::{Deserialize, Serialize};

/// Where a schedule came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    /// The task's default schedule.
    Default,
    /// Drawn at random from the search space.
    Random,
    /// Proposed by a search.
    Search,
}

impl Origin {
    pub(crate) const ALL: [Self; 3] = [Self::Default, Self::Random, Self::Search];

    /// The name under which it is stored.
    pub fn name(self) -> &'static str {
        match self {
            Self::Default => "default",
            Self::Random => "random",
            Self::Search => "search",
        }
    }
}

/// One schedule of one task, measured once.
#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    /// The task.
    pub task: TaskKey,
    /// The schedule.
    pub schedule: Schedule,
    /// The machine that ran it.
    pub machine: MachineKey,
    /// What compiled it.
    pub toolchain: Toolchain,
    /// Where the schedule came from.
    pub origin: Origin,
    /// The timings, or why there are none.
    pub measurement: Measurement,
}

impl Record {
    /// The median timing, or `None` for a failure and for an imported program that was never run.
    pub fn seconds(&self) -> Option<f64> {
        self.measurement.latency().map(|latency| latency.as_secs_f64())
    }

    /// Its features, unless its schedule does not lower. Another compiler may have run it past our own limits for a
    /// GPU, so those are not checked.
    pub fn features(&self, definition: Definition, task: &Task, machine: &Machine) -> Option<Features> {
        Some(definition.featurize(task, &lower(task, &self.schedule).ok()?, machine))
    }

    /// Whether it beat its task's best when the two were timed in turns, and so became the best.
    pub fn won(&self) -> bool {
        self.measurement.versus_best.is_some_and(|ratio| ratio < 1.0)
    }
}

/// The times of one task's records under one machine and toolchain, with the changes in the machine's speed taken
/// out: each ratio to the default kernel, times that kernel's median time. A record without a ratio keeps its own.
pub fn steady_seconds(records: &[&Record]) -> Vec<Option<f64>> {
    let default_time = |record: &&Record| Some(record.seconds()? / record.measurement.versus_default?);
    let mut default_times: Vec<f64> = records.iter().filter_map(default_time).collect();
    default_times.sort_by(f64::total_cmp);
    let typical = default_times.get(default_times.len() / 2);
    let steady = |record: &&Record| {
        let seconds = record.seconds()?;
        Some(record.measurement.versus_default.zip(typical).map_or(seconds, |(ratio, typical)| ratio * typical))
    };
    records.iter().map(steady).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::FailureKind;
    use std::time::Duration;

    #[test]
    fn a_slow_spell_does_not_make_a_program_look_slow() {
        let record = |measurement| Record {
            task: "1".parse().unwrap(),
            schedule: Schedule::direct(Vec::new()),
            machine: MachineKey("m".into()),
            toolchain: Toolchain { compiler: "cc".into(), codegen: 1 },
            origin: Origin::Random,
            measurement,
        };
        let timed = |seconds, versus_default| {
            record(Measurement {
                timings: vec![Duration::from_secs(seconds)],
                versus_default,
                ..Measurement::default()
            })
        };
        let crashed = record(Measurement::failed(FailureKind::Crash, ""));
        let records = [timed(4, Some(1.0)), timed(8, Some(2.0)), timed(6, Some(0.5)), timed(7, None), crashed];
        assert_eq!(steady_seconds(&records.each_ref()), [Some(4.0), Some(8.0), Some(2.0), Some(7.0), None]);
    }
}
