//! Fine-tuning between the rounds of a search.

use foresee_models::{Bundle, ModelError};
use foresee_program::FamilyRule;

use crate::invented::*;

#[test]
fn fine_tuning_overrules_the_base_for_its_family_only_and_does_not_pile_up() {
    let dense = matmul("dense", 48, 40);
    let conv = matmul("conv", 48, 900);
    for pretrained in &*PRETRAINED {
        let mut bundle = pretrained.clone();
        fine_tune(&mut bundle, &dense, (6, 24));
        assert_eq!(first_choice(&bundle, &dense), Some((6, 24)), "{}", bundle.model());
        assert_eq!(scores(&bundle, &conv), scores(pretrained, &conv));

        let mut direct = pretrained.clone();
        [&mut bundle, &mut direct].into_iter().for_each(|bundle| fine_tune(bundle, &dense, (3, 16)));
        assert!(bundle == direct);
    }
}

#[test]
fn fine_tuning_on_a_few_slow_programs_does_not_forget_where_the_fast_ones_are() {
    let task = matmul("dense", 48, 40);
    let choice = |mut bundle: Bundle| {
        (0..20).for_each(|_| fine_tune_on(&mut bundle, &task, 22..30, |tile| seconds(tile, DENSE_FAVOURITE)));
        first_choice(&bundle, &task)
    };
    for bundle in &*PRETRAINED {
        assert_eq!(choice(bundle.clone()), first_choice(bundle, &task), "{}", bundle.model());
    }
    assert_eq!(choice(PRETRAINED[2].clone()), Some(DENSE_FAVOURITE));
    assert_ne!(choice(Bundle::scratch(FamilyRule::CoreOp, &machine())), Some(DENSE_FAVOURITE));
}

#[test]
fn a_scratch_bundle_scores_only_what_it_has_learnt_and_keeps_it_for_the_next_network() {
    let task = matmul("dense", 48, 40);
    let next = matmul("dense", 96, 56);
    let mut bundle = Bundle::scratch(FamilyRule::CoreOp, &machine());
    fine_tune_on(&mut bundle, &task, 0..30, |_| None);
    assert_eq!(scores(&bundle, &task), None);
    assert!(matches!(evaluate(&bundle, &DATASET, &on("new")), Err(ModelError::Untrained(_))));

    fine_tune(&mut bundle, &task, (2, 8));
    assert_eq!((first_choice(&bundle, &task), scores(&bundle, &matmul("conv", 48, 41))), (Some((2, 8)), None));
    fine_tune_on(&mut bundle, &next, 0..2, |_| Some(1.0));
    assert_eq!(first_choice(&bundle, &task), Some((2, 8)));
}
