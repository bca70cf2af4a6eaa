//! Files as they really come, and what is said about the ones that cannot be used.

mod common;

use common::*;
use foresee_program::{DType, Tensor};

fn doubled() -> Model {
    Model::new(13).input("x", "2").node("Add", "x,x", "y", &[]).output("y")
}

fn pair(a: f32, b: f32) -> Tensor {
    Tensor::f32(&[2], vec![a, b])
}

#[test]
fn every_truncation_names_the_file() {
    let folder = tempfile::tempdir().unwrap();
    let bytes = doubled().encode();
    let path = folder.path().join("cut.onnx");
    for length in 1..bytes.len() {
        std::fs::write(&path, &bytes[..length]).unwrap();
        assert_mentions(open(&path, &[]).unwrap_err(), &["cut.onnx", "truncated"]);
    }
}

#[test]
fn what_is_not_a_model_is_named() {
    let folder = tempfile::tempdir().unwrap();
    assert_mentions(open(folder.path().join("absent.onnx"), &[]).unwrap_err(), &["cannot read", "absent.onnx"]);
    assert_mentions(open(folder.path(), &[]).unwrap_err(), &["regular file"]);
    assert_mentions(open("resnet19", &[]).unwrap_err(), &["resnet19", "resnet18, resnet3d_18"]);
    assert_mentions(Model::new(99).refusal(), &["model.onnx", "opset 99", "newer"]);
}

#[test]
fn every_node_that_is_refused_is_named_in_one_message() {
    let model =
        doubled().node("NonZero", "y", "a", &[]).node("NonZero", "a", "b", &[]).node("MatMulBnb4", "b", "c", &[]);
    let model =
        model.node("Relu", "x", "d", &[int("slope", 1)]).node("Neg", "c", "e", &[]).node("Unique", "x", "unused", &[]);
    let refusal = model.clone().output("d").output("e").refusal();
    let parts = [
        r#"NonZero: unsupported operator; at "a", "b""#,
        "MatMulBnb4",
        r#""slope" is not supported; at "d""#,
        "quantized",
    ];
    assert_mentions(&refusal, &parts);
    assert!(!refusal.contains("Neg") && !refusal.contains("Unique"), "{refusal}");
    assert_eq!(model.open().outputs.len(), 1, "nodes that no output needs are dropped");
    assert_mentions(model.input("later", "1 n").output("e").refusal(), &["NonZero", "MatMulBnb4"]);
}

#[test]
fn what_is_not_honoured_is_refused() {
    let with = |op, inputs, outputs, attributes: &[Message]| {
        Model::new(13).input("x", "1 1 2").node(op, inputs, outputs, attributes).output("y").refusal()
    };
    assert_mentions(with("Relu", "x", "y", &[int("slope", 1)]), &["node \"y\" (Relu)", "\"slope\" is not supported"]);
    assert_mentions(with("Relu", "x,x", "y", &[]), &["input 1 is not supported"]);
    assert_mentions(with("Softmax", "x", "y", &[ints("axis", &[1])]), &["\"axis\" has the wrong type"]);
    assert_mentions(with("Relu", "x", "z,y", &[]), &["output 1 is not supported"]);
    assert_mentions(with("Reshape", "x,x", "y", &[]), &["input 1", "depends on the network's inputs"]);
    assert_mentions(with("Not", "x", "y", &[]), &["(Not)", "float32"]);
}

#[test]
fn malformed_graphs_are_refused() {
    let start = Model::new(13).input("x", "2").output("y");
    assert_mentions(start.clone().node("Add", "x,z", "y", &[]).refusal(), &["\"z\"", "nothing defines it"]);
    assert_mentions(start.clone().node("Relu", "z", "y", &[]).node("Relu", "y", "z", &[]).refusal(), &["cycle"]);
    assert_mentions(doubled().node("Relu", "x", "y", &[]).refusal(), &["\"y\" is defined twice"]);
    let short = header("w", FLOAT, &[3]).bytes(9, [0; 8]);
    assert_mentions(doubled().initializer(short).refusal(), &["\"w\"", "8 bytes", "needs 12"]);
    assert_mentions(doubled().input("huge", "4294967296 4294967296").refusal(), &["\"huge\"", "more than"]);
}

#[test]
fn unsorted_nodes_odd_names_and_every_place_for_weights() {
    let typed = header("typed", FLOAT, &[2]).float(4, 10.0).float(4, 20.0);
    let halves = header("", FLOAT16, &[2]).ints(5, &[0x3800, 0xc000]);
    let model = Model::new(13).input("in put/é:0", "2").input("typed", "2").initializer(typed);
    let model = model.node("Mul", "*/ sum,halves", "\"out\"", &[]).node("Add", "in put/é:0,typed", "*/ sum", &[]);
    let network = model.node("Constant", "", "halves", &[tensor_attribute("value", halves)]).output("\"out\"").open();
    assert_eq!(network.interpret(&[pair(2.0, 4.0)]).unwrap(), [pair(6.0, -48.0)]);
    assert_eq!((network.inputs[0].name.as_str(), network.outputs[0].name.as_str()), ("in put/é:0", "\"out\""));
    assert_mentions(network.notices.concat(), &["float16", "float32"]);
    assert!(network.has_other_floats());
}

#[test]
fn narrow_integers_are_widened() {
    let model = Model::new(13).typed_input("x", INT32, "2").initializer(header("w", INT32, &[2]).ints(5, &[-2, 2]));
    let network = model.node("Div", "x,w", "y", &[]).output("y").open();
    assert_eq!(network.inputs[0].dtype, DType::I64);
    assert_eq!(network.interpret(&[Tensor::i64(&[2], vec![7, -7])]).unwrap(), [Tensor::i64(&[2], vec![-3, -3])]);
    assert_mentions(network.interpret(&[pair(1.0, 2.0)]).unwrap_err(), &["\"x\" is int64 [2]"]);
}

#[test]
fn each_output_is_written_by_one_call() {
    let model =
        doubled().floats("w", &pair(5.0, 6.0)).node("Identity", "y", "same", &[]).node("Neg", "y", "later", &[]);
    let network = model.output("x").output("w").output("same").output("later").open();
    for port in &network.outputs {
        assert_eq!(network.calls.iter().filter(|call| call.outputs.contains(&port.tensor)).count(), 1, "{}", port.name);
    }
    let expected = [pair(2.0, 4.0), pair(1.0, 2.0), pair(5.0, 6.0), pair(2.0, 4.0), pair(-2.0, -4.0)];
    assert_eq!(network.interpret(&[pair(1.0, 2.0)]).unwrap(), expected);
}

fn with_external(location: &str, offset: u64) -> Model {
    Model::new(13).input("x", "2").external("w", &[2], location, offset).node("Add", "x,w", "y", &[]).output("y")
}

#[test]
fn external_weights_are_needed_only_to_load() {
    let folder = tempfile::tempdir().unwrap();
    let path = with_external("w.bin", 4).write(folder.path());
    let data = folder.path().join("w.bin");
    let network = open(&path, &[]).unwrap();
    assert_eq!(network.weight_bytes(), 8);
    assert_mentions(network.check_weights().unwrap_err(), &["w.bin", "absent"]);

    std::fs::write(&data, pair(1.0, 2.0).bytes()).unwrap();
    assert_mentions(open(&path, &[]).unwrap_err(), &["w.bin", "8 bytes", "past its end"]);

    std::fs::write(&data, Tensor::f32(&[3], vec![0.0, 10.0, 20.0]).bytes()).unwrap();
    let whole = open(&path, &[]).unwrap();
    whole.check_weights().unwrap();
    assert_eq!(whole.interpret(&[pair(1.0, 2.0)]).unwrap(), [pair(11.0, 22.0)]);
    assert_eq!(whole.fingerprint(), network.fingerprint());
}

#[test]
fn weights_that_are_exported_again_are_not_mixed_with_the_earlier_graph() {
    let folder = tempfile::tempdir().unwrap();
    let path = with_external("w.bin", 0).write(folder.path());
    let data = folder.path().join("w.bin");
    std::fs::write(&data, pair(1.0, 2.0).bytes()).unwrap();
    let network = open(&path, &[]).unwrap();

    let again = folder.path().join("again.bin");
    std::fs::write(&again, pair(3.0, 4.0).bytes()).unwrap();
    std::fs::rename(again, data).unwrap();
    assert_mentions(network.check_weights().unwrap_err(), &["w.bin", "changed"]);
    assert_mentions(network.interpret(&[pair(0.0, 0.0)]).unwrap_err(), &["w.bin", "changed"]);
    assert_eq!(open(&path, &[]).unwrap().interpret(&[pair(0.0, 0.0)]).unwrap(), [pair(3.0, 4.0)]);
}

#[test]
fn external_weights_stay_inside_the_folder() {
    let outer = tempfile::tempdir().unwrap();
    let inner = outer.path().join("inner");
    let outside = outer.path().join("outside.bin");
    std::fs::create_dir(&inner).unwrap();
    std::fs::write(&outside, [0; 8]).unwrap();
    let mut locations = vec!["../outside.bin", outside.to_str().unwrap()];
    #[cfg(unix)]
    {
        std::os::unix::fs::symlink(&outside, inner.join("link.bin")).unwrap();
        locations.push("link.bin");
    }
    for location in locations {
        assert_mentions(
            open(with_external(location, 0).write(&inner), &[]).unwrap_err(),
            &["outside the model's folder"],
        );
    }
}
