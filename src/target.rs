//! The machine that a command measures on.

use crate::Error;
use foresee_measure::{Compiler, LocalMeasurer, host_isas, host_machine};
use foresee_program::{Isa, Machine};

/// Which part of this machine to use.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Target {
    /// By default, one for each physical core within the CPU mask and the cgroup's quota.
    pub threads: Option<usize>,
    /// By default, the widest vectors that the CPU has.
    pub isa: Option<Isa>,
}

impl Target {
    /// The description that records and bundles carry.
    pub fn machine(self) -> Result<Machine, Error> {
        if self.threads.is_some_and(|threads| !(1..=Machine::MAX_THREADS).contains(&threads)) {
            return Err(Error::Request(format!("the thread count must be from 1 to {}", Machine::MAX_THREADS)));
        }
        let mut machine = host_machine(self.threads);
        machine.isa = self.isa.unwrap_or(machine.isa);
        if !host_isas().contains(&machine.isa) {
            return Err(Error::Request(format!("this CPU ({}) does not have {}", machine.cpu, machine.isa)));
        }
        Ok(machine)
    }

    pub(crate) fn measurer(self, seed: u64) -> Result<LocalMeasurer, Error> {
        Ok(LocalMeasurer::new(self.machine()?, Compiler::find()?, seed)?)
    }
}
