//! Tuning from what earlier runs found, and tuning several networks at once.

use crate::onnx::assert_mentions;
use crate::support::{Place, convolutional};
use serde_json::Value;

fn schedules(place: &Place, out: &str) -> Value {
    serde_json::from_slice::<Value>(&place.read(&format!("{out}/manifest.json"))).unwrap()["schedules"].clone()
}

#[test]
fn an_earlier_runs_best_schedules_are_built_without_a_trial() {
    let place = Place::new();
    place.json("tune conv.onnx --trials 40 -o first");
    let best = schedules(&place, "first");
    assert_eq!(best.as_object().unwrap().len(), 3);
    for source in ["--experience first", "--experience first/records", "--cost-model first/model"] {
        assert_eq!(place.json(&format!("tune conv.onnx {source} --trials 0 -o second --overwrite"))["trials"], 0);
        assert!(schedules(&place, "second") == best, "{source}");
    }
    place.assert_computes("second", "conv.onnx");

    place.json("tune wide.onnx --cost-model scratch --experience first --experience second --trials 6 -o wide");
    place.assert_computes("wide", "wide.onnx");
    assert_mentions(place.refusal("tune conv.onnx --experience nowhere --trials 0 -o third"), &["nowhere"]);
    assert!(!place.path("third").exists());
}

#[test]
fn several_networks_share_a_budget_and_their_common_tasks() {
    let place = Place::new();
    std::fs::create_dir(place.path("twin")).unwrap();
    place.write("twin/conv.onnx", convolutional(24, 100).encode());
    let tuned = place.json("tune conv.onnx mlp.onnx twin/conv.onnx --trials 20 -o out");
    let weights: Vec<_> = tuned["tasks"].as_array().unwrap().iter().map(|task| &task["weight"]).collect();
    assert_eq!(weights, [2, 2, 2, 1, 1]);
    assert_eq!(tuned["trials"], 20);
    for (network, model) in tuned["networks"].as_array().unwrap().iter().zip(["conv", "mlp", "twin/conv"]) {
        place.assert_computes(network["folder"].as_str().unwrap(), &format!("{model}.onnx"));
    }
    assert_eq!(place.json("tune mlp.onnx conv.onnx twin/conv.onnx --trials 22 -o out")["new_trials"], 2);
    place.json("tune wide.onnx --experience out/conv --trials 0 -o wide");
    place.json("report out -o page.html");

    assert_mentions(place.refusal("tune conv.onnx --trials 0 -o out"), &["another network", "--overwrite"]);
    assert_mentions(place.refusal("tune conv.onnx mlp.onnx --name one -o other"), &["several networks"]);
    place.json("tune conv.onnx --trials 0 -o out --overwrite");
    place.assert_computes("out", "conv.onnx");
    assert!(!place.path("out/mlp").exists());
}

#[test]
fn a_bundle_guides_a_dataset_to_its_stored_schedules() {
    let place = Place::new();
    place.json("tune mlp.onnx --trials 40 --cost-model scratch -o out");
    place.json("dataset build mlp.onnx --per-task 3 --cost-model out/model -o data");
    let dataset = foresee::Dataset::open(place.path("data")).unwrap();
    let best = schedules(&place, "out");
    for task in dataset.tasks() {
        let mut measured = dataset.records_of(task.key()).map(|record| serde_json::json!(record.schedule));
        assert!(measured.any(|schedule| schedule == best[task.key().to_string()]));
    }
}

#[test]
fn merging_adds_each_record_once() {
    let place = Place::new();
    place.json("tune mlp.onnx --trials 6 -o out");
    let built = place.json("dataset build conv.onnx mlp.onnx --per-task 2 --threads 1 -o data");
    assert_eq!(place.json("dataset merge data -o all")["added"], built["records"]);
    assert_eq!(place.json("dataset merge data out all out -o all")["added"], 6);
    assert_eq!(place.json("dataset merge out/records data -o all")["added"], 0);
    let all = place.json("dataset info all");
    assert_eq!((all["records"].as_u64(), &all["tasks"]), (built["records"].as_u64().map(|n| n + 6), &built["tasks"]));
    assert!(place.refusal("dataset merge absent -o other").contains("absent") && !place.path("other").exists());
}
