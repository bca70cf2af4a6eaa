//! The frame of a page, and the pieces that both kinds use.

use foresee_program::{Schedule, Task, lower};
use maud::{DOCTYPE, Markup, PreEscaped, Render, html};

/// Okabe and Ito's colours, which people with any common colour blindness tell apart, and then some darker ones.
const COLOURS: [&str; 12] = [
    "#555555", "#e69f00", "#56b4e9", "#009e73", "#cc79a7", "#0072b2", "#d55e00", "#882255", "#999933", "#332288",
    "#44aa99", "#aa4499",
];

pub(crate) fn colour(position: usize) -> &'static str {
    COLOURS[position % COLOURS.len()]
}

pub(crate) fn page(title: &str, facts: &[(&str, String)], body: Markup) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; img-src data:";
                link rel="icon" href="data:,";
                title { (title) " · Foresee" }
                style { (PreEscaped(include_str!("style.css"))) }
            }
            body {
                h1 { (title) }
                dl { @for (name, value) in facts { dt { (name) } dd { (value) } } }
                (body)
            }
        }
    };
    page.into_string()
}

pub(crate) fn section(id: &str, title: &str, body: Markup) -> Markup {
    html! { section id=(id) { h2 { (title) } (body) } }
}

pub(crate) fn table(
    head: impl IntoIterator<Item = impl Render>,
    rows: impl IntoIterator<Item = impl IntoIterator<Item = Markup>>,
) -> Markup {
    html! {
        div.wide { table {
            thead { tr { @for name in head { th { (name) } } } }
            tbody { @for row in rows { tr { @for cell in row { td { (cell) } } } } }
        } }
    }
}

pub(crate) fn text(value: impl ToString) -> Markup {
    html! { (value.to_string()) }
}

pub(crate) fn number(value: impl ToString) -> Markup {
    html! { span.number { (value.to_string()) } }
}

/// A bar that is `share` full, with its label.
pub(crate) fn bar(share: f64, colour: &str, label: impl ToString) -> Markup {
    let width = if share.is_finite() { 100.0 * share.clamp(0.0, 1.0) } else { 0.0 };
    html! { span.bar { span style=(format!("width:{width:.1}%;background:{colour}")) {} } (label.to_string()) }
}

/// A task's operators and the shape of its first output.
pub(crate) fn describe(task: &Task) -> String {
    let shape: Vec<String> = task.outputs().take(1).flat_map(|output| &output.shape).map(i64::to_string).collect();
    match task.ops() {
        [first @ .., _] if first.len() >= 4 => format!("{} … → {}", first[..3].join(" "), shape.join("×")),
        all => format!("{} → {}", all.join(" "), shape.join("×")),
    }
}

/// The start of a task's key, and its description. Pointing at it shows all its sizes.
pub(crate) fn task_name(task: &Task) -> Markup {
    html! { span title=(task.sizes().to_string()) { code { (task.key().to_string()[..6]) } " " (describe(task)) } }
}

/// A task's sizes, and the ONNX nodes of each of its `calls`.
pub(crate) fn place_in_graph(task: &Task, calls: &[Vec<String>]) -> Markup {
    html! {
        p { (task.ops().join(" ")) ": " (task.sizes().to_string()) }
        @if !calls.is_empty() { ul.nodes { @for nodes in calls { li { code { (nodes.join(", ")) } } } } }
    }
}

pub(crate) fn nest(task: &Task, schedule: &Schedule) -> Markup {
    html! { pre { (lower(task, schedule).map_or_else(|error| error.to_string(), |nest| nest.to_string())) } }
}

/// A time, or a dash if it is not known.
pub(crate) fn milliseconds(ms: Option<f64>) -> Markup {
    number(ms.map_or("–".into(), |ms| format!("{ms:.3}")))
}

/// The distinct `names` in order. A family's colour is that of its position here.
pub(crate) fn distinct<'a>(names: impl IntoIterator<Item = &'a str>) -> Vec<&'a str> {
    names.into_iter().collect::<std::collections::BTreeSet<_>>().into_iter().collect()
}
