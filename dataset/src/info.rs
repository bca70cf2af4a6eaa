//! A dataset's contents in numbers.

use std::collections::{BTreeMap, HashMap, HashSet};

use foresee_program::{Task, TaskKey};
use rayon::prelude::*;
use serde::Serialize;

use crate::error::Result;
use crate::noise::Differences;
use crate::{Dataset, Noise, Record, RecordIndex, RecordSource};

/// The noise of a task with more records than this on one machine is taken from a sample.
const MAX_RECORDS_FOR_NOISE: usize = 16_384;

/// How many records some part of a dataset has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Counts {
    /// Tasks that have records.
    pub tasks: usize,
    /// Records, failed ones included.
    pub records: usize,
    /// Records whose program failed.
    pub failed: usize,
}

/// The counts under each label, for each task.
#[derive(Default)]
struct Ledger(BTreeMap<String, HashMap<TaskKey, Counts>>);

impl Ledger {
    fn add(&mut self, label: impl ToString, records: &[&Record]) {
        let counts = self.0.entry(label.to_string()).or_default().entry(records[0].task).or_default();
        counts.tasks = 1;
        counts.records += records.len();
        counts.failed += records.iter().filter(|record| record.measurement.failure.is_some()).count();
    }

    fn totals(self) -> BTreeMap<String, Counts> {
        self.0.into_iter().map(|(label, tasks)| (label, total(tasks.values()))).collect()
    }
}

fn total<'a>(counts: impl Iterator<Item = &'a Counts>) -> Counts {
    counts.fold(Counts::default(), |sum, own| Counts {
        tasks: sum.tasks + own.tasks,
        records: sum.records + own.records,
        failed: sum.failed + own.failed,
    })
}

/// One size of one network.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct NetworkSize {
    /// Its [label](Dataset::label).
    pub name: String,
    /// The hash that all its sizes share, if it is known.
    pub graph: Option<String>,
    /// The sizes that its named dimensions were given.
    pub dims: BTreeMap<String, i64>,
    /// Its distinct tasks.
    pub tasks: usize,
}

/// Rows that nothing tells apart, such as those of generated tasks, count as one.
fn sizes(catalog: &Dataset) -> Vec<NetworkSize> {
    let mut tasks: BTreeMap<_, HashSet<TaskKey>> = BTreeMap::new();
    for network in catalog.networks() {
        let size = (catalog.label(network), network.graph.clone(), network.dims.clone());
        tasks.entry(size).or_default().extend(network.tasks.iter().map(|&(key, _)| key));
    }
    tasks.into_iter().map(|((name, graph, dims), keys)| NetworkSize { name, graph, dims, tasks: keys.len() }).collect()
}

/// A summary of a dataset.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Info {
    /// Tasks, with or without records.
    pub tasks: usize,
    /// Records, failed ones included.
    pub records: usize,
    /// Records whose program failed.
    pub failed: usize,
    /// The [hash](Dataset::hash) by which a bundle knows what it was trained on.
    pub hash: Option<String>,
    /// Every network, once for each size.
    pub networks: Vec<NetworkSize>,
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
        Info::of(self).expect("records in memory were checked, and need no reading")
    }
}

impl Info {
    /// Counts what `source` holds, a piece at a time.
    pub fn of(source: &dyn RecordSource) -> Result<Self> {
        let catalog = source.catalog();
        let machines: HashMap<_, _> = catalog
            .machines()
            .iter()
            .map(|machine| (machine.key(), format!("{} ({machine})", machine.key())))
            .collect();
        let [mut cores, mut by_machine, mut toolchains, mut origins, mut failures]: [Ledger; 5] = Default::default();
        fn labels(record: &Record) -> impl PartialEq {
            let failure = record.measurement.failure.as_ref().map(|failure| failure.kind);
            (record.task, &record.machine, &record.toolchain, record.origin, failure)
        }
        for wave in Vec::from_iter(0..source.pieces()).chunks(rayon::current_num_threads()) {
            let read = wave.par_iter().map(|&number| source.piece(number, &mut |_, _, _| true));
            let read: Vec<_> = read.collect::<Result<_>>()?;
            let records: Vec<&Record> = read.iter().flatten().map(|(_, record)| record).collect();
            for run in records.chunk_by(|a, b| labels(a) == labels(b)) {
                cores.add(catalog.task(run[0].task).map_or("", Task::core), run);
                by_machine.add(&machines[&run[0].machine], run);
                toolchains.add(&run[0].toolchain, run);
                origins.add(run[0].origin.name(), run);
                run[0].measurement.failure.iter().for_each(|failure| failures.add(failure.kind.name(), run));
            }
        }
        let tasks: HashMap<TaskKey, Counts> = cores.0.values().flatten().map(|(&key, &counts)| (key, counts)).collect();
        let mut networks: BTreeMap<String, HashSet<TaskKey>> = BTreeMap::new();
        for network in catalog.networks() {
            networks.entry(catalog.base_label(network)).or_default().extend(network.tasks.iter().map(|&(key, _)| key));
        }
        let of_tasks = |keys: HashSet<TaskKey>| total(keys.iter().filter_map(|key| tasks.get(key)));
        let index = RecordIndex::of(source)?;
        let mut differences = Differences::default();
        for excerpt in index.batches(|_| true, MAX_RECORDS_FOR_NOISE, 0) {
            differences.add(&excerpt?.dataset);
        }
        let Counts { records, failed, .. } = total(tasks.values());
        Ok(Self {
            tasks: catalog.tasks().len(),
            records,
            failed,
            hash: catalog.hash().map(String::from),
            networks: sizes(catalog),
            by_network: networks.into_iter().map(|(name, keys)| (name, of_tasks(keys))).collect(),
            by_core: cores.totals(),
            by_machine: by_machine.totals(),
            by_toolchain: toolchains.totals(),
            by_origin: origins.totals(),
            by_failure: failures.totals(),
            noise: differences.noise(),
        })
    }
}
