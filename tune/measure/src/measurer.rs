//! What it means to measure candidates, wherever that happens.

use crate::MeasureError;
use foresee_dataset::{Measurement, Toolchain};
use foresee_program::{Machine, Probes, Schedule, Task};
use serde::{Deserialize, Serialize};
use std::time::Duration;

/// The middle of some ratios, and its standard error as a share of it if there are enough to tell.
pub fn middle_ratio(mut ratios: Vec<f64>) -> Option<(f64, Option<f32>)> {
    ratios.sort_by(f64::total_cmp);
    let middle = *ratios.get(ratios.len() / 2)?;
    let count = ratios.len() as f64;
    let deviation = ratios.iter().map(|ratio| (ratio / middle).ln().abs()).sum::<f64>() / (count - 1.0);
    // For normal noise, a median's error is this multiple of the mean deviation over the root of the count.
    Some((middle, (ratios.len() > 1).then(|| (std::f64::consts::FRAC_PI_2 * deviation / count.sqrt()) as f32)))
}

/// Candidates for one task.
#[derive(Clone, Copy, Debug)]
pub struct Batch<'a> {
    /// The task.
    pub task: &'a Task,
    /// The schedules to measure.
    pub candidates: &'a [Schedule],
    /// The task's best schedule, which close candidates are timed against; `None` when only collecting records.
    pub best: Option<&'a Schedule>,
    /// The weights of the whole network, which decide how cold this task's weights are when it runs.
    pub weight_bytes: u64,
}

/// Where a measurer's time went.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Spent {
    /// Generating and compiling code.
    pub compiling: Duration,
    /// Checking and timing kernels.
    pub running: Duration,
}

/// What became of a batch that was handed over.
#[derive(Clone, Debug)]
pub enum Started {
    /// It was measured there and then.
    Ended(Vec<Measurement>),
    /// [`Measurer::ended`] will give its measurements with this number.
    Ticket(u64),
}

/// Measures candidates on one kind of machine.
pub trait Measurer {
    /// The machine that timings come from.
    fn machine(&self) -> &Machine;

    /// The toolchain that builds the candidates.
    fn toolchain(&self) -> &Toolchain;

    /// One measurement for each candidate, in order. A bad candidate is a failed measurement; an error
    /// means that nothing can be measured.
    fn measure(&mut self, batch: &Batch<'_>) -> Result<Vec<Measurement>, MeasureError>;

    /// How many batches it can measure at once just now.
    fn workers(&self) -> usize {
        1
    }

    /// [`measure`](Self::measure) without waiting, if the work is done elsewhere. See
    /// [`PendingBatches`](crate::PendingBatches).
    fn start(&mut self, batch: &Batch<'_>) -> Result<Started, MeasureError> {
        self.measure(batch).map(Started::Ended)
    }

    /// The batches that have ended since this was last asked, after waiting at most `wait` for the first.
    fn ended(&mut self, _wait: Duration) -> Result<Vec<(u64, Vec<Measurement>)>, MeasureError> {
        Ok(Vec::new())
    }

    /// The most float operations that the machine does in a second just now, if that can be measured.
    fn peak_flops(&mut self) -> Result<Option<f64>, MeasureError> {
        Ok(None)
    }

    /// Measures the machine's rates, if it is a CPU that is at hand. It takes a few tenths of a second.
    fn probe(&mut self) -> Result<Option<Probes>, MeasureError> {
        Ok(None)
    }

    /// What became of each device or worker that has stopped working since this was last asked.
    fn take_losses(&mut self) -> Vec<String> {
        Vec::new()
    }

    /// The time spent so far.
    fn spent(&self) -> Spent {
        Spent::default()
    }
}
