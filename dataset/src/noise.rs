//! How well repeated measurements of a program agree.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::{Dataset, Record, programs, steady_seconds};

/// A program within this factor of its task's best is one of the fast ones.
const FAST: f64 = 1.25;

/// How far apart the last two records of a program are: the longer time over the shorter, less one.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Spread {
    /// Programs that were measured more than once.
    pub programs: usize,
    /// Half of them differ by no more than this.
    pub median: f64,
    /// Nine in ten do.
    pub p90: f64,
}

impl Spread {
    fn of(mut differences: Vec<f64>) -> Option<Self> {
        differences.sort_by(f64::total_cmp);
        let programs = differences.len();
        Some(Self { programs, median: *differences.get(programs / 2)?, p90: differences[programs * 9 / 10] })
    }
}

/// The noise of one machine's records.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Noise {
    /// Of programs within 25% of their task's best.
    pub fast: Option<Spread>,
    /// Of the others.
    pub slow: Option<Spread>,
}

/// The differences of fast and of slow programs, for each machine's key.
#[derive(Default)]
pub(crate) struct Differences(BTreeMap<String, [Vec<f64>; 2]>);

impl Differences {
    /// Takes in the repeated programs of some tasks.
    pub fn add(&mut self, dataset: &Dataset) {
        let mut groups: BTreeMap<_, Vec<&Record>> = BTreeMap::new();
        for record in dataset.records() {
            groups.entry((&record.machine, record.task, &record.toolchain)).or_default().push(record);
        }
        for ((machine, ..), records) in groups {
            let steady = steady_seconds(&records);
            let programs = programs(&records);
            let best = programs.iter().filter_map(|program| program.seconds).fold(f64::INFINITY, f64::min);
            for program in programs {
                // A program is often repeated because its first timing stood out, so later ones are the fairer pair.
                if let ([.., one, other], Some(seconds)) = (&program.records[..], program.seconds)
                    && let (Some(one), Some(other)) = (steady[*one], steady[*other])
                {
                    let difference = one.max(other) / one.min(other).max(1e-9) - 1.0;
                    self.0.entry(machine.0.clone()).or_default()[usize::from(seconds > best * FAST)].push(difference);
                }
            }
        }
    }

    /// The noise of each machine that has repeated measurements.
    pub fn noise(self) -> BTreeMap<String, Noise> {
        let noise = |[fast, slow]: [Vec<f64>; 2]| Noise { fast: Spread::of(fast), slow: Spread::of(slow) };
        self.0.into_iter().map(|(machine, differences)| (machine, noise(differences))).collect()
    }
}
