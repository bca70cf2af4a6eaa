//! How `dataset build --queue` scales: `cargo bench --bench fleet -- workers` or `-- coordinator`. It starts its own
//! `nats-server`, and prints a line of JSON for each run.
//!
//! `workers` sets two one-thread workers on cores of their own against one, in turns. `coordinator` feeds 200 simulated
//! workers, which only wait as long as real ones take; their records are made up, and are thrown away.

#[path = "../../tests/cli/nats.rs"]
mod nats;

use foresee_dataset::{Measurement, Toolchain};
use foresee_graph::Network;
use foresee_jobs::{DatasetOptions, Error, Queue, build_dataset};
use foresee_measure::{Batch, MeasureError, Measurer};
use foresee_program::{Isa, Machine, Schedule};
use foresee_queue::{JobRunner, NetworkSchedules, NetworkTiming, Refusal};
use nats::{Running, Server};
use serde_json::json;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

const SIMULATED: usize = 200;
/// What a record costs a real worker.
const RECORD_TIME: Duration = Duration::from_millis(50);
const NETWORKS: [&str; 8] =
    ["resnet18", "resnet50", "resnext50", "mobilenet_v1", "mobilenet_v2", "bert_base", "vit_huge", "dcgan"];

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

struct Simulated(Machine, Toolchain);

impl Measurer for Simulated {
    fn machine(&self) -> &Machine {
        &self.0
    }

    fn toolchain(&self) -> &Toolchain {
        &self.1
    }

    fn measure(&mut self, batch: &Batch<'_>) -> Result<Vec<Measurement>, MeasureError> {
        std::thread::sleep(RECORD_TIME * batch.candidates.len() as u32);
        let invent = |schedule: &Schedule| {
            let mut hasher = DefaultHasher::new();
            schedule.hash(&mut hasher);
            let ratio = 0.5 + (hasher.finish() % 1000) as f64 / 100.0;
            let timings = (0..5).map(|n| Duration::from_micros(100 + n).mul_f64(ratio)).collect();
            Measurement { timings, versus_default: Some(ratio), ..Measurement::default() }
        };
        Ok(batch.candidates.iter().map(invent).collect())
    }
}

impl JobRunner for Simulated {
    fn measurer(&mut self) -> &mut dyn Measurer {
        self
    }

    fn time_network(&mut self, _: &Network, _: NetworkSchedules) -> Result<NetworkTiming, Refusal> {
        Err(Refusal::new("a simulated worker runs nothing"))
    }
}

/// Records a second over a whole build, once `workers` are connected.
fn rate(queue: &Queue, workers: usize, networks: &[&str], per_task: usize, seed: u64) -> Result<f64, Error> {
    let waiting = Instant::now();
    while queue.workers().map_or(0, |present| present.len()) != workers {
        assert!(waiting.elapsed() < Duration::from_secs(60), "the workers did not connect");
        std::thread::sleep(Duration::from_millis(200));
    }
    let names: Vec<String> = networks.iter().map(|&name| name.into()).collect();
    let networks = Network::open_all(&names, &Default::default())?;
    let folder = tempfile::tempdir().expect("a folder");
    let mut options = DatasetOptions::default();
    options.per_task = per_task;
    options.queue = Some(queue.clone());
    options.seed = seed;
    let started = Instant::now();
    let built = build_dataset(&networks, folder.path(), &options, &false.into(), &mut |_| {})?;
    let seconds = started.elapsed().as_secs_f64();
    let records = built.records;
    let rate = records as f64 / seconds;
    let tasks = built.tasks;
    let failed = built.failed;
    println!(
        "{}",
        json!({"workers": workers, "tasks": tasks, "records": records, "failed": failed, "seconds": seconds, "rate": rate})
    );
    Ok(rate)
}

fn real_workers(server: &Server, queue: &Queue) -> Result<(), Error> {
    let hire = |core: usize| {
        let mut command = Command::new("taskset");
        command.args(["-c", &core.to_string(), env!("CARGO_BIN_EXE_foresee"), "worker", "--threads", "1", "--queue"]);
        command.arg(server.url());
        Running::quietly(command)
    };
    for seed in 0..3 {
        let mut rates = [0.0; 2];
        for count in if seed % 2 == 0 { [1, 2] } else { [2, 1] } {
            let _workers: Vec<Running> = (0..count).map(hire).collect();
            rates[count - 1] = rate(queue, count, &["mobilenet_v2"], 32, seed)?;
        }
        println!("{}", json!({"seed": seed, "two_over_one": rates[1] / rates[0]}));
    }
    Ok(())
}

fn simulated_workers(queue: &Queue) -> Result<(), Error> {
    let stop = AtomicBool::new(false);
    let toolchain = Toolchain { compiler: "simulated".into(), codegen: foresee_codegen::VERSION };
    let open = || Ok(Simulated(Machine::generic(Isa::Avx512, 2), toolchain.clone()));
    std::thread::scope(|scope| {
        for _ in 0..SIMULATED {
            scope.spawn(|| foresee_queue::serve(&queue.endpoint, "simulated", open, &stop, &|_| {}));
        }
        let measured = rate(queue, SIMULATED, &NETWORKS, 2000, 0);
        stop.store(true, Ordering::Relaxed);
        measured.map(drop)
    })
}

fn main() -> Result<(), Error> {
    let Some(part) = std::env::args().find(|argument| ["workers", "coordinator"].contains(&argument.as_str())) else {
        eprintln!("skipped: say `workers` or `coordinator`");
        return Ok(());
    };
    let folder = tempfile::tempdir().expect("a folder");
    let server = Server::new(folder.path(), "");
    let queue = Queue::new(&server.url())?;
    if part == "workers" { real_workers(&server, &queue) } else { simulated_workers(&queue) }
}
