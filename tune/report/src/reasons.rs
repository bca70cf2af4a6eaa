//! The sections on why a bundle ranks as it does: how it learnt, what it goes by, and where it errs most.

use crate::axes::{Axis, Frame, range};
use crate::charts::{self, Curve};
use crate::page::{bar, colour, nest, number, place_in_graph, table, task_name, text};
use foresee_models::{CurvePoint, LearningCurve, Part, Provenance};
use foresee_program::{Schedule, Task};
use maud::{Markup, html};

/// The parts that are shown of each family.
const TOP_PARTS: usize = 8;

/// What sets one family's programs apart in a bundle's scores.
#[derive(Clone, Debug)]
pub struct Importances {
    /// The family.
    pub family: String,
    /// The tasks that this was taken from.
    pub tasks: usize,
    /// The largest first.
    pub parts: Vec<Part>,
}

/// A task whose first-ranked program is not its fastest.
#[derive(Clone, Debug)]
pub struct WorstPick {
    /// The task.
    pub task: Task,
    /// The ONNX nodes of each of its calls, if they are known.
    pub nodes: Vec<Vec<String>>,
    /// The time of the pick over that of the fastest; infinite if it failed.
    pub slowdown: f64,
    /// Where the fastest was ranked, from 1, and among how many.
    pub rank_of_best: (usize, usize),
    /// The pick and the fastest.
    pub schedules: [Schedule; 2],
    /// Their records, if they are in a dataset that the reader has.
    pub records: Option<[usize; 2]>,
}

pub(crate) fn importances(all: &[Importances]) -> Markup {
    let card = |Importances { family, tasks, parts }: &Importances| {
        let largest = parts.first().map_or(1.0, |part| part.value);
        let row = |part: &Part| {
            [html! { code { (part.name) } }, bar(part.value / largest, colour(5), format!("{:.3}", part.value))]
        };
        html! { div {
            h3 { (family) " (" (tasks) (if *tasks == 1 { " task)" } else { " tasks)" }) }
            (table(["feature", "moves the score by"], parts.iter().take(TOP_PARTS).map(row)))
        } }
    };
    html! {
        p { "How far each feature's part of the score, its Shapley value, differs among the programs of one task. A score is "
            "a logarithm of speed, so 0.05 is about 5%. It is the mean over a few programs of a few tasks." }
        div.cards { @for family in all { (card(family)) } }
    }
}

pub(crate) fn worst_picks(picks: &[WorstPick]) -> Markup {
    let cost =
        |pick: &WorstPick| if pick.slowdown.is_finite() { format!("{:.2}×", pick.slowdown) } else { "fails".into() };
    let row = |pick: &WorstPick| {
        let (rank, programs) = pick.rank_of_best;
        [task_name(&pick.task), text(pick.task.core()), number(cost(pick)), number(format!("{rank} of {programs}"))]
    };
    html! {
        @if picks.is_empty() { p { "In every task it ranks the fastest program first." } } @else {
            p { "The tasks in which the program that it ranks first is furthest from the fastest." }
            (table(["task", "core operator", "pick over fastest", "the fastest ranks"], picks.iter().map(row)))
        }
        @for pick in picks {
            details {
                summary { (task_name(&pick.task)) }
                (place_in_graph(&pick.task, &pick.nodes))
                @if let Some([picked, best]) = pick.records {
                    p { "For the reasons, run " code { "foresee explain BUNDLE DATASET --record " (picked) " --against " (best) } }
                }
                div.cards { @for (title, schedule) in ["its pick", "the fastest"].into_iter().zip(&pick.schedules) {
                    div { h3 { (title) } (nest(&pick.task, schedule)) }
                } }
            }
        }
    }
}

fn learning_curve(LearningCurve { stage, points, kept, .. }: &LearningCurve) -> Markup {
    let line = |name: &str, merit: fn(&CurvePoint) -> Option<f32>| Curve {
        name: name.into(),
        points: points.iter().filter_map(|point| Some((point.step as f64, merit(point)?.into()))).collect(),
    };
    let mut lines = vec![line("training", |it| Some(it.training)), line("validation", |it| it.validation)];
    lines.retain(|line| !line.points.is_empty());
    let all = || lines.iter().flat_map(|line| &line.points);
    let x = Axis::linear(stage, (0.0, range(all().map(|point| point.0)).1));
    let frame = Frame {
        x,
        y: Axis::linear(&format!("merit; {kept} were kept"), range(all().map(|point| point.1))),
        height: 170.0,
    };
    charts::lines(&lines, &[], &frame, &format!("merit against {stage}"))
}

pub(crate) fn learning(curves: &[LearningCurve], history: &[Provenance]) -> Markup {
    let step = |step: &Provenance| {
        let options = step.options.iter().map(|(name, value)| format!("{name}={value}"));
        let hash = |hash: &Option<String>| html! { code { (hash.as_deref().unwrap_or("–")) } };
        let command = format!("{:?}", step.command).to_lowercase();
        let options = html! { span.wrapping { (Vec::from_iter(options).join(", ")) } };
        [text(command), hash(&step.parent), hash(&step.dataset), number(step.records), number(step.seed), options]
    };
    let (own, shared): (Vec<_>, Vec<_>) = curves.iter().partition(|curve| curve.family.is_some());
    html! {
        @if history.is_empty() { p { "The bundle has no record of how it was made." } } @else {
            (table(["command", "parent", "dataset", "records", "seed", "options"], history.iter().map(step)))
        }
        @if !curves.is_empty() {
            p { "Merit is the normalized discounted gain of the order of a task's programs, where 1 is perfect. Training "
                "stops when that of the validation tasks no longer rises." }
        }
        @for curve in shared { (learning_curve(curve)) }
        @for curve in own { details { summary { (curve.stage) } (learning_curve(curve)) } }
    }
}
