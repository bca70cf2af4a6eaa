//! Generated tasks, probes, and adding a processor to a dataset.

use crate::support::Place;
use foresee_dataset::{Dataset, Origin, Record};
use foresee_program::Machine;
use std::collections::HashSet;

#[test]
fn generated_tasks_need_no_network_and_a_larger_number_resumes() {
    let place = Place::new();
    assert_eq!(place.json("dataset build --generate 2 --per-task 4 -o data")["records"], 8);
    let more = place.json("dataset build mlp.onnx --generate 3 --per-task 4 -o data");
    assert_eq!([&more["tasks"], &more["measured"], &more["failed"]], [5, 12, 0]);

    let dataset = Dataset::open(place.path("data")).unwrap();
    assert!(dataset.records().iter().all(|record| record.measurement.measured_at.is_some()));
    assert!(dataset.records().iter().any(|record| record.measurement.uncertainty.is_some()));
    assert_eq!(dataset.networks()[0].weight_bytes, Some(foresee_graph::generated(0).unwrap().weight_bytes()));
    assert_eq!(place.json("dataset info data")["networks"].as_array().unwrap().len(), 2);
    assert!(dataset.machines()[0].probes.is_some_and(|probes| probes.memory_gbs > 0.0));
    assert!(place.json("doctor")["machine"]["probes"]["arithmetic_gflops"].as_f64() > Some(0.0));
}

#[test]
fn contributors_time_one_panel_and_tasks_of_their_own() {
    let place = Place::new();
    let contribute = |options: &str| place.json(&format!("dataset contribute --panel 1 --tasks 1 {options} -o data"));
    let narrowest = format!("--isa {}", foresee_measure::host_isas().pop().unwrap()).to_lowercase();
    assert_eq!(contribute(&format!("{narrowest} --threads 1 --time 0s"))["interrupted"], true);
    for threads in [1, 2] {
        assert_eq!(contribute(&format!("{narrowest} --threads {threads}"))["failed"], 0);
    }
    // Another guide would draw another panel.
    assert_eq!(contribute(&format!("{narrowest} --threads 1 --cost-model scratch"))["measured"], 0);

    let dataset = Dataset::open(place.path("data")).unwrap();
    let programs = |machine: &Machine| -> HashSet<_> {
        let own = dataset.records().iter().filter(|record| record.machine == machine.key());
        own.map(|Record { task, schedule, .. }| (task, schedule)).collect()
    };
    let [one, other] = [0, 1].map(|n| programs(&dataset.machines()[n]));
    let panel = dataset.tasks()[0].key();
    let common: Vec<_> = one.intersection(&other).collect();
    assert!(common.len() > 3 && common.iter().all(|program| *program.0 == panel));
    assert!(one.symmetric_difference(&other).all(|program| *program.0 != panel));
    assert_eq!(dataset.tasks().len(), 3);
}

#[test]
fn each_way_of_sampling_measures_its_own_kind_of_program() {
    let place = Place::new();
    let origins = |programs: &str| {
        place.json(&format!("dataset build conv.onnx --per-task 6 --programs {programs} -o {programs}"));
        let dataset = Dataset::open(place.path(programs)).unwrap();
        let count = |origin| dataset.records().iter().filter(|record| record.origin == origin).count();
        [Origin::Default, Origin::Random, Origin::Search].map(|origin| count(origin) / dataset.tasks().len())
    };
    assert_eq!(origins("random"), [1, 5, 0]);
    assert!(origins("searched")[2] >= 4 && origins("unsure")[2] >= 1);
}
