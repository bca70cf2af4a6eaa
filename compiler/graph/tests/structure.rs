//! Branches, loops, functions, sequences and recurrences. `tests/conformance/random_structures.py` nests them at random.

mod common;

use common::*;
use foresee_graph::operators::Model as Operators;
use foresee_graph::{Network, Outline};
use foresee_program::Tensor;

fn graph() -> Model {
    Model::new(17)
}

fn floats(values: &[f32]) -> Tensor {
    Tensor::f32(&[values.len() as i64], values.to_vec())
}

/// `y = condition ? then(x) : otherwise(x)`.
fn branching(model: Model, then: &str, otherwise: &str) -> Model {
    let branch = |name, op| subgraph(name, graph().node(op, "x", "result", &[]).output("result"));
    model.node("If", "condition", "y", &[branch("then_branch", then), branch("else_branch", otherwise)]).output("y")
}

/// A loop over `state`, which starts as `x`. `nodes` give `next` and `again`, and every `next` is collected in `all`.
fn looping(model: Model, inputs: &str, nodes: impl FnOnce(Model) -> Model) -> Model {
    let body = graph().typed_input("i", INT64, "").typed_input("go", BOOL, "").input("state", "2");
    let body = nodes(body).output("again").output("next").output("next");
    model.node("Loop", &format!("{inputs},x"), "last,all", &[subgraph("body", body)]).output("last").output("all")
}

fn doubling(body: Model) -> Model {
    body.node("Add", "state,state", "next", &[]).node("Identity", "go", "again", &[])
}

#[test]
fn a_branch_is_chosen_by_a_size_and_the_other_may_hold_anything() {
    let model =
        graph().input("x", "n").list("two", &[2]).node("Shape", "x", "n", &[]).node("Equal", "n,two", "condition", &[]);
    let model = branching(model, "Neg", "NonZero");
    let network = model.open_with(&[("n", 2)]).unwrap();
    assert_eq!(network.interpret(&[floats(&[1.0, -2.0])]).unwrap(), [floats(&[-1.0, 2.0])]);
    assert_mentions(model.open_with(&[("n", 3)]).unwrap_err(), &["NonZero", "unsupported"]);
}

#[test]
fn a_branch_on_an_input_asks_for_a_constant() {
    let model = branching(graph().input("x", "2").typed_input("condition", BOOL, "1"), "Neg", "Relu");
    assert_mentions(model.refusal(), &["(If)", "--const condition=VALUE"]);
    let [then, otherwise] =
        [1, 0].map(|it| model.open_with_constants(&[("condition", Tensor::i64(&[], vec![it]))]).unwrap());
    assert_eq!(then.interpret(&[floats(&[1.0, -2.0])]).unwrap(), [floats(&[-1.0, 2.0])]);
    assert_eq!(otherwise.interpret(&[floats(&[1.0, -2.0])]).unwrap(), [floats(&[1.0, 0.0])]);
    assert!(then.graph_id == otherwise.graph_id && then.graph_hash != otherwise.graph_hash);

    let worse = branching(graph().input("x", "2").typed_input("condition", BOOL, "1"), "Unique", "NonZero");
    assert_mentions(worse.refusal(), &["If: its condition", "Unique", "NonZero"]);
    let captured = graph().input("w", "2").node("Unique", "w", "x", &[]).typed_input("condition", BOOL, "1");
    assert_mentions(branching(captured, "Neg", "Relu").refusal(), &["If: its condition", "Unique"]);
}

#[test]
fn a_loop_ends_by_its_count_or_by_its_condition() {
    let x = [floats(&[1.0, 3.0])];
    let counted =
        |count| looping(graph().input("x", "2").list("count", &[count]), "count,", doubling).open().interpret(&x);
    assert_eq!(counted(2).unwrap(), [floats(&[4.0, 12.0]), Tensor::f32(&[2, 2], vec![2.0, 6.0, 4.0, 12.0])]);

    let below_two =
        |body: Model| body.list("two", &[2]).node("Less", "i,two", "again", &[]).node("Neg", "state", "next", &[]);
    let results = looping(graph().input("x", "2"), ",", below_two).open().interpret(&x).unwrap();
    assert_eq!((results[0].clone(), results[1].shape.clone()), (floats(&[-1.0, -3.0]), vec![3, 2]));
}

#[test]
fn a_counter_has_the_rank_that_its_body_declares() {
    let body = graph().typed_input("i", INT64, "1").typed_input("go", BOOL, "").node("Gather", "x,i", "picked", &[]);
    let body = subgraph("body", body.output("go").output("picked"));
    let network = graph().input("x", "2").list("count", &[2]).node("Loop", "count", "y", &[body]).output("y").open();
    assert_eq!(network.interpret(&[floats(&[5.0, 7.0])]).unwrap(), [Tensor::f32(&[2, 1], vec![5.0, 7.0])]);
}

#[test]
fn a_large_constant_state_is_folded_only_while_that_is_quick() {
    let averaging = |body: Model| body.node("Mean", "state,state", "next", &[]).node("Identity", "go", "again", &[]);
    let x = random(&[1024], 1);
    let network = looping(graph().floats("x", &x).list("count", &[150]), "count,", averaging).open();
    assert_eq!(network.interpret(&[]).unwrap()[0], x);
}

#[test]
fn loops_and_calls_that_cannot_end_are_refused() {
    assert_mentions(looping(graph().input("x", "2"), ",", doubling).refusal(), &["(Loop)", "more than 131072 nodes"]);
    let on_data = |body: Model| body.node("Neg", "state", "next", &[]).node("IsNaN", "limit", "again", &[]);
    assert_mentions(
        looping(graph().input("x", "2").input("limit", ""), ",", on_data).refusal(),
        &["the input \"limit\""],
    );
    let twice = [node("local.f", "a", "half", &[]), node("local.f", "half", "b", &[])];
    let recursive = graph().input("x", "2").function("f", &twice).node("local.f", "x", "y", &[]).output("y");
    assert_mentions(recursive.refusal(), &["local.f", "more than"]);
}

#[test]
fn the_passes_of_a_scan_share_their_tasks() {
    let scan = |steps: i64| {
        let body = graph().input("state", "1 4").input("row", "1 4").node("MatMul", "state,w", "product", &[]);
        let body = body.node("Add", "product,row", "next", &[]).output("next");
        let model =
            graph().input("first", "1 4").input("rows", &format!("{steps} 1 4")).floats("w", &random(&[4, 4], 1));
        model.node("Scan", "first,rows", "y", &[subgraph("body", body), int("num_scan_inputs", 1)]).output("y").open()
    };
    let network = scan(50);
    assert_eq!((network.tasks.len(), network.weight(0), network.weight_bytes()), (1, 50, 64));
    assert_eq!(network.graph_id, scan(3).graph_id);
}

#[test]
fn functions_nest_and_take_attributes_and_are_saved_written_out() {
    let referring = |name: &str, outer: &str| Message::default().bytes(1, name).int(20, 1).bytes(21, outer);
    let model =
        graph().input("x", "2").function("leak", &[node("LeakyRelu", "a", "b", &[referring("alpha", "slope")])]);
    let twice = [node("local.leak", "a", "half", &[referring("slope", "each")]), node("local.leak", "half", "b", &[])];
    let each = Message::default().bytes(1, "each").int(20, 1).float(2, 50.0);
    let model = model.function("twice", &twice).node("local.twice", "x", "y", &[each]).output("y");
    let expected = [floats(&[-1.0, 2.0])];
    assert_eq!(model.open().interpret(&[floats(&[-2.0, 2.0])]).unwrap(), expected);

    let folder = tempfile::tempdir().unwrap();
    let saved = folder.path().join("saved.onnx");
    Operators::open(model.write(folder.path()).to_str().unwrap(), &Default::default()).unwrap().save(&saved).unwrap();
    assert_eq!(open(saved, &[]).unwrap().interpret(&[floats(&[-2.0, 2.0])]).unwrap(), expected);
}

#[test]
fn a_sequence_is_returned_as_its_tensors() {
    let model = graph().input("x", "3").initializer(header("two", INT64, &[]).ints(7, &[2]));
    let model = model.node("SplitToSequence", "x,two", "parts", &[]);
    let network = model.clone().output("parts").open();
    assert_eq!(Vec::from_iter(network.outputs.iter().map(|port| port.name.as_str())), ["parts.0", "parts.1"]);
    assert_eq!(network.interpret(&[floats(&[1.0, 2.0, 3.0])]).unwrap(), [floats(&[1.0, 2.0]), floats(&[3.0])]);
    assert_mentions(
        model.node("SequenceAt", "parts,two", "y", &[]).output("y").refusal(),
        &["position 2 is out of range"],
    );
}

fn lstm(steps: i64) -> Network {
    let model =
        graph().input("x", "steps 1 5").floats("w", &random(&[1, 24, 5], 1)).floats("r", &random(&[1, 24, 6], 2));
    model.node("LSTM", "x,w,r", "y", &[int("hidden_size", 6)]).output("y").open_with(&[("steps", steps)]).unwrap()
}

#[test]
fn the_steps_of_an_lstm_add_weight_and_no_calls() {
    let [short, long] = [3, 3000].map(lstm);
    assert_eq!((short.calls.len(), short.tensors.len()), (long.calls.len(), long.tensors.len()));
    let dense: Vec<usize> = (0..long.tasks.len()).filter(|&task| long.tasks[task].core() == "dense").collect();
    assert_eq!(Vec::from_iter(dense.iter().map(|&task| long.weight(task))), [1, 3000]);
    assert_eq!(Outline::of(&long).unwrap().into_network().unwrap().fingerprint(), long.fingerprint());
}
