//! What holding out removes, and what a bundle may then claim.

use foresee_dataset::Dataset;
use foresee_models::{Bundle, Model, ModelError, TrainOptions};
use foresee_program::{Isa, Machine};

use crate::invented::*;

fn quickly(dataset: &Dataset, set: impl FnOnce(&mut TrainOptions)) -> Result<Bundle, ModelError> {
    trained(dataset, |options| {
        options.model = Some(Model::Gbdt);
        options.rounds = Some(2);
        set(options);
    })
}

fn other_processor(threads: usize) -> Machine {
    let mut other = Machine::generic(Isa::Avx2, threads);
    other.cpu = "Other".into();
    other
}

#[test]
fn twins_at_another_length_are_held_out_and_count_as_overlap() {
    let dataset = dataset(|writer| fill(writer, &machine(), "longer", &[(240, 80)], DENSE_FAVOURITE));
    let bundle = quickly(&dataset, |it| it.hold_out = vec!["new".into()]).unwrap();
    assert_eq!((bundle.training().records, bundle.stored_tasks().count()), (300, 10));
    assert_eq!(bundle.training().held_out, ["new"]);

    let overlap = evaluate(&quickly(&DATASET, |_| ()).unwrap(), &dataset, &on("longer")).unwrap().overlap;
    assert_eq!([overlap.tasks, overlap.core_tasks, overlap.twin_tasks], [0, 0, 2]);
}

#[test]
fn what_a_parent_or_an_experience_saw_is_not_claimed() {
    let child = |parent: &Bundle| {
        let set = |it: &mut TrainOptions| {
            it.init = Some(parent.clone());
            it.hold_out = vec!["new".into()];
        };
        quickly(&DATASET, set).unwrap()
    };
    let of_seeing_parent = child(&quickly(&DATASET, |_| ()).unwrap());
    assert!(of_seeing_parent.training().held_out.is_empty());
    assert_eq!(of_seeing_parent.stored_tasks().count(), 10);

    let mut bundle = child(&PRETRAINED[0]);
    fine_tune(&mut bundle, &matmul("dense", 48, 40), DENSE_FAVOURITE);
    assert_eq!(bundle.training().held_out, ["new"]);
    bundle.learn_from(&DATASET, &[&matmul("dense", 48, 40)], &machine(), &NoCompiler);
    assert!(bundle.training().held_out.is_empty());
}

#[test]
fn a_manifest_without_twin_keys_gets_them_from_its_stored_schedules() {
    let folder = tempfile::tempdir().unwrap();
    PRETRAINED[0].save(folder.path()).unwrap();
    let path = folder.path().join("manifest.json");
    let mut manifest: serde_json::Value = serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap();
    let required = ["records", "networks", "held_out", "tasks", "core_keys", "seed"];
    manifest["training"].as_object_mut().unwrap().retain(|key, _| required.contains(&key.as_str()));
    std::fs::write(&path, manifest.to_string()).unwrap();

    let bundle = Bundle::load(folder.path()).unwrap();
    assert!(bundle.training().has_seen_twin_of(&matmul("dense", 7, 96)));
    assert!(!bundle.training().has_seen_twin_of(&matmul("dense", 7, 80)));
    assert_eq!(bundle.training().processors, PRETRAINED[0].training().processors);
}

#[test]
fn a_processor_is_held_out_at_every_thread_count() {
    let dataset = dataset(|writer| {
        fill(writer, &other_processor(1), "small", &[(24, 40)], DENSE_FAVOURITE);
        fill(writer, &other_processor(2), "small", &[(24, 40)], DENSE_FAVOURITE);
    });
    let without = |held: &str, machine: &str, init: Option<Bundle>| {
        quickly(&dataset, |it| {
            it.hold_out_machines = vec![held.into()];
            it.machine = Some(machine.into());
            it.init = init;
        })
    };
    let bundle = without(&other_processor(1).key().0, "all", None).unwrap();
    assert_eq!(bundle.training().records, DATASET.records().len());
    assert_eq!(Vec::from_iter(&bundle.training().held_out_processors), ["Other (L1 32 KB, L2 512 KB)"]);
    assert!(bundle.stored_tasks().all(|(_, on)| *on == machine()));

    let parent = quickly(&dataset, |it| it.machine = Some("all".into())).unwrap();
    assert!(without("Other", "all", Some(parent)).unwrap().training().held_out_processors.is_empty());
    assert!(matches!(without("power9", "all", None), Err(ModelError::UnknownMachine { .. })));
    assert!(matches!(without("Other", "2 threads", None), Err(ModelError::OnlyHeldOutProcessors(_))));
}

#[test]
fn a_namesake_with_other_caches_is_another_processor() {
    let mut successor = other_processor(2);
    successor.l2_bytes *= 2;
    let dataset = dataset(|writer| {
        fill(writer, &other_processor(2), "small", &[(24, 40)], DENSE_FAVOURITE);
        fill(writer, &successor, "small", &[(24, 40)], DENSE_FAVOURITE);
    });
    let seen_without = |held: String| {
        let bundle = quickly(&dataset, |it| {
            it.hold_out_machines = vec![held];
            it.machine = Some("all".into());
        });
        bundle.unwrap().training().processors.clone()
    };
    assert!(seen_without(successor.key().0).contains(&other_processor(1).processor()));
    assert!(!seen_without(successor.processor()).contains(&successor.processor()));
    assert_eq!(Vec::from_iter(seen_without("Other".into())), [machine().processor()]);
}
