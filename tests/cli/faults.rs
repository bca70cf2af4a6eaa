//! Bad candidates, bad compilers, and runs that are cut short.

use crate::onnx::assert_mentions;
use crate::support::{Place, eventually, json_of, refusal_of, stdout_of};
use foresee::Dataset;
use std::process::{Child, Stdio};

/// Puts `code` at the start of the functions whose hash starts with one of `digits`.
fn insert(code: &str, digits: &str) -> String {
    format!("/void fs_phase_[{digits}]/s/$/ {code}/")
}

const HANG: &str = "for (;;) __asm__ volatile(\"\");";

#[test]
fn a_bad_candidate_becomes_a_failed_record_and_never_the_best() {
    for (kind, code) in [("crash", "__builtin_trap();"), ("timeout", HANG), ("wrong", "return;"), ("compile", "not C")]
    {
        let place = Place::new();
        let tuned =
            json_of(place.sabotaged("tune conv.onnx --trials 24 -o out", &insert(code, "0-7")).output().unwrap());
        assert_eq!(tuned["trials"], 24);
        let info = place.json("dataset info out/records");
        assert!(info["by_failure"][kind]["records"].as_u64() > Some(0), "{kind}: {info}");
        assert_eq!(info["by_failure"].as_object().unwrap().len(), 1, "{kind}: {info}");
        place.assert_computes("out", "conv.onnx");
    }
}

#[test]
fn a_broken_compiler_stops_everything_with_its_own_words() {
    let place = Place::new();
    for command in ["tune conv.onnx -o out", "dataset build conv.onnx -o data", "doctor"] {
        let missing = refusal_of(place.command(command).env("CC", "no-such-compiler").output().unwrap());
        assert_mentions(missing, &["no-such-compiler", "No such file"]);
        let failing = refusal_of(place.command(command).env("CC", "cc -include absent.h").output().unwrap());
        assert_mentions(failing, &["absent.h"]);
    }
    assert!(!place.path("out").exists());
}

#[test]
fn a_run_in_which_every_candidate_fails_stops() {
    let place = Place::new();
    for command in ["tune conv.onnx --trials 5000 -o out", "dataset build conv.onnx --per-task 5000 -o data"] {
        let message = refusal_of(place.sabotaged(command, "s/^FS_TARGET void/an_error &/").output().unwrap());
        assert_mentions(message, &["failed", "an_error"]);
    }
}

fn records(place: &Place, folder: &str) -> usize {
    Dataset::open(place.path(folder)).map_or(0, |dataset| dataset.records().len())
}

fn signal(place: &Place, name: &str, child: &Child) {
    stdout_of(place.program("sh", "-c").arg(format!("kill -s {name} {}", child.id())).output().unwrap());
}

#[test]
fn ctrl_c_leaves_a_library_and_a_second_writer_is_refused() {
    let place = Place::new();
    let child =
        place.command("tune conv.onnx --time 1h -o out").stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    eventually("some records", || records(&place, "out/records") > 0);
    let second =
        [place.refusal("tune conv.onnx -o out --overwrite"), place.refusal("dataset build conv.onnx -o out/records")];
    signal(&place, "INT", &child);
    assert_eq!(json_of(child.wait_with_output().unwrap())["stop_reason"], "interrupted");
    second.iter().for_each(|message| assert_mentions(message, &["another process"]));
    place.assert_computes("out", "conv.onnx");
}

/// The processes whose command line names this place's temporary folder.
fn helpers(place: &Place) -> usize {
    let listed = stdout_of(place.program("ps", "-A -ww -o args=").output().unwrap());
    String::from_utf8_lossy(&listed).lines().filter(|line| line.contains(place.path("tmp").to_str().unwrap())).count()
}

#[test]
fn kill_9_leaves_no_child_and_the_same_command_resumes() {
    for (command, folder) in [
        ("tune conv.onnx --trials 48 -o out", "out/records"),
        ("dataset build conv.onnx --per-task 16 -o data", "data"),
    ] {
        let place = Place::new();
        let mut child =
            place.sabotaged(command, &insert(HANG, "0")).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        eventually("some records", || records(&place, folder) > 0);
        assert!(helpers(&place) > 0);
        child.kill().unwrap();
        child.wait().unwrap();
        eventually("no child is left", || helpers(&place) == 0);
        assert_eq!(std::fs::read_dir(place.path("tmp")).unwrap().count(), 0);

        let before = Dataset::open(place.path(folder)).unwrap();
        place.json(command);
        let after = Dataset::open(place.path(folder)).unwrap();
        assert!(after.records().len() <= 48 && after.records().len() > before.records().len());
        assert_eq!(&after.records()[..before.records().len()], before.records());
        let distinct: std::collections::HashSet<_> =
            after.records().iter().map(|record| (record.task, &record.schedule)).collect();
        assert_eq!(distinct.len(), after.records().len());
    }
}
