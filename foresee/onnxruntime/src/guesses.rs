//! Ranges for the dimensions that a session did not give, from the kinds of input that have them.
//!
//! A wrong guess gives no wrong answer: ONNX Runtime runs every size that was not built for. It costs the build, a second
//! copy of the weights, and a copy of the outputs in each run.

use crate::elements::port_type;
use crate::graph::{Extent, Graph, Value};
use crate::options::Dims;
use std::ops::RangeInclusive;

const LENGTH: RangeInclusive<i64> = 1..=512;
/// A decoder's cache starts empty.
const PAST: RangeInclusive<i64> = 0..=511;
const SIDE: RangeInclusive<i64> = 64..=640;
const NARROWER: [(RangeInclusive<i64>, RangeInclusive<i64>); 3] = [(LENGTH, 1..=64), (PAST, 0..=63), (SIDE, 224..=224)];
const COLOURS: RangeInclusive<i64> = 3..=3;
const MAX_IMAGE_CHANNELS: i64 = 4;

/// Whether a node adds rows to the input `name`, as it does to a decoder's own cache and not to that of its encoder.
fn grows(graph: &Graph<'_>, name: &String) -> bool {
    let mut readers = graph.nodes.iter().map(|node| &node.proto).filter(|node| node.input.contains(name));
    readers.any(|node| node.op_type == "Concat" || node.op_type.ends_with("Attention"))
}

/// The guess for each axis of an input that has one. The batch has none, and so is 1.
fn of_input(input: &Value, grows: bool) -> Vec<(usize, RangeInclusive<i64>)> {
    use Extent::{Fixed, Named};
    let is_float = port_type(input.code).is_some_and(|dtype| dtype.is_float());
    match input.shape[..] {
        // Tokens, with their masks and positions. A row of floats is rather a sound, whose length nothing hints at.
        [_, Named(_)] if !is_float => vec![(1, LENGTH)],
        [_, Named(_), Fixed(_)] => vec![(1, LENGTH)],
        [_, Fixed(_), Named(_), Fixed(_)] if is_float => vec![(2, if grows { PAST } else { LENGTH })],
        [_, Fixed(..=MAX_IMAGE_CHANNELS), Named(_), Named(_)] => vec![(2, SIDE), (3, SIDE)],
        [_, Named(_), Named(_), Fixed(..=MAX_IMAGE_CHANNELS)] => vec![(1, SIDE), (2, SIDE)],
        [_, Named(_), Named(_), Named(_)] if is_float => vec![(1, COLOURS), (2, SIDE), (3, SIDE)],
        _ => Vec::new(),
    }
}

/// The ways to bind the dimensions that are not `given`, the widest first. Many models of images compile for only one size,
/// and some of text have a short table of positions.
pub fn guesses(graph: &Graph<'_>, given: &Dims) -> Vec<Dims> {
    let wide = ranges(graph, given);
    let narrowed = |range: &RangeInclusive<i64>| NARROWER.iter().find(|it| it.0 == *range).map(|it| it.1.clone());
    let narrow = Dims::from_iter(wide.iter().map(|(name, it)| (name.clone(), narrowed(it).unwrap_or(it.clone()))));
    if narrow == wide { vec![wide] } else { vec![wide, narrow] }
}

/// A range for each dimension that is not `given`, and follows from no others.
fn ranges(graph: &Graph<'_>, given: &Dims) -> Dims {
    let inputs = || graph.inputs.iter().filter_map(|name| Some((name, graph.values.get(name)?)));
    let axes_named = |label: &str| {
        let axes = inputs().flat_map(|(name, it)| it.shape.iter().enumerate().map(move |(axis, it)| (name, axis, it)));
        let alike = axes.filter(|(.., extent)| matches!(extent, Extent::Named(own) if own == label));
        Vec::from_iter(alike.map(|(name, axis, _)| format!("{name}:{axis}")))
    };
    let mut guessed = Dims::new();
    for (name, input) in inputs() {
        for (axis, range) in of_input(input, grows(graph, name)) {
            let Extent::Named(label) = &input.shape[axis] else { continue };
            let own = format!("{name}:{axis}");
            // An empty name is none, and one that an input has twice is a placeholder, such as `?`.
            let is_label = !label.is_empty() && input.shape.iter().filter(|it| **it == input.shape[axis]).count() == 1;
            let is_sum = label.contains('+') && label.split('+').all(|term| !axes_named(term.trim()).is_empty());
            let sharers = if is_label { axes_named(label) } else { vec![own.clone()] };
            if !is_sum && !given.contains_key(label) && !sharers.iter().any(|it| given.contains_key(it)) {
                guessed.entry(if is_label { label.clone() } else { own }).or_insert(range);
            }
        }
    }
    guessed
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::graph::Node;
    use foresee_graph::operators::NodeProto;

    const FLOAT: i32 = 1;
    const INT64: i32 = 7;

    /// The guesses for inputs called `a`, `b` and so on, whose axes are parted by commas. Only `c` grows.
    fn guessed(inputs: &[(i32, &str)], given: &[&str]) -> String {
        let mut graph = Graph::default();
        for (name, &(code, axes)) in ('a'..).zip(inputs) {
            let extent = |text: &str| text.parse().map_or(Extent::Named(text.into()), Extent::Fixed);
            graph.inputs.push(name.into());
            graph.values.insert(name.into(), Value { code, shape: axes.split(',').map(extent).collect() });
        }
        let proto = NodeProto { op_type: "Concat".into(), input: vec!["c".into()], ..NodeProto::default() };
        graph.nodes.push(Node { proto, captured: Vec::new(), objection: None });
        let given = given.iter().map(|&name| (name.to_owned(), 7..=7)).collect();
        Vec::from_iter(ranges(&graph, &given).iter().map(|(name, range)| format!("{name} {range:?}"))).join(", ")
    }

    #[test]
    fn a_decoder_gets_a_length_and_a_past_but_no_range_for_their_sum() {
        let decoder = [(INT64, "n,new"), (INT64, "n,past + new"), (FLOAT, "n,3,past,64")];
        assert_eq!(guessed(&decoder, &[]), "new 1..=512, past 0..=511");
        assert_eq!(guessed(&decoder, &["past"]), "new 1..=512");
        assert_eq!(guessed(&decoder, &["a:1", "c:2"]), "");
        assert_eq!(guessed(&[(FLOAT, "n,3,encoded,64")], &[]), "encoded 1..=512");
    }

    #[test]
    fn an_image_gets_sides_in_either_layout_and_a_sound_nothing() {
        assert_eq!(guessed(&[(FLOAT, "n,c,h,w")], &[]), "c 3..=3, h 64..=640, w 64..=640");
        assert_eq!(guessed(&[(FLOAT, "?,?,?,3")], &[]), "a:1 64..=640, a:2 64..=640");
        assert_eq!(guessed(&[(FLOAT, "1,1,,")], &["a:2"]), "a:3 64..=640");
        assert_eq!(guessed(&[(FLOAT, "n,samples"), (FLOAT, "n,3,224,224")], &[]), "");
    }
}
