//! From a graph back to ONNX operators.

use super::arena::Arena;
use super::import::{ModelGraph, Origin};
use super::node::{Filling, Geometry, Id, Layout, Node, Operator, Shape, volume};
use foresee_graph::Constant;
use foresee_graph::operators::{Attribute, Input, Model, NodeProto, int, ints};
use foresee_program::{DType, Tensor};
use std::collections::{HashMap, HashSet};

/// The opsets in which the lists of a Slice and of a Pad became inputs.
const SLICE_INPUTS: i64 = 10;
const PAD_INPUTS: i64 = 11;

/// A value in the model, and its shape there, which broadcasts to its node's.
type Value = (String, Shape);

struct Writer<'a> {
    arena: &'a Arena,
    model: Model,
    /// What the names of new values start with.
    prefix: String,
    values: HashMap<Id, Value>,
    readers: HashMap<Id, usize>,
    /// The position in the model of the operator that wrote each node last, if that is its own.
    writers: HashMap<Id, usize>,
}

fn sliding(Geometry { strides, pads, .. }: &Geometry, kernel: &[i64]) -> Vec<Attribute> {
    vec![ints("kernel_shape", kernel), ints("strides", strides), ints("pads", pads)]
}

impl<'a> Writer<'a> {
    fn new(arena: &'a Arena, roots: &[Id], model: Model, prefix: String) -> (Self, Vec<Id>) {
        let nodes = arena.reach(roots);
        let mut readers = HashMap::new();
        nodes
            .iter()
            .flat_map(|&id| &arena[id].inputs)
            .chain(roots)
            .for_each(|&id| *readers.entry(id).or_default() += 1);
        (Self { arena, model, prefix, values: HashMap::new(), readers, writers: HashMap::new() }, nodes)
    }

    fn fresh(&self) -> String {
        format!("{}{}", self.prefix, self.model.nodes.len() + self.model.constants.len())
    }

    fn op(&mut self, op_type: &str, input: &[&str], attribute: Vec<Attribute>) -> String {
        let name = self.fresh();
        let input = input.iter().map(|&name| name.into()).collect();
        self.model.nodes.push(NodeProto {
            op_type: op_type.into(),
            input,
            output: vec![name.clone()],
            attribute,
            ..Default::default()
        });
        name
    }

    fn constant(&mut self, tensor: Tensor) -> String {
        let name = self.fresh();
        self.model.constants.push((name.clone(), Constant::known(tensor)));
        name
    }

    fn list(&mut self, values: &[i64]) -> String {
        self.constant(Tensor::i64(&[values.len() as i64], values.to_vec()))
    }

    fn reshape(&mut self, name: &str, shape: &[i64]) -> String {
        let shape = self.list(shape);
        self.op("Reshape", &[name, &shape], Vec::new())
    }

    fn permute(&mut self, name: &str, order: &[i64]) -> String {
        self.op("Transpose", &[name], vec![ints("perm", order)])
    }

    fn transpose(&mut self, name: &str, rank: usize) -> String {
        let rank = rank as i64;
        self.permute(name, &(0..rank - 2).chain([rank - 1, rank - 2]).collect::<Vec<_>>())
    }

    /// The value of `id`, repeated until it has exactly `shape`.
    fn spread(&mut self, id: Id, shape: &[i64]) -> String {
        let (mut name, own) = self.values[&id].clone();
        let padded = [vec![1; shape.len() - own.len()], own.clone()].concat();
        if padded != own {
            name = self.reshape(&name, &padded);
        }
        if padded != shape {
            let repeats = self.list(&shape.iter().zip(&padded).map(|(all, own)| all / own).collect::<Vec<_>>());
            name = self.op("Tile", &[&name, &repeats], Vec::new());
        }
        name
    }

    fn whole(&mut self, id: Id) -> String {
        self.spread(id, &self.arena[id].shape)
    }

    /// The position of the operator that wrote `id`, if it is of this type and only one node reads it.
    fn private_writer(&self, id: Id, op_type: &str) -> Option<usize> {
        self.writers.get(&id).copied().filter(|&at| self.readers[&id] == 1 && self.model.nodes[at].op_type == op_type)
    }

    /// A bias goes inside its convolution, where a batch norm after it can still be folded.
    fn with_bias(&mut self, sums: Id, bias: Id) -> Option<String> {
        let conv = self.private_writer(sums, "Conv")?;
        let channels = self.arena[sums].shape[1];
        let is_bias = self.arena[bias].is_constant && self.arena[bias].stored == [1, channels, 1, 1];
        let NodeProto { input, attribute, .. } =
            Some(self.model.nodes[conv].clone()).filter(|it| is_bias && it.input.len() == 2)?;
        let bias = self.reshape(&self.values[&bias].0.clone(), &[channels]);
        Some(self.op("Conv", &[&input[0], &input[1], &bias], attribute))
    }

    fn conv(&mut self, node: &Node, geometry: Geometry, flipped: bool) -> String {
        let [x, weights] = [0, 1].map(|n| self.whole(node.inputs[n]));
        let image = &self.arena[node.inputs[0]].shape;
        let kernel = &self.arena[node.inputs[1]].shape;
        if flipped {
            let weights = self.reshape(&weights, &kernel[..2]);
            let x = self.reshape(&x, &[image[0], image[1], -1]);
            let product = self.op("MatMul", &[&weights, &x], Vec::new());
            return self.reshape(&product, &node.shape);
        }
        let others = [ints("dilations", &geometry.dilations), int("group", image[1] / kernel[1])];
        self.op("Conv", &[&x, &weights], [sliding(&geometry, &kernel[2..]), others.to_vec()].concat())
    }

    fn concat(&mut self, node: &Node, axis: usize) -> String {
        let mut parts = Vec::new();
        for &input in &node.inputs {
            let mut shape = node.stored.clone();
            shape[axis] = self.arena[input].shape[axis];
            let is_part = self.arena[input].operator == node.operator && self.values[&input].1 == shape;
            match self.private_writer(input, "Concat").filter(|_| is_part) {
                Some(inner) => parts.extend(self.model.nodes[inner].input.clone()),
                None => parts.push(self.spread(input, &shape)),
            }
        }
        self.op("Concat", &parts.iter().map(String::as_str).collect::<Vec<_>>(), vec![int("axis", axis as i64)])
    }

    /// An operator whose lists became inputs in opset `since`.
    fn with_lists(&mut self, op_type: &str, x: &str, lists: &[(&str, &[i64])], since: i64) -> String {
        if self.model.opset < since {
            return self.op(op_type, &[x], lists.iter().map(|(name, values)| ints(name, values)).collect());
        }
        let lists: Vec<String> = lists.iter().map(|(_, values)| self.list(values)).collect();
        self.op(op_type, &[&[x][..], &lists.iter().map(String::as_str).collect::<Vec<_>>()].concat(), Vec::new())
    }

    fn filled(&mut self, shape: &[i64], element: impl Fn(i64) -> f32) -> String {
        self.constant(Tensor::f32(shape, (0..volume(shape)).map(element).collect()))
    }

    /// Writes a node that the rules know.
    fn write(&mut self, id: Id) {
        let arena = self.arena;
        let written = self.model.nodes.len();
        let node = &arena[id];
        let rank = arena[id].shape.len();
        let first = node.inputs.first().copied().unwrap_or(id);
        let last = node.inputs.last().copied().unwrap_or(id);
        let mut shape = node.stored.clone();
        let name = match node.operator {
            Operator::Broadcast => return drop(self.values.insert(id, self.values[&first].clone())),
            Operator::Add | Operator::Mul | Operator::Scale | Operator::Relu => {
                let operands: Vec<Value> = node.inputs.iter().map(|input| self.values[input].clone()).collect();
                shape.drain(..rank - operands.iter().map(|it| it.1.len()).max().unwrap_or(rank));
                let names: Vec<&str> = operands.iter().map(|it| it.0.as_str()).collect();
                match node.operator {
                    Operator::Add => (self.with_bias(first, last).or_else(|| self.with_bias(last, first)))
                        .unwrap_or_else(|| self.op("Add", &names, Vec::new())),
                    Operator::Relu => self.op("Relu", &names, Vec::new()),
                    _ => self.op("Mul", &names, Vec::new()),
                }
            }
            Operator::MatMul { flipped } => {
                let [mut a, mut b] = [first, last].map(|operand| self.whole(operand));
                if flipped {
                    (a, b) =
                        (self.transpose(&b, arena[last].shape.len()), self.transpose(&a, arena[first].shape.len()));
                }
                let product = self.op("MatMul", &[&a, &b], Vec::new());
                if flipped { self.transpose(&product, rank) } else { product }
            }
            Operator::Conv { geometry, flipped } => self.conv(node, geometry, flipped),
            Operator::Concat(axis) => self.concat(node, rank - 1 - axis),
            Operator::Constant(filling) => self.filled(&shape, |at| match filling {
                Filling::Ones => 1.0,
                Filling::Identity => f32::from(at % (node.shape[0] + 1) == 0),
                Filling::Ninths => 1.0 / 9.0,
                // The centre is the fifth of nine.
                Filling::Centre => f32::from(at % 9 == 4),
            }),
            operator => {
                let x = self.whole(first);
                match operator {
                    Operator::Transpose => self.transpose(&x, rank),
                    Operator::Pool(pool) if pool.is_maximum => {
                        self.op("MaxPool", &[&x], sliding(&pool.geometry, &pool.kernel))
                    }
                    Operator::Pool(pool) => {
                        let counted = int("count_include_pad", pool.counts_padding.into());
                        self.op("AveragePool", &[&x], [sliding(&pool.geometry, &pool.kernel), vec![counted]].concat())
                    }
                    Operator::Slice { axis, start, end } => {
                        let axes = [(rank - 1 - axis) as i64];
                        self.with_lists(
                            "Slice",
                            &x,
                            &[("starts", &[start]), ("ends", &[end]), ("axes", &axes)],
                            SLICE_INPUTS,
                        )
                    }
                    Operator::Enlarge => self.with_lists("Pad", &x, &[("pads", &[0, 0, 1, 1, 0, 0, 1, 1])], PAD_INPUTS),
                    Operator::Widen => {
                        let twice = self.op("Concat", &[&x, &x], vec![int("axis", 1)]);
                        let half = shape[1] / 2;
                        // Of two groups that are joined, the first keeps the first copy and the second the other.
                        let is_own = |at: i64| {
                            let output = at / shape[1];
                            let input = at % shape[1];
                            f32::from(input / half == output / half % 2)
                        };
                        let mask = self.filled(&[shape[0], shape[1], 1, 1], is_own);
                        self.op("Mul", &[&twice, &mask], Vec::new())
                    }
                    _ => self.reshape(&x, &shape),
                }
            }
        };
        self.writers.extend((self.model.nodes.len() > written).then(|| (id, self.model.nodes.len() - 1)));
        self.values.insert(id, (name, shape));
    }

    /// Gives the value of `id` the name that it had in the model, if it can have it.
    fn label(&mut self, id: Id, label: &str) {
        if let Some(&writer) = self.writers.get(&id).filter(|_| self.values[&id].1 == self.arena[id].shape) {
            self.model.nodes[writer].output[0] = label.into();
            self.values.entry(id).and_modify(|value| value.0 = label.into());
        }
    }
}

/// What the names of the values that rewriting adds to `model` start with.
pub(super) fn prefix_for(origin: &Origin<'_>) -> String {
    let outputs = origin.model.nodes.iter().flat_map(|node| &node.output);
    let names: Vec<&String> = outputs.chain(origin.forms.keys()).collect();
    let mut prefixes = (0..).map(|n| format!("rewritten{n}_"));
    prefixes.find(|prefix| names.iter().all(|name| !name.starts_with(prefix))).unwrap_or_default()
}

/// The model of `whole`. Foreign operators and those that compute constants are as they were.
pub(super) fn export(origin: &Origin<'_>, ModelGraph { arena, roots, labels }: &ModelGraph) -> Model {
    let blank = Model { nodes: Vec::new(), ..origin.model.clone() };
    let (mut writer, nodes) = Writer::new(arena, roots, blank, prefix_for(origin));
    let mut foreign = HashSet::new();
    for id in nodes {
        match arena[id].operator {
            Operator::Leaf(_) => drop(writer.values.insert(id, (labels[&id].clone(), arena[id].shape.clone()))),
            Operator::Foreign(number, output) => {
                if foreign.insert(number) {
                    let mut node = origin.nodes[number].clone();
                    let given = node.input.iter_mut().filter(|name| !name.is_empty());
                    given.zip(&arena[id].inputs).for_each(|(name, &input)| *name = writer.whole(input));
                    writer.model.nodes.push(node);
                }
                writer.values.insert(id, (origin.nodes[number].output[output].clone(), arena[id].shape.clone()));
            }
            _ => {
                writer.write(id);
                labels.get(&id).into_iter().for_each(|label| writer.label(id, label));
            }
        }
    }
    let mut defined: HashSet<String> = writer.model.nodes.iter().flat_map(|node| node.output.clone()).collect();
    defined.extend(origin.model.inputs.iter().map(|input| input.name.clone()));
    for (name, &root) in origin.model.outputs.iter().zip(roots) {
        if origin.forms[name].constant.is_none() && defined.insert(name.clone()) {
            let value = writer.whole(root);
            writer.op("Identity", &[&value], Vec::new());
            writer.model.nodes.last_mut().into_iter().for_each(|copy| copy.output[0] = name.clone());
        }
    }
    // An operator such as Shape makes a constant of a tensor that may be gone now, or would be computed only for it.
    for &node in origin.nodes.iter().filter(|node| origin.is_constant(node)) {
        let is_constant = |name: &String| origin.forms.get(name).is_none_or(|form| form.constant.is_some());
        if node.input.iter().all(|name| is_constant(name) || is_written(&writer, name, &defined)) {
            writer.model.nodes.push(node.clone());
        } else {
            let values =
                node.output.iter().filter_map(|name| Some((name.clone(), origin.forms.get(name)?.constant.clone()?)));
            writer.model.constants.extend(values);
        }
    }
    writer.model
}

/// Whether the value `name` is defined, and was not folded into the operator after it.
fn is_written(writer: &Writer<'_>, name: &String, defined: &HashSet<String>) -> bool {
    defined.contains(name) && writer.model.nodes.iter().any(|node| node.input.contains(name))
}

/// A model of the one node `id`, whose inputs are leaves, with each tensor in memory as its layout says.
pub(super) fn export_alone(arena: &Arena, id: Id) -> Model {
    let blank = Model { name: "operator".into(), opset: 17, ..Model::default() };
    let (mut writer, _) = Writer::new(arena, &[id], blank, "value".into());
    let order = |node: &Node| -> Vec<i64> {
        let rank = node.shape.len() as i64;
        match node.layout {
            Layout::ChannelsLast if rank == 4 => vec![0, 2, 3, 1],
            Layout::Columns if rank >= 2 => (0..rank - 2).chain([rank - 1, rank - 2]).collect(),
            _ => (0..rank).collect(),
        }
    };
    for &input in &arena[id].inputs {
        let node = &arena[input];
        let mut name = format!("input{input}");
        if node.is_constant {
            writer.model.constants.push((name.clone(), Constant::seeded(&node.stored)));
        } else {
            let order = order(node);
            let shape = order.iter().map(|&axis| node.stored[axis as usize]).collect();
            writer.model.inputs.push(Input { name: name.clone(), dtype: DType::F32, shape });
            let back = (0..order.len() as i64).filter_map(|axis| order.iter().position(|&it| it == axis));
            name = writer.permute(&name, &back.map(|axis| axis as i64).collect::<Vec<_>>());
        }
        writer.values.insert(input, (name, node.stored.clone()));
    }
    writer.write(id);
    let result = writer.whole(id);
    let output = writer.permute(&result, &order(&arena[id]));
    Model { outputs: vec![output], ..writer.model }
}
