//! Operators that join, pad or mask.

use crate::row::Attribute::{Float, Int, Ints, Text};
use crate::row::{Row, row};

pub const ROWS: &[Row] = &[
    row("CenterCropPad")
        .of(&["f32[5,2] 1 2 3 4 5 6 7 8 9 10", "const i64[2] 2 5"])
        .gives(&["f32[2,5] 0 3 4 0 0 0 5 6 0 0"]),
    row("CenterCropPad")
        .with(&[Ints("axes", &[-1])])
        .of(&["f32[2,4] 1 2 3 4 5 6 7 8", "const i64[1] 2"])
        .gives(&["f32[2,2] 2 3 6 7"]),
    row("Concat").with(&[Int("axis", 0)]).of(&["f32[1,2] 1 2", "f32[2,2] 3 4 5 6"]).gives(&["f32[3,2] 1 2 3 4 5 6"]),
    row("Concat")
        .with(&[Int("axis", -1)])
        .of(&["i64[2,1] 1 2", "i64[2,2] 3 4 5 6", "i64[2,1] 7 8"])
        .gives(&["i64[2,4] 1 3 4 7 2 5 6 8"]),
    row("Pad").of(&["f32[2,2] 1 2 3 4", "const i64[4] 1 0 0 1"]).gives(&["f32[3,3] 0 0 0 1 2 0 3 4 0"]),
    row("Pad")
        .of(&["f32[2,3] 1 2 3 4 5 6", "const i64[2] 2 -1", "f32[] 9", "const i64[1] -1"])
        .gives(&["f32[2,4] 9 9 1 2 9 9 4 5"]),
    row("Pad")
        .with(&[Text("mode", "reflect")])
        .of(&["f32[4] 1 2 3 4", "const i64[2] 2 3"])
        .gives(&["f32[9] 3 2 1 2 3 4 3 2 1"]),
    row("Pad").with(&[Text("mode", "edge")]).of(&["f32[3] 1 2 3", "const i64[2] 2 1"]).gives(&["f32[6] 1 1 1 2 3 3"]),
    row("Pad").with(&[Text("mode", "wrap")]).of(&["f32[3] 1 2 3", "const i64[2] 2 1"]).gives(&["f32[6] 2 3 1 2 3 1"]),
    row("Pad")
        .opset(10)
        .with(&[Ints("pads", &[1, 2]), Float("value", 1.5)])
        .of(&["f32[2] 1 2"])
        .gives(&["f32[5] 1.5 1 2 1.5 1.5"]),
    row("Trilu").of(&["f32[3,3] 1 2 3 4 5 6 7 8 9"]).gives(&["f32[3,3] 1 2 3 0 5 6 0 0 9"]),
    row("Trilu")
        .with(&[Int("upper", 0)])
        .of(&["f32[2,2,3] 1 2 3 4 5 6 7 8 9 10 11 12", "i64[] 1"])
        .gives(&["f32[2,2,3] 1 2 0 4 5 6 7 8 0 10 11 12"]),
    row("Trilu").of(&["f32[3,2] 1 2 3 4 5 6", "i64[] -1"]).gives(&["f32[3,2] 1 2 3 4 0 6"]),
];
