//! A dataset's contents in numbers.

use std::collections::{BTreeMap, HashSet};

use foresee_program::TaskKey;
use serde::Serialize;

use crate::{Dataset, Noise, Record};

/// How many records some part of a dataset has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Counts {
    /// Tasks that have records.
    pub tasks: usize,
    /// Records, failed ones included.
    pub records: usize,
    /// Records with no timing.
    pub failed: usize,
}

impl Counts {
    fn of<'a>(records: impl IntoIterator<Item = &'a Record>) -> Self {
        let (mut tasks, mut counts) = (HashSet::new(), Self::default());
        for record in records {
            counts.tasks += usize::from(tasks.insert(record.task));
            counts.records += 1;
            counts.failed += usize::from(record.seconds().is_none());
        }
        counts
    }
}

/// A summary of a dataset.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Info {
    /// Tasks, with or without records.
    pub tasks: usize,
    /// Records, failed ones included.
    pub records: usize,
    /// Records with no timing.
    pub failed: usize,
    /// By network, over all its sizes. A task that two networks share counts for both.
    pub by_network: BTreeMap<String, Counts>,
    /// By core operator.
    pub by_core: BTreeMap<String, Counts>,
    /// By machine: its key, then its description.
    pub by_machine: BTreeMap<String, Counts>,
    /// By toolchain.
    pub by_toolchain: BTreeMap<String, Counts>,
    /// By where the schedule came from.
    pub by_origin: BTreeMap<String, Counts>,
    /// By kind of failure.
    pub by_failure: BTreeMap<String, Counts>,
    /// For each machine that has repeated measurements, by its key.
    pub noise: BTreeMap<String, Noise>,
}

impl Dataset {
    /// Counts what the dataset holds.
    pub fn info(&self) -> Info {
        let mut networks: BTreeMap<&str, HashSet<TaskKey>> = BTreeMap::new();
        for network in self.networks() {
            networks.entry(&network.name).or_default().extend(network.tasks.iter().map(|&(key, _)| key));
        }
        let of_tasks = |tasks: HashSet<TaskKey>| Counts::of(tasks.into_iter().flat_map(|key| self.records_of(key)));
        let machines: BTreeMap<_, _> =
            self.machines().iter().map(|machine| (machine.key(), format!("{} ({machine})", machine.key()))).collect();
        let Counts { records, failed, .. } = Counts::of(self.records());
        Info {
            tasks: self.tasks().len(),
            records,
            failed,
            by_network: networks.into_iter().map(|(name, tasks)| (name.into(), of_tasks(tasks))).collect(),
            by_core: self.count_by(|record| Some(self.task(record.task)?.core())),
            by_machine: self.count_by(|record| machines.get(&record.machine)),
            by_toolchain: self.count_by(|record| Some(&record.toolchain)),
            by_origin: self.count_by(|record| Some(record.origin.name())),
            by_failure: self.count_by(|record| Some(record.measurement.failure.as_ref()?.kind.name())),
            noise: self.noise(),
        }
    }

    fn count_by<'a, K: Ord + ToString>(&'a self, label: impl Fn(&'a Record) -> Option<K>) -> BTreeMap<String, Counts> {
        let mut groups: BTreeMap<K, Vec<&Record>> = BTreeMap::new();
        for (label, record) in self.records().iter().filter_map(|record| Some((label(record)?, record))) {
            groups.entry(label).or_default().push(record);
        }
        groups.into_iter().map(|(label, records)| (label.to_string(), Counts::of(records))).collect()
    }
}
