//! Adding one dataset to another.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};

use crate::error::Result;
use crate::{Dataset, DatasetWriter, Record};

/// Two measurements of one program differ in their timings, so only a copy of a record has its fingerprint.
fn fingerprint(Record { task, schedule, machine, toolchain, measurement, .. }: &Record) -> [u64; 2] {
    let failure = measurement.failure.as_ref().map(|failure| failure.kind);
    [0u8, 1].map(|salt| {
        let mut hasher = DefaultHasher::new();
        (salt, task, schedule, machine, toolchain, &measurement.timings, measurement.reference, failure)
            .hash(&mut hasher);
        hasher.finish()
    })
}

impl DatasetWriter {
    /// Stores what `other` has and this dataset lacks, and gives the number of records among that.
    pub fn merge(&mut self, other: &Dataset) -> Result<usize> {
        other.machines().iter().try_for_each(|machine| self.add_machine(machine))?;
        other.networks().iter().try_for_each(|network| self.add_tasks(network.clone(), other.tasks()))?;
        let mut held = HashSet::new();
        self.replay(&mut |records| held.extend(records.iter().map(fingerprint)))?;
        let new: Vec<&Record> = other.records().iter().filter(|record| !held.contains(&fingerprint(record))).collect();
        for part in new.chunks(crate::writer::FULL_PART) {
            self.append(part.iter().copied().cloned().collect())?;
        }
        self.compact().map(|()| new.len())
    }
}
