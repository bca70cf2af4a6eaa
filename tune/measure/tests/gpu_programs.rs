//! The GPU space on the built-in networks, and NVIDIA's own compiler on its programs.

use foresee_codegen::{Kernel, gpu_source};
use foresee_graph::{Network, builtin_names};
use foresee_measure::{Nvrtc, map_on_threads};
use foresee_program::{Api, Gpu, Launch, Machine, Task, lower_for};
use foresee_space::Space;
use rand::SeedableRng;
use rand::seq::IndexedRandom;
use rand_pcg::Pcg64Mcg;
use std::collections::BTreeMap;

fn families() -> BTreeMap<String, Vec<Task>> {
    let mut families: BTreeMap<String, Vec<Task>> = BTreeMap::new();
    for task in builtin_names().into_iter().flat_map(|name| Network::open(name, &Default::default()).unwrap().tasks) {
        families.entry(task.core().into()).or_default().push(task);
    }
    families
}

#[test]
fn every_task_has_a_parallel_default_and_most_random_schedules_fit() {
    let mut small = Gpu::generic(Api::OpenCl);
    small.units = 2;
    small.block_threads = 64;
    small.block_shared_bytes = 16 << 10;
    let rng = &mut Pcg64Mcg::seed_from_u64(0);
    let families = families();
    for machine in [Gpu::generic(Api::Cuda), small].map(|gpu| Machine::of_gpu("test", gpu)) {
        for (family, tasks) in &families {
            let mut fitting = 0;
            for task in tasks {
                let space = Space::new(task, &machine);
                let nest = lower_for(task, space.default_schedule(), &machine).unwrap();
                let launches = nest.blocks_at(None).map(|root| Launch::new(&nest, root));
                let threads = launches.map(|launch| launch.blocks * launch.threads).max().unwrap();
                assert!(threads * 64 >= task.outputs().map(|it| it.elements()).max().unwrap(), "{nest}");
                fitting +=
                    (0..4).filter(|_| lower_for(task, &space.schedule(&space.sample(rng)), &machine).is_ok()).count();
            }
            assert!(fitting >= 2 * tasks.len(), "{family}: {fitting} of {}", 4 * tasks.len());
        }
    }
}

#[test]
#[ignore = "needs NVRTC"]
fn nvrtc_compiles_random_schedules_of_every_family() {
    let families = Vec::from_iter(families().into_values());
    let count = std::env::var("FORESEE_SCHEDULES").map_or(2 * families.len(), |count| count.parse().unwrap());
    let machine = Machine::of_gpu("test", Gpu::generic(Api::Cuda));
    let compile = |capability| {
        let nvrtc = Nvrtc::find(capability).unwrap();
        let rng = &mut Pcg64Mcg::seed_from_u64(1);
        for tasks in families.iter().cycle().take(count) {
            let task = tasks.choose(rng).unwrap();
            let space = Space::new(task, &machine);
            let nest =
                (0..100).find_map(|_| lower_for(task, &space.schedule(&space.sample(rng)), &machine).ok()).unwrap();
            let source = gpu_source(&Vec::from_iter(&Kernel::emit(&nest, &machine).phases), Api::Cuda);
            let cubin = nvrtc.compile(&source).unwrap_or_else(|said| panic!("{said}\n{source}"));
            assert!(cubin.starts_with(b"\x7fELF"));
        }
    };
    map_on_threads([75, 90], compile);
    assert!(Nvrtc::find(75).unwrap().compile("not CUDA").unwrap_err().to_string().contains("error"));
}
