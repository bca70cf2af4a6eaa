//! Generated tasks: that numbers keep their meaning, and what the first 3,000 span.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use foresee_graph::{Network, generated};
use foresee_program::Task;

const COUNT: usize = 3000;

static NETWORKS: LazyLock<Vec<Network>> = LazyLock::new(|| {
    let network = |number| generated(number).unwrap_or_else(|error| panic!("number {number}: {error}"));
    (0..COUNT as u64).map(network).collect()
});

fn tasks() -> impl Iterator<Item = &'static Task> {
    NETWORKS.iter().map(|network| &network.tasks[0])
}

fn family(core: &str) -> impl Iterator<Item = &'static Task> {
    tasks().filter(move |task| task.core() == core)
}

fn core_shape(task: &Task) -> &[i64] {
    &task.core_stage().unwrap().shape
}

fn count_of(task: &Task, operator: &str) -> usize {
    task.ops().iter().filter(|it| *it == operator).count()
}

/// The time at 200 GFLOP/s or at 20 GB/s, whichever is longer.
fn milliseconds(task: &Task) -> f64 {
    let bytes: usize = task.inputs().chain(task.outputs()).map(|stage| stage.bytes()).sum();
    (task.flops() / 200e6).max(bytes as f64 / 20e6)
}

/// Datasets resume by number. These keys may change with the lowering, as those of every network do, but not with
/// the generator.
#[test]
fn numbers_keep_their_tasks() {
    let describe = |number| {
        let network = generated(number).unwrap();
        format!("{} {} {}", network.tasks[0].core(), network.tasks[0].key(), network.weight_bytes())
    };
    let expected = [
        "conv 0af93b7df54d9c97 5518696",
        "dense fe5e18bb0aa6e94d 12481376",
        "conv 1eef4599b6badebb 4569404",
        "depthwise_conv 198bd9001f304182 22862436",
        "conv 03016c2e4ca5c2d5 6006972",
        "depthwise_conv 88fcaf68565823ef 38050944",
        "norm 85bab52c29a2479f 50558812",
        "batch_matmul 884831fc90fb18bd 167645864",
    ];
    assert_eq!([0, 1, 2, 3, 4, 5, 2999, u64::MAX].map(describe), expected);
    let digest = tasks().fold(0u64, |digest, task| digest.rotate_left(1) ^ task.key().bits());
    assert_eq!(digest, 0x1b9f_e249_f499_21f4);
}

#[test]
fn each_network_is_one_wired_call() {
    for (number, network) in NETWORKS.iter().enumerate() {
        let ([task], [call]) = (&network.tasks[..], &network.calls[..]) else { panic!("number {number}") };
        assert_eq!(network.name, "generated");
        let sizes = call.inputs.iter().chain(&call.outputs).map(|id| network.tensors[id.0].elements);
        assert!(sizes.eq(task.inputs().chain(task.outputs()).map(|stage| stage.elements())), "number {number}");
        for id in &call.inputs {
            let is_port = network.inputs.iter().any(|port| port.tensor == *id);
            assert_ne!(is_port, network.tensors[id.0].constant.is_some(), "number {number}");
        }
        assert_eq!(call.outputs, [network.outputs[0].tensor], "number {number}");
        assert_eq!(network.guards.contains_key(&0), task.variants().len() > 1, "number {number}");
        assert_eq!(count_of(task, "Copy"), 0, "number {number} copies for a port's layout: {:?}", task.ops());
        assert!(task.dag().stages().iter().all(|stage| stage.bytes() <= 256_000_000), "number {number}");
        assert!((3_999_990..260_000_000).contains(&network.weight_bytes()), "number {number}");
    }
}

#[test]
fn families_have_their_shares() {
    let shares = BTreeMap::from([
        ("conv", 26.0),
        ("dense", 20.0),
        ("depthwise_conv", 12.0),
        ("batch_matmul", 9.0),
        ("elementwise", 6.0),
        ("grouped_conv", 5.0),
        // Those of the 5% that have gaps are a sum over patches, which counts as a pool.
        ("conv_transpose", 3.0),
        ("norm", 5.0),
        ("pool", 6.0),
        ("softmax", 4.0),
        ("reduce", 4.0),
    ]);
    assert!(tasks().all(|task| shares.contains_key(task.core())));
    for (core, wanted) in shares {
        let share = 100.0 * family(core).count() as f64 / COUNT as f64;
        assert!(share >= 2.5 && (share - wanted).abs() < 2.0, "{core} has {share}%");
    }
}

#[test]
fn nearly_all_tasks_are_distinct() {
    let distinct = tasks().map(Task::key).collect::<BTreeSet<_>>().len();
    assert!(distinct >= 2900, "{distinct}");
}

#[test]
fn most_tasks_are_short_and_a_few_are_huge() {
    let mut times: Vec<f64> = tasks().map(milliseconds).collect();
    times.sort_by(f64::total_cmp);
    let mean = times.iter().sum::<f64>() / COUNT as f64;
    let huge = times.iter().filter(|&&time| time >= 10.0).count();
    assert!((0.04..0.09).contains(&times[COUNT / 2]), "the median is {}", times[COUNT / 2]);
    assert!(mean < 1.5, "the mean is {mean}");
    assert!((40..=80).contains(&huge), "{huge} are huge");
    assert!(times[0] < 0.002 && times[COUNT - 1] < 42.0, "from {} to {}", times[0], times[COUNT - 1]);
}

#[test]
fn awkward_shapes_occur() {
    for core in ["conv", "depthwise_conv", "grouped_conv", "conv_transpose", "dense", "batch_matmul", "pool"] {
        let is_odd = |task: &&Task| core_shape(task).last().is_some_and(|&extent| extent > 1 && extent % 2 == 1);
        assert!(family(core).filter(is_odd).count() >= 3, "{core} lacks odd vector axes");
    }
    // Each has an axis for the batch and so many for the channels; a transposed one has two for each dimension.
    for (core, ranks) in [
        ("conv", [3, 4, 5]),
        ("depthwise_conv", [3, 4, 5]),
        ("grouped_conv", [4, 5, 6]),
        ("conv_transpose", [4, 6, 8]),
        ("pool", [3, 4, 5]),
    ] {
        for rank in ranks {
            assert!(family(core).any(|task| core_shape(task).len() == rank), "{core} lacks rank {rank}");
        }
    }
    assert!(family("dense").filter(|task| core_shape(task)[0] == 1).count() >= 30);
    assert!(family("dense").any(|task| task.inputs().any(|stage| stage.is_constant() && stage.bytes() > 100_000_000)));
}

#[test]
fn fusions_occur() {
    let fused = family("depthwise_conv").filter(|task| count_of(task, "Conv") == 2).count();
    let all = family("depthwise_conv").count();
    assert!((all / 3..2 * all / 3).contains(&fused), "{fused} of {all}");
    assert!(family("conv").filter(|task| task.variant("winograd4").is_some()).count() >= 50);
    for operator in ["Relu", "Clip", "Erf", "Gelu", "Sigmoid", "Add", "Mul"] {
        assert!(family("conv").any(|task| count_of(task, operator) > 0), "{operator}");
    }
    assert!(family("batch_matmul").any(|task| count_of(task, "Add") > 0));
}
