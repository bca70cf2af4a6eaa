//! The best schedules that a bundle carries, and further experience.

use std::collections::HashSet;

use foresee_graph::{FamilyRule, Network};
use foresee_models::{Bundle, CostModel};
use foresee_program::{Isa, Machine, lower};
use foresee_space::Space;
use rand::SeedableRng;
use rand_pcg::Pcg64Mcg;

use crate::invented::*;

#[test]
fn training_stores_each_tasks_best_and_nothing_of_a_held_out_network() {
    let (bundle, seen) = (&PRETRAINED[0], matmul("dense", 48, 96));
    let first = bundle.suggest(&seen, &machine()).remove(0);
    assert_eq!((first.schedule, first.proven), (schedule(DENSE_FAVOURITE), true));

    let held_out: HashSet<_> =
        DATASET.networks().iter().filter(|it| it.name == "new").flat_map(|it| &it.tasks).map(|it| it.0).collect();
    assert_eq!((held_out.len(), bundle.stored_tasks().count()), (4, 10));
    assert!(bundle.stored_tasks().all(|(task, _)| !held_out.contains(&task.key())));
    assert!(bundle.specimen().unwrap().unwrap().dataset.tasks().iter().all(|task| !held_out.contains(&task.key())));
}

#[test]
fn either_half_of_a_bundle_serves_alone() {
    let task = matmul("dense", 48, 96);
    let has = |bundle: Bundle| (scores(&bundle, &task).is_some(), !bundle.suggest(&task, &machine()).is_empty());
    assert_eq!(has(PRETRAINED[2].clone().without_schedules()), (true, false));
    assert_eq!(has(PRETRAINED[2].clone().without_models()), (false, true));
}

#[test]
fn a_slower_schedule_does_not_displace_a_faster_one() {
    let (task, mut bundle) = (matmul("dense", 48, 96), Bundle::scratch(FamilyRule::CoreOp, &machine()));
    for (tile, ratio) in [((1, 8), 0.9), ((2, 8), 0.5), ((3, 16), 0.7), ((6, 24), 0.8), ((1, 32), f64::NAN)] {
        bundle.store(&task, &machine(), &schedule(tile), ratio);
    }
    let suggested: Vec<_> = bundle.suggest(&task, &machine()).into_iter().map(|it| it.schedule).collect();
    assert_eq!(suggested, [(2, 8), (3, 16), (6, 24)].map(schedule));
}

#[test]
fn stored_schedules_fit_other_sizes_and_other_vectors() {
    let (wide, narrow) = (Machine::generic(Isa::Avx512, 4), Machine::generic(Isa::Baseline, 1));
    let mut rng = Pcg64Mcg::seed_from_u64(0);
    for (name, dim, sizes) in [("efficientnet_b0", "size", [224, 97]), ("minilm", "sequence", [32, 131])] {
        let [old, new] = sizes.map(|size| Network::open(name, &[(dim.to_owned(), size)].into()).unwrap());
        let mut bundle = Bundle::scratch(FamilyRule::CoreOp, &wide);
        for task in &old.tasks {
            let space = Space::new(task, &wide);
            bundle.store(task, &wide, &space.schedule(&space.sample(&mut rng)), 0.9);
        }
        for task in &new.tasks {
            let (space, suggestions) = (Space::new(task, &narrow), bundle.suggest(task, &narrow));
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
fn experience_teaches_only_the_operators_that_are_wanted() {
    let (dense, conv) = (matmul("dense", 48, 40), matmul("conv", 48, 900));
    let mut bundle = Bundle::scratch(FamilyRule::CoreOp, &machine());
    assert_eq!(bundle.learn_from(&DATASET, &[&dense], &machine()), 7);
    assert_eq!((first_choice(&bundle, &dense), scores(&bundle, &conv)), (Some(DENSE_FAVOURITE), None));
    assert!(bundle.stored_tasks().all(|(task, _)| task.core() == "dense"));
}
