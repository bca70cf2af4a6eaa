//! Every bad input gets a message that names the file and the cause.

use crate::onnx::{Model, assert_mentions, random};
use crate::support::Place;
use foresee::{Tensor, read_npy, write_npy};

/// Runs `check` while the file holds what `damage` makes of it.
fn while_damaged(place: &Place, file: &str, damage: impl Fn(&[u8]) -> Vec<u8>, check: impl Fn()) {
    let whole = place.read(file);
    place.write(file, damage(&whole));
    check();
    place.write(file, whole);
}

fn first_file(place: &Place, folder: &str, prefix: &str) -> String {
    let names =
        std::fs::read_dir(place.path(folder)).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    format!("{folder}/{}", names.filter(|name| name.starts_with(prefix)).min().unwrap())
}

#[test]
fn truncated_and_newer_files() {
    let place = Place::new();
    place.json("tune mlp.onnx --trials 10 -o out");
    place.json("train out/records -o bundle");
    place.example("mlp.onnx");
    let info = "dataset info out/records";
    let eval = "eval bundle out/records";
    let run = "run out --input input.npy --output y.npy";
    let versioned = [
        ("out/records/manifest.json", info),
        ("bundle/manifest.json", eval),
        ("out/manifest.json", run),
        ("out/tuning.json", "tune mlp.onnx --trials 0 -o out"),
    ];
    let part = first_file(&place, "out/records/records", "part");
    let trees = first_file(&place, "bundle", "trees");
    let others = [
        ("mlp.onnx", "tasks mlp.onnx"),
        (&part, info),
        (&trees, eval),
        ("out/mlp.weights", run),
        ("out/libmlp.so", run),
        ("input.npy", run),
    ];
    for (file, command) in others.into_iter().chain(versioned) {
        let name = file.rsplit('/').next().unwrap();
        while_damaged(
            &place,
            file,
            |whole| whole[..whole.len() / 2].to_vec(),
            || {
                let message = place.refusal(command);
                assert!(
                    message.contains(name) && (message.contains("truncated") || message.contains("corrupt")),
                    "{message}"
                );
            },
        );
    }
    for (file, command) in versioned {
        let newer = |whole: &[u8]| {
            let mut manifest: serde_json::Value = serde_json::from_slice(whole).unwrap();
            manifest["version"] = 99.into();
            manifest.to_string().into_bytes()
        };
        while_damaged(&place, file, newer, || assert_mentions(place.refusal(command), &[".json", "newer", "99"]));
    }
    place.assert_computes("out", "mlp.onnx");
}

#[test]
fn inputs_that_do_not_fit() {
    let place = Place::new();
    place.json("tune conv.onnx --trials 0 -o out");
    write_npy(&place.path("turned.npy"), &random(&[1, 16, 11, 9], 0)).unwrap();
    write_npy(&place.path("whole.npy"), &Tensor::i64(&[1, 16, 9, 11], vec![1; 1584])).unwrap();
    let cases: [(&str, &[&str]); 5] = [
        ("--input x=turned.npy", &["turned.npy", "[1, 16, 9, 11]", "[1, 16, 11, 9]"]),
        ("--input x=whole.npy", &["whole.npy", "float32", "int64"]),
        ("--input z=turned.npy", &["z=turned.npy", "\"x\""]),
        ("--input x=absent.npy", &["absent.npy"]),
        ("", &["\"x\" is missing"]),
    ];
    for (inputs, parts) in cases {
        assert_mentions(place.refusal(&format!("run out {inputs} --output y.npy")), parts);
    }
    assert_mentions(place.refusal("bench tmp"), &["tmp", "manifest.json"]);
}

#[test]
fn npy_files_in_other_layouts() {
    let place = Place::new();
    let header = "{'descr': '>f8', 'fortran_order': True, 'shape': (2, 3), }\n";
    let values = [1.0f64, 4.0, 2.0, 5.0, 3.0, 6.0].map(f64::to_be_bytes).concat();
    place.write(
        "a.npy",
        [&b"\x93NUMPY\x01\x00"[..], &(header.len() as u16).to_le_bytes(), header.as_bytes(), &values].concat(),
    );
    assert_eq!(read_npy(&place.path("a.npy")).unwrap(), Tensor::f64(&[2, 3], vec![1.0, 2.0, 3.0, 4.0, 5.0, 6.0]));
}

#[test]
fn unsupported_operators_are_listed_together() {
    let place = Place::new();
    let model = Model::new(13).input("x", "3 3").node("Det", "x", "a", &[]).node("NonZero", "a", "b", &[]).output("b");
    place.write("odd.onnx", model.encode());
    assert_mentions(place.refusal("tasks odd.onnx"), &["odd.onnx", "Det", "NonZero"]);
}

#[test]
fn absent_weights_allow_the_search_but_no_library() {
    let place = Place::new();
    let model = Model::new(13)
        .input("x", "4 32")
        .external("w", &[32, 16], "bare.data", 0)
        .node("MatMul", "x,w", "y", &[])
        .output("y");
    place.write("bare.onnx", model.encode());
    assert_mentions(place.refusal("tune bare.onnx --trials 3 -o out"), &["search is saved", "bare.data"]);
    place.write("bare.data", random(&[32, 16], 0).bytes());
    assert_eq!(place.json("tune bare.onnx --trials 3 -o out")["new_trials"], 0);
    place.assert_computes("out", "bare.onnx");
}

#[test]
fn usage_errors_exit_with_2() {
    let place = Place::new();
    for options in ["--time soon", "--threads 0", "--dim batch", "--foresee-p 1", "--families none", "--target tpu"] {
        let output = place.command(&format!("tune conv.onnx -o out {options}")).output().unwrap();
        assert_eq!(output.status.code(), Some(2), "{options}");
    }
}
