//! Recognizing the records that a dataset has already, so that adding from the same place twice adds nothing.

use std::collections::{BTreeSet, HashMap};
use std::hash::{Hash, Hasher};

use foresee_program::{MachineKey, TaskKey};
use rayon::prelude::*;
use xxhash_rust::xxh3::Xxh3;

use crate::error::Result;
use crate::{Record, RecordIndex, RecordSource};

/// Two measurements of one program differ in their timings, so only a copy of a record has its fingerprint.
fn fingerprint(Record { schedule, toolchain, measurement, .. }: &Record) -> u64 {
    let mut hasher = Xxh3::new();
    let failure = measurement.failure.as_ref().map(|failure| failure.kind);
    (schedule, toolchain, &measurement.timings, measurement.reference, failure).hash(&mut hasher);
    hasher.finish()
}

enum Group {
    /// Not read yet from these pieces.
    OnDisk(Vec<usize>),
    /// How many stored records of each fingerprint have not met their copy.
    Unmatched(HashMap<u64, u32>),
}

/// What a dataset holds. Each stored record stands for one copy, so a record that is offered twice is added twice.
///
/// It keeps a fingerprint of each record of a task and machine from when they are first asked about until all have met
/// their copies.
pub struct Held<'a> {
    source: &'a dyn RecordSource,
    groups: HashMap<(TaskKey, MachineKey), Group>,
}

impl<'a> Held<'a> {
    /// For the records of `source`.
    pub fn new(source: &'a dyn RecordSource) -> Result<Self> {
        let index = RecordIndex::of(source)?;
        let groups = index.tallies().iter().map(|it| ((it.task, it.machine.clone()), Group::OnDisk(it.pieces())));
        Ok(Self { source, groups: groups.collect() })
    }

    /// For each of `offered`, whether it is a copy of a stored record that has not met one yet.
    pub fn recognize(&mut self, offered: &[&Record]) -> Result<Vec<bool>> {
        if self.groups.is_empty() {
            return Ok(vec![false; offered.len()]);
        }
        let group_of = |record: &Record| (record.task, record.machine.clone());
        self.load(offered.iter().map(|record| group_of(record)).collect())?;
        let fingerprints: Vec<u64> = offered.par_iter().map(|record| fingerprint(record)).collect();
        let mut take = |record: &Record, fingerprint: u64| {
            let Group::Unmatched(counts) = self.groups.get_mut(&group_of(record))? else { return None };
            let count = counts.remove(&fingerprint)?;
            counts.extend((count > 1).then(|| (fingerprint, count - 1)));
            if counts.is_empty() {
                self.groups.remove(&group_of(record));
            }
            Some(())
        };
        Ok(offered.iter().zip(fingerprints).map(|(record, fingerprint)| take(record, fingerprint).is_some()).collect())
    }

    fn load(&mut self, wanted: BTreeSet<(TaskKey, MachineKey)>) -> Result<()> {
        let mut pieces = BTreeSet::new();
        let mut loading = HashMap::<TaskKey, Vec<MachineKey>>::new();
        for key in wanted {
            if let Some(group) = self.groups.get_mut(&key)
                && let Group::OnDisk(own) = group
            {
                pieces.extend(own.iter().copied());
                *group = Group::Unmatched(HashMap::new());
                loading.entry(key.0).or_default().push(key.1);
            }
        }
        let source = self.source;
        let read = |&number: &usize| {
            let records = source.piece(number, &mut |task, machine, _| {
                loading.get(&task).is_some_and(|machines| machines.iter().any(|own| own.0 == machine))
            })?;
            Ok(records.into_iter().map(|(_, it)| (fingerprint(&it), (it.task, it.machine))).collect::<Vec<_>>())
        };
        for wave in Vec::from_iter(pieces).chunks(2 * rayon::current_num_threads()) {
            for (fingerprint, key) in wave.par_iter().map(read).collect::<Result<Vec<_>>>()?.into_iter().flatten() {
                if let Some(Group::Unmatched(counts)) = self.groups.get_mut(&key) {
                    *counts.entry(fingerprint).or_default() += 1;
                }
            }
        }
        Ok(())
    }
}
