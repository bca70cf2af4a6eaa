//! Which nodes of a session are taken, and why not the others.

use crate::cache::Plan;
use crate::graph::Graph;
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::path::PathBuf;

/// Where a graph's plan came from.
pub enum Origin {
    /// This entry of the cache had it.
    Cached(PathBuf),
    /// It was made for this entry.
    Built(PathBuf),
    Failed(String),
}

struct Section {
    parts: Vec<Value>,
    left: Vec<Value>,
    guessed: Vec<(String, [i64; 2])>,
    origin: Origin,
}

/// A section for the main graph, and for each branch.
#[derive(Default)]
pub struct Report(BTreeMap<String, Section>);

impl Report {
    /// ONNX Runtime may ask about a graph again, so this replaces what was noted under `name`.
    pub fn note(&mut self, name: String, graph: &Graph<'_>, plan: &Plan, origin: Origin) {
        let node = |position: &usize| &graph.nodes[*position].proto;
        let names = |nodes: &[usize]| Vec::from_iter(nodes.iter().map(|n| &node(n).name));
        let describe = |(n, reason)| json!({"node": node(n).name, "operator": node(n).op_type, "reason": reason});
        let section = Section {
            parts: plan.parts.iter().map(|it| json!({"nodes": names(&it.nodes), "ratio": it.ratio})).collect(),
            left: plan.left.iter().map(describe).collect(),
            guessed: plan.guessed.iter().map(|(name, it)| (name.clone(), [*it.start(), *it.end()])).collect(),
            origin,
        };
        self.0.insert(name, section);
    }

    pub fn json(&self) -> String {
        let sections = || self.0.values();
        let folder = |section: &Section| match &section.origin {
            Origin::Cached(folder) | Origin::Built(folder) => Some(folder.to_string_lossy().into_owned()),
            Origin::Failed(_) => None,
        };
        let failure = sections().find_map(|it| if let Origin::Failed(cause) = &it.origin { Some(cause) } else { None });
        let report = json!({
            "parts": Vec::from_iter(sections().flat_map(|it| &it.parts)),
            "left": Vec::from_iter(sections().flat_map(|it| &it.left)),
            "guessed": BTreeMap::from_iter(sections().flat_map(|it| it.guessed.clone())),
            "cached": sections().all(|it| matches!(it.origin, Origin::Cached(_))),
            "folder": sections().max_by_key(|it| it.parts.len()).and_then(folder),
            "failure": failure,
        });
        report.to_string()
    }
}
