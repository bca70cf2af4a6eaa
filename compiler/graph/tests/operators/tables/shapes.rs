//! Operators that rearrange elements.

use crate::row::Attribute::{Int, Ints, Text};
use crate::row::{Row, row};

pub const ROWS: &[Row] = &[
    row("DepthToSpace")
        .with(&[Int("blocksize", 2)])
        .of(&["f32[1,8,1,1] 1 2 3 4 5 6 7 8"])
        .gives(&["f32[1,2,2,2] 1 3 5 7 2 4 6 8"]),
    row("DepthToSpace")
        .with(&[Int("blocksize", 2), Text("mode", "CRD")])
        .of(&["f32[1,8,1,2] 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16"])
        .gives(&["f32[1,2,2,4] 1 3 2 4 5 7 6 8 9 11 10 12 13 15 14 16"]),
    row("Dropout").of(&["f32[3] 1 2 3"]).gives(&["f32[3] 1 2 3"]),
    row("Dropout")
        .of(&["f32[3] 1 2 3", "const f32[] 0.5", "const bool[] false"])
        .gives(&["f32[3] 1 2 3", "bool[3] true true true"]),
    row("Expand").of(&["f32[2,1] 1 2", "const i64[3] 2 1 3"]).gives(&["f32[2,2,3] 1 1 1 2 2 2 1 1 1 2 2 2"]),
    row("Flatten").of(&["f32[2,1,3] 1 2 3 4 5 6"]).gives(&["f32[2,3] 1 2 3 4 5 6"]),
    row("Flatten").with(&[Int("axis", 0)]).of(&["f32[2,3] 1 2 3 4 5 6"]).gives(&["f32[1,6] 1 2 3 4 5 6"]),
    row("Flatten").with(&[Int("axis", -1)]).of(&["f32[2,2,2] 1 2 3 4 5 6 7 8"]).gives(&["f32[4,2] 1 2 3 4 5 6 7 8"]),
    row("Identity").of(&["f32[3] 1 NaN -inf"]).gives(&["f32[3] 1 NaN -inf"]),
    row("Reshape").of(&["f32[2,3] 1 2 3 4 5 6", "const i64[2] 3 2"]).gives(&["f32[3,2] 1 2 3 4 5 6"]),
    row("Reshape").of(&["f32[2,1,3] 1 2 3 4 5 6", "const i64[2] 0 -1"]).gives(&["f32[2,3] 1 2 3 4 5 6"]),
    row("Slice")
        .of(&["f32[3,4] 1 2 3 4 5 6 7 8 9 10 11 12", "const i64[2] 1 -3", "const i64[2] 9 -1"])
        .gives(&["f32[2,2] 6 7 10 11"]),
    row("Slice")
        .of(&[
            "f32[2,5] 1 2 3 4 5 6 7 8 9 10",
            "const i64[1] -1",
            "const i64[1] -99",
            "const i64[1] 1",
            "const i64[1] -2",
        ])
        .gives(&["f32[2,3] 5 3 1 10 8 6"]),
    row("Slice")
        .opset(9)
        .with(&[Ints("starts", &[1]), Ints("ends", &[3]), Ints("axes", &[1])])
        .of(&["f32[2,4] 1 2 3 4 5 6 7 8"])
        .gives(&["f32[2,2] 2 3 6 7"]),
    row("SpaceToDepth")
        .with(&[Int("blocksize", 2)])
        .of(&["f32[1,2,2,4] 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16"])
        .gives(&["f32[1,8,1,2] 1 3 9 11 2 4 10 12 5 7 13 15 6 8 14 16"]),
    row("Split")
        .with(&[Int("axis", 1)])
        .of(&["f32[2,3] 1 2 3 4 5 6", "const i64[2] 1 2"])
        .gives(&["f32[2,1] 1 4", "f32[2,2] 2 3 5 6"]),
    row("Split").with(&[Int("num_outputs", 3)]).of(&["f32[5] 1 2 3 4 5"]).gives(&[
        "f32[2] 1 2",
        "f32[2] 3 4",
        "f32[1] 5",
    ]),
    row("Split").opset(12).with(&[Ints("split", &[3, 1])]).of(&["f32[4] 1 2 3 4"]).gives(&["f32[3] 1 2 3", "f32[1] 4"]),
    row("Squeeze").of(&["f32[1,2,1] 1 2"]).gives(&["f32[2] 1 2"]),
    row("Squeeze").of(&["f32[1,2,1] 1 2", "const i64[1] -1"]).gives(&["f32[1,2] 1 2"]),
    row("Tile")
        .of(&["f32[2,2] 1 2 3 4", "const i64[2] 2 3"])
        .gives(&["f32[4,6] 1 2 1 2 1 2 3 4 3 4 3 4 1 2 1 2 1 2 3 4 3 4 3 4"]),
    row("Transpose").of(&["f32[2,3] 1 2 3 4 5 6"]).gives(&["f32[3,2] 1 4 2 5 3 6"]),
    row("Transpose")
        .with(&[Ints("perm", &[1, 2, 0])])
        .of(&["f32[2,3,2] 1 2 3 4 5 6 7 8 9 10 11 12"])
        .gives(&["f32[3,2,2] 1 7 2 8 3 9 4 10 5 11 6 12"]),
    row("Unsqueeze").of(&["f32[2] 1 2", "const i64[2] -1 0"]).gives(&["f32[1,2,1] 1 2"]),
    row("Unsqueeze").opset(12).with(&[Ints("axes", &[1])]).of(&["f32[2] 1 2"]).gives(&["f32[2,1] 1 2"]),
];
