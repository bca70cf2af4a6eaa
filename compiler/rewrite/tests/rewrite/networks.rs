//! Small networks with seeded weights, and the interpreter's verdict on two of them.

use foresee_graph::Constant;
use foresee_graph::operators::{Attribute, Input, Model, NodeProto, ints};
use foresee_program::{DType, Tensor};
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;

/// Sums of a few dozen terms near 1 differ by less than this in another order.
const TOLERANCE: f32 = 1e-4;

fn random(shape: &[i64], seed: usize) -> Tensor {
    let mut rng = Pcg64Mcg::seed_from_u64(seed as u64);
    Tensor::f32(shape, (0..shape.iter().product()).map(|_| rng.random_range(-1.0..1.0)).collect())
}

pub struct Builder(Model);

impl Builder {
    pub fn new() -> Self {
        Self(Model { name: "small".into(), opset: 17, ..Model::default() })
    }

    pub fn input(mut self, name: &str, shape: &[i64]) -> Self {
        self.0.inputs.push(Input { name: name.into(), dtype: DType::F32, shape: shape.to_vec() });
        self
    }

    pub fn weight(mut self, name: &str, shape: &[i64]) -> Self {
        let values = random(shape, self.0.constants.len());
        self.0.constants.push((name.into(), Constant::known(values)));
        self
    }

    pub fn node(self, operator: &str, inputs: &[&str], output: &str) -> Self {
        self.node_with(operator, inputs, output, Vec::new())
    }

    /// A convolution that keeps the image's size under a kernel of `side` by `side`.
    pub fn conv(self, inputs: &[&str], side: i64, output: &str) -> Self {
        self.node_with("Conv", inputs, output, vec![ints("pads", &[side / 2; 4])])
    }

    fn node_with(mut self, operator: &str, inputs: &[&str], output: &str, attribute: Vec<Attribute>) -> Self {
        self.0.nodes.push(NodeProto {
            op_type: operator.into(),
            input: inputs.iter().map(|&name| name.into()).collect(),
            output: vec![output.into()],
            attribute,
            ..NodeProto::default()
        });
        self
    }

    pub fn outputs(self, names: &[&str]) -> Model {
        Model { outputs: names.iter().map(|&name| name.into()).collect(), ..self.0 }
    }
}

/// Whether the two have the same ports, and give the same values for seeded inputs.
pub fn compute_alike(original: &Model, rewritten: &Model) -> bool {
    let [original, rewritten] = [original, rewritten].map(|model| model.clone().into_network().unwrap());
    let [expected_ports, actual_ports] = [&original, &rewritten].map(|network| {
        let ports = network.inputs.iter().chain(&network.outputs);
        ports.map(|port| (&port.name, &port.shape)).collect::<Vec<_>>()
    });
    // The seeds start beyond those of the weights.
    let inputs: Vec<Tensor> = original.inputs.iter().zip(100..).map(|(port, seed)| random(&port.shape, seed)).collect();
    let is_close = |(expected, actual): (&Tensor, &Tensor)| {
        let mut pairs = expected.as_f32().unwrap().iter().zip(actual.as_f32().unwrap());
        pairs.all(|(expected, actual)| (expected - actual).abs() <= TOLERANCE)
    };
    expected_ports == actual_ports
        && original.interpret(&inputs).unwrap().iter().zip(&rewritten.interpret(&inputs).unwrap()).all(is_close)
}
