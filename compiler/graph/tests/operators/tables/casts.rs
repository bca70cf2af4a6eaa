//! Conversions between element types.

use crate::row::Attribute::Int;
use crate::row::{Row, row};

pub const ROWS: &[Row] = &[
    row("Cast").with(&[Int("to", 6)]).of(&["f32[4] -2.9 -0.5 0.9 2.9"]).gives(&["i32[4] -2 0 0 2"]),
    row("Cast").with(&[Int("to", 9)]).of(&["f32[4] 0 -0 0.25 NaN"]).gives(&["bool[4] false false true true"]),
    row("Cast").with(&[Int("to", 9)]).of(&["i64[3] 0 256 4294967296"]).gives(&["bool[3] false true true"]),
    row("Cast").with(&[Int("to", 1)]).of(&["bool[2] false true"]).gives(&["f32[2] 0 1"]),
    row("Cast").with(&[Int("to", 1)]).of(&["i64[2] -3 16777217"]).gives_exactly(&["f32[2] -3 1.6777216e07"]),
    row("CastLike").of(&["f32[2] -2.9 2.9", "i32[1] 0"]).gives(&["i32[2] -2 2"]),
    // A narrower integer keeps the low bits.
    row("Cast").with(&[Int("to", 2)]).of(&["i8[3] -128 -1 127"]).gives(&["u8[3] 128 255 127"]),
    row("Cast").with(&[Int("to", 3)]).of(&["u8[3] 127 128 255"]).gives(&["i8[3] 127 -128 -1"]),
    row("Cast").with(&[Int("to", 5)]).of(&["i32[3] 32768 -32769 65537"]).gives(&["i16[3] -32768 32767 1"]),
    row("Cast").with(&[Int("to", 6)]).of(&["i64[2] 2147483648 4294967297"]).gives(&["i32[2] -2147483648 1"]),
    row("Cast").with(&[Int("to", 12)]).of(&["i8[2] -1 1"]).gives(&["u32[2] 4294967295 1"]),
    row("Cast").with(&[Int("to", 13)]).of(&["i32[2] -1 1"]).gives(&["u64[2] 18446744073709551615 1"]),
    row("CastLike").of(&["i64[2] 256 -1", "u8[1] 0"]).gives(&["u8[2] 0 255"]),
    // The upper half of uint64 is positive.
    row("Cast")
        .with(&[Int("to", 1)])
        .of(&["u64[2] 18446744073709551615 9223372036854775808"])
        .gives_exactly(&["f32[2] 1.8446744e19 9.223372e18"]),
    row("Cast")
        .with(&[Int("to", 11)])
        .of(&["u64[2] 18446744073709551615 9223372036854776833"])
        .gives_exactly(&["f64[2] 1.8446744073709552e19 9.223372036854778e18"]),
    row("Cast").with(&[Int("to", 13)]).of(&["f32[2] 1e19 3.5"]).gives(&["u64[2] 9999999980506447872 3"]),
    row("Cast")
        .with(&[Int("to", 13)])
        .of(&["f64[2] 1.8e19 9223372036854775808"])
        .gives(&["u64[2] 18000000000000000000 9223372036854775808"]),
    // A half type rounds to nearest, ties to even, and has its own range and denormals.
    row("Cast")
        .with(&[Int("to", 10)])
        .of(&["f32[4] 0.1 2049 2051 -1.0001"])
        .gives_exactly(&["f16[4] 0.099975586 2048 2052 -1"]),
    row("Cast")
        .with(&[Int("to", 10)])
        .of(&["f32[6] 65519 65520 -1e9 1e-7 1e-8 NaN"])
        .gives_exactly(&["f16[6] 65504 inf -inf 1.1920929e-07 0 NaN"]),
    row("Cast").with(&[Int("to", 10)]).of(&["i32[2] 2049 70000"]).gives_exactly(&["f16[2] 2048 inf"]),
    row("Cast").with(&[Int("to", 10)]).of(&["f64[2] 0.1 2051"]).gives_exactly(&["f16[2] 0.099975586 2052"]),
    row("Cast")
        .with(&[Int("to", 16)])
        .of(&["f32[5] 0.1 257 259 3.4e38 NaN"])
        .gives_exactly(&["bf16[5] 0.100097656 256 260 inf NaN"]),
    row("Cast").with(&[Int("to", 16)]).of(&["f16[2] 257 1.0009766"]).gives_exactly(&["bf16[2] 256 1"]),
    row("Cast").with(&[Int("to", 10)]).of(&["bf16[2] 65536 1.5"]).gives_exactly(&["f16[2] inf 1.5"]),
    row("Cast").with(&[Int("to", 1)]).of(&["f16[2] 0.099975586 65504"]).gives_exactly(&["f32[2] 0.099975586 65504"]),
    row("CastLike").of(&["f32[2] 0.1 2049", "f16[1] 0"]).gives_exactly(&["f16[2] 0.099975586 2048"]),
    // float64 holds what float32 cannot.
    row("Cast")
        .with(&[Int("to", 11)])
        .of(&["i64[2] 16777217 9007199254740993"])
        .gives_exactly(&["f64[2] 16777217 9007199254740992"]),
    row("Cast").with(&[Int("to", 7)]).of(&["f64[2] 16777217.5 -1700000000.9"]).gives(&["i64[2] 16777217 -1700000000"]),
    row("Cast").with(&[Int("to", 1)]).of(&["f64[3] 0.1 1e300 1e-300"]).gives_exactly(&["f32[3] 0.1 inf 0"]),
    row("Cast").with(&[Int("to", 9)]).of(&["f64[2] 0 1e-300"]).gives(&["bool[2] false true"]),
];
