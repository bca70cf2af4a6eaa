//! The machine that a command measures on.

use crate::Error;
use foresee_measure::{Compiler, GpuDevice, LocalMeasurer, find_gpus, host_isas, host_machine};
use foresee_program::{Api, Isa, Machine};

/// Which part of this machine to use.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Target {
    /// By default, one for each physical core within the CPU mask and the cgroup's quota.
    pub threads: Option<usize>,
    /// By default, the widest vectors that the CPU has.
    pub isa: Option<Isa>,
    /// How to program the GPUs; by default the CPU is used.
    pub api: Option<Api>,
    /// Bit n chooses GPU n in the driver's order. With none set, all of the first GPU's model are used.
    pub gpus: u64,
}

impl Target {
    /// The description that records and bundles carry.
    pub fn machine(self) -> Result<Machine, Error> {
        if let Some(api) = self.api {
            return Ok(self.devices(api, &Compiler::find()?)?.swap_remove(0).machine);
        }
        if self.gpus != 0 {
            return Err(Error::Request("GPUs can be chosen only with --target cuda or opencl".into()));
        }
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

    /// The chosen GPUs, of which there is at least one.
    fn devices(self, api: Api, compiler: &Compiler) -> Result<Vec<GpuDevice>, Error> {
        let mut devices = self.devices_of_any_model(api, compiler)?;
        if let Some(first) = devices.first().map(|first| first.machine.clone()).filter(|_| self.gpus == 0) {
            devices.retain(|device| device.machine == first);
        }
        Ok(devices)
    }

    /// The chosen GPUs, or with none chosen those of every model.
    pub(crate) fn devices_of_any_model(self, api: Api, compiler: &Compiler) -> Result<Vec<GpuDevice>, Error> {
        if self.isa.is_some() {
            return Err(Error::Request(format!("--isa is for a CPU, not for {api}")));
        }
        let all = find_gpus(api, compiler)?;
        let numbered = |number: usize| {
            all.iter().find(|device| device.number == number).cloned().ok_or_else(|| {
                let listed: String =
                    all.iter().map(|device| format!("\n  {}: {}", device.number, device.machine)).collect();
                Error::Request(format!("{api} has no device {number}; it has:{listed}"))
            })
        };
        if self.gpus != 0 {
            return (0..64).filter(|number| self.gpus >> number & 1 == 1).map(numbered).collect();
        }
        // A real GPU comes before a driver that runs on the CPU.
        let on_host = |device: &GpuDevice| device.machine.gpu.as_ref().is_some_and(|gpu| gpu.on_host);
        let only_on_host = all.iter().all(on_host);
        Ok(all.iter().filter(|device| only_on_host || !on_host(device)).cloned().collect())
    }

    pub(crate) fn measurer(self, seed: u64) -> Result<LocalMeasurer, Error> {
        let Some(api) = self.api else { return Ok(LocalMeasurer::new(self.machine()?, Compiler::find()?, seed)?) };
        let compiler = Compiler::find()?;
        Ok(LocalMeasurer::on_gpus(&self.devices(api, &compiler)?, compiler, seed)?)
    }
}
