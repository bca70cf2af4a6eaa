//! The sample's 503 programs beside what TVM printed and computed for them.

use crate::fuzz::{damage_value, featurized};
use crate::written::Place;
use foresee_dataset::{Dataset, Record};
use foresee_featurize::{Definition, Features, Schema};
use foresee_measure::{Batch, Compiler, LocalMeasurer, Measurer, host_machine};
use foresee_program::{Annotation, BlockId, Nest, Place as Inside, lower};
use foresee_tenset::{ImportOptions, import};
use rand::SeedableRng;
use serde::Deserialize;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

pub fn sample(name: &str) -> PathBuf {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/tenset").join(name);
    assert!(path.exists(), "{} is missing", path.display());
    path
}

#[derive(Deserialize)]
struct Expected {
    file: String,
    line: usize,
    program: String,
    features: Vec<Vec<f32>>,
}

/// The imported sample, and what TVM says of each record.
fn imported() -> (Dataset, Vec<Expected>) {
    let folder = tempfile::tempdir().unwrap();
    let mut options = ImportOptions::default();
    options.untimed = true;
    let summary = import(&sample(""), folder.path(), &options, &false.into(), &mut |_| {}).unwrap();
    assert_eq!((summary.tasks, summary.networks, summary.records), (50, 4, 503), "{summary:#?}");
    let text = Command::new("gzip").arg("-dc").arg(sample("expected.jsonl.gz")).output().unwrap().stdout;
    let mut expected: Vec<Expected> =
        serde_json::Deserializer::from_slice(&text).into_iter().map(Result::unwrap).collect();
    expected.sort_by_key(|it| (it.file.clone(), it.line));
    assert_eq!(expected.len(), 503);
    (Dataset::open(folder.path()).unwrap(), expected)
}

fn nest(data: &Dataset, record: &Record) -> Nest {
    lower(data.task(record.task).unwrap(), &record.schedule).unwrap()
}

/// The loops around a statement by their annotations and extents. TVM leaves out an extent that it cannot print.
type Loops = Vec<(String, Option<i64>)>;

/// TVM's statements, without the suffixes that keep its stages' names apart.
fn printed(program: &str) -> Vec<(String, Loops)> {
    let mut statements = Vec::new();
    let mut around = Loops::new();
    for line in program.lines().skip(1).filter(|line| !line.contains("auto_unroll") && !line.contains("storage_offset"))
    {
        let text = line.trim_start();
        around.truncate((line.len() - text.len()) / 2);
        match text.strip_suffix(" = ...") {
            Some(name) => statements.push((name.replace(".repl", "").replace(".d.", "."), around.clone())),
            None => {
                let extent = text.trim_end_matches(')').rsplit(',').next().unwrap().trim().parse().ok();
                around.push((text.split(' ').next().unwrap().into(), extent));
            }
        }
    }
    statements
}

fn in_order(nest: &Nest, place: Option<Inside>, blocks: &mut Vec<BlockId>) {
    for block in nest.blocks_at(place) {
        (1..=nest[block].loops.len()).for_each(|loops| in_order(nest, Some(Inside { block, loops }), blocks));
        blocks.push(block);
    }
}

fn lowered(nest: &Nest) -> Vec<(String, Loops)> {
    let mut blocks = Vec::new();
    in_order(nest, None, &mut blocks);
    let statement = |block: BlockId| {
        let around = nest.loops_around(block);
        let loops = around.chunk_by(|outer, _| outer.fused_with_next).map(|fused| {
            let name = match fused[0].annotation {
                Annotation::Serial => "for".into(),
                Annotation::VirtualThread => "vthread".into(),
                other => {
                    format!("{other:?}").to_lowercase().replace("block", "blockIdx.").replace("thread", "threadIdx.")
                }
            };
            (name, Some(fused.iter().map(|it| it.extent).product()))
        });
        (nest[nest[block].store.buffer].name.clone(), loops.collect())
    };
    blocks.into_iter().map(statement).collect()
}

/// Whether `ours` are `theirs` with extents that are no larger. A loop that shrinks to one iteration is gone.
fn within(ours: &[(String, Option<i64>)], theirs: &[(String, Option<i64>)]) -> bool {
    let mut theirs = theirs.iter();
    ours.iter().all(|(kind, extent)| theirs.any(|it| it.0 == *kind && (it.1.is_none() || it.1 >= *extent)))
}

/// Whether the nests are the same, given that ours is at most tighter. TVM prints the statements of one loop in any
/// order.
fn same_loops(nest: &Nest, expected: &Expected) -> Result<bool, String> {
    let ours = lowered(nest);
    let mut theirs = printed(&expected.program);
    let mut same = true;
    // The smallest that fits is taken, so a larger one is left for a larger statement of the same name.
    theirs.sort_by_key(|(_, loops)| (loops.len(), loops.iter().filter_map(|it| it.1).product::<i64>()));
    let is_matched = |own: &(String, Loops)| {
        let exact = theirs.iter().position(|other| other == own);
        same &= exact.is_some();
        let found = exact.or_else(|| theirs.iter().position(|other| other.0 == own.0 && within(&own.1, &other.1)));
        found.map(|position| theirs.remove(position)).is_some()
    };
    if ours.iter().all(is_matched) && theirs.is_empty() {
        return Ok(same);
    }
    Err(format!("{}:{}\n{}\n{nest}", expected.file, expected.line, expected.program))
}

#[test]
#[ignore = "reads ../shared"]
fn every_program_replays_to_tvms_loops() {
    let (data, expected) = imported();
    let mut tighter = Vec::new();
    let mut wrong = Vec::new();
    for (record, expected) in data.records().iter().zip(&expected) {
        match same_loops(&nest(&data, record), expected) {
            Ok(same) => tighter.extend((!same).then(|| format!("{}:{}", expected.file, expected.line))),
            Err(both) => wrong.push(both),
        }
    }
    println!("tighter in {} programs:\n{}", tighter.len(), tighter.join("\n"));
    assert!(wrong.is_empty(), "{} differ:\n{}", wrong.len(), wrong[..wrong.len().min(3)].join("\n"));
    assert!(tighter.len() <= 25);
}

fn must_agree(column: &str) -> bool {
    let loops = ["vec_", "unroll_", "parallel_"]
        .iter()
        .any(|kind| column.strip_prefix(kind).is_some_and(|rest| ["num", "prod", "len"].contains(&rest)));
    let others = ["is_gpu", "vthread_len", "outer_prod", "num_loops", "auto_unroll_max_step"];
    loops
        || others.contains(&column)
        || column.contains("Idx_")
        || (column.starts_with("float_") && column != "float_mad")
}

#[test]
#[ignore = "reads ../shared"]
fn features_agree_with_tvms() {
    let (data, expected) = imported();
    let columns = &Schema::current().columns[..Features::ANSOR_WIDTH];
    assert_eq!(columns, std::fs::read_to_string(sample("feature_names.txt")).unwrap().lines().collect::<Vec<_>>());
    let mut wrong = Vec::new();
    let mut tighter = Vec::new();
    let mut shares = BTreeMap::<&str, (usize, usize)>::new();
    for (record, expected) in data.records().iter().zip(&expected) {
        let nest = nest(&data, record);
        let features = Definition::default().featurize(
            data.task(record.task).unwrap(),
            &nest,
            data.machine(&record.machine).unwrap(),
        );
        let mut theirs: Vec<_> = expected.features.iter().collect();
        let mut faults: Vec<_> = Vec::new();
        if theirs.len() != features.rows().len() {
            faults.push(format!("{} rows against {}", features.rows().len(), theirs.len()));
            theirs.clear();
        }
        for ours in features.rows() {
            let weight = |n: usize| if must_agree(&columns[n]) { 100.0 } else { 1.0 };
            let distance = |row: &[f32]| (0..columns.len()).map(|n| weight(n) * (ours[n] - row[n]).abs()).sum::<f32>();
            let Some(nearest) = (0..theirs.len()).min_by_key(|&n| distance(theirs[n]) as u64) else { break };
            for ((column, own), other) in columns.iter().zip(ours).zip(theirs.remove(nearest)) {
                let agrees = (own - other).abs() < 1e-3;
                let kind = column.strip_prefix('B').map_or(&column[..], |it| &it[1..]);
                let share = shares.entry(kind).or_default();
                // A column that is zero on both sides, as for a buffer that is not there, would flatter the share.
                *share =
                    (share.0 + usize::from(agrees && *own != 0.0), share.1 + usize::from(*own != 0.0 || *other != 0.0));
                faults.extend((!agrees && must_agree(column)).then(|| format!("{column} {own} against {other}")));
            }
        }
        let list = if same_loops(&nest, expected) == Ok(false) { &mut tighter } else { &mut wrong };
        list.extend(
            (!faults.is_empty()).then(|| format!("{}:{}: {}", expected.file, expected.line, faults.join(", "))),
        );
    }
    shares.iter().for_each(|(column, (same, all))| println!("{column}: {same} of {all}"));
    println!("with tighter loops:\n{}\nothers:\n{}", tighter.join("\n"), wrong.join("\n"));
    assert!(
        (wrong.len() + tighter.len()) * 100 <= expected.len(),
        "{} and {} programs disagree",
        wrong.len(),
        tighter.len()
    );
}

#[test]
#[ignore = "reads ../shared"]
fn every_cpu_program_compiles_and_computes_its_task() {
    let (data, _) = imported();
    let mut measurer = LocalMeasurer::new(host_machine(None), Compiler::find().unwrap(), 0).unwrap();
    let mut programs = 0;
    for task in data.tasks() {
        let on_cpu = data.records_of(task.key()).filter(|it| data.machine(&it.machine).unwrap().gpu.is_none());
        let candidates: Vec<_> = on_cpu.map(|it| it.schedule.clone()).collect();
        let measured = measurer.measure(&Batch { task, candidates: &candidates, best: None, weight_bytes: 0 }).unwrap();
        for (schedule, measurement) in candidates.iter().zip(measured) {
            assert_eq!(measurement.failure, None, "{}", lower(task, schedule).unwrap());
            programs += 1;
        }
    }
    assert_eq!(programs, 345);
}

#[test]
#[ignore = "reads ../shared"]
fn the_older_logs_are_read_as_far_as_their_undefined_workloads() {
    let place = Place::new();
    let mut options = ImportOptions::default();
    options.task_files = vec![sample("dataset/network_info/all_tasks.pkl")];
    let error = place.import_from(sample("older-logs").to_str().unwrap(), &options).unwrap_err().to_string();
    assert!(error.contains("unknown workload: 3") && !error.contains("malformed"), "{error}");
}

#[test]
#[ignore = "reads ../shared"]
fn real_schedules_with_damaged_steps_are_records_or_rejections() {
    let place = Place::new();
    let rng = &mut rand_pcg::Pcg64Mcg::seed_from_u64(2);
    let mut lines = Vec::new();
    for Expected { file, line, .. } in imported().1 {
        let text = std::fs::read_to_string(sample("dataset").join(file)).unwrap();
        for _ in 0..60 {
            let mut record: serde_json::Value = serde_json::from_str(text.lines().nth(line - 1).unwrap()).unwrap();
            damage_value(&mut record["i"][1][1], rng);
            lines.push(record.to_string());
        }
    }
    place.write("measure_records/box/a.json", lines.join("\n"));
    let mut options = ImportOptions::default();
    options.task_files = vec![sample("dataset/network_info/all_tasks.pkl")];
    options.untimed = true;
    let summary = place.import_from("source", &options).unwrap();
    assert_eq!(featurized(&place) + summary.rejected, lines.len());
    assert!(summary.records > 1000 && summary.rejected > 1000);
}
