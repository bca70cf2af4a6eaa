//! From a graph to the libraries that pay: finding what compiles, tuning it, and racing it against ONNX Runtime.

use crate::Outcome;
use crate::cache::{Entry, Plan, Taken, remove};
use crate::elements::port_type;
use crate::files::{WEIGHTS, Writer};
use crate::graph::{Extent, Graph};
use crate::guesses::guesses;
use crate::options::{Dims, Options};
use crate::part::Part;
use crate::partition::{Piece, Reasons, pieces};
use foresee_graph::operators::Model;
use foresee_graph::{Bindings, GraphError, Network};
use foresee_measure::library_file;
use std::path::Path;
use std::process::{Command, Stdio};

/// Each round finds the refusals that those before it hid. A graph that needs more falls into crumbs anyway.
const MAX_ROUNDS: usize = 24;
/// Building takes seconds, so only so many pieces are built, and none with less than this share of the work.
const MAX_PARTS: usize = 8;
const LEAST_SHARE: f64 = 0.02;
/// Exporters write many small branches that only choose a shape. Each would be all of its own graph's work.
const LEAST_BRANCH_FLOPS: f64 = 1e6;
/// A part must take at most this share of ONNX Runtime's time.
const PAYS: f64 = 0.95;

/// A piece that compiles.
struct Candidate {
    piece: Piece,
    bindings: Bindings,
    flops: f64,
}

struct Planner<'a> {
    graph: &'a Graph<'a>,
    options: &'a Options,
    guessed: Dims,
    folder: &'a Path,
    writer: Writer<'a>,
    left: Reasons,
}

/// Why a piece has no part.
enum GivenBack {
    ForGood(String),
    /// Its tuning failed. If all do, the fault is more likely the machine's than the graph's.
    Unbuilt(String),
}

/// Fills `entry` anew, and tunes for `seconds` in all. It fails, and so leaves the entry as it was, if the fault may not be
/// the graph's.
pub fn plan(graph: &Graph<'_>, options: &Options, seconds: f64, entry: &Entry) -> Outcome<Plan> {
    let unknown = options.dims.keys().find(|name| !has_dimension(graph, &graph.inputs, name));
    if let Some(name) = unknown.filter(|_| !graph.is_branch) {
        return Err(format!("the model has no dimension {name:?}").into());
    }
    let draft = entry.draft()?;
    let written = plan_in(&draft, graph, options, seconds).and_then(|plan| {
        let of_part =
            |name: &str| [library_file(name), format!("{name}.weights"), format!("{name}.onnx"), WEIGHTS.into()];
        let files = Vec::from_iter(plan.parts.iter().flat_map(|part| of_part(&part.name)));
        entry.write(plan, &draft, &files)
    });
    remove(&draft)?;
    written
}

/// Whether `name` is that of an axis of one of the `inputs`, or is one of them with an axis's number.
fn has_dimension(graph: &Graph<'_>, inputs: &[String], name: &str) -> bool {
    let mut extents = inputs.iter().filter_map(|input| graph.values.get(input)).flat_map(|it| &it.shape);
    let of_input = name.rsplit_once(':').is_some_and(|(input, _)| inputs.iter().any(|it| it == input));
    of_input || extents.any(|extent| matches!(extent, Extent::Named(own) if own == name))
}

fn plan_in(folder: &Path, graph: &Graph<'_>, options: &Options, seconds: f64) -> Outcome<Plan> {
    let writer = Writer::new(graph, folder)?;
    let mut planner = Planner { graph, options, guessed: Dims::new(), folder, writer, left: Reasons::new() };
    let mut candidates = planner.best_candidates()?;
    candidates.sort_by(|a, b| b.flops.total_cmp(&a.flops));
    let total = candidates.iter().map(|it| it.flops).sum::<f64>().max(1.0);
    let mut parts = Vec::new();
    let mut failure = None;
    for (rank, candidate) in candidates.iter().enumerate() {
        let share = candidate.flops / total;
        let is_trifle = share < LEAST_SHARE || (graph.is_branch && candidate.flops < LEAST_BRANCH_FLOPS);
        let verdict = match rank < MAX_PARTS && !is_trifle {
            true => planner.build(format!("part{rank}"), candidate, seconds * share)?,
            false => Err(GivenBack::ForGood("its part is too small to pay".into())),
        };
        match verdict {
            Ok(part) => parts.push(part),
            Err(GivenBack::ForGood(reason)) => planner.leave(&candidate.piece, &reason),
            Err(GivenBack::Unbuilt(reason)) => planner.leave(&candidate.piece, failure.insert(reason)),
        }
    }
    let Planner { guessed, left, .. } = planner;
    match failure.filter(|_| parts.is_empty()) {
        Some(failure) => Err(failure.into()),
        None => Ok(Plan { time: options.time, builder: options.builder(), guessed, parts, left }),
    }
}

/// The mean of a part's `ratios` to ONNX Runtime's time, if it pays. A gain at one size makes up for no loss at another.
fn judge(ratios: &[f64]) -> Result<f64, String> {
    let mean = ratios.iter().product::<f64>().powf(1.0 / ratios.len() as f64);
    let worst = ratios.iter().copied().fold(mean, f64::max);
    if mean <= PAYS && worst <= 1.0 {
        return Ok(mean);
    }
    Err(format!("its part does not pay: it took {worst:.2} of ONNX Runtime's time"))
}

impl Planner<'_> {
    fn leave(&mut self, piece: &Piece, reason: &str) {
        self.left.extend(piece.nodes.iter().map(|&node| (node, reason.to_owned())));
    }

    /// Those of the session's sizes that `piece` has.
    fn bindings(&self, piece: &Piece) -> Bindings {
        let mut bindings = Bindings::default();
        let dims = self.options.dims.iter().chain(&self.guessed);
        for (name, range) in dims.filter(|(name, _)| has_dimension(self.graph, &piece.inputs, name)) {
            bindings.set_range(name.clone(), range.clone());
        }
        bindings
    }

    /// The candidates of the first guess at the sizes that leaves the fewest nodes.
    fn best_candidates(&mut self) -> Outcome<Vec<Candidate>> {
        let mut tried = Vec::new();
        for guessed in guesses(self.graph, &self.options.dims) {
            self.guessed = guessed.clone();
            let candidates = self.candidates()?;
            if self.left.is_empty() {
                return Ok(candidates);
            }
            tried.push((guessed, std::mem::take(&mut self.left), candidates));
        }
        let candidates;
        (self.guessed, self.left, candidates) = tried.into_iter().min_by_key(|it| it.1.len()).unwrap_or_default();
        Ok(candidates)
    }

    /// Cuts the graph again until no piece has a node that is refused.
    fn candidates(&mut self) -> Outcome<Vec<Candidate>> {
        let path = self.folder.join("piece.onnx");
        let source = path.to_str().ok_or("the cache's path is not UTF-8")?;
        // A session's user knows neither that file nor the command's flags.
        let reason = |error: GraphError| error.to_string().replace(&format!("{source}: "), "").replace("--dim", "dims");
        let mut candidates = Vec::new();
        for round in 1..=MAX_ROUNDS {
            let mut refused = Reasons::new();
            let mut failed = Vec::new();
            candidates.clear();
            for piece in pieces(self.graph, &mut self.left) {
                if piece.outputs.is_empty() {
                    failed.push((piece, "nothing reads its result".into()));
                    continue;
                }
                self.writer.write(&piece, &path)?;
                let bindings = self.bindings(&piece);
                let refusals = Model::open(source, &bindings).and_then(|model| model.refused()).unwrap_or_default();
                let before = refused.len();
                for refusal in refusals.into_iter().filter(|_| round < MAX_ROUNDS) {
                    let node = piece.nodes.iter().find(|&&node| self.graph.nodes[node].proto.name == refusal.node);
                    refused.extend(node.map(|&node| (node, refusal.cause)));
                }
                if refused.len() > before {
                    continue;
                }
                match Network::open_with(source, &bindings) {
                    Ok(it) => {
                        candidates.push(Candidate { flops: it.total(|task| it.tasks[task].flops()), piece, bindings })
                    }
                    Err(error) => failed.push((piece, reason(error))),
                }
            }
            if refused.is_empty() {
                failed.iter().for_each(|(piece, reason)| self.leave(piece, reason));
                break;
            }
            self.left.extend(refused);
        }
        Ok(candidates)
    }

    /// The part called `name`, or why it is given back.
    fn build(&self, name: String, candidate: &Candidate, seconds: f64) -> Outcome<Result<Taken, GivenBack>> {
        let Candidate { piece, bindings, .. } = candidate;
        if piece.outputs.iter().any(|name| self.graph.values.get(name).and_then(|it| port_type(it.code)).is_none()) {
            return Ok(Err(GivenBack::ForGood("its part gives a value of a type that no library does".into())));
        }
        let model = self.folder.join(format!("{name}.onnx"));
        self.writer.write(piece, &model)?;
        let out = self.folder.join(&name);
        if let Err(failure) = self.tune(&model, bindings, seconds, &out)? {
            return Ok(Err(GivenBack::Unbuilt(failure)));
        }
        for file in [library_file(&name), format!("{name}.weights")] {
            std::fs::rename(out.join(&file).canonicalize()?, self.folder.join(file))?;
        }
        let ports = serde_json::from_slice(&std::fs::read(out.join("manifest.json"))?)?;
        let taken = Taken { name, nodes: piece.nodes.clone(), ports, ratio: None };
        let mut part = Part::load(self.folder, &taken, self.graph, self.options.threads)?;
        let raced = (!self.options.force).then(|| part.race()).transpose();
        self.writer.write_loosely(piece, &model)?;
        let verdict = match raced {
            Ok(Some(ratios)) => judge(&ratios).map(|ratio| Taken { ratio: Some(ratio), ..taken }),
            Ok(None) => Ok(taken),
            Err(cause) => Err(format!("its part could not be timed beside ONNX Runtime: {cause}")),
        };
        Ok(verdict.map_err(GivenBack::ForGood))
    }

    /// The inner error is the command's own refusal.
    fn tune(&self, model: &Path, bindings: &Bindings, seconds: f64, out: &Path) -> Outcome<Result<(), String>> {
        let program = &self.options.command;
        let mut command = Command::new(program);
        command
            .arg("tune")
            .arg(model)
            .arg("-o")
            .arg(out)
            .arg(format!("--threads={}", self.options.threads))
            .arg("--json");
        command.arg(if seconds > 0.0 { format!("--time={}ms", (seconds * 1e3).ceil()) } else { "--trials=0".into() });
        command.args(bindings.dims.iter().map(|(name, size)| format!("--dim={name}={size}")));
        command.args(bindings.ranges.iter().map(|(name, it)| format!("--dim={name}={}..{}", it.start(), it.end())));
        let done = command
            .stdin(Stdio::null())
            .output()
            .map_err(|cause| format!("cannot run {}: {cause}", program.display()))?;
        if done.status.code().is_some_and(|code| code != 0) {
            let said = String::from_utf8_lossy(&done.stderr);
            return Ok(Err(format!(
                "`foresee tune` failed: {}",
                said.split_once("error: ").map_or(&*said, |it| it.1).trim()
            )));
        }
        // What Ctrl-C cut short must not pass for the whole tuning at the next start.
        let report: serde_json::Value = serde_json::from_slice(&done.stdout).unwrap_or_default();
        let is_whole = report["stop_reason"].as_str().is_some_and(|reason| reason != "interrupted");
        if is_whole { Ok(Ok(())) } else { Err("tuning was interrupted".into()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_part_must_gain_on_average_and_lose_at_no_size() {
        assert!(judge(&[0.25, 1.0]).is_ok_and(|mean| (mean - 0.5).abs() < 1e-9));
        assert!(judge(&[0.25, 1.06]).is_err_and(|reason| reason.contains("1.06")));
        assert!(judge(&[0.97]).is_err());
    }
}
