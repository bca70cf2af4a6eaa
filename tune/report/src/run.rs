//! The page of an output folder.

use crate::charts::{self, Curve};
use crate::page::{bar, colour, describe, distinct, number, page, section, table, text};
use foresee_program::{Schedule, Task, lower};
use maud::{Markup, html};

/// One task of a run.
#[derive(Clone, Debug)]
pub struct TaskRow<'a> {
    /// The task.
    pub task: &'a Task,
    /// Its family.
    pub family: String,
    /// How often the networks call it.
    pub weight: u32,
    /// Its records.
    pub trials: usize,
    /// The failures among its records.
    pub failed: usize,
    /// Its best schedule.
    pub schedule: Schedule,
    /// One call of that, if it was timed.
    pub latency_ms: Option<f64>,
}

/// What a tuning did.
#[derive(Clone, Debug)]
pub struct Run<'a> {
    /// The page's title.
    pub title: String,
    /// Names and values for the top of the page.
    pub facts: Vec<(&'static str, String)>,
    /// For each network, the sum of its best kernels in milliseconds.
    pub curves: Vec<Curve>,
    /// The machine's highest rate of float operations.
    pub peak_gflops: Option<f64>,
    /// Every task.
    pub tasks: Vec<TaskRow<'a>>,
}

impl TaskRow<'_> {
    fn total_ms(&self) -> f64 {
        f64::from(self.weight) * self.latency_ms.unwrap_or(0.0)
    }

    fn name(&self) -> Markup {
        html! { code { (self.task.key().to_string()[..6]) } " " (describe(self.task)) }
    }
}

/// The tasks, the one that adds most to the latency first.
struct Ranked<'a> {
    tasks: Vec<&'a TaskRow<'a>>,
    families: Vec<&'a str>,
    total_ms: f64,
}

impl Ranked<'_> {
    fn colour(&self, family: &str) -> &'static str {
        colour(self.families.binary_search(&family).unwrap_or(0))
    }

    fn share(&self, ms: f64, family: &str) -> Markup {
        let share = ms / self.total_ms;
        if share.is_finite() { bar(share, self.colour(family), format!("{:.1}%", 100.0 * share)) } else { text("–") }
    }

    fn trials(&self) -> Markup {
        let all: usize = self.tasks.iter().map(|row| row.trials).sum();
        let family = |&family: &&str| {
            let own: Vec<_> = self.tasks.iter().filter(|row| row.family == family).collect();
            let trials: usize = own.iter().map(|row| row.trials).sum();
            let share = self.share(own.iter().map(|row| row.total_ms()).sum(), family);
            [text(family), number(own.len()), bar(trials as f64 / all as f64, self.colour(family), trials), share]
        };
        let most = self.tasks.iter().map(|row| row.trials).max().unwrap_or(0);
        let task = |row: &&TaskRow| {
            let trials = bar(row.trials as f64 / most as f64, self.colour(&row.family), row.trials);
            [row.name(), text(&row.family), trials, number(row.failed), self.share(row.total_ms(), &row.family)]
        };
        html! {
            (table(["family", "tasks", "trials", "share of the latency"], self.families.iter().map(family)))
            (table(["task", "family", "trials", "failed", "share of the latency"], self.tasks.iter().map(task)))
        }
    }

    fn kernels(&self, peak_gflops: Option<f64>) -> Markup {
        let kernel = |row: &&TaskRow| {
            let flops = row.task.variant(&row.schedule.variant).map(|variant| variant.dag.least_flops());
            let rate = flops.zip(row.latency_ms).map(|(flops, ms)| flops / ms / 1e6).filter(|rate| rate.is_finite());
            let share = rate.zip(peak_gflops).map(|(rate, peak)| rate / peak);
            [
                row.name(),
                text(&row.schedule.variant),
                number(row.weight),
                number(row.latency_ms.map_or("–".into(), |ms| format!("{ms:.3}"))),
                number(rate.map_or("–".into(), |rate| format!("{rate:.1}"))),
                share.map_or(text("–"), |share| {
                    bar(share, self.colour(&row.family), format!("{:.0}%", 100.0 * share))
                }),
            ]
        };
        html! {
            p { "Rates count the operations that the chosen variant needs, which for Winograd's are fewer than the plain "
                "form's. A task that mostly moves data stays far below the peak however well it is tuned." }
            (table(["task", "variant", "calls", "ms", "GFLOP/s", "share of peak"], self.tasks.iter().map(kernel)))
        }
    }

    fn nests(&self) -> Markup {
        html! {
            @for (n, row) in self.tasks.iter().enumerate() {
                details open[n == 0] {
                    summary { (row.name()) }
                    pre { (lower(row.task, &row.schedule).map_or_else(|error| error.to_string(), |nest| nest.to_string())) }
                }
            }
        }
    }
}

/// The whole page.
pub fn run_page(run: &Run<'_>) -> String {
    let mut tasks: Vec<&TaskRow> = run.tasks.iter().collect();
    tasks.sort_by(|a, b| b.total_ms().total_cmp(&a.total_ms()));
    let families = distinct(tasks.iter().map(|row| &*row.family));
    let total_ms = tasks.iter().map(|row| row.total_ms()).sum();
    let ranked = Ranked { tasks, families, total_ms };
    let curve = html! {
        @if run.curves.iter().all(|curve| curve.points.is_empty()) {
            p { "No round of tuning is on record for this machine." }
        } @else {
            p { "The sum of the best kernels, as the tuner timed them beside the default ones. Those timings also chose "
                "the kernels, so the curve ends a little low; the latency above was measured apart." }
            (charts::curves(&run.curves, "latency in ms"))
        }
    };
    let body = html! {
        (section("curve", "Latency against time", curve))
        (section("trials", "Trials by family and task", ranked.trials()))
        (section("kernels", "Share of peak", ranked.kernels(run.peak_gflops)))
        (section("nests", "Best loop nests", ranked.nests()))
    };
    page(&run.title, &run.facts, body)
}
