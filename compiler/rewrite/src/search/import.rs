//! From ONNX operators to a graph that rules can match.

use super::arena::Arena;
use super::node::{Geometry, Id, Layout, Node, Operator, Pool, volume};
use foresee_graph::GraphError;
use foresee_graph::operators::{Form, Model, NodeProto};
use foresee_program::DType;
use std::collections::{HashMap, HashSet};

/// A concatenation becomes a chain of pairs. One of more parts than this stays foreign, since no region would hold it.
const MAX_PARTS: usize = 16;

/// A model as a graph.
#[derive(Clone)]
pub(super) struct ModelGraph {
    pub arena: Arena,
    pub roots: Vec<Id>,
    /// The name in the model of each node that has one.
    pub labels: HashMap<Id, String>,
}

/// What a graph's leaves and foreign operators refer to.
pub(super) struct Origin<'a> {
    pub model: &'a Model,
    pub nodes: Vec<&'a NodeProto>,
    pub forms: HashMap<String, Form>,
    /// The values that only look like floats: their readers take the integers behind them.
    dequantized: HashSet<&'a String>,
}

impl<'a> Origin<'a> {
    pub fn of(model: &'a Model) -> Result<Self, GraphError> {
        let decoders = model.nodes.iter().filter(|node| node.op_type == "DequantizeLinear");
        let dequantized = decoders.flat_map(|node| &node.output).collect();
        Ok(Self { model, nodes: model.needed_nodes()?, forms: model.forms()?, dequantized })
    }

    pub fn is_constant(&self, node: &NodeProto) -> bool {
        node.output.iter().filter_map(|name| self.forms.get(name)).all(|form| form.constant.is_some())
    }

    fn opaque(&self, operator: Operator, inputs: Vec<Id>, name: &str) -> Node {
        let Form { shape, order, constant, .. } = &self.forms[name];
        let layout = match order[..] {
            [.., 1] if order.len() == 4 => Layout::ChannelsLast,
            [.., before, last] if before > last => Layout::Columns,
            _ => Layout::Rows,
        };
        Node { operator, inputs, shape: shape.clone(), stored: shape.clone(), is_constant: constant.is_some(), layout }
    }

    /// Inputs and constants are leaves, however the model computes the latter.
    pub fn graph(&self) -> ModelGraph {
        let mut arena = Arena::default();
        let mut labels = HashMap::new();
        let mut ids = HashMap::<&str, Id>::new();
        let mut find = |arena: &mut Arena, labels: &mut HashMap<Id, String>, name: &'a str, made: Option<Id>| {
            let leaf = Operator::Leaf(ids.len());
            let id = *ids
                .entry(name)
                .or_insert_with(|| made.unwrap_or_else(|| arena.intern(self.opaque(leaf, Vec::new(), name))));
            labels.entry(id).or_insert_with(|| name.into());
            id
        };
        for (number, &node) in self.nodes.iter().enumerate().filter(|(_, node)| !self.is_constant(node)) {
            let given = node.input.iter().filter(|name| !name.is_empty());
            let inputs: Vec<Id> = given.map(|name| find(&mut arena, &mut labels, name, None)).collect();
            let known = self
                .known(&mut arena, node, &inputs)
                .filter(|&id| arena[id].shape == self.forms[&node.output[0]].shape);
            for (output, name) in node.output.iter().enumerate().filter(|(_, name)| self.forms.contains_key(*name)) {
                let foreign = || arena.intern(self.opaque(Operator::Foreign(number, output), inputs.clone(), name));
                let id = known.unwrap_or_else(foreign);
                find(&mut arena, &mut labels, name, Some(id));
            }
        }
        let roots = self.model.outputs.iter().map(|name| find(&mut arena, &mut labels, name, None)).collect();
        ModelGraph { arena, roots, labels }
    }

    /// The node in the rules' operators, if they can say exactly what it does.
    fn known(&self, arena: &mut Arena, node: &NodeProto, inputs: &[Id]) -> Option<Id> {
        let [output] = &node.output[..] else { return None };
        node.input.iter().all(|name| !self.dequantized.contains(name)).then_some(())?;
        let is_floats =
            |name: &String| self.forms.get(name).is_none_or(|it| it.dtype == DType::F32 && volume(&it.shape) > 0);
        let shape = &self.forms.get(output).filter(|_| node.input.iter().chain([output]).all(is_floats))?.shape;
        let attribute = |name: &str| node.attribute.iter().find(|attribute| attribute.name == name);
        let int = |name: &str, default: i64| attribute(name).map_or(default, |it| it.i);
        let pair = |name: &str| attribute(name).map_or(Some([1; 2]), |it| it.ints[..].try_into().ok());
        let geometry = || {
            let pads = attribute("pads").map_or(Some([0; 4]), |it| it.ints[..].try_into().ok())?;
            let is_explicit = attribute("auto_pad").is_none_or(|it| it.s == "NOTSET") && int("ceil_mode", 0) == 0;
            is_explicit.then_some(Geometry { strides: pair("strides")?, dilations: pair("dilations")?, pads })
        };
        let combine = |arena: &mut Arena, operator: Operator, operands: [Id; 2]| {
            let operands = operands.map(|operand| arena.broadcast(operand, shape));
            arena.make(operator, &operands)
        };
        let is_number = |arena: &Arena, id: Id| volume(&arena[id].shape) == 1;
        match (node.op_type.as_str(), inputs) {
            ("Mul", &[a, b]) if is_number(arena, b) && arena[a].shape == *shape => arena.make(Operator::Scale, &[a, b]),
            ("Mul", &[a, b]) if is_number(arena, a) && arena[b].shape == *shape => arena.make(Operator::Scale, &[b, a]),
            ("Mul", &[a, b]) => combine(arena, Operator::Mul, [a, b]),
            ("Add" | "Sum", &[a, b]) => combine(arena, Operator::Add, [a, b]),
            ("Relu", _) => arena.make(Operator::Relu, inputs),
            ("Transpose", _) => {
                let rank = shape.len() as i64;
                let swapped: Vec<i64> = (0..rank - 2).chain([rank - 1, rank - 2]).collect();
                attribute("perm")
                    .map_or(rank == 2, |it| it.ints == swapped)
                    .then(|| arena.make(Operator::Transpose, inputs))?
            }
            ("MatMul", _) => arena.make(Operator::MatMul { flipped: false }, inputs),
            ("Gemm", &[a, b, ref bias @ ..])
                if ["alpha", "beta"].iter().all(|it| attribute(it).is_none_or(|it| it.f == 1.0)) =>
            {
                let mut oriented = |id: Id, flag: &str| {
                    if int(flag, 0) == 0 { Some(id) } else { arena.make(Operator::Transpose, &[id]) }
                };
                let operands = [oriented(a, "transA")?, oriented(b, "transB")?];
                let product =
                    arena.make(Operator::MatMul { flipped: false }, &operands).filter(|_| shape.len() == 2)?;
                bias.first().map_or(Some(product), |&bias| combine(arena, Operator::Add, [product, bias]))
            }
            ("Conv", &[x, weights, ref bias @ ..]) => {
                let sums = arena.make(Operator::Conv { geometry: geometry()?, flipped: false }, &[x, weights])?;
                let Some(&bias) = bias.first() else { return Some(sums) };
                let bias = arena.make(Operator::Channels, &[bias])?;
                combine(arena, Operator::Add, [sums, bias])
            }
            (name @ ("MaxPool" | "AveragePool"), _) => {
                let is_maximum = name == "MaxPool";
                let counts_padding = int("count_include_pad", 0) != 0;
                let geometry = geometry().filter(|geometry| geometry.dilations == [1; 2])?;
                arena.make(
                    Operator::Pool(Pool { is_maximum, kernel: pair("kernel_shape")?, counts_padding, geometry }),
                    inputs,
                )
            }
            ("Concat", &[first, ref others @ ..]) if (1..MAX_PARTS).contains(&others.len()) => {
                let axis = shape.len() - 1 - int("axis", 0).rem_euclid(shape.len() as i64) as usize;
                others.iter().try_fold(first, |joined, &next| arena.make(Operator::Concat(axis), &[joined, next]))
            }
            _ => None,
        }
    }
}
