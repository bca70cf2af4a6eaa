//! Operators that index by data.

use crate::row::Attribute::{Int, Text};
use crate::row::{Row, row};

pub const ROWS: &[Row] = &[
    row("Gather").of(&["f32[3,2] 1 2 3 4 5 6", "i64[2] 2 -3"]).gives(&["f32[2,2] 5 6 1 2"]),
    row("Gather")
        .with(&[Int("axis", 1)])
        .of(&["f32[2,3] 1 2 3 4 5 6", "i32[2,2] 0 2 -1 1"])
        .gives(&["f32[2,2,2] 1 3 3 2 4 6 6 5"]),
    row("Gather").of(&["f32[3,2] 1 2 3 4 5 6", "i64[] -1"]).gives(&["f32[2] 5 6"]),
    row("GatherElements")
        .with(&[Int("axis", 1)])
        .of(&["f32[2,3] 1 2 3 4 5 6", "i64[2,2] 2 0 -1 1"])
        .gives(&["f32[2,2] 3 1 6 5"]),
    row("GatherElements").of(&["f32[3,3] 1 2 3 4 5 6 7 8 9", "i32[1,2] 2 1"]).gives(&["f32[1,2] 7 5"]),
    row("GatherND").of(&["f32[2,3] 1 2 3 4 5 6", "i64[2,2] 1 0 0 -1"]).gives(&["f32[2] 4 3"]),
    row("GatherND")
        .with(&[Int("batch_dims", 1)])
        .of(&["f32[2,2,2] 1 2 3 4 5 6 7 8", "i64[2,1] 1 0"])
        .gives(&["f32[2,2] 3 4 5 6"]),
    row("OneHot").of(&["i64[2] 2 -3", "const i64[] 3", "f32[2] 0.5 7"]).gives(&["f32[2,3] 0.5 0.5 7 7 0.5 0.5"]),
    row("OneHot")
        .with(&[Int("axis", 0)])
        .of(&["i64[2] 2 0", "const i64[] 3", "i64[2] 0 1"])
        .gives(&["i64[3,2] 0 1 0 0 1 0"]),
    // Here an index past the depth is defined: its row is all off.
    row("OneHot").of(&["i64[2] 3 -4", "const i64[] 3", "f32[2] 0 1"]).gives(&["f32[2,3] 0 0 0 0 0 0"]),
    row("ReverseSequence").of(&["f32[3,2] 1 2 3 4 5 6", "i64[2] 3 2"]).gives(&["f32[3,2] 5 4 3 2 1 6"]),
    row("ReverseSequence")
        .with(&[Int("batch_axis", 0), Int("time_axis", 1)])
        .of(&["f32[2,3] 1 2 3 4 5 6", "i64[2] 1 3"])
        .gives(&["f32[2,3] 1 2 3 6 5 4"]),
    row("Scatter")
        .opset(10)
        .with(&[Int("axis", 1)])
        .of(&["f32[1,4] 1 2 3 4", "i64[1,2] 3 1", "f32[1,2] 10 20"])
        .gives(&["f32[1,4] 1 20 3 10"]),
    row("ScatterElements")
        .of(&["f32[3,2] 1 2 3 4 5 6", "i64[2,2] 2 0 0 -1", "f32[2,2] 10 20 30 40"])
        .gives(&["f32[3,2] 30 20 3 4 10 40"]),
    row("ScatterElements")
        .with(&[Text("reduction", "add")])
        .of(&["f32[3] 1 2 3", "i64[3] 1 1 2", "f32[3] 10 20 30"])
        .gives(&["f32[3] 1 32 33"]),
    row("ScatterElements")
        .with(&[Text("reduction", "mul")])
        .of(&["f32[3] 1 2 3", "i64[3] 1 1 2", "f32[3] 10 20 30"])
        .gives(&["f32[3] 1 400 90"]),
    row("ScatterElements")
        .with(&[Text("reduction", "max")])
        .of(&["f32[3] 1 2 3", "i64[3] 1 1 2", "f32[3] 20 10 -30"])
        .gives(&["f32[3] 1 20 3"]),
    row("ScatterElements")
        .with(&[Text("reduction", "min"), Int("axis", 1)])
        .of(&["f32[2,2] 1 2 3 4", "i64[2,2] 1 1 0 1", "f32[2,2] -5 0 9 0"])
        .gives(&["f32[2,2] 1 -5 3 0"]),
    row("ScatterND")
        .of(&["f32[3,2] 1 2 3 4 5 6", "i64[2,1] 2 0", "f32[2,2] 10 20 30 40"])
        .gives(&["f32[3,2] 30 40 3 4 10 20"]),
    row("ScatterND")
        .with(&[Text("reduction", "add")])
        .of(&["f32[2,2] 1 2 3 4", "i64[3,2] 0 1 0 -1 1 0", "f32[3] 10 20 30"])
        .gives(&["f32[2,2] 1 32 33 4"]),
];
