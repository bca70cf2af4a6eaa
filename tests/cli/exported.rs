//! Files as exporters write them, through compiled libraries: recurrences, loops, merged decoders and empty caches.

use crate::gpus::with_cuda;
use crate::numbers::{assert_as_interpreted, build};
use crate::onnx::{BOOL, INT32, Model, assert_mentions, header, int, random, subgraph, text};
use crate::support::{Place, stdout_of};
use foresee::{Tensor, read_npy, write_npy};

/// A bidirectional LSTM with a length for each sequence, and a GRU over its first direction. No row fills a vector.
fn recurrent(steps: i64) -> Model {
    let weights = [("w", [2, 20, 3]), ("r", [2, 20, 5]), ("gw", [1, 51, 5]), ("gr", [1, 51, 17])];
    let model = Model::new(17).input("x", &format!("{steps} 3 3")).typed_input("lengths", INT32, "3");
    let model = weights.iter().fold(model, |model, (name, shape)| model.floats(name, &random(shape, shape[1] as u64)));
    (model.initializer(header("zero", INT32, &[]).ints(5, &[0])))
        .node("LSTM", "x,w,r,,lengths", "y,h,c", &[int("hidden_size", 5), text("direction", "bidirectional")])
        .node("Gather", "y,zero", "forward", &[int("axis", 1)])
        .node("GRU", "forward,gw,gr", ",last", &[int("hidden_size", 17)])
        .output("y")
        .output("c")
        .output("last")
}

#[test]
fn recurrent_layers_run_on_a_cpu_and_on_a_gpu() {
    let inputs = [random(&[6, 3, 3], 1), Tensor::i64(&[3], vec![6, 0, 4])];
    for (place, options) in [(Place::new(), "--trials 20"), (with_cuda(&[]), "--trials 0 --target cuda")] {
        build(&place, &recurrent(6), options);
        assert_as_interpreted(&place, &inputs, 1e-4);
    }
}

#[test]
fn a_library_does_not_grow_with_its_steps() {
    let place = Place::new();
    let [short, long] = [8, 512].map(|steps| {
        build(&place, &recurrent(steps), "--trials 0 --cost-model scratch");
        let source = String::from_utf8(place.read("out/model.c")).unwrap();
        (source.matches("&fs_task").count(), source.len())
    });
    assert!(long.0 == short.0 && long.1 < 2 * short.1, "{short:?} grows to {long:?}");
}

/// Weights under which a rounding shrinks from step to step.
fn small(weights: Tensor) -> Tensor {
    Tensor::f32(&weights.shape, weights.as_f32().unwrap().iter().map(|weight| weight / 8.0).collect())
}

#[test]
fn the_passes_of_a_scan_read_windows_of_an_input_and_share_their_weights() {
    let body = Model::new(17).input("state", "2 33").input("row", "2 33");
    let body = body.node("Gemm", "state,w,row", "sum", &[int("transB", 1)]).node("Tanh", "sum", "next", &[]);
    let attributes = [subgraph("body", body.output("next").output("sum")), int("num_scan_inputs", 1)];
    let model =
        Model::new(17).input("first", "2 33").input("rows", "17 2 33").floats("w", &small(random(&[33, 33], 1)));
    let place = Place::new();
    build(&place, &model.node("Scan", "first,rows", "y,sums", &attributes).output("y").output("sums"), "--trials 0");
    assert_as_interpreted(&place, &[random(&[2, 33], 2), random(&[17, 2, 33], 3)], 1e-4);
    assert!(place.read("out/model.weights").len() < 5 * 33 * 33 * 4);
}

/// `present` is `new` at the first step, and follows `past` at later ones. `dropped` is empty at those.
fn merged_decoder() -> Model {
    let first = Model::new(17).node("Identity", "new", "cache", &[]).node("Neg", "new", "negated", &[]);
    let later = Model::new(17).node("Concat", "past,new", "cache", &[int("axis", 0)]);
    let later = later.floats("nothing", &Tensor::f32(&[0, 2], Vec::new())).output("cache").output("nothing");
    let branches = [subgraph("then_branch", later), subgraph("else_branch", first.output("cache").output("negated"))];
    let model = Model::new(17).input("past", "length 2").input("new", "1 2").typed_input("use_cache", BOOL, "1");
    model.node("If", "use_cache", "present,dropped", &branches).output("present").output("dropped")
}

const WITH_NULL_POINTERS: &str = r#"
#include "decoder.h"
int main(void) {
  decoder_weights *weights;
  decoder_context *context;
  float token[2] = {1, 2}, present[2];
  const void *inputs[] = {0, token};
  void *outputs[] = {present, 0};
  if (decoder_weights_load("empty/decoder.weights", &weights) || decoder_context_create(weights, 1, &context)) return 1;
  if (decoder_run(context, inputs, outputs) || present[1] != 2) return 2;
  outputs[0] = 0;
  return decoder_run(context, inputs, outputs) != DECODER_ERROR_ARGUMENT;
}
"#;

#[test]
fn both_steps_of_a_merged_decoder_run_from_an_empty_cache_on() {
    let place = Place::new();
    place.write("decoder.onnx", merged_decoder().encode());
    assert_mentions(place.refusal("tune decoder.onnx -o first"), &["--const use_cache=VALUE"]);
    assert_mentions(place.refusal("tasks decoder.onnx --const use_cache=2"), &["2 is no bool"]);
    assert_mentions(place.refusal("tasks decoder.onnx --const use_cache=absent.npy"), &["absent.npy"]);
    write_npy(&place.path("yes.npy"), &Tensor::bool(&[1], vec![true])).unwrap();
    place.json("tune decoder.onnx --dim length=0 --const use_cache=false --trials 0 -o first");
    place.json("tune decoder.onnx --dim past:0=1 --const use_cache=yes.npy --trials 0 -o later");

    write_npy(&place.path("none.npy"), &Tensor::f32(&[0, 2], Vec::new())).unwrap();
    write_npy(&place.path("new.npy"), &Tensor::f32(&[1, 2], vec![1.0, 2.0])).unwrap();
    place.json("run first --input past=none.npy new=new.npy --output one.npy");
    place.json("run later --input past=one.npy new=new.npy --output two.npy dropped.npy");
    assert_eq!(read_npy(&place.path("two.npy")).unwrap(), Tensor::f32(&[2, 2], vec![1.0, 2.0, 1.0, 2.0]));
    assert_eq!(read_npy(&place.path("dropped.npy")).unwrap().shape, [0, 2]);

    place.json("tune decoder.onnx --dim length=0 --const use_cache=1 --trials 0 -o empty");
    place.write("main.c", WITH_NULL_POINTERS);
    stdout_of(place.program("cc", "-Iempty main.c empty/decoder.c -o main -lpthread -lm").output().unwrap());
    stdout_of(place.program("env", "./main").output().unwrap());
}
