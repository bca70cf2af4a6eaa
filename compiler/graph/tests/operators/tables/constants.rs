//! Operators whose results do not depend on the values of a port.

use crate::row::Attribute::{Float, Floats, Int, Ints, Tensor};
use crate::row::{Row, row};

pub const ROWS: &[Row] = &[
    row("Constant").with(&[Tensor("value", "i8[2,2] -1 2 3 4")]).gives(&["i8[2,2] -1 2 3 4"]),
    row("Constant").with(&[Float("value_float", 0.5)]).gives(&["f32[] 0.5"]),
    row("Constant").with(&[Floats("value_floats", &[0.5, -2.0])]).gives(&["f32[2] 0.5 -2"]),
    row("Constant").with(&[Int("value_int", 9007199254740993)]).gives(&["i64[] 9007199254740993"]),
    row("Constant").with(&[Ints("value_ints", &[3, -4])]).gives(&["i64[2] 3 -4"]),
    row("ConstantOfShape").of(&["const i64[2] 2 1"]).gives(&["f32[2,1] 0 0"]),
    row("ConstantOfShape").with(&[Tensor("value", "i32[1] 7")]).of(&["const i64[2] 1 3"]).gives(&["i32[1,3] 7 7 7"]),
    row("EyeLike").of(&["f32[2,3] 5"]).gives(&["f32[2,3] 1 0 0 0 1 0"]),
    row("EyeLike").with(&[Int("k", -1), Int("dtype", 7)]).of(&["f32[3,2] 5"]).gives(&["i64[3,2] 0 0 1 0 0 1"]),
    row("Range").of(&["const i64[] 1", "const i64[] 8", "const i64[] 3"]).gives(&["i64[3] 1 4 7"]),
    row("Range").of(&["const i32[] 10", "const i32[] 4", "const i32[] -3"]).gives(&["i32[2] 10 7"]),
    row("Range").of(&["const f32[] -1", "const f32[] 0.6", "const f32[] 0.5"]).gives(&["f32[4] -1 -0.5 0 0.5"]),
    // The length depends on how the quotient is rounded.
    row("Range").of(&["const f32[] 0", "const f32[] 0.3", "const f32[] 0.1"]).gives(&["f32[4] 0 0.1 0.2 0.3"]),
    row("Range").of(&["const f32[] 0", "const f32[] 0.9", "const f32[] 0.3"]).gives(&["f32[3] 0 0.3 0.6"]),
    row("Range")
        .of(&["const f32[] 1", "const f32[] 1.6", "const f32[] 0.1"])
        .gives(&["f32[7] 1 1.1 1.2 1.3000001 1.4000001 1.5000001 1.6000001"]),
    row("Range").of(&["const f32[] 0", "const f32[] 2.1", "const f32[] 0.7"]).gives(&["f32[3] 0 0.7 1.4"]),
    // float64 cannot tell these bounds apart.
    row("Range")
        .of(&["const i64[] 4611686018427387904", "const i64[] 4611686018427387907", "const i64[] 1"])
        .gives(&["i64[3] 4611686018427387904 4611686018427387905 4611686018427387906"]),
    row("Shape").of(&["f32[2,3,4] 0"]).gives(&["i64[3] 2 3 4"]),
    row("Shape").with(&[Int("start", -2), Int("end", 9)]).of(&["f32[2,3,4] 0"]).gives(&["i64[2] 3 4"]),
    // A size does not take the type of the data.
    row("Shape").of(&["u8[300] 0"]).gives(&["i64[1] 300"]),
    row("Size").of(&["u8[20,15] 0"]).gives(&["i64[] 300"]),
    row("Size").of(&["f32[] 0"]).gives(&["i64[] 1"]),
];
