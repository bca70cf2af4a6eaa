//! `--queue` against a real server, and `--shard` without one.

use crate::nats::{Running, Server, free_port};
use crate::onnx::{Model, assert_mentions, random};
use crate::support::{Place, eventually, json_of, stdout_of};
use foresee::{Dataset, Queue};
use foresee_dataset::{FailureKind, Measurement, Toolchain};
use foresee_graph::Network;
use foresee_measure::{Batch, MeasureError, Measurer};
use foresee_program::{DType, DagBuilder, Isa, Machine, Schedule, Step, Task};
use foresee_queue::{Endpoint, Fleet, JobRunner, NetworkSchedules, NetworkTiming, Refusal};
use serde_json::Value;
use std::collections::{HashMap, HashSet};
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

/// Before it compiles candidates it runs `$FIRST`.
const COMPILER: &str = r#"#!/bin/sh
case "$*" in
  *candidates[0-9]*) eval "$FIRST";;
  *probe[0-9]*) if [ -e "$HERE/probes-too" ]; then eval "$FIRST"; fi;;
esac
exec cc "$@"
"#;

/// A place with a server, and with `one.onnx` and `two.onnx`, whose tasks have programs enough for any test.
pub fn with_server(settings: &str) -> (Place, Server) {
    let place = Place::new();
    let first =
        || Model::new(13).input("x", "12 40").floats("a", &random(&[40, 48], 1)).node("MatMul", "x,a", "y", &[]);
    place.write("one.onnx", first().output("y").encode());
    let both = first().floats("b", &random(&[48, 24], 2)).node("MatMul", "y,b", "z", &[]);
    place.write("two.onnx", both.output("z").encode());
    place.write("compiler", COMPILER);
    std::fs::set_permissions(place.path("compiler"), PermissionsExt::from_mode(0o755)).unwrap();
    let server = Server::new(&place.path(""), settings);
    (place, server)
}

fn with_compiler(place: &Place, arguments: &str, first: &str) -> Command {
    let mut command = place.command(arguments);
    command.env("CC", "./compiler").env("FIRST", first).env("HERE", place.path(""));
    command
}

pub fn await_workers(queue: &Queue, count: usize) {
    eventually("the workers are connected", || queue.workers().map_or(0, |workers| workers.len()) == count);
}

/// One worker for each of `workers`, which are its flags and what its compiler does first.
pub fn hire(place: &Place, server: &Server, workers: &[(&str, &str)]) -> Vec<Running> {
    let start = |(flags, first): &(&str, &str)| {
        Running::quietly(with_compiler(place, &format!("worker --queue {} {flags}", server.url()), first))
    };
    let running = workers.iter().map(start).collect();
    await_workers(&Queue::new(&server.url()).unwrap(), workers.len());
    running
}

pub fn records(place: &Place, folder: &str) -> usize {
    Dataset::open(place.path(folder)).map_or(0, |dataset| dataset.records().len())
}

pub fn assert_complete(place: &Place, folder: &str, tasks: usize, per_task: usize) {
    let dataset = Dataset::open(place.path(folder)).unwrap();
    let mut programs = HashMap::<_, HashSet<_>>::new();
    for record in dataset.records() {
        assert_eq!(record.measurement.failure, None);
        assert!(programs.entry(record.task).or_default().insert(&record.schedule), "a program is there twice");
    }
    assert_eq!(programs.values().map(HashSet::len).collect::<Vec<_>>(), vec![per_task; tasks]);
}

pub const HOLD: &str = "touch \"$HERE/taken-$PPID\"; while [ -e \"$HERE/hold\" ]; do sleep 0.05; done";

pub fn await_batch(place: &Place, worker: &Running) {
    eventually("a worker is in a batch", || place.path(&format!("taken-{}", worker.0.id())).exists());
}

#[test]
#[ignore = "needs nats-server"]
fn every_record_comes_once_though_a_worker_the_server_and_the_coordinator_are_killed() {
    let (place, mut server) = with_server("");
    place.write("hold", "");
    let mut workers = hire(&place, &server, &[("--threads 1", HOLD); 2]);
    let build = format!("dataset build two.onnx --per-task 130 --queue {} -o data", server.url());
    let mut coordinator = Running::quietly(place.command(&build));
    workers.iter().for_each(|worker| await_batch(&place, worker));
    workers.pop();
    server.start();
    std::fs::remove_file(place.path("hold")).unwrap();

    // A task's second turn begins only when its first is in, so by then the dead worker's batch has come from the
    // other.
    let has_second_turns =
        |dataset: Dataset| dataset.tasks().iter().all(|it| dataset.records_of(it.key()).count() > 52);
    eventually("both tasks go on", || {
        Dataset::open(place.path("data")).is_ok_and(has_second_turns) || coordinator.has_ended()
    });
    drop(coordinator);
    let before = Dataset::open(place.path("data")).unwrap();
    assert!((105..260).contains(&before.records().len()), "{}", before.records().len());
    assert_eq!(place.json(&build)["records"], 260);
    assert_complete(&place, "data", 2, 130);
    assert_eq!(&Dataset::open(place.path("data")).unwrap().records()[..before.records().len()], before.records());
}

#[test]
#[ignore = "needs nats-server"]
fn a_server_that_comes_back_empty_gets_the_jobs_again() {
    let (place, mut server) = with_server("");
    place.write("hold", "");
    let workers = hire(&place, &server, &[("--threads 1", HOLD)]);
    let build = format!("dataset build two.onnx --per-task 6 --queue {} -o data", server.url());
    let mut coordinator = Running::quietly(place.command(&build));
    await_batch(&place, &workers[0]);
    server.kill();
    std::fs::remove_dir_all(place.path("store")).unwrap();
    server.start();
    std::fs::remove_file(place.path("hold")).unwrap();
    eventually("the build ends", || coordinator.has_ended());
    assert_complete(&place, "data", 2, 6);
}

#[test]
#[ignore = "needs nats-server"]
fn a_job_that_kills_its_workers_is_tried_three_times_and_recorded_as_failed() {
    let (place, server) = with_server("");
    let mut workers = hire(&place, &server, &[("--threads 1", "kill -9 $PPID"); 5]);
    let built = place.json(&format!("dataset build one.onnx --per-task 10 --queue {} -o data", server.url()));
    assert_eq!([&built["records"], &built["failed"]], [10, 10]);
    assert_eq!(workers.iter_mut().map(Running::has_ended).filter(|&died| died).count(), 3);
    let dataset = Dataset::open(place.path("data")).unwrap();
    assert!(dataset.records().iter().all(|it| it.measurement.failure.as_ref().unwrap().kind == FailureKind::Lost));
}

#[test]
#[ignore = "needs nats-server"]
fn a_worker_whose_compiler_breaks_hands_its_job_on() {
    let (place, server) = with_server("");
    // A script that was written just now may be too busy to run, since another test's child can hold it open.
    place.write("probes-too", "");
    let mut workers = hire(&place, &server, &[("--threads 1", "exit 1"), ("--threads 1", "")]);
    place.json(&format!("dataset build two.onnx --per-task 5 --queue {} -o data", server.url()));
    assert_complete(&place, "data", 2, 5);
    eventually("the broken worker ends", || workers[0].has_ended());
}

#[test]
#[ignore = "needs nats-server"]
fn records_and_libraries_are_for_the_workers_machine() {
    let (place, server) = with_server("");
    let _workers = hire(&place, &server, &[("--threads 3 --isa baseline", ""); 2]);
    // This side's compiler cannot build a candidate.
    let run = |arguments: &str| {
        json_of(with_compiler(&place, &format!("{arguments} --queue {}", server.url()), "exit 1").output().unwrap())
    };
    let listed = run("doctor");
    let machine = &listed["workers"][1]["machine"];
    assert_eq!((&machine["threads"], &machine["isa"]), (&3.into(), &"baseline".into()));
    for trials in [0, 20, 31] {
        let tuned = run(&format!("tune conv.onnx --trials {trials} -o out"));
        assert!(tuned["trials"] == trials && tuned["latency_ms"].as_f64() > Some(0.0), "{tuned}");
        assert_eq!(&serde_json::from_slice::<Value>(&place.read("out/manifest.json")).unwrap()["machine"], machine);
        place.assert_computes("out", "conv.onnx");
    }
    let dataset = Dataset::open(place.path("out/records")).unwrap();
    assert_eq!(serde_json::json!(dataset.machines()), serde_json::json!([machine]));
    assert!(dataset.records().iter().all(|record| record.seconds().is_some()));
    place.json("report out -o out.html");
}

#[test]
#[ignore = "needs nats-server"]
fn with_several_kinds_the_user_picks_one_or_gets_a_dataset_for_each() {
    let (place, server) = with_server("");
    let _workers = hire(&place, &server, &[("--threads 1", ""), ("--threads 2", "")]);
    let build = |flags: &str| format!("dataset build one.onnx --per-task 3 --queue {} {flags}", server.url());
    assert_mentions(place.refusal(&build("-o none")), &["several kinds", "--machine", "1 thread", "2 threads"]);
    for flags in ["--threads 5", "--target cuda", "--machine abacus"] {
        assert_mentions(place.refusal(&build(&format!("{flags} -o none"))), &["no worker matches", "2 threads"]);
    }
    assert!(!place.path("none").exists());
    place.json(&build("--threads 2 -o picked"));
    assert_eq!(Dataset::open(place.path("picked")).unwrap().machines()[0].threads, 2);

    let built = place.json(&build("--machine all -o each"));
    let threads = |entry: &Value| {
        assert_complete(&place, entry["folder"].as_str().unwrap(), 1, 3);
        Dataset::open(place.path(entry["folder"].as_str().unwrap())).unwrap().machines()[0].threads
    };
    assert_eq!(built["datasets"].as_array().unwrap().iter().map(threads).collect::<HashSet<_>>(), [1, 2].into());
}

#[test]
#[ignore = "needs nats-server"]
fn each_gpu_is_a_worker() {
    let (mut place, server) = with_server("");
    crate::cuda_on_cpu::install(&place.path("cuda"));
    place.1.extend(crate::cuda_on_cpu::environment(&place.path("cuda")));
    place.1.push(("FAKE_GPUS", "2".into()));
    let _worker = Running::quietly(place.command(&format!("worker --target cuda --queue {}", server.url())));
    await_workers(&Queue::new(&server.url()).unwrap(), 2);
    place.json(&format!("tune two.onnx --target cuda --trials 6 --queue {} -o out", server.url()));
    assert!(place.path("cuda/launches-0").exists() && place.path("cuda/launches-1").exists());
    place.assert_computes("out", "two.onnx");
}

/// Says that it is an Arm board, and that everything takes 7 ms.
struct Board(Machine, Toolchain);

impl Measurer for Board {
    fn machine(&self) -> &Machine {
        &self.0
    }

    fn toolchain(&self) -> &Toolchain {
        &self.1
    }

    fn measure(&mut self, batch: &Batch<'_>) -> Result<Vec<Measurement>, MeasureError> {
        let timed = Measurement { timings: vec![Duration::from_millis(7)], ..Measurement::default() };
        Ok(vec![timed; batch.candidates.len()])
    }
}

impl JobRunner for Board {
    fn measurer(&mut self) -> &mut dyn Measurer {
        self
    }

    fn time_network(
        &mut self,
        _: &Network,
        NetworkSchedules { best: schedules, .. }: NetworkSchedules,
    ) -> Result<NetworkTiming, Refusal> {
        let latency = Duration::from_millis(7);
        Ok(NetworkTiming { kernels: vec![latency; schedules.len()], schedules, latency, ..NetworkTiming::default() })
    }

    fn architecture(&self) -> &str {
        "aarch64"
    }
}

#[test]
#[ignore = "needs nats-server, and a cross compiler for Arm"]
fn a_library_for_another_processor_is_cross_compiled_and_timed_there() {
    static STOP: AtomicBool = AtomicBool::new(false);
    let (place, server) = with_server("");
    let queue = Queue::new(&server.url()).unwrap();
    let open = || Ok(Board(Machine::generic(Isa::Neon, 4), Toolchain { compiler: "cc".into(), codegen: 1 }));
    let endpoint = queue.endpoint.clone();
    let board = std::thread::spawn(move || foresee_queue::serve(&endpoint, "board", open, &STOP, &|_| {}));
    await_workers(&queue, 1);
    let tuned = place.json(&format!("tune two.onnx --trials 8 --queue {} -o out", server.url()));
    STOP.store(true, Ordering::Relaxed);
    assert_eq!((board.join().unwrap().unwrap().candidates, &tuned["latency_ms"]), (8, &7.0.into()));
    const ELF_AARCH64: [u8; 2] = [183, 0];
    assert_eq!(place.read("out/libtwo.so")[18..20], ELF_AARCH64);
}

#[test]
#[ignore = "needs nats-server"]
fn a_worker_refuses_what_is_too_large_or_no_job_and_carries_on() {
    let (place, server) = with_server("");
    let _workers = hire(&place, &server, &[("--threads 1", "")]);
    let queue = Queue::new(&server.url()).unwrap();
    let kind = queue.kinds(Default::default()).unwrap().remove(0);
    let mut raw = std::net::TcpStream::connect(("127.0.0.1", server.port)).unwrap();
    write!(raw, "CONNECT {{}}\r\nPUB foresee.jobs.{}.run 6\r\nint x;\r\n", kind.id()).unwrap();

    let double = |elements: i64| {
        let mut dag = DagBuilder::default();
        let x = dag.input("*/ x", &[elements], DType::F32);
        let y = dag.compute("y\n#error", &[elements], |i| x.at(i.to_vec()) * 2.0);
        Task::new("elementwise", vec![], dag.finish(&[y]).unwrap())
    };
    let mut fleet = Fleet::open(&queue.endpoint, &kind).unwrap();
    let mut measure = |task: &Task, candidates: &[Schedule]| {
        fleet.measure(&Batch { task, candidates, best: None, weight_bytes: u64::MAX }).map_err(|it| it.to_string())
    };
    let plain = Schedule::direct(vec![]);
    let nonsense = |steps| Schedule::direct(vec![Step::Inline { stage: 9 }; steps]);
    assert_mentions(measure(&double(1 << 34), &[]).unwrap_err(), &["refused", "bytes of tensors"]);
    assert_mentions(measure(&double(8), &vec![plain.clone(); 300]).unwrap_err(), &["300 candidates", "256"]);
    assert_mentions(measure(&double(8), &[nonsense(5000)]).unwrap_err(), &["5000 steps"]);
    let measured = measure(&double(8), &[nonsense(1), plain]).unwrap();
    assert_eq!(measured[0].failure.as_ref().unwrap().kind, FailureKind::Invalid);
    assert!(measured[1].latency().is_some());
}

#[test]
fn no_server_is_a_clear_error() {
    let place = Place::new();
    let port = free_port();
    for command in ["doctor", "worker", "dataset build mlp.onnx -o out", "tune mlp.onnx -o out"] {
        let refusal = place.refusal(&format!("{command} --queue nats://me:hush@127.0.0.1:{port}"));
        assert_mentions(&refusal, &[&format!("nats://127.0.0.1:{port}"), "nats-server -js"]);
        assert!(!refusal.contains("hush") && !place.path("out").exists());
    }
    assert!(Endpoint::new("http://127.0.0.1").is_err());
}

#[test]
#[ignore = "needs nats-server"]
fn no_worker_another_version_and_the_last_worker_leaving_are_clear_errors() {
    let (place, server) = with_server("");
    let build = format!("dataset build one.onnx --queue {} --queue-wait 1s -o data", server.url());
    let commands = [format!("doctor --queue {}", server.url()), build.clone()];
    commands.iter().for_each(|it| assert_mentions(place.refusal(it), &["no worker", "foresee worker --queue"]));

    place.write("hold", "");
    let workers = hire(&place, &server, &[("--threads 1", HOLD)]);
    let coordinator = place.command(&build).stderr(Stdio::piped()).spawn().unwrap();
    await_batch(&place, &workers[0]);
    drop(workers);
    let refusal = crate::support::refusal_of(coordinator.wait_with_output().unwrap());
    assert_mentions(refusal, &["no worker of kind", "the same command resumes"]);
    assert_eq!(records(&place, "data"), 0);

    let mut raw = std::net::TcpStream::connect(("127.0.0.1", server.port)).unwrap();
    write!(raw, "CONNECT {{}}\r\nSUB foresee.workers 1\r\nPING\r\n").unwrap();
    let mut lines = BufReader::new(raw.try_clone().unwrap()).lines().map_while(Result::ok);
    lines.find(|line| line == "PONG").unwrap();
    std::thread::spawn(move || {
        let said = r#"{"name": "veteran", "version": "9.9.9", "kind": 5}"#;
        for inbox in lines.filter_map(|line| Some(line.strip_prefix("MSG ")?.split(' ').nth(2)?.to_owned())) {
            write!(raw, "PUB {inbox} {}\r\n{said}\r\n", said.len()).unwrap();
        }
    });
    commands
        .iter()
        .for_each(|it| assert_mentions(place.refusal(it), &["version mismatch", "veteran is version 9.9.9"]));
}

#[test]
fn shards_cover_the_tasks_once_and_merging_twice_adds_nothing() {
    let place = Place::new();
    let build = |networks: &str, shard: &str, out: &str| {
        place.json(&format!("dataset build {networks} --per-task 2 --shard {shard} -o {out}"))["tasks"].as_u64()
    };
    assert_eq!([build("conv.onnx mlp.onnx", "1/2", "a"), build("mlp.onnx conv.onnx", "2/2", "b")], [Some(2), Some(3)]);
    assert_eq!(build("conv.onnx mlp.onnx", "0/2", "b"), Some(3));
    assert_eq!(build("mlp.onnx", "7/9", "c"), Some(0));
    assert_eq!(place.json("dataset merge a b c -o all")["added"], 10);
    assert_eq!(place.json("dataset merge b a b all -o all")["added"], 0);
    assert_complete(&place, "all", 5, 2);
    for bad in ["3/2", "1/0", "1", "-1/2", "a/b"] {
        let refused = place.command(&format!("dataset build mlp.onnx --shard={bad} -o d")).output().unwrap();
        assert_eq!(refused.status.code(), Some(2));
    }
    stdout_of(place.command("train all --rounds 1 -o bundle").output().unwrap());
}
