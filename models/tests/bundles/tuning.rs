//! Fine-tuning between the rounds of a search.

use foresee_models::{Bundle, Group, ModelError, Sample};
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
    let features = features(&task);
    let sample = |(features, tile)| Sample { features, seconds: seconds(tile, DENSE_FAVOURITE) };
    let groups = [Group { task: &task, samples: features.iter().zip(tiles()).map(sample).skip(22).collect() }];
    let choice = |mut bundle: Bundle| {
        (0..20).for_each(|_| bundle.fine_tune("dense", &groups));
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
    let features = features(&task);
    let failures = features.iter().map(|features| Sample { features, seconds: None }).collect();
    bundle.fine_tune("dense", &[Group { task: &task, samples: failures }]);
    assert_eq!(scores(&bundle, &task), None);
    assert!(matches!(evaluate(&bundle, &DATASET, &on("new")), Err(ModelError::Untrained(_))));

    fine_tune(&mut bundle, &task, (2, 8));
    assert_eq!((first_choice(&bundle, &task), scores(&bundle, &matmul("conv", 48, 41))), (Some((2, 8)), None));
    let samples = features[..2].iter().map(|features| Sample { features, seconds: Some(1.0) }).collect();
    bundle.fine_tune("dense", &[Group { task: &next, samples }]);
    assert_eq!(first_choice(&bundle, &task), Some((2, 8)));
}
