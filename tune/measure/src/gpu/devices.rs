//! The GPUs that a driver offers.

use super::{build_worker, run_worker_once};
use crate::scratch::Scratch;
use crate::{Compiler, MeasureError};
use foresee_program::{Api, Gpu, Machine};
use std::time::Duration;

/// A driver may take long to wake its devices.
const LIST_LIMIT: Duration = Duration::from_secs(120);

/// One GPU of this machine.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct GpuDevice {
    /// Its position in the driver's order.
    pub number: usize,
    /// The description that its records carry.
    pub machine: Machine,
    /// The driver's version.
    pub driver: String,
}

fn parse(api: Api, number: usize, line: &str) -> Option<GpuDevice> {
    let [name, driver, sizes] = *line.split('\t').collect::<Vec<_>>() else { return None };
    let sizes: Vec<u64> = sizes.split(' ').map(|size| size.parse().ok()).collect::<Option<_>>()?;
    let [sizes @ .., cache_bytes, on_host] = &sizes[..] else { return None };
    let mut gpu = Gpu::generic(api);
    [
        gpu.capability,
        gpu.units,
        gpu.warp,
        gpu.block_threads,
        gpu.block_shared_bytes,
        gpu.unit_threads,
        gpu.unit_shared_bytes,
        gpu.unit_registers,
    ] = <[u64; 8]>::try_from(sizes).ok()?.map(|size| size.try_into().unwrap_or(u32::MAX));
    gpu.on_host = *on_host != 0;
    let mut machine = Machine::of_gpu(name.trim(), gpu);
    machine.l3_bytes = *cache_bytes;
    Some(GpuDevice { number, machine, driver: driver.trim().into() })
}

/// Every device that can be programmed through `api`. It is an error if there is none.
pub fn find_gpus(api: Api, compiler: &Compiler) -> Result<Vec<GpuDevice>, MeasureError> {
    let scratch = Scratch::new()?;
    build_worker(compiler, scratch.path(), api)?;
    let listed =
        run_worker_once(scratch.path(), &["list"], LIST_LIMIT).map_err(|error| MeasureError::gpu(api, error))?;
    // A driver may print lines of its own.
    let lines = listed.lines().filter_map(|line| line.strip_prefix("device\t")).enumerate();
    let devices: Vec<GpuDevice> = lines.filter_map(|(number, line)| parse(api, number, line)).collect();
    if devices.is_empty() { Err(MeasureError::gpu(api, "no driver offers a device")) } else { Ok(devices) }
}
