//! What must hold for every point of a space, on tasks of real networks and of awkward sizes.

use foresee_graph::Network;
use foresee_program::{
    Api, BlockId, DType, DagBuilder, Gpu, Isa, Launch, Machine, Nest, Plan, ReduceOp, Step, Task, lower, lower_for,
};
use foresee_space::{Genome, Space};
use rand::SeedableRng;
use rand_pcg::Pcg64Mcg;
use std::collections::{BTreeSet, HashSet};
use std::sync::LazyLock;

const PRIME: i64 = 197;
const DRAWS: usize = 6;

fn product(rows: i64, columns: i64, depth: i64) -> Task {
    let mut dag = DagBuilder::default();
    let a = dag.input("a", &[rows, depth], DType::F32);
    let b = dag.constant("b", &[depth, columns], DType::F32);
    let c = dag.reduce("c", &[rows, columns], ReduceOp::Sum, &[depth], |i, k| {
        a.at([i[0].clone(), k[0].clone()]) * b.at([k[0].clone(), i[1].clone()])
    });
    Task::new("dense", Vec::new(), dag.finish(&[c]).unwrap())
}

fn doubling(shape: &[i64]) -> Task {
    let mut dag = DagBuilder::default();
    let x = dag.input("x", shape, DType::F32);
    let y = dag.compute("y", shape, |i| x.at(i.to_vec()) * 2.0);
    Task::new("elementwise", Vec::new(), dag.finish(&[y]).unwrap())
}

/// Two tasks of each kind in some networks, and some of awkward sizes. Those of one core operator are neighbours.
static TASKS: LazyLock<Vec<Task>> = LazyLock::new(|| {
    let mut tasks = vec![product(PRIME, PRIME, PRIME), product(1, 3, 5000), doubling(&[PRIME, 61]), doubling(&[1])];
    let is_alike = |a: &Task, b: &Task| a.core() == b.core() && a.variants().len() == b.variants().len();
    for name in ["resnet18", "mobilenet_v2", "bert_base"] {
        for task in Network::open(name, &Default::default()).unwrap().tasks {
            if tasks.iter().filter(|known| is_alike(known, &task)).count() < 2 {
                tasks.push(task);
            }
        }
    }
    tasks.sort_by(|a, b| a.core().cmp(b.core()));
    tasks
});

fn cpus() -> [Machine; 2] {
    [Machine::generic(Isa::Avx512, 8), Machine::generic(Isa::Neon, 2)]
}

/// A usual GPU, and one with little of everything.
fn gpus() -> [Machine; 2] {
    let mut small = Gpu::generic(Api::OpenCl);
    small.units = 2;
    small.block_threads = 64;
    small.block_shared_bytes = 16 << 10;
    [Gpu::generic(Api::Cuda), small].map(|gpu| Machine::of_gpu("test", gpu))
}

/// Genomes from every source but adaptation, each with the name of its source.
fn draws(space: &Space, seed: u64) -> Vec<(&'static str, Genome)> {
    let rng = &mut Pcg64Mcg::seed_from_u64(seed);
    let mut all: Vec<_> = space.starters().iter().map(|starter| ("starter", starter.clone())).collect();
    for _ in 0..DRAWS {
        let sampled = space.sample(rng);
        let mutated = (0..4).fold(sampled.clone(), |genome, _| space.mutate(&genome, rng));
        let crossed = std::iter::repeat_with(|| space.crossover(&mutated, &space.sample(rng), rng)).flatten().next();
        all.extend([("sampled", sampled), ("mutated", mutated), ("crossed", crossed.unwrap())]);
    }
    all
}

fn describe(task: &Task, machine: &Machine) -> String {
    format!("{} {:?} on {machine}", task.core(), task.outputs().next().unwrap().shape)
}

#[track_caller]
fn assert_none(failures: &[String]) {
    assert!(failures.is_empty(), "{} cases failed:\n{}", failures.len(), failures.join("\n"));
}

#[test]
fn every_sampled_mutated_and_crossed_genome_lowers() {
    let mut failures = Vec::new();
    for machine in cpus().iter().chain(&gpus()) {
        for task in TASKS.iter() {
            let space = Space::new(task, machine);
            for (source, genome) in draws(&space, 1) {
                if let Err(error) = lower(task, &space.schedule(&genome)) {
                    failures.push(format!("{source}, {}: {error}", describe(task, machine)));
                }
            }
        }
    }
    assert_none(&failures);
}

#[test]
fn every_genome_that_is_adapted_to_another_task_and_machine_lowers() {
    let mut failures = Vec::new();
    for [old_machine, machine] in [cpus(), gpus()] {
        let mut adapted = 0;
        for pair in TASKS.windows(2) {
            let from = Space::new(&pair[0], &old_machine);
            let space = Space::new(&pair[1], &machine);
            for genome in draws(&from, 2).iter().filter_map(|(_, genome)| space.adapt(&from, genome)) {
                adapted += 1;
                if let Err(error) = lower(&pair[1], &space.schedule(&genome)) {
                    failures.push(format!("{}: {error}", describe(&pair[1], &machine)));
                }
            }
        }
        assert!(adapted > TASKS.len() * DRAWS, "only {adapted} were adapted to {machine}");
    }
    assert_none(&failures);
}

/// A genome may hold choices that its schedule does not show, such as the tiles of an inlined stage. So the one that
/// comes back has the same schedule, and need not be equal.
#[test]
fn a_genome_comes_back_from_its_schedule() {
    let mut failures = Vec::new();
    for machine in [&cpus()[0], &gpus()[0]] {
        for task in TASKS.iter() {
            let space = Space::new(task, machine);
            for (source, genome) in draws(&space, 3) {
                let schedule = space.schedule(&genome);
                if space.genome(&schedule).is_none_or(|back| space.schedule(&back) != schedule) {
                    failures.push(format!("{source}, {}", describe(task, machine)));
                }
            }
        }
    }
    assert_none(&failures);
}

#[test]
fn a_schedule_from_outside_the_space_has_no_genome() {
    for machine in [&cpus()[0], &gpus()[0]] {
        let space = Space::new(&product(64, 64, 64), machine);
        let mut schedule = space.default_schedule().clone();
        schedule.steps.push(Step::Reorder { stage: 2, order: vec![1, 0] });
        assert_eq!(space.genome(&schedule), None, "{machine}");
    }
}

/// The block that runs its statement most often.
fn busiest(nest: &Nest) -> BlockId {
    let runs = |&id: &BlockId| nest.loops_around(id).iter().map(|it| it.extent).product::<i64>();
    (0..nest.blocks.len()).map(BlockId).max_by_key(runs).unwrap()
}

/// The chunks that the threads of a CPU share when they run the busiest block.
fn parallel_chunks(nest: &Nest, machine: &Machine) -> i64 {
    let root = nest.root_of(busiest(nest));
    nest[root].loops[..Plan::new(nest, root, machine).parallel].iter().map(|it| it.extent).product()
}

#[test]
fn the_default_of_a_large_task_uses_whole_vectors_and_every_thread() {
    let mut failures = Vec::new();
    for machine in &cpus() {
        for task in TASKS.iter() {
            let space = Space::new(task, machine);
            assert_eq!(space.default_schedule(), &space.schedule(&space.starters()[0]));
            let nest = lower(task, space.default_schedule()).unwrap();
            let lanes = Plan::new(&nest, busiest(&nest), machine).lanes;
            let chunks = parallel_chunks(&nest, machine);
            if task.flops() > 1e5 && (lanes < machine.isa.lanes() || chunks < machine.threads as i64) {
                failures.push(format!("{}: {lanes} lanes, {chunks} chunks", describe(task, machine)));
            }
        }
    }
    assert_none(&failures);
}

#[test]
fn the_default_of_a_small_task_wakes_no_threads() {
    let task = doubling(&[16, 64]);
    for machine in &cpus() {
        let nest = lower(&task, Space::new(&task, machine).default_schedule()).unwrap();
        assert_eq!(parallel_chunks(&nest, machine), 1, "{nest}");
    }
}

#[test]
fn draws_depend_on_the_seed_alone() {
    let task = product(PRIME, 96, 128);
    for machine in [&cpus()[0], &gpus()[0]] {
        let [first, again, other] = [4, 4, 5].map(|seed| draws(&Space::new(&task, machine), seed));
        assert_eq!(first, again);
        assert_ne!(first, other);
    }
}

#[test]
fn mutation_leads_to_many_programs() {
    for machine in [&cpus()[0], &gpus()[0]] {
        let space = Space::new(&product(PRIME, 96, 128), machine);
        let rng = &mut Pcg64Mcg::seed_from_u64(6);
        let mutants: HashSet<_> = (0..100).map(|_| space.schedule(&space.mutate(&space.starters()[0], rng))).collect();
        assert!(mutants.len() > 20, "{} on {machine}", mutants.len());
    }
}

#[test]
fn each_axis_of_a_prime_extent_is_cut_in_many_ways() {
    let task = product(PRIME, PRIME, PRIME);
    for machine in [&cpus()[0], &gpus()[0]] {
        let space = Space::new(&task, machine);
        let rng = &mut Pcg64Mcg::seed_from_u64(7);
        let mut uneven = [const { BTreeSet::new() }; 3];
        for step in (0..100).flat_map(|_| space.schedule(&space.sample(rng)).steps) {
            if let Step::Split { iter, lengths, .. } = step {
                uneven[iter].extend(Some(lengths.iter().product::<i64>()).filter(|tile| PRIME % tile != 0));
            }
        }
        assert!(uneven.iter().all(|tiles| tiles.len() >= 5), "{uneven:?} on {machine}");
    }
}

/// A draw may ask for more shared memory than there is, and is then refused when it is lowered for the device.
#[test]
fn on_a_gpu_defaults_and_most_samples_fit_and_no_sample_has_too_many_threads() {
    let mut failures = Vec::new();
    for machine in &gpus() {
        let gpu = machine.gpu.as_ref().unwrap();
        let launches = |nest: &Nest| nest.blocks_at(None).map(|root| Launch::new(nest, root)).collect::<Vec<_>>();
        let threads_fit = |launch: &Launch| launch.threads <= gpu.block_threads.into();
        let fits = |launch: &Launch| threads_fit(launch) && launch.shared_bytes <= gpu.block_shared_bytes.into();
        let rng = &mut Pcg64Mcg::seed_from_u64(8);
        let mut fitting = 0;
        for task in TASKS.iter() {
            let space = Space::new(task, machine);
            let default = launches(&lower(task, space.default_schedule()).unwrap());
            if !default.iter().all(fits) {
                failures.push(format!("default, {}: {default:?}", describe(task, machine)));
            }
            for _ in 0..DRAWS {
                let schedule = space.schedule(&space.sample(rng));
                let sampled = launches(&lower(task, &schedule).unwrap());
                let is_accepted = lower_for(task, &schedule, machine).is_ok();
                fitting += usize::from(is_accepted);
                if !sampled.iter().all(threads_fit) || (is_accepted && !sampled.iter().all(fits)) {
                    failures.push(format!("sampled, {}: {sampled:?}", describe(task, machine)));
                }
            }
        }
        assert!(4 * fitting >= 3 * DRAWS * TASKS.len(), "only {fitting} fit {machine}");
    }
    assert_none(&failures);
}
