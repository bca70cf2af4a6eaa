//! Tasks that no task file defines.

use crate::fuzz::{damage_value, featurized};
use crate::sample::sample;
use crate::written::Place;
use foresee_dataset::Dataset;
use foresee_program::{Task, lower};
use foresee_tenset::{ImportError, ImportOptions, Reason};
use rand::SeedableRng;
use serde_json::{Value, json};

/// The key of a network's task with these shapes or sizes.
pub fn key(mut sizes: Value) -> String {
    sizes.as_array_mut().unwrap().insert(0, json!("0123456789abcdef0123456789abcdef"));
    sizes.to_string()
}

/// A record whose steps mark each stage as in `outline`: `i` an input, `e` elementwise and `r` a reduction.
/// It splits loop `split[0]` of the first reduction, which it says has the extent `split[1]`.
fn record(sizes: &Value, outline: &str, split: [i64; 2]) -> String {
    let mut steps = vec![json!(["SP", outline.find('r'), split[0], split[1], [1], 1])];
    for (stage, role) in outline.chars().enumerate() {
        match role {
            'e' => steps.push(json!(["CR", stage])),
            'r' => steps.push(json!(["PR", stage, 0, "auto_unroll_max_step$16"])),
            _ => {}
        }
    }
    format!("{}\n", json!({"i": [[key(sizes.clone()), "llvm"], [[], steps]], "r": [[0.01], 0, 0.3, 1], "v": "v0.6"}))
}

fn is_inferred(task: &Task) -> bool {
    task.ops().iter().all(|op| op.starts_with("inferred:"))
}

/// Shapes, an outline, a split, and the operators that they stand for.
fn cases() -> Vec<(Value, &'static str, [i64; 2], &'static str)> {
    vec![
        (json!([[4, 8], [6, 8], [6], [4, 6]]), "iiriee", [2, 8], "dense: dense add relu"),
        (json!([4, 8, 6, 8, 6, 4, 6]), "iirie", [2, 8], "dense: dense add"),
        (json!([[4, 8], [8, 6], [4, 6]]), "iir", [1, 6], "dense: dense"),
        (json!([[2, 4, 8], [2, 6, 8], [2, 4, 6]]), "iiree", [3, 8], "batch_matmul: batch_matmul constant multiply"),
        (json!([[1, 3, 23, 23], [8, 3, 7, 7], [1, 8, 6, 6]]), "ieir", [4, 3], "conv: pad conv"),
        (json!([[1, 9, 9, 8], [1, 9, 9, 4], [1, 1, 4, 8], [1, 9, 9, 8]]), "iieire", [6, 4], "conv: pad conv add"),
        (json!([1, 9, 9, 4, 3, 3, 4, 8, 8, 8, 1, 5, 5, 8]), "ieirieie", [4, 3], "conv: pad conv multiply add"),
        (json!([[1, 8, 9, 9], [16, 2, 3, 3], [1, 16, 9, 9]]), "ieir", [4, 2], "grouped_conv: pad conv"),
        (json!([[1, 9, 9, 8], [3, 3, 8, 1], [1, 5, 5, 8]]), "ieir", [4, 3], "depthwise_conv: pad depthwise_conv"),
        (json!([[1, 4, 9, 9], [4, 2, 5, 5], [1, 8, 9, 9]]), "ieir", [4, 5], "depthwise_conv: pad depthwise_conv"),
        (json!([[1, 4, 8, 8], [1, 4, 4, 4]]), "ir", [4, 2], "pool: pool"),
        (json!([[1, 8, 8, 6], [1, 8, 8, 6]]), "iere", [4, 5], "pool: pad pool divide"),
        (json!([[4, 8], [4, 8]]), "irere", [1, 8], "softmax: softmax_max softmax_exp softmax_sum softmax"),
        (json!([4, 8, 4, 1]), "ire", [2, 8], "reduce: sum divide"),
    ]
}

#[test]
fn each_operator_is_rebuilt_from_its_shapes_and_marked() {
    for (sizes, outline, split, expected) in cases() {
        let place = Place::new();
        place.write("measure_records/box/net.json", record(&sizes, outline, split));
        let summary = place.import().unwrap_or_else(|error| panic!("{expected}: {error}"));
        assert_eq!((summary.inferred_tasks, summary.inferred_records), (1, 1));
        let data = place.dataset();
        let task = data.task(data.records()[0].task).unwrap();
        assert!(is_inferred(task));
        assert_eq!(format!("{}: {}", task.core(), task.ops().join(" ").replace("inferred:", "")), expected);
        let network = &data.networks_called("net", &foresee_dataset::NoCompiler).unwrap()[0];
        assert_eq!((network.name.as_str(), &network.tasks[..]), ("net[inferred]@llvm", &[(task.key(), 1)][..]));
    }
}

#[test]
fn a_task_is_taken_only_if_its_records_replay() {
    let sizes = json!([[4, 8], [6, 8], [4, 6]]);
    let fitting = record(&sizes, "iir", [2, 8]);
    let misfit = record(&sizes, "iir", [2, 9]);
    let refused = [
        (misfit.clone(), "do not replay"),
        (fitting.clone() + &misfit, "do not replay"),
        (record(&sizes, "iirr", [2, 8]), "no known operator"),
        (record(&json!([[4, 8], [6, 7], [4, 6]]), "iir", [2, 8]), "no known operator"),
        (record(&json!([]), "iir", [2, 8]), "not a hash followed by shapes"),
    ];
    let place = Place::new();
    for (log, cause) in refused {
        place.write("measure_records/box/net.json", log);
        let message = place.import().unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
    place.write("measure_records/box/net.json", misfit + &fitting.repeat(20));
    let summary = place.import().unwrap();
    assert_eq!((summary.records, summary.by_reason[&Reason::InvalidSchedule].count), (20, 1));
}

#[test]
fn damaged_shapes_give_tasks_or_rejections() {
    let rng = &mut rand_pcg::Pcg64Mcg::seed_from_u64(3);
    let mut lines = Vec::new();
    for (sizes, outline, split, _) in cases() {
        for round in 0..200 {
            let mut sizes = sizes.clone();
            (0..=round % 3).for_each(|_| damage_value(&mut sizes, rng));
            // Damage turns a list that it has emptied into a number.
            lines.extend(sizes.is_array().then(|| record(&sizes, outline, split)));
        }
    }
    let place = Place::new();
    place.write("measure_records/box/net.json", lines.concat());
    let summary = place.import().unwrap();
    assert_eq!(featurized(&place) + summary.rejected, lines.len());
}

#[test]
#[ignore = "reads ../shared"]
fn a_published_log_of_mobilenet_imports() -> Result<(), ImportError> {
    let place = Place::new();
    let log = sample("../logs/measure_records/a100/mobilenet.json.gz");
    let summary = place.import_from(log.to_str().unwrap(), &ImportOptions::default())?;
    assert_eq!((summary.inferred_tasks, summary.inferred_records), (33, 3136), "{summary:#?}");
    assert_eq!(featurized(&place), 3136);

    let all = place.import_from(sample("../logs").to_str().unwrap(), &ImportOptions::default())?;
    assert_eq!((all.records, all.added, all.rejected), (9136, 6000, 0), "{all:#?}");
    Ok(())
}

/// The sample's programs, imported with its task files or without.
fn sample_dataset(with_tasks: bool) -> Dataset {
    let place = Place::new();
    for folder in ["measure_records/epyc-zen3", "to_measure_programs"] {
        for entry in std::fs::read_dir(sample("dataset").join(folder)).unwrap() {
            let path = entry.unwrap().path();
            place.write(&format!("{folder}/{}", path.file_name().unwrap().display()), std::fs::read(&path).unwrap());
        }
    }
    let mut options = ImportOptions::default();
    options.untimed = true;
    options.task_files.extend(with_tasks.then(|| sample("dataset/network_info/all_tasks.pkl")));
    let summary = place.import_from("source", &options).unwrap();
    assert_eq!(summary.records, 503, "{summary:#?}");
    place.dataset()
}

#[test]
#[ignore = "reads ../shared"]
fn the_samples_inferred_tasks_have_the_loops_of_its_defined_ones() {
    let defined = sample_dataset(true);
    let inferred = sample_dataset(false);
    let mut differing = std::collections::BTreeMap::<String, usize>::new();
    for (ours, theirs) in inferred.records().iter().zip(defined.records()) {
        let own = inferred.task(ours.task).unwrap();
        let real = defined.task(theirs.task).unwrap();
        assert!(is_inferred(own) && !is_inferred(real));
        assert_eq!((own.core_key(), &ours.schedule), (real.core_key(), &theirs.schedule), "{:?}", real.ops());
        let loops = |task: &Task| -> Vec<Vec<i64>> {
            let nest = lower(task, &ours.schedule).unwrap();
            nest.blocks.iter().map(|block| block.loops.iter().map(|it| it.extent).collect()).collect()
        };
        if loops(own) != loops(real) {
            *differing.entry(real.ops().join(" ")).or_default() += 1;
        }
    }
    assert!(differing.is_empty(), "{differing:#?}");
}
