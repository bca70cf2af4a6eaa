//! The shipped bundle and its dataset, and the commands that train, score and study.

use crate::onnx::assert_mentions;
use crate::support::{Place, json_of};
use foresee::{Bundle, Dataset, Network};
use std::collections::BTreeSet;
use std::path::Path;

fn bytes(path: &Path) -> u64 {
    match std::fs::read_dir(path) {
        Ok(entries) => entries.map(|entry| bytes(&entry.unwrap().path())).sum(),
        Err(_) => path.metadata().unwrap().len(),
    }
}

#[test]
fn the_shipped_bundle_is_that_of_the_shipped_dataset_and_ranks_them() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("pretrained");
    assert!(bytes(&folder.join("bundle")) < 10_000_000 && bytes(&folder.join("data")) < 30_000_000);
    let bundle = foresee::pretrained().unwrap();
    let dataset = Dataset::open(folder.join("data")).unwrap();
    assert!(bundle == Bundle::load(folder.join("bundle")).unwrap());
    // A processor may have been contributed since the bundle was trained.
    let measured: BTreeSet<_> = dataset.records().iter().map(|record| record.task).collect();
    assert!(dataset.networks().iter().all(|network| network.graph.is_some()));
    assert!(measured.len() >= 3000 && bundle.training().tasks.is_subset(&measured));
    assert!((dataset.records().len() * 3 / 4..=dataset.records().len()).contains(&bundle.training().records));

    let networks = foresee_graph::builtin_names().into_iter().map(|name| Network::open(name, &Default::default()));
    let cores: BTreeSet<String> = networks.flat_map(|it| it.unwrap().tasks).map(|task| task.core().into()).collect();
    assert_eq!(Vec::from_iter(cores), Vec::from_iter(bundle.families()));

    // This fails if a change to features or models has outdated the bundle without saying so.
    let mut options = foresee::EvalOptions::default();
    options.networks = vec!["minilm".into()];
    let all = foresee::evaluate(&bundle, &dataset, &options).unwrap().all;
    assert!(all.bundle.pairwise > 0.85 && all.bundle.top1 > all.roofline.top1 + 0.05, "{all:?}");
}

#[test]
fn tuning_starts_from_the_shipped_bundle_and_says_when_the_machine_differs() {
    let place = Place::new();
    let output = place.command("tune mlp.onnx --trials 8 --threads 3 -o out").output().unwrap();
    assert_mentions(String::from_utf8_lossy(&output.stderr), &["another machine", "2 threads", "3 threads", "adapts"]);
    assert_eq!(json_of(output)["trials"], 8);
    let tuned = Bundle::load(place.path("out/model")).unwrap();
    let shipped = foresee::pretrained().unwrap();
    assert!(tuned.training().records == shipped.training().records && tuned != shipped);

    place.json("tune mlp.onnx --trials 8 --cost-model scratch -o cold");
    assert_eq!(Bundle::load(place.path("cold/model")).unwrap().training().records, 0);
}

#[test]
fn a_user_repeats_adapts_scores_and_studies_their_own_records() {
    let place = Place::with_longer_kernels();
    place.json("dataset build conv.onnx mlp.onnx --per-task 15 -o data");
    let repeated = place.json("dataset repeat data --network mlp --fastest 0 --sample 3");
    // A searched program that a busy machine made look slow is repeated too.
    assert!(repeated["tasks"] == 2 && repeated["measured"].as_u64() >= Some(6), "{repeated}");
    assert_eq!(place.json("dataset info data")["noise"].as_object().unwrap().len(), 1);
    assert_mentions(place.refusal("dataset repeat data --threads 3"), &["measured again", "3 threads"]);
    assert_mentions(place.refusal("dataset repeat absent"), &["absent", "no such folder"]);

    let shipped = foresee::pretrained().unwrap();
    let adapted =
        place.json("train data --init pretrained --hold-out mlp --sample 0.4 --rounds 3 --validation 0 -o adapted");
    assert_eq!([&adapted["records"], &adapted["total_records"]], [18, shipped.training().records + 18]);
    assert!(adapted["before"]["pairwise"].is_f64() && adapted["after"]["tasks"] == 3, "{adapted}");
    assert_eq!(adapted["history"][1]["parent"], shipped.id());
    assert_eq!(adapted["history"][1]["dataset"], place.json("dataset info data")["hash"]);
    assert_eq!(place.json("train data --model mlp --loss regression --rounds 2 -o mlp")["model"], "mlp");
    assert_mentions(place.refusal("train data --init mlp --model gbdt -o other"), &["mlp", "gbdt"]);
    assert_mentions(place.refusal("train data -o data"), &["no part of a bundle"]);

    let scores = place.json("eval adapted data -o predictions.parquet");
    assert_eq!([&scores["by_network"]["mlp"]["records"], &scores["by_family"]["conv"]["records"]], [30, 15]);
    assert!(place.read("predictions.parquet").starts_with(b"PAR1"));
    assert_mentions(place.refusal("eval pretrained data --network none"), &["`none`", "conv, mlp"]);

    assert_eq!(place.json("study rules data")["rules"][4]["models"], 5);
    assert_eq!(place.json("study matrix data --network mlp")["pairwise"].as_array().unwrap().len(), 2);
    let studied = place.json("study transfer data --hold-out mlp --samples 5 --rounds 2");
    assert_eq!([&studied["bundles"][0]["rule"], &studied["bundles"][1]["rule"]], ["core-op", "single"]);
    let studied = place.json("study transfer data --bundle adapted --network mlp --samples 5");
    assert_eq!(studied["bundles"][0]["networks"][0]["fine_tuned"]["records"], 20);
    assert_mentions(place.refusal("study transfer data --bundle mlp"), &["--hold-out"]);
    assert_mentions(place.refusal("study transfer data --bundle adapted --network mlp"), &["--samples"]);
}
