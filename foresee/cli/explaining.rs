//! `explain`.

use crate::arguments::Explain;
use crate::networks::some_nodes;
use crate::output::{Outcome, say, table};
use foresee_featurize::StatementEstimate;
use foresee_jobs::{Error, ExplainedRecord, Explanation, open_bundle, open_reader};
use foresee_models::{Breakdown, Part};
use serde_json::json;

/// The parts that are listed one by one. `--json` has all.
const LISTED: usize = 12;

pub fn explain(Explain { bundle, dataset, record, against }: &Explain) -> Result<Outcome, Error> {
    let bundle = open_bundle(bundle)?;
    let explanation = foresee_jobs::explain(&bundle, &open_reader(dataset)?, *record, *against)?;
    let Explanation { task, family, ops, sizes, nodes, own, against, difference, .. } = &explanation;
    if !bundle.machine().is_same_kind(&own.machine) {
        say(&format!("note: the bundle is for another kind of machine ({})", bundle.machine()));
    }
    if against.as_ref().is_some_and(|other| other.machine != own.machine) {
        say("note: the two records are from different machines, whose scores and times do not compare");
    }
    let mut head = format!("task {task} of the family {family}: {}, {sizes}", ops.join(" "));
    if !nodes.is_empty() {
        head += &format!("\nnodes: {}", some_nodes(nodes, ops.len()));
    }
    let mut sections = vec![head];
    sections.extend([own].into_iter().chain(against).map(program));
    sections.push(match against.as_ref().zip(difference.as_ref()) {
        None => parts("score", &own.breakdown, &[own]),
        Some((other, difference)) => parts(&format!("{} less {}", own.record, other.record), difference, &[own, other]),
    });
    Ok(Outcome { text: sections.join("\n\n"), json: json!(explanation) })
}

fn microseconds(seconds: f64) -> String {
    // Adding zero drops the sign of the empty sum, -0.
    format!("{:.2}", seconds * 1e6 + 0.0)
}

fn program(it: &ExplainedRecord) -> String {
    let ExplainedRecord { record, breakdown, programs, measured_rank, predicted_rank, machine, nest, roofline, .. } =
        it;
    let measured = it.seconds.map_or("failed".into(), |seconds| format!("took {} µs", microseconds(seconds)));
    let row = |StatementEstimate { statement, seconds, terms }: &StatementEstimate| {
        let mut terms = terms.clone();
        terms.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
        let terms: Vec<_> = terms.iter().map(|term| format!("{} {}", term.name, microseconds(term.seconds))).collect();
        [statement.clone(), microseconds(*seconds), terms.join(", ")]
    };
    format!(
        "record {record}, on {machine}\nit {measured} and scores {:.3}: of {programs} programs it is number {measured_rank} \
         by time and {predicted_rank} by score\n\n{}\n\n{}",
        breakdown.score,
        nest.trim_end(),
        table(
            ["statement", "roofline µs", "µs of each resource alone, the bottleneck first"],
            roofline.iter().map(row)
        ),
    )
}

/// The value of the column called `name` in the statement that is estimated to take longest.
fn main_value(record: &ExplainedRecord, name: &str) -> Option<String> {
    let (main, _) = record.roofline.iter().enumerate().max_by(|a, b| a.1.seconds.total_cmp(&b.1.seconds))?;
    Some(format!("{:.3}", record.features.get(name)?[main]))
}

fn parts(title: &str, breakdown: &Breakdown, records: &[&ExplainedRecord]) -> String {
    let signed = |value: f64| format!("{value:+.3}");
    let row = |Part { name, value }: &Part| {
        let values: Vec<String> = records.iter().filter_map(|record| main_value(record, name)).collect();
        [name.clone(), signed(*value), values.join(" against ")]
    };
    let (listed, others) = breakdown.parts.split_at(LISTED.min(breakdown.parts.len()));
    let rest = others.iter().map(|part| part.value).sum();
    let rest = (!others.is_empty()).then(|| [format!("{} others", others.len()), signed(rest), String::new()]);
    let total = [title.into(), signed(breakdown.score), String::new()];
    let rows = listed.iter().map(row).chain(rest).chain([total]);
    let layers: Vec<_> = breakdown.layers.iter().map(|it| format!("{} {}", it.name, signed(it.value))).collect();
    format!("{}\n\nby layer: {}", table(["part", "adds", "value in the longest statement"], rows), layers.join(", "))
}
