//! Other tools' records, and what is learnt from those in `../shared`.

use crate::support::Place;

#[test]
#[ignore = "reads ../shared"]
fn tenset_is_imported_learnt_scored_and_timed_again() {
    let place = Place::new();
    std::os::unix::fs::symlink(concat!(env!("CARGO_MANIFEST_DIR"), "/../shared/tenset"), place.path("tenset")).unwrap();
    assert_eq!(place.json("dataset import tenset tenset -o data")["added"], 345);
    assert_eq!(place.json("dataset import tenset tenset -o data")["added"], 0);
    assert_eq!(place.json("featurize data -o features.parquet")["programs"], 345);
    place.json("train data --hold-out bert_block --model gbdt -o bundle");
    let scores = place.json("eval bundle data --network bert_block");
    assert_eq!(scores["overlap"]["core_tasks"], 0);
    assert!(scores["pairwise"].as_f64().unwrap() > 0.55, "{scores}");
    assert!(place.json("train data --max-records 100 --model gbdt -o sampled")["records"].as_u64().unwrap() <= 100);

    let timed = place.json("dataset retime data --network bert_block --per-task 2");
    assert!(timed["measured"].as_u64().unwrap() >= 10 && timed["failed"] == 0, "{timed}");
    assert_eq!(place.json("dataset retime data --network bert_block --per-task 2")["measured"], 0);
}

#[test]
fn a_log_without_a_task_file_is_imported_and_another_tuners_is_named() {
    let place = Place::new();
    place.write("autotvm.log", r#"{"input": ["llvm", "dense.x86", [], {}], "config": {}, "result": [[0.1], 0, 1, 1]}"#);
    let refusal = place.refusal("dataset import tenset autotvm.log -o data");
    assert!(refusal.contains("nothing was imported") && refusal.contains("AutoTVM log"), "{refusal}");
    assert!(!place.path("data").exists());

    let key = r#"["0123456789abcdef0123456789abcdef", [4, 8], [6, 8], [4, 6]]"#;
    let steps = serde_json::json!([["SP", 2, 2, 8, [4], 1], ["PR", 2, 0, "auto_unroll_max_step$16"]]);
    let record = serde_json::json!({"i": [[key, "llvm"], [[], steps]], "r": [[1e-6], 0, 0.3, 1]});
    place.write("ansor.json", record.to_string());
    let summary = place.json("dataset import tenset ansor.json -o data");
    assert!(summary["added"] == 1 && summary["inferred_tasks"] == 1, "{summary}");
}

#[test]
#[ignore = "reads ../shared"]
fn what_is_learnt_on_an_a100_ranks_the_programs_of_an_rtx_3080() {
    let place = Place::new();
    std::os::unix::fs::symlink(concat!(env!("CARGO_MANIFEST_DIR"), "/../shared/logs"), place.path("logs")).unwrap();
    place.json("dataset import tenset logs -o data");
    place.json("train data --machine a100 --model gbdt -o bundle");
    let scores = place.json("eval bundle data --machine rtx3080");
    assert_eq!(scores["overlap"]["processor"], false);
    let [model, estimate, random] = [&scores, &scores["roofline"], &scores["random"]]
        .map(|own| ["pairwise", "top1"].map(|kind| own[kind].as_f64().unwrap()));
    assert!(estimate[0] >= 0.7 && estimate[1] > random[1] && model[0] > estimate[0], "{scores}");
}

#[test]
#[ignore = "reads ../shared"]
fn holding_out_a_network_removes_its_pool_in_an_imported_layout() {
    let place = Place::new();
    let log = concat!(env!("CARGO_MANIFEST_DIR"), "/../shared/logs/measure_records/a100/mobilenet.json.gz");
    std::os::unix::fs::symlink(log, place.path("log.json.gz")).unwrap();
    place.json("dataset import tenset log.json.gz -o data");
    let dataset = foresee::Dataset::open(place.path("data")).unwrap();
    let hold_out =
        foresee_dataset::HoldOut::new(&dataset, &["mobilenet_v2".into()], &foresee_tune::WithCompiler).unwrap();
    let pools = Vec::from_iter(dataset.tasks().iter().filter(|task| task.core() == "pool"));
    assert!(!pools.is_empty() && pools.iter().all(|task| hold_out.contains(task)));
}
