//! Pools over windows and over whole images.

use crate::row::Attribute::{Int, Ints, Text};
use crate::row::{Row, row};

pub const ROWS: &[Row] = &[
    row("AveragePool")
        .with(&[Ints("kernel_shape", &[2, 2])])
        .of(&["f32[1,1,3,3] 1 2 3 4 5 6 7 8 9"])
        .gives(&["f32[1,1,2,2] 3 4 6 7"]),
    row("AveragePool")
        .with(&[Ints("kernel_shape", &[3]), Ints("pads", &[1, 2])])
        .of(&["f32[1,1,4] 1 2 3 4"])
        .gives(&["f32[1,1,5] 1.5 2 3 3.5 4"]),
    row("AveragePool")
        .with(&[Ints("kernel_shape", &[3]), Ints("pads", &[1, 2]), Int("count_include_pad", 1)])
        .of(&["f32[1,1,4] 1 2 3 4"])
        .gives(&["f32[1,1,5] 1 2 3 2.3333333 1.3333334"]),
    row("AveragePool")
        .with(&[Ints("kernel_shape", &[2]), Text("auto_pad", "SAME_LOWER")])
        .of(&["f32[1,1,3] 1 2 3"])
        .gives(&["f32[1,1,3] 1 1.5 2.5"]),
    row("AveragePool")
        .with(&[Ints("kernel_shape", &[2]), Ints("dilations", &[2]), Ints("pads", &[1, 1])])
        .of(&["f32[1,1,4] 1 2 3 4"])
        .gives(&["f32[1,1,4] 2 2 3 3"]),
    // What `ceil_mode` adds beyond the pads is not counted.
    row("AveragePool")
        .with(&[
            Ints("kernel_shape", &[3]),
            Ints("strides", &[2]),
            Ints("pads", &[1, 1]),
            Int("ceil_mode", 1),
            Int("count_include_pad", 1),
        ])
        .of(&["f32[1,1,4] 1 2 3 4"])
        .gives(&["f32[1,1,3] 1 3 2"]),
    row("GlobalAveragePool").of(&["f32[1,2,2,2] 1 2 3 4 5 6 7 8"]).gives(&["f32[1,2,1,1] 2.5 6.5"]),
    row("GlobalLpPool").of(&["f32[1,2,2] 3 -4 1 2"]).gives(&["f32[1,2,1] 5 2.236068"]),
    row("GlobalLpPool").with(&[Int("p", 3)]).of(&["f32[1,2,2] 3 -4 1 2"]).gives(&["f32[1,2,1] 4.4979415 2.0800838"]),
    row("GlobalMaxPool").of(&["f32[1,2,1,2] -3 -4 1 2"]).gives(&["f32[1,2,1,1] -3 2"]),
    row("LpPool").with(&[Ints("kernel_shape", &[2])]).of(&["f32[1,1,3] 3 -4 1"]).gives(&["f32[1,1,2] 5 4.1231055"]),
    row("LpPool")
        .with(&[Ints("kernel_shape", &[2]), Int("p", 1), Ints("strides", &[2]), Ints("pads", &[1, 0])])
        .of(&["f32[1,1,3] 3 -4 1"])
        .gives(&["f32[1,1,2] 3 5"]),
    row("MaxPool")
        .with(&[Ints("kernel_shape", &[2, 2])])
        .of(&["f32[1,2,2,3] 1 4 -2 2 0 -0.5 -1.5 0.5 1.5 -1 3 -3"])
        .gives(&["f32[1,2,1,2] 4 4 3 3", "i64[1,2,1,2] 1 1 10 10"]),
    row("MaxPool")
        .with(&[Ints("kernel_shape", &[2, 2]), Int("storage_order", 1)])
        .of(&["f32[1,1,2,3] 1.5 -2 3 2 0 -1.5"])
        .gives(&["f32[1,1,1,2] 2 3", "i64[1,1,1,2] 1 4"]),
    // Padding never wins.
    row("MaxPool")
        .with(&[Ints("kernel_shape", &[2]), Ints("pads", &[1, 1])])
        .of(&["f32[1,1,2] -5 -7"])
        .gives(&["f32[1,1,3] -5 -5 -7"]),
    row("MaxPool")
        .with(&[Ints("kernel_shape", &[2]), Ints("pads", &[1, 1])])
        .of(&["i8[1,1,2] -128 -7"])
        .gives(&["i8[1,1,3] -128 -7 -7"]),
    row("MaxPool")
        .with(&[Ints("kernel_shape", &[2]), Ints("strides", &[2]), Int("ceil_mode", 1)])
        .of(&["f32[1,1,5] 1 2 3 4 5"])
        .gives(&["f32[1,1,3] 2 4 5"]),
    // A window that would start in the last padding is dropped.
    row("MaxPool")
        .with(&[Ints("kernel_shape", &[2]), Ints("strides", &[2]), Ints("pads", &[1, 1]), Int("ceil_mode", 1)])
        .of(&["f32[1,1,3] 1 2 3"])
        .gives(&["f32[1,1,2] 1 3"]),
    row("MaxPool")
        .with(&[Ints("kernel_shape", &[2]), Ints("dilations", &[2])])
        .of(&["f32[1,1,5] 5 1 2 4 3"])
        .gives(&["f32[1,1,3] 5 4 3"]),
    row("MaxPool")
        .with(&[Ints("kernel_shape", &[2]), Ints("dilations", &[2]), Ints("pads", &[1, 0])])
        .of(&["f32[1,1,2] 5 1"])
        .gives(&["f32[1,1,1] 1"]),
];
