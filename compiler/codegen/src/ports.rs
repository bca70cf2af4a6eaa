//! How a library states its inputs and outputs: as macros in its header, and as JSON from a function.

use crate::names::quoted;
use foresee_graph::{Network, Port};
use foresee_program::{DType, Tensor};
use serde::{Deserialize, Serialize};

/// An input or output of a tuned network.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PortInfo {
    /// The name in the network.
    pub name: String,
    /// The element type.
    pub dtype: DType,
    /// The shape.
    pub shape: Vec<i64>,
}

/// All the inputs and outputs of a library.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ports {
    /// In the order that the library takes them.
    pub inputs: Vec<PortInfo>,
    /// In the order that the library gives them.
    pub outputs: Vec<PortInfo>,
}

/// A tensor that does not fit its input.
#[derive(Clone, Debug, thiserror::Error)]
#[error("input {:?} must be {} of shape {:?}, not {dtype} of shape {shape:?}", port.name, port.dtype, port.shape)]
pub struct WrongInput {
    port: PortInfo,
    dtype: DType,
    shape: Vec<i64>,
}

impl PortInfo {
    /// The number of elements.
    pub fn elements(&self) -> usize {
        self.shape.iter().product::<i64>() as usize
    }

    /// The size of its buffer.
    pub fn bytes(&self) -> usize {
        self.elements() * self.dtype.bytes()
    }

    /// Checks that `tensor` has this input's shape, and its type or, if that is a float, another float.
    pub fn accepts(&self, tensor: &Tensor) -> Result<(), WrongInput> {
        let Self { dtype, shape, .. } = self;
        let given = tensor.dtype();
        if (given == *dtype || given.is_float() && dtype.is_float()) && tensor.shape == *shape {
            return Ok(());
        }
        Err(WrongInput { port: self.clone(), dtype: given, shape: tensor.shape.clone() })
    }
}

impl Ports {
    /// Those of `network`.
    pub fn of(network: &Network) -> Self {
        let info = |port: &Port| PortInfo { name: port.name.clone(), dtype: port.dtype, shape: port.shape.clone() };
        Self { inputs: network.inputs.iter().map(info).collect(), outputs: network.outputs.iter().map(info).collect() }
    }

    /// The macros that state them in the header of the library `prefix`.
    pub fn macros(&self, prefix: &str) -> String {
        let prefix = prefix.to_ascii_uppercase();
        let mut text = String::new();
        for (kind, ports) in [("INPUT", &self.inputs), ("OUTPUT", &self.outputs)] {
            text += &format!("#define {prefix}_{kind}_COUNT {}\n", ports.len());
            for (n, port @ PortInfo { name, dtype, shape }) in ports.iter().enumerate() {
                text += &format!("#define {prefix}_{kind}_{n}_NAME {}\n", quoted(name));
                text += &format!("#define {prefix}_{kind}_{n}_ELEMENTS {} /* {dtype} {shape:?} */\n", port.elements());
            }
        }
        text
    }

    /// The string literal that the library's `ports` function returns.
    pub(crate) fn literal(&self) -> String {
        quoted(&serde_json::to_string(self).expect("ports hold only JSON-safe types"))
    }
}
