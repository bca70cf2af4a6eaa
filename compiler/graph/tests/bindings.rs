//! `--dim` and `--const`.

mod common;

use common::*;
use foresee_graph::Network;
use foresee_program::Tensor;

fn shapes(network: Network) -> Vec<Vec<i64>> {
    network.inputs.into_iter().map(|port| port.shape).collect()
}

/// A model that negates each of its inputs, which are called `x`, `y` and `z`.
fn taking(shapes: &[&str]) -> Model {
    let add = |model: Model, (name, shape): (&str, &&str)| {
        model.input(name, shape).node("Neg", name, &format!("-{name}"), &[]).output(&format!("-{name}"))
    };
    ["x", "y", "z"].into_iter().zip(shapes).fold(Model::new(13), add)
}

#[test]
fn named_dimensions_are_bound_or_asked_for() {
    let model = taking(&["n 2*len+1"]);
    assert_mentions(model.refusal(), &["--dim '2*len+1=SIZE'"]);
    let network = model.open_with(&[("2*len+1", 5)]).unwrap();
    assert_eq!(network.outputs[0].shape, [1, 5]);
    assert_mentions(network.notices.concat(), &["--dim n=SIZE"]);
    assert!(!network.has_other_floats());
    let network = model.open_with(&[("2*len+1", 5), ("n", 3)]).unwrap();
    assert_eq!((network.outputs[0].shape.clone(), network.notices.len()), (vec![3, 5], 0));
    assert_mentions(model.open_with(&[("m", 3)]).unwrap_err(), &["\"m\"", "2*len+1, n"]);
    assert_mentions(model.open_with(&[("n", -1)]).unwrap_err(), &["at least 0"]);
}

#[test]
fn any_axis_is_bound_by_its_position() {
    let placeholders = taking(&["? 3 ? ?"]);
    assert_mentions(placeholders.refusal(), &["--dim '?=SIZE'", "INPUT:AXIS"]);
    assert_mentions(placeholders.open_with(&[("x:2", 8)]).unwrap_err(), &["without a size"]);
    assert_eq!(shapes(placeholders.open_with(&[("x:2", 8), ("x:3", 9)]).unwrap()), [[1, 3, 8, 9]]);
    assert_eq!(shapes(placeholders.open_with(&[("?", 2), ("x:1", 4), ("x:3", 9)]).unwrap()), [[2, 4, 2, 9]]);
    assert_mentions(placeholders.open_with(&[("x:4", 1)]).unwrap_err(), &["no dimension \"x:4\""]);
    assert_eq!(shapes(taking(&["n len", "n len"]).open_with(&[("x:0", 4), ("y:1", 5)]).unwrap()), [[4, 5], [4, 5]]);
}

#[test]
fn a_sum_of_names_follows_its_terms_unless_it_is_given() {
    let model = taking(&["1 past", "1 new", "1 past+new"]);
    assert!(model.refusal().ends_with("--dim new=SIZE --dim past=SIZE"));
    assert_eq!(shapes(model.open_with(&[("past", 0), ("new", 3)]).unwrap())[2], [1, 3]);
    assert_mentions(taking(&["1 past", "1 past+1"]).open_with(&[("past", 2)]).unwrap_err(), &["'past+1=SIZE'"]);
    assert_eq!(shapes(model.open_with(&[("past", 2), ("new", 3), ("past+new", 9)]).unwrap())[2], [1, 9]);
}

#[test]
fn a_size_of_zero_gives_empty_inputs_and_outputs() {
    let model = taking(&["n 2"]).input("new", "1 2").node("Concat", "x,new", "all", &[int("axis", 0)]).output("all");
    let new = Tensor::f32(&[1, 2], vec![1.0, 2.0]);
    let empty = Tensor::f32(&[0, 2], Vec::new());
    assert_eq!(model.open_with(&[("n", 0)]).unwrap().interpret(&[empty.clone(), new.clone()]).unwrap(), [empty, new]);
    assert_mentions(taking(&["n"]).open_with(&[("n", 0)]).unwrap_err(), &["every output is empty"]);
}

#[test]
fn a_constant_input_is_no_port_and_may_decide_a_shape() {
    let model = Model::new(13).input("x", "4").typed_input("shape", INT64, "rank").node("Reshape", "x,shape", "y", &[]);
    let model = model.output("y");
    assert_mentions(model.refusal(), &["Reshape", "--const"]);
    let network = model.open_with_constants(&[("shape", Tensor::i64(&[2], vec![2, 2]))]).unwrap();
    assert_eq!((network.inputs.len(), network.outputs[0].shape.clone()), (1, vec![2, 2]));
    assert_eq!(network.graph_id, model.open_with_constants(&[("shape", Tensor::i64(&[], vec![4]))]).unwrap().graph_id);
}

#[test]
fn a_constant_takes_the_type_of_its_input_or_is_refused() {
    let model = Model::new(13).typed_input("a", INT32, "2").typed_input("b", INT32, "2").node("Add", "a,b", "y", &[]);
    let with = |name: &str, value: Tensor| model.clone().output("y").open_with_constants(&[(name, value)]);
    let sums = with("a", Tensor::f64(&[], vec![i32::MAX.into()])).unwrap().interpret(&[Tensor::i64(&[2], vec![0, 1])]);
    assert_eq!(sums.unwrap(), [Tensor::i64(&[2], vec![i32::MAX.into(), i32::MIN.into()])]);
    assert_mentions(with("a", Tensor::f64(&[], vec![0.5])).unwrap_err(), &["--const a", "0.5 is no int32"]);
    assert_mentions(with("a", Tensor::i64(&[], vec![1 << 31])).unwrap_err(), &["is no int32"]);
    assert_mentions(with("a", Tensor::i64(&[3], vec![0; 3])).unwrap_err(), &["is [2]", "[3]"]);
    assert_mentions(with("c", Tensor::i64(&[], vec![0])).unwrap_err(), &["no input \"c\"", "a, b"]);
}

#[test]
fn a_constant_replaces_the_default_of_an_input() {
    let model = taking(&["2"]).floats("x", &Tensor::f32(&[2], vec![1.0, 2.0]));
    let network = model.open_with_constants(&[("x", Tensor::i64(&[], vec![5]))]).unwrap();
    assert_eq!(network.interpret(&[]).unwrap(), [Tensor::f32(&[2], vec![-5.0; 2])]);
}
