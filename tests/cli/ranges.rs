//! Libraries for ranges of sizes: their answers, their refusals, their C interface, and decoding.

use crate::onnx::{Model, assert_mentions, int, ints, open, random, relative_error};
use crate::support::{Place, stdout_of};
use foresee::{Caches, Tensor, TunedNetwork, read_npy, write_npy};

/// Attention whose keys and values are one cache.
fn decoder() -> Model {
    Model::new(17)
        .input("x", "1 2 new 24")
        .input("past", "1 2 old 24")
        .floats("w", &random(&[24, 24], 1))
        .node("MatMul", "x,w", "k", &[])
        .node("Concat", "past,k", "present", &[int("axis", 2)])
        .node("Transpose", "present", "keys", &[ints("perm", &[0, 1, 3, 2])])
        .node("MatMul", "x,keys", "scores", &[])
        .node("Softmax", "scores", "shares", &[])
        .node("MatMul", "shares,present", "y", &[])
        .output("y")
        .output("present")
}

fn tuned_decoder() -> Place {
    let place = Place::new();
    place.write("model.onnx", decoder().encode());
    place.json("tune model.onnx --dim new=1..20 --dim old=0..50 --trials 24 --threads 2 -o out");
    place
}

#[track_caller]
fn assert_close(actual: &Tensor, expected: &Tensor) {
    assert_eq!(actual.shape, expected.shape);
    assert!(relative_error(actual, expected.as_f32().unwrap()) < 1e-4);
}

#[test]
fn one_library_serves_every_size_with_one_copy_of_its_weights() {
    let place = Place::new();
    let report = place.json("tune conv.onnx --dim batch=1..37 --trials 40 -o out");
    assert!(report["trials"].as_u64().is_some_and(|trials| (28..=40).contains(&trials)), "{report}");
    let mut library = TunedNetwork::open(&place.path("out"), None).unwrap();
    for batch in [1, 2, 5, 16, 17, 37] {
        let input = [random(&[batch, 16, 9, 11], 3)];
        let expected = open(place.path("conv.onnx"), &[("batch", batch)]).unwrap().interpret(&input).unwrap();
        assert_close(&library.run(&input).unwrap()[0], &expected[0]);
    }
    // Winograd's larger form has four times the weights of the plain one.
    assert!(place.read("out/conv.weights").len() < 5 * 32 * 16 * 9 * 4);

    write_npy(&place.path("x.npy"), &random(&[3, 16, 9, 11], 3)).unwrap();
    assert_eq!(place.json("run out --input x.npy --output y.npy")["outputs"][0]["shape"][0], 3);
    assert_eq!(read_npy(&place.path("y.npy")).unwrap().shape, [3, 10]);
    assert_eq!(place.json("bench out --dim batch=5 --runs 2")["dims"]["batch"], 5);
    place.json("report out -o page.html");
    assert_mentions(String::from_utf8(place.read("page.html")).unwrap(), &["Latency against size", "batch=1<"]);

    let again = place.json("tune conv.onnx --dim batch=1..37 --trials 40 -o out");
    assert_eq!(
        again["trials"].as_u64(),
        report["trials"].as_u64().zip(again["new_trials"].as_u64()).map(|it| it.0 + it.1)
    );
    assert!(again["trials"].as_u64() <= Some(40));
    assert_mentions(place.refusal("tune conv.onnx --dim batch=1..38 --trials 0 -o out"), &["other sizes"]);
}

#[test]
fn what_lies_outside_the_ranges_is_refused_by_name() {
    let place = Place::new();
    place.json("tune conv.onnx --dim batch=2..4 --trials 0 -o out");
    write_npy(&place.path("x.npy"), &random(&[5, 16, 9, 11], 3)).unwrap();
    write_npy(&place.path("wide.npy"), &random(&[3, 16, 9, 12], 3)).unwrap();
    for (arguments, words) in [
        ("run out --input x.npy --output y.npy", "batch is 5, but the library was built for 2 to 4"),
        ("run out --input wide.npy --output y.npy", "[3, 16, 9, 11]"),
        ("bench out --dim batch=1", "batch is 1"),
        ("bench out --dim rows=3", "it has batch"),
        ("tune conv.onnx --dim batch=1..4 --dim batch=2 -o new", "both 1..4 and 2"),
        ("tune conv.onnx --dim batch=1..4 --target cuda -o new", "CPU"),
        ("tune conv.onnx --dim batch=1..4 --rewrite -o new", "a range"),
        ("dataset build conv.onnx --dim batch=1..4 -o new", "a range"),
    ] {
        assert_mentions(place.refusal(arguments), &[words]);
    }
    assert!(!place.path("new").exists());
}

#[test]
fn steps_that_keep_their_cache_give_what_whole_runs_give() {
    let place = tuned_decoder();
    let mut library = TunedNetwork::open(&place.path("out"), None).unwrap();
    let mut held = Caches::default();
    let mut past = Tensor::f32(&[1, 2, 0, 24], Vec::new());
    for new in [13, 1, 1, 20, 1, 14, 3] {
        let old = past.shape[2];
        let inputs = [random(&[1, 2, new, 24], old as u64), past];
        let fixed = open(place.path("model.onnx"), &[("new", new), ("old", old)]).unwrap();
        let [expected, present] = fixed.interpret(&inputs).unwrap().try_into().unwrap();
        assert_close(&library.run(&inputs).unwrap()[1], &present);
        assert!(library.step(&[random(&[1, 2, 21, 24], 0)], &mut held).is_err());
        assert_close(&library.step(&inputs[..1], &mut held).unwrap()[0], &expected);
        past = present;
    }
    assert_mentions(library.step(&[random(&[1, 2, 1, 24], 0)], &mut held).unwrap_err(), &["old is 53"]);
}

fn drive_from_c(compiler: &str, flags: &str) {
    let place = tuned_decoder();
    place.write("main.c", include_str!("ranges.c"));
    let arguments = format!("{flags} -Wall -Wextra -Werror -Iout main.c out/model.c -o main -lpthread -lm");
    stdout_of(place.program(compiler, &arguments).output().unwrap());
    stdout_of(place.program("env", "./main").output().unwrap());
}

#[test]
fn a_c_program_sets_sizes_and_keeps_a_cache_in_place() {
    drive_from_c("cc", "-std=c11 -O2");
}

#[test]
#[ignore = "needs Clang"]
fn no_size_reads_or_writes_outside_its_buffers() {
    drive_from_c("clang", "-O1 -fsanitize=address");
}
