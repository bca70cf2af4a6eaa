//! Functions of one element.

use crate::row::Attribute::Int;
use crate::row::{Row, row};

pub const ROWS: &[Row] = &[
    row("Abs").of(&["f32[4] -1.5 0 2 -inf"]).gives(&["f32[4] 1.5 0 2 inf"]),
    row("Abs").of(&["i32[3] -7 0 7"]).gives(&["i32[3] 7 0 7"]),
    row("Acos").of(&["f32[5] -1 -0.5 0 1 2"]).gives(&["f32[5] 3.1415927 2.0943952 1.5707964 0 NaN"]),
    row("Acosh").of(&["f32[4] 1 1.5 100 0.5"]).gives(&["f32[4] 0 0.9624237 5.298292 NaN"]),
    row("Asin").of(&["f32[5] -1 -0.5 0 1 2"]).gives(&["f32[5] -1.5707964 -0.52359873 0 1.5707964 NaN"]),
    row("Asinh").of(&["f32[4] -100 -0.5 0 2"]).gives(&["f32[4] -5.298342 -0.48121184 0 1.4436355"]),
    row("Atan").of(&["f32[4] -inf -0.5 0 2"]).gives(&["f32[4] -1.5707964 -0.46364754 0 1.1071489"]),
    row("Atanh").of(&["f32[5] -1 -0.5 0 0.9 2"]).gives(&["f32[5] -inf -0.54930615 0 1.4722193 NaN"]),
    row("Ceil").of(&["f32[5] -1.5 -1 0.25 2 inf"]).gives(&["f32[5] -1 -1 1 2 inf"]),
    row("Cos").of(&["f32[4] -1 0 2 100"]).gives(&["f32[4] 0.5403023 1 -0.4161468 0.8623189"]),
    row("Cosh").of(&["f32[4] -2 0 0.5 100"]).gives(&["f32[4] 3.7621958 1 1.127626 inf"]),
    row("Erf").of(&["f32[5] -inf -1 0 0.25 3"]).gives(&["f32[5] -1 -0.8427008 0 0.2763264 0.9999779"]),
    row("Erf").opset(12).of(&["i32[3] -9 1 9"]).gives(&["i32[3] -1 0 1"]),
    row("Exp").of(&["f32[5] -inf -1 0 2 100"]).gives(&["f32[5] 0 0.36787945 1 7.389056 inf"]),
    row("Expm1").opset(29).of(&["f32[4] -inf -1 0 2"]).gives(&["f32[4] -1 -0.63212055 0 6.389056"]),
    row("Expm1").opset(29).of(&["f32[] 1e-10"]).gives_exactly(&["f32[] 1e-10"]),
    row("Floor").of(&["f32[5] -1.5 -1 0.25 2 -inf"]).gives(&["f32[5] -2 -1 0 2 -inf"]),
    row("IsInf").of(&["f32[4] -inf inf NaN 1"]).gives(&["bool[4] true true false false"]),
    row("IsInf")
        .with(&[Int("detect_negative", 0)])
        .of(&["f32[4] -inf inf NaN 1"])
        .gives(&["bool[4] false true false false"]),
    row("IsInf")
        .with(&[Int("detect_positive", 0)])
        .of(&["f32[4] -inf inf NaN 1"])
        .gives(&["bool[4] true false false false"]),
    row("IsNaN").of(&["f32[4] -inf inf NaN 1"]).gives(&["bool[4] false false true false"]),
    row("Log").of(&["f32[5] -1 0 0.5 1 100"]).gives(&["f32[5] NaN -inf -0.6931472 0 4.6051702"]),
    row("Log1p").opset(29).of(&["f32[4] -2 -1 0 3"]).gives(&["f32[4] NaN -inf 0 1.3862944"]),
    row("Log1p").opset(29).of(&["f32[] 1e-10"]).gives_exactly(&["f32[] 1e-10"]),
    row("Neg").of(&["f32[3] -1.5 0 inf"]).gives(&["f32[3] 1.5 -0 -inf"]),
    row("Neg").of(&["i32[3] -7 0 7"]).gives(&["i32[3] 7 0 -7"]),
    row("Reciprocal").of(&["f32[4] -4 0 3 inf"]).gives(&["f32[4] -0.25 inf 0.33333334 0"]),
    // Ties go to the even neighbour.
    row("Round")
        .of(&["f32[7] -2.5 -1.5 0.49999997 0.5 1.5 2.5 8388609"])
        .gives_exactly(&["f32[7] -2 -2 0 0 2 2 8.388609e06"]),
    row("Sign").of(&["f32[4] -2.5 0 3 -inf"]).gives(&["f32[4] -1 0 1 -1"]),
    row("Sign").of(&["i32[3] -7 0 7"]).gives(&["i32[3] -1 0 1"]),
    row("Sin").of(&["f32[4] -1 0 2 100"]).gives(&["f32[4] -0.84147096 0 0.9092974 -0.50636566"]),
    row("Sinh").of(&["f32[4] -2 0 0.5 -100"]).gives(&["f32[4] -3.6268604 0 0.5210953 -inf"]),
    row("Sqrt").of(&["f32[5] -1 0 2 9 inf"]).gives(&["f32[5] NaN 0 1.4142135 3 inf"]),
    row("Tan").of(&["f32[4] -1 0 0.5 2"]).gives(&["f32[4] -1.5574077 0 0.5463025 -2.1850398"]),
    row("Tanh").of(&["f32[5] -100 -1 0 0.5 inf"]).gives(&["f32[5] -1 -0.7615942 0 0.46211717 1"]),
];
