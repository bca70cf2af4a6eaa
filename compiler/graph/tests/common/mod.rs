//! Writes ONNX files for tests, with an encoder of its own so that a wrong field number in the importer shows.
#![allow(dead_code, reason = "each test program uses a part")]

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use foresee_graph::{Bindings, GraphError, Network};
use foresee_program::Tensor;
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64;

pub const FLOAT: i64 = 1;
pub const INT32: i64 = 6;
pub const INT64: i64 = 7;
pub const BOOL: i64 = 9;
pub const FLOAT16: i64 = 10;

/// A protobuf message.
#[derive(Clone, Default)]
pub struct Message(pub Vec<u8>);

impl Message {
    fn varint(mut self, mut value: u64) -> Self {
        while value >= 0x80 {
            self.0.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.0.push(value as u8);
        self
    }

    pub fn int(self, field: u64, value: i64) -> Self {
        self.varint(field << 3).varint(value as u64)
    }

    pub fn ints(self, field: u64, values: &[i64]) -> Self {
        values.iter().fold(self, |message, &value| message.int(field, value))
    }

    pub fn float(self, field: u64, value: f32) -> Self {
        let mut message = self.varint(field << 3 | 5);
        message.0.extend(value.to_le_bytes());
        message
    }

    pub fn bytes(self, field: u64, bytes: impl AsRef<[u8]>) -> Self {
        let mut message = self.varint(field << 3 | 2).varint(bytes.as_ref().len() as u64);
        message.0.extend(bytes.as_ref());
        message
    }
}

impl AsRef<[u8]> for Message {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

fn attribute(name: &str, kind: i64) -> Message {
    Message::default().bytes(1, name).int(20, kind)
}

pub fn int(name: &str, value: i64) -> Message {
    attribute(name, 2).int(3, value)
}

pub fn ints(name: &str, values: &[i64]) -> Message {
    attribute(name, 7).ints(8, values)
}

pub fn text(name: &str, value: &str) -> Message {
    attribute(name, 3).bytes(4, value)
}

pub fn tensor_attribute(name: &str, tensor: Message) -> Message {
    attribute(name, 4).bytes(5, tensor)
}

pub fn subgraph(name: &str, graph: Model) -> Message {
    attribute(name, 5).bytes(6, graph.graph)
}

/// `inputs` and `outputs` hold names parted by commas. An operator may stand after its domain and a dot.
pub fn node(op: &str, inputs: &str, outputs: &str, attributes: &[Message]) -> Message {
    let (domain, op) = op.rsplit_once('.').unwrap_or(("", op));
    let names =
        |node: Message, field, names: &str| names.split_terminator(',').fold(node, |n, name| n.bytes(field, name));
    let node = names(names(Message::default().bytes(4, op).bytes(7, domain), 1, inputs), 2, outputs);
    attributes.iter().fold(node, |node, attribute| node.bytes(5, attribute))
}

/// A tensor without its values.
pub fn header(name: &str, format: i64, shape: &[i64]) -> Message {
    Message::default().ints(1, shape).int(2, format).bytes(8, name)
}

pub fn random(shape: &[i64], seed: u64) -> Tensor {
    let mut rng = Pcg64::seed_from_u64(seed);
    Tensor::f32(shape, (0..shape.iter().product()).map(|_: i64| rng.random_range(-1.0..1.0)).collect())
}

pub fn relative_error(actual: &Tensor, expected: &[f32]) -> f32 {
    let actual = actual.as_f32().unwrap();
    assert_eq!(actual.len(), expected.len());
    let squares = actual.iter().zip(expected).map(|(a, e)| (a - e) * (a - e)).sum::<f32>();
    (squares / expected.iter().map(|e| e * e).sum::<f32>()).sqrt()
}

/// A model, built up part by part.
#[derive(Clone)]
pub struct Model {
    graph: Message,
    functions: Message,
    opset: i64,
}

impl Model {
    pub fn new(opset: i64) -> Self {
        Model { graph: Message::default(), functions: Message::default(), opset }
    }

    fn with(self, field: u64, part: Message) -> Self {
        Model { graph: self.graph.bytes(field, part), ..self }
    }

    /// `shape` holds sizes and names, parted by spaces.
    pub fn typed_input(self, name: &str, format: i64, shape: &str) -> Self {
        let dim = |word: &str| word.parse().map_or(Message::default().bytes(2, word), |n| Message::default().int(1, n));
        let shape = shape.split_whitespace().fold(Message::default(), |shape, word| shape.bytes(1, dim(word)));
        let tensor = Message::default().int(1, format).bytes(2, shape);
        self.with(11, Message::default().bytes(1, name).bytes(2, Message::default().bytes(1, tensor)))
    }

    pub fn input(self, name: &str, shape: &str) -> Self {
        self.typed_input(name, FLOAT, shape)
    }

    pub fn output(self, name: &str) -> Self {
        self.with(12, Message::default().bytes(1, name))
    }

    pub fn initializer(self, tensor: Message) -> Self {
        self.with(5, tensor)
    }

    pub fn floats(self, name: &str, tensor: &Tensor) -> Self {
        self.initializer(header(name, FLOAT, &tensor.shape).bytes(9, tensor.bytes()))
    }

    pub fn list(self, name: &str, values: &[i64]) -> Self {
        self.initializer(header(name, INT64, &[values.len() as i64]).ints(7, values))
    }

    pub fn external(self, name: &str, shape: &[i64], location: &str, offset: u64) -> Self {
        let entry = |key: &str, value: &str| Message::default().bytes(1, key).bytes(2, value);
        let tensor = header(name, FLOAT, shape).bytes(13, entry("location", location));
        self.initializer(tensor.bytes(13, entry("offset", &offset.to_string())).int(14, 1))
    }

    pub fn node(self, op: &str, inputs: &str, outputs: &str, attributes: &[Message]) -> Self {
        self.with(1, node(op, inputs, outputs, attributes))
    }

    /// Adds the function `local.NAME`, from `a` to `b`.
    pub fn function(self, name: &str, nodes: &[Message]) -> Self {
        let function = Message::default().bytes(1, name).bytes(10, "local").bytes(4, "a").bytes(5, "b");
        Model {
            functions: self.functions.bytes(25, nodes.iter().fold(function, |all, node| all.bytes(7, node))),
            ..self
        }
    }

    pub fn encode(&self) -> Vec<u8> {
        self.functions.clone().int(1, 8).bytes(7, &self.graph).bytes(8, Message::default().int(2, self.opset)).0
    }

    pub fn open_with_constants(&self, constants: &[(&str, Tensor)]) -> Result<Network, GraphError> {
        let mut bindings = Bindings::default();
        bindings.constants = constants.iter().map(|(name, value)| (name.to_string(), value.clone())).collect();
        Network::open_with(self.write(tempfile::tempdir().unwrap().path()).to_str().unwrap(), &bindings)
    }

    pub fn open_with_ranges(&self, ranges: &[(&str, i64, i64)]) -> Result<Network, GraphError> {
        let mut bindings = Bindings::default();
        bindings.ranges = ranges.iter().map(|&(name, least, most)| (name.to_owned(), least..=most)).collect();
        Network::open_with(self.write(tempfile::tempdir().unwrap().path()).to_str().unwrap(), &bindings)
    }

    pub fn write(&self, folder: &Path) -> PathBuf {
        let path = folder.join("model.onnx");
        std::fs::write(&path, self.encode()).unwrap();
        path
    }

    pub fn open_with(&self, dims: &[(&str, i64)]) -> Result<Network, GraphError> {
        open(self.write(tempfile::tempdir().unwrap().path()), dims)
    }

    pub fn open(&self) -> Network {
        self.open_with(&[]).unwrap()
    }

    pub fn refusal(&self) -> String {
        self.open_with(&[]).unwrap_err().to_string()
    }
}

pub fn open(name_or_path: impl AsRef<Path>, dims: &[(&str, i64)]) -> Result<Network, GraphError> {
    let dims: BTreeMap<String, i64> = dims.iter().map(|&(name, size)| (name.to_owned(), size)).collect();
    Network::open(name_or_path.as_ref().to_str().unwrap(), &dims)
}

/// The core operator of each call.
pub fn cores(network: &Network) -> Vec<&str> {
    network.calls.iter().map(|call| network.tasks[call.task].core()).collect()
}

#[track_caller]
pub fn assert_mentions(message: impl ToString, parts: &[&str]) {
    let message = message.to_string();
    assert!(parts.iter().all(|part| message.contains(part)), "{message:?} should mention all of {parts:?}");
}
