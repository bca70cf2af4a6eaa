//! Activation functions.

use crate::row::Attribute::{Float, Text};
use crate::row::{Row, row};

pub const ROWS: &[Row] = &[
    row("Celu").of(&["f32[4] -3 -0.5 0 2"]).gives(&["f32[4] -0.95021296 -0.39346933 0 2"]),
    row("Celu").with(&[Float("alpha", 2.0)]).of(&["f32[4] -3 -0.5 0 2"]).gives(&["f32[4] -1.5537397 -0.44239843 0 2"]),
    row("Clip").of(&["f32[4] -3 -0.5 1 7", "f32[] -1", "f32[] 6"]).gives(&["f32[4] -1 -0.5 1 6"]),
    row("Clip").of(&["i32[3] -3 1 7", "", "i32[] 2"]).gives(&["i32[3] -3 1 2"]),
    // If the bounds cross, the upper one wins.
    row("Clip").of(&["f32[3] -3 1 7", "f32[] 2", "f32[] 0"]).gives(&["f32[3] 0 0 0"]),
    row("Clip").opset(10).with(&[Float("min", 0.0), Float("max", 6.0)]).of(&["f32[3] -3 1 7"]).gives(&["f32[3] 0 1 6"]),
    row("Elu").of(&["f32[4] -inf -0.5 0 2"]).gives(&["f32[4] -1 -0.39346933 0 2"]),
    row("Elu").with(&[Float("alpha", 2.0)]).of(&["f32[4] -3 -0.5 0 2"]).gives(&["f32[4] -1.9004259 -0.78693867 0 2"]),
    row("GeGLU").opset(29).of(&["f32[3] -1 0.5 2", "f32[3] 2 3 -1"]).gives(&["f32[3] -0.3173105 1.0371937 -1.9544997"]),
    row("GeGLU")
        .opset(29)
        .with(&[Text("approximate", "tanh")])
        .of(&["f32[3] -1 0.5 2", "f32[3] 2 3 -1"])
        .gives(&["f32[3] -0.317616 1.037142 -1.9545977"]),
    row("Gelu").of(&["f32[4] -2 -0.5 0 2"]).gives(&["f32[4] -0.04550028 -0.15426877 0 1.9544997"]),
    row("Gelu")
        .with(&[Text("approximate", "tanh")])
        .of(&["f32[4] -2 -0.5 0 2"])
        .gives(&["f32[4] -0.045402348 -0.154286 0 1.9545977"]),
    row("HardSigmoid").of(&["f32[4] -3 -0.5 1 3"]).gives(&["f32[4] 0 0.4 0.7 1"]),
    row("HardSigmoid")
        .with(&[Float("alpha", 0.5), Float("beta", 0.25)])
        .of(&["f32[4] -3 -0.25 1 3"])
        .gives(&["f32[4] 0 0.125 0.75 1"]),
    row("HardSwish").of(&["f32[5] -4 -1 0 1 4"]).gives(&["f32[5] -0 -0.3333333 0 0.6666667 4"]),
    row("LeakyRelu").of(&["f32[4] -3 0 2 NaN"]).gives(&["f32[4] -0.03 0 2 NaN"]),
    row("LeakyRelu").with(&[Float("alpha", 2.0)]).of(&["f32[3] -3 0 2"]).gives(&["f32[3] -6 0 2"]),
    row("Mish").of(&["f32[5] -100 -1 0 1 100"]).gives(&["f32[5] -0 -0.30340144 0 0.8650985 100"]),
    row("PRelu").of(&["f32[2,2] -2 -4 3 -1", "f32[2] 0.5 -2"]).gives(&["f32[2,2] -1 8 3 2"]),
    row("PRelu").of(&["i32[3] -2 0 3", "i32[1] 4"]).gives(&["i32[3] -8 0 3"]),
    row("Relu").of(&["f32[5] -inf -1 0 2 NaN"]).gives(&["f32[5] 0 0 0 2 NaN"]),
    row("Relu").of(&["i8[3] -128 0 127"]).gives(&["i8[3] 0 0 127"]),
    row("Selu").of(&["f32[4] -3 -0.5 0 2"]).gives(&["f32[4] -1.6705687 -0.69175816 0 2.101402"]),
    row("Selu")
        .with(&[Float("alpha", 2.0), Float("gamma", 3.0)])
        .of(&["f32[3] -1 0 2"])
        .gives(&["f32[3] -3.7927232 0 6"]),
    row("Shrink").of(&["f32[5] -2 -0.5 0 0.5 2"]).gives(&["f32[5] -2 0 0 0 2"]),
    row("Shrink")
        .with(&[Float("bias", 1.5), Float("lambd", 1.0)])
        .of(&["f32[5] -2 -1 0 1 2"])
        .gives(&["f32[5] -0.5 0 0 0 0.5"]),
    row("Sigmoid").of(&["f32[5] -inf -100 0 1 100"]).gives(&["f32[5] 0 0 0.5 0.7310586 1"]),
    row("Softplus").of(&["f32[5] -100 -1 0 1 100"]).gives(&["f32[5] 3.8e-44 0.3132617 0.6931472 1.3132617 100"]),
    row("Softsign").of(&["f32[3] -3 0 1"]).gives(&["f32[3] -0.75 0 0.5"]),
    row("SwiGLU").opset(29).of(&["f32[3] -1 0.5 2", "f32[3] 2 3 -1"]).gives(&["f32[3] -0.5378828 0.933689 -1.761594"]),
    row("Swish").of(&["f32[4] -100 -1 0 2"]).gives(&["f32[4] -0 -0.26894143 0 1.7615942"]),
    row("Swish").with(&[Float("alpha", 0.5)]).of(&["f32[3] -1 0 2"]).gives(&["f32[3] -0.3775407 0 1.4621172"]),
    row("ThresholdedRelu").of(&["f32[3] -1 1 1.5"]).gives(&["f32[3] 0 0 1.5"]),
    row("ThresholdedRelu").with(&[Float("alpha", -2.0)]).of(&["f32[3] -2 -1 1.5"]).gives(&["f32[3] 0 -1 1.5"]),
];
