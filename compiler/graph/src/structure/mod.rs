//! Branches, loops, functions and sequences, written out as plain nodes.
//!
//! Shapes are fixed, so most of what a file decides as it runs is known beforehand: which branch it takes, how often
//! it loops, and what its sequences hold. This is an interpreter that follows those decisions and writes down every
//! plain node that it meets. To learn a condition or a shape, it lowers the nodes behind that value and no others.
//!
//! | module | its job |
//! |---|---|
//! | `scope` | what the names of one graph stand for |
//! | `flat` | the plain model so far, and what is known of its values |
//! | `walk` | goes through a graph's nodes |
//! | `control`, `sequences` | the operators that are written out. [`STRUCTURES`] lists them |

mod control;
mod flat;
mod scope;
mod sequences;
mod walk;

use std::collections::{HashSet, VecDeque};

use self::flat::Flat;
use self::scope::{Binding, Scope};
use self::walk::{Site, Walker};
use crate::error::{GraphError, Lowered};
use crate::model::Model;
use crate::onnx::proto::{FunctionProto, NodeProto, is_standard};
use crate::ops;
use crate::refusal::Refusal;

/// Gives what a node's outputs stand for.
type Expansion = fn(&mut Walker, &Site) -> Lowered<Vec<Binding>>;

const STRUCTURES: &[(&str, Expansion)] = &[
    ("ConcatFromSequence", sequences::concat),
    ("If", control::branch),
    ("Loop", control::unroll),
    ("Optional", |_, site| Ok(vec![site.input(0)])),
    ("OptionalGetElement", sequences::element),
    ("OptionalHasElement", sequences::has_element),
    ("Scan", control::scan),
    ("SequenceAt", sequences::at),
    ("SequenceConstruct", sequences::construct),
    ("SequenceEmpty", |_, _| Ok(vec![Binding::Sequence(Vec::new())])),
    ("SequenceErase", sequences::erase),
    ("SequenceInsert", sequences::insert),
    ("SequenceLength", sequences::length),
    ("SequenceMap", control::map),
    ("SplitToSequence", sequences::split),
];

/// The operators that are written out when a file is opened.
pub fn structure_names() -> Vec<&'static str> {
    STRUCTURES.iter().map(|(name, _)| *name).collect()
}

fn expansion(node: &NodeProto) -> Option<Expansion> {
    let entry = STRUCTURES.iter().find(|(name, _)| *name == node.op_type && is_standard(&node.domain));
    entry.map(|(_, expansion)| *expansion)
}

/// The position of the function that `node` calls.
fn callee(node: &NodeProto, functions: &[FunctionProto]) -> Option<usize> {
    functions.iter().position(|it| it.name == node.op_type && it.domain == node.domain && it.overload == node.overload)
}

/// Those of `nodes`, of their subgraphs and of the functions that they call, whose operators nothing supports.
pub(crate) fn unsupported<'a>(
    nodes: impl IntoIterator<Item = &'a NodeProto>,
    functions: &[FunctionProto],
) -> Vec<Refusal> {
    let with_nested = |node: &NodeProto| {
        let nested = node.subgraphs().unwrap_or_default().into_iter().flat_map(|graph| graph.node);
        [node.clone()].into_iter().chain(nested)
    };
    let mut pending: VecDeque<NodeProto> = nodes.into_iter().flat_map(with_nested).collect();
    let mut called = HashSet::new();
    let mut refusals = Vec::new();
    while let Some(node) = pending.pop_front() {
        match callee(&node, functions) {
            Some(function) if called.insert(function) => {
                pending.extend(functions[function].node.iter().flat_map(with_nested))
            }
            None if !ops::supports(&node) && expansion(&node).is_none() => refusals.push(Refusal::of_operator(&node)),
            _ => {}
        }
    }
    refusals
}

impl Model {
    /// The model in plain nodes alone. A node that cannot be written out stays, with its [refusals](Self::refusals).
    pub(crate) fn flattened(mut self) -> Result<Model, GraphError> {
        let functions = std::mem::take(&mut self.functions);
        if self.nodes.iter().all(|node| expansion(node).is_none() && callee(node, &functions).is_none()) {
            return Ok(self);
        }
        let nodes: Vec<NodeProto> = self.needed_nodes()?.into_iter().cloned().collect();
        let mut scope = Scope::main(&self);
        let mut walker = Walker::new(Flat::new(self), &functions);
        let walked = walker.walk(&nodes, &mut scope).and_then(|()| walker.flat.give_outputs(&scope));
        let model = walker.flat.into_model();
        walked.map_err(|fault| model.invalid(fault)).map(|()| model)
    }
}
