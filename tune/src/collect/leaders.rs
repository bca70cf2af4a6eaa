//! The programs that could be their task's best are timed afresh before they are stored.
//!
//! The fastest of many timings is partly luck, and the machine's state favours one kernel or another for seconds on
//! end. So a leader's first timing only nominates it. Its label is the mean of later timings, its *confirmations*,
//! between which other tasks are measured.

use foresee_dataset::{FailureKind, Measurement, Record};
use foresee_measure::middle_ratio;
use foresee_program::Schedule;

/// A program within this factor of its task's best is nominated.
const NOMINATED: f64 = 1.06;
/// One within this factor waits in reserve, and is nominated if it leads once the leaders' luck is gone.
const RESERVED: f64 = 1.3;
/// After one confirmation, and after two, a program within these factors of the best is worth another.
const CONTENDING: [f64; 2] = [1.08, 1.03];
/// Two confirmations that are further apart than this get a third in any case.
const AGREEING: f64 = 1.1;
/// One of three confirmations that is further than this from the middle one was disturbed.
const DISTURBED: f64 = 1.3;
/// The most programs that are nominated at once, which bounds the cost of near ties.
const PLACES: usize = 3;

struct Leader {
    record: Record,
    confirmations: Vec<Measurement>,
}

impl Leader {
    fn ratios(&self) -> Vec<f64> {
        self.confirmations.iter().filter_map(|confirmation| confirmation.versus_default).collect()
    }

    /// Its time over the default kernel's. What differs between confirmations is the machine's state, which a deployed
    /// network meets too. So all count, unless two outvote one that is far from both.
    fn label(&self) -> f64 {
        let mut ratios = self.ratios();
        let Some((middle, _)) = middle_ratio(ratios.clone()) else { return ratio(&self.record) };
        if ratios.len() > 2 {
            ratios.retain(|own| (1.0 / DISTURBED..DISTURBED).contains(&(own / middle)));
        }
        ratios.iter().product::<f64>().powf(1.0 / ratios.len() as f64)
    }

    fn is_settled(&self, best: f64) -> bool {
        match &self.confirmations[..] {
            [] => false,
            [_] => self.label() > best * CONTENDING[0],
            [one, other] => {
                let apart = one.versus_default.zip(other.versus_default).map_or(1.0, |(a, b)| a.max(b) / a.min(b));
                apart <= AGREEING && self.label() > best * CONTENDING[1]
            }
            _ => true,
        }
    }

    /// The record of its latest confirmation, with the label of all.
    fn into_record(mut self) -> Record {
        let label = self.label();
        let spread = middle_ratio(self.ratios()).and_then(|(_, error)| error);
        let mut measurement = self.confirmations.pop().unwrap_or(self.record.measurement);
        measurement.versus_default = Some(label);
        measurement.uncertainty = measurement.uncertainty.into_iter().chain(spread).reduce(f32::max);
        Record { measurement, ..self.record }
    }
}

/// Its time over the default kernel's, or infinity if it has none.
fn ratio(record: &Record) -> f64 {
    record.measurement.versus_default.filter(|_| record.seconds().is_some()).unwrap_or(f64::INFINITY)
}

/// The records of one task that wait for further confirmations.
#[derive(Default)]
pub(crate) struct Leaders {
    waiting: Vec<Leader>,
    /// The fastest first. There are none unless some leader is waiting.
    reserves: Vec<Record>,
    /// The lowest label among the task's stored records.
    best_stored: Option<f64>,
}

impl Leaders {
    pub fn beside(stored: &[&Record]) -> Self {
        Self { best_stored: stored.iter().map(|record| ratio(record)).reduce(f64::min), ..Self::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    /// The records that it holds.
    pub fn len(&self) -> usize {
        self.waiting.len() + self.reserves.len()
    }

    /// The programs of the next confirmation.
    pub fn schedules(&self) -> Vec<Schedule> {
        self.waiting.iter().map(|leader| leader.record.schedule.clone()).collect()
    }

    fn best(&self) -> f64 {
        self.waiting.iter().map(|leader| leader.label()).chain(self.best_stored).fold(f64::INFINITY, f64::min)
    }

    /// Nominates the first reserves that are under `limit`.
    fn promote(&mut self, limit: f64) {
        let count = self.reserves.iter().take(PLACES).take_while(|record| ratio(record) < limit).count();
        self.waiting.extend(self.reserves.drain(..count).map(|record| Leader { record, confirmations: Vec::new() }));
    }

    /// Gives `records` to be stored, and the reserves too if no leader is left.
    fn release(&mut self, mut records: Vec<Record>) -> Vec<Record> {
        if self.waiting.is_empty() {
            records.append(&mut self.reserves);
        }
        self.best_stored = records.iter().map(ratio).chain(self.best_stored).reduce(f64::min);
        records
    }

    /// Keeps the leaders among a new batch, and gives the records to store.
    pub fn nominate(&mut self, mut batch: Vec<Record>) -> Vec<Record> {
        let best = batch.iter().map(ratio).fold(self.best(), f64::min);
        self.reserves.extend(batch.extract_if(.., |record| ratio(record) < best * RESERVED));
        self.reserves.sort_by(|a, b| ratio(a).total_cmp(&ratio(b)));
        self.promote(best * NOMINATED);
        self.release(batch)
    }

    /// Takes in a measurement for each of [`schedules`](Self::schedules), and gives the records to store.
    pub fn confirm(&mut self, measurements: Vec<Measurement>) -> Vec<Record> {
        let mut settled = Vec::new();
        for (mut leader, measurement) in std::mem::take(&mut self.waiting).into_iter().zip(measurements) {
            match measurement.failure.as_ref().map(|failure| failure.kind) {
                None => {
                    leader.confirmations.push(measurement);
                    self.waiting.push(leader);
                }
                // A kernel that is only sometimes right is wrong. Other failures say nothing of one that has run.
                Some(FailureKind::Wrong | FailureKind::Crash) => settled.push(Record { measurement, ..leader.record }),
                Some(_) => settled.push(leader.into_record()),
            }
        }
        let best = settled.iter().map(ratio).fold(self.best(), f64::min);
        settled.extend(self.waiting.extract_if(.., |leader| leader.is_settled(best)).map(Leader::into_record));
        self.promote(best);
        self.release(settled)
    }

    /// All that are waiting, with the labels that they have so far.
    pub fn give_up(&mut self) -> Vec<Record> {
        self.waiting.drain(..).map(Leader::into_record).chain(self.reserves.drain(..)).collect()
    }
}
