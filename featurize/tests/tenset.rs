//! Block 1 against what TVM computed for the dense programs of the TenSet sample.

mod common;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use common::{column, dense, values};
use foresee_featurize::{Schema, featurize_schedule};
use foresee_program::{Annotation, Isa, Machine, Schedule, Step};
use serde_json::{Value, from_value};

const DENSE_WORKLOAD: &str = "9847f8cc0b305137f49f2c5c0c8ab25d";
const MUST_AGREE: &str = "float_addsub float_mul float_divmod float_cmp float_mathfunc vec_num vec_prod vec_len \
    unroll_num unroll_prod unroll_len parallel_num parallel_prod parallel_len is_gpu blockIdx_x_len threadIdx_x_len \
    vthread_len outer_prod num_loops auto_unroll_max_step";

fn sample(name: &str) -> PathBuf {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../shared/tenset").join(name);
    assert!(path.exists(), "{} is missing", path.display());
    path
}

#[test]
#[ignore = "reads ../shared"]
fn the_first_block_has_ansors_names_in_ansors_order() {
    let names = fs::read_to_string(sample("feature_names.txt")).unwrap();
    assert_eq!(Schema::current().columns[..164], names.lines().collect::<Vec<_>>());
}

fn step(fields: &Value) -> Step {
    let number = |at: usize| fields[at].as_u64().unwrap() as usize;
    let stage = number(1);
    match fields[0].as_str().unwrap() {
        "SP" => Step::Split {
            stage,
            iter: number(2),
            lengths: from_value(fields[4].clone()).unwrap(),
            inner_first: number(5) == 1,
        },
        "FSP" => Step::FollowSplit { stage, iter: number(2), step: number(3), parts: number(4) },
        "RE" => Step::Reorder { stage, order: from_value(fields[2].clone()).unwrap() },
        "FU" => Step::Fuse { stage, iters: from_value(fields[2].clone()).unwrap() },
        "CA" => Step::ComputeAt { stage, target: number(2), iter: number(3) },
        "CR" => Step::ComputeRoot { stage },
        "AN" => {
            let annotation = [Annotation::Unroll, Annotation::Vectorize, Annotation::Parallel][number(3) - 1];
            Step::Annotate { stage, iter: number(2), annotation }
        }
        "PR" => {
            let limit = fields[3].as_str().unwrap().rsplit('$').next().unwrap().parse().unwrap();
            Step::AutoUnroll { stage, iter: number(2), limit }
        }
        other => panic!("no dense program has the step {other}"),
    }
}

#[test]
#[ignore = "reads ../shared"]
fn dense_programs_agree_with_tvm() {
    let unzipped = Command::new("gzip").arg("-dc").arg(sample("expected.jsonl.gz")).output().unwrap().stdout;
    let (mut programs, mut wrong) = (0, Vec::new());
    for line in String::from_utf8(unzipped).unwrap().lines().filter(|line| line.contains(DENSE_WORKLOAD)) {
        let expected: Value = serde_json::from_str(line).unwrap();
        let (file, number) = (expected["file"].as_str().unwrap(), expected["line"].as_u64().unwrap() as usize);
        if !file.contains("llvm") {
            continue;
        }
        let records = fs::read_to_string(sample("dataset").join(file)).unwrap();
        let record: Value = serde_json::from_str(records.lines().nth(number - 1).unwrap()).unwrap();
        let workload: Value = serde_json::from_str(record["i"][0][0].as_str().unwrap()).unwrap();
        let [rows, terms, columns] = [1, 2, 3].map(|at| workload[at].as_i64().unwrap());
        let schedule = Schedule::direct(record["i"][1][1].as_array().unwrap().iter().map(step).collect());
        let features =
            featurize_schedule(&dense(rows, columns, terms), &schedule, &Machine::generic(Isa::Avx2, 2)).unwrap();

        // Ours are consumers first, and the sum has fewer iterations than the product.
        let mut theirs: Vec<Vec<f32>> = from_value(expected["features"].clone()).unwrap();
        let iterations = column("outer_prod");
        theirs.sort_by(|a, b| a[iterations].total_cmp(&b[iterations]));
        for name in MUST_AGREE.split_whitespace() {
            let (ours, theirs): (_, Vec<f32>) =
                (values(&features, name), theirs.iter().map(|row| row[column(name)]).collect());
            if ours.len() != theirs.len() || ours.iter().zip(&theirs).any(|(a, b)| (a - b).abs() > 1e-3) {
                wrong.push(format!("{file}:{number} {name}: {ours:?} against {theirs:?}"));
            }
        }
        programs += 1;
    }
    assert!(programs >= 40, "{programs}");
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}
