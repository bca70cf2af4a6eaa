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
    is_main: bool,
    is_compiled: bool,
}

/// A section for each branch, and then one for the main graph.
#[derive(Default)]
pub struct Report {
    sections: Vec<Section>,
    /// Whether the last question was about the main graph.
    round_is_over: bool,
}

impl Report {
    /// ONNX Runtime asks about the graphs in rounds, the main one last. Only what it has compiled outlasts its round.
    pub fn asked(&mut self, is_main: bool) {
        if std::mem::replace(&mut self.round_is_over, is_main) {
            self.sections.retain(|it| it.is_compiled);
        }
    }

    /// The parts of the last graph have been compiled.
    pub fn compiled(&mut self) {
        if let Some(last) = self.sections.last_mut() {
            last.is_compiled = true;
        }
    }

    /// `branch` is the name of `graph`, unless that is the main one.
    pub fn note(&mut self, branch: Option<&str>, graph: &Graph<'_>, plan: &Plan, origin: Origin) {
        let node = |position: &usize| &graph.nodes[*position].proto;
        let names = |nodes: &[usize]| Vec::from_iter(nodes.iter().map(|n| &node(n).name));
        let describe = |(n, reason)| json!({"node": node(n).name, "branch": branch, "operator": node(n).op_type, "reason": reason});
        let section = Section {
            parts: plan
                .parts
                .iter()
                .map(|it| json!({"nodes": names(&it.nodes), "branch": branch, "ratio": it.ratio}))
                .collect(),
            left: plan.left.iter().map(describe).collect(),
            guessed: plan.guessed.iter().map(|(name, it)| (name.clone(), [*it.start(), *it.end()])).collect(),
            origin,
            is_main: branch.is_none(),
            is_compiled: false,
        };
        self.sections.push(section);
    }

    pub fn json(&self) -> String {
        let sections = || self.sections.iter();
        let folder = |section: &Section| match &section.origin {
            Origin::Cached(folder) | Origin::Built(folder) => Some(folder.to_string_lossy().into_owned()),
            Origin::Failed(_) => None,
        };
        let failure = sections().find_map(|it| if let Origin::Failed(cause) = &it.origin { Some(cause) } else { None });
        let report = json!({
            "parts": Vec::from_iter(sections().flat_map(|it| &it.parts)),
            "left": Vec::from_iter(sections().flat_map(|it| &it.left)),
            // A branch sees what is done with an input, where the main graph may only pass it on.
            "guessed": BTreeMap::from_iter(sections().rev().flat_map(|it| it.guessed.clone())),
            "cached": sections().all(|it| matches!(it.origin, Origin::Cached(_))),
            "folder": sections().find(|it| it.is_main).and_then(folder),
            "failure": failure,
        });
        report.to_string()
    }
}
