//! Offering this machine to a queue.

use crate::library_check::{build_checked, compile_unchecked, everywhere, schedules_of, verify};
use crate::race::race;
use crate::{Error, Target};
use foresee_graph::Network;
use foresee_measure::{Compiler, GpuDevice, LocalMeasurer, Measurer, Scratch, host_name, map_on_threads};
use foresee_queue::{Endpoint, JobRunner, NetworkSchedules, NetworkTiming, Refusal, Served};
use std::sync::atomic::AtomicBool;

/// Does jobs on one device of this machine.
struct LocalRunner(LocalMeasurer);

impl LocalRunner {
    fn time(
        &mut self,
        network: &Network,
        NetworkSchedules { best, earlier, initial }: NetworkSchedules,
    ) -> Result<NetworkTiming, Error> {
        let measurer = &mut self.0;
        let [new_folder, old_folder] = [Scratch::new()?, Scratch::new()?];
        // The kernels of the earlier build go first, since those that were checked last are timed alone.
        let earlier = earlier.map(|schedules| verify(network, everywhere(schedules), measurer)).transpose()?;
        let (schedules, notices) = verify(network, everywhere(best), measurer)?;
        let (_, new, inputs) = build_checked(new_folder.path(), network, "new", &schedules, measurer)?;
        let old = earlier.map(|(schedules, _)| compile_unchecked(old_folder.path(), network, &schedules, measurer));
        let old = old.transpose()?.map(|function| function.load(old_folder.path(), new.placement())).transpose()?;
        let first_run = new.latest_time();
        let timing = race(network, measurer, (new, first_run), old, initial.as_deref(), &inputs)?;
        Ok(NetworkTiming { schedules: schedules_of(network, &schedules), notices, ..timing })
    }
}

impl JobRunner for LocalRunner {
    fn measurer(&mut self) -> &mut dyn Measurer {
        &mut self.0
    }

    fn time_network(&mut self, network: &Network, schedules: NetworkSchedules) -> Result<NetworkTiming, Refusal> {
        self.time(network, schedules).map_err(Refusal::new)
    }
}

/// Does jobs from `endpoint` on this machine's CPU, or on each of its GPUs, until `stop` is set. It gives what each
/// device did, and fails only if all of them do. `name` is what runs see; by default the host's name and this process's
/// number.
pub fn serve(
    endpoint: &Endpoint,
    target: Target,
    name: Option<&str>,
    stop: &AtomicBool,
    say: &(dyn Fn(&str) + Sync),
) -> Result<Vec<Served>, Error> {
    let name = name.map_or_else(|| format!("{}:{}", host_name(), std::process::id()), String::from);
    let Some(api) = target.api else {
        let machine = target.machine()?;
        let open = || LocalMeasurer::new(machine.clone(), Compiler::find()?, 0).map(LocalRunner);
        return Ok(vec![foresee_queue::serve(endpoint, &name, open, stop, say)?]);
    };
    let on_gpu = |device: &GpuDevice| {
        let open = || LocalMeasurer::on_gpus(std::slice::from_ref(device), Compiler::find()?, 0).map(LocalRunner);
        let name = format!("{name}/{}", device.number);
        foresee_queue::serve(endpoint, &name, open, stop, say).inspect_err(|it| say(&format!("{name} stopped: {it}")))
    };
    let devices = target.devices_of_any_model(api, &Compiler::find()?)?;
    let ended = map_on_threads(&devices, on_gpu);
    let any_worked = ended.iter().any(Result::is_ok);
    Ok(ended.into_iter().filter(|ended| ended.is_ok() || !any_worked).collect::<Result<_, _>>()?)
}
