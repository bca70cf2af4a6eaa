//! The page of several output folders, laid over one another.

use crate::charts::{self, Curve};
use crate::page::{milliseconds, number, page, section, table, task_name, text};
use crate::run::mean;
use crate::{Run, TaskRow};
use foresee_tune::Source;
use maud::{Markup, html};
use std::collections::HashSet;

fn summary(runs: &[Run<'_>]) -> Markup {
    let row = |run: &Run<'_>| {
        let stored = run.tasks.iter().filter(|row| row.source == Some(Source::Stored)).count();
        let accuracy = (!run.rounds.is_empty()).then(|| format!("{:.0}%", 100.0 * mean(&run.rounds, |it| it.pairwise)));
        [
            text(&run.name),
            text(run.cost_model.as_deref().unwrap_or("–")),
            number(run.tasks.iter().map(|row| row.trials).sum::<usize>()),
            number(format!("{:.1}", run.seconds)),
            milliseconds(run.latencies.default),
            milliseconds(run.latencies.no_trials),
            milliseconds(run.latencies.tuned),
            number(accuracy.unwrap_or("–".into())),
            number(format!("{stored} of {}", run.tasks.len())),
        ]
    };
    let head = [
        "run",
        "started from",
        "trials",
        "seconds",
        "default ms",
        "no trials ms",
        "tuned ms",
        "pairwise",
        "stored winners",
    ];
    html! {
        p { "Each run was timed at its own hour, so compare its latencies with its own defaults." }
        (table(head, runs.iter().map(row)))
    }
}

/// Each curve as a share of where it starts, which takes out how fast the machine was during each run.
fn relative_curves(runs: &[Run<'_>]) -> Vec<Curve> {
    let mut curves = Vec::new();
    for run in runs {
        for Curve { name, points } in &run.curves {
            let Some(&(_, start)) = points.first() else { continue };
            let name = if run.curves.len() > 1 { format!("{}: {name}", run.name) } else { run.name.clone() };
            curves.push(Curve {
                name,
                points: points.iter().map(|&(seconds, ms)| (seconds, 100.0 * ms / start)).collect(),
            });
        }
        // An empty curve keeps each run's colour the same in both charts.
        if run.curves.iter().all(|curve| curve.points.is_empty()) {
            curves.push(Curve { name: run.name.clone(), points: Vec::new() });
        }
    }
    curves
}

fn kernels(runs: &[Run<'_>]) -> Markup {
    let mut tasks: Vec<&TaskRow> = runs.iter().flat_map(|run| &run.tasks).collect();
    tasks.sort_by(|a, b| b.total_ms().total_cmp(&a.total_ms()));
    let mut listed = HashSet::new();
    tasks.retain(|row| listed.insert(row.task.key()));
    let row = |row: &&TaskRow| {
        let in_run = |run: &Run<'_>| run.tasks.iter().find(|own| own.task.key() == row.task.key())?.latency_ms;
        let times = runs.iter().map(|run| milliseconds(in_run(run)));
        [task_name(row.task), number(row.weight)].into_iter().chain(times).collect::<Vec<_>>()
    };
    let head = ["task", "calls"].into_iter().chain(runs.iter().map(|run| run.name.as_str()));
    html! {
        p { "The milliseconds of one call of each run's best kernel." }
        (table(head, tasks.iter().map(row)))
    }
}

/// The whole page.
pub fn overlay_page(runs: &[Run<'_>]) -> String {
    let describe = |run: &Run<'_>| {
        let machine = run.facts.iter().filter(|fact| fact.0 == "machine").map(|fact| format!(" on {}", fact.1));
        format!("{}{}", run.title, machine.collect::<String>())
    };
    let facts: Vec<(&str, String)> = runs.iter().map(|run| (run.name.as_str(), describe(run))).collect();
    let trends: Vec<Curve> = runs.iter().map(|run| run.trend(&run.name, |it| it.pairwise)).collect();
    let curves = html! {
        p { "The sum of each run's best kernels, as the tuner timed them beside the default ones." }
        (charts::curves(&relative_curves(runs), "% of the latency with the defaults"))
    };
    let ranking = html! {
        p { "The share of the pairs of a round's candidates that each run's model ordered rightly before it learnt from "
            "them. Each model is judged on the candidates that it chose itself, and 0.5 is chance." }
        (charts::forecasts(&trends, &[]))
    };
    let body = html! {
        (section("runs", "Runs", summary(runs)))
        (section("curve", "Latency against time", curves))
        (section("ranking", "Ranking before learning", ranking))
        (section("kernels", "Kernels", kernels(runs)))
    };
    page(&format!("{} tuning runs", runs.len()), &facts, body)
}
