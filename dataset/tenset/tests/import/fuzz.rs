//! Damaged task files and logs give errors or rejections, and whatever is imported can be featurized.

use crate::written::{Place, log, record, task_file, tensors};
use foresee_dataset::featurize_records;
use foresee_tenset::{ImportError, ImportOptions};
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;
use serde_json::{Value, json};

fn rounds(usual: usize) -> usize {
    usual * std::env::var("FORESEE_FUZZ").map_or(1, |factor| factor.parse().unwrap())
}

fn damage_bytes(bytes: &mut Vec<u8>, rng: &mut Pcg64Mcg) {
    for _ in 0..rng.random_range(1..4) {
        // A pickle's instructions are at its two ends.
        let near = rng.random_range(0..=bytes.len().min(150));
        let at = *[near, bytes.len() - near, rng.random_range(0..=bytes.len())].choose(rng).unwrap();
        let end = (at + rng.random_range(0..6)).min(bytes.len());
        match rng.random_range(0..8) {
            0 => bytes.truncate(at),
            1 | 2 => drop(bytes.drain(at..end)),
            3 => drop(bytes.splice(at..at, bytes[at..end].to_vec())),
            _ => drop(bytes.splice(at..end.min(at + 1), [rng.random::<u8>()])),
        }
    }
}

/// Replaces one leaf with a value of the same type, which gets past the parser.
pub fn damage_value(value: &mut Value, rng: &mut Pcg64Mcg) {
    let extreme = *[-1, 0, 1 << 20, 1 << 31, 1 << 40, i64::MAX, i64::MIN].choose(rng).unwrap();
    let most = *[4, 12, 40].choose(rng).unwrap();
    let number = if rng.random_bool(0.3) { extreme } else { rng.random_range(0..most) };
    let words =
        ["SP", "FSP", "FFSP", "RE", "FU", "AN", "SA", "CA", "CI", "CR", "CHR", "CHW", "RF", "shared", "int64", "bool"];
    let kinds = [
        "tir.FloorDiv",
        "tir.FloorMod",
        "tir.Sub",
        "tir.LT",
        "tir.Var",
        "IntImm",
        "FloatImm",
        "ComputeOp",
        "PlaceholderOp",
    ];
    match value {
        Value::Array(items) if !items.is_empty() => {
            let at = rng.random_range(0..items.len());
            let other = rng.random_range(0..items.len());
            match rng.random_range(0..16) {
                0 => items.swap(at, other),
                1 => items.insert(at, items[other].clone()),
                2 => drop(items.remove(at)),
                _ => damage_value(&mut items[at], rng),
            }
        }
        Value::Object(fields) if !fields.is_empty() => {
            let at = rng.random_range(0..fields.len());
            damage_value(fields.values_mut().nth(at).unwrap(), rng);
        }
        Value::String(text) if text.parse::<i64>().is_ok() => *text = number.to_string(),
        Value::String(text) => *text = [&words[..], &kinds].concat().choose(rng).unwrap().to_string(),
        _ => *value = json!(number),
    }
}

/// Gives the records, all of which the featurizer has seen.
pub fn featurized(place: &Place) -> usize {
    let data = place.dataset();
    let records: Vec<_> = data.records().iter().cloned().enumerate().collect();
    for (_, features) in featurize_records(&data, &records) {
        assert!(features.values().iter().all(|value| value.is_finite()));
    }
    records.len()
}

#[test]
fn every_damaged_line_is_a_record_or_a_rejection() {
    let place = Place::new();
    let rng = &mut Pcg64Mcg::seed_from_u64(0);
    let damaged = |n: usize| {
        let mut value = record(n);
        (0..n % 4).for_each(|_| damage_value(&mut value["i"][1][1], rng));
        (0..usize::from(n.is_multiple_of(5))).for_each(|_| damage_value(&mut value, rng));
        let mut bytes = value.to_string().into_bytes();
        (0..usize::from(n.is_multiple_of(4))).for_each(|_| damage_bytes(&mut bytes, rng));
        bytes.retain(|&byte| byte != b'\n');
        if matches!(bytes.trim_ascii().first(), None | Some(b'#')) { b"?".to_vec() } else { bytes }
    };
    let lines: Vec<Vec<u8>> = (0..rounds(20_000)).map(damaged).collect();
    place.write("measure_records/box/a.json", lines.join(&b'\n'));
    let mut options = ImportOptions::default();
    options.untimed = true;
    let summary = place.import_from("source", &options).unwrap();
    assert_eq!(summary.records + summary.rejected, lines.len());
    assert!(summary.by_reason.len() >= 6 && summary.records > lines.len() / 20, "{summary:?}");
    assert_eq!(featurized(&place), summary.records);
}

#[test]
fn a_damaged_task_file_is_read_or_named_in_an_error() {
    let rng = &mut Pcg64Mcg::seed_from_u64(1);
    let mut outcomes = [0; 3];
    for n in 0..rounds(500) {
        let place = Place::new();
        let mut nodes = tensors();
        (0..n % 3).for_each(|_| damage_value(&mut nodes["nodes"], rng));
        let mut bytes = task_file(&nodes);
        (0..usize::from(n.is_multiple_of(3))).for_each(|_| damage_bytes(&mut bytes, rng));
        place.write("network_info/((tiny,[(1,16)]),llvm).task.pkl", bytes);
        place.write("measure_records/box/a.json", log(0..3));
        match place.import() {
            Err(ImportError::Nothing { .. }) => outcomes[0] += 1,
            Ok(summary) => {
                assert_eq!(featurized(&place), summary.records);
                outcomes[1] += 1;
            }
            Err(error) => {
                assert!(error.to_string().contains(".task.pkl: "), "{n}: {error}");
                outcomes[2] += 1;
            }
        }
    }
    assert!(outcomes.iter().all(|&count| count > 20), "{outcomes:?}");
}
