//! The main job, and the budgets and folders of `tune`.

use crate::onnx::assert_mentions;
use crate::support::{Place, convolutional};
use foresee::{Bundle, Dataset};
use std::collections::HashSet;

#[test]
fn measure_pretrain_and_warm_start() {
    let place = Place::with_longer_kernels();
    let tasks = place.json("tasks conv.onnx");
    let families: Vec<_> =
        tasks["tasks"].as_array().unwrap().iter().map(|task| task["family"].as_str().unwrap()).collect();
    assert_eq!(families, ["conv", "pool", "dense"]);

    let built = place.json("dataset build wide.onnx mlp.onnx --per-task 6 -o data");
    assert_eq!([&built["tasks"], &built["records"], &built["failed"]], [5, 30, 0]);
    assert_eq!(place.json("dataset build wide.onnx mlp.onnx --per-task 7 -o data")["measured"], 5);
    assert_eq!(place.json("dataset info data")["records"], 35);
    assert_eq!(place.json("featurize data -o features.parquet")["programs"], 35);
    assert_eq!(place.json("train data --model gbdt -o bundle")["records"], 35);
    let scores = place.json("eval bundle data --network mlp");
    assert_eq!(scores["tasks"], 2);
    assert!(scores["top1"].as_f64() <= scores["top5"].as_f64() && scores["top5"].as_f64() <= Some(1.0));

    let tuned = place.json("tune conv.onnx --cost-model bundle --trials 24 -o out");
    assert_eq!((&tuned["trials"], &tuned["stop_reason"]), (&24.into(), &"trials".into()));
    place.assert_computes("out", "conv.onnx");
    assert_eq!(place.json("bench out --runs 7")["runs"], 7);
    assert_eq!(Bundle::load(place.path("out/model")).unwrap().training().records, 35);
    assert_ne!(
        place.read("out/model/manifest.json"),
        place.read("bundle/manifest.json"),
        "the saved bundle is fine-tuned"
    );
    let regrouped = place.command("tune conv.onnx --cost-model bundle --families single --trials 26 -o out").output();
    assert_mentions(String::from_utf8_lossy(&regrouped.unwrap().stderr), &["note:", "core-op", "single"]);
    assert_eq!(Vec::from_iter(Bundle::load(place.path("out/model")).unwrap().families()), ["all"]);
    assert_eq!(std::fs::read_dir(place.path("tmp")).unwrap().count(), 0);
}

#[test]
fn any_number_of_trials_gives_a_correct_library_and_none_is_repeated() {
    let place = Place::new();
    for (trials, new) in [(0, 0), (2, 2), (2, 0), (14, 12)] {
        let tuned = place.json(&format!("tune conv.onnx --trials {trials} --strategy ansor -o out"));
        assert_eq!([&tuned["trials"], &tuned["new_trials"]], [trials, new]);
        place.assert_computes("out", "conv.onnx");
    }
    let dataset = Dataset::open(place.path("out/records")).unwrap();
    assert_eq!(
        dataset.records().iter().map(|record| (record.task, &record.schedule)).collect::<HashSet<_>>().len(),
        14
    );
}

#[test]
fn time_and_latency_end_the_search() {
    let place = Place::new();
    assert_eq!(place.json("tune mlp.onnx --time 1ms -o out")["stop_reason"], "time");
    assert_eq!(place.json("tune mlp.onnx --latency 1h --trials 1000 -o out")["stop_reason"], "latency");
    assert_eq!(place.json("tune mlp.onnx --latency 1ns --trials 10 -o out")["stop_reason"], "trials");
    place.assert_computes("out", "mlp.onnx");
}

#[test]
fn without_a_budget_the_search_ends_by_itself() {
    let place = Place::new();
    let tuned = place.json("tune mlp.onnx -o out");
    assert!(["converged", "exhausted"].contains(&tuned["stop_reason"].as_str().unwrap()), "{tuned}");
    assert!(tuned["trials"].as_u64() >= Some(32));
    assert_eq!(place.json("tune mlp.onnx --trials 0 -o out")["trials"], tuned["trials"]);
    place.assert_computes("out", "mlp.onnx");
}

#[test]
fn records_of_another_machine_do_not_count() {
    let place = Place::new();
    place.json("tune mlp.onnx --trials 4 --threads 2 -o out");
    let output = place.command("tune mlp.onnx --trials 4 --threads 1 --isa baseline -o out").output().unwrap();
    assert_mentions(String::from_utf8_lossy(&output.stderr), &["note:", "2 threads"]);
    assert_eq!(crate::support::json_of(output)["new_trials"], 4);
    place.assert_computes("out", "mlp.onnx");
}

#[test]
fn a_folder_serves_one_network_and_always_its_latest_weights() {
    let place = Place::new();
    std::fs::create_dir(place.path("out")).unwrap();
    place.write("out/notes.txt", "mine");
    assert_mentions(place.refusal("tune conv.onnx --trials 0 -o out"), &["notes.txt", "--overwrite"]);
    place.json("tune conv.onnx --trials 6 -o out --overwrite");
    assert_mentions(place.refusal("tune mlp.onnx --trials 0 -o out"), &["another network", "--overwrite"]);

    place.write("conv.onnx", convolutional(24, 100).encode());
    assert_eq!(place.json("tune conv.onnx --trials 0 -o out")["trials"], 6);
    place.assert_computes("out", "conv.onnx");

    assert_eq!(place.json("tune mlp.onnx --trials 0 -o out --overwrite")["trials"], 0);
    place.assert_computes("out", "mlp.onnx");
    assert!(!place.path("out/conv.c").is_symlink());
    assert_eq!(place.read("out/notes.txt"), b"mine");
}

#[test]
fn a_dimension_binds_in_the_networks_that_have_it() {
    let place = Place::new();
    assert_eq!(place.json("dataset build mlp.onnx conv.onnx --dim batch=2 --per-task 1 -o data")["records"], 5);
    let refusal = place.refusal("dataset build mlp.onnx conv.onnx --dim bach=2 --per-task 1 -o data");
    assert_mentions(refusal, &["bach", "batch"]);
}

#[test]
fn a_built_in_network_needs_no_file() {
    let place = Place::new();
    place.json("tune resnet18 --dim size=32 --trials 0 -o out");
    foresee::write_npy(&place.path("input.npy"), &crate::onnx::random(&[1, 3, 32, 32], 0)).unwrap();
    place.json("run out --input input.npy --output y.npy");
    let output = foresee::read_npy(&place.path("y.npy")).unwrap();
    assert_eq!(output.shape, [1, 1000]);
    assert!(output.as_f32().unwrap().iter().all(|value| value.is_finite() && *value != 0.0));
}

#[test]
fn an_unusable_temporary_folder_is_passed_over() {
    let place = Place::new();
    let found =
        crate::support::json_of(place.command("doctor --threads 3").env("TMPDIR", "conv.onnx").output().unwrap());
    assert_eq!(found["machine"]["threads"], 3);
}
