//! Measuring the rates of a CPU.

use crate::worker::Worker;
use crate::{MeasureError, usable_memory};
use foresee_dataset::median;
use foresee_program::{Machine, Probes};
use std::time::Duration;

/// Each thread loads about this much in one run, which takes from a tenth of a millisecond to a few.
const RUN_BYTES: u64 = 32 << 20;
/// A share is a whole number of the loop's steps.
const STEP_BYTES: u64 = 4096;
const MAX_MEMORY_BYTES: u64 = 512 << 20;

/// `peak_work` is the float operations of the worker's peak kernel.
pub(crate) fn probe(worker: &mut Worker, machine: &Machine, peak_work: f64) -> Result<Probes, MeasureError> {
    let threads = machine.threads as u64;
    let per_nanosecond = |work: f64, time: Duration| work / (time.as_nanos() as f64).max(1.0);
    let arithmetic_gflops = per_nanosecond(peak_work, worker.peak()?);
    let phase = median(&worker.probe("e")?).unwrap_or_default();
    let mut loads = |share: u64, shift: u64| {
        let bytes = share.max(1).next_multiple_of(STEP_BYTES);
        let passes = if shift == 0 { RUN_BYTES.div_ceil(bytes) } else { 1 };
        let times = worker.probe(&format!("l {bytes} {passes} {shift}"))?;
        // Noise only slows a sweep. But one of a neighbour's share is faster if the threads happen to swap places.
        let time = if shift == 0 { times.into_iter().min() } else { median(&times) };
        Ok::<_, MeasureError>(per_nanosecond((bytes * passes * threads) as f64, time.unwrap_or_default()))
    };
    // A virtual machine shares its last level with others, so only a little more than the second is sure to fit.
    let in_last_level = (3 * machine.l2_bytes).min(machine.l3_bytes / threads / 2);
    let in_memory = (8 * machine.l3_bytes).min(MAX_MEMORY_BYTES).min(usable_memory() / 8) / threads;
    Ok(Probes {
        arithmetic_gflops,
        l1_gbs: loads(machine.l1_bytes / 2, 0)?,
        l2_gbs: loads(machine.l2_bytes / 2, 0)?,
        l3_gbs: loads(in_last_level, 0)?,
        memory_gbs: loads(in_memory, 0)?,
        between_cores_gbs: (threads > 1).then(|| loads(machine.l2_bytes / 4, 1)).transpose()?,
        phase_ns: phase.as_nanos() as f64,
    })
}
