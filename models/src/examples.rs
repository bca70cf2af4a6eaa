//! A dataset's records as groups of featurized programs.

use std::collections::{BTreeMap, HashSet};

use foresee_dataset::{Dataset, Record, steady_seconds};
use foresee_featurize::{Features, featurize_schedule};
use foresee_program::{Machine, Schedule, Task};
use rayon::prelude::*;

use crate::error::{ModelError, Result};
use crate::{Group, Sample};

/// The machine that `wanted` names by the start of its key or by part of its description. Without a name, the only
/// machine that has records, or else `preferred`.
pub(crate) fn choose_machine<'a>(
    dataset: &'a Dataset,
    wanted: Option<&str>,
    preferred: Option<&Machine>,
) -> Result<Option<&'a Machine>> {
    let used: HashSet<_> = dataset.records().iter().map(|record| &record.machine).collect();
    let machines: Vec<&Machine> = dataset.machines().iter().filter(|machine| used.contains(&machine.key())).collect();
    let describe = |machines: &[&Machine]| machines.iter().map(|it| format!("{} ({it})", it.key())).collect();
    let matches = |machine: &&Machine| match wanted {
        Some(wanted) => {
            machine.key().0.starts_with(wanted) || machine.to_string().to_lowercase().contains(&wanted.to_lowercase())
        }
        None => preferred.is_none_or(|preferred| *machine == preferred || !machines.contains(&preferred)),
    };
    match (&machines.iter().copied().filter(matches).collect::<Vec<_>>()[..], wanted) {
        ([], Some(wanted)) if !machines.is_empty() => {
            Err(ModelError::UnknownMachine { wanted: wanted.into(), known: describe(&machines) })
        }
        ([], _) => Ok(None),
        ([machine], _) => Ok(Some(machine)),
        (several, _) => Err(ModelError::SeveralMachines(describe(several))),
    }
}

/// A task's records on a machine, apart for each toolchain, since their timings do not compare.
pub(crate) fn comparable<'a>(dataset: &'a Dataset, task: &Task, machine: &Machine) -> Vec<Vec<&'a Record>> {
    let key = machine.key();
    let mut by_toolchain: BTreeMap<_, Vec<&Record>> = BTreeMap::new();
    for record in dataset.records_of(task.key()).filter(|record| record.machine == key) {
        by_toolchain.entry(&record.toolchain).or_default().push(record);
    }
    by_toolchain.into_values().collect()
}

/// A [`Group`] that owns its features.
pub(crate) struct Examples<'a> {
    pub task: &'a Task,
    pub schedules: Vec<&'a Schedule>,
    pub features: Vec<Features>,
    pub seconds: Vec<Option<f64>>,
}

impl<'a> Examples<'a> {
    /// Leaves out the schedules that do not lower, which a model is never asked about. Gives nothing unless two of
    /// the others differ in their result.
    pub fn new(task: &'a Task, records: &[&'a Record], machine: &Machine) -> Option<Self> {
        let example = |(record, seconds): (&&'a Record, Option<f64>)| {
            let seconds = seconds.filter(|&seconds| seconds > 0.0);
            Some((&record.schedule, (featurize_schedule(task, &record.schedule, machine).ok()?, seconds)))
        };
        let (schedules, (features, seconds)): (Vec<_>, (Vec<_>, Vec<_>)) =
            records.par_iter().zip(steady_seconds(records)).filter_map(example).unzip();
        seconds.windows(2).any(|pair| pair[0] != pair[1]).then_some(Self { task, schedules, features, seconds })
    }

    pub fn group(&self) -> Group<'_> {
        let samples = self.features.iter().zip(&self.seconds).map(|(features, &seconds)| Sample { features, seconds });
        Group { task: self.task, samples: samples.collect() }
    }
}
