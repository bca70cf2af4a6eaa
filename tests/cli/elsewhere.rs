//! Libraries for machines that are only described, and retrained weights for a library that has been built.

use crate::onnx::assert_mentions;
use crate::support::{Place, convolutional, stdout_of};
use foresee::{Dataset, Isa, MachineFile, Target, TunedNetwork};
use serde_json::{Value, json};
use std::path::Path;

/// Writes this machine's description with some of its fields changed.
fn describe(place: &Place, name: &str, architecture: &str, changes: Value) {
    place.json("doctor --save here.json");
    let mut file: Value = serde_json::from_slice(&place.read("here.json")).unwrap();
    file["architecture"] = architecture.into();
    file["machine"].as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    place.write(name, file.to_string());
}

/// What the report's command prints in a copy of the library's folder, or `None` if it fails.
fn check_on_target(place: &Place, report: &Value, damage: &str) -> Option<String> {
    let script = format!(
        "rm -rf copy; cp -rL out/current copy; cd copy; {damage}; {}",
        report["check_command"].as_str().unwrap()
    );
    let output = place.program("sh", "-c").arg(script).output().unwrap();
    output.status.success().then(|| String::from_utf8(output.stdout).unwrap())
}

#[test]
fn one_library_picks_among_several_machines_and_calls_its_latency_an_estimate() {
    let place = Place::new();
    let architecture = std::env::consts::ARCH;
    describe(
        &place,
        "small.json",
        architecture,
        json!({"cpu": "small */", "isa": "baseline", "l2_bytes": 70_000, "threads": 1}),
    );
    describe(&place, "other.json", architecture, json!({"cpu": "other", "l2_bytes": 90_000, "threads": 48}));
    let report = place.json("tune conv.onnx --dim batch=1..5 --for small.json --for other.json --for here.json -o out");
    assert!(report.get("latency_ms").is_none() && report["estimated_ms"].as_f64() > Some(0.0));
    assert!(report["machines"].as_array().unwrap().iter().all(|it| it["checked"] == "natively"));
    place.assert_computes("out", "conv.onnx");

    let printed = check_on_target(&place, &report, "true").unwrap();
    assert!(printed.contains("right, with the kernels for"), "{printed}");
    let zero_the_answers = "truncate -s -40 conv.check; truncate -s +40 conv.check";
    assert_eq!(check_on_target(&place, &report, zero_the_answers), None);
    place.json("report out -o page.html");
    assert_mentions(String::from_utf8(place.read("page.html")).unwrap(), &["an estimate of"]);

    place.write("new.onnx", convolutional(24, 9).encode());
    place.json("repack out new.onnx --dim batch=1..5 -o new.weights");
    assert_eq!(place.read("new.weights").len(), place.read("out/conv.weights").len());

    // A tuning here takes the folder over, and leaves none of the other build's files.
    place.json("tune conv.onnx --dim batch=1..5 --trials 0 -o out");
    assert_eq!(std::fs::read_dir(place.path("out/current")).unwrap().count(), 5);
}

#[cfg(target_arch = "x86_64")]
#[test]
#[ignore = "needs an Arm cross-compiler and qemu-user"]
fn an_emulator_checks_another_architecture_and_an_older_cpu_picks_its_own_kernels() {
    let place = Place::new();
    describe(&place, "arm.json", "aarch64", json!({"isa": "neon", "extensions": []}));
    assert_eq!(place.json("tune conv.onnx --for arm.json -o arm")["machines"][0]["checked"], "emulated");
    // With no emulator, it says so.
    std::fs::create_dir(place.path("bin")).unwrap();
    place.write("bin/qemu-aarch64", "#!/bin/sh\nexit 127\n");
    stdout_of(place.program("chmod", "+x bin/qemu-aarch64").output().unwrap());
    let path = format!("{}:{}", place.path("bin").display(), std::env::var("PATH").unwrap());
    let output = place.command("tune conv.onnx --for arm.json -o arm").env("PATH", path).output().unwrap();
    assert_mentions(String::from_utf8_lossy(&output.stderr), &["were not checked"]);
    assert_eq!(crate::support::json_of(output)["machines"][0]["checked"], "no");

    for (name, isa) in [("wide", "avx512"), ("middle", "avx2"), ("old", "baseline")] {
        describe(&place, &format!("{name}.json"), "x86_64", json!({"cpu": name, "isa": isa, "extensions": []}));
    }
    let report = place.json("tune conv.onnx --for old.json --for wide.json --for middle.json -o out");
    check_on_target(&place, &report, "true").unwrap();
    for (cpu, name) in [("Nehalem", "for old"), ("Haswell", "for middle")] {
        let printed =
            place.program("qemu-x86_64", &format!("-cpu {cpu} ./check")).current_dir(place.path("copy")).output();
        assert_mentions(String::from_utf8(stdout_of(printed.unwrap())).unwrap(), &["right", name]);
    }
}

#[test]
fn a_bad_description_is_refused_before_any_work() {
    let place = Place::new();
    describe(&place, "idle.json", "x86_64", json!({"threads": 0, "isa": "baseline"}));
    describe(&place, "mixed.json", "aarch64", json!({"isa": "avx2"}));
    describe(&place, "x86.json", "x86_64", json!({"isa": "baseline"}));
    describe(&place, "arm.json", "aarch64", json!({"isa": "neon"}));
    place.write("cut.json", &place.read("here.json")[..40]);
    place.write("notes.json", "{\"mine\": 1}");
    for (arguments, words) in [
        ("tune conv.onnx --for idle.json -o out", "threads"),
        ("tune conv.onnx --for mixed.json -o out", "instruction set"),
        ("tune conv.onnx --for cut.json -o out", "truncated"),
        ("tune conv.onnx --for x86.json --for arm.json -o out", "cannot serve"),
        ("tune conv.onnx --for here.json --trials 5 -o out", "no trials"),
        ("doctor --save notes.json", "not written by Foresee"),
    ] {
        assert_mentions(place.refusal(arguments), &[words]);
    }
    assert!(!place.path("out").exists());
}

#[test]
fn every_processor_of_the_shipped_dataset_has_its_description() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("pretrained");
    let dataset = Dataset::open(folder.join("data")).unwrap();
    let files = std::fs::read_dir(folder.join("machines"))
        .unwrap()
        .map(|entry| MachineFile::read(&entry.unwrap().path()).unwrap());
    let described = Vec::from_iter(files.map(|file| file.machine));
    assert!(described.iter().all(|machine| dataset.machines().contains(machine) && machine.isa != Isa::Baseline));
    for machine in dataset.machines() {
        assert!(
            described.iter().any(|it| it.processor() == machine.processor()),
            "run pretrained/machines.py for {machine}"
        );
    }
}

#[test]
fn retrained_weights_need_no_compiler_and_fit_only_their_library() {
    let mut place = Place::new();
    place.json("tune conv.onnx --trials 12 -o out");
    place.write("new.onnx", convolutional(24, 9).encode());
    place.1.push(("CC", "absent-compiler".into()));
    place.json("repack out conv.onnx -o new.weights");
    assert_eq!(place.read("new.weights"), place.read("out/conv.weights"));
    place.json("repack out new.onnx -o new.weights");
    assert_mentions(place.refusal("repack out new.onnx --dim batch=2 -o new.weights"), &["--dim", "[1, 16, 9, 11]"]);

    let (input, expected) = place.example("new.onnx");
    let open = |weights: &[u8]| TunedNetwork::open_with_weights(&place.path("out"), Target::default(), weights);
    let mut packed = place.read("new.weights");
    let outputs = open(&packed).unwrap().run(&[input]).unwrap();
    assert!(crate::onnx::relative_error(&outputs[0], expected[0].as_f32().unwrap()) < 1e-4);
    place.json("bench out --weights new.weights --runs 1");
    assert!(open(&packed[..packed.len() - 8]).is_err() && open(&[]).is_err());
    for at in [33, 1000] {
        packed[at] ^= 1;
        assert_mentions(open(&packed).err().unwrap(), &["damaged, or belongs to another build"]);
        packed[at] ^= 1;
    }
    assert_mentions(place.refusal("repack out wide.onnx -o wide.weights"), &["other operators, sizes"]);
    assert_mentions(place.refusal("repack out new.onnx -o new.onnx"), &["not written by Foresee"]);
}
