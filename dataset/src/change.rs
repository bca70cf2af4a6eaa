//! Telling the user which stored records come from another machine or toolchain.

use std::collections::BTreeSet;

use foresee_program::{Machine, MachineKey};

use crate::error::Result;
use crate::{DatasetWriter, Record, Toolchain};

impl DatasetWriter {
    /// Says which records come from another machine or toolchain than these, if any do.
    pub fn notice_of_change(&self, machine: &Machine, toolchain: &Toolchain) -> Result<Option<String>> {
        let key = machine.key();
        let mut count = 0;
        let mut machines = BTreeSet::<MachineKey>::new();
        let mut toolchains = BTreeSet::new();
        self.replay(&mut |records| {
            for Record { machine: other, toolchain: by, .. } in records {
                machines.extend((*other != key).then(|| other.clone()));
                toolchains.extend((by != toolchain).then(|| by.clone()));
                count += usize::from(*other != key || by != toolchain);
            }
        })?;
        let others = machines.iter().filter_map(|other| self.dataset().machine(other));
        let before = match &Vec::from_iter(others)[..] {
            [] => None,
            [other] => Some(format!("{} ({other})", other.key())),
            several => Some(format!("one of {} that `dataset info` lists,", several.len())),
        };
        let changes: Vec<String> = (before.into_iter())
            .map(|before| format!("the machine was {before} and is {key} ({machine})"))
            .chain(toolchains.into_iter().map(|other| format!("the toolchain was ({other}) and is ({toolchain})")))
            .collect();
        let notice = || format!("{count} stored records do not count towards the budget: {}", changes.join("; "));
        Ok((count > 0).then(notice))
    }
}
