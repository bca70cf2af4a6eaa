//! Scores in parts.

use foresee_models::Part;

use crate::invented::*;

fn total(parts: &[Part]) -> f64 {
    parts.iter().map(|part| part.value).sum()
}

#[test]
fn the_parts_of_every_kind_of_bundle_add_up_to_its_score() {
    let task = matmul("dense", 48, 40);
    let programs = features(&task);
    for bundle in &*PRETRAINED {
        let mut bundle = bundle.clone();
        fine_tune(&mut bundle, &task, (6, 24));
        let scores = scores(&bundle, &task).unwrap();
        let [first, last] = [0, 28].map(|n| bundle.break_down(&task, &programs[n]).unwrap());
        for (breakdown, score) in [(first.less(&last), scores[0] - scores[28]), (first, scores[0]), (last, scores[28])]
        {
            for sum in [breakdown.score, total(&breakdown.parts), total(&breakdown.layers)] {
                assert!((sum - f64::from(score)).abs() < 1e-4, "{}: {sum} for {score}", bundle.model());
            }
            assert!(breakdown.parts.len() > 10 && breakdown.layers.last().unwrap().name == "online trees");
        }
    }
}

#[test]
fn only_what_differs_within_a_task_is_important() {
    let task = matmul("dense", 48, 40);
    let programs = features(&task);
    let varied = PRETRAINED[2].importances(&[(&task, programs.clone())]);
    assert!(varied[0].value > 0.01 && varied.iter().all(|part| !part.name.starts_with("gpu.")), "{varied:?}");
    assert_eq!(PRETRAINED[2].importances(&[(&task, vec![programs[0].clone(); 2])]), []);
}
