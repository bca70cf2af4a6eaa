//! Looking inside: tasks' nodes, what a tuning gained, scores in parts, and one model against another.

use crate::onnx::{Model, assert_mentions, random};
use crate::support::Place;
use serde_json::{Value, json};

fn total(parts: &Value) -> f64 {
    parts.as_array().unwrap().iter().map(|part| part["value"].as_f64().unwrap()).sum()
}

#[test]
fn a_task_names_the_nodes_of_all_its_calls_and_its_sizes() {
    let place = Place::new();
    let model = Model::new(13).input("x", "1 4 6 5").floats("w", &random(&[4, 4, 1, 1], 0));
    let model = model.floats("ones", &foresee::Tensor::f32(&[4], vec![1.0; 4]));
    let layer = |model: Model, (input, n): (&str, u32)| {
        let model = model.node("Conv", &format!("{input},w"), &format!("conv{n}"), &[]);
        let model = model.node("BatchNormalization", &format!("conv{n},ones,ones,ones,ones"), &format!("norm{n}"), &[]);
        model.node("Relu", &format!("norm{n}"), &format!("relu{n}"), &[])
    };
    let model = [("x", 1), ("relu1", 2), ("relu2", 3)].into_iter().fold(model, layer);
    place.write("layers.onnx", model.output("relu3").encode());
    let listed = place.json("tasks layers.onnx");
    let twice = listed["tasks"].as_array().unwrap().iter().rfind(|task| task["family"] == "conv").unwrap();
    let nodes: Vec<&str> = twice["nodes"].as_array().unwrap().iter().filter_map(Value::as_str).collect();
    assert!(nodes.ends_with(&["conv2", "norm2", "relu2", "conv3", "norm3", "relu3"]), "{listed}");
    assert!(twice["input_shapes"].as_array().unwrap().len() == 3 && twice["reduction"] != json!([]), "{listed}");

    let tuned = place.json("tune layers.onnx --trials 0 -o out");
    for (listed, tuned) in listed["tasks"].as_array().unwrap().iter().zip(tuned["tasks"].as_array().unwrap()) {
        assert!(listed.as_object().unwrap().iter().all(|(key, value)| tuned[key] == *value), "{listed} {tuned}");
    }
}

#[test]
fn a_tuning_names_its_bundle_and_keeps_its_first_guess_when_it_resumes() {
    let place = Place::with_longer_kernels();
    let guessed = |out: &str| serde_json::from_slice::<Value>(&place.read(&format!("{out}/manifest.json"))).unwrap();
    let cold = place.json("tune conv.onnx --trials 0 --cost-model scratch -o cold");
    assert!(cold["cost_model"] == "scratch" && cold["default_ms"] == cold["no_trials_ms"], "{cold}");
    assert!((cold["default_ms"].as_f64().unwrap() - cold["latency_ms"].as_f64().unwrap()).abs() < 1e-5);

    let untried = place.json("tune conv.onnx --trials 0 -o untried");
    assert!((untried["no_trials_ms"].as_f64().unwrap() - untried["latency_ms"].as_f64().unwrap()).abs() < 1e-5);
    assert_eq!(place.json("tune conv.onnx --trials 12 -o out")["cost_model"], "pretrained");
    let resumed = place.json("tune conv.onnx --trials 24 -o out");
    assert!(resumed["cost_model"] == "out/model" && resumed["no_trials_ms"].as_f64() > Some(0.0), "{resumed}");
    assert_eq!(guessed("out")["initial_schedules"], guessed("untried")["schedules"]);
    assert!(guessed("untried")["sources"].as_object().unwrap().values().any(|source| source == "stored"));

    assert_eq!(place.json("tune wide.onnx --trials 0 --cost-model out -o next")["cost_model"], "out");
    let [parent, child] = ["out", "next"].map(|out| foresee::open_bundle(&place.path(out)).unwrap());
    let [.., first, second] = child.history() else { panic!() };
    assert_eq!((first.records, &second.parent), (24, &Some(parent.id())));
    assert_eq!(first.parent, Some(foresee::pretrained().unwrap().id()));

    let other = place.json("tune conv.onnx --trials 28 --cost-model scratch -o out");
    assert_eq!([&other["no_trials_cost_model"], &other["cost_model"]], ["pretrained", "scratch"]);
    place.json("report out -o out.html");
    assert_mentions(String::from_utf8_lossy(&place.read("out.html")), &["pretrained, then scratch"]);
}

#[test]
fn an_output_folder_serves_as_a_dataset_and_as_a_bundle() {
    let place = Place::with_longer_kernels();
    place.json("tune conv.onnx mlp.onnx --trials 40 -o out");
    for folder in ["out", "out/mlp"] {
        assert_eq!(place.json(&format!("dataset info {folder}")), place.json("dataset info out/records"));
        assert_eq!(place.json(&format!("eval {folder} {folder}")), place.json("eval out/model out/records"));
    }
    assert_eq!(place.json("featurize out -o rows.parquet")["programs"], 40);
    assert!(place.json("train out --init out --validation 0 --rounds 1 -o bundle")["records"].as_u64() > Some(30));
    let apart = place.json("dataset select out --network conv --rest others -o apart");
    let trained = place.json("train out --validation apart --rounds 1 -o watched");
    assert!(trained["records"].as_u64() <= apart["rest"]["records"].as_u64(), "{trained} {apart}");
    assert_mentions(place.refusal("train out --validation out -o none"), &["every program is in the validation set"]);
    assert_mentions(place.refusal("train out --validation mlp --hold-out mlp -o none"), &["both held out"]);
    place.json("study matrix out");
    place.json("dataset build mlp.onnx --per-task 2 --cost-model out -o data");
    assert!(place.json("dataset repeat out --fastest 0 --sample 1")["measured"].as_u64() >= Some(5));
}

#[test]
fn a_score_is_explained_and_a_file_of_scores_ranks_as_its_bundle() {
    let place = Place::with_longer_kernels();
    place.json("dataset build mlp.onnx --per-task 12 -o data");
    let dataset = foresee::Dataset::open(place.path("data")).unwrap();
    let [first, second] = [0, 1].map(|task| dataset.positions_of(dataset.tasks()[task].key()));
    let explained = place.json(&format!("explain pretrained data --record {} --against {}", first[0], first[5]));
    let score = |it: &Value| it["score"].as_f64().unwrap();
    for part in [&explained, &explained["against"], &explained["difference"]] {
        assert!((total(&part["parts"]) - score(part)).abs() < 1e-4, "{part}");
    }
    assert_eq!(score(&explained["difference"]), score(&explained) - score(&explained["against"]));
    assert_eq!([&explained["nodes"], &explained["programs"]], [&json!(["scores"]), &json!(12)]);
    assert!(explained["nest"].as_str().unwrap().contains(explained["roofline"][0]["statement"].as_str().unwrap()));
    let other_task = format!("explain pretrained data --record {} --against {}", first[0], second[0]);
    assert_mentions(place.refusal(&other_task), &["different tasks"]);
    assert_mentions(place.refusal("explain pretrained data --record 24"), &["no record 24", "has 24"]);

    let bundle = place.json("eval pretrained data -o scores.parquet");
    let file = place.json("eval scores.parquet data --against pretrained");
    assert!(["top1", "top5", "pairwise"].iter().all(|key| file[key] == bundle[key] && file["difference"][key] == 0.0));
    assert_eq!(file["by_family"]["dense"]["against"]["top1"], bundle["by_family"]["dense"]["top1"]);
    place.json("dataset select data --family softmax -o part");
    assert_mentions(place.refusal("eval scores.parquet part"), &["scores.parquet", "another dataset"]);
    assert_mentions(place.refusal("eval mlp.onnx data"), &["mlp.onnx", "no file of scores"]);
}
