//! Which tasks of real networks are twins.

use foresee_dataset::{Dataset, HoldOut};
use foresee_graph::Network;

fn open(name: &str, dims: &[(&str, i64)]) -> Network {
    Network::open(name, &dims.iter().map(|&(name, size)| (name.to_owned(), size)).collect()).unwrap()
}

fn holding_out(name: &str) -> HoldOut {
    HoldOut::new(&Dataset::default(), &[name.into()], &foresee_tune::WithCompiler).unwrap()
}

#[test]
fn a_network_at_another_batch_and_length_has_only_twins() {
    let cases = [
        ("resnet18", "size", 96),
        ("resnext50", "size", 160),
        ("mobilenet_v2", "size", 96),
        ("squeezenet", "size", 128),
        ("unet", "size", 64),
        ("pointnet", "points", 200),
        ("minilm", "sequence", 50),
        ("minilm", "sequence", 32),
        ("gpt2", "sequence", 24),
    ];
    let mut missed = Vec::new();
    for (name, dimension, size) in cases {
        let hold_out = holding_out(name);
        let other = open(name, &[("batch", 3), (dimension, size)]);
        let kept = other.tasks.iter().filter(|task| !hold_out.contains(task));
        missed.extend(kept.map(|task| format!("{name} {size}: {:?}", foresee_dataset::TwinKey::of(task))));
    }
    assert!(missed.is_empty(), "{missed:#?}");
}

#[test]
fn other_channels_are_no_twins() {
    let minilm = holding_out("minilm");
    let bert = open("bert_base", &[]);
    let mut layers = bert.tasks.iter().filter(|task| ["dense", "batch_matmul", "norm"].contains(&task.core()));
    assert!(layers.clone().count() > 6);
    assert!(layers.all(|task| !minilm.contains(task)));
}

#[test]
fn a_fused_expansion_makes_twins_whatever_window_follows_it() {
    let mobilenet = open("mobilenet_v2", &[]);
    let efficientnet = open("efficientnet_b0", &[]);
    let hold_out = holding_out("mobilenet_v2");
    let is_shared = |task: &&foresee_program::Task| mobilenet.tasks.iter().any(|it| it.core_key() == task.core_key());
    let mut shared = efficientnet.tasks.iter().filter(is_shared);
    assert!(shared.clone().any(|task| task.core() == "depthwise_conv"));
    assert!(shared.all(|task| hold_out.contains(task)));
}

#[test]
fn a_graph_has_one_id_at_every_size_and_under_every_name() {
    let named = open("mine=minilm", &[("sequence", 16)]);
    assert_eq!(named.name, "mine");
    assert_eq!(named.graph_id, open("minilm", &[("batch", 2)]).graph_id);
    assert_ne!(named.graph_id, open("dcgan", &[]).graph_id);
}
