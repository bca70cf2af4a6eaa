//! The built-in networks, and families.

mod common;

use std::collections::BTreeSet;

use common::*;
use foresee_graph::{Network, builtin_names};
use foresee_program::{DType, FamilyRule, Task};

fn gigaflops(network: &Network) -> f64 {
    network.calls.iter().map(|call| network.tasks[call.task].flops()).sum::<f64>() / 1e9
}

#[test]
fn every_network_is_wired_in_order_at_two_batch_sizes() {
    for name in builtin_names() {
        let one = open(name, &[]).unwrap();
        let three = open(name, &[("batch", 3)]).unwrap();
        assert!((gigaflops(&three) / gigaflops(&one) - 3.0).abs() < 0.01, "{name}");
        assert_ne!(one.fingerprint(), three.fingerprint());
        let mut written: BTreeSet<_> = three.inputs.iter().map(|port| port.tensor).collect();
        for call in &three.calls {
            let task = &three.tasks[call.task];
            let sizes = call.inputs.iter().chain(&call.outputs).map(|id| three.tensors[id.0].elements);
            assert!(sizes.eq(task.inputs().chain(task.outputs()).map(|stage| stage.elements())), "{name}");
            for (id, stage) in call.inputs.iter().zip(task.inputs()) {
                assert_eq!(three.tensors[id.0].constant.is_some(), stage.is_constant(), "{name}");
                assert!(stage.is_constant() || written.contains(id), "{name}");
            }
            assert!(call.outputs.iter().all(|&id| written.insert(id)), "{name}");
        }
    }
}

#[test]
fn sizes_are_the_published_ones() {
    for (name, million_weights, multiply_adds) in
        [("resnet18", 11.7, 1.82), ("resnet50", 25.5, 4.1), ("vit_base", 86.6, 17.6), ("regnet_x_400mf", 5.5, 0.414)]
    {
        let network = open(name, &[]).unwrap();
        assert!((network.weight_bytes() as f64 / 4e6 - million_weights).abs() < 0.1, "{name}");
        assert!((gigaflops(&network) / 2.0 / multiply_adds - 1.0).abs() < 0.02, "{name}");
    }
}

#[test]
fn seeded_weights_keep_activations_near_one() {
    let network = open("mobilenet_v2", &[("size", 32)]).unwrap();
    let y = network.interpret(&[random(&[1, 3, 32, 32], 1)]).unwrap().remove(0);
    let mean_square = y.as_f32().unwrap().iter().map(|y| y * y).sum::<f32>() / 1000.0;
    assert!((0.01..100.0).contains(&mean_square), "{mean_square}");
}

#[test]
fn dimensions_are_checked() {
    assert_mentions(open("gpt2", &[("size", 8)]).unwrap_err(), &["\"size\"", "batch, sequence"]);
    assert_mentions(open("resnet18", &[("size", i64::MAX)]).unwrap_err(), &["at most"]);
    assert_mentions(open("vit_base", &[("size", 3)]).unwrap_err(), &["does not fit"]);
}

#[test]
fn each_rule_sorts_tasks_and_round_trips_through_its_name() {
    let network = open("resnet18", &[]).unwrap();
    let families = |rule: &str| {
        let parsed: FamilyRule = rule.parse().unwrap();
        assert_eq!(parsed.to_string(), rule);
        Vec::from_iter(network.tasks.iter().map(|task| parsed.family(task)).collect::<BTreeSet<_>>())
    };
    assert_eq!(families("core-op"), ["conv", "dense", "pool"]);
    assert_eq!(families("op-sequence"), ["Conv", "Conv+Add+Relu", "Conv+Relu", "Gemm", "GlobalAveragePool", "MaxPool"]);
    assert_eq!(families("op-count"), ["1_ops", "2_ops", "3_ops"]);
    assert_eq!(families("single"), ["all"]);
    assert_eq!(families("per-task").len(), network.tasks.len());
    assert_mentions("core".parse::<FamilyRule>().unwrap_err(), &["\"core\"", "core-op, op-sequence"]);
}

/// Each exported file against the built-in network of its name.
#[test]
#[ignore = "reads ../shared"]
fn files_have_the_tasks_of_their_namesakes() {
    let folder = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/networks");
    let exported = |name: &&str| folder.join(format!("{name}.onnx")).exists();
    let names: Vec<_> = builtin_names().into_iter().filter(exported).collect();
    assert_eq!(names.len(), 14);
    for name in names {
        let dims: &[_] = if name == "bert_base" { &[("sequence", 128)] } else { &[] };
        let file = open(folder.join(format!("{name}.onnx")), dims).unwrap();
        let builtin = open(name, dims).unwrap();
        // An index that a file computes, as RoBERTa does its positions, is stored so that its range can be checked.
        let calls = |network: &Network| {
            let gives_indices = |task: &Task| task.outputs().all(|output| output.dtype == DType::I64);
            network.calls.iter().filter(|call| !gives_indices(&network.tasks[call.task])).count()
        };
        assert_eq!((file.name.as_str(), calls(&file)), (name, calls(&builtin)));
        assert_mentions(file.check_weights().unwrap_err(), &[name, "absent"]);
        // Exporters spell embeddings, masks and attention's scale in many ways; the rest must be the same.
        let keys = |network: &Network| {
            let attends = cores(network).iter().any(|core| ["softmax", "attention"].contains(core));
            let spelt_freely = |core: &str| attends && !["dense", "softmax", "conv"].contains(&core);
            let tasks = network.tasks.iter().filter(|task| !spelt_freely(task.core()));
            tasks.map(|task| task.key()).collect::<BTreeSet<_>>()
        };
        assert_eq!(keys(&file), keys(&builtin), "{name}");
    }
}
