//! What a record is worth beside the others of its task, as `eval` judges it.

use rayon::prelude::*;

use crate::error::Result;
use crate::{Dataset, MeasuredProgram, RecordIndex, RecordSource};

/// A failure's label is at most this, and so far below that of its group's slowest program.
const FAILURE: f64 = -4.0;
const FAILURE_GAP: f64 = 1.0;

/// What all records of one program say.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Label {
    /// The position of the program's first record.
    pub program: usize,
    /// Its [time](MeasuredProgram::seconds), or `None` if it failed.
    pub seconds: Option<f64>,
    /// The natural logarithm of its speed over that of the fastest of its task, machine and toolchain. The fastest has 0,
    /// and a failure less than any other.
    pub value: f64,
}

/// Each record of one group of programs, with its label.
fn label_group(programs: &[MeasuredProgram]) -> impl Iterator<Item = (usize, Label)> {
    let times = || programs.iter().filter_map(|program| program.seconds);
    let fastest = times().fold(f64::INFINITY, f64::min);
    let slowest = times().reduce(f64::max);
    let failure = slowest.map_or(FAILURE, |slowest| ((fastest / slowest).ln() - FAILURE_GAP).min(FAILURE));
    programs.iter().flat_map(move |MeasuredProgram { records, seconds }| {
        let value = seconds.map_or(failure, |seconds| (fastest / seconds).ln());
        records.iter().map(move |&record| (record, Label { program: records[0], seconds: *seconds, value }))
    })
}

fn label_all(dataset: &Dataset) -> Vec<(usize, Label)> {
    let of_task = |task| {
        let groups = dataset.machines().iter().flat_map(|machine| dataset.comparable(task, machine));
        groups.flat_map(|programs| Vec::from_iter(label_group(&programs))).collect::<Vec<_>>()
    };
    dataset.tasks().par_iter().flat_map_iter(of_task).collect()
}

/// The label of each record of `source`, in order. It reads a few tasks at a time.
pub fn labels(source: &dyn RecordSource) -> Result<Vec<Label>> {
    let index = RecordIndex::of(source)?;
    let mut labels = vec![Label::default(); index.tallies().iter().map(|tally| tally.records).sum()];
    for excerpt in index.batches(|_| true, usize::MAX, 0) {
        let excerpt = excerpt?;
        for (record, label) in label_all(&excerpt.dataset) {
            labels[excerpt.positions[record]] = Label { program: excerpt.positions[label.program], ..label };
        }
    }
    Ok(labels)
}
