//! The records of one task, with repeated measurements of a program taken together.

use std::collections::{BTreeMap, HashMap};

use foresee_program::{Machine, Task};

use crate::{Dataset, Record, steady_seconds};

/// One schedule, and what all its records say.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct MeasuredProgram {
    /// The positions of its records among those given, oldest first.
    pub records: Vec<usize>,
    /// The median of their [`steady_seconds`] (of two, the lower), or `None` if most of them failed.
    pub seconds: Option<f64>,
}

/// The distinct programs among one task's records under one machine and toolchain, oldest first.
pub fn programs(records: &[&Record]) -> Vec<MeasuredProgram> {
    let mut known = HashMap::new();
    let mut all = Vec::new();
    for (position, record) in records.iter().enumerate() {
        let program = *known.entry(&record.schedule).or_insert(all.len());
        if program == all.len() {
            all.push(MeasuredProgram { records: Vec::new(), seconds: None });
        }
        all[program].records.push(position);
    }
    let steady = steady_seconds(records);
    for program in &mut all {
        let mut times: Vec<f64> = program.records.iter().map(|&n| steady[n].unwrap_or(f64::INFINITY)).collect();
        times.sort_by(f64::total_cmp);
        program.seconds = Some(times[(times.len() - 1) / 2]).filter(|time| time.is_finite() && *time > 0.0);
    }
    all
}

impl Dataset {
    /// A task's programs on a machine, apart for each toolchain, since their timings do not compare. Their records are
    /// positions in the whole dataset.
    pub fn comparable(&self, task: &Task, machine: &Machine) -> Vec<Vec<MeasuredProgram>> {
        let key = machine.key();
        let records = self.records();
        let mut by_toolchain: BTreeMap<_, Vec<usize>> = BTreeMap::new();
        for &position in self.positions_of(task.key()).iter().filter(|&&position| records[position].machine == key) {
            by_toolchain.entry(&records[position].toolchain).or_default().push(position);
        }
        let merge = |positions: Vec<usize>| {
            let mut programs = programs(&positions.iter().map(|&position| &records[position]).collect::<Vec<_>>());
            programs.iter_mut().flat_map(|program| &mut program.records).for_each(|own| *own = positions[*own]);
            programs
        };
        by_toolchain.into_values().map(merge).collect()
    }
}
