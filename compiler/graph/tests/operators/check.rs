//! Runs the rows of a table, and reports all that fail.

use std::panic::catch_unwind;

use foresee_program::{Scalar, Tensor};

use crate::literal::Literal;
use crate::row::{Expected, Feed, Row};

/// Each row runs twice, since constants are folded and checked by other code than ports are.
pub fn assert_rows(rows: &[Row]) {
    let mut failures = Vec::new();
    for row in rows {
        for feed in [Feed::Ports, Feed::Constants] {
            let fault = catch_unwind(|| fault_of(row, feed)).unwrap_or(Some("it panics".to_owned()));
            failures.extend(fault.map(|fault| format!("{}: {} of {feed:?}: {fault}", row.place, row.operator)));
        }
    }
    assert!(failures.is_empty(), "{} failures:\n{}", failures.len(), failures.join("\n"));
}

pub fn fault_of(row: &Row, feed: Feed) -> Option<String> {
    let (model, ports) = row.model(feed);
    let network = model.open_with(&[]);
    let is_opened = network.is_ok();
    match (row.expected, network.and_then(|network| network.interpret(&ports))) {
        (Expected::Near(outputs), Ok(results)) => difference(&results, outputs, is_near),
        (Expected::Exactly(outputs), Ok(results)) => difference(&results, outputs, is_same),
        (Expected::Error(words), Ok(results)) => Some(format!("it gives {results:?}, not the error {words:?}")),
        (Expected::Error(words), Err(error)) if error.to_string().contains(words) => {
            let is_late = is_opened && feed == Feed::Constants;
            is_late.then(|| format!("the error comes only from a run: {error}"))
        }
        (_, Err(error)) => Some(error.to_string()),
    }
}

/// How the first wrong output differs.
fn difference(results: &[Tensor], outputs: &[&str], agree: fn(Scalar, Scalar) -> bool) -> Option<String> {
    assert_eq!(results.len(), outputs.len());
    results.iter().zip(outputs).enumerate().find_map(|(position, (result, text))| {
        let expected = Literal::parse(text).tensor;
        let fits = result.dtype() == expected.dtype() && result.shape == expected.shape;
        let is_right = fits && result.scalars().zip(expected.scalars()).all(|(a, b)| agree(a, b));
        (!is_right).then(|| format!("output {position} is {:?} {:?}, not {text}", result.shape, result.data))
    })
}

pub fn same_results(results: &[Tensor], expected: &[Tensor]) -> bool {
    let agree =
        |(a, b): (&Tensor, &Tensor)| a.shape == b.shape && a.scalars().zip(b.scalars()).all(|(a, b)| is_near(a, b));
    results.len() == expected.len() && results.iter().zip(expected).all(agree)
}

fn is_same(result: Scalar, expected: Scalar) -> bool {
    result == expected || (result.to_f64().is_nan() && expected.to_f64().is_nan())
}

fn is_near(result: Scalar, expected: Scalar) -> bool {
    let tolerance = match expected {
        Scalar::F32(value) if value.is_finite() => 1e-5,
        // Far below float32's rounding, so that a detour through float32 shows.
        Scalar::F64(value) if value.is_finite() => 1e-12,
        _ => return is_same(result, expected),
    };
    // Terms of about 1 may cancel, and leave their rounding in a result near zero.
    let scale = expected.to_f64().abs().max(0.1);
    (result.to_f64() - expected.to_f64()).abs() <= tolerance * scale
}
