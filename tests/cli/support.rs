//! A folder to run commands in, and networks small enough to tune in a test.

use crate::onnx::{Model, ints, open, random, relative_error};
use foresee::{Tensor, read_npy, write_npy};
use serde_json::Value;
use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::{Command, Output};
use std::time::{Duration, Instant};

/// A convolution with a Winograd form, a pool and a dense layer: three tasks.
pub fn convolutional(channels: i64, seed: u64) -> Model {
    classifier(channels, 10, seed)
}

fn classifier(channels: i64, classes: i64, seed: u64) -> Model {
    Model::new(13)
        .input("x", "batch 16 9 11")
        .floats("w", &random(&[channels, 16, 3, 3], seed))
        .floats("b", &random(&[channels], seed + 1))
        .floats("head", &random(&[channels, classes], seed + 2))
        .node("Conv", "x,w,b", "conv", &[ints("pads", &[1, 1, 1, 1])])
        .node("Relu", "conv", "relu", &[])
        .node("GlobalAveragePool", "relu", "pooled", &[])
        .node("Flatten", "pooled", "flat", &[])
        .node("MatMul", "flat,head", "y", &[])
        .output("y")
}

/// Two outputs, and an input whose name would break out of a C string, a comment and a command line.
fn perceptron(rows: i64) -> Model {
    let name = "*/\"x=$(y)\\";
    Model::new(13)
        .input(name, &format!("{rows} 33"))
        .floats("w", &random(&[33, 19], 5))
        .node("MatMul", &format!("{name},w"), "scores", &[])
        .node("Softmax", "scores", "shares", &[])
        .output("shares")
        .output("scores")
}

/// The folder, and the environment of every command in it.
pub struct Place(tempfile::TempDir, pub Vec<(&'static str, std::ffi::OsString)>);

impl Place {
    /// Holds `conv.onnx`, `wide.onnx` and `mlp.onnx`.
    pub fn new() -> Self {
        let place = Self(tempfile::tempdir().unwrap(), Vec::new());
        place.write("conv.onnx", convolutional(24, 1).encode());
        place.write("wide.onnx", convolutional(40, 1).encode());
        place.write("mlp.onnx", perceptron(7).encode());
        std::fs::create_dir(place.path("tmp")).unwrap();
        place
    }

    /// A folder whose kernels take a microsecond or more, for tests that count on every task being learnt or scored.
    /// Some clocks tick every 10 ns, so all programs of a smaller task may get one time, which leaves nothing to rank.
    pub fn with_longer_kernels() -> Self {
        let place = Self::new();
        place.write("conv.onnx", classifier(120, 300, 1).encode());
        place.write("wide.onnx", classifier(136, 300, 1).encode());
        place.write("mlp.onnx", perceptron(140).encode());
        place
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), content).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap()
    }

    /// Writes a user's file, and any folders on the way to it.
    pub fn plant(&self, name: &str) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        self.write(name, "mine");
    }

    /// Everything under `folder`: each file with its content, and each link with its target.
    pub fn snapshot(&self, folder: &str) -> BTreeMap<PathBuf, Vec<u8>> {
        let mut found = BTreeMap::new();
        let mut pending = vec![self.path(folder)];
        while let Some(path) = pending.pop() {
            if let Ok(target) = std::fs::read_link(&path) {
                found.insert(path, target.into_os_string().into_encoded_bytes());
            } else if path.is_dir() {
                pending.extend(std::fs::read_dir(&path).unwrap().map(|entry| entry.unwrap().path()));
            } else {
                found.insert(path.clone(), std::fs::read(path).unwrap());
            }
        }
        found
    }

    pub fn program(&self, name: &str, arguments: &str) -> Command {
        let mut command = Command::new(name);
        command.args(arguments.split_whitespace()).current_dir(self.0.path()).env("TMPDIR", self.path("tmp"));
        command.envs(self.1.iter().cloned());
        command
    }

    pub fn command(&self, arguments: &str) -> Command {
        let mut command = self.program(env!("CARGO_BIN_EXE_foresee"), arguments);
        command.arg("--json");
        command
    }

    /// The command, with a compiler that first edits each file of candidates by this `sed` script.
    pub fn sabotaged(&self, arguments: &str, edit: &str) -> Command {
        let script = "#!/bin/sh\nfor a; do case $a in candidates*.c) sed \"$EDIT\" $a >$a.new; mv $a.new $a;; esac; done\nexec cc \"$@\"\n";
        self.write("saboteur", script);
        std::fs::set_permissions(self.path("saboteur"), PermissionsExt::from_mode(0o755)).unwrap();
        let mut command = self.command(arguments);
        command.env("CC", "./saboteur").env("EDIT", edit);
        command
    }

    pub fn json(&self, arguments: &str) -> Value {
        json_of(self.command(arguments).output().unwrap())
    }

    pub fn refusal(&self, arguments: &str) -> String {
        refusal_of(self.command(arguments).output().unwrap())
    }

    /// Writes a seeded input as `input.npy`, and returns it with the interpreter's outputs.
    pub fn example(&self, model: &str) -> (Tensor, Vec<Tensor>) {
        let network = open(self.path(model), &[]).unwrap();
        let input = random(&network.inputs[0].shape, 9);
        write_npy(&self.path("input.npy"), &input).unwrap();
        (input.clone(), network.interpret(&[input]).unwrap())
    }

    /// Checks the library in `out` against the interpreter.
    pub fn assert_computes(&self, out: &str, model: &str) {
        let (_, expected) = self.example(model);
        let name = &open(self.path(model), &[]).unwrap().inputs[0].name;
        let files: String = (0..expected.len()).map(|n| format!(" --output y{n}.npy")).collect();
        self.json(&format!("run {out} --input {name}=input.npy{files}"));
        for (n, expected) in expected.iter().enumerate() {
            let actual = read_npy(&self.path(&format!("y{n}.npy"))).unwrap();
            assert_eq!(actual.shape, expected.shape);
            assert!(relative_error(&actual, expected.as_f32().unwrap()) < 1e-5);
        }
    }
}

pub fn stdout_of(output: Output) -> Vec<u8> {
    assert!(output.status.success(), "{}: {}", output.status, String::from_utf8_lossy(&output.stderr));
    output.stdout
}

pub fn json_of(output: Output) -> Value {
    serde_json::from_slice(&stdout_of(output)).unwrap()
}

pub fn refusal_of(output: Output) -> String {
    let message = String::from_utf8_lossy(&output.stderr).into_owned();
    assert_eq!(output.status.code(), Some(1), "{message}");
    message
}

/// Waits for something that must happen; the limit only keeps a failure from hanging.
pub fn eventually(what: &str, mut happened: impl FnMut() -> bool) {
    let started = Instant::now();
    while !happened() {
        assert!(started.elapsed() < Duration::from_secs(180), "never happened: {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}
