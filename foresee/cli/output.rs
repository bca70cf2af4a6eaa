//! Results for stdout, and progress for stderr.

use indicatif::{ProgressBar, ProgressStyle};
use std::io::{IsTerminal, Write};
use std::time::{Duration, Instant};

/// How often progress is written to something other than a terminal.
const LOG_INTERVAL: Duration = Duration::from_secs(5);

/// A command's result for programs and for people.
pub struct Outcome {
    pub json: serde_json::Value,
    pub text: String,
}

/// Names from a user's file must not steer the terminal.
pub fn printable(text: &str) -> String {
    text.chars().map(|c| if c.is_control() && c != '\n' { c.escape_default().to_string() } else { c.into() }).collect()
}

/// Writes a line to stderr. A closed stderr is no reason to lose a run.
pub fn say(line: &str) {
    let _ = writeln!(std::io::stderr(), "{}", printable(line));
}

/// Whether a cell starts as a number does, and is no list of sizes.
fn is_number(cell: &str) -> bool {
    cell.starts_with(char::is_numeric) && !cell.contains('→')
}

/// Columns of text. Those of numbers are aligned to the right.
pub fn table<const N: usize>(head: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let rows: Vec<[String; N]> = std::iter::once(head.map(String::from)).chain(rows).collect();
    let widths: [usize; N] = std::array::from_fn(|n| rows.iter().map(|row| row[n].chars().count()).max().unwrap_or(0));
    let numeric: [bool; N] = std::array::from_fn(|n| n > 0 && rows[1..].iter().all(|row| is_number(&row[n])));
    let line = |row: &[String; N]| {
        let cell = |n: usize| {
            if numeric[n] { format!("{:>1$}", row[n], widths[n]) } else { format!("{:1$}", row[n], widths[n]) }
        };
        (0..N).map(cell).collect::<Vec<_>>().join("  ").trim_end().to_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}

/// A bar on a terminal, and a line now and then elsewhere. It has no thread, which would disturb timings.
pub struct Progress {
    bar: Option<ProgressBar>,
    started: Instant,
    logged: Option<Instant>,
}

impl Progress {
    pub fn new() -> Self {
        let style = ProgressStyle::with_template("{bar:24} {wide_msg}").unwrap_or(ProgressStyle::default_bar());
        let bar = std::io::stderr().is_terminal().then(|| ProgressBar::new(1000).with_style(style));
        Self { bar, started: Instant::now(), logged: None }
    }

    pub fn elapsed(&self) -> Duration {
        self.started.elapsed()
    }

    /// The time that `left` more steps will take if they go like the `done` so far.
    pub fn extrapolate(&self, done: usize, left: usize) -> Option<Duration> {
        Duration::try_from_secs_f64(self.elapsed().as_secs_f64() * left as f64 / done as f64).ok()
    }

    pub fn update(&mut self, status: &str, left: Option<Duration>) {
        let rounded = |left: Duration| humantime::format_duration(Duration::from_secs(left.as_secs()));
        let line = left.map_or(status.into(), |left| format!("{status}, {} left", rounded(left)));
        if let Some(bar) = &self.bar {
            let share = left.map_or(0.0, |left| self.elapsed().div_duration_f64(self.elapsed().saturating_add(left)));
            bar.set_position((share * 1000.0) as u64);
            bar.set_message(line);
        } else if self.logged.is_none_or(|logged| logged.elapsed() >= LOG_INTERVAL) {
            self.logged = Some(Instant::now());
            say(&line);
        }
    }

    pub fn say(&self, line: &str) {
        match &self.bar {
            Some(bar) => bar.suspend(|| say(line)),
            None => say(line),
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.iter().for_each(ProgressBar::finish_and_clear);
    }
}
