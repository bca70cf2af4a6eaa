//! Writing, reading, crashing and damage.

mod common;

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Int64Type};
use common::{machine, scale, schedule, timed, toolchain};
use foresee_dataset::{
    Dataset, DatasetError, DatasetWriter, FailureKind, HoldOut, Measurement, Origin, Record, StoredNetwork,
    export_features,
};
use foresee_featurize::{Definition, Features};
use foresee_program::{Isa, Machine, Task, Variant};
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use tempfile::tempdir;

/// Adds a network that calls its first task twice, and the others once.
fn add_network(writer: &mut DatasetWriter, name: &str, tasks: Vec<Task>) {
    let calls = tasks.iter().enumerate().map(|(n, task)| (task.key(), if n == 0 { 2 } else { 1 }));
    writer.add_tasks(StoredNetwork::new(name, calls.collect()), &tasks).unwrap();
}

fn records(numbers: Range<usize>) -> Vec<Record> {
    let task = scale(64, 2.0).key();
    let machine = machine().key();
    let record = |number: usize| Record {
        task,
        schedule: schedule(number),
        machine: machine.clone(),
        toolchain: toolchain(),
        origin: [Origin::Default, Origin::Random, Origin::Search][number % 3],
        measurement: match number % 4 {
            0 => timed(7),
            1 => Measurement::failed(FailureKind::ALL[number % 5], "line one\nline twö"),
            _ => Measurement {
                timings: [3, 1, number as u64].map(Duration::from_nanos).into(),
                reference: Some(Duration::from_nanos(12_345)),
                versus_default: Some(0.3 * number as f64),
                versus_best: Some(0.1 * number as f64),
                uncertainty: Some(0.02),
                measured_at: Some(1_800_000_000),
                failure: None,
            },
        },
    };
    numbers.map(record).collect()
}

fn open(path: &Path) -> DatasetWriter {
    let mut writer = DatasetWriter::open(path, false).unwrap();
    writer.add_machine(&machine()).unwrap();
    add_network(&mut writer, "net", vec![scale(64, 2.0), scale(32, 2.0)]);
    writer
}

fn parts(path: &Path) -> Vec<PathBuf> {
    let mut parts: Vec<_> = fs::read_dir(path.join("records")).unwrap().map(|entry| entry.unwrap().path()).collect();
    parts.sort();
    parts
}

#[test]
fn everything_written_reads_back_in_order_across_resumes() {
    let folder = tempdir().unwrap();
    open(folder.path()).append(records(0..20)).unwrap();
    open(folder.path()).append(records(20..24)).unwrap();
    let dataset = Dataset::open(folder.path()).unwrap();
    assert_eq!(dataset.records(), records(0..24));
    assert_eq!(dataset.tasks(), [scale(64, 2.0), scale(32, 2.0)]);
    assert_eq!(dataset.machines(), [machine()]);
    assert_eq!(dataset.networks().len(), 1);
    assert_eq!(dataset.networks()[0].tasks, [(scale(64, 2.0).key(), 2), (scale(32, 2.0).key(), 1)]);
    let info = dataset.info();
    assert_eq!((info.tasks, info.records, info.failed), (2, 24, 6));
    assert_eq!(
        (info.by_network["net"].tasks, info.by_origin["search"].records, info.by_failure["compile"].failed),
        (1, 8, 2)
    );
}

#[test]
fn compaction_merges_small_parts_and_leaves_full_ones() {
    let folder = tempdir().unwrap();
    let mut writer = open(folder.path());
    for range in [0..3000, 3000..4200, 4200..4201] {
        writer.append(records(range)).unwrap();
    }
    writer.compact().unwrap();
    let first = parts(folder.path());
    writer.append(records(4201..4210)).unwrap();
    writer.compact().unwrap();
    let second = parts(folder.path());
    assert_eq!((first.len(), second.len(), &first[0]), (2, 2, &second[0]));
    assert!(Dataset::open(folder.path()).unwrap().records() == records(0..4210));
}

#[test]
fn a_stored_task_gains_new_variants() {
    let folder = tempdir().unwrap();
    let variant = Variant { name: "other".into(), dag: scale(64, 2.0).dag().clone(), transforms: Vec::new() };
    let extended = scale(64, 2.0).with_variant(variant).unwrap();
    add_network(&mut open(folder.path()), "net", vec![extended.clone(), scale(32, 2.0)]);
    assert_eq!(open(folder.path()).dataset().tasks(), [extended, scale(32, 2.0)]);
}

#[test]
fn records_of_unknown_tasks_or_machines_are_refused_whole() {
    let folder = tempdir().unwrap();
    let mut writer = open(folder.path());
    let mut batch = records(0..2);
    batch[1].machine = Machine::generic(Isa::Neon, 1).key();
    assert!(matches!(writer.append(batch.clone()), Err(DatasetError::UnknownMachine(_))));
    batch[1].task = scale(5, 1.0).key();
    assert!(matches!(writer.append(batch), Err(DatasetError::UnknownTask(_))));
    assert_eq!(Dataset::open(folder.path()).unwrap().records(), []);
}

#[test]
fn a_second_writer_is_refused_until_the_first_is_gone() {
    let folder = tempdir().unwrap();
    let first = open(folder.path());
    for overwrite in [false, true] {
        assert!(matches!(DatasetWriter::open(folder.path(), overwrite), Err(DatasetError::Locked { .. })));
    }
    drop(first);
    assert_eq!(DatasetWriter::open(folder.path(), false).unwrap().dataset().tasks().len(), 2);
}

#[test]
fn foreign_files_need_overwrite_which_empties_only_the_dataset() {
    let folder = tempdir().unwrap();
    fs::write(folder.path().join("notes.txt"), "mine").unwrap();
    assert!(DatasetWriter::open(folder.path(), false).unwrap_err().to_string().contains("notes.txt"));
    drop(DatasetWriter::open(folder.path(), true).unwrap());
    open(folder.path()).append(records(0..3)).unwrap();
    assert_eq!(DatasetWriter::open(folder.path(), true).unwrap().dataset().records(), []);
    assert_eq!(parts(folder.path()).len(), 0);
    assert_eq!(fs::read_to_string(folder.path().join("notes.txt")).unwrap(), "mine");
}

#[test]
fn unlisted_parts_are_swept_and_a_users_files_of_like_names_are_not() {
    let folder = tempdir().unwrap();
    let path = |name: &str| folder.path().join(name);
    open(folder.path()).append(records(0..3)).unwrap();
    fs::copy(path("records/part-00000000.parquet"), path("records/part-00000007.parquet")).unwrap();
    let users = ["records/part-00000001.parquet", "tasks/part-00000099.parquet", ".pending"];
    users.iter().for_each(|name| fs::write(path(name), "mine").unwrap());

    let mut writer = open(folder.path());
    assert!(!path("records/part-00000007.parquet").exists());
    writer.append(records(3..6)).unwrap();
    writer.compact().unwrap();
    drop(writer);
    assert_eq!(Dataset::open(folder.path()).unwrap().records(), records(0..6));

    fs::write(path("manifest.json"), &fs::read(path("manifest.json")).unwrap()[..50]).unwrap();
    drop(DatasetWriter::open(folder.path(), true).unwrap());
    assert_eq!(parts(folder.path()), [path(users[0])]);
    users.iter().for_each(|name| assert_eq!(fs::read(path(name)).unwrap(), b"mine"));
}

#[test]
fn overwriting_replaces_no_manifest_of_a_users() {
    for content in ["mine", "{\"format\": \"other\"}"] {
        let folder = tempdir().unwrap();
        let manifest = folder.path().join("manifest.json");
        fs::write(&manifest, content).unwrap();
        assert!(matches!(DatasetWriter::open(folder.path(), true), Err(DatasetError::InTheWay { .. })));
        assert_eq!(fs::read_to_string(manifest).unwrap(), content);
    }
}

#[test]
fn damage_is_reported_with_the_file_and_the_cause() {
    type Damage = fn(Vec<u8>) -> Option<Vec<u8>>;
    fn replaced(content: Vec<u8>, old: &str, new: &str) -> Option<Vec<u8>> {
        Some(String::from_utf8(content).unwrap().replace(old, new).into())
    }
    let part = "records/part-00000000.parquet";
    let cases: [(&str, &str, Damage); 7] = [
        (part, "truncated", |content| Some(content[..100].into())),
        (part, "checksum", |content| Some(content.into_iter().rev().collect())),
        (part, "missing", |_| None),
        ("tasks/part-00000000.parquet", "truncated", |_| Some(Vec::new())),
        ("manifest.json", "truncated", |content| Some(content[..50].into())),
        ("manifest.json", "newer format (version 2)", |content| replaced(content, "\"version\": 1", "\"version\": 2")),
        ("manifest.json", "newer format (schedule_version", |content| {
            replaced(content, "_version\": ", "_version\": 9")
        }),
    ];
    for (file, cause, damage) in cases {
        let folder = tempdir().unwrap();
        open(folder.path()).append(records(0..5)).unwrap();
        let path = folder.path().join(file);
        match damage(fs::read(&path).unwrap()) {
            Some(content) => fs::write(&path, content).unwrap(),
            None => fs::remove_file(&path).unwrap(),
        }
        for error in [Dataset::open(folder.path()).unwrap_err(), DatasetWriter::open(folder.path(), false).unwrap_err()]
        {
            assert!(error.to_string().contains(file) && error.to_string().contains(cause), "{cause}: {error}");
        }
    }
    assert!(matches!(Dataset::open(tempdir().unwrap().path()), Err(DatasetError::NotADataset { .. })));
}

/// Runs itself as a child whose files cannot grow past a few kilobytes, so that a write fails part of the way through.
#[test]
fn a_full_disk_loses_only_the_batch_in_flight() {
    const CHILD: &str = "FORESEE_TEST_FILL";
    if let Some(path) = std::env::var_os(CHILD) {
        let mut writer = open(path.as_ref());
        writer.append(records(0..4)).unwrap();
        assert!(writer.append(records(4..4000)).unwrap_err().to_string().contains("File too large"));
        assert_eq!(Dataset::open(&path).unwrap().records(), records(0..4));
        return writer.append(records(4..8)).unwrap();
    }
    let folder = tempdir().unwrap();
    let mut child = std::process::Command::new("sh");
    child.args(["-c", "trap '' XFSZ; ulimit -f 16; exec \"$0\" a_full_disk"]).arg(std::env::current_exe().unwrap());
    let output = child.env(CHILD, folder.path()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
    assert_eq!(Dataset::open(folder.path()).unwrap().records(), records(0..8));
}

/// Runs itself as a child that appends and compacts until it is killed.
#[test]
fn a_killed_writer_leaves_whole_batches_and_no_lock() {
    const CHILD: &str = "FORESEE_TEST_WRITE_TO";
    if let Some(path) = std::env::var_os(CHILD) {
        let mut writer = open(path.as_ref());
        for start in (writer.dataset().records().len()..100_000).step_by(4) {
            writer.append(records(start..start + 4)).unwrap();
            println!("stored {}", start + 4);
            if start % 12 == 0 {
                writer.compact().unwrap();
            }
        }
        return;
    }
    let folder = tempdir().unwrap();
    for round in 0..12 {
        let mut child = Command::new(std::env::current_exe().unwrap())
            .args(["--exact", "a_killed_writer_leaves_whole_batches_and_no_lock", "--nocapture"])
            .env(CHILD, folder.path())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let lines = BufReader::new(child.stdout.take().unwrap()).lines();
        let mut acknowledged = lines.filter_map(|line| line.ok()?.rsplit_once("stored ")?.1.parse::<usize>().ok());
        let seen = acknowledged.nth(round % 4).unwrap();
        // Reading meanwhile both races the compaction and varies the moment of the kill.
        for _ in 0..round % 3 {
            assert!(Dataset::open(folder.path()).unwrap().records().len() >= seen);
        }
        child.kill().unwrap();
        child.wait().unwrap();

        let writer = DatasetWriter::open(folder.path(), false).unwrap();
        let count = writer.dataset().records().len();
        assert!(count >= acknowledged.last().unwrap_or(seen) && count.is_multiple_of(4));
        assert_eq!(writer.dataset().records(), records(0..count));
        let rows = |part| {
            ParquetRecordBatchReaderBuilder::try_new(File::open(part).unwrap())
                .unwrap()
                .metadata()
                .file_metadata()
                .num_rows()
        };
        assert_eq!(parts(folder.path()).into_iter().map(rows).sum::<i64>(), count as i64);
    }
}

#[test]
fn holding_out_covers_every_size_and_every_fusion_of_a_core() {
    let folder = tempdir().unwrap();
    let mut writer = DatasetWriter::open(folder.path(), false).unwrap();
    add_network(&mut writer, "held", vec![scale(16, 2.0)]);
    add_network(&mut writer, "held", vec![scale(32, 2.0)]);
    add_network(&mut writer, "kept", vec![scale(32, 3.0), scale(64, 2.0)]);
    let dataset = writer.dataset();
    let hold_out = HoldOut::new(dataset, &["networks/held.onnx".into()], &foresee_dataset::NoCompiler).unwrap();
    assert_eq!(
        dataset.tasks().iter().map(|task| hold_out.contains(task)).collect::<Vec<_>>(),
        [true, true, true, false]
    );
    assert!(
        HoldOut::new(dataset, &["typo".into()], &foresee_dataset::NoCompiler)
            .unwrap_err()
            .to_string()
            .ends_with("held, kept")
    );
}

#[test]
fn exported_rows_name_their_records() {
    let folder = tempdir().unwrap();
    let mut writer = open(&folder.path().join("data"));
    let mut all = records(0..4100);
    all[1].schedule.variant = "unknown".into();
    writer.append(all).unwrap();
    let path = folder.path().join("features.parquet");
    let summary = export_features(writer.dataset(), &path).unwrap();
    assert_eq!((summary.programs, summary.rows, summary.skipped), (4099, 4099, 1));

    let mut positions = Vec::new();
    for batch in ParquetRecordBatchReaderBuilder::try_new(File::open(path).unwrap()).unwrap().build().unwrap() {
        let batch = batch.unwrap();
        assert_eq!(batch.schema().field(2).name(), "float_addsub");
        positions.extend_from_slice(batch["record"].as_primitive::<Int64Type>().values());
        let last = |column: &arrow_array::ArrayRef| column.as_primitive::<Float32Type>().value(batch.num_rows() - 1);
        let expected = Definition::default().featurize_schedule(
            &scale(64, 2.0),
            &schedule(*positions.last().unwrap() as usize),
            &machine(),
        );
        assert_eq!(
            batch.columns()[1..=Features::WIDTH].iter().map(last).collect::<Vec<_>>(),
            expected.unwrap().values()
        );
    }
    assert!(positions.into_iter().eq((0..4100).filter(|&position| position != 1)));
}
