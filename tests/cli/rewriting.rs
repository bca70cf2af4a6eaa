//! `rewrite`, `tune --rewrite` and `rules`.

use crate::onnx::{Model, assert_mentions, ints, open, random, relative_error};
use crate::support::Place;
use foresee_research::rules::{PROPERTIES, Prover};
use foresee_rewrite::rules::{Rule, SHIPPED};
use serde_json::Value;

/// Six products with one matrix, each of a single row. One product of six rows reads the matrix once.
fn rows() -> Model {
    let mut model = Model::new(13).floats("w", &random(&[700, 600], 1));
    for n in 0..6 {
        let x = format!("x{n}");
        let product = format!("p{n}");
        let y = format!("y{n}");
        model = model.input(&x, "1 700").node("MatMul", &format!("{x},w"), &product, &[]);
        model = model.node("Softsign", &product, &y, &[]).output(&y);
    }
    model
}

fn assert_same(place: &Place, files: [&str; 2]) {
    let [original, rewritten] = files.map(|file| open(place.path(file), &[]).unwrap());
    let names =
        |ports: &[foresee_graph::Port]| ports.iter().map(|it| (it.name.clone(), it.shape.clone())).collect::<Vec<_>>();
    assert_eq!(
        [names(&original.inputs), names(&original.outputs)],
        [names(&rewritten.inputs), names(&rewritten.outputs)]
    );
    let inputs: Vec<_> = original.inputs.iter().zip(3..).map(|(port, seed)| random(&port.shape, seed)).collect();
    for (expected, actual) in original.interpret(&inputs).unwrap().iter().zip(rewritten.interpret(&inputs).unwrap()) {
        assert!(relative_error(&actual, expected.as_f32().unwrap()) < 1e-5);
    }
}

fn rules_of(report: &Value) -> String {
    report["applied"].as_array().unwrap().iter().map(|it| it["rule"].as_str().unwrap()).collect()
}

#[test]
fn products_that_share_a_matrix_are_merged_into_a_file_that_computes_the_same() {
    let place = Place::new();
    place.write("rows.onnx", rows().encode());
    let report = place.json("rewrite rows.onnx --force --time 10m --confirm-time 1s -o merged.onnx");
    assert_mentions(rules_of(&report), &["(matmul (concat.0"]);
    assert!(report["before_ms"].as_f64() > Some(0.0) && report["after_ms"].as_f64() > Some(0.0), "{report}");
    assert_same(&place, ["rows.onnx", "merged.onnx"]);
    let merged = open(place.path("merged.onnx"), &[]).unwrap();
    assert!(merged.calls.iter().filter(|call| merged.tasks[call.task].flops() > 1e5).count() <= 2);
}

#[test]
fn a_chain_with_a_batch_norm_computes_the_same_and_is_no_slower() {
    let place = Place::new();
    let pads = [ints("pads", &[1; 4])];
    let positive = foresee::Tensor::f32(&[16], (1..=16).map(|n| n as f32 / 8.0).collect());
    let chain = (Model::new(13).input("x", "batch 16 9 9").floats("w", &random(&[16, 16, 3, 3], 1)))
        .floats("shift", &random(&[16], 2))
        .floats("spread", &positive)
        .node("Conv", "x,w", "conv", &pads)
        .node("BatchNormalization", "conv,spread,shift,shift,spread", "normed", &[])
        .node("Relu", "normed", "relu", &[])
        .node("Conv", "relu,w,shift", "y", &pads)
        .output("y");
    place.write("chain.onnx", chain.encode());
    let report = place.json("rewrite chain.onnx -o same.onnx");
    assert!(report["after_ms"].as_f64() > Some(0.0) && report["after_ms"].as_f64() <= report["before_ms"].as_f64());
    assert_same(&place, ["chain.onnx", "same.onnx"]);

    assert_mentions(place.refusal("rewrite chain.onnx -o nowhere/a.onnx"), &["nowhere", "folder"]);
    assert_mentions(place.refusal("rewrite chain.onnx --alpha 0.5 -o a.onnx"), &["alpha"]);
    assert_mentions(place.refusal("rewrite chain.onnx --target opencl -o a.onnx"), &["only for CPUs"]);
    assert!(!place.path("a.onnx").exists());
}

#[test]
fn tuning_resumes_with_the_graph_that_it_chose() {
    let place = Place::new();
    let first = place.json("tune conv.onnx --rewrite --trials 6 -o out");
    let second = place.json("tune conv.onnx --rewrite --trials 9 -o out");
    assert_eq!((&first["rewrite"], &second["new_trials"]), (&second["rewrite"], &3.into()));
    place.assert_computes("out", "conv.onnx");
    place.write("conv.onnx", crate::support::convolutional(24, 7).encode());
    assert_mentions(place.refusal("tune conv.onnx --rewrite --trials 9 -o out"), &["--overwrite"]);
    assert_mentions(place.refusal("tune conv.onnx mlp.onnx --rewrite -o both"), &["one network"]);
}

#[test]
fn a_bad_file_of_rules_or_a_missing_z3_is_named() {
    let mut place = Place::new();
    place.write("rules.txt", "\u{feff}# fine\r\n(relu a) = (relu a)\r\n(relu a b) = a\r\n");
    assert_mentions(place.refusal("rules verify rules.txt"), &["rules.txt", "line 3", "relu takes 1"]);
    place.1.push(("FORESEE_Z3", "absent".into()));
    assert_mentions(place.refusal("rules generate -o new.txt"), &["z3", "FORESEE_Z3"]);
}

#[test]
#[ignore = "needs Z3"]
fn every_shipped_rule_is_proved_and_small_ones_are_found_again() {
    let place = Place::new();
    assert!(place.json("rules verify")["rules"].as_u64() > Some(50));
    let counts = place.json("rules generate --operators 2 -o small.txt");
    let stages =
        ["fingerprinted", "tested", "renamed", "pruned", "proved"].map(|stage| counts[stage].as_u64().unwrap());
    assert!(stages.is_sorted_by(|a, b| a >= b) && stages[4] > 5, "{counts}");
    for rule in String::from_utf8(place.read("small.txt")).unwrap().lines().filter(|line| !line.starts_with('#')) {
        assert!(SHIPPED.lines().any(|line| line == rule), "{rule}");
    }
}

#[test]
#[ignore = "needs Z3"]
fn a_false_rule_and_a_false_property_are_caught() {
    let place = Place::new();
    let false_ones = ["(relu (add a b)) = (add (relu a) (relu b))", "(matmul a b) = (matmul b a)"];
    place.write("none.txt", "");
    place.write("true.txt", "(matmul a (matmul b c)) = (matmul (matmul a b) c)");
    for claim in false_ones
        .into_iter()
        .chain(["(conv.any x (enlarge k)) = (conv.any x k)", "(scale (relu a) s) = (relu (scale a s))"])
    {
        place.write("claim.txt", claim);
        assert_mentions(place.refusal("rules verify claim.txt --properties true.txt"), &["rule is not proved", claim]);
        assert_mentions(
            place.refusal("rules verify none.txt --properties claim.txt"),
            &["property does not hold", claim],
        );
    }
    // With all the properties, which would prove anything if they contradicted each other.
    let mut prover = Prover::new(Rule::read_all(PROPERTIES).unwrap()).unwrap();
    for claim in Rule::read_all(&false_ones.join("\n")).unwrap() {
        assert!(!prover.proves(&claim).unwrap());
    }
}

#[test]
fn a_rewritten_file_never_stands_in_for_a_network_that_it_was_not_made_from() {
    let place = Place::new();
    place.write("rows.onnx", rows().encode());
    place.json("tune rows.onnx --rewrite --trials 2 -o out");
    // As if another version of Foresee had cut it into other tasks, and applied a rule.
    let applied = place.json("rewrite rows.onnx --force --confirm-time 1s -o merged.onnx")["applied"].take();
    let mut choice: Value = serde_json::from_slice(&place.read("out/rewrite.json")).unwrap();
    choice["original"] = "0-0".into();
    choice["applied"] = applied;
    place.write("out/rewrite.json", choice.to_string());
    place.write("out/rewritten.onnx", place.read("mlp.onnx"));

    assert_mentions(place.refusal("tune mlp.onnx --rewrite --trials 0 -o out"), &["--overwrite"]);
    place.json("tune rows.onnx --rewrite --trials 0 -o out");
    assert!(place.json("dataset info out/records")["records"].as_u64() >= Some(2));
    let tuned = foresee::TunedNetwork::open(&place.path("out"), None).unwrap();
    assert_eq!(tuned.inputs()[0].name, open(place.path("rows.onnx"), &[]).unwrap().inputs[0].name);
}
