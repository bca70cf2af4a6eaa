//! Programs lowered and featurized in a second, without and with scoring by the shipped bundle:
//! `cargo bench --bench featurize [NETWORK...]`.

use foresee_graph::Network;
use foresee_jobs::Target;
use foresee_program::{Schedule, Task};
use foresee_space::Space;
use rand::SeedableRng;
use rand_pcg::Pcg64Mcg;
use serde_json::json;
use std::time::Instant;

const PER_TASK: usize = 1000;
const REPEATS: usize = 5;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> Result<(), foresee_jobs::Error> {
    let mut names: Vec<String> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    if names.is_empty() {
        names = ["resnet18", "resnet50", "mobilenet_v2"].map(String::from).into();
    }
    let machine = Target::default().machine()?;
    let mut rng = Pcg64Mcg::seed_from_u64(0);
    let bundle = foresee_jobs::pretrained()?;
    for name in names {
        let network = Network::open(&name, &Default::default())?;
        let sample = |task| {
            let space = Space::new(task, &machine);
            (task, (0..PER_TASK).map(|_| space.schedule(&space.sample(&mut rng))).collect::<Vec<_>>())
        };
        let programs: Vec<_> = network.tasks.iter().map(sample).collect();
        let rate = |scored: bool| {
            let count = |(task, schedules): &(&Task, Vec<Schedule>)| {
                let features: Vec<_> =
                    bundle.definition().featurize_all(task, schedules, &machine).into_iter().flatten().collect();
                if scored { bundle.score(task, &features).map_or(0, |it| it.len()) } else { features.len() }
            };
            let once = |_| {
                let started = Instant::now();
                programs.iter().map(count).sum::<usize>() as f64 / started.elapsed().as_secs_f64()
            };
            let mut rates: Vec<f64> = (0..REPEATS).map(once).collect();
            rates.sort_by(f64::total_cmp);
            rates[REPEATS / 2].round()
        };
        let threads = rayon::current_num_threads();
        let featurized = rate(false);
        let scored = rate(true);
        println!("{}", json!({"network": name, "threads": threads, "featurized": featurized, "scored": scored}));
    }
    Ok(())
}
