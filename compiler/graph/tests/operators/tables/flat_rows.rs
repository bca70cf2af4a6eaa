//! The mean of equal values is that value, a flat row normalizes to zero, and long sums keep their digits.
//!
//! The expected values are those of exact arithmetic, which ONNX Runtime misses in some rows.

use crate::row::Attribute::{Float, Int, Ints};
use crate::row::{Row, row};

pub const ROWS: &[Row] = &[
    row("ReduceMean").of(&["f32[49] 121"]).gives_exactly(&["f32[1] 121"]),
    row("ReduceMean").of(&["f32[2,37] 0.1", "const i64[1] 1"]).gives_exactly(&["f32[2,1] 0.1"]),
    row("ReduceMean").of(&["f32[1000] 1000.1"]).gives_exactly(&["f32[1] 1000.1"]),
    row("ReduceMean").of(&["f64[37] 0.1"]).gives_exactly(&["f64[1] 0.1"]),
    row("Mean")
        .of(&["f32[2] 0.9 1000.1", "f32[2] 0.9 1000.1", "f32[2] 0.9 1000.1"])
        .gives_exactly(&["f32[2] 0.9 1000.1"]),
    row("GlobalAveragePool").of(&["f32[1,2,7,7] 121"]).gives_exactly(&["f32[1,2,1,1] 121"]),
    row("GlobalAveragePool").of(&["f32[1,2,7,7] 0.1"]).gives_exactly(&["f32[1,2,1,1] 0.1"]),
    row("AveragePool")
        .with(&[Ints("kernel_shape", &[7, 7])])
        .of(&["f32[1,1,8,8] 121"])
        .gives_exactly(&["f32[1,1,2,2] 121"]),
    row("AveragePool")
        .with(&[Ints("kernel_shape", &[3, 3]), Ints("pads", &[1, 1, 1, 1])])
        .of(&["f32[1,1,4,4] 0.1"])
        .gives_exactly(&["f32[1,1,4,4] 0.1"]),
    row("LayerNormalization")
        .with(&[Float("epsilon", 1e-12)])
        .of(&["f32[2,37] 1000.1", "f32[37] 1"])
        .gives_exactly(&["f32[2,37] 0"]),
    row("InstanceNormalization")
        .of(&["f32[1,2,7,7] 1000.1", "f32[2] 1", "f32[2] 0"])
        .gives_exactly(&["f32[1,2,7,7] 0"]),
    row("GroupNormalization")
        .with(&[Int("num_groups", 2)])
        .of(&["f32[1,6,7] 1000.1", "f32[6] 1", "f32[6] 0"])
        .gives_exactly(&["f32[1,6,7] 0"]),
    row("MeanVarianceNormalization").of(&["f32[1,2,7,7] 1000.1"]).gives_exactly(&["f32[1,2,7,7] 0"]),
    // An epsilon that is flushed to zero would make these NaN.
    row("LayerNormalization")
        .with(&[Float("epsilon", 1e-40)])
        .of(&["f32[1,4] 3", "f32[4] 1"])
        .gives_exactly(&["f32[1,4] 0"]),
    row("RMSNormalization")
        .with(&[Float("epsilon", 1e-40)])
        .of(&["f32[1,4] 0", "f32[4] 1"])
        .gives_exactly(&["f32[1,4] 0"]),
    row("Add").of(&["f32[1] 0", "const f32[] 1e-40"]).gives_exactly(&["f32[1] 1e-40"]),
    // One running sum in float32 gives 9998.557.
    row("ReduceSum").of(&["f32[100000] 0.1"]).gives(&["f32[1] 10000"]),
    row("MatMul").of(&["f32[1,100000] 0.1", "f32[100000,1] 1"]).gives(&["f32[1,1] 10000"]),
];
