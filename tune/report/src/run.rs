//! The page of an output folder.

use crate::charts::{self, Curve};
use crate::page::{
    bar, colour, distinct, milliseconds, nest, number, page, place_in_graph, section, table, task_name, text,
};
use crate::sizes::{SizeRow, latency_against_size};
use foresee_program::{Schedule, Task};
use foresee_tune::{Forecast, Source};
use maud::{Markup, html};

/// A line through a run's rounds has about this many points, each the mean of some rounds.
const STRETCHES: usize = 12;
const LEAST_STRETCH: usize = 3;

/// One task of a run.
#[derive(Clone, Debug)]
pub struct TaskRow<'a> {
    /// The task.
    pub task: &'a Task,
    /// Its family.
    pub family: String,
    /// How often the networks call it.
    pub weight: u32,
    /// The ONNX nodes of each call, if they are known.
    pub nodes: Vec<Vec<String>>,
    /// Its records.
    pub trials: usize,
    /// The failures among its records.
    pub failed: usize,
    /// Its best schedule.
    pub schedule: Schedule,
    /// Where that came from, if it is known.
    pub source: Option<Source>,
    /// One call of that, if it was timed.
    pub latency_ms: Option<f64>,
}

/// One round whose ranking was judged.
#[derive(Clone, Copy, Debug)]
pub struct RoundRow {
    /// The trials by its end.
    pub trials: usize,
    /// Its own trials.
    pub measured: usize,
    /// How well they were ranked.
    pub forecast: Forecast,
}

/// A run's latency in milliseconds, over all its networks.
#[derive(Clone, Copy, Debug, Default)]
pub struct Latencies {
    /// With the default kernels.
    pub default: Option<f64>,
    /// With the kernels that were chosen with no trials.
    pub no_trials: Option<f64>,
    /// With the best.
    pub tuned: Option<f64>,
}

/// What a tuning did.
#[derive(Clone, Debug)]
pub struct Run<'a> {
    /// The page's title.
    pub title: String,
    /// Names and values for the top of the page.
    pub facts: Vec<(&'static str, String)>,
    /// The name of its folder.
    pub name: String,
    /// What it started from, if that is known.
    pub cost_model: Option<String>,
    /// The time of all its calls.
    pub seconds: f64,
    /// Its latency at three points.
    pub latencies: Latencies,
    /// Its rounds.
    pub rounds: Vec<RoundRow>,
    /// For each network, the sum of its best kernels in milliseconds.
    pub curves: Vec<Curve>,
    /// The machine's highest rate of float operations.
    pub peak_gflops: Option<f64>,
    /// For networks with ranges, some of their sizes.
    pub sizes: Vec<SizeRow>,
    /// Every task.
    pub tasks: Vec<TaskRow<'a>>,
}

impl TaskRow<'_> {
    pub(crate) fn total_ms(&self) -> f64 {
        f64::from(self.weight) * self.latency_ms.unwrap_or(0.0)
    }

    fn name(&self) -> Markup {
        task_name(self.task)
    }
}

fn source_name(source: Option<Source>) -> &'static str {
    match source {
        Some(Source::Default) => "the default",
        Some(Source::Stored) => "a stored schedule",
        Some(Source::Search) => "the search",
        Some(Source::Random) => "a random draw",
        _ => "not recorded",
    }
}

/// The mean of `value` over some rounds, each of which counts by its trials.
pub(crate) fn mean(rounds: &[RoundRow], value: fn(&Forecast) -> f64) -> f64 {
    let trials: usize = rounds.iter().map(|round| round.measured).sum();
    rounds.iter().map(|round| round.measured as f64 * value(&round.forecast)).sum::<f64>() / trials as f64
}

impl Run<'_> {
    /// A line through the means of `value` in stretches of rounds. One round alone has too few pairs to tell.
    pub(crate) fn trend(&self, name: &str, value: fn(&Forecast) -> f64) -> Curve {
        let stretches = self.rounds.chunks(self.rounds.len().div_ceil(STRETCHES).max(LEAST_STRETCH));
        let point = |rounds: &[RoundRow]| (rounds[rounds.len() / 2].trials as f64, mean(rounds, value));
        Curve { name: name.into(), points: stretches.map(point).collect() }
    }

    fn ranking(&self) -> Markup {
        if self.rounds.is_empty() {
            return html! { p { "No round's ranking is on record." } };
        }
        let dots: Vec<_> = self.rounds.iter().map(|round| (round.trials as f64, round.forecast.pairwise)).collect();
        let lines = [self.trend("cost model", |it| it.pairwise), self.trend("roofline estimate", |it| it.roofline)];
        let model = 100.0 * mean(&self.rounds, |it| it.pairwise);
        let roofline = 100.0 * mean(&self.rounds, |it| it.roofline);
        html! {
            p { (format!("Before it learnt from a round, the cost model ordered {model:.0}% of the pairs of that round's \
                candidates rightly, and the roofline estimate {roofline:.0}%. "))
                "A dot is one round of the model's, and 50% is chance. The model chose these candidates because it "
                "scored them all high, so they are much harder to tell apart than a dataset's." }
            (charts::forecasts(&lines, &dots))
        }
    }

    fn gains(&self) -> Markup {
        let Latencies { default, no_trials, tuned } = self.latencies;
        let steps = [("default kernels", default), ("no trials", no_trials), ("tuned", tuned)];
        let slowest = steps.iter().filter_map(|step| step.1).fold(0.0, f64::max);
        let row = |(name, ms): (&str, Option<f64>)| {
            let share = ms
                .zip(default)
                .map(|(ms, default)| bar(ms / slowest, colour(5), format!("{:.0}%", 100.0 * ms / default)));
            [text(name), milliseconds(ms), share.unwrap_or(text("–"))]
        };
        html! { @if default.is_some() {
            p { "The first two are the library with other kernels in place of its own, timed in turns with them." }
            (table(["with", "ms", "of the defaults"], steps.map(row)))
        } }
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

    fn sources(&self) -> Markup {
        let names = distinct(self.tasks.iter().map(|row| source_name(row.source)));
        let source = |name: &str| {
            let own: Vec<_> = self.tasks.iter().filter(|row| source_name(row.source) == name).collect();
            let share = own.iter().map(|row| row.total_ms()).sum::<f64>() / self.total_ms;
            let share =
                if share.is_finite() { bar(share, colour(5), format!("{:.1}%", 100.0 * share)) } else { text("–") };
            [text(name), number(own.len()), share]
        };
        table(["winner from", "tasks", "share of the latency"], names.into_iter().map(source))
    }

    fn kernels(&self, peak_gflops: Option<f64>) -> Markup {
        let kernel = |row: &&TaskRow| {
            let flops = row.task.variant(&row.schedule.variant).map(|variant| variant.dag.least_flops());
            let rate = flops.zip(row.latency_ms).map(|(flops, ms)| flops / ms / 1e6).filter(|rate| rate.is_finite());
            let share = rate.zip(peak_gflops).map(|(rate, peak)| rate / peak);
            [
                row.name(),
                text(&row.schedule.variant),
                text(source_name(row.source)),
                number(row.weight),
                milliseconds(row.latency_ms),
                number(rate.map_or("–".into(), |rate| format!("{rate:.1}"))),
                share.map_or(text("–"), |share| {
                    bar(share, self.colour(&row.family), format!("{:.0}%", 100.0 * share))
                }),
            ]
        };
        html! {
            p { "Rates count the operations that the chosen variant needs, which for Winograd's are fewer than the plain "
                "form's. A task that mostly moves data stays far below the peak however well it is tuned." }
            (table(["task", "variant", "winner from", "calls", "ms", "GFLOP/s", "share of peak"], self.tasks.iter().map(kernel)))
        }
    }

    fn nests(&self) -> Markup {
        html! {
            @for (n, row) in self.tasks.iter().enumerate() {
                details open[n == 0] {
                    summary { (row.name()) }
                    (place_in_graph(row.task, &row.nodes))
                    (nest(row.task, &row.schedule))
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
        (section("gains", "What the bundle and the search gave", html! { (run.gains()) (ranked.sources()) }))
        @if !run.sizes.is_empty() { (section("sizes", "Latency against size", latency_against_size(&run.sizes))) }
        (section("curve", "Latency against time", curve))
        (section("ranking", "Ranking before learning", run.ranking()))
        (section("trials", "Trials by family and task", ranked.trials()))
        (section("kernels", "Share of peak", ranked.kernels(run.peak_gflops)))
        (section("nests", "Nodes, sizes and best loop nests", ranked.nests()))
    };
    page(&run.title, &run.facts, body)
}
