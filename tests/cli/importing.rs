//! TenSet's protocol, on the sample in `../shared`.

use crate::support::Place;

#[test]
#[ignore = "reads ../shared"]
fn tenset_is_imported_learnt_scored_and_timed_again() {
    let place = Place::new();
    std::os::unix::fs::symlink(concat!(env!("CARGO_MANIFEST_DIR"), "/../shared/tenset"), place.path("tenset")).unwrap();
    assert_eq!(place.json("dataset import tenset tenset -o data")["added"], 345);
    assert_eq!(place.json("dataset import tenset tenset -o data")["added"], 0);
    assert_eq!(place.json("featurize data -o features.parquet")["programs"], 345);
    place.json("train data --hold-out bert_block --model gbdt -o bundle");
    let scores = place.json("eval bundle data --network bert_block");
    assert_eq!(scores["overlap"]["core_tasks"], 0);
    assert!(scores["pairwise"].as_f64().unwrap() > 0.55, "{scores}");
    assert!(place.json("train data --max-records 100 --model gbdt -o sampled")["records"].as_u64().unwrap() <= 100);

    let timed = place.json("dataset retime data --network bert_block --per-task 2");
    assert!(timed["measured"].as_u64().unwrap() >= 10 && timed["failed"] == 0, "{timed}");
    assert_eq!(place.json("dataset retime data --network bert_block --per-task 2")["measured"], 0);
}
