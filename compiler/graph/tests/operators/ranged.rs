//! The rows of the tables with a range in place of one extent. What opens must give what fixed sizes give.

use std::collections::BTreeSet;
use std::panic::catch_unwind;

use foresee_program::Tensor;

use crate::check::same_results;
use crate::row::{Expected, Feed, Row};
use crate::tables;

/// `ports` with `size` in place of each `extent`, and their elements repeated to fill that.
fn resized(ports: &[Tensor], extent: i64, size: i64) -> Vec<Tensor> {
    let resize = |port: &Tensor| {
        let shape = Vec::from_iter(port.shape.iter().map(|&own| if own == extent { size } else { own }));
        Tensor::collect(&shape, port.dtype(), port.scalars().cycle().take(shape.iter().product::<i64>() as usize))
    };
    ports.iter().map(resize).collect()
}

/// The faults of `row` when `extent` has a range from `least` on, or `None` if that is refused.
fn faults(row: &Row, extent: i64, least: i64) -> Option<Vec<String>> {
    let (model, ports) = row.model_with_name(Feed::Ports, Some(extent));
    let ranged = model.open_with_ranges(&[("n", least, extent + 3)]).ok()?;
    let fault = |size: i64| {
        let inputs = resized(&ports, extent, size);
        match (
            model.open_with(&[("n", size)]).and_then(|it| it.interpret(&inputs)),
            ranged.at(&[size]).interpret(&inputs),
        ) {
            (Ok(fixed), Ok(results)) if same_results(&results, &fixed) => None,
            (Err(_), Err(_)) => None,
            (fixed, results) => Some(format!("at {size} it gives {results:?}, not {fixed:?}")),
        }
    };
    Some((least..=extent + 3).filter_map(fault).collect())
}

#[test]
fn a_range_gives_at_each_size_what_that_size_gives() {
    let mut failures = Vec::new();
    let mut opened = BTreeSet::new();
    for row in tables::ALL.concat().iter().filter(|row| !matches!(row.expected, Expected::Error(_))) {
        let ports = row.model(Feed::Ports).1;
        let extents = BTreeSet::from_iter(ports.iter().flat_map(|port| port.shape.clone()));
        for &extent in extents.iter().filter(|_| !extents.contains(&0)).filter(|&&extent| extent < 20) {
            for least in BTreeSet::from([1, extent]) {
                let Some(found) = catch_unwind(|| faults(row, extent, least)).unwrap_or(Some(vec!["it panics".into()]))
                else {
                    continue;
                };
                opened.insert(row.operator);
                failures.extend(
                    found
                        .first()
                        .map(|fault| format!("{}: {} for {extent} from {least}: {fault}", row.place, row.operator)),
                );
            }
        }
    }
    assert!(failures.is_empty(), "{} failures:\n{}", failures.len(), failures.join("\n"));
    assert!(opened.len() > 140, "only {} operators take a range", opened.len());
}
