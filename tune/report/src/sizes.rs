//! The latency of a library with ranges against its size.

use crate::axes::{Axis, Frame, range};
use crate::page::{colour, milliseconds, number, table, text};
use maud::{Markup, html};

/// A network at one size.
#[derive(Clone, Debug)]
pub struct SizeRow {
    /// Its dimensions' names and values.
    pub name: String,
    /// Its float operations.
    pub flops: f64,
    /// The trials that were made at this size.
    pub trials: usize,
    /// The library's time, if it was taken.
    pub latency_ms: Option<f64>,
}

/// Operations are the one scale that sizes of several dimensions have in common.
pub(crate) fn latency_against_size(rows: &[SizeRow]) -> Markup {
    let millions = |row: &SizeRow| (row.flops / 1e6).max(1e-3);
    let timed = Vec::from_iter(rows.iter().filter_map(|row| Some((row, row.latency_ms?.max(1e-4)))));
    let widened = |(low, high): (f64, f64)| (low / 1.5, high * 1.5);
    let frame = Frame {
        x: Axis::logarithmic("MFLOP in one run", widened(range(timed.iter().map(|it| millions(it.0))))),
        y: Axis::logarithmic("latency in ms", widened(range(timed.iter().map(|it| it.1)))),
        height: 300.0,
    };
    let marks = html! {
        @for (row, ms) in &timed {
            circle cx=(frame.x(millions(row))) cy=(frame.y(*ms)) r="5" fill=(colour(usize::from(row.trials == 0))) {
                title { (row.name) }
            }
        }
    };
    let line = |row: &SizeRow| {
        [text(&row.name), number(format!("{:.1}", millions(row))), number(row.trials), milliseconds(row.latency_ms)]
    };
    html! {
        p { "Schedules were compared at these sizes. Where there were no trials, the cost model chose alone. The largest "
            "sizes may have no latency, since the final timing stops after a few seconds." }
        (frame.draw("latency against size", &["timed while tuning", "model alone"], marks))
        (table(["size", "MFLOP", "trials", "ms"], rows.iter().map(line)))
    }
}
