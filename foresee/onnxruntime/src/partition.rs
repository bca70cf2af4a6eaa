//! Cutting a graph around the nodes that stay with ONNX Runtime.

use crate::elements::port_type;
use crate::graph::{Extent, Graph, Node};
use std::collections::{BTreeMap, BTreeSet, HashMap};

/// Why each node that stays does, by its position.
pub type Reasons = BTreeMap<usize, String>;

/// Nodes that can be one library: no path leaves them and comes back.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Piece {
    pub nodes: Vec<usize>,
    pub inputs: Vec<String>,
    pub outputs: Vec<String>,
}

fn reads(node: &Node) -> impl Iterator<Item = &String> {
    node.proto.input.iter().chain(&node.captured).filter(|name| !name.is_empty())
}

/// Why a library cannot be given the value `name`, if so.
fn objection(graph: &Graph<'_>, name: &String) -> Option<&'static str> {
    let Some(value) = graph.values.get(name).filter(|value| port_type(value.code).is_some()) else {
        return Some("it reads a value of a type that no library takes");
    };
    let given = || graph.inputs.iter().filter_map(|input| graph.values.get(input)).flat_map(|input| &input.shape);
    let is_known = |extent: &Extent| match extent {
        Extent::Fixed(_) => true,
        Extent::Named(name) => !name.is_empty() && given().any(|it| it == extent),
    };
    // A value without axes may be one whose rank is unknown.
    let is_known = graph.inputs.contains(name) || (!value.shape.is_empty() && value.shape.iter().all(is_known));
    (!is_known).then_some("the shape of a value that it reads is not known before a run")
}

/// The pieces of the nodes that have no reason to stay. A node that they leave stranded gets one.
pub fn pieces(graph: &Graph<'_>, reasons: &mut Reasons) -> Vec<Piece> {
    // A value's level is how often the way to it has passed through ONNX Runtime. The taken nodes of a level are a piece.
    let mut levels: HashMap<&String, (usize, bool)> = HashMap::new();
    let mut members: BTreeMap<usize, Vec<usize>> = BTreeMap::new();
    for (position, node) in graph.nodes.iter().enumerate() {
        let level = reads(node).filter_map(|name| levels.get(name)).map(|it| it.0).max().unwrap_or(0);
        let comes_in =
            |name: &&String| !graph.constants.contains_key(*name) && levels.get(name) != Some(&(level, true));
        let stranded = reads(node).filter(comes_in).find_map(|name| objection(graph, name));
        let is_odd = |name: &String| graph.constants.get(name).is_some_and(|it| port_type(it.code).is_none());
        let odd = reads(node).any(is_odd).then_some("it reads a constant of a type that Foresee does not have");
        if let Some(reason) = node.objection.as_deref().or(odd).or(stranded) {
            reasons.entry(position).or_insert(reason.into());
        }
        let is_taken = !reasons.contains_key(&position);
        if is_taken {
            members.entry(level).or_default().push(position);
        }
        levels.extend(node.proto.output.iter().map(|name| (name, (level + usize::from(!is_taken), is_taken))));
    }
    members.into_values().map(|nodes| piece(graph, nodes)).collect()
}

fn piece(graph: &Graph<'_>, nodes: Vec<usize>) -> Piece {
    let own = || nodes.iter().map(|&position| &graph.nodes[position]);
    let others = graph.nodes.iter().enumerate().filter(|(position, _)| nodes.binary_search(position).is_err());
    let wanted: BTreeSet<&String> = others.flat_map(|(_, node)| reads(node)).chain(&graph.outputs).collect();
    let made: BTreeSet<&String> = own().flat_map(|node| &node.proto.output).collect();
    let read: BTreeSet<&String> = own().flat_map(reads).filter(|name| !graph.constants.contains_key(*name)).collect();
    Piece {
        inputs: read.difference(&made).map(|name| (*name).clone()).collect(),
        outputs: made.intersection(&wanted).map(|name| (*name).clone()).collect(),
        nodes,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::graph::Value;
    use foresee_graph::operators::NodeProto;

    /// Each node as its output and its inputs, which are letters. The shape of `u` is unknown.
    fn graph(nodes: &[&str]) -> Graph<'static> {
        let names = |text: &str| Vec::from_iter(text.chars().map(String::from));
        let node = |text: &&str| {
            let proto = NodeProto { output: names(&text[..1]), input: names(&text[1..]), ..NodeProto::default() };
            Node { proto, captured: Vec::new(), objection: None }
        };
        let value = |name: String| {
            let shape = vec![Extent::Named(if name == "u" { "other" } else { "n" }.into())];
            (name, Value { code: 1, shape })
        };
        let values = names(&nodes.concat()).into_iter().map(value).collect();
        Graph {
            nodes: nodes.iter().map(node).collect(),
            inputs: names("x"),
            outputs: names("y"),
            values,
            ..Graph::default()
        }
    }

    #[test]
    fn no_path_leaves_a_piece_and_comes_back() {
        let found = pieces(&graph(&["ax", "ba", "ca", "dbc", "yd"]), &mut [(1, String::new())].into());
        let described = found.iter().map(|it| (it.nodes.clone(), it.inputs.concat(), it.outputs.concat()));
        assert_eq!(
            Vec::from_iter(described),
            [(vec![0, 2], "x".into(), "ac".into()), (vec![3, 4], "bc".into(), "y".into())]
        );
    }

    #[test]
    fn a_node_stays_if_it_reads_a_shape_that_only_a_run_shows() {
        let mut reasons = [(1, String::new())].into();
        let found = pieces(&graph(&["ax", "ua", "bu", "yb"]), &mut reasons);
        assert_eq!(Vec::from_iter(found.iter().map(|it| it.nodes.clone())), [[0], [3]]);
        assert!(reasons[&2].contains("not known"));
    }
}
