//! The best schedules that a bundle carries, and further experience.

use std::collections::HashSet;

use foresee_models::{Bundle, CostModel};
use foresee_program::FamilyRule;

use crate::invented::*;

#[test]
fn training_stores_each_tasks_best_and_nothing_of_a_held_out_network() {
    let bundle = &PRETRAINED[0];
    let seen = matmul("dense", 48, 96);
    let first = bundle.suggest(&seen, &machine()).remove(0);
    assert_eq!((first.schedule, first.task), (schedule(DENSE_FAVOURITE), seen));

    let held_out: HashSet<_> =
        DATASET.networks().iter().filter(|it| it.name == "new").flat_map(|it| &it.tasks).map(|it| it.0).collect();
    assert_eq!((held_out.len(), bundle.stored_tasks().count()), (4, 10));
    assert!(bundle.stored_tasks().all(|(task, _)| !held_out.contains(&task.key())));
    assert!(
        bundle.validation_sample().unwrap().unwrap().dataset.tasks().iter().all(|task| !held_out.contains(&task.key()))
    );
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
    let task = matmul("dense", 48, 96);
    let mut bundle = Bundle::scratch(FamilyRule::CoreOp, &machine());
    for (tile, ratio) in [((1, 8), 0.9), ((2, 8), 0.5), ((3, 16), 0.7), ((6, 24), 0.8), ((1, 32), f64::NAN)] {
        bundle.store(&task, &machine(), &schedule(tile), ratio);
    }
    let suggested: Vec<_> = bundle.suggest(&task, &machine()).into_iter().map(|it| it.schedule).collect();
    assert_eq!(suggested, [(2, 8), (3, 16), (6, 24)].map(schedule));
}

#[test]
fn experience_teaches_only_the_operators_that_are_wanted() {
    let dense = matmul("dense", 48, 40);
    let conv = matmul("conv", 48, 900);
    let mut bundle = Bundle::scratch(FamilyRule::CoreOp, &machine());
    assert_eq!(bundle.learn_from(&DATASET, &[&dense], &machine(), &NoCompiler), 7);
    assert_eq!((first_choice(&bundle, &dense), scores(&bundle, &conv)), (Some(DENSE_FAVOURITE), None));
    assert!(bundle.stored_tasks().all(|(task, _)| task.core() == "dense"));
}
