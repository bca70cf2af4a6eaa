//! The elementwise operators that follow a layer.

use super::random::Random;
use super::shape::Shape;
use crate::builtin::builder::{Builder, Name, float};
use crate::builtin::transformer::{erf_gelu, tanh_gelu};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Activation {
    Identity,
    Relu,
    Relu6,
    LeakyRelu,
    Silu,
    HardSwish,
    /// As exporters spell it before opset 20.
    ErfGelu,
    TanhGelu,
    Gelu,
    Sigmoid,
    Tanh,
}

impl Activation {
    /// An activation of a convolutional network.
    pub fn of_map(random: &mut Random) -> Activation {
        random.weighted(&[
            (Self::Identity, 24),
            (Self::Relu, 34),
            (Self::Relu6, 10),
            (Self::Silu, 13),
            (Self::LeakyRelu, 6),
            (Self::HardSwish, 5),
            (Self::ErfGelu, 3),
            (Self::Gelu, 2),
            (Self::Sigmoid, 2),
            (Self::Tanh, 1),
        ])
    }

    /// An activation of a transformer, where most products have none, or of a perceptron.
    pub fn of_rows(random: &mut Random) -> Activation {
        random.weighted(&[
            (Self::Identity, 55),
            (Self::Relu, 11),
            (Self::ErfGelu, 10),
            (Self::TanhGelu, 5),
            (Self::Gelu, 5),
            (Self::Silu, 9),
            (Self::Sigmoid, 2),
            (Self::Tanh, 3),
        ])
    }

    pub fn write(self, b: &mut Builder, x: &str) -> Name {
        match self {
            Self::Identity => x.to_owned(),
            Self::Relu => b.op("Relu", &[x]),
            Self::Relu6 => {
                let [low, high] = [0.0, 6.0].map(|bound| b.scalar(bound));
                b.op("Clip", &[x, &low, &high])
            }
            Self::LeakyRelu => b.with("LeakyRelu", &[x], vec![float("alpha", 0.1)]),
            Self::Silu => {
                let gate = b.op("Sigmoid", &[x]);
                b.op("Mul", &[x, &gate])
            }
            Self::HardSwish => b.op("HardSwish", &[x]),
            Self::ErfGelu => erf_gelu(b, x),
            Self::TanhGelu => tanh_gelu(b, x),
            Self::Gelu => b.op("Gelu", &[x]),
            Self::Sigmoid => b.op("Sigmoid", &[x]),
            Self::Tanh => b.op("Tanh", &[x]),
        }
    }
}

/// How a second tensor joins the result.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Join {
    /// A residual that is added before the activation, as in a ResNet.
    AddBefore,
    /// A residual that is added after the activation, as in YOLO.
    AddAfter,
    /// A factor for each element, as in a gated perceptron.
    Gate,
    /// A factor for each position, which clears the padding of a batch.
    Mask,
}

#[derive(Clone, Copy)]
pub(super) struct Epilogue {
    pub activation: Activation,
    pub join: Option<Join>,
}

impl Epilogue {
    pub fn of_map(random: &mut Random) -> Epilogue {
        Self::around(Activation::of_map(random), random)
    }

    pub fn of_rows(random: &mut Random) -> Epilogue {
        Self::around(Activation::of_rows(random), random)
    }

    fn around(activation: Activation, random: &mut Random) -> Epilogue {
        // About one layer in four ends a block, and so meets the trunk.
        let join = random.weighted(&[
            (None, 71),
            (Some(Join::AddBefore), 18),
            (Some(Join::AddAfter), 5),
            (Some(Join::Gate), 3),
            (Some(Join::Mask), 3),
        ]);
        Epilogue { activation, join }
    }

    /// The elements that it reads besides a result of this shape.
    pub fn reads(self, shape: &Shape) -> i64 {
        self.operand(shape).map_or(0, |operand| operand.elements())
    }

    fn operand(self, shape: &Shape) -> Option<Shape> {
        self.join.map(|join| if join == Join::Mask { shape.with_channels(1) } else { shape.clone() })
    }

    /// Applies it to `x`, which has this shape, and makes the result the output.
    pub fn finish(self, b: &mut Builder, x: &str, shape: &Shape) {
        let y = match self.operand(shape).map(|operand| operand.input(b)) {
            None => self.activation.write(b, x),
            Some(other) if self.join == Some(Join::AddBefore) => {
                let sum = b.op("Add", &[x, &other]);
                self.activation.write(b, &sum)
            }
            Some(other) => {
                let active = self.activation.write(b, x);
                b.op(if self.join == Some(Join::AddAfter) { "Add" } else { "Mul" }, &[&active, &other])
            }
        };
        shape.output(b, &y);
    }
}
