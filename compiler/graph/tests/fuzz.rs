//! The importer must answer any file with a network or an error, and soon. Failures replay from their seed.
//!
//! `FORESEE_FUZZ_CASES` runs more than the quick default.

mod common;

use std::path::Path;
use std::time::Instant;

use common::*;
use foresee_graph::{Network, operator_names};
use foresee_program::{DType, Tensor};
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64;

const INT_ATTRIBUTES: &str = "axis group keepdims to blocksize size num_groups batch_dims k p transA transB ceil_mode \
    count_include_pad q_num_heads kv_num_heads num_heads rotary_embedding_dim left_window_size antialias start end";
const LIST_ATTRIBUTES: &str =
    "axes perm pads strides dilations kernel_shape output_shape output_padding starts ends split";
const TEXTS: [(&str, &[&str]); 5] = [
    ("mode", &["reflect", "wrap", "edge", "linear", "cubic", "CRD"]),
    ("auto_pad", &["SAME_UPPER", "SAME_LOWER", "VALID"]),
    ("equation", &["ij,jk", "...i,...i->...", "ii->i", "ab...->...", "i,j,k->kji", "->", "ijk,ikl->lij"]),
    ("reduction", &["add", "max"]),
    ("coordinate_transformation_mode", &["align_corners", "tf_crop_and_resize"]),
];
const EXTREMES: [i64; 8] = [i64::MIN, i64::MAX, -i64::MAX, 1 << 12, 1 << 24, 1 << 31, 1 << 34, -(1 << 34)];

fn cases() -> u64 {
    std::env::var("FORESEE_FUZZ_CASES").map_or(6000, |cases| cases.parse().unwrap())
}

/// Imports the bytes and, if they make a small network, runs it. Returns whether they were accepted.
fn survives(path: &Path, bytes: &[u8], seed: u64) -> bool {
    std::fs::write(path, bytes).unwrap();
    let attempt = || open(path, &[]).map(|network| run_if_small(&network)).is_ok();
    let started = Instant::now();
    let accepted = std::panic::catch_unwind(attempt).unwrap_or_else(|_| panic!("seed {seed} panics"));
    assert!(started.elapsed().as_secs() < 20, "seed {seed} takes {:?}", started.elapsed());
    // Some file systems flush a file that is overwritten, which would be most of this test's time.
    std::fs::remove_file(path).unwrap();
    accepted
}

fn run_if_small(network: &Network) {
    let stages = network.tasks.iter().flat_map(|task| task.dag().stages());
    let work = stages.map(|stage| stage.elements() as f64 * stage.reduce_extents().iter().product::<i64>() as f64);
    if work.chain(network.tensors.iter().map(|tensor| tensor.elements as f64)).sum::<f64>() < 2e4 {
        let zeros = |shape: &[i64], dtype: DType| {
            Tensor::from_bytes(shape, dtype, &vec![0; shape.iter().product::<i64>() as usize * dtype.bytes()])
        };
        network
            .interpret(&network.inputs.iter().map(|port| zeros(&port.shape, port.dtype)).collect::<Vec<_>>())
            .unwrap();
    }
}

fn number(rng: &mut Pcg64) -> i64 {
    match rng.random_range(0..12) {
        0 => *EXTREMES.choose(rng).unwrap(),
        1..4 => rng.random_range(-3..6),
        _ => rng.random_range(1..3),
    }
}

fn numbers(rng: &mut Pcg64) -> Vec<i64> {
    (0..rng.random_range(0..5)).map(|_| number(rng)).collect()
}

fn attribute(rng: &mut Pcg64) -> Message {
    let name =
        |names: &'static str, rng: &mut Pcg64| *names.split_whitespace().collect::<Vec<_>>().choose(rng).unwrap();
    match rng.random_range(0..5) {
        0 | 1 => int(name(INT_ATTRIBUTES, rng), number(rng)),
        2 | 3 => ints(name(LIST_ATTRIBUTES, rng), &numbers(rng)),
        _ => {
            let (name, choices) = TEXTS.choose(rng).unwrap();
            text(name, choices.choose(rng).unwrap())
        }
    }
}

/// One operator with operands and attributes of any kind. Those that it does not know are refused only after
/// it has been lowered, so many are given, in the hope that some are its own.
fn random_node(rng: &mut Pcg64, op: &str) -> Model {
    let mut model = Model::new(*[9, 11, 13, 18, 24].choose(rng).unwrap());
    let mut inputs = Vec::new();
    let usual_rank = rng.random_range(0..5);
    for k in 0..*[1, 1, 2, 2, 2, 3, 3, 4, 5, 7].choose(rng).unwrap() {
        let name = format!("v{k}");
        let rank = if rng.random_bool(0.7) { usual_rank } else { rng.random_range(0..5) };
        let shape: Vec<i64> = (0..rank).map(|_| *[2, 2, 2, 2, 2, 1, 1, 3, 4, 0].choose(rng).unwrap()).collect();
        let words = |rng: &mut Pcg64| {
            let word = |&extent: &i64| if rng.random_bool(0.02) { 1 << 30 } else { extent }.to_string();
            shape.iter().map(word).collect::<Vec<_>>().join(" ")
        };
        model = match rng.random_range(0..if k == 0 { 5 } else { 9 }) {
            0..3 => model.input(&name, &words(rng)),
            3 => model.typed_input(&name, INT64, &words(rng)),
            4 => model.floats(&name, &random(&shape, 1)),
            5 => model.floats(
                &name,
                &Tensor::f32(&[usual_rank], (0..usual_rank).map(|_| number(rng) as f32 / 2.0).collect()),
            ),
            6 => model.list(&name, &[number(rng)]),
            _ => model.list(&name, &numbers(rng)),
        };
        inputs.push(if k > 0 && rng.random_bool(0.1) { String::new() } else { name });
    }
    let attributes: Vec<Message> = (0..*[0, 0, 1, 12, 30].choose(rng).unwrap()).map(|_| attribute(rng)).collect();
    model.node(op, &inputs.join(","), "y", &attributes).output("y")
}

#[test]
fn random_operands_and_attributes() {
    let folder = tempfile::tempdir().unwrap();
    let operators = operator_names();
    let count = cases();
    let accepted = (0..count).filter(|&seed| {
        let model = random_node(&mut Pcg64::seed_from_u64(seed), operators[seed as usize % operators.len()]);
        survives(&folder.path().join("model.onnx"), &model.encode(), seed)
    });
    assert!(accepted.count() as u64 > count / 50, "too few cases get as far as a task");
}

#[test]
fn damaged_bytes() {
    let window =
        [ints("kernel_shape", &[3, 3]), ints("pads", &[1; 4]), ints("strides", &[2, 1]), ints("dilations", &[1, 1])];
    let sound = (Model::new(13).input("x", "n 2 5 4").floats("w", &random(&[2, 2, 3, 3], 1)).list("s", &[1, 4, -1]))
        .node("Conv", "x,w", "a", &window)
        .node("ConvTranspose", "a,w", "b", &window)
        .node("AveragePool", "b", "c", &window)
        .node("Concat", "a,c", "d", &[int("axis", 1)])
        .node("Reshape", "d,s", "e", &[])
        .node("Transpose", "e", "f", &[ints("perm", &[0, 2, 1])])
        .node("MatMul", "e,f", "g", &[])
        .node("Softmax", "g", "y", &[int("axis", -1)])
        .output("y")
        .encode();
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model.onnx");
    assert!(survives(&path, &sound, 0));
    for seed in 0..cases() / 4 {
        let mut rng = Pcg64::seed_from_u64(seed);
        let mut bytes = sound.clone();
        for _ in 0..rng.random_range(1..4) {
            let position = rng.random_range(0..bytes.len());
            bytes[position] = if rng.random() { rng.random() } else { rng.random_range(0..6) };
        }
        survives(&path, &bytes, seed);
    }
}
