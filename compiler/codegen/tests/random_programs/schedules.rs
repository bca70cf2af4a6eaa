//! Schedules of arbitrary steps, far from any that the search space holds.

use foresee_program::{Annotation, Machine, Schedule, Step, Task, lower_for};
use rand::Rng;
use rand::seq::{IndexedRandom, SliceRandom};

pub const STEP_KINDS: usize = 16;

fn random_step(kind: usize, stages: usize, steps: usize, on_gpu: bool, rng: &mut impl Rng) -> Step {
    let (stage, other) = (rng.random_range(0..stages), rng.random_range(0..stages));
    let iter = rng.random_range(0..12usize).saturating_sub(rng.random_range(0..4));
    let step = rng.random_range(0..=steps);
    let annotations = [Annotation::Unroll, Annotation::Vectorize, Annotation::Vectorize, Annotation::Parallel];
    let bindings =
        [Annotation::BlockX, Annotation::ThreadX, Annotation::ThreadX, Annotation::ThreadY, Annotation::VirtualThread];
    let annotations = if on_gpu { [&annotations[..2], &bindings].concat() } else { annotations.to_vec() };
    match kind {
        0 => {
            let lengths = (0..rng.random_range(1..=2)).map(|_| *[1, 2, 3, 4, 5, 8, 16].choose(rng).unwrap()).collect();
            Step::Split { stage, iter, lengths, inner_first: rng.random_bool(0.7) }
        }
        1 => Step::FollowSplit { stage, iter, step, parts: rng.random_range(1..=2) },
        2 => Step::FollowFusedSplit { stage, iter, steps: vec![step], level: 0, as_factor: rng.random() },
        3 => {
            let mut order: Vec<usize> = (0..=iter).collect();
            order.shuffle(rng);
            Step::Reorder { stage, order }
        }
        4 => Step::Fuse { stage, iters: (iter..iter + rng.random_range(2..=3)).collect() },
        5 => Step::Annotate { stage, iter, annotation: *annotations.choose(rng).unwrap() },
        6 => Step::AutoUnroll { stage, iter: 0, limit: *[4, 16].choose(rng).unwrap() },
        7 => Step::AlignStorage { stage, iter, factor: 8, offset: rng.random_range(0..8) },
        8 => Step::ComputeAt { stage, target: other, iter },
        9 => Step::Inline { stage },
        10 => Step::ComputeRoot { stage },
        11 => Step::CacheRead { stage, scope: "local".into(), readers: vec![other] },
        12 => Step::CacheWrite { stage, scope: "local".into() },
        13 => Step::Rfactor { stage, iter, position: rng.random_range(0..3) },
        14 => Step::Pack { stage },
        _ => Step::Prefetch { stage },
    }
}

/// Appends `count` steps to `schedule`, keeping each only if the result still runs on the machine.
pub fn extend(
    (task, machine): (&Task, &Machine),
    mut schedule: Schedule,
    count: usize,
    used: &mut [usize; STEP_KINDS],
    rng: &mut impl Rng,
) -> Schedule {
    for _ in 0..count {
        let kind =
            if rng.random_bool(0.5) { *[0, 3, 5, 8].choose(rng).unwrap() } else { rng.random_range(0..STEP_KINDS) };
        for _ in 0..60 {
            schedule.steps.push(random_step(
                kind,
                task.dag().stages().len() + 3,
                schedule.steps.len(),
                machine.gpu.is_some(),
                rng,
            ));
            if lower_for(task, &schedule, machine).is_ok() {
                used[kind] += 1;
                break;
            }
            schedule.steps.pop();
        }
    }
    schedule
}
