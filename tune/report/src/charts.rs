//! Tuning curves, clouds of points, and the task-by-task matrix.

use crate::axes::{Axis, Frame, range};
use crate::page::{colour, distinct};
use foresee_models::study::Matrix;
use maud::{Markup, html};

/// A value that holds from each point's time until the next point.
#[derive(Clone, Debug)]
pub struct Curve {
    /// Its name in the legend.
    pub name: String,
    /// Seconds and values, in the order of time.
    pub points: Vec<(f64, f64)>,
}

/// Most of a tuning's gain comes early, so a long one gets a logarithmic time axis.
pub(crate) fn curves(curves: &[Curve], title: &str) -> Markup {
    let points = || curves.iter().flat_map(|curve| &curve.points);
    let end = range(points().map(|point| point.0)).1;
    let name = "seconds of tuning";
    let x = if end > 20.0 { Axis::logarithmic(name, (1.0, end)) } else { Axis::linear(name, (0.0, end)) };
    let frame = Frame { x, y: Axis::linear(title, range(points().map(|point| point.1))), height: 300.0 };
    let path = |curve: &Curve| {
        let mut places: Vec<_> = curve.points.iter().map(|&(x, y)| (frame.x(x), frame.y(y))).collect();
        let last = places.last().cloned();
        places.dedup_by(|later, earlier| later.1 == earlier.1);
        let step = |(n, (x, y))| if n == 0 { format!("M{x} {y}") } else { format!("H{x}V{y}") };
        places.into_iter().chain(last).enumerate().map(step).collect::<String>()
    };
    let marks = html! {
        @for (n, curve) in curves.iter().enumerate() {
            path d=(path(curve)) fill="none" stroke=(colour(n)) stroke-width="2" { title { (curve.name) } }
        }
    };
    let names: Vec<&str> = curves.iter().map(|curve| curve.name.as_str()).collect();
    frame.draw(&format!("{title} against time"), &names, marks)
}

/// Lines through the points of `curves`, over a cloud of `dots`.
pub(crate) fn lines(curves: &[Curve], dots: &[(f64, f64)], frame: &Frame, description: &str) -> Markup {
    let places =
        |curve: &Curve| Vec::from_iter(curve.points.iter().map(|&(x, y)| format!("{},{}", frame.x(x), frame.y(y))));
    let marks = html! {
        @for &(x, y) in dots { circle cx=(frame.x(x)) cy=(frame.y(y)) r="2" fill=(colour(0)) opacity=".25" {} }
        @for (n, curve) in curves.iter().enumerate() {
            polyline points=(places(curve).join(" ")) fill="none" stroke=(colour(n)) stroke-width="2" stroke-linecap="round" {
                title { (curve.name) }
            }
        }
    };
    frame.draw(description, &Vec::from_iter(curves.iter().map(|curve| curve.name.as_str())), marks)
}

/// Shares of pairs that were rightly ordered, against the trials so far.
pub(crate) fn forecasts(curves: &[Curve], dots: &[(f64, f64)]) -> Markup {
    let end = range(curves.iter().flat_map(|curve| &curve.points).chain(dots).map(|point| point.0)).1;
    let frame = Frame {
        x: Axis::linear("trials", (0.0, end)),
        y: Axis::linear("pairwise accuracy", (0.0, 1.0)),
        height: 240.0,
    };
    lines(curves, dots, &frame, "the accuracy of each round's ranking")
}

/// The curves as the text of an SVG file. `title` says what their values are.
pub fn curves_image(all: &[Curve], title: &str) -> String {
    curves(all, title).into_string() + "\n"
}

/// Each point is a family, a measured speed and a predicted one, both as shares of the task's best.
pub(crate) fn predictions(points: &[(&str, f64, f64)]) -> Markup {
    let families = distinct(points.iter().map(|point| point.0));
    let x = Axis::linear("measured speed, over the task's best", (0.0, 1.0));
    let frame = Frame { x, y: Axis::linear("predicted speed", (0.0, 1.2)), height: 400.0 };
    let marks = html! {
        @for &(family, measured, predicted) in points {
            @let fill = colour(families.binary_search(&family).unwrap_or(0));
            circle cx=(frame.x(measured)) cy=(frame.y(predicted)) r="2" fill=(fill) opacity=".55" {}
        }
        path d=(format!("M{} {}L{} {}", frame.x(0.0), frame.y(0.0), frame.x(1.0), frame.y(1.0))) stroke="#1f2328" {}
    };
    frame.draw("predicted against measured speed", &families, marks)
}

/// A row for each core operator, with a point for each of its tasks, which is given with its flops and a description.
pub(crate) fn sizes(tasks: &[(&str, f64, String)]) -> Markup {
    let cores = distinct(tasks.iter().map(|task| task.0));
    let millions = |flops: f64| (flops / 1e6).max(1e-3);
    let (low, high) = range(tasks.iter().map(|task| millions(task.1)));
    let x = Axis::logarithmic("MFLOP in one call", (low / 1.5, high * 1.5));
    let frame = Frame { x, y: Axis::rows(cores.len()), height: 24.0 * cores.len().max(1) as f64 };
    let marks = html! {
        @for (core, flops, description) in tasks {
            @let row = cores.binary_search(core).unwrap_or(0);
            circle cx=(frame.x(millions(*flops))) cy=(frame.y((cores.len() - row) as f64 - 0.5)) r="4"
                fill=(colour(row)) opacity=".45" { title { (description) } }
        }
    };
    frame.draw("the size of each task, by core operator", &cores, marks)
}

pub(crate) fn matrix(Matrix { tasks, pairwise, .. }: &Matrix) -> Markup {
    let cell = 24;
    let labels = 140;
    let width = labels + cell * tasks.len();
    let height = cell * tasks.len();
    let starts = |n: usize| n == 0 || tasks[n - 1].family != tasks[n].family;
    html! {
        svg width=(width) height=(height) viewBox=(format!("0 0 {width} {height}")) role="img"
            aria-label="the accuracy of each task's model on each task" font-size="10" text-anchor="middle" {
            g.marks { @for (row, cells) in pairwise.iter().enumerate() { @for (column, accuracy) in cells.iter().enumerate() {
                @let (x, y, depth) = (labels + column * cell, row * cell, (2.0 * accuracy - 1.0).clamp(0.0, 1.0).powi(2));
                g {
                    title { (format!("the model of {} on {}: {accuracy:.3}", tasks[row].key, tasks[column].key)) }
                    rect x=(x) y=(y) width=(cell) height=(cell) fill=(format!("hsl(205 70% {:.0}%)", 98.0 - 70.0 * depth)) {}
                    text x=(x + cell / 2) y=(y + 16) fill=(if depth > 0.6 { "#fff" } else { "#1f2328" }) {
                        (format!("{:.0}", 100.0 * accuracy))
                    }
                }
            } } }
            @for n in (0..tasks.len()).filter(|&n| starts(n)) {
                text x=(labels - 8) y=(n * cell + 16) font-size="12" text-anchor="end" { (tasks[n].family) }
                path d=(format!("M{labels} {0}H{width}M{1} 0V{height}", n * cell, labels + n * cell)) stroke="#fff" stroke-width="2" {}
            }
        }
    }
}
