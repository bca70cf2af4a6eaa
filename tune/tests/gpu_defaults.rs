//! A GPU's default schedules, judged by the estimate that was fitted to real timings.

use foresee_featurize::Definition;
use foresee_graph::Network;
use foresee_program::{Api, Gpu, Machine, Schedule, Task, lower_for};
use foresee_space::Space;
use rand::SeedableRng;
use rand_pcg::Pcg64Mcg;

const SAMPLES: usize = 200;

fn h100() -> Machine {
    let mut gpu = Gpu::generic(Api::Cuda);
    gpu.capability = 90;
    gpu.units = 132;
    gpu.unit_threads = 2048;
    gpu.unit_shared_bytes = 228 << 10;
    Machine::of_gpu("h100", gpu)
}

/// The estimates of the default, and of the best and the median of some random programs.
fn estimates(task: &Task, machine: &Machine) -> [f64; 3] {
    let space = Space::new(task, machine);
    let mut rng = Pcg64Mcg::seed_from_u64(0);
    let estimate =
        |schedule: &Schedule| Some(Definition::default().roofline(&lower_for(task, schedule, machine).ok()?, machine));
    let mut random: Vec<f64> =
        (0..SAMPLES).filter_map(|_| estimate(&space.schedule(&space.sample(&mut rng)))).collect();
    random.sort_by(f64::total_cmp);
    [estimate(space.default_schedule()).unwrap(), random[0], random[random.len() / 2]]
}

#[test]
fn defaults_beat_most_random_programs_and_are_near_the_best_of_them() {
    for machine in [h100(), Machine::of_gpu("t4", Gpu::generic(Api::Cuda))] {
        for name in ["resnet18", "mobilenet_v2", "bert_base"] {
            let network = Network::open(name, &Default::default()).unwrap();
            let each: Vec<[f64; 3]> = network.tasks.iter().map(|task| estimates(task, &machine)).collect();
            let total = |kind: usize| network.calls.iter().map(|call| each[call.task][kind] * 1e3).sum::<f64>();
            let [default, best, median] = [0, 1, 2].map(total);
            println!("{name} on {machine}: default {default:.2} ms, best {best:.2} ms, median {median:.2} ms");
            assert!(default < median && default < 2.0 * best, "{name} on {machine}");
        }
    }
}
