//! What thousands of stored schedules turn into. Stored timings and released bundles rely on it.

use foresee_codegen::Kernel;
use foresee_dataset::Dataset;
use foresee_featurize::{Definition, Schema};
use foresee_program::{Machine, Nest, Task, lower};
use rayon::prelude::*;
use std::sync::LazyLock;
use xxhash_rust::xxh3::xxh3_64;

const PROGRAMS: usize = 4000;
/// Records are only ever appended, so these positions keep their schedules.
const STEP: usize = 49;

static DATASET: LazyLock<Dataset> =
    LazyLock::new(|| Dataset::open(concat!(env!("CARGO_MANIFEST_DIR"), "/pretrained/data")).unwrap());

fn for_each_program<T: Send>(visit: impl Fn(&Task, &Nest, &Machine) -> T + Sync) -> Vec<T> {
    let dataset = &*DATASET;
    let program = |n: usize| {
        let record = &dataset.records()[n * STEP];
        let task = dataset.task(record.task).unwrap();
        visit(task, &lower(task, &record.schedule).unwrap(), dataset.machine(&record.machine).unwrap())
    };
    (0..PROGRAMS).into_par_iter().map(program).collect()
}

fn c_text(nest: &Nest, machine: &Machine) -> String {
    Kernel::emit(nest, machine).phases.into_iter().map(|phase| phase.body).collect()
}

#[test]
fn the_emitted_c_stays_byte_for_byte() {
    let hashes = for_each_program(|_, nest, machine| xxh3_64(c_text(nest, machine).as_bytes()).to_le_bytes());
    assert_eq!(
        (foresee_codegen::VERSION, format!("{:016x}", xxh3_64(hashes.as_flattened())).as_str()),
        (1, "CODE_DIGEST"),
        "the emitted code has changed: state its digest here, and raise the version if that outdates stored timings"
    );
}

#[test]
fn the_featurizer_counts_lane_loops_where_the_code_has_them() {
    let column = Schema::current().position("per_run.lane_steps").unwrap();
    let verdicts = for_each_program(|task, nest, machine| {
        let counted = Definition::default().featurize(task, nest, machine).rows().any(|row| row[column] > 0.0);
        [counted, c_text(nest, machine).contains("for (int l")]
    });
    let count = |verdict: [bool; 2]| verdicts.iter().filter(|it| **it == verdict).count();
    let [both, only_counted, only_emitted] = [[true, true], [true, false], [false, true]].map(count);
    assert!(both > 100 && only_counted == 0 && only_emitted == 0, "{both} {only_counted} {only_emitted}");
}

#[test]
fn definition_4_keeps_its_values() {
    let released: Vec<String> = include_str!("definition_4_columns.txt").lines().map(String::from).collect();
    let positions = Schema { columns: released, ..Definition::Version4.schema() }.positions().unwrap();
    // Each column has a weight of its own, so that two changes are unlikely to cancel.
    let weighted =
        |row: &[f32]| positions.iter().zip(1..).map(|(&at, n)| f64::from(row[at]) * f64::from(n).sqrt()).sum::<f64>();
    let sums = for_each_program(|task, nest, machine| {
        let features = Definition::Version4.featurize(task, nest, machine);
        features.rows().map(weighted).sum::<f64>() + f64::from(features.efficiency())
    });
    let total: f64 = sums.iter().sum();
    assert!((total - 0.123).abs() < 0.01, "{total}");
}
