//! Evaluations and studies.

use foresee_dataset::Origin;
use foresee_models::study::{StudyOptions, matrix, rules, transfer};
use foresee_models::{EvalOptions, ModelError};
use foresee_program::FamilyRule;

use crate::invented::*;

#[test]
fn each_part_of_a_breakdown_is_what_asking_for_that_part_gives() {
    let bundle = &PRETRAINED[0];
    let whole = evaluate(bundle, &DATASET, &EvalOptions::default()).unwrap();
    assert_eq!((whole.all.bundle.tasks, whole.by_family["conv"].bundle.tasks, whole.overlap.tasks), (14, 7, 10));
    assert_eq!(whole.by_network["new"], evaluate(bundle, &DATASET, &on("new")).unwrap().all);
    let mut options = EvalOptions::default();
    options.origin = Some(Origin::Search);
    let searched = evaluate(bundle, &DATASET, &options).unwrap().all;
    assert_eq!((whole.by_origin["search"], searched.bundle.records), (searched, 140));
}

#[test]
fn a_repeated_program_counts_once_and_each_record_gets_its_prediction() {
    let dataset = dataset(|writer| writer.append(writer.dataset().records()[..3].to_vec()).unwrap());
    let mut predictions = Vec::new();
    let evaluation =
        foresee_models::evaluate((&PRETRAINED[0]).into(), None, &dataset, &on("seen"), &NoCompiler, &mut |more| {
            predictions.extend_from_slice(more);
            Ok(())
        });
    let evaluation = evaluation.unwrap();
    assert_eq!(evaluation.all, evaluate(&PRETRAINED[0], &DATASET, &on("seen")).unwrap().all);
    let [first, .., last] = &predictions[..] else { panic!() };
    assert_eq!((predictions.len(), last.record, last.program), (423, dataset.records().len() - 1, 2));
    let task = dataset.task(first.task).unwrap();
    assert_eq!(
        (first.score, first.seconds),
        (scores(&PRETRAINED[0], task).unwrap()[0], dataset.records()[0].seconds())
    );
}

#[test]
fn the_studies_find_the_two_families_that_the_machine_has() {
    let options = StudyOptions::default();
    let matrix = matrix(&DATASET, &options, &NoCompiler).unwrap();
    assert_eq!((matrix.pairwise.len(), matrix.pairwise[13].len(), &*matrix.tasks[13].family), (14, 14, "dense"));
    assert!(matrix.same_family.unwrap() > matrix.other_family.unwrap() + 0.1, "{matrix:?}");

    let rules = rules(&DATASET, &options, &NoCompiler).unwrap();
    let of = |rule| rules.rules.iter().find(|it| it.rule == rule).unwrap();
    let families = of(FamilyRule::CoreOp);
    let tasks = of(FamilyRule::PerTask);
    assert_eq!((rules.samples, families.models, tasks.models, families.full.records), (14 * 24, 2, 14, 14 * 6));
    assert!(families.balanced.pairwise > tasks.balanced.pairwise + 0.1, "{rules:?}");
}

#[test]
fn transfer_scores_held_out_networks_on_programs_that_fine_tuning_did_not_see() {
    let mut options = StudyOptions::default();
    assert!(matches!(transfer(&PRETRAINED[1], &DATASET, &options, &NoCompiler), Err(ModelError::TooFewToStudy)));
    options.samples = Some(4);
    let [new] = &transfer(&PRETRAINED[1], &DATASET, &options, &NoCompiler).unwrap()[..] else { panic!() };
    assert_eq!((&*new.network, new.overlap, new.frozen.records, new.fine_tuned.records), ("new", 0, 104, 104));
    assert!(new.fine_tuned.pairwise > new.scratch.pairwise + 0.1, "{new:?}");
    options.networks = vec!["seen".into()];
    assert_eq!(transfer(&PRETRAINED[1], &DATASET, &options, &NoCompiler).unwrap()[0].overlap, 10);
}
