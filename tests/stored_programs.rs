//! What thousands of stored schedules turn into. Stored timings and released bundles rely on it.

use foresee_codegen::Kernel;
use foresee_dataset::{Dataset, Record};
use foresee_featurize::{Definition, Schema};
use foresee_program::{Machine, Nest, Task, lower};
use rayon::prelude::*;
use std::process::Command;
use std::sync::LazyLock;
use xxhash_rust::xxh3::xxh3_64;

const PROGRAMS: usize = 4000;
/// Records are only ever appended, so these positions keep their schedules.
const STEP: usize = 49;

static DATASET: LazyLock<Dataset> =
    LazyLock::new(|| Dataset::open(concat!(env!("CARGO_MANIFEST_DIR"), "/pretrained/data")).unwrap());

fn visit_record<T>(dataset: &Dataset, record: &Record, visit: impl Fn(&Task, &Nest, &Machine) -> T) -> T {
    let task = dataset.task(record.task).unwrap();
    visit(task, &lower(task, &record.schedule).unwrap(), dataset.machine(&record.machine).unwrap())
}

fn for_each_program<T: Send>(visit: impl Fn(&Task, &Nest, &Machine) -> T + Sync) -> Vec<T> {
    let dataset = &*DATASET;
    (0..PROGRAMS).into_par_iter().map(|n| visit_record(dataset, &dataset.records()[n * STEP], &visit)).collect()
}

fn c_text(nest: &Nest, machine: &Machine) -> String {
    Kernel::emit(nest, machine).phases.into_iter().map(|phase| phase.body).collect()
}

#[test]
fn the_emitted_c_stays_byte_for_byte() {
    let hashes = for_each_program(|_, nest, machine| xxh3_64(c_text(nest, machine).as_bytes()).to_le_bytes());
    assert_eq!(
        (foresee_codegen::VERSION, format!("{:016x}", xxh3_64(hashes.as_flattened())).as_str()),
        (1, "9614a5432b06bde8"),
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
    assert!(both > 50 && only_counted == 0 && only_emitted == 0, "{both} {only_counted} {only_emitted}");
}

/// The sum of the released columns under definition 4, with a weight for each so that changes are unlikely to cancel.
fn checksum(task: &Task, nest: &Nest, machine: &Machine) -> f64 {
    static POSITIONS: LazyLock<Vec<usize>> = LazyLock::new(|| {
        let columns = include_str!("definition_4_columns.txt").lines().map(String::from).collect();
        Schema { columns, ..Definition::Version4.schema() }.positions().unwrap()
    });
    let of_row =
        |row: &[f32]| POSITIONS.iter().zip(1..).map(|(&at, n)| f64::from(row[at]) * f64::from(n).sqrt()).sum::<f64>();
    Definition::Version4.featurize(task, nest, machine).rows().map(of_row).sum()
}

#[test]
fn definition_4_keeps_its_values() {
    let total: f64 = for_each_program(checksum).iter().sum();
    assert!((total - 70_077_661.066).abs() < 0.01, "{total}");
}

#[test]
#[ignore = "reads ../shared"]
fn definition_4_keeps_its_values_on_gpus() {
    let folder = tempfile::tempdir().unwrap();
    let mut import = Command::new(env!("CARGO_BIN_EXE_foresee"));
    import.args(["dataset", "import", "tenset", "../shared/logs", "-o"]).arg(folder.path());
    assert!(import.output().unwrap().status.success());
    let dataset = Dataset::open(folder.path()).unwrap();
    let total: f64 = dataset.records().iter().map(|record| visit_record(&dataset, record, checksum)).sum();
    // From the rows that release c9e581a's `featurize` writes for these records.
    assert!((total - 198_194_548.74).abs() < 0.1, "{total}");
}

#[test]
#[ignore = "reads ../shared"]
fn the_released_bundle_ranks_as_it_did() {
    let folder = tempfile::tempdir().unwrap();
    let unpacked =
        Command::new("tar").args(["xzf", "../shared/released/c9e581a.tar.gz", "-C"]).arg(folder.path()).status();
    assert!(unpacked.unwrap().success());
    let bundle = foresee::Bundle::load(folder.path().join("bundle")).unwrap();
    let dataset = Dataset::open(folder.path().join("data")).unwrap();
    let pairwise = foresee::evaluate(&bundle, &dataset, &Default::default()).unwrap().all.bundle.pairwise;
    assert!(bundle.definition() == Definition::Version4 && (pairwise - 0.8274).abs() < 5e-4, "{pairwise}");
}
