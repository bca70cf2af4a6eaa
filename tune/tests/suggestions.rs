//! Fitting a bundle's stored schedules to a task.

use foresee_graph::Network;
use foresee_models::Bundle;
use foresee_program::{FamilyRule, Isa, Machine, lower};
use foresee_space::Space;
use foresee_tune::{FittedSchedule, fitted_suggestions};
use rand::SeedableRng;
use rand_pcg::Pcg64Mcg;

#[test]
fn stored_schedules_fit_other_sizes_and_other_vectors() {
    let wide = Machine::generic(Isa::Avx512, 4);
    let narrow = Machine::generic(Isa::Baseline, 1);
    let mut rng = Pcg64Mcg::seed_from_u64(0);
    for (name, dim, sizes) in [("efficientnet_b0", "size", [224, 97]), ("minilm", "sequence", [32, 131])] {
        let [old, new] = sizes.map(|size| Network::open(name, &[(dim.to_owned(), size)].into()).unwrap());
        let mut bundle = Bundle::scratch(FamilyRule::CoreOp, &wide);
        for task in &old.tasks {
            let space = Space::new(task, &wide);
            bundle.store(task, &wide, &space.schedule(&space.sample(&mut rng)), 0.9);
        }
        for task in &new.tasks {
            let space = Space::new(task, &narrow);
            let suggestions = fitted_suggestions(&bundle, task, &narrow, &space);
            assert!(!suggestions.is_empty(), "{name}: {:?}", task.ops());
            for it in suggestions {
                assert!(!it.proven && lower(task, &it.schedule).is_ok());
                // A schedule of the very same task is worth a trial even if this machine's space lacks it.
                assert!(space.genome(&it.schedule).is_some() || old.tasks.contains(task), "{:?}", it.schedule);
            }
        }
    }
}

#[test]
fn only_the_best_for_this_very_task_and_machine_is_proven() {
    let machine = Machine::generic(Isa::Avx2, 2);
    let task = &Network::open("resnet18", &Default::default()).unwrap().tasks[0];
    let space = Space::new(task, &machine);
    let mut rng = Pcg64Mcg::seed_from_u64(0);
    let [slow, fast] = [(); 2].map(|()| space.schedule(&space.sample(&mut rng)));
    let mut bundle = Bundle::scratch(FamilyRule::CoreOp, &machine);
    bundle.store(task, &machine, &slow, 0.9);
    bundle.store(task, &machine, &fast, 0.5);

    let expected = [FittedSchedule { schedule: fast, proven: true }, FittedSchedule { schedule: slow, proven: false }];
    assert_eq!(fitted_suggestions(&bundle, task, &machine, &space), expected);
}
