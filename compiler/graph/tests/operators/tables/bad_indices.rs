//! An index out of range is an error: on opening if it is a constant, and from a run otherwise.

use crate::row::Attribute::{Int, Text};
use crate::row::{Row, row};

pub const ROWS: &[Row] = &[
    row("Gather").of(&["f32[3] 1 2 3", "i64[2] 0 3"]).fails("out of range"),
    row("Gather").of(&["f32[3] 1 2 3", "i64[2] -4 0"]).fails("out of range"),
    row("Gather").of(&["f32[3] 1 2 3", "const i64[] 3"]).fails("out of range"),
    row("Gather").with(&[Int("axis", 1)]).of(&["f32[3,2] 1 2 3 4 5 6", "const i32[2] 0 2"]).fails("out of range"),
    // Cut to 32 bits, this index would be in range.
    row("Gather").of(&["f32[3] 1 2 3", "i64[1] 4294967296"]).fails("out of range"),
    row("GatherElements").of(&["f32[3] 1 2 3", "i64[2] 0 3"]).fails("out of range"),
    row("GatherElements").with(&[Int("axis", 1)]).of(&["f32[3,2] 1 2 3 4 5 6", "i64[1,1] -3"]).fails("out of range"),
    // Each part of an index has its own range.
    row("GatherND").of(&["f32[3,2] 1 2 3 4 5 6", "i64[1,2] 0 2"]).fails("out of range"),
    row("GatherND").with(&[Int("batch_dims", 1)]).of(&["f32[3,2] 1 2 3 4 5 6", "i64[3,1] 0 1 2"]).fails("out of range"),
    row("Scatter").opset(10).of(&["f32[3] 1 2 3", "i64[1] 3", "f32[1] 9"]).fails("out of range"),
    row("ScatterElements").of(&["f32[3] 1 2 3", "i64[1] -4", "f32[1] 9"]).fails("out of range"),
    row("ScatterElements")
        .with(&[Text("reduction", "add")])
        .of(&["f32[3] 1 2 3", "i64[1] 9223372036854775807", "f32[1] 9"])
        .fails("out of range"),
    row("ScatterND").of(&["f32[3,2] 1 2 3 4 5 6", "i64[1,2] 0 2", "f32[1] 9"]).fails("out of range"),
    row("ScatterND").of(&["f32[3,2] 1 2 3 4 5 6", "i64[1,1] -9223372036854775808", "f32[1,2] 9"]).fails("out of range"),
    row("ReverseSequence").of(&["f32[2,1] 1 2", "i64[1] 3"]).fails("out of range"),
    row("RotaryEmbedding")
        .of(&["f32[1,1,1,2] 1 2", "f32[2,1] 1 0", "f32[2,1] 0 1", "i64[1,1] 2"])
        .fails("out of range"),
];
