//! Columns against values worked out from the loops.

mod common;

use std::collections::HashSet;

use common::{dense, values};
use foresee_featurize::{Definition, Features, Schema};
use foresee_program::{Annotation, DType, DagBuilder, Isa, Machine, ReduceOp, Schedule, Step, Task, lower};
use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;

fn machine() -> Machine {
    Machine::generic(Isa::Avx2, 2)
}

fn split(stage: usize, iter: usize, length: i64) -> Step {
    Step::Split { stage, iter, lengths: vec![length], inner_first: true }
}

fn annotate(stage: usize, iter: usize, annotation: Annotation) -> Step {
    Step::Annotate { stage, iter, annotation }
}

/// Computes the product a tile at a time, inside the parallel loop over the output's tiles.
fn tiled(rows: i64, columns: i64, pack: bool) -> Schedule {
    let mut steps = vec![
        split(4, 1, columns),
        split(4, 0, rows),
        Step::Reorder { stage: 4, order: vec![2, 0, 1, 3] },
        Step::Reorder { stage: 2, order: vec![2, 0, 1] },
        Step::ComputeAt { stage: 2, target: 4, iter: 1 },
        annotate(4, 0, Annotation::Parallel),
        annotate(4, 3, Annotation::Vectorize),
        annotate(2, 2, Annotation::Vectorize),
    ];
    steps.extend(pack.then_some(Step::Pack { stage: 1 }));
    Schedule::direct(steps)
}

/// Checks one row, and reports every column that is off.
#[track_caller]
fn check(task: &Task, schedule: &Schedule, row: usize, raw: &[(&str, f32)], magnitudes: &[(&str, f32)]) {
    let features = Definition::default().featurize_schedule(task, schedule, &machine()).unwrap();
    let raw = raw.iter().map(|&(name, expected)| (name, values(&features, name)[row], expected));
    let magnitudes =
        magnitudes.iter().map(|&(name, expected)| (name, values(&features, name)[row].exp2() - 1.0, expected));
    let wrong: Vec<_> =
        raw.chain(magnitudes).filter(|(_, found, expected)| (found - expected).abs() > 1e-3 * expected).collect();
    assert!(wrong.is_empty(), "(column, found, expected): {wrong:?}");
}

#[test]
fn the_schema_names_each_column_once() {
    let columns = Schema::current().columns;
    assert_eq!(columns.iter().collect::<HashSet<_>>().len(), Features::WIDTH);
    assert_eq!((columns.len(), columns[163].as_str()), (Features::WIDTH, "auto_unroll_max_step"));
}

#[test]
fn ansor_columns_of_a_plain_product() {
    let iterations = 8.0 * 32.0 * 64.0;
    let kinds = [("B0.acc_type.kReadWrite", 1.0), ("B1.reuse_type.kLoopMultipleRead", 1.0), ("B3.acc_type.kRead", 0.0)];
    let magnitudes = [
        ("float_mad", iterations),
        ("float_addsub", iterations),
        ("float_mul", iterations),
        ("outer_prod", iterations),
        ("num_loops", 3.0),
        ("vec_num", 0.0),
        ("alloc_size", 8.0 * 32.0 * 4.0),
        ("B0.reuse_ct", 64.0),
        ("B0.stride", 0.0),
        ("B1.unique_bytes", 8.0 * 64.0 * 4.0),
        ("B1.reuse_dis_iter", 64.0),
        ("B1.reuse_dis_bytes", 4.0 + 256.0 + 256.0),
        ("B2.bytes", iterations * 4.0),
        ("B2.lines", iterations / 16.0),
        ("B2.unique_lines", 32.0 * 4.0),
        ("B2.reuse_ct", 8.0),
        ("B2.stride", 1.0),
    ];
    check(&dense(8, 32, 64), &Schedule::direct(Vec::new()), 1, &kinds, &magnitudes);
}

#[test]
fn a_register_tile_shares_its_loads() {
    let raw = [
        ("lanes_used", 1.0),
        ("accumulators_over_registers", 12.0 / 16.0),
        ("tile_width", 2.0),
        ("thread_balance", 0.75),
        ("tail_share", 0.0),
        ("packed", 1.0),
        ("roofline.dominant", 1.0),
        ("vec_type.kPosInnerSpatial", 1.0),
        ("parallel_type.kPosOuterSpatial", 1.0),
    ];
    let magnitudes = [
        ("fma_chains", 12.0),
        ("live_over_registers", 15.0 / 16.0),
        ("accumulate_length", 128.0),
        ("accumulate_passes", 1.0),
        ("per_run.arithmetic", 1.0),
        ("per_run.vector_loads", 2.0 / 12.0),
        ("per_run.scalar_loads", 6.0 / 12.0),
        ("per_run.gathered_loads", 0.0),
        ("per_run.spills", 0.0),
        ("chunks_over_threads", 1.5),
        ("recomputation", 1.0),
        ("constant_run", 48.0 * 128.0 / 16.0),
    ];
    check(&dense(96, 48, 128), &tiled(6, 16, true), 1, &raw, &magnitudes);
}

#[test]
fn poor_tiles_show_gathers_spills_tails_and_idle_lanes() {
    let task = dense(96, 48, 128);
    check(&task, &tiled(6, 16, false), 1, &[("packed", 0.0)], &[("per_run.gathered_loads", 16.0 / 12.0)]);
    check(&task, &tiled(12, 16, true), 1, &[], &[("per_run.spills", 11.0 / 24.0)]);
    check(&task, &tiled(6, 4, true), 1, &[("lanes_used", 0.5)], &[]);
    check(&task, &tiled(5, 16, true), 1, &[("tail_share", 0.04), ("tile_versions", 2.0)], &[]);
}

#[test]
fn a_loop_order_that_overflows_a_cache_fetches_again() {
    // Each of the 64 rows walks 256 KiB of weights, which fit the second level only.
    let weights = 256.0 * 1024.0;
    let rest = 2.0 * 64.0 * 1024.0;
    let refetches = [("l1_refetch", (64.0 * weights + rest) / (weights + rest)), ("l2_refetch", 1.0)];
    check(&dense(64, 256, 256), &Schedule::direct(Vec::new()), 1, &[("constant_share", 2.0 / 3.0)], &refetches);
}

/// Stages: 0 data, 1 padded data, 2 a window of 3 over it.
fn padded_window(length: i64) -> Task {
    let mut dag = DagBuilder::default();
    let x = dag.input("x", &[length], DType::F32);
    let padded = dag
        .compute("padded", &[length + 2], |i| i[0].clone().within(1, length + 1).select(x.at([i[0].clone() - 1]), 0.0));
    let y = dag.reduce("y", &[length], ReduceOp::Max, &[3], |i, k| padded.at([i[0].clone() + k[0].clone()]));
    Task::new("pool", Vec::new(), dag.finish(&[y]).unwrap())
}

#[test]
fn padding_costs_selects_when_inlined_and_recomputation_when_tiled() {
    let task = padded_window(64);
    check(&task, &Schedule::direct(vec![Step::Inline { stage: 1 }]), 0, &[], &[("per_run.selects", 1.0)]);
    let tiled = Schedule::direct(vec![split(2, 0, 2), Step::ComputeAt { stage: 1, target: 2, iter: 0 }]);
    check(&task, &tiled, 0, &[], &[("per_run.selects", 0.0)]);
    check(&task, &tiled, 1, &[("nested", 1.0)], &[("recomputation", 32.0 * 4.0 / 66.0), ("alloc_outer_prod", 32.0)]);
}

#[test]
fn footprints_follow_stencils_strides_and_divisions() {
    let mut dag = DagBuilder::default();
    let [a, b, c] = ["a", "b", "c"].map(|name| dag.input(name, &[4096], DType::F32));
    let y = dag.compute("y", &[64], |i| {
        let i = || i[0].clone();
        a.at([i()]) + a.at([i() + 2]) + b.at([i() * 32]) + c.at([i() / 4])
    });
    let task = Task::new("elementwise", Vec::new(), dag.finish(&[y]).unwrap());
    let features = Definition::default().featurize_schedule(&task, &Schedule::direct(Vec::new()), &machine()).unwrap();
    let read = |buffer, name| (values(&features, &format!("B{buffer}.{name}"))[0].exp2() - 1.0).round() as i64;
    let mut found: Vec<_> = (0..4).map(|buffer| (read(buffer, "unique_bytes"), read(buffer, "unique_lines"))).collect();
    found.sort();
    assert_eq!(found, [(16 * 4, 1), (64 * 4, 4), (64 * 4, 64), (66 * 4, 5)]);
}

#[test]
fn the_roofline_prefers_the_sound_tile() {
    let task = dense(96, 256, 256);
    let seconds = |schedule: &Schedule| Definition::default().roofline(&lower(&task, schedule).unwrap(), &machine());
    let sound = seconds(&tiled(6, 16, true));
    let peak = task.flops() / (2.0 * 32.0 * 3e9);
    assert!(peak < sound && sound < 2.0 * peak, "{sound} against {peak}");
    for poor in [tiled(6, 16, false), tiled(1, 8, true), tiled(6, 4, true), tiled(16, 16, true), tiled(48, 64, true)] {
        assert!(seconds(&poor) > 1.2 * sound, "{poor:?}");
    }
    assert!(seconds(&Schedule::direct(Vec::new())) > 20.0 * sound);
}

/// Splits, reorders, fuses and annotates a stage that has `loops` loops.
fn shuffle_loops(rng: &mut Pcg64Mcg, stage: usize, mut loops: usize, steps: &mut Vec<Step>) -> usize {
    for _ in 0..rng.random_range(0..4) {
        if loops > 1 && rng.random_bool(0.25) {
            steps.push(Step::Fuse { stage, iters: vec![0, 1] });
            loops -= 1;
        } else {
            steps.push(split(stage, rng.random_range(0..loops), rng.random_range(1..20)));
            loops += 1;
        }
    }
    let mut order: Vec<usize> = (0..loops).collect();
    order.shuffle(rng);
    steps.push(Step::Reorder { stage, order });
    steps.push(Step::AutoUnroll { stage, iter: 0, limit: rng.random_range(0..100) });
    steps.extend(rng.random_bool(0.5).then(|| annotate(stage, loops - 1, Annotation::Vectorize)));
    steps.extend(rng.random_bool(0.3).then(|| annotate(stage, 0, Annotation::Parallel)));
    loops
}

#[test]
fn random_schedules_give_finite_rows_in_order() {
    let mut rng = Pcg64Mcg::seed_from_u64(1);
    let mut lowered = 0;
    for (task, inner, outer) in
        [(dense(13, 37, 29), (2, 3), (4, 2)), (dense(1, 1, 1), (2, 3), (4, 2)), (padded_window(23), (1, 1), (2, 2))]
    {
        let random = |_| {
            let mut steps = Vec::new();
            shuffle_loops(&mut rng, inner.0, inner.1, &mut steps);
            let loops = shuffle_loops(&mut rng, outer.0, outer.1, &mut steps);
            let iter = rng.random_range(0..loops + 1);
            steps.extend((iter < loops).then_some(Step::ComputeAt { stage: inner.0, target: outer.0, iter }));
            Schedule::direct(steps)
        };
        let schedules: Vec<Schedule> = (0..600).map(random).collect();
        for (schedule, features) in
            schedules.iter().zip(Definition::default().featurize_all(&task, &schedules, &machine()))
        {
            assert_eq!(features, Definition::default().featurize_schedule(&task, schedule, &machine()), "{schedule:?}");
            let Ok(features) = features else { continue };
            lowered += 1;
            assert_eq!(features.values().len(), 2 * Features::WIDTH);
            assert!(features.values().iter().all(|value| value.abs() < 100.0), "{schedule:?}");
            assert!(features.efficiency() > 0.0 && features.efficiency() < 2.0, "{schedule:?}");
        }
    }
    assert!(lowered > 500, "{lowered}");
}

#[test]
fn a_cast_is_counted_lane_by_lane_as_it_is_emitted() {
    let mut dag = DagBuilder::default();
    let n = dag.input("n", &[4096], DType::I64);
    let y = dag.compute("y", &[4096], |i| n.at(i.to_vec()).cast(DType::F32));
    let task = Task::new("elementwise", Vec::new(), dag.finish(&[y]).unwrap());
    let schedule = Schedule::direct(vec![annotate(1, 0, Annotation::Vectorize)]);
    let by_lane = ["per_run.lane_steps", "per_run.gathered_loads", "per_run.arithmetic"].map(|name| (name, 8.0));
    check(&task, &schedule, 0, &[("per_run.vector_loads", 0.0)], &by_lane);

    // Definition 4 takes them for one vector, and bundles of that definition rely on it.
    let old = Definition::Version4.featurize_schedule(&task, &schedule, &machine()).unwrap();
    assert_eq!([values(&old, "per_run.vector_loads"), values(&old, "per_run.lane_steps")], [[1.0], [0.0]]);
}
