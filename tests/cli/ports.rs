//! What a library says of itself, and what `run` is given.

use crate::onnx::assert_mentions;
use crate::support::{Place, stdout_of};
use foresee::read_npy;
use serde_json::{Value, json};

#[test]
fn run_refuses_a_manifest_that_the_library_contradicts() {
    let place = Place::new();
    place.json("tune mlp.onnx --trials 0 -o out");
    let manifest: Value = serde_json::from_slice(&place.read("out/manifest.json")).unwrap();
    let edits = [
        ("/inputs/0/shape", json!([1, 33])),
        ("/inputs/0/dtype", json!("Bool")),
        ("/outputs/0/shape", json!([19, 7])),
        ("/outputs/0/name", json!("scores")),
        ("/outputs", json!([manifest["outputs"][0]])),
    ];
    for (field, value) in edits {
        let mut edited = manifest.clone();
        *edited.pointer_mut(field).unwrap() = value;
        place.write("out/manifest.json", edited.to_string());
        assert_mentions(place.refusal("bench out --runs 1"), &["libmlp", "manifest"]);
    }
    place.write("out/manifest.json", manifest.to_string());
    place.assert_computes("out", "mlp.onnx");
}

#[test]
fn the_manuals_commands_build_programs_that_start_whatever_the_name() {
    let manual = include_str!("../../docs/deploy-a-library.md");
    let commands: Vec<_> = manual.lines().filter(|line| line.starts_with("cc ")).collect();
    assert_eq!(commands.len(), 2);
    for (name, prefix) in [("r", "net_r"), ("features", "net_features")] {
        let place = Place::new();
        place.write(&format!("{name}.onnx"), place.read("mlp.onnx"));
        place.json(&format!("tune {name}.onnx --trials 0 -o out"));
        let headers = format!("#include <stdio.h>\n#include <unistd.h>\n#include \"{prefix}.h\"\n");
        place.write("main.c", format!("{headers}int main(void) {{ return puts({prefix}_ports()) < 0; }}"));
        for command in &commands {
            let script = format!("{}\ncd / && exec \"$OLDPWD/main\"", command.replace("resnet18", prefix));
            let printed = stdout_of(place.program("sh", "-ec").arg(script).output().unwrap());
            let ports: Value = serde_json::from_slice(&printed).unwrap();
            assert_eq!(ports["outputs"][1], json!({"name": "scores", "dtype": "F32", "shape": [7, 19]}));
        }
    }
}

#[test]
fn npy_headers_that_would_hang_or_abort_are_refused() {
    let place = Place::new();
    let refusal = |length: u32, header: &str| {
        place.write("a.npy", [b"\x93NUMPY\x02\x00", &length.to_le_bytes()[..], header.as_bytes()].concat());
        read_npy(&place.path("a.npy")).unwrap_err()
    };
    let with = |descr: &str, shape: &str| {
        let header = format!("{{'descr': {descr}, 'fortran_order': False, 'shape': {shape}, }}\n");
        refusal(header.len() as u32, &header)
    };
    let nested = format!("{}'<f4'{}", "[('a', ".repeat(40), ")]".repeat(40));
    assert_mentions(with(&nested, "(1,)"), &["a.npy", "structured"]);
    assert_mentions(with("'<f4'", "(1073741824,)"), &["truncated", "4294967296 bytes"]);
    for shape in ["(4294967296, 4294967296, 8)", "[4294967296, 4294967296]", "(0xffffffffff, 0xffffffffff)"] {
        assert_mentions(with("'<f4'", shape), &["too large"]);
    }
    assert_mentions(with("'<c8'", "(0,)"), &["c8"]);
    assert_mentions(refusal(u32::MAX, "{"), &["4294967295 bytes", "10000"]);
}
