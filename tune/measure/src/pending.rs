//! Several batches at once, for a measurer that has several workers.

use crate::{Batch, MeasureError, Measurer, Started};
use foresee_dataset::Measurement;
use std::collections::BTreeMap;
use std::time::Duration;

/// How long a caller is kept from looking at its clock and its stop flag.
const WAIT: Duration = Duration::from_millis(100);

/// The batches that have been started, each with what its caller needs when it ends.
pub struct PendingBatches<T> {
    waiting: BTreeMap<u64, T>,
    ended: Vec<(T, Vec<Measurement>)>,
}

impl<T> Default for PendingBatches<T> {
    fn default() -> Self {
        Self { waiting: BTreeMap::new(), ended: Vec::new() }
    }
}

impl<T> PendingBatches<T> {
    /// Hands `batch` to the measurer.
    pub fn start(&mut self, measurer: &mut dyn Measurer, batch: &Batch<'_>, context: T) -> Result<(), MeasureError> {
        match measurer.start(batch)? {
            Started::Ended(measurements) => self.ended.push((context, measurements)),
            Started::Ticket(ticket) => drop(self.waiting.insert(ticket, context)),
        }
        Ok(())
    }

    /// What came with each batch that has not been collected.
    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.waiting.values().chain(self.ended.iter().map(|ended| &ended.0))
    }

    /// Whether every batch has been collected.
    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty() && self.ended.is_empty()
    }

    /// Whether to start another batch before collecting, if there should be `limit` at once.
    pub fn has_room(&self, limit: usize) -> bool {
        self.ended.is_empty() && self.waiting.len() < limit.max(1)
    }

    /// The batches that have ended, each once. If none has, it waits a moment for one.
    pub fn collect(&mut self, measurer: &mut dyn Measurer) -> Result<Vec<(T, Vec<Measurement>)>, MeasureError> {
        if self.ended.is_empty() {
            for (ticket, measurements) in measurer.ended(WAIT)? {
                self.ended.extend(self.waiting.remove(&ticket).map(|context| (context, measurements)));
            }
        }
        Ok(std::mem::take(&mut self.ended))
    }
}
