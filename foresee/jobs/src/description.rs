//! The file that describes a machine, so that a library can be built for it elsewhere.

use crate::error::{At, Error};
use crate::manifest;
use crate::ownership::check_json;
use foresee_dataset::replace_file;
use foresee_measure::{host_isas, host_machine};
use foresee_program::{Isa, Machine};
use serde::{Deserialize, Serialize};
use std::env::consts::{ARCH, OS};
use std::path::Path;

/// The sizes that a cache may claim.
const CACHE_BYTES: std::ops::RangeInclusive<u64> = 1 << 10..=1 << 40;

/// What `foresee doctor --save` writes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct MachineFile {
    /// `x86_64` or `aarch64`.
    pub architecture: String,
    /// Such as `linux`.
    pub system: String,
    /// Its processor and threads, with their probes.
    pub machine: Machine,
}

impl MachineFile {
    /// The description of `machine`, which is this one.
    pub fn here(machine: Machine) -> Self {
        Self { architecture: ARCH.into(), system: OS.into(), machine }
    }

    fn fault(&self) -> Option<&'static str> {
        let Machine { isa, l1_bytes, l2_bytes, l3_bytes, threads, gpu, .. } = &self.machine;
        let has_isa = match isa {
            Isa::Baseline => ["x86_64", "aarch64"].contains(&&*self.architecture),
            Isa::Avx2 | Isa::Avx512 => self.architecture == "x86_64",
            Isa::Neon => self.architecture == "aarch64",
        };
        let faults = [
            (gpu.is_some(), "only a CPU can be built for elsewhere"),
            (!has_isa, "its architecture must be x86_64 or aarch64, and have its instruction set"),
            (!(1..=Machine::MAX_THREADS).contains(threads), "its threads must be from 1 to 1024"),
            (
                ![l1_bytes, l2_bytes, l3_bytes].iter().all(|it| CACHE_BYTES.contains(it)),
                "a cache has an impossible size",
            ),
        ];
        faults.into_iter().find_map(|(holds, fault)| holds.then_some(fault))
    }

    pub(crate) fn check(&self) -> Result<(), String> {
        self.fault().map_or(Ok(()), |fault| Err(fault.into()))
    }

    /// Reads the file at `path`.
    pub fn read(path: &Path) -> Result<Self, Error> {
        let content = std::fs::read(path).at(path)?;
        let file: Self = manifest::parse(content.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&content)).at(path)?;
        file.check().at(path).map(|()| file)
    }

    /// Writes it at `path`, where it replaces nothing but another description.
    pub fn write(&self, path: &Path) -> Result<(), Error> {
        self.check().at(path)?;
        check_json(path, &["architecture", "machine"])?;
        replace_file(path, &manifest::pretty(self).at(path)?).at(path)
    }

    /// Whether this processor has all its instructions.
    pub(crate) fn runs_here(&self) -> bool {
        let extensions = host_machine(None).extensions;
        let mut used = self.machine.extensions.iter().filter(|&&it| self.machine.uses(it));
        self.architecture == ARCH && host_isas().contains(&self.machine.isa) && used.all(|it| extensions.contains(it))
    }
}
