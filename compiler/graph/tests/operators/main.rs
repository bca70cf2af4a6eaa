//! Tables of single nodes for every supported operator, run by the plain interpreter.
//!
//! ```text
//! row("Concat").with(&[Int("axis", 0)]).of(&["i8[1] 1", "i8[2] 2 3"]).gives(&["i8[3] 1 2 3"]),
//! ```
//!
//! Expected values never come from Foresee. They are those of ONNX Runtime 1.32, or of ONNX's reference where it has no
//! kernel. bfloat16, integers beyond float64's digits and the table of flat rows follow exact arithmetic instead.

mod check;
#[path = "../common/mod.rs"]
mod common;
mod literal;
mod ranged;
mod row;
mod tables;

use foresee_graph::operator_names;

use crate::check::fault_of;
use crate::row::{Expected, Feed, row};

#[test]
fn every_operator_has_a_row_of_values() {
    let rows = tables::ALL.concat();
    let has_row =
        |name: &str| rows.iter().any(|row| row.operator == name && !matches!(row.expected, Expected::Error(_)));
    let missing: Vec<&str> = operator_names().into_iter().filter(|name| !has_row(name)).collect();
    assert!(missing.is_empty(), "compiler/graph/tests/operators/tables has no row for {missing:?}");
}

#[test]
fn a_row_with_a_wrong_expectation_fails() {
    let negation = row("Neg").of(&["f32[2] 1 2"]);
    assert_eq!(fault_of(&negation.gives(&["f32[2] -1 -2"]), Feed::Ports), None);
    let wrong_rows = [
        negation,
        negation.gives(&["f32[2] -1 -2.001"]),
        negation.gives(&["f32[2] -1 NaN"]),
        negation.gives(&["f32[2] -1 -inf"]),
        negation.gives(&["f32[1,2] -1 -2"]),
        negation.gives(&["f64[2] -1 -2"]),
        negation.gives_exactly(&["f32[2] -1 -2.000001"]),
        negation.fails("out of range"),
    ];
    for wrong in wrong_rows {
        assert!(fault_of(&wrong, Feed::Ports).is_some(), "{wrong:?} passes");
    }
}
