//! Lowered nests as text, and the rules that a schedule can break.

use foresee_program::{
    Annotation, BlockId, DType, DagBuilder, Isa, Machine, Plan, ReduceOp, Schedule, Step, Task, lower,
};

/// Stages: 0 x, 1 padded, 2 w, 3 conv, 4 scaled. A 1-D convolution of 13 positions and 5 to 20 channels.
fn task(prefix: &str) -> Task {
    let mut dag = DagBuilder::default();
    let x = dag.input(&format!("{prefix}x"), &[13, 5], DType::F32);
    let padded = dag.compute("padded", &[15, 5], |i| {
        i[0].clone().within(1, 14).select(x.at([i[0].clone() - 1, i[1].clone()]), 0.0)
    });
    let w = dag.constant("w", &[3, 5, 20], DType::F32);
    let conv = dag.reduce("conv", &[13, 20], ReduceOp::Sum, &[3, 5], |i, r| {
        padded.at([i[0].clone() + r[0].clone(), r[1].clone()]) * w.at([r[0].clone(), r[1].clone(), i[1].clone()])
    });
    let scaled = dag.compute("scaled", &[13, 20], |i| conv.at(i.to_vec()) * f32::NEG_INFINITY);
    Task::new("conv", Vec::new(), dag.finish(&[scaled]).unwrap())
}

fn split(stage: usize, iter: usize, length: i64) -> Step {
    Step::Split { stage, iter, lengths: vec![length], inner_first: true }
}

#[test]
fn tiles_with_tails_a_local_halo_and_packed_weights() {
    let steps = vec![
        split(4, 1, 16),
        split(4, 0, 4),
        Step::Reorder { stage: 4, order: vec![0, 2, 1, 3] },
        Step::Reorder { stage: 3, order: vec![2, 3, 0, 1] },
        Step::Annotate { stage: 3, iter: 3, annotation: Annotation::Vectorize },
        Step::Annotate { stage: 4, iter: 0, annotation: Annotation::Parallel },
        Step::ComputeAt { stage: 3, target: 4, iter: 1 },
        Step::ComputeAt { stage: 1, target: 4, iter: 0 },
        Step::Pack { stage: 2 },
    ];
    let nest = lower(&task(""), &Schedule::direct(steps)).unwrap();
    insta::assert_snapshot!(nest);
    let plan = Plan::new(&nest, BlockId(1), &Machine::generic(Isa::Avx2, 2));
    let tile = plan.tile.unwrap();
    assert_eq!((plan.lanes, tile.accumulators, tile.versions()), (8, 8, 4));
}

#[test]
fn a_broken_rule_is_named() {
    let cases = [
        (vec![split(3, 9, 2)], "has 4 loops, so no loop 9"),
        (vec![split(3, 0, 0)], "must be positive"),
        (vec![split(7, 0, 2)], "no stage 7"),
        (vec![Step::Reorder { stage: 3, order: vec![0, 0, 1, 2] }], "not an order of 4 loops"),
        (vec![Step::Fuse { stage: 3, iters: vec![1, 2] }], "cannot be fused"),
        (vec![Step::Annotate { stage: 3, iter: 2, annotation: Annotation::Parallel }], "cannot run in parallel"),
        (vec![Step::Inline { stage: 3 }], "cannot be inlined"),
        (vec![Step::Inline { stage: 4 }], "must stay at the top level"),
        (vec![Step::ComputeAt { stage: 1, target: 4, iter: 0 }], "\"conv\" reads it outside"),
        (vec![Step::FollowSplit { stage: 4, iter: 0, step: 0, parts: 1 }], "not an earlier split"),
        (vec![Step::Pack { stage: 0 }], "not a constant input"),
        (vec![Step::Prefetch { stage: 2 }], "must be packed"),
    ];
    let wrong: Vec<_> = cases
        .into_iter()
        .map(|(steps, words)| (lower(&task(""), &Schedule::direct(steps)).err().map(|error| error.to_string()), words))
        .filter(|(message, words)| !message.as_ref().is_some_and(|message| message.contains(words)))
        .collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn keys_ignore_names_and_never_change() {
    let restored: Task = serde_json::from_str(&serde_json::to_string(&task("other_")).unwrap()).unwrap();
    assert_eq!(restored.key(), task("").key());
    // Stored datasets refer to tasks by these.
    insta::assert_snapshot!(format!("{} {}", restored.key(), restored.core_key()));
}
