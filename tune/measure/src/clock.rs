//! Where timings come from, as far as the rules of timing need to know.

use crate::MeasureError;
use crate::worker::{Attempt, Job, Worker};
use std::time::Duration;

/// Runs kernels and says how long they took. `timing` and `winners` decide by this alone, so tests can script it.
pub(crate) trait Clock {
    /// A kernel that is ready to run.
    type Job: Clone;

    /// Times one or two jobs in turns, and gives the times in the order of the runs. `limit` is for one run.
    fn time(&mut self, jobs: &[&Self::Job], rounds: usize, limit: Duration) -> Attempt<Vec<Duration>>;

    /// The time of a fixed piece of arithmetic, which shows the machine's speed just now.
    fn reference(&mut self) -> Result<Duration, MeasureError>;

    /// Reads the [distance](crate::distance) between the cores just now.
    fn distance(&mut self) -> Result<Duration, MeasureError>;

    /// The distance that parts near cores from far ones, if they have lately been both.
    fn distance_boundary(&self) -> Option<Duration>;
}

impl Clock for Worker {
    type Job = Job;

    fn time(&mut self, jobs: &[&Job], rounds: usize, limit: Duration) -> Attempt<Vec<Duration>> {
        Worker::time(self, jobs, rounds, limit)
    }

    fn reference(&mut self) -> Result<Duration, MeasureError> {
        Worker::reference(self)
    }

    fn distance(&mut self) -> Result<Duration, MeasureError> {
        Worker::distance(self)
    }

    fn distance_boundary(&self) -> Option<Duration> {
        self.distances.boundary()
    }
}
