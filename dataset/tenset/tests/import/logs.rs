use crate::written::{KEY, Place, log, record, task_file, tensors};
use flate2::{Compression, write::GzEncoder};
use foresee_program::Step;
use foresee_tenset::{ImportEvent, ImportOptions, Reason, import};
use serde_json::json;
use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering};

#[test]
fn each_folder_is_a_machine_and_networks_keep_their_weights() {
    let place = Place::new();
    place.write("measure_records/e5-2673/a.json", log(0..5));
    place.write("measure_records/graviton2/a.json", log(0..3));
    assert_eq!(place.import().unwrap().added, 8);
    let data = place.dataset();
    let machines: Vec<_> = data.machines().iter().map(|it| (it.cpu.as_str(), it.isa.to_string())).collect();
    assert_eq!(machines, [("e5-2673", "AVX2".into()), ("graviton2", "NEON".into())]);
    assert_eq!(
        data.networks_called("tiny", &foresee_dataset::NoCompiler).unwrap()[0].tasks,
        [(data.tasks()[0].key(), 3)]
    );
    assert_eq!((data.tasks()[0].core(), data.tasks()[0].flops()), ("dense", 2.0 * 16.0 * 24.0 * 32.0));
    assert_eq!(data.records()[4].seconds(), Some(5e-6));
}

#[test]
fn comments_line_ends_marks_and_older_versions_read_normally() {
    let plain = Place::new();
    let varied = Place::new();
    plain.write("measure_records/box/a.json", log(0..3));
    let mut oldest = record(1);
    let mut older = record(2);
    oldest["i"][0] = json!([KEY.replace(' ', ""), "llvm"]);
    oldest["v"] = json!("v0.2");
    older["i"][0].as_array_mut().unwrap().truncate(3);
    varied.write(
        "measure_records/box/a.json",
        format!("\u{feff}# note\r\n{}\r\n\r\n  \n\u{feff}{oldest}\n#\n{older}", record(0)),
    );
    assert_eq!((plain.import().unwrap().added, varied.import().unwrap().rejected), (3, 0));
    assert_eq!(plain.dataset().records(), varied.dataset().records());
}

#[test]
fn rejected_lines_are_counted_by_reason_with_their_place() {
    let place = Place::new();
    let good = record(0).to_string();
    let lines = [
        good.replace("dense", "sparse"),
        good.replace("CHW", "XYZ"),
        good.clone(),
        good.replace(r#"["CA",2,3,0]"#, r#"["CA",2,9,0]"#),
        good.replace("llvm", "metal"),
        "[1, 2]".into(),
        "x".repeat(3 << 20),
        good.replace("],0,0.3", "],7,0.3"),
        good[..good.len() - 9].into(),
    ];
    place.write("measure_records/box/a.json", lines.join("\n"));
    let summary = place.import().unwrap();
    let found: Vec<_> = summary.by_reason.values().flat_map(|it| &it.first).map(|it| (it.reason, it.line)).collect();
    use Reason::*;
    let expected = [
        (UnknownWorkload, 1),
        (Unsupported, 5),
        (UnknownStep, 2),
        (InvalidSchedule, 4),
        (CutOff, 9),
        (Malformed, 6),
        (Malformed, 7),
    ];
    assert_eq!((found, summary.rejected, summary.records), (expected.to_vec(), 7, 2));
    assert!(summary.by_reason[&UnknownStep].first[0].to_string().ends_with("a.json:2: unknown step: step \"XYZ\""));
    assert!(place.dataset().records()[1].measurement.failure.is_some());
}

#[test]
fn an_import_resumes_without_duplicates_and_keeps_true_repeats() {
    let place = Place::new();
    // Long comments make several waves of few records.
    let padding = format!("#{}\n", "-".repeat(1 << 19));
    place.write(
        "measure_records/box/a.json",
        (0..60).map(|n| log(n..n + 1) + &padding).collect::<String>() + &log(0..1),
    );
    let stop = AtomicBool::new(false);
    let halt = &mut |event: ImportEvent<'_>| stop.store(matches!(event, ImportEvent::Progress(_)), Ordering::Relaxed);
    let first = import(&place.path("source"), &place.path("data"), &ImportOptions::default(), &stop, halt).unwrap();
    assert!(first.interrupted && (1..60).contains(&first.added), "{first:?}");
    assert_eq!(place.import().unwrap().added, 61 - first.added);
    assert_eq!(place.import().unwrap().added, 0);
    place.write("measure_records/box/b.json", log(60..62));
    assert_eq!((place.import().unwrap().added, place.dataset().records().len()), (2, 63));
}

#[test]
fn a_log_of_a_python_function_needs_a_task_file_beside_it_or_named() {
    let place = Place::new();
    let path = |name: &str| place.path("elsewhere").join(name);
    std::fs::create_dir(path("")).unwrap();
    std::fs::write(path("tuning.json"), log(0..4)).unwrap();
    let mut options = ImportOptions::default();
    assert!(place.import_from("elsewhere/tuning.json", &options).unwrap_err().to_string().contains("--tasks"));
    assert!(!place.path("data").exists());
    options.task_files = vec![place.path("source/network_info/((tiny,[(1,16)]),llvm).task.pkl")];
    assert_eq!(place.import_from("elsewhere/tuning.json", &options).unwrap().added, 4);
    std::fs::write(path("tasks.pkl"), task_file(&tensors())).unwrap();
    let again = place.import_from("elsewhere", &ImportOptions::default()).unwrap();
    assert_eq!((again.records, again.added, place.dataset().machines()[0].threads), (4, 0, 4));
}

#[test]
fn a_pickle_that_calls_a_function_runs_nothing() {
    let place = Place::new();
    let command = format!("touch {}", place.path("ran").display());
    let pickle = [b"\x80\x02cos\nsystem\nX", &(command.len() as u32).to_le_bytes()[..], command.as_bytes(), b"\x85R."];
    place.write("network_info/all_tasks.pkl", pickle.concat());
    let message = place.import().unwrap_err().to_string();
    assert!(message.contains("all_tasks.pkl") && message.contains("no task"), "{message}");
    assert!(!place.path("ran").exists());
}

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn compressed_logs_are_read_and_a_damaged_one_is_named() {
    let place = Place::new();
    let joined = [gzip(&log(0..3)), gzip(&log(3..5))].concat();
    place.write("measure_records/box/a.json.gz", &joined[..joined.len() - 20]);
    assert!(place.import().unwrap_err().to_string().contains("a.json.gz: "));
    assert!(!place.path("data").exists());
    place.write("measure_records/box/a.json.gz", joined);
    let summary = place.import().unwrap();
    assert_eq!((summary.added, summary.bytes), (5, log(0..5).len() as u64));
}

#[test]
fn an_import_of_nothing_says_why_and_keeps_the_dataset() {
    let place = Place::new();
    place.write("measure_records/box/a.json", log(0..2));
    place.import().unwrap();
    let mut options = ImportOptions::default();
    options.overwrite = true;
    let mut untimed = record(0);
    untimed["r"][0] = json!([0]);
    let untimed = untimed.to_string();
    let cases = [
        (
            r#"{"input": ["llvm", "dense.x86", [], {}], "config": {"index": 3}, "result": [[0.1], 0, 1, 1]}"#,
            "AutoTVM log",
        ),
        (r#"{"i": ["llvm", "topi_nn_dense", [], {}, [], {"i": 3}], "r": [[0.1], 0, 1, 1], "v": 0.1}"#, "AutoTVM log"),
        (r#"["13960432318543671", "eyJyb290IjogMX0="]"#, "MetaSchedule database"),
        (
            r#"[0, [[[["GetBlock", [], ["C", "main"], ["b0"]]], []], [0.1], {"kind": "llvm"}, []]]"#,
            "MetaSchedule database",
        ),
        ("# a comment", "hold no records"),
        (&untimed, "no program has a time"),
        ("words", "malformed: 1"),
    ];
    for (line, cause) in cases {
        place.write("measure_records/box/a.json", line);
        let message = place.import_from("source", &options).unwrap_err().to_string();
        assert!(message.starts_with("nothing was imported") && message.contains(cause), "{line}: {message}");
    }
    std::fs::remove_file(place.path("source/measure_records/box/a.json")).unwrap();
    assert!(place.import().unwrap_err().to_string().contains("no log"));
    assert_eq!(place.dataset().records().len(), 2);
}

#[test]
fn a_time_below_the_physical_limit_is_rejected() {
    let timed = |seconds: f64| {
        let mut record = record(0);
        record["r"][0] = json!([seconds]);
        format!("{record}\n")
    };
    // The task's 24,576 operations take one core at least 64 ns.
    for (threads, rejected) in [(Some(1), 2), (Some(8), 1), (None, 1)] {
        let place = Place::new();
        place.write("measure_records/box/a.json", [1e-12, 3e-8, 1e-6].map(timed).concat());
        let mut options = ImportOptions::default();
        options.threads = threads;
        let summary = place.import_from("source", &options).unwrap();
        assert_eq!((summary.by_reason[&Reason::ImpossibleTime].count, summary.records), (rejected, 3 - rejected));
    }
}

#[test]
fn both_layout_rewrites_pack_the_weights() {
    let place = Place::new();
    let with_option = |option: usize| {
        let mut record = record(option);
        record["i"][0][0] = json!(crate::inferred::key(json!([[16, 32], [24, 32], [16, 24]])));
        record["i"][0][4] = json!(option);
        format!("{record}\n")
    };
    place.write("measure_records/box/a.json", [0, 1, 2].map(with_option).concat());
    place.import().unwrap();
    let data = place.dataset();
    let packs = data.records().iter().map(|it| it.schedule.steps.contains(&Step::Pack { stage: 1 }));
    assert_eq!(packs.collect::<Vec<_>>(), [false, true, true]);
}
