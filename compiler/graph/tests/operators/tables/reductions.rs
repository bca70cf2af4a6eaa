//! Reductions, searches and scans.

use crate::row::Attribute::{Int, Ints};
use crate::row::{Row, row};

pub const ROWS: &[Row] = &[
    row("ArgMax").of(&["f32[2,3] 1 5 3 4 5 2"]).gives(&["i64[1,3] 1 0 0"]),
    row("ArgMax")
        .with(&[Int("axis", -1), Int("keepdims", 0), Int("select_last_index", 1)])
        .of(&["f32[2,3] 5 1 5 -inf -inf -inf"])
        .gives(&["i64[2] 2 2"]),
    // A position does not take the type of the data.
    row("ArgMax").with(&[Int("select_last_index", 1)]).of(&["i8[200] 3"]).gives(&["i64[1] 199"]),
    row("ArgMin").with(&[Int("axis", 1)]).of(&["f32[2,3] 2 1 1 inf inf inf"]).gives(&["i64[2,1] 1 0"]),
    row("ArgMin").with(&[Int("keepdims", 0), Int("select_last_index", 1)]).of(&["i32[4] 2 1 1 3"]).gives(&["i64[] 2"]),
    row("CumProd").opset(26).of(&["f32[2,3] 1 2 3 4 5 6", "const i64[] 1"]).gives(&["f32[2,3] 1 2 6 4 20 120"]),
    row("CumProd")
        .opset(26)
        .with(&[Int("exclusive", 1), Int("reverse", 1)])
        .of(&["f32[4] 2 0 3 4", "const i64[] 0"])
        .gives(&["f32[4] 0 12 4 1"]),
    row("CumSum").of(&["f32[2,3] 1 2 3 4 5 6", "const i64[] 0"]).gives(&["f32[2,3] 1 2 3 5 7 9"]),
    row("CumSum").with(&[Int("exclusive", 1)]).of(&["f32[4] 1 2 inf 4", "const i64[] -1"]).gives(&["f32[4] 0 1 3 inf"]),
    row("CumSum")
        .with(&[Int("reverse", 1)])
        .of(&["i64[2,3] 1 2 3 4 5 6", "const i32[] 1"])
        .gives(&["i64[2,3] 6 5 3 15 11 6"]),
    row("ReduceL1").of(&["f32[2,2] 1 -2 -3 4", "const i64[1] 1"]).gives(&["f32[2,1] 3 7"]),
    row("ReduceL2").of(&["f32[2,2] 1 -2 -3 4", "const i64[1] 1"]).gives(&["f32[2,1] 2.236068 5"]),
    row("ReduceLogSum").of(&["f32[2,2] 1 2 3 4", "const i64[1] 0"]).gives(&["f32[1,2] 1.3862944 1.7917595"]),
    row("ReduceLogSumExp").of(&["f32[2,2] 1 2 1000 1000", "const i64[1] 1"]).gives(&["f32[2,1] 2.3132617 1000.6932"]),
    row("ReduceLogSumExp").of(&["f32[2,2] -inf -inf -inf 1", "const i64[1] 1"]).gives(&["f32[2,1] -inf 1"]),
    row("ReduceMax").of(&["f32[2,2] -1 -2 -inf -inf", "const i64[1] 1"]).gives(&["f32[2,1] -1 -inf"]),
    row("ReduceMax").of(&["bool[2,2] false false false true", "const i64[1] 1"]).gives(&["bool[2,1] false true"]),
    row("ReduceMax")
        .opset(17)
        .with(&[Ints("axes", &[0]), Int("keepdims", 0)])
        .of(&["i32[2,2] -1 5 -3 7"])
        .gives(&["i32[2] -1 7"]),
    row("ReduceMean").of(&["f32[2,3] 1 2 3 4 5 6", "const i64[1] -1"]).gives(&["f32[2,1] 2 5"]),
    row("ReduceMean")
        .opset(17)
        .with(&[Ints("axes", &[0, 2]), Int("keepdims", 0)])
        .of(&["f32[2,2,2] 1 2 3 4 5 6 7 8"])
        .gives(&["f32[2] 3.5 5.5"]),
    row("ReduceMin").of(&["f32[2,2] 1 2 inf inf", "const i64[1] 1"]).gives(&["f32[2,1] 1 inf"]),
    row("ReduceMin").of(&["bool[2,2] true true false true", "const i64[1] 1"]).gives(&["bool[2,1] true false"]),
    row("ReduceProd").of(&["f32[2,3] 1 2 3 4 5 6", "const i64[1] 1"]).gives(&["f32[2,1] 6 120"]),
    row("ReduceSum").of(&["f32[2,3] 1 2 3 4 5 6"]).gives(&["f32[1,1] 21"]),
    row("ReduceSum")
        .with(&[Int("keepdims", 0)])
        .of(&["f32[2,2,2] 1 2 3 4 5 6 7 8", "const i64[2] -1 0"])
        .gives(&["f32[2] 14 22"]),
    row("ReduceSum").with(&[Int("noop_with_empty_axes", 1)]).of(&["f32[2] 1 2"]).gives(&["f32[2] 1 2"]),
    row("ReduceSumSquare").of(&["f32[2,2] 1 -2 -3 4", "const i64[1] 1"]).gives(&["f32[2,1] 5 25"]),
    // Of equal values the first comes first.
    row("TopK")
        .of(&["f32[2,4] 1 3 3 2 -inf 0 inf 0", "const i64[1] 3"])
        .gives(&["f32[2,3] 3 3 2 inf 0 0", "i64[2,3] 1 2 3 2 1 3"]),
    row("TopK")
        .with(&[Int("axis", 0), Int("largest", 0)])
        .of(&["i32[3,2] 2 5 1 5 2 4", "const i64[1] 2"])
        .gives(&["i32[2,2] 1 4 2 5", "i64[2,2] 1 2 0 0"]),
    row("TopK").opset(9).with(&[Int("k", 1)]).of(&["f32[3] 1 3 2"]).gives(&["f32[1] 3", "i64[1] 1"]),
];
