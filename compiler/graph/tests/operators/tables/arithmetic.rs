//! Arithmetic, comparisons and logic, with broadcasting.

use crate::row::Attribute::Int;
use crate::row::{Row, row};

pub const ROWS: &[Row] = &[
    row("Add").of(&["f32[2,1] 1 2", "f32[3] 10 20 30"]).gives(&["f32[2,3] 11 21 31 12 22 32"]),
    row("Add").of(&["f32[2] inf 1", "f32[] -inf"]).gives(&["f32[2] NaN -inf"]),
    row("And").of(&["bool[2,1] false true", "bool[2] false true"]).gives(&["bool[2,2] false false false true"]),
    row("Div").of(&["f32[4] 1 -1 0 7", "f32[4] 3 0 0 -2"]).gives(&["f32[4] 0.33333334 -inf NaN -3.5"]),
    // An integer quotient is cut towards zero.
    row("Div").of(&["i32[4] 7 -7 7 -7", "i32[4] 2 2 -2 -2"]).gives(&["i32[4] 3 -3 -3 3"]),
    row("Equal").of(&["f32[4] 1 2 NaN 0", "f32[4] 1 3 NaN -0"]).gives(&["bool[4] true false false true"]),
    row("Equal").of(&["bool[2,1] false true", "bool[2] false true"]).gives(&["bool[2,2] true false false true"]),
    row("Greater").of(&["f32[4] 1 2 3 NaN", "f32[] 2"]).gives(&["bool[4] false false true false"]),
    row("GreaterOrEqual").of(&["f32[4] 1 2 3 NaN", "f32[] 2"]).gives(&["bool[4] false true true false"]),
    row("Less").of(&["f32[4] 1 2 3 NaN", "f32[] 2"]).gives(&["bool[4] true false false false"]),
    row("LessOrEqual").of(&["f32[4] 1 2 3 NaN", "f32[] 2"]).gives(&["bool[4] true true false false"]),
    row("Max").of(&["f32[3] 1 5 -3", "f32[3] 4 2 -6", "f32[] 0"]).gives(&["f32[3] 4 5 0"]),
    row("Max").of(&["f32[2] NaN 1", "f32[2] 1 NaN"]).gives(&["f32[2] NaN NaN"]),
    row("Mean").of(&["f32[3] 1 5 -3", "f32[3] 4 2 -6", "f32[] 1"]).gives(&["f32[3] 2 2.6666667 -2.6666667"]),
    row("Min").of(&["f32[3] 1 5 -3", "f32[3] 4 2 -6", "f32[] 1.5"]).gives(&["f32[3] 1 1.5 -6"]),
    row("Min").of(&["f32[2] NaN 1", "f32[2] 1 NaN"]).gives(&["f32[2] NaN NaN"]),
    // The remainder has the divisor's sign, and with `fmod` the dividend's.
    row("Mod").of(&["i32[4] 7 -7 7 -7", "i32[4] 3 3 -3 -3"]).gives(&["i32[4] 1 2 -2 -1"]),
    row("Mod").with(&[Int("fmod", 1)]).of(&["i32[4] 7 -7 7 -7", "i32[4] 3 3 -3 -3"]).gives(&["i32[4] 1 -1 1 -1"]),
    row("Mod")
        .with(&[Int("fmod", 1)])
        .of(&["f32[4] 7.5 -7.5 7.5 1", "f32[4] 2 2 -2 0"])
        .gives(&["f32[4] 1.5 -1.5 1.5 NaN"]),
    row("Mod").opset(29).of(&["f32[3] 7.5 -7.5 7.5", "f32[3] 2 2 -2"]).gives(&["f32[3] 1.5 0.5 -0.5"]),
    row("Mul").of(&["f32[2,1] 2 -3", "f32[3] 0.5 0 inf"]).gives(&["f32[2,3] 1 0 inf -1.5 -0 -inf"]),
    row("Not").of(&["bool[2] false true"]).gives(&["bool[2] true false"]),
    row("Or").of(&["bool[2,1] false true", "bool[2] false true"]).gives(&["bool[2,2] false true true true"]),
    row("Pow").of(&["f32[5] 2 -2 -2 0 9", "f32[5] -1 3 0.5 0 0.5"]).gives(&["f32[5] 0.5 -8 NaN 1 3"]),
    row("Pow").of(&["f32[2] -1.5 3", "const f32[] 2"]).gives(&["f32[2] 2.25 9"]),
    row("Pow").of(&["f32[2] -1.5 3", "i64[] 3"]).gives(&["f32[2] -3.375 27"]),
    row("Sub").of(&["f32[2,1] 1 2", "f32[3] 10 20 30"]).gives(&["f32[2,3] -9 -19 -29 -8 -18 -28"]),
    row("Sum").of(&["f32[2] 1 2", "f32[2,1] 10 20", "f32[] 100"]).gives(&["f32[2,2] 111 112 121 122"]),
    row("Sum").of(&["f32[2] 1 2"]).gives(&["f32[2] 1 2"]),
    row("Where").of(&["bool[2,1] true false", "f32[2] 1 2", "f32[] NaN"]).gives(&["f32[2,2] 1 2 NaN NaN"]),
    row("Where").of(&["bool[2] true false", "i64[2] 1 2", "i64[2] 3 4"]).gives(&["i64[2] 1 4"]),
    row("Xor").of(&["bool[2,1] false true", "bool[2] false true"]).gives(&["bool[2,2] false true true false"]),
];
